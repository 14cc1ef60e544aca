// Turns "which way for each value" into a problem whose costs add up, although a runtime fuses and
// changes layouts by rules of its own.
//
// A value has two classes for each place: "written there", whose nodes are kernels, and "readable
// there", whose nodes are that or a conversion. The difference keeps the solver to the runtime's
// choices. A Relu that follows its operand into the blocked layout needs it *written* there, and a
// plain Relu needs it written elsewhere: neither can be had by paying for a conversion.
//
// A fused pattern is one node that pays for all of it, so that a value with other readers is not
// fused for free. Where a runtime fuses even at a loss, the unfused node gets an operand class
// without the way that would complete the pattern.

#include "cost/selection/expansion.h"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <cmath>
#include <map>
#include <set>

#include "cost/model/pricer.h"
#include "cost/selection/candidates.h"

namespace onnxsat::cost {
namespace {

using extract::ClassId;
using Places = std::bitset<kMostPlaces>;

// Microseconds that break draws: towards fewer nodes, then towards the input's form.
constexpr double kNodeCharge = 1.0 / 16;
constexpr double kNoveltyCharge = 1.0 / 128;
// Beyond so many inputs, the search may keep a kernel from following them.
constexpr std::size_t kMostWitnesses = 24;
// A peak is no sum, but a sum of high powers of each kernel's memory is ruled by the largest.
constexpr double kPeakPower = 6;
constexpr double kPeakWeight = 20;
constexpr double kLargestFootprint = 4;
// Each user of a constant below this share of the budget pays for it anew. A class for it would tie
// all the layers together.
constexpr std::int64_t kSmallShare = 1000;

constexpr std::uint32_t kNoWay = UINT32_MAX;

struct State {
  std::uint32_t value = 0;
  PlaceId place = kHost;
  bool written = false;
  // A way that may not be the kernel's last.
  std::uint32_t without = kNoWay;
  auto operator<=>(const State&) const = default;
};

// A kernel with the inputs that are computed, and the places that it might get.
struct Candidate {
  Kernel kernel;
  std::vector<std::uint32_t> inputs;
  std::vector<Placement> placements;
};

class Expander {
 public:
  Expander(const Workload& workload, const SelectOptions& options)
      : workload_(workload),
        values_(workload.alternatives().values),
        profile_(*workload.context().profile),
        options_(options),
        pricer_(workload),
        candidates_(workload.size()),
        homes_(workload.size()) {}

  Expansion expand() {
    gather_candidates();
    find_homes(true);
    original_homes_ = homes_;
    find_homes(false);
    survey_original();
    find_constant_owners();
    for (const std::uint32_t root : workload_.alternatives().roots) {
      const bool stored = workload_[root].constant;
      problem().roots.push_back(stored ? constant_class(root) : class_of({.value = root}));
    }
    while (!unfilled_.empty()) {
      const auto [state, owner] = unfilled_.back();
      unfilled_.pop_back();
      state.written ? add_writers(state, owner) : add_conversions(state, owner);
    }
    return std::move(expansion_);
  }

 private:
  extract::Problem& problem() { return expansion_.named.problem; }

  void gather_candidates() {
    auto kernels = find_kernels(workload_, options_);
    for (std::uint32_t value = 0; value < workload_.size(); ++value) {
      for (Kernel& kernel : kernels[value]) {
        std::vector<std::uint32_t> inputs = inputs_of(kernel, workload_);
        std::erase_if(inputs, [&](std::uint32_t input) { return workload_[input].constant; });
        std::vector<Placement> placements = pricer_.placements(kernel.site);
        if (inputs.empty()) placements.erase(placements.begin(), placements.end() - 1);
        candidates_[value].push_back({std::move(kernel), std::move(inputs), std::move(placements)});
      }
    }
  }

  // Whether all these may be written in the place, and whether one may be written in another.
  [[nodiscard]] bool can_be_in(const std::vector<std::uint32_t>& values, PlaceId place) const {
    return std::ranges::all_of(values, [&](std::uint32_t value) {
      return workload_[value].constant || homes_[value][place];
    });
  }
  [[nodiscard]] bool can_be_outside(const std::vector<std::uint32_t>& values, PlaceId place) const {
    return std::ranges::any_of(
        values, [&](std::uint32_t value) { return Places(homes_[value]).reset(place).any(); });
  }

