#include "verify/model/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/error.h"
#include "runtime/fold.h"
#include "tensor/float_format.h"
#include "tensor/operator.h"
#include "tensor/tabulate.h"
#include "verify/algebra/polynomial.h"
#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

using tensor::Effect;
using tensor::ElementType;
using tensor::Tensor;

constexpr std::int64_t kMostRememberedBytes = std::int64_t{1} << 29;
constexpr std::int64_t kLargestComputedBytes = std::int64_t{1} << 31;
// A tool may take a few steps, in another order. One in half precision rounds only at the end.
constexpr double kUnitsInSingle = 16;
constexpr double kUnitsInHalf = 4;
// Cancellation is rare, so if many elements of a sample are this far off, it is another tensor.
constexpr double kFarOff = 0.02;
constexpr std::int64_t kSampled = 64;

// Reads float32 without a conversion for each element.
class Numbers {
 public:
  explicit Numbers(const Tensor& data)
      : data_(data), singles_(data.element() == ElementType::float32 ? data.bytes() : "") {}

  double operator[](std::int64_t position) const {
    if (singles_.empty()) return tensor::to_double(data_.at(position));
    float number = 0;
    std::memcpy(&number, singles_.data() + position * sizeof number, sizeof number);
    return number;
  }

 private:
  const Tensor& data_;
  std::string_view singles_;
};

// The share of its terms by which the coarsest type that an expression computes in may be off.
double rounding_of(const Weight& weight, std::unordered_map<const Weight*, double>& known) {
  if (const auto found = known.find(&weight); found != known.end()) return found->second;
  double share = 0;
  if (weight.op && is_float(weight.type.element)) {
    const tensor::Traits& traits = traits_of(*weight.op);
    if (traits.rounds() || traits.effect == Effect::converts || weight.op->is("Table")) {
      const bool is_half = bits_of(weight.type.element) < 32;
      share = (is_half ? kUnitsInHalf : kUnitsInSingle) *
              tensor::float_format(weight.type.element).epsilon();
    }
  }
  for (const WeightPtr& operand : weight.operands)
    share = std::max(share, rounding_of(*operand, known));
  return known[&weight] = share;
}

WeightPtr applied(std::string_view type, std::vector<WeightPtr> operands, const Weight& like) {
  return std::make_shared<const Weight>(like.type, std::nullopt, tensor::make_op(type, {}, 0),
                                        std::move(operands), like.origin);
}

bool is_far_off(const Tensor& a, const Tensor& b) {
  if (a.count() < kSampled) return false;
  int far = 0;
  for (std::int64_t i = 0; i < kSampled; ++i) {
    const std::int64_t position = (i * (a.count() / kSampled) + i * i) % a.count();
    const double x = tensor::to_double(a.at(position));
    far += std::abs(x - tensor::to_double(b.at(position))) > kFarOff * std::abs(x) ? 1 : 0;
  }
  return far > kSampled / 2;
}

Agreement compare_floats(const Tensor& expected, const Tensor& found, const Tensor& terms,
                         double share) {
  const tensor::FloatFormat format = tensor::float_format(expected.element());
  const double least = share > 0 ? format.least_normal() * format.epsilon() : 0;
  const Numbers a(expected);
  const Numbers b(found);
  const Numbers magnitudes(terms);
  Agreement result;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double difference = std::abs(a[i] - b[i]);
    const double scale = std::abs(magnitudes[i]);
    if (std::isfinite(difference) && std::isfinite(scale) && difference <= share * scale + least) {
      result.largest_difference =
          std::max(result.largest_difference, std::min(difference / scale, share));
    } else if (result.mismatches++ == 0) {
      result.example = fmt::format("{} is {:.7g} and not {:.7g}",
                                   tensor::index_text(i, expected.sizes()), b[i], a[i]);
    }
  }
  return result;
}

Agreement compare_others(const Tensor& expected, const Tensor& found) {
  if (!is_plain(expected.element())) return {expected.count(), 0, "its bytes differ"};
  Agreement result;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    if (expected.at(i) == found.at(i) || result.mismatches++ > 0) continue;
    result.example = fmt::format("{} is {} and not {}", tensor::index_text(i, expected.sizes()),
                                 to_string(tensor::to_term(found.at(i))),
                                 to_string(tensor::to_term(expected.at(i))));
  }
  return result;
}

}  // namespace

const tensor::Model& plain_origin() {
  static const tensor::Model kOrigin{.ir_version = 10, .opsets = {{"", 21}}};
  return kOrigin;
}

WeightPtr stored_weight(Tensor data) {
  const tensor::TensorType type = data.type();
  return std::make_shared<const Weight>(type, std::move(data));
}

