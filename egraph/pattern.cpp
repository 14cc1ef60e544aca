// E-matching. A pattern is compiled into an order of its operators, such that each has as much as
// possible already bound when its turn comes. The search backtracks through that order. For each
// operator it takes the narrowest source of candidates: the hash-cons if every child is bound, else
// the members of its class or the parents of a bound child, whichever are fewer, and only when
// nothing is bound all nodes of its kind. Going up through parents is what joins the roots of a
// multi-pattern, and what makes a repeated variable a lookup rather than a filter.
//
// An incremental search wants the matches with at least one fresh node: one stamped since the last
// search. A partial match without one is dropped as soon as no later operator can supply it.

#include "egraph/pattern.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "egraph/storage.h"

namespace onnxsat::egraph {

struct Matcher::Plan {
  struct Child {
    std::uint32_t place;
    bool is_bound;  // Compare with it, rather than bind it.
  };

  struct Step {
    std::uint32_t place = 0;
    Op op = 0;
    std::optional<Payload> payload;
    std::vector<Child> children;
    std::vector<std::uint32_t> bound_children;  // Bound before this step.
    bool class_is_bound = false;
    bool is_root = false;
    bool is_lookup = false;  // The node is known in full.
    bool is_scan = false;
  };

  std::vector<Step> steps;
  std::vector<std::uint32_t> lone_variables;  // Roots, which match every class.
  std::vector<std::uint32_t> variables;
  std::size_t width = 0;
};

namespace {

using Plan = Matcher::Plan;
using Row = SearchIndex::Row;

// The search recurses once for each operator.
constexpr std::size_t kMaxOperators = 1000;

// Up to this many rows are quicker to read through than to narrow down.
constexpr std::size_t kFewRows = 12;

class Planner {
 public:
  explicit Planner(const Pattern& pattern)
      : entries_(pattern.entries()),
        is_root_(entries_.size(), true),
        is_ground_(entries_.size()),
        is_bound_(entries_.size()) {
    for (std::uint32_t place = 0; place < entries_.size(); ++place) {
      const Pattern::Entry& entry = entries_[place];
      is_ground_[place] = entry.op && entry.payload;
      for (const Place child : entry.children) {
        is_root_[index(child)] = false;
        is_ground_[place] = is_ground_[place] && is_ground_[index(child)];
      }
    }
  }

  Plan plan() {
    Plan plan{.width = entries_.size()};
    std::vector<std::uint32_t> waiting;
    for (std::uint32_t place = 0; place < entries_.size(); ++place) {
      if (!entries_[place].op) {
        (is_root_[place] ? plan.lone_variables : plan.variables).push_back(place);
      } else if (is_ground_[place]) {
        plan.steps.push_back(make_step(place));
      } else {
        waiting.push_back(place);
      }
    }
    if (entries_.empty() || plan.steps.size() + waiting.size() > kMaxOperators) {
      throw std::invalid_argument("a pattern needs a place, and may have at most 1000 operators");
    }
    for (bool is_first = true; !waiting.empty(); is_first = false) {
      const auto is_root = [&](std::uint32_t place) { return bool{is_root_[place]}; };
      const auto rank = [&](std::uint32_t place) { return promise(place); };
      const auto next = is_first ? std::ranges::find_if(waiting, is_root)
                                 : std::ranges::max_element(waiting, {}, rank);
      Plan::Step step = make_step(*next);
      step.is_scan = is_first || (!step.class_is_bound && step.bound_children.empty());
      plan.steps.push_back(std::move(step));
      waiting.erase(next);
    }
    return plan;
  }

 private:
  // The operator with the greatest promise is likely to have the fewest candidates.
  [[nodiscard]] std::tuple<bool, bool, bool, std::size_t, bool> promise(std::uint32_t place) const {
    const std::vector<Place>& children = entries_[place].children;
    std::size_t bound = 0;
    bool is_joined = is_bound_[place];
    for (const Place child : children) {
      bound += is_bound_[index(child)] ? 1 : 0;
      is_joined = is_joined || (is_bound_[index(child)] && !is_ground_[index(child)]);
    }
    return {is_joined, is_joined && bound == children.size(), is_bound_[place], bound,
            is_root_[place]};
  }

