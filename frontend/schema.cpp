#include "frontend/schema.h"

#include <fmt/format.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <array>

#include "frontend/normal/certain_sizes.h"
#include "frontend/proto/messages.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/bodies.h"

namespace onnxsat::frontend {
namespace {

using onnx::OpSchema;
using tensor::ElementType;
using tensor::Op;
using tensor::Term;

constexpr int kOldestChecked = 7;
// Inference reads sizes, axes and scales, never weights.
constexpr std::size_t kMostBytesRead = 1 << 16;

const OpSchema* find_schema(std::string_view type, int opset, std::string_view domain = "") {
  return onnx::OpSchemaRegistry::Schema(std::string(type), opset, std::string(domain));
}

// The last one may be variadic. Null if there is none at that position.
const OpSchema::FormalParameter* parameter_at(const std::vector<OpSchema::FormalParameter>& list,
                                              std::size_t position) {
  if (position < list.size()) return &list[position];
  return !list.empty() && list.back().GetOption() == OpSchema::Variadic ? &list.back() : nullptr;
}

bool accepts(const OpSchema::FormalParameter* parameter, ElementType element) {
  const std::string wanted = fmt::format("tensor({})", to_string(element));
  return parameter != nullptr && std::ranges::any_of(parameter->GetTypes(), [&](const auto* type) {
           return *type == wanted;
         });
}

InferredType without_shape(const tensor::TensorType& type) {
  if (type.other.empty()) return {.element = type.element};
  onnx::TypeProto message = proto::encode_type(type);
  proto::drop_shapes(message);
  return {.other = message.SerializeAsString()};
}

std::vector<InferredType> infer_from_bodies(const Op& op, std::size_t results) {
  std::vector<InferredType> types(results);
  if (!op.is_opaque("If") && !op.is_opaque("Loop") && !op.is_opaque("Scan")) return types;
  const std::size_t skipped = op.is_opaque("Loop") ? 1 : 0;
  for (const tensor::Body& body : bodies_of(op)) {
    for (std::size_t i = 0; i < results && i + skipped < body->outputs.size(); ++i) {
      const tensor::Output& output = body->outputs[i + skipped];
      for (const auto* type : {&output.declared, &(*body)[output.value].type}) {
        if (types[i].element == ElementType::undefined && types[i].other.empty()) {
          types[i] = without_shape(*type);
        }
      }
    }
  }
  return types;
}

// The library divides by these without looking.
bool has_bad_divisor(const Op& op) {
  const auto is_bad = [](Term number) { return number.as_integer().value_or(1) < 1; };
  return std::ranges::any_of(op.attributes, [&](const tensor::Attribute& attribute) {
    constexpr std::array kDivisors{"strides",     "group",       "blocksize",
                                   "num_outputs", "q_num_heads", "kv_num_heads"};
    if (!std::ranges::contains(kDivisors, attribute.name)) return false;
    if (const auto* list = std::get_if<tensor::Terms>(&attribute.value)) {
      return std::ranges::any_of(*list, is_bad);
    }
    const auto* number = std::get_if<Term>(&attribute.value);
    return number != nullptr && is_bad(*number);
  });
}

std::string operand_name(std::size_t position) { return fmt::format("operand{}", position); }
std::string result_name(std::size_t position) { return fmt::format("result{}", position); }

// A graph of one node, in which each term that is not a number goes by a name of its own.
class LoneNode {
 public:
  LoneNode(const Op& op, std::span<const Operand> operands, std::size_t results, bool with_shapes) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(op.type);
    node.set_domain(op.domain);
    if (!op.overload.empty()) node.set_overload(op.overload);
    for (const auto& attribute : op.attributes) {
      proto::encode_attribute(attribute, *node.add_attribute(), proto::store_inline);
      if (std::holds_alternative<tensor::Body>(attribute.value)) {
        auto& placeholder = *node.mutable_attribute()->rbegin();
        placeholder.set_type(onnx::AttributeProto::GRAPH);
        placeholder.mutable_g();
      }
    }
    for (std::size_t i = 0; i + op.captures < operands.size(); ++i) {
      node.add_input(operands[i].present ? operand_name(i) : "");
      if (operands[i].present) add_operand(operand_name(i), operands[i], with_shapes);
    }
    for (std::size_t i = 0; i < results; ++i) node.add_output(result_name(i));
  }

