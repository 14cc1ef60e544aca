#include "tensor/tabulate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace onnxsat::tensor {
namespace {

void step_to_next(std::vector<std::int64_t>& index, const Tensor::Sizes& sizes) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < sizes[axis]) return;
    index[axis] = 0;
  }
}

}  // namespace

std::optional<std::vector<Scalar>> tabulate(const SymbolicTensor::Formula& formula,
                                            const Shape& shape, std::span<const Tensor> operands) {
  const auto sizes = to_integers(shape);
  if (!sizes) return std::nullopt;
  if (std::ranges::contains(*sizes, 0)) return std::vector<Scalar>();
  const Index symbols = any_index(shape.size());
  std::vector<std::int64_t> index(shape.size());
  const Valuation valuation{
      [&](Term symbol) -> std::optional<Scalar> {
        const auto found = std::ranges::find(symbols, symbol);
        if (found == symbols.end()) return std::nullopt;
        return index[found - symbols.begin()];
      },
      [&](const std::string& name, std::span<const std::int64_t> at) -> std::optional<Scalar> {
        const Tensor& operand = operands[std::stoul(name)];
        const auto position = position_of(at, operand.sizes());
        if (!position) return std::nullopt;
        return operand.at(*position);
      }};
  const Term element = formula(symbols);
  std::vector<Scalar> values(
      std::reduce(sizes->begin(), sizes->end(), std::int64_t{1}, std::multiplies()));
  for (Scalar& value : values) {
    const auto result = evaluate(element, valuation);
    if (!result) return std::nullopt;
    value = *result;
    step_to_next(index, *sizes);
  }
  return values;
}

Index any_index(std::size_t rank) {
  Index symbols;
  while (symbols.size() < rank) symbols.push_back(dimension(fmt::format("%at{}", symbols.size())));
  return symbols;
}

std::optional<std::int64_t> position_of(std::span<const std::int64_t> index,
                                        const Tensor::Sizes& sizes) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= sizes[axis]) return std::nullopt;
    position = position * sizes[axis] + index[axis];
  }
  return position;
}

std::string index_text(std::int64_t position, const Tensor::Sizes& sizes) {
  Tensor::Sizes index(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; position /= sizes[axis])
    index[axis] = position % sizes[axis];
  return fmt::format("[{}]", fmt::join(index, ", "));
}

}  // namespace onnxsat::tensor
