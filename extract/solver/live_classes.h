#pragma once

// What both sweeps know of the classes that may be awaited at one place.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "extract/solver/sweep_plan.h"

namespace onnxsat::extract {

// A class holds a slot, a bit in each state, from its first user's component to its own.
inline constexpr std::size_t kSlotWords = 4;
inline constexpr std::uint32_t kSlots = 64 * kSlotWords;
inline constexpr std::uint32_t kNoSlot = std::numeric_limits<std::uint32_t>::max();

struct SlotSet {
  std::array<std::uint64_t, kSlotWords> words{};

  friend auto operator<=>(const SlotSet&, const SlotSet&) = default;
  void add(std::uint32_t slot) { words[slot / 64] |= std::uint64_t{1} << (slot % 64); }
  void remove(std::uint32_t slot) { words[slot / 64] &= ~(std::uint64_t{1} << (slot % 64)); }
  [[nodiscard]] bool has(std::uint32_t slot) const {
    return ((words[slot / 64] >> (slot % 64)) & 1) != 0;
  }
  [[nodiscard]] bool within(const SlotSet& other) const {
    for (std::size_t i = 0; i < kSlotWords; ++i) {
      if ((words[i] & ~other.words[i]) != 0) return false;
    }
    return true;
  }
};

class LiveClasses {
 public:
  explicit LiveClasses(const SweepPlan& plan)
      : plan_(plan), slots_(plan.graph.class_count(), kNoSlot) {
    for (std::uint32_t slot = kSlots; slot-- > 0;) free_slots_.push_back(slot);
  }

  [[nodiscard]] std::uint32_t slot(ClassId id) const { return slots_[id]; }
  // Children first.
  [[nodiscard]] const std::vector<ClassId>& classes() const { return classes_; }

  // These two fail if the slots run out.
  bool add(ClassId id) {
    if (slots_[id] != kNoSlot) return true;
    if (free_slots_.empty()) return false;
    slots_[id] = free_slots_.back();
    free_slots_.pop_back();
    const auto rank = [&](ClassId other) { return std::pair(plan_.turn_of[other], other); };
    classes_.insert(std::ranges::lower_bound(classes_, rank(id), std::greater{}, rank), id);
    return true;
  }
  bool open(const std::vector<ClassId>& component) {
    return std::ranges::all_of(component, [&](ClassId id) {
      return add(id) &&
             std::ranges::all_of(plan_.edges[id], [&](ClassId child) { return add(child); });
    });
  }

  void close(const std::vector<ClassId>& component) {
    for (const ClassId id : component) free_slots_.push_back(std::exchange(slots_[id], kNoSlot));
    std::erase_if(classes_, [&](ClassId id) { return slots_[id] == kNoSlot; });
  }

  // What is awaited once the node is chosen.
  [[nodiscard]] SlotSet after(SlotSet awaited, const PricedNode& node) const {
    awaited.remove(slots_[node.owner]);
    for (const ClassId child : node.children) awaited.add(slots_[child]);
    return awaited;
  }

 private:
  const SweepPlan& plan_;
  std::vector<std::uint32_t> slots_;
  std::vector<std::uint32_t> free_slots_;
  std::vector<ClassId> classes_;
};

// Upper bounds on computing some live classes from others. An Amount is made of doubles, so that
// the sums over trees cannot overflow; it has += and <, and converts to the double that ranks it.
template <typename Amount>
class Extras {
 public:
  // `amounts` is by node.
  Extras(const PricedGraph& graph, const LiveClasses& live, std::vector<Amount> amounts)
      : graph_(graph), live_(live), amounts_(std::move(amounts)) {}

  // To be called when the live classes have changed.
  void forget() { listed_ = false; }

  // Prices each live class as computed from the given ones. Returns the work done.
  std::int64_t estimate(const SlotSet& given) {
    if (!std::exchange(listed_, true)) list_recipes();
    for (const Recipe& recipe : recipes_) {
      if (recipe.is_first) extra_[recipe.slot] = given.has(recipe.slot) ? Amount{} : recipe.amount;
    }
    for (int pass = 0; pass < passes_; ++pass) {
      for (const Recipe& recipe : recipes_) {
        Amount sum = recipe.amount;
        for (std::uint32_t i = recipe.first; i < recipe.end; ++i) sum += extra_[ingredients_[i]];
        if (sum < extra_[recipe.slot]) extra_[recipe.slot] = sum;
      }
    }
    return 2 * std::ssize(recipes_) + 2 * std::ssize(ingredients_);
  }

