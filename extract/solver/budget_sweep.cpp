// The sweep of sweep.cpp when bytes are limited too: a shortest path with a resource constraint.
//
// A state no longer has one price but a front of labels, each cheaper and larger than the last.
// Three things keep the fronts short:
//   - Dominance. A label goes if another state has one that is no dearer and no larger, even after
//     paying for the classes that only that state awaits.
//   - Slack. A label goes if such another is lighter by more than the slack, since each of its
//     completions then outweighs the lightest selection by that much.
//   - Thinning. A label absorbs a larger one that is only a little cheaper. It takes on the lower
//     cost, so that the bound stays true, and remembers by how much it is really dearer.

#include "extract/solver/budget_sweep.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "extract/solver/live_classes.h"

namespace onnxsat::extract {
namespace {

constexpr std::size_t kFewBudgetStates = 4;
// One absorption may use this share of the tolerance.
constexpr std::int64_t kAbsorptions = 8;
// Whole numbers below this are exact as doubles.
constexpr double kLargestExact = 0x1p52;

struct Load {
  double weight = 0;
  double ticks = weight;
  double bytes = 0;

  explicit operator double() const { return weight; }
  bool operator<(const Load& other) const { return weight < other.weight; }
  Load& operator+=(const Load& other) {
    weight += other.weight;
    ticks += other.ticks;
    bytes += other.bytes;
    return *this;
  }
};

struct Label {
  std::int64_t bytes = 0;
  std::int64_t ticks = 0;   // the least of the labels that it stands for
  std::int64_t excess = 0;  // what its own choices cost beyond that
  Trail::Step last;
};

// By rising bytes and falling ticks.
using Front = std::vector<Label>;

Front merge(const Front& a, const Front& b) {
  Front all(a.size() + b.size());
  const auto rank = [](const Label& label) {
    return std::tuple(label.bytes, label.ticks, label.excess);
  };
  std::ranges::merge(a, b, all.begin(), {}, rank, rank);
  const auto is_no_cheaper = [](const Label& kept, const Label& next) {
    return next.ticks >= kept.ticks;
  };
  std::size_t count = 0;
  for (const Label& label : all) {
    if (count == 0 || !is_no_cheaper(all[count - 1], label)) all[count++] = label;
  }
  all.resize(count);
  return all;
}

// Drops the labels that one of `others`, with the extra added, matches or, if strict, beats.
void drop_dominated(Front& front, const Front& others, const Load& extra, bool strict) {
  if (!(extra.ticks < kLargestExact && extra.bytes < kLargestExact)) return;
  const auto ticks = static_cast<std::int64_t>(extra.ticks);
  const auto bytes = static_cast<std::int64_t>(extra.bytes);
  std::size_t smaller = 0;
  std::size_t count = 0;
  for (const Label& label : front) {
    while (smaller < others.size() && others[smaller].bytes + bytes <= label.bytes) ++smaller;
    if (smaller > 0) {
      const Label& other = others[smaller - 1];
      const auto order = std::pair(other.ticks + ticks, other.bytes + bytes) <=>
                         std::pair(label.ticks, label.bytes);
      if (order < 0 || (order == 0 && !strict)) continue;
    }
    front[count++] = label;
  }
  front.resize(count);
}

struct BudgetState {
  SlotSet awaited;
  Front front;
  double lightest = kUnusable;  // the least true weight of a label
};

class BudgetSweep {
 public:
  BudgetSweep(const SweepPlan& plan, const BudgetSearch& search, std::int64_t& steps)
      : plan_(plan),
        graph_(plan.graph),
        search_(search),
        steps_(steps),
        live_(plan),
        extras_(graph_, live_, loads()) {}

  std::optional<BudgetAnswer> run(const Limits& limits) {
    const std::vector<bool> is_root = graph_.root_flags();
    states_.push_back({.front = {Label{}}, .lightest = 0});
    for (const std::vector<ClassId>& component : plan_.turns) {
      if (!live_.open(component)) return std::nullopt;
      extras_.forget();
      for (const ClassId id : component) {
        if (!is_root[id]) continue;
        for (BudgetState& state : states_) state.awaited.add(live_.slot(id));
      }
      if (is_worth_comparing(component)) {
        cross(component);
        compared_ = states_.size();
      } else {
        step_over(component);
      }
      if (steps_ < 0 || limits.expired()) return std::nullopt;
      live_.close(component);
    }
    return answer();
  }

