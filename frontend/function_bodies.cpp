// A call becomes a small model of its own, which the ordinary reader checks and decodes.

#include "frontend/function_bodies.h"

#include <fmt/format.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/proto/messages.h"
#include "frontend/schema.h"
#include "tensor/bodies.h"

namespace onnxsat::frontend {
namespace {

using Opsets = std::map<std::string, int>;

// What a call gives for the names in a function.
struct Arguments {
  std::map<std::string, onnx::AttributeProto> attributes;
  std::set<std::string> absent_inputs;

  void fill_in(proto::Nodes& nodes) const {
    for (onnx::NodeProto& node : nodes) {
      for (std::string& input : *node.mutable_input()) {
        if (absent_inputs.contains(input)) input.clear();
      }
      google::protobuf::RepeatedPtrField<onnx::AttributeProto> own;
      own.Swap(node.mutable_attribute());
      for (onnx::AttributeProto& attribute : own) fill_in(attribute, node);
    }
  }

  // An attribute that refers to one that the call leaves out is left out too.
  void fill_in(onnx::AttributeProto& attribute, onnx::NodeProto& node) const {
    if (attribute.ref_attr_name().empty()) {
      if (attribute.has_g()) fill_in(*attribute.mutable_g()->mutable_node());
      for (auto& graph : *attribute.mutable_graphs()) fill_in(*graph.mutable_node());
      *node.add_attribute() = std::move(attribute);
    } else if (const auto given = attributes.find(attribute.ref_attr_name());
               given != attributes.end()) {
      (*node.add_attribute() = given->second).set_name(attribute.name());
    }
  }
};

onnx::NodeProto call_of(const tensor::Node& node) {
  onnx::NodeProto call;
  call.set_op_type(node.op.type);
  call.set_domain(node.op.domain);
  for (const auto& attribute : node.op.attributes)
    proto::encode_attribute(attribute, *call.add_attribute(), proto::store_inline);
  for (const tensor::ValueId id : node.inputs)
    call.add_input(id == tensor::kAbsent ? "" : fmt::format("in{}", call.input_size()));
  for (const tensor::ValueId id : node.outputs)
    call.add_output(id == tensor::kAbsent ? "" : fmt::format("out{}", call.output_size()));
  return call;
}

Opsets opsets_of(const onnx::FunctionProto& function, Opsets others) {
  for (const auto& import : function.opset_import())
    others[proto::plain_domain(import.domain())] = static_cast<int>(import.version());
  return others;
}

std::optional<FunctionBody> instantiated(const onnx::FunctionProto& function,
                                         const onnx::NodeProto& call, const Opsets& opsets) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
    return std::nullopt;
  Arguments arguments;
  for (const auto* list : {&function.attribute_proto(), &call.attribute()}) {
    for (const onnx::AttributeProto& given : *list) arguments.attributes[given.name()] = given;
  }
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : opsets) {
    auto& import = *model.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  for (int i = 0; i < function.input_size(); ++i) {
    if (i >= call.input_size() || call.input(i).empty()) {
      arguments.absent_inputs.insert(function.input(i));
      continue;
    }
    // The reader wants a type, which nothing then reads.
    auto& input = *graph.add_input();
    input.set_name(function.input(i));
    input.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  }
  for (int i = 0; i < call.output_size(); ++i) graph.add_output()->set_name(function.output(i));
  *graph.mutable_node() = function.node();
  arguments.fill_in(*graph.mutable_node());
  return FunctionBody{proto::decode_model(model, proto::fetch_nothing).graph,
                      opsets.contains("") ? opsets.at("") : 0};
}

// ONNX allows a function other opsets than the model's only where they give the same operators.
bool has_the_models_operators(const onnx::FunctionProto& function, const Opsets& own,
                              const Opsets& models) {
  bool same = true;
  proto::for_each_node(function.node(), [&](const onnx::NodeProto& node) {
    const std::string domain = proto::plain_domain(node.domain());
    if (!own.contains(domain) || !models.contains(domain)) return;
    same &= since_version(node.op_type(), own.at(domain), domain) ==
            since_version(node.op_type(), models.at(domain), domain);
  });
  return same;
}

// The newest of the opsets that is not above `opset`, or else the oldest.
int nearest_version(const std::vector<int>& ascending, int opset) {
  const auto above = std::ranges::upper_bound(ascending, opset);
  return above == ascending.begin() ? *above : *(above - 1);
}

std::optional<FunctionBody> standard_body(const onnx::OpSchema& schema, const onnx::NodeProto& call,
                                          std::span<const tensor::TensorType> operands, int opset) {
  if (!schema.HasFunction() && !schema.HasContextDependentFunction()) return std::nullopt;
  schema.Verify(call);
  std::vector<onnx::TypeProto> types;
  for (const tensor::TensorType& type : operands) {
    const int position = static_cast<int>(types.size());
    types.push_back(proto::encode_type(type));
    if (call.input(position).empty()) continue;
    if (!type.shape || !accepts_element(call.op_type(), opset, position, type.element))
      return std::nullopt;
  }
  onnx::FunctionProto function;
  const bool is_fixed = schema.HasFunction();
  const int version = nearest_version(is_fixed ? schema.function_opset_versions()
                                               : schema.context_dependent_function_opset_versions(),
                                      opset);
  if (is_fixed) {
    function = *schema.GetFunction(version);
  } else if (!schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types),
                                                   function, version)) {
    return std::nullopt;
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_name())
      *function.add_attribute_proto() = attribute.default_value;
  }
  return instantiated(function, call, {{"", version}});
}

