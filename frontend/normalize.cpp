// One pass over the nodes, in order. Each is translated into modelled nodes if that is exact and
// can be written back; otherwise it is copied as an opaque node, with the best types we can get.
// A body becomes a graph of its own that starts from what is known of its captures, except that
// the branch that an If is known to take is added to the enclosing graph. For a proof, and
// where hard limits forbid the call, so is the body of a function: the model's own, or the one by
// which ONNX defines an operator.
//
// A model with dynamic inputs is read twice. The first pass only learns what its nodes need of the
// inputs' sizes: a MatMul makes two of them equal, and a Reshape that infers one size needs the
// others to be at least 1. The second starts from inputs whose terms say so.

#include "frontend/normalize.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "frontend/normal/bodies.h"
#include "frontend/normal/draft.h"
#include "frontend/normal/evaluate.h"
#include "frontend/normal/input_sizes.h"
#include "frontend/normal/moves.h"
#include "frontend/normal/translate.h"

namespace onnxsat::frontend {
namespace {

using tensor::Body;
using tensor::ElementType;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::Shape;
using tensor::TensorType;
using tensor::Term;
using tensor::ValueId;
using Ids = std::vector<ValueId>;
using Types = std::vector<TensorType>;

// ONNX's inference reads no larger operand.
constexpr std::int64_t kInferenceElements = 1024;
// Each Loop's body may be normalized a few times, so nested ones multiply.
constexpr int kDeepestGuess = 3;
constexpr int kGuesses = 3;
// Functions that call others can come to millions of nodes, which no proof could use.
constexpr int kDeepestCall = 32;
constexpr std::size_t kMostValuesForCalls = 200'000;

const TensorType& output_type(const Graph& graph, std::size_t i) {
  return graph[graph.outputs[i].value].type;
}

// A size that a proof's run-time operands steer has a case for each of their signs.
bool is_unwieldy(Term size) {
  constexpr int kLongestSteeredSize = 5000;
  const auto steers = [](Term symbol) { return symbol.bounds().least < 0; };
  return is_too_long(size) &&
         (size.size() > kLongestSteeredSize || std::ranges::none_of(symbols_of(size), steers));
}

// Adds the nodes of one graph in ONNX's spelling to a draft.
class Importer {
 public:
  Importer(Draft& draft, const Graph& source, int depth)
      : draft_(draft),
        shared_(draft.shared),
        source_(source),
        depth_(depth),
        values_(source.values.size(), kAbsent) {}

  // Adds the source's inputs to the draft, with these types.
  void add_inputs(const Types& types) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      tensor::Value value = source_[source_.inputs[i]];
      value.type = types[i];
      values_[index_of(source_.inputs[i])] = draft_.graph.add_value(std::move(value));
      draft_.graph.inputs.push_back(values_[index_of(source_.inputs[i])]);
    }
  }

  Graph import_whole() {
    draft_.begin();
    const Ids results = import_nodes();
    draft_.graph.name = source_.name;
    draft_.graph.extras = source_.extras;
    draft_.graph.outputs = source_.outputs;
    for (std::size_t i = 0; i < results.size(); ++i) draft_.graph.outputs[i].value = results[i];
    Graph graph = std::move(draft_).finish();
    if (shared_.options.wanted && shared_.options.wanted->limits.max_rank)
      join_reshapes_beyond_rules(graph);
    return graph;
  }