  [[nodiscard]] bool is_possible(const Candidate& candidate, std::size_t choice) const {
    const Placement& placement = candidate.placements[choice];
    const Kernel& kernel = candidate.kernel;
    // The input may have it already.
    if (placement.fails && !original_homes_.empty() &&
        !original_homes_[kernel.result()][placement.writes]) {
      return false;
    }
    for (const Placement& earlier : std::span(candidate.placements).first(choice)) {
      if (!can_be_outside(candidate.inputs, earlier.reads)) return false;
    }
    const auto computable = [&](std::uint32_t input) { return homes_[input].any(); };
    return std::ranges::all_of(candidate.inputs, computable) &&
           (!placement.follows || can_be_in(candidate.inputs, placement.reads)) &&
           (kernel.places.empty() || std::ranges::contains(kernel.places, placement.runs)) &&
           can_be_in(kernel.native, placement.runs);
  }

  [[nodiscard]] Places possible_homes(std::uint32_t value, bool original_only) const {
    Places homes;
    for (const Way& way : values_[value].ways) {
      if (way.op == nullptr) homes |= way.operands.empty() ? Places(1) : homes_[way.operands[0]];
    }
    for (const Candidate& candidate : candidates_[value]) {
      if (original_only && !is_original(candidate.kernel, workload_)) continue;
      for (std::size_t choice = 0; choice < candidate.placements.size(); ++choice) {
        if (is_possible(candidate, choice)) homes.set(candidate.placements[choice].writes);
      }
    }
    return homes;
  }

  // The places in which each value may be written: a least fixed point.
  void find_homes(bool original_only) {
    const std::vector<std::uint32_t> order =
        original_only ? workload_.original_order() : workload_.full_order();
    std::vector<std::vector<std::size_t>> dependants(workload_.size());
    std::set<std::size_t> stale;
    for (std::size_t position = 0; position < order.size(); ++position) {
      stale.insert(position);
      for (const Way& way : values_[order[position]].ways) {
        if (way.output >= 0) dependants[way.operands[0]].push_back(position);
      }
      for (const Candidate& candidate : candidates_[order[position]]) {
        for (const std::uint32_t input : candidate.inputs) dependants[input].push_back(position);
      }
    }
    while (!stale.empty()) {
      const std::uint32_t value = order[stale.extract(stale.begin()).value()];
      const Places homes = possible_homes(value, original_only);
      if (std::exchange(homes_[value], homes) != homes) stale.insert_range(dependants[value]);
    }
  }

  [[nodiscard]] double footprint(const Candidate& candidate) const {
    double bytes = workload_[candidate.kernel.result()].bytes;
    for (const std::uint32_t input : candidate.inputs) bytes += workload_[input].bytes;
    return bytes;
  }

  void survey_original() {
    original_readers_.resize(workload_.size());
    for (const std::uint32_t root : workload_.alternatives().roots) ++original_readers_[root];
    for (const std::uint32_t value : workload_.original_order()) {
      for (const Candidate& candidate : candidates_[value]) {
        if (!is_original(candidate.kernel, workload_)) continue;
        const bool single = candidate.kernel.ways.size() == 1;
        for (const std::uint32_t input : candidate.inputs)
          original_readers_[input] += single ? 1 : 0;
        for (std::size_t choice = 0; choice < candidate.placements.size(); ++choice) {
          if (!is_possible(candidate, choice)) continue;
          const Price price = pricer_.price(candidate.kernel, candidate.placements[choice]);
          familiar_times_.insert(price.time);
          if (single) original_time_ += price.time;
          if (!price.view) largest_footprint_ = std::max(largest_footprint_, footprint(candidate));
        }
      }
    }
  }

  // A constant that serves one value is counted in that value's nodes, and needs no class.
  void find_constant_owners() {
    owners_.assign(workload_.size(), 0);
    std::vector<std::uint32_t> last_owner(workload_.size(), kNoValue);
    double all_bytes = 0;
    for (std::uint32_t value = 0; value < workload_.size(); ++value) {
      all_bytes += static_cast<double>(values_[value].stored_bytes);
      for (const Way& way : values_[value].ways) {
        for (const std::uint32_t operand : way.operands) {
          if (operand != kNoValue && std::exchange(last_owner[operand], value) != value) {
            ++owners_[operand];
          }
        }
      }
    }
    for (const std::uint32_t root : workload_.alternatives().roots) owners_[root] += 2;
    if (options_.byte_budget && all_bytes > static_cast<double>(*options_.byte_budget)) {
      problem().budget = options_.byte_budget;
    }
  }

