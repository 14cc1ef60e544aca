// An element of the right side may differ from float64 by the sum of
//   - what the left side's own roundings may add up to, kRoundings times over;
//   - a few times what the left side's kernels really lose, where that is more;
//   - the rounding of operands that cancel, as long as those are modest;
//   - the least normal number.

#include "verify/proof/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/wording.h"
#include "tensor/float_format.h"
#include "tensor/tabulate.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Tensor;
using tensor::to_double;

constexpr double kRoundings = 16;
constexpr double kTimesTheKernelsError = 4;
// In last places of 1. They cover the rounding of what modest() allows.
constexpr double kMostCancelledInFloat32 = 2048;
constexpr double kMostCancelledInFloat16 = 32;
// An overflow does not count if the left side is this near to one.
constexpr double kHeadroom = 8;

// NaNs are passed over.
double largest_magnitude(const std::vector<Tensor>& values) {
  double largest = 0;
  for (const Tensor& data : values) {
    for (std::int64_t i = 0; is_float(data.element()) && i < data.count(); ++i)
      largest = std::fmax(largest, std::abs(to_double(data.at(i))));
  }
  return largest;
}

}  // namespace

// The optimizer drops a form whose new constants overflow or underflow.
bool AccuracyJudge::damages_a_constant(const Graph& graph,
                                       const std::vector<Tensor>& values) const {
  const double least_normal = tensor::float_format(element_).least_normal();
  std::vector<bool> constant = constant_;
  for (const tensor::Node& node : graph.nodes) {
    const std::size_t id = index_of(node.outputs[0]);
    constant[id] = std::ranges::all_of(
        node.inputs, [&](tensor::ValueId input) -> bool { return constant[index_of(input)]; });
    if (!constant[id] || node.inputs.empty() || !traits_of(node.op).rounds()) continue;
    for (std::int64_t i = 0; i < values[id].count(); ++i) {
      const double size = std::abs(to_double(values[id].at(i)));
      if (std::isinf(size) || (size > 0 && size < least_normal)) return true;
    }
  }
  return false;
}

std::string AccuracyJudge::worst_element(const std::string& name, const Tensor& before,
                                         const Tensor& after,
                                         const std::vector<BoundedNumber>& exact) const {
  const tensor::FloatFormat format = tensor::float_format(element_);
  const double most_cancelled =
      format.epsilon() *
      (bits_of(element_) == 16 ? kMostCancelledInFloat16 : kMostCancelledInFloat32);
  const auto error_of = [&](const Tensor& side, std::int64_t i) {
    return std::abs(to_double(side.at(i)) - exact[i].value);
  };
  double shared = 0;
  for (std::int64_t i = 0; i < before.count(); ++i) {
    const double lost = error_of(before, i);
    if (!std::isfinite(lost)) continue;
    if (lost > exact[i].error) shared = std::max(shared, kTimesTheKernelsError * lost);
    if (tolerant_) shared = std::max(shared, exact[i].error);
  }
  std::string worst;
  double worst_ratio = 1;
  for (std::int64_t i = 0; i < before.count(); ++i) {
    if (!std::isfinite(error_of(before, i))) continue;
    const double allowed = exact[i].error + kTimesTheKernelsError * error_of(before, i) + shared +
                           std::min(exact[i].loose_error, most_cancelled) + format.least_normal();
    const double ratio = std::fmin(error_of(after, i), HUGE_VAL) / allowed;
    if (!(ratio > worst_ratio)) continue;
    worst_ratio = ratio;
    worst = fmt::format("{}{} is {:.6g} before and {:.6g} after, and {:.6g} in float64",
                        io::printable(name), tensor::index_text(i, before.sizes()),
                        to_double(before.at(i)), to_double(after.at(i)), exact[i].value);
  }
  return worst;
}

Accuracy AccuracyJudge::judge(const tensor::Claim& instance, const std::vector<Tensor>& inputs) {
  using enum Accuracy::Kind;
  const auto before = machine_.run(instance.before, inputs);
  const auto after = before ? machine_.run(instance.after, inputs) : std::nullopt;
  if (!after) return {not_computed};
  const auto sides = [&](std::size_t output) {
    return std::tie((*before)[index_of(instance.before.outputs[output].value)],
                    (*after)[index_of(instance.after.outputs[output].value)]);
  };
  bool same = true;
  for (std::size_t output = 0; output < instance.before.outputs.size(); ++output) {
    const auto& [left, right] = sides(output);
    if (left.sizes() != right.sizes()) return {not_computed};
    same &= left == right;
  }
  if (same) return {same_bits};

  const tensor::FloatFormat format = tensor::float_format(element_);
  const bool both_near_overflow =
      std::isinf(largest_magnitude(*after)) &&
      kHeadroom * largest_magnitude(*before) > std::ldexp(2, format.bias());
  if (both_near_overflow || damages_a_constant(instance.after, *after)) return {close};
  const auto exact = bounds_.run(instance.before, *before, constant_,
                                 {kRoundings * format.epsilon(), format.least_normal()});
  if (!exact) return {not_computed};
  for (std::size_t output = 0; output < exact->size(); ++output) {
    const auto& [left, right] = sides(output);
    std::string worst =
        worst_element(instance.before.outputs[output].name, left, right, (*exact)[output]);
    if (!worst.empty()) return {lost, std::move(worst)};
  }
  return {close};
}

}  // namespace onnxsat::verify
