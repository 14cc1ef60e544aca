// Constant nodes are computed one at a time, in order, and a result is let go after its last
// reader, so that little more than the final weights is ever in memory. Arithmetic on 16-bit floats
// is done in float32 and rounded once, when the value is stored, as ONNX Runtime does on the CPU.

#include "runtime/fold.h"

#include <algorithm>
#include <cmath>

#include "frontend/lower.h"
#include "io/error.h"
#include "io/file.h"
#include "runtime/fold_kernels.h"
#include "runtime/session.h"
#include "tensor/float_format.h"
#include "tensor/operator.h"

namespace onnxsat::runtime {
namespace {

using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::Op;
using tensor::Tensor;
using tensor::ValueId;
using Tensors = std::vector<Tensor>;

// Only a Loop inside a local function can take this long.
constexpr double kTimeoutSeconds = 20;
// It has every modelled operator, for the most element types that ONNX Runtime has kernels for.
constexpr int kFoldingOpset = 23;
// Up to here, a formula is quicker than starting a session.
constexpr std::int64_t kQuickElements = 256;
// Where ONNX Runtime has no kernel, a formula is still worth this many elements.
constexpr std::int64_t kSlowElements = 1 << 20;

bool is_half(ElementType element) { return is_float(element) && bits_of(element) == 16; }

ElementType widened(ElementType element) {
  return is_half(element) ? ElementType::float32 : element;
}

// ONNX Runtime would stop the whole program.
bool divides_badly(const Op& op, const Tensor& dividend, const Tensor& divisor) {
  if ((op.type != "Div" && op.type != "Mod") || !is_integer(divisor.element())) return false;
  const auto holds = [](const Tensor& data, std::int64_t number) {
    for (std::int64_t i = 0; is_integer(data.element()) && i < data.count(); ++i) {
      if (data.at(i) == tensor::Scalar(number)) return true;
    }
    return false;
  };
  return holds(divisor, 0) ||
         (holds(divisor, -1) && (holds(dividend, INT64_MIN) || holds(dividend, INT32_MIN)));
}

double largest_magnitude(const Tensor& data) {
  double largest = 0;
  const std::int64_t count = data.count();
  for (std::int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::abs(tensor::to_double(data.at(i))));
  }
  return largest;
}

bool is_all_tiny(const Tensor& data) {
  const double least_normal = tensor::float_format(data.element()).least_normal();
  const std::int64_t count = data.count();
  for (std::int64_t i = 0; i < count; ++i) {
    if (!(std::abs(tensor::to_double(data.at(i))) < least_normal)) return false;
  }
  return true;
}

// For a kernel that does not say: whether its whole result is lost to underflow.
bool has_vanished(const Op& op, const Tensors& operands, const Tensor& result) {
  if (!is_float(result.element()) || result.count() == 0 || !is_all_tiny(result)) return false;
  if (largest_magnitude(result) > 0 || op.is("Exp")) return true;
  if (op.is("Pow")) return largest_magnitude(operands[0]) > 0;
  if (!op.is("MatMul") && !op.is("Gemm") && !op.is("Conv")) return false;
  const double a = largest_magnitude(operands[0]);
  const double b = largest_magnitude(operands[1]);
  return a > 0 && b > 0 && a * b < tensor::float_format(result.element()).least_normal();
}

// One node over constants, with its results as outputs.
Graph lone_node(const Op& op, std::span<const std::optional<Tensor>> operands,
                std::span<const tensor::TensorType> results, std::span<const ValueId> outputs) {
  Graph graph;
  Node node{.op = op};
  for (const auto& data : operands)
    node.inputs.push_back(data ? graph.add_constant(*data) : kAbsent);
  for (std::size_t i = 0; i < results.size(); ++i) {
    node.outputs.push_back(outputs[i] == kAbsent ? kAbsent : graph.add_value({.type = results[i]}));
    if (outputs[i] != kAbsent) graph.add_output("result" + std::to_string(i), node.outputs[i]);
  }
  graph.nodes.push_back(std::move(node));
  return graph;
}

std::optional<Tensors> run_normal(const Graph& graph, const tensor::Model& origin) {
  try {
    return evaluate_constants(frontend::lower(graph, origin));
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A modelled node on operands of no 16-bit float type, giving `type`.
std::optional<Computed> run_modelled(Op op, const Tensors& operands,
                                     const tensor::TensorType& type) {
  const Tensor::Sizes sizes = to_integers(type.shape.value()).value();
  if (auto result = calculate(op, operands, sizes)) return result;
  if (op.is("Cast")) op.set("to", tensor::Term(static_cast<int>(type.element)));
  // Formulas are over the reals, where there is no NaN, and over int64.
  const auto suits_formula = [](const Tensor& data) {
    return data.element() != ElementType::uint64 && data.is_finite();
  };
  const auto is_quick = [](const Tensor& data) {
    return !is_float(data.element()) && data.count() <= kQuickElements;
  };
  const bool has_formula = std::ranges::all_of(operands, suits_formula);
  const std::int64_t count =
      tensor::static_bytes({ElementType::uint8, type.shape}).value_or(INT64_MAX);
  std::optional<Tensor> result;
  // Some of ONNX Runtime's kernels crash or hang on an empty tensor.
  const auto is_empty = [](const Tensor& data) { return data.count() == 0; };
  if (operands.empty() || std::ranges::any_of(operands, is_empty) ||
      (has_formula && count <= kQuickElements && std::ranges::all_of(operands, is_quick))) {
    result = compute(op, operands);
  } else {
    const std::vector<std::optional<Tensor>> present(operands.begin(), operands.end());
    const Graph graph = lone_node(op, present, {&type, 1}, std::array{ValueId{0}});
    if (const auto results = run_normal(graph, {.opsets = {{"", kFoldingOpset}}})) {
      result = results->front();
    } else if (has_formula && count <= kSlowElements) {
      result = compute(op, operands);
    }
  }
  if (!result || result->sizes() != sizes) return std::nullopt;
  return Computed{*result, has_vanished(op, operands, *result)};
}

class Folder {
 public:
  Folder(Graph& graph, const std::vector<bool>& constant, const tensor::Model& origin)
      : graph_(graph), constant_(constant), origin_(origin), slots_(graph.values.size()) {}

  FoldReport run() && {
    remove_dead_nodes(graph_);
    find_uses();
    std::vector<Node> kept;
    for (Node& node : graph_.nodes) {
      if (!folds(node) || !fold(node)) kept.push_back(std::move(node));
    }
    graph_.nodes = std::move(kept);
    remove_dead_nodes(graph_);
    return std::move(report_);
  }

 private:
  struct Slot {
    // A 16-bit float value may be held as float32.
    std::optional<Tensor> data;
    int readers_left = 0;
    // Whether something reads it that is not folded.
    bool stored = false;
    // Whether each element scales another on its own, so that even the smallest matters.
    bool is_factor = false;
    // Some elements underflowed on the way here.
    bool lossy = false;
    // All did, or one overflowed or became a NaN.
    bool broken = false;
  };

  Slot& slot(ValueId id) { return slots_[index_of(id)]; }

  [[nodiscard]] bool folds(const Node& node) const {
    return std::ranges::all_of(node.outputs, [&](ValueId id) {
      return id == kAbsent || (index_of(id) < constant_.size() && constant_[index_of(id)]);
    });
  }

  void find_uses() {
    for (std::size_t i = 0; i < slots_.size(); ++i) slots_[i].data = graph_.values[i].data;
    for (const ValueId input : graph_.inputs) slot(input).data.reset();
    for (const tensor::Output& output : graph_.outputs) slot(output.value).stored = true;
    for (const Node& node : graph_.nodes) {
      const bool folded = folds(node);
      for (const ValueId input : node.inputs) {
        if (input == kAbsent) continue;
        slot(input).readers_left += folded ? 1 : 0;
        slot(input).stored |= !folded;
        slot(input).is_factor |= !folded && (node.op.is("Mul") || node.op.is("Div"));
      }
    }
  }

  // Returns false if the node has to stay.
  bool fold(const Node& node) {
    const auto is_known = [&](ValueId id) { return id == kAbsent || slot(id).data.has_value(); };
    const bool computed = std::ranges::all_of(node.inputs, is_known) &&
                          (node.op.definition != nullptr ? fold_modelled(node) : fold_opaque(node));
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      if (slot(output).stored && computed) store(output);
      if (slot(output).stored && !computed) report_.failed.push_back(output);
      if (slot(output).readers_left == 0) slot(output).data.reset();
    }
    for (const ValueId input : node.inputs) {
      if (input == kAbsent) continue;
      if (!computed && slot(input).data) store(input);
      if (--slot(input).readers_left == 0) slot(input).data.reset();
    }
    return computed;
  }

  static void note_loss(Slot& result, const Computed& computed, bool came_from_finite) {
    result.lossy |= computed.underflowed;
    result.broken |= computed.underflowed && is_all_tiny(computed.data);
    result.broken |= came_from_finite && !computed.data.is_finite();
  }

  // Rounds a value to its own type.
  Tensor narrowed(ValueId id) {
    const Tensor& held = slot(id).data.value();
    const ElementType element = graph_[id].type.element;
    if (held.element() == element) return held;
    const Computed result = convert_floats(held, element);
    note_loss(slot(id), result, held.is_finite());
    return result.data;
  }

  void store(ValueId id) {
    if (graph_[id].data) return;
    graph_[id].data = narrowed(id);
    if (slot(id).broken || (slot(id).lossy && slot(id).is_factor)) report_.damaged.push_back(id);
  }

  void inherit_losses(const Node& node, Slot& result) {
    for (const ValueId input : node.inputs) {
      if (input == kAbsent) continue;
      result.lossy |= slot(input).lossy;
      result.broken |= slot(input).broken;
    }
  }

  // In one element type for each role; arithmetic is never done on 16-bit floats.
  Tensors operands_of(const Node& node) {
    const auto is_wide = [&](ValueId id) {
      return slot(id).data.value().element() != graph_[id].type.element;
    };
    const bool widens = !only_moves(node.op) || std::ranges::any_of(node.inputs, is_wide);
    Tensors operands;
    for (const ValueId input : node.inputs) {
      const Tensor& data = slot(input).data.value();
      const bool changes = widens && is_half(data.element());
      operands.push_back(changes ? convert_floats(data, ElementType::float32).data : data);
    }
    return operands;
  }

  std::optional<Computed> cast(const Node& node) {
    const tensor::TensorType& type = graph_[node.outputs[0]].type;
    Computed result{narrowed(node.inputs[0])};
    if (result.data.element() == type.element) return result;
    if (!is_float(result.data.element()) || !is_float(type.element)) {
      const Tensor& from = result.data;
      const Tensor wide =
          is_half(from.element()) ? convert_floats(from, ElementType::float32).data : from;
      const auto converted = run_modelled(node.op, {wide}, {widened(type.element), type.shape});
      if (!converted || !is_half(type.element)) return converted;
      result = *converted;
    }
    return convert_floats(result.data, type.element);
  }

  bool fold_modelled(const Node& node) {
    const Op& op = node.op;
    std::vector<tensor::TensorType> types;
    for (const ValueId input : node.inputs) {
      types.push_back(
          {graph_[input].type.element, tensor::to_shape(slot(input).data.value().sizes())});
    }
    const tensor::Meaning defined = meaning(op, types);
    if (!defined.conditions.empty() || !sizes_needed(op).empty()) return false;
    const tensor::TensorType& type =
        graph_[node.outputs[0]].type = {defined.result.element, defined.result.shape};
    const auto sizes = to_integers(defined.result.shape);
    const Tensors operands =
        op.is("Cast") ? Tensors{slot(node.inputs[0]).data.value()} : operands_of(node);
    if (!sizes || (operands.size() == 2 && divides_badly(op, operands[0], operands[1])))
      return false;

    std::optional<Computed> computed;
    if (only_moves(op)) {
      if (const auto moved = move_elements(op, operands, *sizes)) computed = {*moved};
    } else if (op.is("Cast")) {
      computed = cast(node);
    } else {
      computed = run_modelled(op, operands, {widened(type.element), type.shape});
    }
    if (!computed) return false;
    Slot& result = slot(node.outputs[0]);
    result.data = computed->data;
    inherit_losses(node, result);
    if (!only_moves(op) && !operands.empty()) {
      note_loss(result, *computed, std::ranges::all_of(operands, &Tensor::is_finite));
    }
    // So a model whose weights are all rewritten is in memory once, not twice.
    constexpr std::size_t kWorthReleasing = 1 << 20;
    for (const Tensor& operand : operands) {
      if (operand.bytes().size() >= kWorthReleasing) io::release_if_mapped(operand.bytes());
    }
    return true;
  }

  bool fold_opaque(const Node& node) {
    std::vector<std::optional<Tensor>> operands;
    bool came_from_finite = true;
    for (const ValueId input : node.inputs) {
      operands.push_back(input == kAbsent ? std::nullopt : std::optional(narrowed(input)));
      came_from_finite &= !operands.back() || operands.back()->is_finite();
    }
    std::vector<tensor::TensorType> types;
    for (const auto& type : graph_.types_of(node.outputs)) types.push_back({type.element});
    const auto results = run_normal(lone_node(node.op, operands, types, node.outputs), origin_);
    if (!results) return false;
    auto next = results->begin();
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      graph_[output].type = next->type();
      slot(output).data = *next;
      inherit_losses(node, slot(output));
      note_loss(slot(output), {*next++}, came_from_finite && !operands.empty());
    }
    return true;
  }

  Graph& graph_;
  const std::vector<bool>& constant_;
  const tensor::Model& origin_;
  // By value.
  std::vector<Slot> slots_;
  FoldReport report_;
};

}  // namespace

std::optional<Tensors> evaluate_constants(const tensor::Model& model) {
  const Graph& graph = model.graph;
  for (const Node& node : graph.nodes) {
    if (node.inputs.size() != 2 || std::ranges::contains(node.inputs, kAbsent)) continue;
    const auto& dividend = graph[node.inputs[0]].data;
    const auto& divisor = graph[node.inputs[1]].data;
    if (dividend && divisor && divides_badly(node.op, *dividend, *divisor)) return std::nullopt;
  }
  try {
    SessionOptions options;
    options.optimization = Optimization::none;
    options.frugal = true;
    options.timeout_seconds = kTimeoutSeconds;
    return Session(model, options).run({});
  } catch (const Error&) {
    return std::nullopt;
  }
}

FoldReport fold_constants(Graph& graph, const std::vector<bool>& constant,
                          const tensor::Model& origin) {
  return Folder(graph, constant, origin).run();
}

}  // namespace onnxsat::runtime