  [[nodiscard]] InferredType result(std::size_t position) const {
    const auto info = std::ranges::find_if(graph.value_info(), [&](const auto& entry) {
      return entry.name() == graph.node(0).output(static_cast<int>(position));
    });
    if (info == graph.value_info().end()) return {};
    if (!info->type().has_tensor_type()) return without_shape(proto::decode_type(info->type(), ""));
    const auto& tensor_type = info->type().tensor_type();
    InferredType type{.element = static_cast<ElementType>(tensor_type.elem_type())};
    if (!tensor_type.has_shape()) return type;
    auto& shape = type.shape.emplace();
    for (const auto& size : tensor_type.shape().dim()) {
      auto& term = shape.emplace_back();
      if (size.has_dim_value() && size.dim_value() >= 0 && size.dim_value() < tensor::kSizeBound) {
        term = Term(size.dim_value());
      }
      for (std::size_t i = 0; i < terms_.size() && size.has_dim_param(); ++i) {
        if (size.dim_param() == term_name(i)) term = terms_[i];
      }
    }
    return type;
  }

  onnx::GraphProto graph;

 private:
  static std::string term_name(std::size_t position) { return fmt::format("onnxsat:{}", position); }

  void add_operand(const std::string& name, const Operand& operand, bool with_shapes) {
    if (with_shapes && operand.data && operand.data->bytes().size() <= kMostBytesRead) {
      auto& initializer = *graph.add_initializer();
      initializer.set_name(name);
      proto::encode_tensor(*operand.data, initializer, proto::store_inline);
    }
    auto& input = *graph.add_input();
    input.set_name(name);
    const tensor::TensorType type = operand.data ? operand.data->type() : operand.type;
    if (!type.other.empty()) {
      *input.mutable_type() = proto::encode_type(type);
      proto::drop_shapes(*input.mutable_type());
      return;
    }
    // Even an unknown type is given, as inference functions do not expect a missing one.
    auto& tensor_type = *input.mutable_type()->mutable_tensor_type();
    tensor_type.set_elem_type(static_cast<int>(type.element));
    if (!with_shapes || !type.shape) return;
    auto& shape = *tensor_type.mutable_shape();
    for (const Term size : *type.shape) {
      if (const auto number = size.as_integer()) {
        shape.add_dim()->set_dim_value(*number);
        continue;
      }
      const std::size_t position = std::ranges::find(terms_, size) - terms_.begin();
      if (position == terms_.size()) terms_.push_back(size);
      shape.add_dim()->set_dim_param(term_name(position));
    }
  }