WeightPtr computed_weight(const tensor::Op& op, std::vector<WeightPtr> operands,
                          const tensor::TensorType& type, const tensor::Model& origin) {
  const bool is_fixed = op.deterministic && op.captures == 0 && !traits_of(op).dequantizes &&
                        (op.definition == nullptr || sizes_needed(op).empty());
  if (!is_fixed || std::ranges::contains(operands, nullptr) ||
      static_bytes(type).value_or(INT64_MAX) > kLargestComputedBytes) {
    return nullptr;
  }
  return std::make_shared<const Weight>(type, std::nullopt, op, std::move(operands), &origin);
}

Weigher::Known& Weigher::about(const WeightPtr& weight) {
  return known_.try_emplace(weight.get(), weight).first->second;
}

std::optional<Tensor> Weigher::value(const WeightPtr& weight) {
  if (weight->data || !weight->op) return weight->data;
  if (const auto& known = about(weight).value) return known;
  Deadline::check();
  tensor::Graph graph;
  tensor::Node node{*weight->op};
  for (const WeightPtr& operand : weight->operands) {
    auto data = value(operand);
    if (!data) return std::nullopt;
    node.inputs.push_back(graph.add_constant(std::move(*data)));
  }
  const tensor::ValueId result = graph.add_value({.type = weight->type});
  node.outputs = {result};
  graph.nodes.push_back(std::move(node));
  graph.add_output("result", result);
  runtime::fold_constants(graph, std::vector(graph.values.size(), true), *weight->origin);
  const auto& data = graph[result].data;
  if (!data || data->type() != weight->type) return std::nullopt;
  if ((bytes_ += std::ssize(data->bytes())) > kMostRememberedBytes) {
    for (auto& entry : known_) entry.second.value.reset();
    bytes_ = 0;
  }
  return about(weight).value = data;
}

// The same expression with every term positive, so that nothing cancels.
WeightPtr Weigher::magnitude(const WeightPtr& weight) {
  if (!is_float(weight->type.element)) return weight;
  if (const WeightPtr& known = about(weight).magnitude) return known;

  Weight like{weight->type};
  like.origin = weight->origin != nullptr ? weight->origin : &plain_origin();
  WeightPtr result = applied("Abs", {weight}, like);
  if (weight->op && weight->op->definition != nullptr && !weight->operands.empty() &&
      is_float(weight->operands[0]->type.element)) {
    const tensor::Op& op = *weight->op;
    const Effect effect = traits_of(op).effect;
    std::vector<WeightPtr> parts;
    for (const WeightPtr& operand : weight->operands) parts.push_back(magnitude(operand));
    const bool is_linear = effect == Effect::moves || effect == Effect::fills ||
                           effect == Effect::overwrites || effect == Effect::converts ||
                           effect == Effect::adds || effect == Effect::multiplies ||
                           traits_of(op).work == tensor::Work::product || op.is("Conv");
    if (op.is("Sub")) {
      result = applied("Add", parts, like);
    } else if (op.is("Neg")) {
      result = parts[0];
    } else if (op.is("Div")) {
      result = applied("Abs", {applied("Div", {parts[0], weight->operands[1]}, like)}, like);
    } else if (is_linear) {
      const WeightPtr same =
          std::make_shared<const Weight>(like.type, std::nullopt, op, parts, like.origin);
      result = applied("Max", {applied("Abs", {same}, like), result}, like);
    }
  }
  return about(weight).magnitude = result;
}

std::optional<Agreement> Weigher::compare(const WeightPtr& expected, const WeightPtr& found) {
  if (expected->type != found->type) return std::nullopt;
  const auto a = value(expected);
  const auto b = value(found);
  if (!a || !b) return std::nullopt;
  std::unordered_map<const Weight*, double> shares;
  double share = rounding_of(*expected, shares);
  const bool is_rounded = share > 0;
  if (*a == *b) return Agreement{.is_rounded = is_rounded};
  if (!is_float(a->element())) return compare_others(*a, *b);
  if (is_far_off(*a, *b)) return Agreement{a->count(), 0, "most of its elements differ"};
  // Normal form has computed some scalars already, and lost how. A short one is no rounding.
  if (a->count() == 1 && bits_of(a->element()) >= 32 && !Rational::of(tensor::to_double(a->at(0))))
    share = std::max(share, 2 * tensor::float_format(a->element()).epsilon());
  Agreement result = compare_floats(*a, *b, *a, share);
  if (const auto terms = is_rounded && !result.holds() ? value(magnitude(expected)) : std::nullopt)
    result = compare_floats(*a, *b, *terms, share);
  result.is_rounded = is_rounded;
  return result;
}

}  // namespace onnxsat::verify
