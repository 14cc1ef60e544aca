#include "frontend/normal/input_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/normalize.h"
#include "tensor/likely_size.h"

namespace onnxsat::frontend {
namespace {

using tensor::TensorType;
using tensor::Term;
using tensor::TermKind;
using tensor::Terms;

// What each of the inputs' symbols comes to, in terms of those that remain.
class SizeSolution {
 public:
  explicit SizeSolution(const std::vector<TensorType>& types) {
    for (const TensorType& type : types) {
      for (const Term size : type.shape.value_or(Terms{})) {
        if (size.kind() == TermKind::symbol && values_.emplace(size, size).second)
          symbols_.push_back(size);
      }
    }
  }

  Term operator()(Term term) const {
    return substitute(term, [&](Term part) -> std::optional<Term> {
      const auto found = values_.find(part);
      return found != values_.end() ? std::optional(found->second) : std::nullopt;
    });
  }

  // Of two symbols the later one goes, so that a declared name remains.
  void equate(Term a, Term b) {
    a = (*this)(a);
    b = (*this)(b);
    if (position(b) < symbols_.size() &&
        (position(a) == symbols_.size() || position(a) < position(b)))
      std::swap(a, b);
    const auto is_other_input = [&](Term part) {
      return part != a && position(part) < symbols_.size();
    };
    const bool is_plain = b.size() <= kLongestEquation && b.bounds().least >= 0;
    if (position(a) < symbols_.size() && is_plain &&
        std::ranges::all_of(symbols_of(b), is_other_input)) {
      replace(a, b);
    }
  }

  void bound(const KnownSizes& known) {
    for (const Term symbol : symbols_) {
      const std::int64_t least = known.least(symbol);
      if (values_.at(symbol) != symbol || least <= symbol.bounds().least) continue;
      const Term hint = tensor::likely(symbol);
      replace(symbol, hint == symbol ? tensor::dimension(symbol.name(), least)
                                     : tensor::hinted_dimension(symbol.name(), hint, least));
    }
  }

 private:
  // A longer term is dearer to compute at run time than the size that it would replace is to read.
  static constexpr int kLongestEquation = 5;

  [[nodiscard]] std::size_t position(Term term) const {
    return static_cast<std::size_t>(std::ranges::find(symbols_, term) - symbols_.begin());
  }

  void replace(Term symbol, Term value) {
    for (auto& entry : values_) entry.second = substitute(entry.second, symbol, value);
  }

  Terms symbols_;
  std::unordered_map<Term, Term> values_;
};

}  // namespace

std::vector<TensorType> separate_axes(const tensor::Graph& graph) {
  std::vector<TensorType> types = graph.types_of(graph.inputs);
  std::unordered_set<Term> seen;
  for (std::size_t i = 0; i < types.size(); ++i) {
    for (std::size_t axis = 0; types[i].shape && axis < types[i].shape->size(); ++axis) {
      Term& size = (*types[i].shape)[axis];
      if (size.kind() != TermKind::symbol || seen.insert(size).second) continue;
      const std::string name = fmt::format("?{}.{}", graph[graph.inputs[i]].name, axis);
      size = tensor::hinted_dimension(name, size, size.bounds().least);
    }
  }
  return types;
}

void apply_known_sizes(const KnownSizes& known, std::vector<TensorType>& types, Terms& conditions) {
  SizeSolution solution(types);
  for (const auto& [a, b] : known.equations()) solution.equate(a, b);
  // A symbol that is gone leaves its bound to the term that stands for it.
  KnownSizes bounds = known;
  for (const TensorType& type : types) {
    for (const Term size : type.shape.value_or(Terms{}))
      bounds.learn(at_most(known.least(size), solution(size)));
  }
  solution.bound(bounds);
  for (TensorType& type : types) {
    if (type.shape) std::ranges::transform(*type.shape, type.shape->begin(), std::cref(solution));
  }
  std::ranges::transform(conditions, conditions.begin(), std::cref(solution));
  std::erase(conditions, tensor::truth(true));
}

}  // namespace onnxsat::frontend
