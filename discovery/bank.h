#pragma once

// The forms that have been built from a pattern's tensors, with their costs and their data on one
// sample. They are grouped by kind, so an operator is checked, priced and compiled once for a
// group.

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "discovery/budget.h"
#include "discovery/pricing.h"
#include "discovery/sample.h"
#include "discovery/vocabulary.h"

namespace onnxsat::discovery {

// A form's level is the sum of its operators' weights.
constexpr int kLevels = 24;
constexpr std::size_t kMostOperands = 5;

struct Group;

struct Form {
  // Null for a cell of the pattern, and for a scalar.
  const Op* op = nullptr;
  std::vector<const Form*> operands;
  std::optional<std::size_t> cell;
  std::optional<Term> scalar;
  Group* group = nullptr;
  // The sum over its single operators.
  double cost = 0;
  Data data;
};

// The forms of one kind.
struct Group {
  // What the inner loop needs of a form, side by side in memory.
  struct Entry {
    double cost;
    const double* elements;
    const Form* form;
  };

  Kind kind;
  std::uint64_t number = 0;
  std::vector<std::int64_t> small_sizes;
  int first_level = kLevels;
  // The cheapest first, once the level is sorted.
  std::array<std::vector<Entry>, kLevels> by_level;
  // The least cost of each fingerprint.
  std::unordered_map<std::uint64_t, double> known;
};

// An operator on certain groups. Each part is worked out when it is first needed.
struct Instance {
  Offer offer;
  std::vector<Group*> operands;
  bool is_invalid = false;
  std::optional<tensor::SymbolicTensor> result;
  Group* group = nullptr;
  std::unique_ptr<Program> whole, probe;
  std::optional<double> price;

  [[nodiscard]] bool is_constant() const;
};

class Bank {
 public:
  // It starts with the pattern's tensors and some scalars. It refers to the pattern and the budget.
  Bank(const Pattern& source, Sample drawn, const cost::Context& context, Budget& work);

  std::vector<Instance>& instances_over(std::span<Group* const> operands);
  // Whether it is valid. If so, it now has a result and a count.
  bool define(Instance& instance);
  // The rest need a defined instance. This one gives null if there are too many groups.
  Group* group_of(Instance& instance);
  double price(Instance& instance);
  // All elements, or the one at `only`, which must always be the same. False if it cannot be done.
  bool compute(Instance& instance, std::span<const double* const> operands, Data& result,
               std::optional<std::int64_t> only = std::nullopt);
  // The form that an instance makes of these, if it is valid and finite. It is not stored.
  std::optional<Form> apply(Instance& instance, std::span<const Form* const> operands);

  // Keeps it, if it is the first with its data or clearly the cheapest.
  void offer(Form form, int level);
  void sort_level(int level);
  // Of one node on these operands.
  double price(const Op& op, std::vector<Cell> operands, ElementType element, Shape shape);

  [[nodiscard]] const Cell& root() const { return pattern.cells[pattern.root]; }

  const Pattern& pattern;
  const Values model;
  const Sample sample;
  const Pricing pricing;
  Vocabulary vocabulary;
  Budget& budget;
  std::deque<Group> groups;
  std::deque<Form> forms;
  // By cell, the root too.
  std::vector<Form> cells;
  // No form has more elements than the pattern's largest tensor.
  double largest = 1;

 private:
  Group* group_of(ElementType element, const Shape& shape, bool constant);
  void add_cells();

  std::map<std::tuple<ElementType, bool, std::vector<const void*>>, Group*> by_kind_;
  std::unordered_map<std::uint64_t, std::vector<Instance>> instances_;
  std::int64_t stored_elements_ = 0;
};

}  // namespace onnxsat::discovery