// ONNX Runtime has operators of its own in these, of which we have no list.
bool is_runtimes_domain(const std::string& domain) {
  return domain.empty() || domain.starts_with("com.microsoft") || domain.starts_with("com.ms.");
}

}  // namespace

struct FunctionBodies::Library {
  explicit Library(const tensor::Model& model)
      : extras(proto::unpack<onnx::ModelProto>(model.extras)) {
    for (const auto& function : extras.functions())
      functions.emplace(proto::key_of(function), &function);
  }

  onnx::ModelProto extras;
  std::map<proto::FunctionKey, const onnx::FunctionProto*> functions;
};

FunctionBodies::FunctionBodies(const tensor::Model& model) : model_(model) {}

FunctionBodies::~FunctionBodies() = default;

bool FunctionBodies::is_local(const tensor::Op& op) {
  if (is_runtimes_domain(op.domain)) return false;
  if (!library_) library_ = std::make_unique<Library>(model_);
  return library_->functions.contains({op.domain, op.type, op.overload});
}

std::optional<FunctionBody> FunctionBodies::body_of(const tensor::Node& node,
                                                    std::span<const tensor::TensorType> operands,
                                                    int opset) try {
  const tensor::Op& op = node.op;
  if (!bodies_of(op).empty()) return std::nullopt;
  const onnx::OpSchema* schema = op.domain.empty()
                                     ? onnx::OpSchemaRegistry::Schema(op.type, opset)
                                     : onnx::OpSchemaRegistry::Schema(op.type, op.domain);
  if (schema != nullptr) {
    const bool is_usable = op.domain.empty() && !schema->deprecated() && opset <= newest_opset();
    return is_usable ? standard_body(*schema, call_of(node), operands, opset) : std::nullopt;
  }
  if (!is_local(op)) return std::nullopt;
  const auto found = library_->functions.find({op.domain, op.type, op.overload});
  const Opsets opsets = opsets_of(*found->second, model_.opsets);
  if (!has_the_models_operators(*found->second, opsets, model_.opsets)) return std::nullopt;
  auto body = instantiated(*found->second, call_of(node), opsets);
  if (body) body->may_hold_opaque_nodes = model_.opsets.contains("");
  return body;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace onnxsat::frontend
