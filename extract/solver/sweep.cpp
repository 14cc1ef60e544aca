// Exact extraction for graphs that are long but narrow, as neural networks are.
//
// Sweep over the strongly connected components from the roots down. All that the rest of the graph
// needs to know of the choices so far is the set of classes that they still wait for: a state. A
// step replaces an awaited class by the children of one of its nodes, at that node's price. Read
// backwards, the steps compute each class after its children, so a cycle cannot arise, and the
// optimum is the shortest path to the empty set. Within a component that is Dijkstra's algorithm.
//
// States stay few through dominance. If computing what A awaits from what B awaits costs at most
// r, then the best completion of A is at most r dearer than that of B, and dropping B loses at
// most price(A) + r - price(B). B is dropped when that is negative. If states are still too many,
// those that lose least go too, and the lower bound gives up that much. Where even that fails,
// the integer program bridges the stretch between the two nearest narrow places.

#include "extract/solver/sweep.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "extract/solver/live_classes.h"
#include "extract/solver/stretch.h"
#include "extract/solver/sweep_plan.h"

namespace onnxsat::extract {
namespace {

constexpr double kMaxStatesBetweenComponents = 200;
constexpr double kMaxStatesInComponent = 1500;
constexpr std::size_t kMaxNeck = 5;
// The work allowed between two necks.
constexpr double kStepsPerEdge = 4000;
constexpr double kLeastSteps = 1.5e6;
// With fewer states than this, estimating r takes longer than carrying them.
constexpr std::size_t kFewStates = 6;
// Dearer than any solution.
constexpr std::int64_t kFar = std::int64_t{1} << 52;

struct State {
  SlotSet awaited;
  Price price;
  Trail::Step last;
};

std::vector<double> ticks_of(const PricedGraph& graph) {
  std::vector<double> ticks;
  ticks.reserve(graph.nodes.size());
  for (const PricedNode& node : graph.nodes) ticks.push_back(static_cast<double>(node.price.ticks));
  return ticks;
}

class Sweep {
 public:
  Sweep(const SweepPlan& plan, const Limits& limits)
      : plan_(plan),
        graph_(plan.graph),
        limits_(limits),
        is_root_(graph_.root_flags()),
        live_(plan),
        extras_(graph_, live_, ticks_of(graph_)) {}

  std::optional<Progress> run() {
    states_.emplace_back();
    for (std::size_t turn = 0; turn < plan_.turns.size(); ++turn) {
      if (live_.classes().size() <= kMaxNeck) remember_neck(turn);
      const std::vector<ClassId>& component = plan_.turns[turn];
      if (open(component) && cross(component) && narrow()) {
        live_.close(component);
        continue;
      }
      turn = next_neck(turn);
      if (!bridge_to(turn)) return std::nullopt;
    }
    Progress progress{.best = trim(graph_, trail_.choices(graph_, states_.front().last))};
    progress.raise_bound(states_.front().price.ticks - lost_);
    return progress;
  }

 private:
  [[nodiscard]] std::size_t most_between() const {
    return 1 + limits_.scaled(kMaxStatesBetweenComponents);
  }

  bool open(const std::vector<ClassId>& component) {
    if (!live_.open(component)) return false;
    for (const ClassId id : component) {
      steps_left_ += limits_.scaled(kStepsPerEdge) * (1 + std::ssize(plan_.edges[id]));
      if (!is_root_[id]) continue;
      for (State& state : states_) state.awaited.add(live_.slot(id));
    }
    extras_.forget();
    return true;
  }

  // Steps until no state awaits a class of the component. Leaves the states by rising price.
  bool cross(const std::vector<ClassId>& component) {
    reached_ = std::exchange(states_, {});
    queue_ = {};
    for (std::uint32_t index = 0; index < reached_.size(); ++index) enqueue(index);
    settled_.clear();
    // States that were compared a moment ago are compared again only when their number has grown.
    const bool is_crowded = 2 * reached_.size() > std::min(3 * compared_, most_between());
    const std::size_t carried = is_crowded ? 0 : reached_.size();
    const std::size_t most = limits_.scaled(kMaxStatesInComponent);
    while (!queue_.empty()) {
      const std::uint32_t index = std::get<2>(queue_.top());
      const State state = reached_[index];
      queue_.pop();
      if (is_dominated(state, index >= carried)) continue;
      if (settled_.size() > most || steps_left_ < 0) return false;
      settled_.push_back(state);
      if (!expand(state, component)) states_.push_back(state);
    }
    if (is_crowded || states_.size() < compared_) compared_ = states_.size();
    return !limits_.expired();
  }

  void enqueue(std::uint32_t index) {
    queue_.emplace(reached_[index].price.ticks, reached_[index].price.ties, index);
  }

  bool expand(const State& state, const std::vector<ClassId>& component) {
    std::optional<std::uint32_t> previous;
    for (const ClassId id : component) {
      if (!state.awaited.has(live_.slot(id))) continue;
      if (!previous) previous = trail_.keep(state.last);
      for (const NodeId member : graph_.members[id]) {
        const PricedNode& node = graph_.nodes[member];
        reached_.push_back(
            {live_.after(state.awaited, node), state.price + node.price, {*previous, member}});
        enqueue(reached_.size() - 1);
        steps_left_ -= 20;
      }
    }
    return previous.has_value();
  }

  // Every settled state is at most as dear as this one.
  bool is_dominated(const State& state, bool thoroughly) {
    steps_left_ -= std::ssize(settled_) / 2;
    const auto awaits_less = [&](const State& other) {
      return other.awaited.within(state.awaited);
    };
    if (std::any_of(settled_.rbegin(), settled_.rend(), awaits_less)) return true;
    return thoroughly && settled_.size() >= kFewStates && least_loss(state, settled_, 0) < 0;
  }

