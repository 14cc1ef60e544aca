#include "cost/selection/candidates.h"

#include <algorithm>

#include "cost/model/fusion.h"

namespace onnxsat::cost {
namespace {

constexpr std::size_t kMostFusedPerValue = 48;

class KernelFinder {
 public:
  explicit KernelFinder(const Workload& workload)
      : workload_(workload),
        readers_(lasting_readers(workload)),
        fuser_(workload, [this](std::uint32_t value) { return std::span(kernels_[value]); }),
        kernels_(workload.size()),
        single_count_(workload.size()) {}

  std::vector<std::vector<Kernel>> find(const SelectOptions& options) {
    const std::vector<std::uint32_t> order = workload_.full_order();
    for (const std::uint32_t value : order) add_single_ways(value, options);
    // The full order may run against the original ways where there are cycles.
    for (const std::uint32_t value : workload_.original_order()) add_fusions(value);
    for (const std::uint32_t value : order) add_fusions(value);
    return std::move(kernels_);
  }

 private:
  void add_single_ways(std::uint32_t value, const SelectOptions& options) {
    const auto& ways = workload_.alternatives().values[value].ways;
    for (std::uint32_t index = 0; index < ways.size() && !workload_[value].constant; ++index) {
      const Way& way = ways[index];
      if (way.op == nullptr || std::ranges::contains(way.operands, value)) continue;
      if (way.original || !options.allows || options.allows(value, index)) {
        kernels_[value].push_back(kernel_of({value, index}, workload_));
      }
    }
    single_count_[value] = kernels_[value].size();
  }

  void add_fusions(std::uint32_t value) {
    for (std::size_t index = 0; index < kernels_[value].size(); ++index) {
      const std::size_t size_before = kernels_[value][index].ways.size();
      for (Kernel& fused : fuser_.fuse(kernels_[value][index])) {
        if (fused.ways.size() > size_before && !hides_a_read_value(fused, readers_)) {
          keep(std::move(fused));
        }
      }
    }
  }

  // Equal but for which constants they read.
  [[nodiscard]] bool run_alike(const Kernel& a, const Kernel& b) const {
    const auto alike = [&](std::uint32_t x, std::uint32_t y) {
      if (x == y || x == kNoValue || y == kNoValue) return x == y;
      return workload_[x].constant && workload_[y].constant &&
             workload_[x].sizes == workload_[y].sizes;
    };
    const bool same_op = a.site.op == b.site.op ||
                         (a.site.op != nullptr && b.site.op != nullptr && *a.site.op == *b.site.op);
    return a.name == b.name && a.site.name == b.site.name && same_op && a.places == b.places &&
           std::ranges::equal(a.operands, b.operands, alike) &&
           std::ranges::equal(a.site.operands, b.site.operands, alike);
  }

  [[nodiscard]] auto rank(const Kernel& kernel) const {
    const auto is_new = [&](WayId way) { return !workload_.way(way).original; };
    return std::pair(kernel.ways.size(), std::ranges::count_if(kernel.ways, is_new));
  }

  void keep(Kernel fused) {
    auto& kernels = kernels_[fused.result()];
    const std::size_t singles = single_count_[fused.result()];
    const bool original = is_original(fused, workload_);
    for (Kernel& known : std::span(kernels).subspan(singles)) {
      if (known.ways == fused.ways && known.name == fused.name && known.places == fused.places) {
        if (known.operands == fused.operands) return;
      }
      // What a forced fusion covers matters, and the input's own form must stay.
      if (fused.forced || is_original(known, workload_) != original) continue;
      if (!run_alike(known, fused)) continue;
      if (rank(fused) < rank(known)) known = std::move(fused);
      return;
    }
    if (original || kernels.size() < singles + kMostFusedPerValue)
      kernels.push_back(std::move(fused));
  }

  const Workload& workload_;
  std::vector<std::vector<std::uint32_t>> readers_;
  Fuser fuser_;
  // By value; those of a single way come first.
  std::vector<std::vector<Kernel>> kernels_;
  std::vector<std::size_t> single_count_;
};

}  // namespace

std::vector<std::vector<Kernel>> find_kernels(const Workload& workload,
                                              const SelectOptions& options) {
  return KernelFinder(workload).find(options);
}

bool is_original(const Kernel& kernel, const Workload& workload) {
  return std::ranges::all_of(kernel.ways, [&](WayId way) { return workload.way(way).original; });
}

std::vector<std::vector<std::uint32_t>> lasting_readers(const Workload& workload) {
  const tensor::Alternatives& alternatives = workload.alternatives();
  std::vector<std::vector<std::uint32_t>> readers(workload.size());
  // Only a value that every selection needs is sure to stay. Readers come before what they read.
  std::vector<bool> stays(workload.size());
  for (const std::uint32_t root : alternatives.roots) {
    readers[root].push_back(kNoValue);
    stays[root] = true;
  }
  const auto& order = workload.original_order();
  for (auto value = order.rbegin(); value != order.rend(); ++value) {
    const auto& ways = alternatives.values[*value].ways;
    const auto original = workload.original_way(*value);
    if (!original || !stays[*value]) continue;
    for (const std::uint32_t operand : workload.way(*original).operands) {
      const auto reads = [&](const Way& way) {
        return way.original || std::ranges::contains(way.operands, operand);
      };
      if (operand == kNoValue || !std::ranges::all_of(ways, reads)) continue;
      readers[operand].push_back(*value);
      stays[operand] = true;
    }
  }
  return readers;
}

bool hides_a_read_value(const Kernel& kernel,
                        const std::vector<std::vector<std::uint32_t>>& readers) {
  return std::ranges::any_of(kernel.ways, [&](WayId inner) {
    if (inner.value == kernel.result() || std::ranges::contains(kernel.shared, inner.value)) {
      return false;
    }
    return std::ranges::any_of(readers[inner.value],
                               [&](std::uint32_t reader) { return !kernel.computes(reader); });
  });
}

}  // namespace onnxsat::cost