  tensor::Terms terms_;
};

// Where an operator's meaning changed in a way that its signature does not show.
struct Change {
  std::string_view type;
  int opset;
  // Whether ONNX's version converter makes up for it, going up.
  bool is_converted;
};
constexpr std::array<Change, 12> kChanges{{
    {"Softmax", 13, true},
    {"LogSoftmax", 13, true},
    {"Hardmax", 13, false},
    {"RoiAlign", 16, true},
    {"GridSample", 20, true},
    {"DFT", 20, true},
    {"GroupNormalization", 21, false},
    {"Resize", 11, false},
    {"Upsample", 10, false},
    {"Scan", 9, false},
    {"Split", 18, true},
    {"Clip", 11, true},
}};

const Change* change_between(std::string_view type, int from, int to) {
  const auto* change = std::ranges::find(kChanges, type, &Change::type);
  const bool crossed = change != kChanges.end() && (from < change->opset) != (to < change->opset);
  return crossed ? change : nullptr;
}

// From opset 19 on, ONNX Runtime counts the padding of a window otherwise, unless it is even and no
// window reaches past it.
bool counts_padding_otherwise(const Op& op, int from, int to) {
  const auto is_set = [&](std::string_view name) { return op.find(name) && op.integer(name) != 0; };
  if (op.type != "AveragePool" || (from < 19) == (to < 19) || !is_set("count_include_pad"))
    return false;
  const tensor::Terms pads = op.find("pads") ? op.terms("pads") : tensor::Terms();
  const bool is_automatic = op.find("auto_pad") && op.text("auto_pad").starts_with("SAME");
  const bool is_uneven = std::ranges::adjacent_find(pads, std::not_equal_to()) != pads.end();
  return is_set("ceil_mode") || (is_automatic && op.terms("kernel_shape").size() > 1) ||
         (is_uneven && pads.size() > 2);
}

// The same node in the spelling that the most opsets have.
Op plainest_spelling(Op op, std::span<const Operand> operands, const OpSchema& target) {
  std::erase_if(op.attributes, [&](const tensor::Attribute& attribute) {
    const auto* list = std::get_if<tensor::Terms>(&attribute.value);
    const bool is_idle =
        ((attribute.name == "ceil_mode" || attribute.name == "allowzero") &&
         attribute.value == tensor::AttributeValue(Term(0))) ||
        (attribute.name == "dilations" && list && *list == tensor::Terms(list->size(), 1));
    return is_idle && !target.attributes().contains(attribute.name);
  });
  if (op.type == "Pad" && op.find("mode") && op.text("mode") != "constant")
    std::erase_if(op.attributes, [](const auto& attribute) { return attribute.name == "value"; });
  if (op.type == "Concat" && op.integer("axis") < 0 && operands[0].type.shape)
    op.set("axis", op.term("axis") + std::ssize(*operands[0].type.shape));
  return op;
}

// Whether the older or newer schema knows the values that the node's attributes have. Only its
// prose says which modes it has.
bool knows_values(const onnx::NodeProto& node, const OpSchema& source, const OpSchema& target) {
  const auto mentions = [](const OpSchema& schema, const onnx::AttributeProto& attribute) {
    const auto found = schema.attributes().find(attribute.name());
    return found != schema.attributes().end() && found->second.description.contains(attribute.s());
  };
  const bool lost_negatives = target.since_version() < 11 && source.since_version() >= 11;
  return std::ranges::none_of(node.attribute(), [&](const onnx::AttributeProto& attribute) {
    const bool is_negative =
        attribute.i() < 0 || std::ranges::any_of(attribute.ints(), [](auto n) { return n < 0; });
    if (lost_negatives && is_negative) return true;
    // Element types that an attribute names.
    if (attribute.name() == "to" || attribute.name() == "dtype" || attribute.name() == "value") {
      const auto element = attribute.has_t() ? attribute.t().data_type() : attribute.i();
      if (element != 0 &&
          !accepts(parameter_at(target.outputs(), 0), static_cast<ElementType>(element))) {
        return true;
      }
    }
    return attribute.has_s() && mentions(source, attribute) && !mentions(target, attribute);
  });
}

bool has_same_defaults(const onnx::NodeProto& node, const OpSchema& source,
                       const OpSchema& target) {
  return std::ranges::all_of(source.attributes(), [&](const auto& entry) {
    const auto other = target.attributes().find(entry.first);
    return other == target.attributes().end() ||
           std::ranges::contains(node.attribute(), entry.first, &onnx::AttributeProto::name) ||
           entry.second.default_value.SerializeAsString() ==
               other->second.default_value.SerializeAsString();
  });
}

bool takes_elements(const onnx::NodeProto& node, std::span<const Operand> operands,
                    const OpSchema& source, const OpSchema& target) {
  for (int i = 0; i < node.input_size(); ++i) {
    const auto* before = parameter_at(source.inputs(), i);
    const auto* after = parameter_at(target.inputs(), i);
    if (!operands[i].present || before == nullptr || after == nullptr) continue;
    const ElementType element = operands[i].type.element;
    const bool is_widened = std::ranges::all_of(
        before->GetTypes(), [&](const auto* type) { return after->GetTypes().contains(type); });
    if (!is_widened && !accepts(after, element)) return false;
  }
  return true;
}

bool fits(const onnx::NodeProto& node, const OpSchema& schema) {
  try {
    schema.Verify(node);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

tensor::Graph operands_only(std::span<const Operand> operands) {
  tensor::Graph graph;
  for (std::size_t i = 0; i < operands.size(); ++i)
    graph.add_input(operand_name(i), operands[i].type);
  return graph;
}

tensor::Graph unchanged(const Op& op, std::span<const Operand> operands, std::size_t results) {
  tensor::Graph graph = operands_only(operands);
  tensor::Node node{.op = op};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    node.inputs.push_back(operands[i].present ? graph.inputs[i] : tensor::kAbsent);
  }
  for (std::size_t i = 0; i < results; ++i) {
    node.outputs.push_back(graph.add_value({}));
    graph.add_output(result_name(i), node.outputs.back());
  }
  graph.nodes.push_back(std::move(node));
  return graph;
}

// The converter makes a float attribute a float32 operand, where it must have the data's type.
void retype_new_operands(tensor::Graph& graph, ElementType element) {
  for (const tensor::Node& node : graph.nodes) {
    if ((node.op.type != "Clip" && node.op.type != "Pad") || !is_float(element)) continue;
    for (const tensor::ValueId input : node.inputs) {
      if (input == tensor::kAbsent) continue;
      const auto data = graph[input].data;
      if (!data || data->element() != ElementType::float32 || data->count() != 1) continue;
      const auto number = tensor::Tensor::scalar(element, data->at(0));
      graph[input] = {.type = number.type(), .data = number};
    }
  }
}

tensor::Graph run_converter(onnx::GraphProto lone, std::span<const Operand> operands, int from,
                            int to) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(from);
  for (const std::string& name : lone.node(0).output()) lone.add_output()->set_name(name);
  *model.mutable_graph() = std::move(lone);
  onnx::ModelProto converted = onnx::version_conversion::ConvertVersion(model, to);

  // The converter may have dropped operands, and added constants as inputs.
  auto& graph = *converted.mutable_graph();
  graph.clear_input();
  graph.clear_value_info();
  auto& constants = *graph.mutable_initializer();
  constants.erase(
      std::remove_if(constants.begin(), constants.end(),
                     [](const auto& entry) { return entry.name().starts_with("operand"); }),
      constants.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    auto& input = *graph.add_input();
    input.set_name(operand_name(i));
    input.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  }
  for (auto& output : *graph.mutable_output()) output.clear_type();
  tensor::Graph result = proto::decode_model(converted, proto::fetch_nothing).graph;
  for (auto& value : result.values) value.name.clear();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    result[result.inputs[i]] = {.name = operand_name(i), .type = operands[i].type};
  }
  if (!operands.empty()) retype_new_operands(result, operands[0].type.element);
  return result;
}

}  // namespace