 private:
  [[nodiscard]] double weight(std::int64_t ticks, std::int64_t bytes) const {
    return static_cast<double>(ticks) + search_.byte_price * static_cast<double>(bytes);
  }

  [[nodiscard]] std::vector<Load> loads() const {
    std::vector<Load> loads;
    loads.reserve(graph_.nodes.size());
    for (const PricedNode& node : graph_.nodes) {
      loads.push_back({weight(node.price.ticks, node.price.bytes),
                       static_cast<double>(node.price.ticks),
                       static_cast<double>(node.price.bytes)});
    }
    return loads;
  }

  // Comparing every pair of states can wait until their number has grown, except in a cycle.
  [[nodiscard]] bool is_worth_comparing(const std::vector<ClassId>& component) const {
    if (component.size() > 1 || std::ranges::contains(plan_.edges[component[0]], component[0])) {
      return true;
    }
    return states_.size() <= kFewBudgetStates || 2 * states_.size() > 3 * compared_;
  }

  void step_over(const std::vector<ClassId>& component) {
    std::vector<BudgetState> next;
    for (BudgetState& state : std::exchange(states_, {})) {
      if (!state.awaited.has(live_.slot(component[0]))) {
        next.push_back(std::move(state));
        continue;
      }
      for (BudgetState& child : successors(state, component)) next.push_back(std::move(child));
    }
    steps_ -= 20 * std::ssize(next);
    std::ranges::stable_sort(next, {}, &BudgetState::awaited);
    for (BudgetState& state : next) {
      if (states_.empty() || states_.back().awaited != state.awaited) {
        states_.push_back(std::move(state));
        continue;
      }
      BudgetState& known = states_.back();
      join(known, state);
      drop_heavy(known.front, known.lightest + search_.slack);
      thin(known.front);
    }
    std::erase_if(states_, [](const BudgetState& state) { return state.front.empty(); });
    compared_ = std::min(compared_, states_.size());
  }

  void join(BudgetState& state, const BudgetState& other) {
    steps_ -= 2 * std::ssize(state.front) + 2 * std::ssize(other.front);
    state.front = merge(state.front, other.front);
    state.lightest = std::min(state.lightest, other.lightest);
  }

  // Steps until no state awaits a class of the component. Light states go first, as they are the
  // likeliest to dominate. A set of classes may come up again, with the labels that it got since.
  void cross(const std::vector<ClassId>& component) {
    for (BudgetState& state : std::exchange(states_, {})) reach(std::move(state));
    std::vector<BudgetState> settled;
    while (!queue_.empty() && steps_ >= 0) {
      const SlotSet awaited = queue_.extract(queue_.begin()).value().second;
      BudgetState state = std::move(reached_.extract(awaited).mapped());
      prune(state, settled);
      if (state.front.empty()) continue;
      thin(state.front);
      for (BudgetState& next : successors(state, component)) reach(std::move(next));
      settled.push_back(std::move(state));
    }
    for (BudgetState& state : settled) {
      const auto is_awaited = [&](ClassId id) { return state.awaited.has(live_.slot(id)); };
      if (std::ranges::none_of(component, is_awaited)) states_.push_back(std::move(state));
    }
  }

  void reach(BudgetState state) {
    BudgetState& known = reached_[state.awaited];
    steps_ -= 100;
    if (!known.front.empty()) {
      queue_.erase({known.lightest, known.awaited});
      join(state, known);
    }
    queue_.emplace(state.lightest, state.awaited);
    known = std::move(state);
  }