 private:
  // Returns the values of the source's outputs.
  Ids import_nodes() {
    used_.assign(source_.values.size(), false);
    for (const tensor::Output& output : source_.outputs) used_[index_of(output.value)] = true;
    // A runtime need not run a dead node, so it says nothing of the sizes. A proof checks it too.
    const auto is_live = [&](const Node& node) {
      const auto is_used = [&](ValueId id) { return id != kAbsent && used_[index_of(id)]; };
      return shared_.options.exact_empty || std::ranges::any_of(node.outputs, is_used);
    };
    for (const Node& node : std::views::reverse(source_.nodes)) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent && is_live(node)) used_[index_of(input)] = true;
      }
    }
    for (const Node& node : source_.nodes) {
      if (is_live(node)) import_node(node);
    }
    Ids results;
    for (const tensor::Output& output : source_.outputs) results.push_back(value_of(output.value));
    return results;
  }

  ValueId value_of(ValueId id) {
    if (id == kAbsent) return kAbsent;
    if (values_[index_of(id)] == kAbsent) {
      tensor::Value constant = source_[id];
      if (constant.data) constant.type = constant.data->type();
      values_[index_of(id)] = draft_.graph.add_value(std::move(constant));
    }
    return values_[index_of(id)];
  }

  void import_node(const Node& node) {
    Ids inputs;
    for (const ValueId input : node.inputs) inputs.push_back(value_of(input));
    if (inline_branch(node, inputs)) return;
    // Where a translator gives up, the node may be invalid, and ONNX's body would not show it.
    const bool is_translated = node.op.domain.empty() && has_translator(node.op.type);
    if (shared_.options.exact_empty && !is_translated && inline_function(node, inputs)) return;
    if (is_unwanted(node.op, inputs) && spell_as_gather(node, inputs)) return;
    recover_rank(node.op, inputs);
    std::vector<bool> used;
    for (const ValueId output : node.outputs) {
      used.push_back(output != kAbsent && used_[index_of(output)]);
    }
    const std::size_t first = draft_.graph.nodes.size();
    Translation translation = translate(draft_, node.op, inputs, used);
    if (translation.exact && must_be_widened(translation.results[0]))
      widen_last_node(translation.results[0]);
    if (translation.exact) draft_.study_nodes(first);
    if (translation.exact && shared_.options.learning() != Learning::nothing)
      draft_.learn_from_nodes(first);
    if (translation.exact && can_keep_nodes(first, translation.results)) {
      label_nodes(node, first, translation.results);
      return;
    }
    draft_.graph.nodes.resize(first);
    if (node.op.is_opaque("Identity") && inputs.size() == 1 && node.outputs.size() == 1) {
      bind(node, inputs);
    } else if (!is_unwanted(node.op, inputs) || !spell_out(node, inputs, used)) {
      add_opaque(node, inputs, translation);
    }
  }

  // ONNX computes a normalization of 16-bit floats in float32, and so must the nodes that will
  // stand for it: squares would overflow.
  [[nodiscard]] bool must_be_widened(ValueId result) const {
    const Graph& graph = draft_.graph;
    if (!shared_.options.wanted || graph.nodes.empty()) return false;
    const Node& last = graph.nodes.back();
    const ElementType element = graph[result].type.element;
    return last.outputs == Ids{result} && is_float(element) && bits_of(element) == 16 &&
           (traits_of(last.op).effect == tensor::Effect::normalizes ||
            (last.op.definition != nullptr && last.op.definition->in_class("Soft"))) &&
           !can_express(last.op, graph.types_of(last.inputs), {}, *shared_.options.wanted);
  }

  void widen_last_node(ValueId& result) {
    Graph& graph = draft_.graph;
    const auto converted = [&](ValueId id, ElementType element) {
      return graph.add("Cast", {id}, {{"to", Term(static_cast<int>(element))}});
    };
    Node node = std::move(graph.nodes.back());
    graph.nodes.pop_back();
    for (ValueId& input : node.inputs) input = converted(input, ElementType::float32);
    const ValueId wide = graph.add(node.op.type, node.inputs, node.op.attributes);
    result = converted(wide, graph[result].type.element);
  }

  // Where inference has lost an image's rank, the filters that read it say what it must be.
  void recover_rank(const tensor::Op& op, const Ids& inputs) {
    if (!op.is_opaque("Conv") && !op.is_opaque("ConvTranspose")) return;
    if (inputs.size() < 2 || inputs[0] == kAbsent || inputs[1] == kAbsent) return;
    const auto& filters = draft_.graph[inputs[1]].type.shape;
    auto& image = draft_.graph[inputs[0]].type.shape;
    if (image || !filters || filters->size() < 3 || shared_.options.learning() == Learning::nothing)
      return;
    if (!std::ranges::contains(draft_.graph.inputs, inputs[0]))
      image = shared_.fresh_shape(filters->size());
  }

  bool can_keep_nodes(std::size_t first, const Ids& results) const {
    const Graph& graph = draft_.graph;
    return std::ranges::all_of(std::span(graph.nodes).subspan(first), [&](const Node& node) {
      const tensor::Value& result = graph[node.outputs[0]];
      const bool is_zero_bias = node.op.is("Expand") && draft_.is_constant(node.outputs[0]) &&
                                !std::ranges::contains(results, node.outputs[0]);
      if (result.data || is_zero_bias) return true;
      if (std::ranges::any_of(result.type.shape.value_or(Shape{}), is_unwieldy)) return false;
      return shared_.options.exact_empty || draft_.can_write(node);
    });
  }

  void bind(const Node& node, const Ids& results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kAbsent) values_[index_of(node.outputs[i])] = results[i];
    }
  }

  void name_results(const Node& node, const Ids& results) {
    bind(node, results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == kAbsent) continue;
      draft_.graph[results[i]].name = source_[node.outputs[i]].name;
      draft_.graph[results[i]].extras = source_[node.outputs[i]].extras;
    }
  }

  void label_nodes(const Node& node, std::size_t first, const Ids& results) {
    name_results(node, results);
    for (Node& made : std::span(draft_.graph.nodes).subspan(first)) {
      if (made.spelling.empty()) made.spelling = node.op.type;
      if (made.outputs[0] != results[0]) continue;
      made.name = node.name;
      made.extras = node.extras;
    }
  }

  bool inline_branch(const Node& node, const Ids& inputs) {
    if (!node.op.is_opaque("If") || std::ssize(inputs) != node.op.captures + 1) return false;
    const auto condition = draft_.elements(inputs[0]);
    if (!condition || condition->size() != 1) return false;
    if (!condition->front().is_true() && !condition->front().is_false()) return false;
    const auto* taken = node.op.find(condition->front().is_true() ? "then_branch" : "else_branch");
    const Body* body = taken != nullptr ? std::get_if<Body>(taken) : nullptr;
    if (body == nullptr || !(*body)->inputs.empty()) return false;
    if ((*body)->outputs.size() != node.outputs.size()) return false;
    Importer branch(draft_, **body, depth_);
    for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
      branch.values_[index_of((*body)->captures[i])] = inputs[i + 1];
    }
    bind(node, branch.import_nodes());
    return true;
  }

  // Functions

  // A local function may hide any rank, unless the user lists it as an operator.
  [[nodiscard]] bool is_unwanted(const tensor::Op& op, const Ids& inputs) const {
    if (!shared_.options.wanted) return false;
    const tensor::HardLimits& limits = shared_.options.wanted->limits;
    const auto is_too_high = [&](ValueId id) {
      return id != kAbsent && !limits.allows_rank(draft_.graph[id].type);
    };
    return !limits.allows(op.type, op.domain) || std::ranges::any_of(inputs, is_too_high) ||
           (limits.max_rank && !limits.operators && shared_.functions.is_local(op));
  }

  bool spell_out(const Node& node, const Ids& inputs, const std::vector<bool>& used) {
    const std::size_t first = draft_.graph.nodes.size();
    tensor::Op plain = node.op;
    drop_default_attributes(plain, shared_.opset);
    const Translation composed = compose(draft_, plain, inputs, used);
    const auto is_for_proofs = [](const Node& made) {
      return made.op.definition->in_class("ForProofs");
    };
    if (composed.exact &&
        std::ranges::none_of(std::span(draft_.graph.nodes).subspan(first), is_for_proofs)) {
      draft_.study_nodes(first);
      if (can_keep_nodes(first, composed.results)) {
        label_nodes(node, first, composed.results);
        return true;
      }
    }
    draft_.graph.nodes.resize(first);
    return inline_function(node, inputs);
  }

  bool spell_as_gather(const Node& node, const Ids& inputs) {
    const auto is_constant = [&](ValueId input) { return draft_.is_constant(input); };
    if (node.outputs.size() != 1 || std::ranges::all_of(inputs, is_constant) ||
        !shared_.options.wanted.value().limits.allows("Gather"))
      return false;
    const std::size_t first = draft_.graph.nodes.size();
    const auto positions = number_elements(draft_, node.op, inputs);
    if (!positions) return false;
    draft_.study_nodes(first);
    add_opaque(node, positions->operands, {});
    const ValueId moved = value_of(node.outputs[0]);
    if (!static_count(draft_.graph[moved].type)) {
      draft_.graph.nodes.resize(first);
      return false;
    }
    draft_.graph[moved].name.clear();
    const std::size_t first_after = draft_.graph.nodes.size();
    label_nodes(node, first_after, {gather_elements(draft_, positions->elements, moved)});
    draft_.study_nodes(first_after);
    return true;
  }

  bool inline_function(const Node& node, const Ids& inputs) {
    if (node.op.definition != nullptr) return false;
    if (shared_.open_calls == kDeepestCall || draft_.graph.values.size() > kMostValuesForCalls)
      return false;
    const auto body = shared_.functions.body_of(node, draft_.graph.types_of(inputs), shared_.opset);
    if (!body) return false;
    const std::size_t first_node = draft_.graph.nodes.size();
    const std::size_t first_value = draft_.graph.values.size();
    const KnownSizes known = draft_.known;
    const Ids results = import_call(*body, inputs);
    const auto made = std::span(draft_.graph.nodes).subspan(first_node);
    const auto is_understood = [&](const Node& each) {
      return each.op.definition != nullptr ||
             (each.outputs.size() == 1 &&
              (each.op.is_opaque("Shape") || each.op.is_opaque("Size")) &&
              draft_.elements(each.outputs[0]));
    };
    if (!body->may_hold_opaque_nodes && !std::ranges::all_of(made, is_understood)) {
      draft_.graph.nodes.resize(first_node);
      draft_.known = known;
      return false;
    }
    bind(node, results);
    if (!shared_.options.exact_empty) forget_inner_names(made, node.name);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kAbsent && index_of(results[i]) >= first_value)
        draft_.graph[results[i]].name = source_[node.outputs[i]].name;
    }
    return true;
  }

  // They are the same in each call, and may mean something else in the caller's graph.
  void forget_inner_names(std::span<Node> made, const std::string& caller) {
    for (Node& inner : made) {
      inner.name = caller.empty() || inner.name.empty() ? "" : caller + "/" + inner.name;
      for (const ValueId output : inner.outputs) {
        if (output != kAbsent) draft_.graph[output].name.clear();
      }
    }
  }

  Ids import_call(const FunctionBody& body, Ids operands) {
    std::erase(operands, kAbsent);
    Importer callee(draft_, body.graph, depth_);
    for (std::size_t i = 0; i < operands.size(); ++i)
      callee.values_[index_of(body.graph.inputs[i])] = operands[i];
    const int opset = std::exchange(shared_.opset, body.opset);
    ++shared_.open_calls;
    Ids results = callee.import_nodes();
    --shared_.open_calls;
    shared_.opset = opset;
    return results;
  }

  // Opaque nodes

  void add_opaque(const Node& source, const Ids& inputs, const Translation& translation) {
    Node node = source;
    node.inputs = inputs;
    if (shared_.options.exact_empty) drop_default_attributes(node.op, shared_.opset);
    Types types = inferred_types(source, inputs);
    if (auto shape = derive_shape(draft_, source.op, inputs); shape && !types.empty()) {
      types[0].shape = std::move(shape);
    }
    for (std::size_t i = 0; i < translation.results.size(); ++i) {
      types[i] = draft_.graph[translation.results[i]].type;
    }
    if (!bodies_of(node.op).empty()) normalize_bodies(node, types);
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (node.outputs[i] == kAbsent) continue;
      if (types[i].shape) {
        for (Term& size : *types[i].shape) {
          if (is_too_long(size) || size.bounds().greatest < 0) size = shared_.fresh_size();
        }
      }
      node.outputs[i] = draft_.graph.add_value({.type = types[i]});
    }
    name_results(source, node.outputs);
    if (translation.exact && node.outputs.size() == 1 && node.outputs[0] != kAbsent &&
        !draft_.is_constant(translation.results[0])) {
      const auto elements = draft_.elements(translation.results[0]);
      if (elements) draft_.set_elements(node.outputs[0], *elements);
    }
    draft_.graph.nodes.push_back(node);
    draft_.study_nodes(draft_.graph.nodes.size() - 1);
    if (std::ranges::all_of(inputs, [&](ValueId input) { return draft_.is_constant(input); })) {
      evaluate_opaque(draft_, Node{source.op, inputs, node.outputs}, node.op);
    }
  }

  Types inferred_types(const Node& node, const Ids& inputs) {
    std::vector<Operand> operands;
    for (const ValueId input : inputs) {
      Operand& operand = operands.emplace_back(input != kAbsent);
      if (!operand.present) continue;
      operand.type = draft_.graph[input].type;
      if (static_count(operand.type).value_or(INT64_MAX) <= kInferenceElements) {
        operand.data = draft_.data(input);
      }
    }
    const auto inferred = shared_.inference.infer(node.op, operands, node.outputs.size());
    Types types(node.outputs.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      types[i] = {inferred[i].element, std::nullopt, inferred[i].other};
      if (node.outputs[i] != kAbsent && is_untyped(types[i])) {
        types[i].element = source_[node.outputs[i]].type.element;
        types[i].other = source_[node.outputs[i]].type.other;
      }
      types[i].shape = certain_shape(inferred[i]);
    }
    return types;
  }

  std::optional<Shape> certain_shape(const InferredType& inferred) {
    if (!inferred.shape || inferred.certainty == Certainty::nothing) return std::nullopt;
    Shape shape;
    for (const std::optional<Term>& size : *inferred.shape) {
      const bool is_certain =
          inferred.certainty == Certainty::sizes ||
          (inferred.certainty == Certainty::batch_and_channels && shape.size() < 2);
      shape.push_back(size && is_certain ? *size : shared_.fresh_size(size));
    }
    return shape;
  }

  static bool is_untyped(const TensorType& type) {
    return type.element == ElementType::undefined && type.other.empty();
  }

  // Bodies

  Graph normalize_body(const Graph& body, const Types& input_types, const Node& owner) {
    Draft inner(shared_);
    inner.known = draft_.known;
    Importer importer(inner, body, depth_ + 1);
    importer.add_inputs(input_types);
    const auto captured = std::span(owner.inputs).last(body.captures.size());
    for (std::size_t i = 0; i < captured.size(); ++i) {
      const tensor::Value outer = draft_.graph[captured[i]];
      ValueId id = inner.graph.add_value({.name = outer.name, .type = outer.type});
      inner.graph.captures.push_back(id);
      if (const auto data = draft_.data(captured[i])) {
        id = inner.graph.add_constant(*data, outer.name);
      } else if (const auto elements = draft_.elements(captured[i])) {
        inner.set_elements(id, *elements);
      }
      importer.values_[index_of(body.captures[i])] = id;
    }
    return importer.import_whole();
  }

  // Runtimes do not check a body's declared sizes, so they are hints.
  Types formal_types(const Graph& body) {
    Types types = body.types_of(body.inputs);
    for (TensorType& type : types) {
      if (!type.shape) continue;
      for (Term& size : *type.shape)
        size = shared_.fresh_size(size.as_integer() ? std::optional(size) : std::nullopt);
    }
    return types;
  }

  // A Scan's body gets the states as they are, and the other operands without the scanned axis.
  Types scan_formal_types(const Graph& body, const Node& node) {
    Types types = formal_types(body);
    const auto* attribute = node.op.find("num_scan_inputs");
    const auto* scanned = attribute != nullptr ? std::get_if<Term>(attribute) : nullptr;
    const auto* axes = node.op.find("scan_input_axes");
    const bool fits = types.size() + body.captures.size() == node.inputs.size();
    if (!node.op.is_opaque("Scan") || scanned == nullptr || shared_.opset < 9 || !fits)
      return types;
    const std::int64_t states = std::ssize(types) - scanned->as_integer().value_or(0);
    const auto* listed = axes != nullptr ? std::get_if<tensor::Terms>(axes) : nullptr;
    for (std::int64_t i = 0; i < std::ssize(types) && states >= 0; ++i) {
      auto shape = draft_.graph.types_of(std::span(&node.inputs[i], 1))[0].shape;
      if (shape && i >= states) {
        const bool is_listed = listed != nullptr && i - states < std::ssize(*listed);
        std::int64_t axis = is_listed ? (*listed)[i - states].as_integer().value_or(0) : 0;
        if (axis < 0) axis += std::ssize(*shape);
        if (axis < 0 || axis >= std::ssize(*shape)) continue;
        shape->erase(shape->begin() + axis);
      }
      if (shape) types[i].shape = std::move(shape);
    }
    return types;
  }

  // What holds of a value that is one or the other.
  TensorType either(const TensorType& a, const TensorType& b) {
    TensorType type = is_untyped(a) ? b : a;
    if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) {
      type.shape.reset();
      return type;
    }
    type.shape = a.shape;
    for (std::size_t i = 0; i < a.shape->size(); ++i) {
      if ((*a.shape)[i] != (*b.shape)[i]) (*type.shape)[i] = shared_.fresh_size();
    }
    return type;
  }

  // Makes `guess` allow for `next` too, and says whether it did already. A size that is no longer
  // the initial one stands for any.
  bool allows_for(TensorType& guess, const TensorType& next, const TensorType& initial) {
    if (!guess.shape) return true;
    if (!next.shape || !initial.shape || next.shape->size() != guess.shape->size()) {
      guess.shape.reset();
      return false;
    }
    bool held = true;
    for (std::size_t i = 0; i < guess.shape->size(); ++i) {
      Term& size = (*guess.shape)[i];
      if (size != (*initial.shape)[i] || size == (*next.shape)[i]) continue;
      size = shared_.fresh_size();
      held = false;
    }
    return held;
  }

  // Guesses that the carried values keep their shapes, which holds by induction if the body then
  // gives the same shapes back.
  Graph normalize_loop(const Graph& source, const Node& node, Types& results) {
    const std::size_t carried = source.inputs.size() - 2;
    const Types initial = draft_.graph.types_of(std::span(node.inputs).subspan(2, carried));
    Types formal = formal_types(source);
    const std::array control = {ElementType::int64, ElementType::boolean};
    for (std::size_t i = 0; i < control.size(); ++i) formal[i].element = control[i];
    if (!formal[0].shape) formal[0].shape.emplace();
    for (TensorType& type : std::span(formal).first(control.size())) {
      if (type.shape) std::ranges::fill(*type.shape, 1);
    }
    for (std::size_t i = 0; i < carried; ++i) {
      if (!is_untyped(initial[i]) && initial[i].other.empty() && formal[i + 2].other.empty()) {
        formal[i + 2] = initial[i];
      } else {
        formal[i + 2].shape.reset();
      }
    }
    for (int guess = 1;; ++guess) {
      if (guess > kGuesses || depth_ >= kDeepestGuess) {
        for (TensorType& type : std::span(formal).subspan(2)) type.shape.reset();
      }
      Graph body = normalize_body(source, formal, node);
      bool held = true;
      for (std::size_t i = 0; i < carried; ++i) {
        held &= allows_for(formal[i + 2], output_type(body, i + 1), initial[i]);
      }
      if (!held) continue;
      for (std::size_t i = 0; i < results.size(); ++i) {
        results[i].shape = i < carried ? either(formal[i + 2], initial[i]).shape
                                       : stacked_shape(body, i + 1, true);
      }
      return body;
    }
  }

  // The shape of a body's output with one more axis. Without an iteration, a runtime takes the
  // other sizes from what is declared.
  std::optional<Shape> stacked_shape(const Graph& body, std::size_t output, bool axis_is_first) {
    const auto& each = output_type(body, output).shape;
    const auto& declared = body.outputs[output].declared.shape;
    if (!each || !declared || declared->size() != each->size()) return std::nullopt;
    Shape shape = shared_.fresh_shape(each->size() + 1);
    for (std::size_t i = 0; axis_is_first && i < each->size(); ++i) {
      if ((*each)[i].as_integer() && (*each)[i] == (*declared)[i]) shape[i + 1] = (*each)[i];
    }
    return shape;
  }

  void infer_scan(const Graph& body, const Node& node, Types& results) {
    const auto* attribute = node.op.find("num_scan_inputs");
    const auto* scanned = attribute != nullptr ? std::get_if<Term>(attribute) : nullptr;
    if (scanned == nullptr || shared_.opset < 9 || body.outputs.size() != results.size()) return;
    const auto operands = std::ssize(node.inputs) - node.op.captures;
    const std::int64_t states = operands - scanned->as_integer().value_or(0);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (std::cmp_greater_equal(i, states)) {
        results[i].shape = stacked_shape(body, i, node.op.find("scan_output_axes") == nullptr);
      } else if (i < node.inputs.size() && node.inputs[i] != kAbsent) {
        results[i].shape = draft_.graph[node.inputs[i]].type.shape;
      }
    }
  }

  static bool is_plain_loop(const Node& node, const std::vector<Body>& bodies) {
    if (!node.op.is_opaque("Loop") || bodies.size() != 1) return false;
    const Graph& body = *bodies[0];
    const std::size_t operands = node.inputs.size() - body.captures.size();
    if (operands < 2 || operands != body.inputs.size()) return false;
    if (std::ranges::contains(std::span(node.inputs).subspan(2), kAbsent)) return false;
    return body.outputs.size() == node.outputs.size() + 1 && operands - 2 <= node.outputs.size();
  }

  void normalize_bodies(Node& node, Types& results) {
    const std::vector<Body> sources = bodies_of(node.op);
    std::vector<Graph> bodies;
    for (const Body& source : sources) {
      bodies.push_back(is_plain_loop(node, sources)
                           ? normalize_loop(*source, node, results)
                           : normalize_body(*source, scan_formal_types(*source, node), node));
    }
    const auto gives_results = [&](const Graph& body) {
      return body.outputs.size() == results.size();
    };
    if (node.op.is_opaque("If") && bodies.size() == 2 &&
        std::ranges::all_of(bodies, gives_results)) {
      for (std::size_t i = 0; i < results.size(); ++i) {
        const TensorType type = either(output_type(bodies[0], i), output_type(bodies[1], i));
        if (is_untyped(results[i])) results[i] = type;
        if (results[i].other.empty()) results[i].shape = type.shape;
      }
    }
    if (node.op.is_opaque("Scan")) infer_scan(bodies[0], node, results);
    drop_unused_captures(node, bodies);
    set_bodies(node.op, std::move(bodies));
  }

  Draft& draft_;
  Normalization& shared_;
  const Graph& source_;
  int depth_;
  // By the source's value.
  Ids values_;
  std::vector<bool> used_;
};

