#include "rules/saturation/constants.h"

#include <algorithm>
#include <cmath>

#include "tensor/float_format.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

constexpr int kDeepest = 48;
constexpr std::int64_t kMostComputedBytes = 64;
constexpr std::int64_t kMostReadElements = 256;
constexpr std::int64_t kMostRepeatedBytes = 65536;

bool only_moves(const Op& op) { return traits_of(op).effect == Effect::moves; }

// Computing in double shows what the narrower type lost.
bool is_damaged(const Op& op, std::span<const Tensor> operands, const Tensor& result) {
  if (!is_float(result.element()) || only_moves(op)) return false;
  const bool given_infinity = op.is("Table") && std::isinf(op.term("value").as_real().value_or(0));
  if (!result.is_finite())
    return !given_infinity && std::ranges::all_of(operands, &Tensor::is_finite);
  std::vector<Tensor> wide;
  for (const Tensor& operand : operands) {
    const Op widen = make_op("Cast", {{"to", Term(static_cast<int>(ElementType::float64))}}, 0);
    wide.push_back(is_float(operand.element())
                       ? compute(widen, std::span(&operand, 1)).value_or(operand)
                       : operand);
  }
  Op wide_op = op;
  for (const char* name : {"type", "to"}) {
    if (op.find(name) != nullptr) wide_op.set(name, Term(static_cast<int>(ElementType::float64)));
  }
  const auto exact = compute(wide_op, wide);
  const FloatFormat format = float_format(result.element());
  for (std::int64_t i = 0; exact && i < result.count(); ++i) {
    const double wanted = to_double(exact->at(i));
    if (std::abs(to_double(result.at(i)) - wanted) > 4 * format.epsilon() * std::abs(wanted))
      return true;
  }
  return false;
}

class ConstantMaker {
 public:
  explicit ConstantMaker(TensorEGraph& graph) : graph_(graph) {}

  std::optional<ClassId> make(const Op& op, std::vector<ClassId> operands, const TensorType& type) {
    int depth = 0;
    for (const ClassId operand : operands) depth = std::max(depth, constant(operand).depth + 1);
    if (depth > kDeepest) return std::nullopt;
    if (const auto same = unchanged_operand(op, operands, type)) return same;
    if (const auto data = small_operands(operands, type)) {
      const auto result = compute(op, *data);
      if (!result || is_damaged(op, *data, *result)) return std::nullopt;
      return graph_.add_data(*result, depth, Recipe{op, operands});
    }
    if (const auto simpler = simplified(op, operands, type)) return simpler;
    return graph_.add(op, operands, type).eclass;
  }

 private:
  [[nodiscard]] const Constant& constant(ClassId eclass) const {
    return *graph_.fact(eclass).constant;
  }
  [[nodiscard]] const Shape& shape(ClassId eclass) const { return *graph_.fact(eclass).type.shape; }

  // The operator that defines a constant, if it is of this type.
  [[nodiscard]] const Op* defined_by(ClassId eclass, std::string_view type) const {
    const Op* op = graph_.op(constant(eclass).definition);
    return op != nullptr && op->is(type) ? op : nullptr;
  }
  [[nodiscard]] std::vector<ClassId> parts(ClassId eclass) const {
    return graph_.operands(constant(eclass).definition);
  }

  [[nodiscard]] std::optional<std::vector<Tensor>> small_operands(std::span<const ClassId> operands,
                                                                  const TensorType& type) const {
    if (static_bytes(type).value_or(INT64_MAX) > kMostComputedBytes) return std::nullopt;
    std::vector<Tensor> data;
    for (const ClassId operand : operands) {
      const auto& known = constant(operand).data;
      if (!known || known->count() > kMostReadElements) return std::nullopt;
      data.push_back(*known);
    }
    return data;
  }