  Plan::Step make_step(std::uint32_t place) {
    const Pattern::Entry& entry = entries_[place];
    Plan::Step step{.place = place,
                    .op = entry.op.value_or(0),
                    .payload = entry.payload,
                    .class_is_bound = is_bound_[place],
                    .is_root = is_root_[place]};
    for (const Place child : entry.children) {
      if (is_bound_[index(child)]) {
        step.bound_children.push_back(index(child));
      }
    }
    step.is_lookup = entry.payload && step.bound_children.size() == entry.children.size();
    for (const Place child : entry.children) {
      step.children.push_back({index(child), is_bound_[index(child)]});
      is_bound_[index(child)] = true;
    }
    is_bound_[place] = true;
    return step;
  }

  std::span<const Pattern::Entry> entries_;
  std::vector<bool> is_root_;
  std::vector<bool> is_ground_;  // One definite term, which a single lookup finds.
  std::vector<bool> is_bound_;   // Its class is known.
};

bool may_match(const Plan& plan, const Storage& s, Stamp since) {
  bool has_fresh = !plan.lone_variables.empty();
  for (const Plan::Step& step : plan.steps) {
    const std::uint32_t kind = s.find_kind(step.op, step.children.size());
    if (kind == kNone) {
      return false;
    }
    has_fresh = has_fresh || s.kinds[kind].latest >= since;
  }
  return has_fresh;
}

class Search {
 public:
  Search(const Plan& plan, Storage& storage, const SearchScope& scope, const NodeFilter& filter,
         const std::function<bool(Match)>& visit)
      : plan_(plan),
        s_(storage),
        scope_(scope),
        filter_(filter),
        visit_(visit),
        levels_(plan.steps.size()),
        classes_(plan.width),
        ids_(plan.width) {
    bool later_is_fresh = !plan.lone_variables.empty();
    for (std::size_t i = levels_.size(); i-- > 0;) {
      const Plan::Step& step = plan.steps[i];
      const std::uint32_t kind = s_.find_kind(step.op, step.children.size());
      levels_[i] = {&step, kind, !later_is_fresh};
      later_is_fresh = later_is_fresh || s_.kinds[kind].latest >= scope.since;
      if (step.class_is_bound) {
        members_ = &s_.search_index.members(s_);
      }
    }
  }

  std::size_t run() {
    descend(levels_.data(), false);
    return count_;
  }

 private:
  struct Level {
    const Plan::Step* step = nullptr;
    std::uint32_t kind = 0;
    bool is_last_chance = false;  // No later operator has a fresh node.
  };

  // All of these return false once the search is to end.
  bool descend(const Level* level, bool is_fresh) {
    if (level == levels_.data() + levels_.size()) {
      return plan_.lone_variables.empty() ? report() : bind_lone_variable(0);
    }
    const Plan::Step& step = *level->step;
    if (step.is_scan) {
      return scan(level, is_fresh);
    }
    std::span<const Row> rows;
    if (step.class_is_bound) {
      rows = members_->rows_of(classes_[step.place], level->kind);
      if (rows.size() <= kFewRows || step.bound_children.empty()) {
        return try_rows(level, rows, is_fresh, true);
      }
    }
    return step.is_lookup ? look_up(level, is_fresh) : ascend(level, rows, is_fresh);
  }

  bool scan(const Level* level, bool is_fresh) {
    return std::ranges::all_of(s_.live_nodes(level->kind), [&](NodeId node) {
      return try_row(level, row_of(node), is_fresh, false);
    });
  }

  bool look_up(const Level* level, bool is_fresh) {
    const Plan::Step& step = *level->step;
    key_.clear();
    for (const std::uint32_t child : step.bound_children) {
      key_.push_back(classes_[child]);
    }
    const Node form{step.op, step.payload.value_or(0), key_};
    const NodeId node = s_.lookup(form, hash_node(form));
    return node == kNoNode || try_row(level, row_of(node), is_fresh, false);
  }

  // `rows` are the members of the step's class, if that is bound.
  bool ascend(const Level* level, std::span<const Row> rows, bool is_fresh) {
    const SearchIndex::Table& parents = s_.search_index.parents(s_);
    bool are_members = level->step->class_is_bound;
    bool has_rows = are_members;
    for (const std::uint32_t child : level->step->bound_children) {
      const std::span<const Row> above = parents.rows_of(classes_[child], level->kind);
      // A parent costs more to try than a member, since its class has to be fetched.
      if (!has_rows || above.size() * (are_members ? 2 : 1) < rows.size()) {
        rows = above;
        has_rows = true;
        are_members = false;
      }
    }
    return try_rows(level, rows, is_fresh, are_members);
  }