std::pair<Graph, KnownSizes> import_model(const tensor::Model& model,
                                          const NormalizeOptions& options, const Types& inputs,
                                          const tensor::Terms& assumed) {
  Normalization shared{model, options, TypeInference(model), standard_opset(model).value_or(0),
                       assumed};
  Draft draft(shared);
  for (const Term condition : assumed) draft.known.learn(condition);
  Importer importer(draft, model.graph, 0);
  importer.add_inputs(inputs);
  Graph graph = importer.import_whole();
  return {std::move(graph), std::move(draft.known)};
}

}  // namespace

Graph normalize(const tensor::Model& model, const NormalizeOptions& options) {
  Types types =
      options.exact_empty ? model.graph.types_of(model.graph.inputs) : separate_axes(model.graph);
  tensor::Terms assumed = options.assumed;
  KnownSizes given;
  for (const Term condition : assumed) given.learn(condition);
  bool is_dynamic = false;
  for (const TensorType& type : types) {
    for (const Term size : type.shape.value_or(Shape{})) {
      given.learn(at_most(options.least_size, size));
      is_dynamic |= !size.as_integer();
    }
  }
  apply_known_sizes(given, types, assumed);
  if (is_dynamic && options.learning() == Learning::inputs_too) {
    const NormalizeOptions survey{.exact_empty = options.exact_empty,
                                  .missing_kernels = options.missing_kernels,
                                  .proof_learns = options.proof_learns,
                                  .wanted = options.wanted};
    apply_known_sizes(import_model(model, survey, types, assumed).second, types, assumed);
  }
  return import_model(model, options, types, assumed).first;
}

}  // namespace onnxsat::frontend