  [[nodiscard]] std::optional<ClassId> unchanged_operand(const Op& op,
                                                         std::span<const ClassId> operands,
                                                         const TensorType& type) const {
    if (operands.empty() || graph_.fact(operands[0]).type != type) return std::nullopt;
    bool unchanged =
        op.is("Reshape") || op.is("Expand") || (op.is("Concat") && operands.size() == 1);
    unchanged |= op.is("Slice") && op.term("step") == Term(1);
    unchanged |= op.is("Transpose") && std::ranges::is_sorted(op.integers("perm"));
    if (op.is("Add") || op.is("Sub") || op.is("Mul")) {
      const auto& other = constant(operands[1]).uniform;
      unchanged = other && to_double(*other) == (op.is("Mul") ? 1 : 0);
    }
    return unchanged ? std::optional(operands[0]) : std::nullopt;
  }

  std::optional<ClassId> simplified(const Op& op, std::span<const ClassId> operands,
                                    const TensorType& type) {
    if (op.is("Reshape") && defined_by(operands[0], "Reshape") != nullptr)
      return make(op, parts(operands[0]), type);
    if (const Op* inner = op.is("Transpose") ? defined_by(operands[0], "Transpose") : nullptr) {
      Terms order;
      for (const std::int64_t axis : op.integers("perm"))
        order.push_back(inner->terms("perm")[axis]);
      Op composed = op;
      composed.set("perm", std::move(order));
      return make(composed, parts(operands[0]), type);
    }
    if (op.is("Slice") && op.term("step") == Term(1)) return piece_of_concat(op, operands[0], type);
    if (op.is("Concat")) return rejoined_slices(op, operands, type);
    return std::nullopt;
  }

  std::optional<ClassId> piece_of_concat(const Op& slice, ClassId whole, const TensorType& type) {
    const Op* concat = defined_by(whole, "Concat");
    const std::int64_t axis = slice.integer("axis");
    if (concat == nullptr || concat->integer("axis") != axis) return std::nullopt;
    Term start = slice.term("start");
    for (const ClassId piece : parts(whole)) {
      if ((at_most(0, start) && at_most(start + slice.term("count"), shape(piece)[axis]))
              .is_true()) {
        Op within = slice;
        within.set("start", start);
        return make(within, {piece}, type);
      }
      start = start - shape(piece)[axis];
    }
    return std::nullopt;
  }

  std::optional<ClassId> rejoined_slices(const Op& concat, std::span<const ClassId> pieces,
                                         const TensorType& type) {
    const Op* first = defined_by(pieces[0], "Slice");
    if (first == nullptr) return std::nullopt;
    Term end = first->term("start");
    for (const ClassId piece : pieces) {
      const Op* slice = defined_by(piece, "Slice");
      if (slice == nullptr || parts(piece) != parts(pieces[0]) ||
          slice->term("axis") != concat.term("axis") || slice->term("step") != Term(1) ||
          slice->term("start") != end) {
        return std::nullopt;
      }
      end = end + slice->term("count");
    }
    Op joined = *first;
    joined.set("count", end - first->term("start"));
    return make(joined, parts(pieces[0]), type);
  }

  TensorEGraph& graph_;
};

}  // namespace

std::optional<ClassId> add_constant(TensorEGraph& graph, const Op& op,
                                    std::vector<ClassId> operands, const TensorType& type) {
  return ConstantMaker(graph).make(op, std::move(operands), type);
}

bool inflates(const Op& op, const TensorType& result) {
  return traits_of(op).repeats && static_bytes(result).value_or(INT64_MAX) > kMostRepeatedBytes;
}

std::optional<Scalar> uniform_result(const Op& op, std::span<const Fact* const> operands) {
  if (op.is("Table")) {
    const auto value = evaluate(op.term("value"));
    return value.transform(
        [&](Scalar given) { return convert(given, static_cast<ElementType>(op.integer("type"))); });
  }
  std::vector<Tensor> scalars;
  for (const Fact* operand : operands) {
    if (!operand->constant || !operand->constant->uniform) return std::nullopt;
    scalars.push_back(Tensor::scalar(operand->type.element, *operand->constant->uniform));
  }
  if (only_moves(op)) {
    const bool alike =
        !op.is("Concat") || std::ranges::count(scalars, scalars[0]) == std::ssize(scalars);
    return alike ? scalars[0].uniform_value() : std::nullopt;
  }
  const auto result = traits_of(op).elementwise ? compute(op, scalars) : std::nullopt;
  return result && !is_damaged(op, scalars, *result) ? result->uniform_value() : std::nullopt;
}

}  // namespace onnxsat::rules