  bool try_rows(const Level* level, std::span<const Row> rows, bool is_fresh, bool are_members) {
    const Stamp oldest = level->is_last_chance && !is_fresh ? scope_.since : 0;
    for (const Row& row : rows) {
      if (row.moved >= oldest && !try_row(level, row, is_fresh, are_members)) {
        return false;
      }
    }
    return true;
  }

  [[gnu::always_inline]] bool try_row(const Level* level, const Row& row, bool is_fresh,
                                      bool is_member) {
    const Plan::Step& step = *level->step;
    // Nothing in the pattern depends on the class that a root is in.
    const Stamp stamp = step.is_root ? s_.states[index(row.node)].changed : row.moved;
    is_fresh = is_fresh || stamp >= scope_.since;
    if ((level->is_last_chance && !is_fresh) ||
        (step.payload && *step.payload != row.stored.payload)) {
      return true;
    }
    const auto arity = static_cast<std::uint32_t>(step.children.size());
    const ClassId* children = s_.children(row.stored, arity);
    for (std::uint32_t slot = 0; slot < arity; ++slot) {
      const Plan::Child child = step.children[slot];
      if (!child.is_bound) {
        classes_[child.place] = children[slot];
      } else if (classes_[child.place] != children[slot]) {
        return true;
      }
    }
    if (!is_member) {
      const ClassId eclass = s_.class_of_live(row.node);
      if (step.class_is_bound && classes_[step.place] != eclass) {
        return true;
      }
      classes_[step.place] = eclass;
    }
    if (filter_ && !filter_(row.node)) {
      return true;
    }
    ids_[step.place] = index(row.node);
    return descend(level + 1, is_fresh);
  }

  bool bind_lone_variable(std::size_t position) {
    if (position == plan_.lone_variables.size()) {
      return report();
    }
    for (std::uint32_t id = 0; id < s_.leaders.size(); ++id) {
      if (s_.leaders[id] == ClassId{id}) {
        ids_[plan_.lone_variables[position]] = id;
        if (!bind_lone_variable(position + 1)) {
          return false;
        }
      }
    }
    return true;
  }

  bool report() {
    for (const std::uint32_t place : plan_.variables) {
      ids_[place] = index(classes_[place]);
    }
    count_ += visit_(Match(ids_.data())) ? 1 : 0;
    return count_ < scope_.max_matches;
  }

  [[nodiscard]] Row row_of(NodeId node) const {
    return {s_.nodes[index(node)], node, s_.states[index(node)].moved};
  }

  const Plan& plan_;
  Storage& s_;
  SearchScope scope_;
  const NodeFilter& filter_;
  const std::function<bool(Match)>& visit_;
  const SearchIndex::Table* members_ = nullptr;
  std::vector<Level> levels_;
  std::vector<ClassId> classes_;    // By place.
  std::vector<std::uint32_t> ids_;  // By place: what a Match shows.
  std::vector<ClassId> key_;
  std::size_t count_ = 0;
};

}  // namespace

Place Pattern::variable() {
  entries_.emplace_back();
  return Place{static_cast<std::uint32_t>(entries_.size() - 1)};
}

Place Pattern::node(Op op, std::vector<Place> children, std::optional<Payload> payload) {
  for (const Place child : children) {
    if (index(child) >= entries_.size()) {
      throw std::invalid_argument("the child is not a place of this pattern");
    }
  }
  entries_.push_back({op, payload, std::move(children)});
  return Place{static_cast<std::uint32_t>(entries_.size() - 1)};
}

Matcher::Matcher(const Pattern& pattern) : plan_(std::make_shared<Plan>(Planner(pattern).plan())) {}

std::size_t Matcher::for_each(const EGraph& graph, const SearchScope& scope,
                              const NodeFilter& filter,
                              const std::function<bool(Match)>& visit) const {
  if (!graph.is_rebuilt()) {
    throw std::logic_error("rebuild the e-graph before searching it");
  }
  if (scope.max_matches == 0 || !may_match(*plan_, graph.storage(), scope.since)) {
    return 0;
  }
  return Search(*plan_, graph.storage(), scope, filter, visit).run();
}

Matches Matcher::search(const EGraph& graph, const SearchScope& scope,
                        const NodeFilter& filter) const {
  Matches matches;
  matches.width_ = plan_->width;
  for_each(graph, scope, filter, [&matches](Match match) {
    for (std::uint32_t place = 0; place < matches.width_; ++place) {
      matches.ids_.push_back(index(match.node(Place{place})));
    }
    return true;
  });
  return matches;
}

}  // namespace onnxsat::egraph