bool proto::verify_node(const onnx::NodeProto& node, int opset) {
  const std::string domain = plain_domain(node.domain());
  const OpSchema* schema = find_schema(node.op_type(), opset, domain);
  if (schema == nullptr) return false;
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const bool is_checked = opset <= ranges.at(domain).second && !schema->deprecated() &&
                          (!domain.empty() || opset >= kOldestChecked);
  const bool is_exempt = std::ranges::any_of(node.attribute(), [](const auto& attribute) {
    return !attribute.ref_attr_name().empty() || attribute.doc_string() == kWasInitializer;
  });
  try {
    if (is_checked && !is_exempt) schema->Verify(node);
  } catch (const std::runtime_error& failure) {
    throw Error("", fmt::format("it is not a valid {} in opset {}: {}", node.op_type(), opset,
                                io::printable(failure.what())));
  }
  return true;
}

int newest_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

void drop_default_attributes(Op& op, int opset) {
  const OpSchema* schema = op.domain.empty() ? find_schema(op.type, opset) : nullptr;
  if (schema == nullptr) return;
  std::erase_if(op.attributes, [&](const tensor::Attribute& attribute) {
    const auto known = schema->attributes().find(attribute.name);
    if (known == schema->attributes().end()) return false;
    const onnx::AttributeProto& fallback = known->second.default_value;
    if (fallback.has_i()) return attribute.value == tensor::AttributeValue(Term(fallback.i()));
    if (fallback.has_f())
      return attribute.value == tensor::AttributeValue(tensor::real(fallback.f()));
    return fallback.has_s() && attribute.value == tensor::AttributeValue(fallback.s());
  });
}

int since_version(std::string_view type, int opset, std::string_view domain) {
  const OpSchema* schema = find_schema(type, opset, domain);
  return schema == nullptr || schema->deprecated() ? 0 : schema->since_version();
}

bool accepts_element(std::string_view type, int opset, int input, ElementType element) {
  const OpSchema* schema = find_schema(type, opset);
  return schema != nullptr && accepts(parameter_at(schema->inputs(), input), element);
}

