#include "cost/target/work.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "tensor/operator.h"

namespace onnxsat::cost {
namespace {

using tensor::Term;
using tensor::TermKind;

// Finds the loop of an element formula that runs most often. A loop runs once for each value of the
// variables that it depends on, so a row's mean counts once a row, and not once an element.
class LoopCounter {
 public:
  void bind(Term variable, double extent) { extents_[variable] = extent; }

  double most_steps(Term term) {
    if (!seen_.insert(term).second) return 0;
    const auto args = term.args();
    double most = 0;
    if (term.kind() == TermKind::sum || term.kind() == TermKind::maximum) {
      most = 1;
      for (const Term symbol : symbols_of(term)) {
        if (const auto found = extents_.find(symbol); found != extents_.end()) {
          most *= found->second;
        }
      }
      for (std::size_t at = term.kind() == TermKind::sum ? 1 : 2; at + 1 < args.size(); at += 2) {
        const auto extent = static_cast<double>(args[at + 1].as_integer().value_or(1));
        bind(args[at], extent);
        most *= extent;
      }
    }
    for (const Term arg : args) most = std::max(most, most_steps(arg));
    return most;
  }

 private:
  std::unordered_map<Term, double> extents_;
  std::unordered_set<Term> seen_;
};

// Nothing if the typical sizes do not fit each other.
std::optional<double> modelled_steps(const tensor::Op& op, SizedOperands operands) {
  std::vector<tensor::TensorType> types;
  for (const SizedTensor* operand : operands) {
    if (operand == nullptr) return std::nullopt;
    types.push_back({.element = operand->type->element, .shape = tensor::to_shape(operand->sizes)});
  }
  const tensor::Meaning meaning = tensor::meaning(op, types);
  if (meaning.never_valid()) return std::nullopt;
  LoopCounter counter;
  tensor::Index index;
  for (const Term size : meaning.result.shape) {
    index.push_back(tensor::dimension(fmt::format("#element{}", index.size())));
    counter.bind(index.back(), static_cast<double>(size.as_integer().value_or(1)));
  }
  return counter.most_steps(meaning.result(index));
}

double size_at(const SizedTensor& tensor, std::size_t axis) {
  return axis < tensor.sizes.size() ? std::max(static_cast<double>(tensor.sizes[axis]), 1.0) : 1;
}

// An opaque operator has no formula, but the heavy ones come in a few families.
double opaque_steps(tensor::Work work, SizedOperands operands, const SizedTensor& result) {
  using enum tensor::Work;
  std::vector<const SizedTensor*> matrices;
  for (const SizedTensor* operand : operands) {
    if (operand != nullptr && operand->sizes.size() >= 2) matrices.push_back(operand);
  }
  if (matrices.size() < 2) return 0;
  const SizedTensor& first = *matrices[0];
  const SizedTensor& second = *matrices[1];
  const double depth = size_at(first, first.sizes.size() - 1);
  const double rows = first.count / depth;
  if (work == transposed_convolution) return first.count * second.count / size_at(second, 0);
  if (work == convolution) return result.count * second.count / size_at(second, 0);
  if (work == product) return result.count * depth;
  if (work == recurrence) {
    // Its input's shape is often lost, but its weights say how long a row is.
    const double steps = first.count / size_at(second, second.sizes.size() - 1);
    return steps * (second.count + matrices[std::min<std::size_t>(2, matrices.size() - 1)]->count);
  }
  if (work == attention) {
    const bool projects = second.constant;
    const SizedTensor& keys = projects ? first : second;
    const double key_count = size_at(keys, keys.sizes.size() - 2);
    return (projects ? rows * second.count : 0) + 2 * result.count * key_count;
  }
  return 0;
}

// Empty unless it is a valid one of that rank.
std::vector<std::int64_t> permutation_of(const tensor::Op& op, std::size_t rank) {
  const auto* value = op.type == "Transpose" ? op.find("perm") : nullptr;
  const auto* terms = value != nullptr ? std::get_if<tensor::Terms>(value) : nullptr;
  if (terms == nullptr || terms->size() != rank) return {};
  return tensor::to_integers(*terms).value_or(std::vector<std::int64_t>{});
}

double broadcast_run(SizedOperands operands, const SizedTensor& result) {
  double run = 1;
  std::vector<bool> repeated_before;
  for (std::size_t back = 1; back <= result.sizes.size(); ++back) {
    const std::int64_t size = result.sizes[result.sizes.size() - back];
    if (size == 1) continue;
    std::vector<bool> repeated;
    for (const SizedTensor* operand : operands) {
      const std::size_t rank = operand != nullptr ? operand->sizes.size() : 0;
      repeated.push_back(back > rank || operand->sizes[rank - back] == 1);
    }
    if (!repeated_before.empty() && repeated != repeated_before) break;
    repeated_before = std::move(repeated);
    run *= static_cast<double>(size);
  }
  return run;
}

}  // namespace

tensor::Op at_typical_sizes(const tensor::Op& op, const Workload& workload) {
  tensor::Op typical = op;
  const auto settle = [&](Term& term) {
    if (term.kind() == TermKind::literal) return;
    if (const auto scalar = workload.evaluate(term)) term = tensor::to_term(*scalar);
  };
  for (tensor::Attribute& attribute : typical.attributes) {
    if (auto* term = std::get_if<Term>(&attribute.value)) settle(*term);
    if (auto* terms = std::get_if<tensor::Terms>(&attribute.value)) {
      std::ranges::for_each(*terms, settle);
    }
  }
  return typical;
}

double count_steps(const tensor::Op& op, SizedOperands operands, const SizedTensor& result) {
  using enum tensor::Work;
  const tensor::Work work = tensor::traits_of(op).work;
  const bool has_loops = op.definition != nullptr && !op.definition->variadic &&
                         !operands.empty() &&
                         (work == as_defined || work == convolution || work == product);
  const auto steps = has_loops ? modelled_steps(op, operands) : std::nullopt;
  return std::max(result.count, steps ? *steps : opaque_steps(work, operands, result));
}

double contiguous_run(const tensor::Op* op, SizedOperands operands, const SizedTensor& result) {
  if (op == nullptr || op->type != "Transpose")
    return std::max(broadcast_run(operands, result), 1.0);
  const auto permutation = permutation_of(*op, result.sizes.size());
  double run = 1;
  for (std::size_t axis = permutation.size(); axis-- > 0;) {
    if (std::cmp_not_equal(permutation[axis], axis)) break;
    run *= size_at(result, axis);
  }
  return run;
}

double moved_axes(const tensor::Op& op, const SizedTensor& result) {
  const auto permutation = permutation_of(op, result.sizes.size());
  std::vector<std::int64_t> wide_axes;
  // The axes that stay are a longest rising subsequence; this holds its least end for each length.
  std::vector<std::int64_t> least_ends;
  for (std::size_t axis = 0; axis < permutation.size(); ++axis) {
    if (result.sizes[axis] != 1) wide_axes.push_back(permutation[axis]);
    const auto place = std::ranges::lower_bound(least_ends, permutation[axis]);
    if (place == least_ends.end()) {
      least_ends.push_back(permutation[axis]);
    } else {
      *place = permutation[axis];
    }
  }
  if (std::ranges::is_sorted(wide_axes)) return 0;
  return static_cast<double>(permutation.size() - least_ends.size());
}

}  // namespace onnxsat::cost