  // Adds the estimate for the classes that are wanted but not given. Gives up, and returns false,
  // once the sum is not below the limit.
  bool add_missing(const SlotSet& wanted, const SlotSet& given, double limit, Amount& sum) const {
    for (std::size_t word = 0; word < kSlotWords; ++word) {
      std::uint64_t missing = wanted.words[word] & ~given.words[word];
      for (; missing != 0; missing &= missing - 1) {
        sum += extra_[64 * word + std::countr_zero(missing)];
        if (static_cast<double>(sum) >= limit) return false;
      }
    }
    return static_cast<double>(sum) < limit;
  }

 private:
  // A way to compute a live class: its live ingredients, and the amount for all the rest.
  struct Recipe {
    Amount amount;
    std::uint32_t slot = 0;
    std::uint32_t first = 0;  // the range in ingredients_
    std::uint32_t end = 0;
    bool is_first = false;  // each class's first recipe has no ingredients
  };

  void list_recipes() {
    if (alone_.empty()) price_alone();
    recipes_.clear();
    ingredients_.clear();
    passes_ = 1;
    SlotSet listed;
    for (const ClassId id : live_.classes()) {
      recipes_.push_back({.amount = alone_[id], .slot = live_.slot(id), .is_first = true});
      for (const NodeId member : graph_.members[id]) add_recipe(member, listed);
      listed.add(live_.slot(id));
    }
  }

  void add_recipe(NodeId id, const SlotSet& listed) {
    const PricedNode& node = graph_.nodes[id];
    Recipe recipe{amounts_[id], live_.slot(node.owner)};
    recipe.first = ingredients_.size();
    for (const ClassId child : node.children) {
      if (live_.slot(child) == kNoSlot) {
        recipe.amount += alone_[child];
        continue;
      }
      ingredients_.push_back(live_.slot(child));
      if (!listed.has(live_.slot(child))) passes_ = 2;
    }
    recipe.end = ingredients_.size();
    if (recipe.amount < alone_[node.owner]) {
      recipes_.push_back(recipe);
    } else {
      ingredients_.resize(recipe.first);
    }
  }

  void price_alone() {
    std::vector<double> ranks;
    ranks.reserve(amounts_.size());
    for (const Amount& amount : amounts_) ranks.push_back(static_cast<double>(amount));
    const Derivation derived = derive(graph_, ranks, Combine::kSum);
    alone_.assign(graph_.class_count(), Amount{kUnusable});
    for (const ClassId id : derived.order) {
      alone_[id] = amounts_[derived.choices[id]];
      for (const ClassId child : graph_.nodes[derived.choices[id]].children) {
        alone_[id] += alone_[child];
      }
    }
  }

  const PricedGraph& graph_;
  const LiveClasses& live_;
  std::vector<Amount> amounts_;
  std::vector<Amount> alone_;  // by class: its amount as a tree
  bool listed_ = false;
  int passes_ = 1;
  std::vector<Recipe> recipes_;
  std::vector<std::uint32_t> ingredients_;
  std::array<Amount, kSlots> extra_{};
};

// The nodes that a sweep has stepped through, as a tree of paths.
class Trail {
 public:
  struct Step {
    std::uint32_t previous = 0;  // a place in the trail
    NodeId node = kNoNode;
  };

  std::uint32_t keep(Step step) {
    steps_.push_back(step);
    return steps_.size() - 1;
  }

  // The last step comes first in time, and a class keeps the node that first computes it.
  [[nodiscard]] Choices choices(const PricedGraph& graph, Step last) const {
    Choices choices(graph.class_count(), kNoNode);
    for (Step step = last; step.node != kNoNode; step = steps_[step.previous]) {
      NodeId& choice = choices[graph.nodes[step.node].owner];
      if (choice == kNoNode) choice = step.node;
    }
    return choices;
  }

 private:
  std::vector<Step> steps_;
};

}  // namespace onnxsat::extract
