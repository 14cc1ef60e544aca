#include "rules/saturation/shared_source.h"

#include <algorithm>
#include <optional>
#include <ranges>

namespace onnxsat::rules {
namespace {

// Attention's scores are about a dozen nodes from their source.
constexpr int kFarthestSource = 16;

// The model's own form of a value.
struct OwnForm {
  const tensor::Op* op;
  std::vector<ClassId> operands;

  OwnForm(const TensorEGraph& graph, ClassId eclass)
      : op(graph.op(graph.engine().oldest_node(eclass))),
        operands(graph.operands(graph.engine().oldest_node(eclass))) {}

  [[nodiscard]] bool is(std::string_view type) const { return op != nullptr && op->is(type); }
};

bool is_plain_weight(const Fact& fact) {
  constexpr double kLargestWeight = 1024;
  return fact.constant && fact.contents.is_finite() &&
         fact.contents.range.magnitude() <= kLargestWeight;
}

// What a sum or a product with a plain weight has as its other operand.
std::optional<ClassId> beside_weight(const TensorEGraph& graph, const OwnForm& form) {
  if (!form.is("Add") && !form.is("Mul")) return std::nullopt;
  for (const int weight : {0, 1}) {
    if (is_plain_weight(graph.fact(form.operands[weight]))) return form.operands[1 - weight];
  }
  return std::nullopt;
}

// Whether it is sqrt(mean(x * x) + epsilon).
bool is_spread_of(const TensorEGraph& graph, ClassId spread, ClassId x) {
  const OwnForm root(graph, spread);
  if (!root.is("Sqrt")) return false;
  const OwnForm padded(graph, root.operands[0]);
  if (!padded.is("Add") || !graph.fact(padded.operands[1]).constant ||
      !(graph.fact(padded.operands[1]).contents.range.least > 0))
    return false;
  const OwnForm mean(graph, padded.operands[0]);
  if (!mean.is("ReduceMean") || mean.op->integer("keepdims") == 0) return false;
  const OwnForm square(graph, mean.operands[0]);
  if (square.is("Mul")) return square.operands == std::vector{x, x};
  if (!square.is("Pow") || square.operands[0] != x) return false;
  const auto& exponent = graph.fact(square.operands[1]).constant;
  return exponent && exponent->uniform && tensor::to_double(*exponent->uniform) == 2;
}

// Its elements are small or NaN, so that no product of a few of them overflows.
bool is_normalized(const TensorEGraph& graph, ClassId eclass, int affine_steps = 2) {
  const OwnForm form(graph, eclass);
  if (const auto inner = beside_weight(graph, form))
    return affine_steps > 0 && is_normalized(graph, *inner, affine_steps - 1);
  if (form.is("Div")) return is_spread_of(graph, form.operands[1], form.operands[0]);
  const auto is_weight = [&](ClassId operand) { return is_plain_weight(graph.fact(operand)); };
  return (form.is("LayerNormalization") || form.is("RMSNormalization")) &&
         std::ranges::all_of(form.operands | std::views::drop(1), is_weight);
}

// The items of the batch stay in their order in memory, whatever the shape.
bool comes_from(const TensorEGraph& graph, ClassId value, ClassId source, int reach) {
  if (value == source) return true;
  const OwnForm form(graph, value);
  if (reach == 0 || form.op == nullptr) return false;
  if (form.is("Reshape") || form.is("Identity"))
    return comes_from(graph, form.operands[0], source, reach - 1);
  const bool keeps_items = form.is("Add") || form.is("Mul") || form.is("MatMul") ||
                           (form.is("Transpose") && form.op->integers("perm")[0] == 0);
  const tensor::Shape shape = graph.fact(value).type.shape.value_or(tensor::Shape());
  const tensor::Term batch = graph.fact(source).type.shape.value()[0];
  if (!keeps_items || shape.size() < 3) return false;
  if (shape[0] != batch && modulo(shape[0], batch) != tensor::Term(0)) return false;
  return std::ranges::all_of(form.operands, [&](ClassId operand) {
    const Fact& fact = graph.fact(operand);
    if (fact.constant) return is_plain_weight(fact);
    return fact.type.shape && fact.type.shape->size() == shape.size() &&
           fact.type.shape->front() == shape[0] && comes_from(graph, operand, source, reach - 1);
  });
}

}  // namespace

bool is_finite_with(const TensorEGraph& graph, ClassId value, ClassId projection) {
  OwnForm layer(graph, projection);
  if (const auto product = beside_weight(graph, layer)) layer = OwnForm(graph, *product);
  if (!layer.is("MatMul")) return false;
  const ClassId source = layer.operands[0];
  const auto& shape = graph.fact(source).type.shape;
  const auto& made = graph.fact(projection).type.shape;
  return shape && made && shape->size() == 3 && made->size() == 3 && (*shape)[0] == (*made)[0] &&
         is_normalized(graph, source) &&
         comes_from(graph, graph.engine().find(value), source, kFarthestSource);
}

}  // namespace onnxsat::rules