  // A bound on what is lost if one of `others` stands in for the state. It stops looking for a
  // better one once it is below `enough`.
  std::int64_t least_loss(const State& state, const std::vector<State>& others,
                          std::int64_t enough) {
    steps_left_ -= extras_.estimate(state.awaited);
    for (const State& other : others) {
      auto loss = static_cast<double>(other.price.ticks - state.price.ticks);
      steps_left_ -= 2;
      if (extras_.add_missing(other.awaited, state.awaited, static_cast<double>(enough), loss)) {
        return static_cast<std::int64_t>(loss);
      }
    }
    return enough;
  }

  // Drops states, at a rising tolerance, until few enough are left.
  bool narrow() {
    const std::size_t most = most_between();
    if (states_.size() <= most) return true;
    const std::int64_t spread = states_.back().price.ticks - states_.front().price.ticks;
    for (std::int64_t tolerance = 1 + spread / 1024; tolerance < kFar / 8; tolerance *= 4) {
      std::vector<State> kept;
      // Even at no loss, a dropped state might have won a tie, so the answer is not `solved()`.
      std::int64_t worst = 1;
      for (const State& state : states_) {
        const std::int64_t loss = least_loss(state, kept, tolerance);
        if (loss < tolerance) worst = std::max(worst, loss);
        if (loss >= tolerance) kept.push_back(state);
        if (kept.size() > most) break;
      }
      if (kept.size() > most) continue;
      states_ = std::move(kept);
      lost_ = std::min(lost_ + worst, kFar);
      return true;
    }
    return false;
  }

  void remember_neck(std::size_t turn) {
    steps_left_ = limits_.scaled(kLeastSteps);
    neck_.turn = turn;
    neck_.lost = lost_;
    neck_.live = live_.classes();
    neck_.slots.clear();
    for (const ClassId id : neck_.live) neck_.slots.push_back(live_.slot(id));
    neck_.states = states_;
  }

  // The first turn from this one on that leaves few classes live, and fewer than the next leaves.
  [[nodiscard]] std::size_t next_neck(std::size_t turn) const {
    const std::vector<std::uint32_t>& live = plan_.live_after;
    while (live[turn] > kMaxNeck || (turn + 1 < live.size() && live[turn + 1] < live[turn])) ++turn;
    return turn;
  }

  [[nodiscard]] Stretch stretch_to(std::size_t last_turn) const {
    Stretch stretch{.exits = neck_.live};
    for (const State& state : neck_.states) {
      Demand& entry = stretch.entries.emplace_back(Demand{.price = state.price});
      for (std::size_t i = 0; i < neck_.live.size(); ++i) {
        if (state.awaited.has(neck_.slots[i])) entry.awaited.push_back(neck_.live[i]);
      }
    }
    for (std::size_t turn = neck_.turn; turn <= last_turn; ++turn) {
      for (const ClassId id : plan_.turns[turn]) {
        stretch.classes.push_back(id);
        if (is_root_[id]) stretch.roots.push_back(id);
        stretch.exits.insert(stretch.exits.end(), plan_.edges[id].begin(), plan_.edges[id].end());
      }
    }
    std::erase_if(stretch.exits, [&](ClassId id) { return plan_.turn_of[id] <= last_turn; });
    std::ranges::sort(stretch.exits);
    stretch.exits.erase(std::ranges::unique(stretch.exits).begin(), stretch.exits.end());
    return stretch;
  }

  // Goes back to the last neck, and from there past `last_turn` in one move.
  bool bridge_to(std::size_t last_turn) {
    if (limits_.expired()) return false;
    const Stretch stretch = stretch_to(last_turn);
    // The subsets of the exits would cost more than solving the whole graph once.
    if (3 * stretch.classes.size() > graph_.class_count()) return false;
    live_.close(std::vector(live_.classes()));
    for (const ClassId id : stretch.exits) live_.add(id);
    states_.clear();
    lost_ = neck_.lost;
    for (const Passage& passage : find_passages(graph_, stretch, limits_)) {
      State state{.price = passage.exit.price, .last = neck_.states[passage.entry].last};
      for (const ClassId id : passage.exit.awaited) state.awaited.add(live_.slot(id));
      for (const NodeId node : passage.nodes) state.last = {trail_.keep(state.last), node};
      states_.push_back(state);
      lost_ = std::max(lost_, std::min(neck_.lost + passage.loss, kFar));
    }
    std::ranges::stable_sort(states_, {}, &State::price);
    return true;
  }

  using Entry = std::tuple<std::int64_t, std::int64_t, std::uint32_t>;

  // The last place where few classes were live.
  struct Neck {
    std::size_t turn = 0;
    std::int64_t lost = 0;
    std::vector<ClassId> live;
    std::vector<std::uint32_t> slots;
    std::vector<State> states;
  };

  const SweepPlan& plan_;
  const PricedGraph& graph_;
  const Limits& limits_;
  std::vector<bool> is_root_;
  LiveClasses live_;
  Extras<double> extras_;

  std::vector<State> states_;
  std::vector<State> reached_;
  std::vector<State> settled_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue_;
  Trail trail_;
  Neck neck_;

  std::size_t compared_ = 0;  // the fewest states since all were last compared
  std::int64_t lost_ = 0;
  std::int64_t steps_left_ = 0;
};

}  // namespace

std::optional<Progress> sweep(const PricedGraph& graph, const Limits& limits) {
  const SweepPlan plan = plan_sweep(graph);
  std::optional<Progress> progress = Sweep(plan, limits).run();
  if (progress) progress->best.choices.resize(graph.class_count());
  return progress;
}

}  // namespace onnxsat::extract
