// Imitates a runtime. Going forwards, each node becomes a kernel, takes in the kernels that feed it
// for as long as a fusion applies, and gets a place. Going backwards, kernels that nothing reads
// any more are dropped. What is left is listed, with a conversion wherever a kernel reads a value
// that is not yet in its place.

#include "cost/model/schedule.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "cost/model/fusion.h"

namespace onnxsat::cost {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const Workload& workload)
      : workload_(workload),
        profile_(*workload.context().profile),
        pricer_(workload),
        fuser_(workload, [this](std::uint32_t value) { return std::span(kernels_[value]); }),
        kernels_(workload.size()),
        placements_(workload.size()),
        readers_(workload.size()) {}

  Schedule run(const std::vector<std::uint32_t>& order) {
    count_readers();
    for (const std::uint32_t value : order) place(value);
    const std::vector<bool> needed = find_needed(order);
    for (const std::uint32_t value : order) {
      if (needed[value] && !kernels_[value].empty()) add_kernel(kernels_[value].front());
    }
    for (const std::uint32_t root : workload_.alternatives().roots) {
      if (!workload_[root].constant) schedule_.outputs.push_back(bring(root, kHost));
    }
    return std::move(schedule_);
  }

 private:
  [[nodiscard]] const Way& way_of(std::uint32_t value) const { return workload_.way({value, 0}); }

  // The tuple that a value is a part of, or else the value.
  [[nodiscard]] std::uint32_t source_of(std::uint32_t value) const {
    return way_of(value).output >= 0 ? way_of(value).operands[0] : value;
  }
  [[nodiscard]] PlaceId home_of(std::uint32_t value) const {
    return placements_[source_of(value)].writes;
  }

  void count_readers() {
    for (std::uint32_t value = 0; value < workload_.size(); ++value) {
      for (const std::uint32_t operand : way_of(value).operands) {
        if (operand != kNoValue) ++readers_[operand];
      }
    }
    for (const std::uint32_t root : workload_.alternatives().roots) ++readers_[root];
  }

  [[nodiscard]] bool hides_a_read_value(const Kernel& kernel) const {
    return std::ranges::any_of(kernel.ways, [&](WayId inner) {
      if (inner.value == kernel.result() || std::ranges::contains(kernel.shared, inner.value)) {
        return false;
      }
      std::ptrdiff_t inside = 0;
      for (const WayId way : kernel.ways) {
        inside += std::ranges::count(workload_.way(way).operands, inner.value);
      }
      return inside < readers_[inner.value];
    });
  }

  // Nothing if a fusion asks for another place.
  [[nodiscard]] std::optional<Placement> placement_of(const Kernel& kernel) const {
    const auto all_in = [&](const std::vector<std::uint32_t>& values, PlaceId place) {
      return std::ranges::all_of(values, [&](std::uint32_t value) {
        return workload_[value].constant || home_of(value) == place;
      });
    };
    std::vector<std::uint32_t> inputs = inputs_of(kernel, workload_);
    std::erase_if(inputs, [&](std::uint32_t value) { return workload_[value].constant; });
    for (const Placement& placement : pricer_.placements(kernel.site)) {
      if (placement.follows && (inputs.empty() || !all_in(inputs, placement.reads))) continue;
      if (!kernel.places.empty() && !std::ranges::contains(kernel.places, placement.runs)) break;
      if (all_in(kernel.native, placement.runs)) return placement;
      break;
    }
    return std::nullopt;
  }

  bool fuse_once(Kernel& kernel, Placement& placement) {
    for (Kernel& fused : fuser_.fuse(kernel)) {
      if (fused.ways.size() <= kernel.ways.size() || hides_a_read_value(fused)) continue;
      if (const auto found = placement_of(fused)) {
        kernel = std::move(fused);
        placement = *found;
        return true;
      }
    }
    return false;
  }

  void place(std::uint32_t value) {
    if (way_of(value).op == nullptr) return;
    Kernel kernel = kernel_of({value, 0}, workload_);
    Placement placement = placement_of(kernel).value_or(Placement{});
    while (fuse_once(kernel, placement)) {
    }
    kernels_[value].push_back(std::move(kernel));
    placements_[value] = placement;
  }

  [[nodiscard]] std::vector<bool> find_needed(const std::vector<std::uint32_t>& order) const {
    std::vector<bool> needed(workload_.size());
    for (const std::uint32_t root : workload_.alternatives().roots) needed[root] = true;
    for (const std::uint32_t value : order | std::views::reverse) {
      // A runtime need not drop a node that nothing reads. No fusion takes in a tuple.
      if (readers_[value] == 0 || value != source_of(value) || is_tuple(value))
        needed[value] = true;
      if (!needed[value] || kernels_[value].empty()) continue;
      for (const std::uint32_t input : inputs_of(kernels_[value].front(), workload_)) {
        needed[input] = true;
      }
    }
    return needed;
  }

  [[nodiscard]] bool is_tuple(std::uint32_t value) const {
    return !workload_.alternatives().values[value].parts.empty();
  }

  std::size_t add_step(Step step) {
    schedule_.steps.push_back(std::move(step));
    return schedule_.steps.size() - 1;
  }

  // The step that gives the value in that place.
  std::size_t bring(std::uint32_t value, PlaceId place) {
    const PlaceId home = home_of(value);
    const auto [origin, is_input] = step_of_.try_emplace({source_of(value), home});
    if (is_input) origin->second = add_step({.value = value, .bytes = workload_[value].bytes});
    std::size_t step = origin->second;
    for (const std::size_t index : profile_.routes[home][place]) {
      const ConversionRule& rule = profile_.conversions[index];
      const auto [converted, is_new] = step_of_.try_emplace({value, rule.to});
      if (is_new) {
        converted->second = add_step({.name = rule.name,
                                      .price = pricer_.price(rule, value),
                                      .place = rule.to,
                                      .value = value,
                                      .conversion = &rule,
                                      .reads = {step},
                                      .bytes = workload_[value].bytes});
      }
      step = converted->second;
    }
    return step;
  }

  void add_kernel(const Kernel& kernel) {
    const std::uint32_t value = kernel.result();
    const Placement& placement = placements_[value];
    Step step{.name = kernel.site.name,
              .price = pricer_.price(kernel, placement),
              .place = placement.runs,
              .ways = kernel.ways,
              .value = kernel.site.way.value,
              .overhead = pricer_.overhead(kernel, placement.runs),
              .bytes = workload_[value].bytes};
    for (const std::uint32_t input : inputs_of(kernel, workload_)) {
      if (workload_[input].constant) continue;
      const bool native = std::ranges::contains(kernel.native, input);
      step.reads.push_back(bring(input, native ? placement.runs : placement.reads));
      if (input == kernel.operands.front()) std::swap(step.reads.front(), step.reads.back());
    }
    step.fails = placement.fails;
    step_of_[{value, placement.writes}] = add_step(std::move(step));
  }

  const Workload& workload_;
  const Profile& profile_;
  Pricer pricer_;
  Fuser fuser_;
  // By value. Each has at most one kernel.
  std::vector<std::vector<Kernel>> kernels_;
  std::vector<Placement> placements_;
  std::vector<std::ptrdiff_t> readers_;
  std::map<std::pair<std::uint32_t, PlaceId>, std::size_t> step_of_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule(const Workload& workload, const std::vector<std::uint32_t>& order) {
  return Scheduler(workload).run(order);
}

double peak_bytes(const Schedule& schedule) {
  const std::size_t count = schedule.steps.size();
  // By step: the step whose memory holds its result, and the last step that reads that memory.
  std::vector<std::size_t> owner(count);
  std::vector<std::size_t> last_use(count);
  for (std::size_t index = 0; index < count; ++index) {
    const Step& step = schedule.steps[index];
    owner[index] = step.price.view && !step.reads.empty() ? owner[step.reads.front()] : index;
    last_use[index] = index;
    for (const std::size_t read : step.reads) last_use[owner[read]] = index;
  }
  for (const std::size_t output : schedule.outputs) last_use[owner[output]] = count;
  std::vector<double> change(count + 2);
  for (std::size_t index = 0; index < count; ++index) {
    if (owner[index] != index) continue;
    const Step& step = schedule.steps[index];
    change[step.name.empty() ? 0 : index] += step.bytes;
    change[last_use[index] + 1] -= step.bytes;
  }
  double alive = 0;
  double peak = 0;
  for (const double bytes : change) {
    alive += bytes;
    peak = std::max(peak, alive);
  }
  return peak;
}

}  // namespace onnxsat::cost