struct TypeInference::State {
  std::unordered_map<std::string, int> opsets;
  onnx::ModelProto extras;
  onnx::shape_inference::ModelLocalFunctionsMap functions;

  // That of a function is the least of its nodes', whatever attributes they are given.
  [[nodiscard]] Certainty certainty(const Op& op, std::span<const Operand> operands) const {
    const auto called =
        functions.find(op.domain + ":" + op.type + (op.overload.empty() ? "" : ":" + op.overload));
    if (called == functions.end()) return certainty_of(op, operands);
    Certainty least = Certainty::sizes;
    for (const onnx::NodeProto& node : called->second->node()) {
      Op inner{.type = node.op_type(),
               .domain = proto::plain_domain(node.domain()),
               .overload = node.overload()};
      for (const auto& attribute : node.attribute()) inner.set(attribute.name(), Term(1));
      least = std::min(least, certainty(inner, {}));
    }
    return least == Certainty::batch_and_channels ? Certainty::rank : least;
  }
};

TypeInference::TypeInference(const tensor::Model& model) : state_(std::make_unique<State>()) {
  state_->opsets = {model.opsets.begin(), model.opsets.end()};
  state_->extras = proto::unpack<onnx::ModelProto>(model.extras);
  for (auto& function : *state_->extras.mutable_functions()) {
    function.clear_value_info();
    std::string key = function.domain() + ":" + function.name();
    if (!function.overload().empty()) key += ":" + function.overload();
    state_->functions[key] = &function;
  }
}

TypeInference::~TypeInference() = default;

std::vector<InferredType> TypeInference::infer(const Op& op, std::span<const Operand> operands,
                                               std::size_t results) const {
  if (!bodies_of(op).empty()) return infer_from_bodies(op, results);
  std::vector<InferredType> types(results);
  const auto opset = state_->opsets.find(op.domain);
  if (opset == state_->opsets.end() || has_bad_divisor(op)) return types;
  if (op.domain.empty() && opset->second > newest_opset()) return types;
  const OpSchema* schema = find_schema(op.type, opset->second, op.domain);
  if (schema == nullptr && state_->functions.empty()) return types;
  // If the shapes do not fit, the element types can still be had without them.
  for (const bool with_shapes : {true, false}) {
    try {
      LoneNode lone(op, operands, results, with_shapes);
      if (schema != nullptr && !schema->deprecated() && !fits(lone.graph.node(0), *schema)) break;
      onnx::shape_inference::InferShapes(&lone.graph, state_->opsets,
                                         onnx::OpSchemaRegistry::Instance(),
                                         onnx::ShapeInferenceOptions(false, 1), state_->functions);
      for (std::size_t i = 0; i < results; ++i) types[i] = lone.result(i);
      for (InferredType& type : types) type.certainty = state_->certainty(op, operands);
      break;
    } catch (const std::exception&) {
      types.assign(results, {});
    }
  }
  return types;
}

std::optional<tensor::Graph> convert_node(const Op& given, std::span<const Operand> operands,
                                          std::size_t results, int from, int to) {
  const OpSchema* source = find_schema(given.type, from);
  const OpSchema* target = find_schema(given.type, to);
  if (from == to || !given.domain.empty()) return unchanged(given, operands, results);
  if (source == nullptr || target == nullptr || std::max(from, to) > newest_opset())
    return std::nullopt;
  if (source == target) return unchanged(given, operands, results);
  const Change* change = change_between(given.type, from, to);
  if (change != nullptr && (to < from || !change->is_converted)) return std::nullopt;
  try {
    if (counts_padding_otherwise(given, from, to)) return std::nullopt;
    const Op op = plainest_spelling(given, operands, *target);
    LoneNode lone(op, operands, results, true);
    const onnx::NodeProto& node = lone.graph.node(0);
    if (!knows_values(node, *source, *target) ||
        !takes_elements(node, operands, *source, *target)) {
      return std::nullopt;
    }
    if (change == nullptr && std::min(from, to) >= kOldestChecked && fits(node, *target) &&
        has_same_defaults(node, *source, *target)) {
      return unchanged(op, operands, results);
    }
    if (!bodies_of(op).empty() || has_bad_divisor(op)) return std::nullopt;
    return run_converter(std::move(lone.graph), operands, from, to);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace onnxsat::frontend