  ClassId add_class(std::string name) {
    expansion_.named.class_names.push_back(std::move(name));
    return problem().add_class();
  }

  void add_node(extract::Node node, std::string name, std::vector<WayId> ways = {}) {
    node.operators = static_cast<std::uint32_t>(ways.size());
    problem().add_node(std::move(node));
    expansion_.named.node_operators.push_back(std::move(name));
    expansion_.ways.push_back(std::move(ways));
  }

  // A class of one node without children.
  ClassId leaf_class(const std::string& key, const std::string& name, double time,
                     std::int64_t bytes) {
    const auto [entry, added] = leaves_.try_emplace(key);
    if (added) {
      entry->second = add_class(key);
      add_node({.owner = entry->second, .cost = time, .bytes = bytes, .original = true}, name);
    }
    return entry->second;
  }

  ClassId constant_class(std::uint32_t value) {
    return leaf_class(fmt::format("v{}", value), "constant", 0, values_[value].stored_bytes);
  }

  ClassId class_of(State state) {
    if (homes_[state.value] == Places().set(state.place)) state.written = true;
    const auto [entry, added] = classes_.try_emplace(state);
    if (added) {
      std::string name =
          fmt::format("v{} {} {}", state.value, state.written ? "written" : "readable",
                      profile_.places[state.place].name);
      if (state.without != kNoWay) name += fmt::format(" without way {}", state.without);
      entry->second = add_class(std::move(name));
      unfilled_.emplace_back(state, entry->second);
    }
    return entry->second;
  }

  void add_conversions(const State& state, ClassId owner) {
    std::set<std::pair<std::size_t, bool>> last_steps;
    for (PlaceId home = 0; home < profile_.places.size(); ++home) {
      if (!homes_[state.value][home]) continue;
      const auto& route = profile_.routes[home][state.place];
      if (!route.empty()) {
        last_steps.emplace(route.back(), route.size() == 1);
        continue;
      }
      const ClassId written = class_of({state.value, home, true, state.without});
      add_node({.owner = owner, .children = {written}, .original = true}, "same");
    }
    for (const auto& [index, from_home] : last_steps) {
      const ConversionRule& rule = profile_.conversions[index];
      const ClassId source = class_of({state.value, rule.from, from_home, state.without});
      const double time = pricer_.price(rule, state.value).time;
      const double cost = time + memory_charge(2 * workload_[state.value].bytes);
      add_node({.owner = owner, .children = {source}, .cost = cost, .original = true}, rule.name);
    }
  }

  void add_writers(const State& state, ClassId owner) {
    const auto& ways = values_[state.value].ways;
    for (std::uint32_t index = 0; index < ways.size(); ++index) {
      const Way& way = ways[index];
      if (way.op != nullptr) continue;
      if (way.operands.empty() && state.place == kHost) {
        add_node({.owner = owner, .original = true}, "input", {{state.value, index}});
      } else if (!way.operands.empty() && homes_[way.operands[0]][state.place]) {
        const ClassId tuple = class_of({way.operands[0], state.place, true});
        add_node({.owner = owner, .children = {tuple}, .original = way.original},
                 fmt::format("output {}", way.output), {{state.value, index}});
      }
    }
    for (const Candidate& candidate : candidates_[state.value]) {
      if (candidate.kernel.ways.back().way == state.without) continue;
      for (std::size_t choice = 0; choice < candidate.placements.size(); ++choice) {
        if (candidate.placements[choice].writes == state.place && is_possible(candidate, choice)) {
          add_kernel(candidate, choice, owner);
        }
      }
    }
  }

  [[nodiscard]] double memory_charge(double bytes) const {
    if (options_.objective != Objective::memory) return 0;
    const double share = std::min(bytes / largest_footprint_, kLargestFootprint);
    return kPeakWeight * original_time_ * std::pow(share, kPeakPower);
  }

  [[nodiscard]] double doubt(const Candidate& candidate, const Price& price) const {
    const auto is_known = [&](std::uint32_t value) { return original_readers_[value] > 0; };
    const bool detour =
        !is_known(candidate.kernel.result()) && std::ranges::none_of(candidate.inputs, is_known);
    const double traffic = detour ? std::max(price.time - price.arithmetic, 0.0) : 0;
    return profile_.doubt * (price.time - traffic) + profile_.detour_doubt * traffic;
  }