  std::vector<BudgetState> successors(const BudgetState& state,
                                      const std::vector<ClassId>& component) {
    std::vector<BudgetState> result;
    std::vector<std::uint32_t> places;
    for (const ClassId id : component) {
      if (!state.awaited.has(live_.slot(id))) continue;
      if (places.empty()) {
        for (const Label& label : state.front) places.push_back(trail_.keep(label.last));
        steps_ -= 8 * std::ssize(places);
      }
      for (const NodeId member : graph_.members[id]) {
        const Price& price = graph_.nodes[member].price;
        BudgetState next{live_.after(state.awaited, graph_.nodes[member]), state.front,
                         state.lightest + weight(price.ticks, price.bytes)};
        for (std::size_t i = 0; i < places.size(); ++i) {
          next.front[i].bytes += price.bytes;
          next.front[i].ticks += price.ticks;
          next.front[i].last = {places[i], member};
        }
        while (!next.front.empty() && next.front.back().bytes > search_.budget) {
          next.front.pop_back();
        }
        if (!next.front.empty()) result.push_back(std::move(next));
        steps_ -= 20 + std::ssize(places);
      }
    }
    return result;
  }

  // Drops the labels that weigh more than the limit, and returns the most that is left.
  double drop_heavy(Front& front, double limit) const {
    double heaviest = 0;
    std::erase_if(front, [&](const Label& label) {
      const double own = weight(label.ticks, label.bytes);
      if (own <= limit) heaviest = std::max(heaviest, own);
      return own > limit;
    });
    return heaviest;
  }

  void prune(BudgetState& state, const std::vector<BudgetState>& others) {
    double limit = state.lightest + search_.slack;
    double heaviest = drop_heavy(state.front, limit);
    if (!others.empty()) steps_ -= extras_.estimate(state.awaited);
    for (const BudgetState& other : others) {
      steps_ -= 4;
      // A label that dominates another is no heavier, unless thinning has made it seem so.
      const double room = heaviest - other.lightest + static_cast<double>(search_.tolerance) + 1;
      Load extra;
      if (!extras_.add_missing(other.awaited, state.awaited, room, extra)) continue;
      steps_ -= std::ssize(state.front) + std::ssize(other.front);
      // On a draw, the other could be this very state one step earlier.
      drop_dominated(state.front, other.front, extra, !other.awaited.within(state.awaited));
      limit = std::min(limit, other.lightest + extra.weight + search_.slack);
      if (limit < heaviest) heaviest = drop_heavy(state.front, limit);
      if (state.front.empty()) return;
    }
  }

  void thin(Front& front) const {
    std::size_t count = 0;
    std::int64_t first_ticks = 0;
    for (const Label& label : front) {
      if (count > 0) {
        Label& kept = front[count - 1];
        const std::int64_t excess = kept.excess + kept.ticks - label.ticks;
        if (excess <= search_.tolerance &&
            first_ticks - label.ticks <= search_.tolerance / kAbsorptions) {
          kept.ticks = label.ticks;
          kept.excess = excess;
          continue;
        }
      }
      first_ticks = label.ticks;
      front[count++] = label;
    }
    front.resize(count);
  }

  [[nodiscard]] BudgetAnswer answer() const {
    BudgetAnswer answer{.bound = std::numeric_limits<std::int64_t>::max()};
    const Label* best = nullptr;
    for (const BudgetState& state : states_) {
      for (const Label& label : state.front) {
        answer.bound = std::min(answer.bound, label.ticks);
        if (best == nullptr || label.ticks + label.excess < best->ticks + best->excess) {
          best = &label;
        }
      }
    }
    if (best != nullptr) answer.best = trim(graph_, trail_.choices(graph_, best->last));
    return answer;
  }

  const SweepPlan& plan_;
  const PricedGraph& graph_;
  const BudgetSearch& search_;
  std::int64_t& steps_;
  LiveClasses live_;
  Extras<Load> extras_;
  Trail trail_;
  std::vector<BudgetState> states_;
  std::size_t compared_ = 0;  // the fewest states since they were last compared
  std::map<SlotSet, BudgetState> reached_;
  std::set<std::pair<double, SlotSet>> queue_;  // the reached states, lightest first
};

}  // namespace

std::optional<BudgetAnswer> sweep_within(const SweepPlan& plan, const BudgetSearch& search,
                                         const Limits& limits, std::int64_t& steps) {
  return BudgetSweep(plan, search, steps).run(limits);
}

}  // namespace onnxsat::extract
