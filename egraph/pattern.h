#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "egraph/egraph.h"

namespace onnxsat::egraph {

// A place in a pattern: a variable or an operator. Numbered from 0 in the order they were made.
enum class Place : std::uint32_t {};
constexpr std::uint32_t index(Place place) { return static_cast<std::uint32_t>(place); }

// A DAG of operators over variables. A place that is used twice matches the same class (a variable)
// or the same node (an operator) both times. Every place without a parent is a root, so several of
// them make a multi-pattern. Distinct places may match the same thing.
class Pattern {
 public:
  struct Entry {
    std::optional<Op> op;            // None for a variable.
    std::optional<Payload> payload;  // None matches any.
    std::vector<Place> children;
  };

  Place variable();
  Place node(Op op, std::vector<Place> children = {}, std::optional<Payload> payload = {});

  // Children come before their parents.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

// A view of one match. Its variables' classes were canonical when it was found.
class Match {
 public:
  explicit Match(const std::uint32_t* ids) : ids_(ids) {}

  // At an operator this is first_class(node), which may not be canonical.
  [[nodiscard]] ClassId eclass(Place place) const { return ClassId{ids_[index(place)]}; }
  [[nodiscard]] NodeId node(Place op) const { return NodeId{ids_[index(op)]}; }

 private:
  const std::uint32_t* ids_;
};

// The matches of one search, in an order that depends only on the calls made to the e-graph.
class Matches {
 public:
  [[nodiscard]] std::size_t size() const { return ids_.size() / width_; }
  [[nodiscard]] bool empty() const { return ids_.empty(); }
  Match operator[](std::size_t i) const { return Match(ids_.data() + (i * width_)); }

 private:
  friend class Matcher;
  std::size_t width_ = 1;
  std::vector<std::uint32_t> ids_;
};

struct SearchScope {
  // Leaves out matches that were there at this EGraph::now, with the same analysis facts at every
  // place. (One may come again after a merge that touches it.) 0 finds all.
  Stamp since = 0;
  // The search ends when it has this many.
  std::size_t max_matches = std::numeric_limits<std::size_t>::max();
};

// Says whether a node may be matched. If it comes to admit one that it refused, an incremental
// search notices only if the analysis fact of that node's class, or of a child, has changed too.
using NodeFilter = std::function<bool(NodeId)>;

// A compiled pattern. It is tied to no e-graph, and is cheap to copy.
class Matcher {
 public:
  // Throws std::invalid_argument if the pattern is empty or has over 1,000 operators.
  explicit Matcher(const Pattern& pattern);

  // The e-graph must be rebuilt. If it lacks one of the pattern's operators, or none of their nodes
  // has changed, the search takes constant time. Otherwise the first search after a change indexes
  // the whole e-graph, so search for everything before applying anything.
  [[nodiscard]] Matches search(const EGraph& graph, const SearchScope& scope = {},
                               const NodeFilter& filter = {}) const;

  // The same without storing. `visit` must not change the e-graph, and returns whether the match
  // counts towards the result and `max_matches`.
  std::size_t for_each(const EGraph& graph, const SearchScope& scope, const NodeFilter& filter,
                       const std::function<bool(Match)>& visit) const;

  struct Plan;

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace onnxsat::egraph