  // The node without the children that stand for its computed inputs.
  extract::Node priced_node(const Candidate& candidate, const Placement& placement) {
    const Kernel& kernel = candidate.kernel;
    const Price price = pricer_.price(kernel, placement);
    extract::Node node{.cost = price.time, .original = is_original(kernel, workload_)};
    // The model's error cancels between two kernels that it cannot tell apart.
    if (!node.original && !familiar_times_.contains(price.time))
      node.cost += doubt(candidate, price);
    for (const WayId way : kernel.ways) {
      node.cost += kNodeCharge + (workload_.way(way).original ? 0 : kNoveltyCharge);
    }
    if (!price.view) node.cost += memory_charge(footprint(candidate));
    if (const auto overhead = pricer_.overhead(kernel, placement.runs)) {
      node.children.push_back(leaf_class(overhead->key, overhead->name, overhead->time, 0));
    }
    if (!problem().budget) return node;
    for (const std::uint32_t input : inputs_of(kernel, workload_)) {
      if (!workload_[input].constant || values_[input].stored_bytes == 0) continue;
      if (owners_[input] > 1 && values_[input].stored_bytes > *problem().budget / kSmallShare) {
        node.children.push_back(constant_class(input));
      } else {
        node.bytes += values_[input].stored_bytes;
      }
    }
    return node;
  }

  // The way of an input with which the runtime would fuse this kernel, like it or not.
  [[nodiscard]] std::uint32_t forced_way(const Kernel& kernel, std::uint32_t input) const {
    if (kernel.ways.size() > 1 || original_readers_[input] > 1) return kNoWay;
    for (const Candidate& other : candidates_[kernel.result()]) {
      const auto& ways = other.kernel.ways;
      if (!other.kernel.forced || ways.back() != kernel.ways[0]) continue;
      const auto inner = std::ranges::find(ways, input, &WayId::value);
      if (inner != ways.end()) return inner->way;
    }
    return kNoWay;
  }

  // An input that is written elsewhere is the reason why a kernel does not follow its inputs. Gives
  // each such reason, or nothing if none needs to be shown.
  [[nodiscard]] std::vector<State> witnesses(const Candidate& candidate, std::size_t choice) const {
    std::vector<State> found;
    if (candidate.placements[choice].follows || candidate.inputs.size() > kMostWitnesses)
      return found;
    for (const Placement& earlier : std::span(candidate.placements).first(choice)) {
      if (!can_be_in(candidate.inputs, earlier.reads)) continue;
      for (const std::uint32_t input : candidate.inputs) {
        for (PlaceId home = 0; home < profile_.places.size(); ++home) {
          if (home != earlier.reads && homes_[input][home]) found.push_back({input, home, true});
        }
      }
      break;
    }
    return found;
  }

  void add_kernel(const Candidate& candidate, std::size_t choice, ClassId owner) {
    const Kernel& kernel = candidate.kernel;
    const Placement& placement = candidate.placements[choice];
    extract::Node priced = priced_node(candidate, placement);
    priced.owner = owner;
    const auto add_with = [&](const State* witness) {
      extract::Node node = priced;
      for (const std::uint32_t input : candidate.inputs) {
        const bool native = std::ranges::contains(kernel.native, input);
        State state{input, native ? placement.runs : placement.reads, native || placement.follows,
                    forced_way(kernel, input)};
        if (witness != nullptr && witness->value == input) {
          node.children.push_back(class_of({input, witness->place, true, state.without}));
          if (witness->place == state.place) continue;
        }
        node.children.push_back(class_of(state));
      }
      add_node(std::move(node), kernel.name, kernel.ways);
    };
    const std::vector<State> reasons = witnesses(candidate, choice);
    if (reasons.empty()) add_with(nullptr);
    for (const State& reason : reasons) add_with(&reason);
  }

  const Workload& workload_;
  const std::vector<tensor::Alternatives::Value>& values_;
  const Profile& profile_;
  const SelectOptions& options_;
  Pricer pricer_;
  // By value.
  std::vector<std::vector<Candidate>> candidates_;
  std::vector<Places> homes_, original_homes_;
  std::vector<int> original_readers_;
  std::vector<int> owners_;

  std::set<double> familiar_times_;
  double original_time_ = 1;
  double largest_footprint_ = 1;

  std::map<State, ClassId> classes_;
  std::map<std::string, ClassId> leaves_;
  std::vector<std::pair<State, ClassId>> unfilled_;
  Expansion expansion_;
};

}  // namespace

Expansion expand(const Workload& workload, const SelectOptions& options) {
  return Expander(workload, options).expand();
}

}  // namespace onnxsat::cost
