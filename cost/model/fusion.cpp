// Matching is a backtracking search: it takes the next part of the pattern that is still to be
// matched, tries each kernel that can compute its value, and binds the part's slot.

#include "cost/model/fusion.h"

#include <algorithm>

#include "tensor/operator.h"

namespace onnxsat::cost {
namespace {

// These bound the work for one kernel, whatever the graph.
constexpr std::size_t kMostWays = 24;
constexpr std::size_t kMostMatches = 32;
constexpr int kMostTries = 2000;

class Matcher {
 public:
  Matcher(const Fusion& fusion, const Workload& workload, const Fuser::Producers& producers,
          std::vector<Kernel>& found)
      : fusion_(fusion), workload_(workload), producers_(producers), found_(found) {}

  void match(const Kernel& last) {
    values_.assign(fusion_.slots, kNoValue);
    kernels_.assign(fusion_.slots, nullptr);
    values_[fusion_.pattern.slot] = last.result();
    try_kernel(fusion_.pattern, last);
  }

 private:
  void match_pending() {
    if (pending_.empty()) {
      build();
      return;
    }
    const auto [pattern, value] = pending_.back();
    const std::uint32_t bound = values_[pattern->slot];
    if (value == kNoValue || (bound != kNoValue && bound != value)) return;
    pending_.pop_back();
    values_[pattern->slot] = value;
    if (pattern->operators) {
      for (const Kernel& kernel : producers_(value)) {
        if (pattern->operators->contains(kernel.name)) try_kernel(*pattern, kernel);
      }
    } else {
      match_pending();
    }
    values_[pattern->slot] = bound;
    pending_.emplace_back(pattern, value);
  }

  void try_kernel(const Pattern& pattern, const Kernel& kernel) {
    const std::size_t count = pattern.operands.size();
    const std::size_t present = kernel.operands.size();
    if (present < count || (present > count && !pattern.more_operands)) return;
    if (++tries_ > kMostTries || found_.size() >= kMostMatches) return;
    const Kernel* before = std::exchange(kernels_[pattern.slot], &kernel);
    matched_.push_back(&kernel);
    for (std::size_t turn = 0; turn < (commutes(kernel) && count == 2 ? 2U : 1U); ++turn) {
      for (std::size_t index = count; index-- > 0;) {
        pending_.emplace_back(&pattern.operands[index], kernel.operands[index ^ turn]);
      }
      match_pending();
      pending_.resize(pending_.size() - count);
    }
    matched_.pop_back();
    kernels_[pattern.slot] = before;
  }

  [[nodiscard]] bool commutes(const Kernel& kernel) const {
    const tensor::Op* op = kernel.site.op;
    return !fusion_.ordered && kernel.ways.size() == 1 && op->definition != nullptr &&
           op->definition->commutative && kernel.operands.size() == 2 &&
           kernel.operands[0] != kernel.operands[1];
  }

  // False if the parts disagree on a value's way or on the place, or form a cycle.
  bool join_parts(Kernel& fused) const {
    for (std::size_t part = matched_.size(); part-- > 0;) {
      const Kernel& kernel = *matched_[part];
      for (const WayId way : kernel.ways) {
        if (std::ranges::contains(fused.ways, way)) continue;
        if (fused.computes(way.value)) return false;
        fused.ways.push_back(way);
      }
      fused.native.append_range(kernel.native);
      fused.shared.append_range(kernel.shared);
      fused.extra.append_range(kernel.extra);
      if (kernel.places.empty()) continue;
      if (fused.places.empty()) fused.places = kernel.places;
      std::erase_if(fused.places,
                    [&](PlaceId place) { return !std::ranges::contains(kernel.places, place); });
      if (fused.places.empty()) return false;
    }
    return fused.ways.size() <= kMostWays && put_operands_first(fused.ways) &&
           fused.result() == matched_.front()->result();
  }

  bool put_operands_first(std::vector<WayId>& ways) const {
    for (auto next = ways.begin(); next != ways.end(); ++next) {
      const auto waiting = [&](std::uint32_t value) {
        return std::ranges::contains(next, ways.end(), value, &WayId::value);
      };
      const auto ready = std::find_if(next, ways.end(), [&](WayId way) {
        return std::ranges::none_of(workload_.way(way).operands, waiting);
      });
      if (ready == ways.end()) return false;
      std::rotate(next, ready, ready + 1);
    }
    return true;
  }

  void build() {
    std::vector<Subject> subjects;
    for (std::size_t slot = 0; slot < fusion_.slots; ++slot) {
      const Kernel* kernel = kernels_[slot];
      subjects.push_back(
          {&workload_[values_[slot]], kernel != nullptr ? kernel->site.op : nullptr});
    }
    const Scope scope{workload_, model_facts(workload_), subjects};
    Kernel fused{.name = fusion_.name, .places = fusion_.places, .forced = fusion_.forced};
    if (!fusion_.when.holds(scope) || !join_parts(fused)) return;
    for (const std::size_t slot : fusion_.operands) {
      if (fused.computes(values_[slot])) return;
      fused.operands.push_back(values_[slot]);
    }
    for (const std::size_t slot : fusion_.native) fused.native.push_back(values_[slot]);
    for (const std::size_t slot : fusion_.shared) fused.shared.push_back(values_[slot]);
    add_usage(fusion_.time, scope, fused.extra);
    fused.site =
        fusion_.main
            ? kernels_[*fusion_.main]->site
            : Site{.name = fused.name, .operands = fused.operands, .way = fused.ways.back()};
    if (!fusion_.kernel.empty()) fused.site.name = fusion_.kernel;
    found_.push_back(std::move(fused));
  }

  const Fusion& fusion_;
  const Workload& workload_;
  const Fuser::Producers& producers_;
  std::vector<Kernel>& found_;
  // By slot.
  std::vector<std::uint32_t> values_;
  std::vector<const Kernel*> kernels_;
  std::vector<const Kernel*> matched_;
  std::vector<std::pair<const Pattern*, std::uint32_t>> pending_;
  int tries_ = 0;
};

}  // namespace

Fuser::Fuser(const Workload& workload, Producers producers)
    : workload_(&workload), producers_(std::move(producers)) {}

const std::vector<const Fusion*>& Fuser::fusions_ending_in(const std::string& name) {
  const auto [entry, added] = by_last_name_.try_emplace(name);
  if (!added) return entry->second;
  for (const Fusion& fusion : workload_->context().profile->fusions) {
    const auto& operators = fusion.pattern.operators;
    if (operators && operators->contains(name)) entry->second.push_back(&fusion);
  }
  return entry->second;
}

std::vector<Kernel> Fuser::fuse(const Kernel& last) {
  std::vector<Kernel> found;
  for (const Fusion* fusion : fusions_ending_in(last.name)) {
    Matcher(*fusion, *workload_, producers_, found).match(last);
  }
  return found;
}

}  // namespace onnxsat::cost
