#pragma once

// What a form must equal: the root, or whatever gives the root in one more step, such as root - b
// for a light form b. A match is priced, confirmed on other samples, and kept as a rewrite.

#include <optional>
#include <unordered_set>
#include <vector>

#include "discovery/bank.h"
#include "frontend/lower.h"

namespace onnxsat::discovery {

class Goals {
 public:
  // It starts with the root alone, and refers to the bank.
  Goals(Bank& bank, const frontend::Dialect& dialect, std::uint64_t seed);

  // Those from which a Transpose, or arithmetic with one of the bank's first forms, gives the root.
  void add_indirect();

  // Whether a tensor of that shape has as many elements as a goal, which a Reshape then gives.
  [[nodiscard]] bool may_fit(const Shape& shape) const { return product(shape) == elements_; }
  [[nodiscard]] double count() const { return count_; }
  // One position is compared first: whether any goal has this there.
  [[nodiscard]] std::int64_t probe() const { return probe_; }
  [[nodiscard]] bool has_at_probe(double element) const;
  void compare(const Form& form);

  // No form is worth building whose single operators cost as much.
  [[nodiscard]] double bound() const { return bound_; }
  // The best first.
  [[nodiscard]] std::vector<Rewrite> rewrites() const { return {found_.rbegin(), found_.rend()}; }

 private:
  // Data from which `last` makes the root, with `other` as its other operand if it has two.
  struct Goal {
    Data data;
    Shape shape;
    std::optional<Op> last;
    const Form* other = nullptr;
    bool is_other_first = false;
    // Of `last` and `other`, once it is needed.
    std::optional<double> cost;
  };

  void add(Goal goal);
  void add_undone(const Op& undo, Op redo, const Form* other, bool is_other_first);
  double cost_of(Goal& goal);
  double cost_of(const Pattern& pattern, std::size_t result);
  [[nodiscard]] Rewrite rewrite_of(const Form& form, const Goal& goal) const;
  [[nodiscard]] bool can_be_written(const Rewrite& rewrite) const;
  bool is_confirmed(const Rewrite& rewrite);
  void consider(const Form& form, Goal& goal);

  Bank& bank_;
  frontend::Dialect dialect_;
  std::uint64_t seed_;
  const Form& root_;
  Term elements_;
  double count_;
  std::vector<Goal> goals_;
  std::unordered_set<std::uint64_t> fingerprints_;
  std::int64_t probe_;
  double tolerance_;
  // Each goal's element at the probe, ascending, with its position.
  std::vector<std::pair<double, std::size_t>> probes_;
  std::vector<std::optional<Sample>> other_samples_;

  // The least saving that counts, and the root's cost with what the target fuses.
  double margin_;
  double own_cost_;
  double bound_;
  // What the next form must beat, with its penalty: as a whole, and by single operators.
  double best_cost_ = HUGE_VAL;
  double best_unfused_ = HUGE_VAL;
  std::vector<Rewrite> found_;
};

}  // namespace onnxsat::discovery
