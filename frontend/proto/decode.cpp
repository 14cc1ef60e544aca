// From a ModelProto to a Model. Each graph is read in two passes, so that its nodes may come in any
// order: the first defines every name, the second resolves them. A name that a body does not define
// is looked up in the graphs around it, and becomes a capture at each level on the way.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "frontend/proto/limits.h"
#include "frontend/proto/messages.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;
using tensor::ElementType;
using tensor::kAbsent;
using tensor::Tensor;
using tensor::ValueId;

template <typename... Names>
[[noreturn]] void refuse(std::string_view cause, const Names&... names) {
  throw Error("", fmt::format(fmt::runtime(cause), io::printable(names)...));
}

std::string describe(const NodeProto& node) {
  const std::string type = io::printable(node.op_type());
  if (!node.name().empty()) return fmt::format("node '{}' ({})", io::printable(node.name()), type);
  if (node.output().empty()) return fmt::format("a {} node", type);
  return fmt::format("the {} node that gives '{}'", type, io::printable(node.output(0)));
}

// Before IR version 2, attributes did not state their type.
void state_type(AttributeProto& attribute) {
  if (attribute.type() != AttributeProto::UNDEFINED) return;
  const std::array<std::pair<bool, AttributeProto::AttributeType>, 8> kinds{{
      {attribute.has_f(), AttributeProto::FLOAT},
      {attribute.has_i(), AttributeProto::INT},
      {attribute.has_s(), AttributeProto::STRING},
      {attribute.has_t(), AttributeProto::TENSOR},
      {attribute.has_g(), AttributeProto::GRAPH},
      {!attribute.floats().empty(), AttributeProto::FLOATS},
      {!attribute.ints().empty(), AttributeProto::INTS},
      {!attribute.strings().empty(), AttributeProto::STRINGS},
  }};
  for (const auto& [present, type] : kinds) {
    if (present) attribute.set_type(type);
  }
}

std::optional<Tensor> constant_of(const NodeProto& node, const FetchData& fetch) {
  if (node.op_type() != "Constant" || !node.domain().empty() || node.attribute_size() != 1 ||
      !node.input().empty() || node.output_size() != 1 || node.output(0).empty()) {
    return std::nullopt;
  }
  const AttributeProto& value = node.attribute(0);
  if (!value.name().starts_with("value") || !value.ref_attr_name().empty()) return std::nullopt;
  switch (value.type()) {
    case AttributeProto::TENSOR:
      return decode_tensor(value.t(), fetch);
    case AttributeProto::INT:
      return Tensor::scalar(ElementType::int64, value.i());
    case AttributeProto::FLOAT:
      return Tensor::scalar(ElementType::float32, double{value.f()});
    case AttributeProto::STRING:
      return Tensor::from_strings({}, {value.s()});
    case AttributeProto::INTS:
      return Tensor::list(value.ints());
    case AttributeProto::FLOATS:
      return Tensor::from_bytes(ElementType::float32, {value.floats_size()},
                                {reinterpret_cast<const char*>(value.floats().data()),
                                 value.floats_size() * sizeof(float)});
    case AttributeProto::STRINGS:
      return Tensor::from_strings({value.strings_size()},
                                  {value.strings().begin(), value.strings().end()});
    default:
      return std::nullopt;
  }
}

bool draws_random_numbers(const NodeProto& node, int opset, bool training_is_off) {
  if (!plain_domain(node.domain()).empty()) return false;
  const std::string& type = node.op_type();
  if (type == "Dropout" && opset < 7) {
    return std::ranges::none_of(node.attribute(), [](const AttributeProto& attribute) {
      return attribute.name() == "is_test" && attribute.i() != 0;
    });
  }
  if (type == "Dropout") return node.input_size() > 2 && !node.input(2).empty() && !training_is_off;
  return type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli";
}

int version_of(const onnx::OperatorSetIdProto& import) {
  const int least = plain_domain(import.domain()).empty() ? 1 : 0;
  if (import.version() < least || import.version() > INT32_MAX)
    refuse("{} is not an opset version", std::to_string(import.version()));
  return static_cast<int>(import.version());
}

template <typename Message>
bool has_notes(const Message& message) {
  return !message.doc_string().empty() || !message.metadata_props().empty();
}

template <typename From, typename To>
void add_notes(const From& from, To& to) {
  if (!from.doc_string().empty()) to.set_doc_string(from.doc_string());
  to.mutable_metadata_props()->MergeFrom(from.metadata_props());
}

template <typename Message>
std::string notes_of(const Message& message) {
  if (!has_notes(message)) return "";
  onnx::ValueInfoProto notes;
  add_notes(message, notes);
  return notes.SerializeAsString();
}

// With those of its attributes. A sparse tensor's attribute is kept whole.
NodeProto node_notes(const NodeProto& node) {
  NodeProto notes;
  add_notes(node, notes);
  for (const AttributeProto& attribute : node.attribute()) {
    const bool is_noted = !attribute.doc_string().empty() && !attribute.has_sparse_tensor();
    if (!is_noted && !has_notes(attribute.t())) continue;
    AttributeProto& noted = *notes.add_attribute();
    noted.set_name(attribute.name());
    if (is_noted) noted.set_doc_string(attribute.doc_string());
    if (attribute.has_t()) add_notes(attribute.t(), *noted.mutable_t());
  }
  return notes;
}

// A Constant node becomes an initializer, which has one doc string for the node's three.
std::string constant_notes(const NodeProto& node) {
  onnx::ValueInfoProto notes;
  const AttributeProto& value = node.attribute(0);
  add_notes(node, notes);
  notes.mutable_metadata_props()->MergeFrom(value.t().metadata_props());
  for (const std::string* more : {&value.doc_string(), &value.t().doc_string()}) {
    if (more->empty()) continue;
    notes.set_doc_string(notes.has_doc_string() ? notes.doc_string() + "\n" + *more : *more);
  }
  return notes.SerializeAsString();
}

// What all graphs of a model share.
class ModelReader {
 public:
  ModelReader(onnx::ModelProto& message, const FetchData& fetch) : fetch(fetch) {
    for (const auto& import : message.opset_import())
      opsets[plain_domain(import.domain())] = version_of(import);
    if (opsets.empty() && message.ir_version() < 3) opsets[""] = 1;
    for (auto& function : *message.mutable_functions()) {
      std::ranges::for_each(function.opset_import(), version_of);
      if (!functions_.try_emplace(key_of(function), &function).second) {
        refuse("the function '{}' is defined twice", function.name());
      }
      for (auto& fallback : *function.mutable_attribute_proto()) embed_data(fallback, fetch);
      for (auto& node : *function.mutable_node()) {
        for (auto& attribute : *node.mutable_attribute()) embed_data(attribute, fetch);
      }
    }
  }

  // Checks and counts a node. Returns whether it is deterministic, bodies aside.
  bool admit(const NodeProto& node, bool training_is_off) {
    if (node.op_type().empty()) refuse("it names no operator");
    if (node.domain().empty() && !opsets.contains("")) {
      refuse("the model imports no opset of the standard domain");
    }
    const int opset = opsets.try_emplace(node.domain(), 1).first->second;
    if (Function* function = find_function(node)) {
      summarize(*function, 0);
      count(nodes_, function->nodes + 1);
      return function->deterministic;
    }
    count(nodes_, 1);
    return verify_node(node, opset) && !draws_random_numbers(node, opset, training_is_off);
  }

  const FetchData& fetch;
  std::map<std::string, int> opsets;

 private:
  struct Function {
    const onnx::FunctionProto* message;
    enum : std::uint8_t { unseen, open, done } state = unseen;
    bool deterministic = true;
    std::int64_t nodes = 0;
  };

  static void count(std::int64_t& total, std::int64_t more) {
    total += more;
    if (total > kMaxNodes)
      refuse("the model passes the limit of {} nodes", std::to_string(kMaxNodes));
  }

  Function* find_function(const NodeProto& call) {
    if (functions_.empty()) return nullptr;
    const auto found = functions_.find(key_of(call));
    if (found == functions_.end()) return nullptr;
    // ONNX Runtime crashes on such a call.
    const onnx::FunctionProto& message = *found->second.message;
    if (call.input_size() > message.input_size() || call.output_size() > message.output_size())
      refuse("the function '{}' has fewer inputs or outputs than a call of it", message.name());
    return &found->second;
  }

  void summarize(Function& function, int depth) {
    if (function.state == Function::done) return;
    if (function.state == Function::open) {
      refuse("the function '{}' calls itself", function.message->name());
    }
    if (depth > kMaxNesting) throw too_deep();
    function.state = Function::open;
    std::map<std::string, int> versions = opsets;
    for (const auto& import : function.message->opset_import()) {
      versions[plain_domain(import.domain())] = static_cast<int>(import.version());
    }
    for_each_node(function.message->node(), [&](const NodeProto& node) {
      count(function.nodes, 1);
      if (Function* callee = find_function(node)) {
        summarize(*callee, depth + 1);
        count(function.nodes, callee->nodes);
        function.deterministic &= callee->deterministic;
        return;
      }
      const int opset = versions[plain_domain(node.domain())];
      function.deterministic &=
          verify_node(node, opset) && !draws_random_numbers(node, opset, false);
    });
    function.state = Function::done;
  }

  std::map<FunctionKey, Function> functions_;
  std::int64_t nodes_ = 0;
};

// The outer values that the bodies of one node read.
struct Captures {
  std::vector<ValueId> values;
  std::unordered_map<ValueId, std::size_t> positions;
};

class GraphReader {
 public:
  GraphReader(ModelReader& model, GraphReader* outer, Captures* captures)
      : model_(model), outer_(outer), captures_(captures), depth_(outer ? outer->depth_ + 1 : 0) {}

  tensor::Graph read(onnx::GraphProto& message) {
    if (depth_ > kMaxNesting) throw too_deep();
    graph_.name = message.name();
    names_.reserve(message.node_size() + message.initializer_size());
    for (auto& input : *message.mutable_input()) read_input(input);
    onnx::GraphProto extras;
    for (const auto& initializer : message.initializer()) read_initializer(initializer, extras);
    for (auto& sparse : *message.mutable_sparse_initializer()) read_sparse(sparse, message, extras);

    std::vector<NodeProto*> computing;
    for (auto& node : *message.mutable_node()) {
      at_node(node, [&] {
        if (!define_results(node)) computing.push_back(&node);
      });
    }
    for (auto& info : *message.mutable_value_info()) read_value_info(info);
    graph_.nodes.reserve(computing.size());
    for (NodeProto* node : computing) at_node(*node, [&] { read_node(*node); });
    for (auto& output : *message.mutable_output()) read_output(output);
    if (const auto position = sort_nodes(graph_)) {
      throw Error(describe(*computing[*position]), "the graph has a cycle through this node");
    }

    if (message.has_doc_string()) extras.set_doc_string(message.doc_string());
    *extras.mutable_metadata_props() = message.metadata_props();
    *extras.mutable_quantization_annotation() = message.quantization_annotation();
    graph_.extras = extras.SerializeAsString();
    return std::move(graph_);
  }

 private:
  template <typename Step>
  static void at_node(const NodeProto& node, const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      if (!error.place().empty()) throw;
      throw Error(describe(node), error.cause());
    }
  }

  // `name` must live as long as the message.
  ValueId define(const std::string& name) {
    if (name.empty()) refuse("an input or an initializer has no name");
    const ValueId id = graph_.add_value({.name = name});
    if (!names_.emplace(name, id).second) refuse("'{}' is defined twice", name);
    return id;
  }

  void set_data(ValueId id, Tensor data) {
    graph_[id].type = data.type();
    graph_[id].data = std::move(data);
  }

  [[nodiscard]] bool is_input(ValueId id) const { return index_of(id) < graph_.inputs.size(); }

  void read_input(const onnx::ValueInfoProto& input) {
    const ValueId id = define(input.name());
    graph_.inputs.push_back(id);
    const auto& type = graph_[id].type = decode_type(input.type(), input.name());
    if (outer_ == nullptr && type.element == ElementType::undefined && type.other.empty()) {
      refuse("the input '{}' has no type", input.name());
    }
    graph_[id].extras = input.SerializeAsString();
  }

  void read_initializer(const onnx::TensorProto& initializer, onnx::GraphProto& extras) {
    Tensor data = decode_tensor(initializer, model_.fetch);
    const auto found = names_.find(initializer.name());
    if (found != names_.end() && is_input(found->second) && !graph_[found->second].data) {
      if (outer_ == nullptr && graph_[found->second].type.element != data.element()) {
        refuse("the input '{}' and its initializer have different types", initializer.name());
      }
      graph_[found->second].data = std::move(data);
      if (has_notes(initializer)) {
        onnx::TensorProto& noted = *extras.add_initializer();
        noted.set_name(initializer.name());
        add_notes(initializer, noted);
      }
      return;
    }
    const ValueId id = define(initializer.name());
    set_data(id, std::move(data));
    graph_[id].extras = notes_of(initializer);
  }

  void read_sparse(onnx::SparseTensorProto& sparse, onnx::GraphProto& message,
                   onnx::GraphProto& extras) {
    embed_data(sparse, model_.fetch);
    const auto found = names_.find(sparse.values().name());
    if (found != names_.end() && is_input(found->second)) {
      *extras.add_sparse_initializer() = sparse;
      return;
    }
    NodeProto& node = *message.add_node();
    node.set_op_type("Constant");
    node.add_output(sparse.values().name());
    AttributeProto& value = *node.add_attribute();
    value.set_name("sparse_value");
    value.set_type(AttributeProto::SPARSE_TENSOR);
    value.set_doc_string(kWasInitializer);
    *value.mutable_sparse_tensor() = sparse;
  }

  // Returns whether the node was a constant, and so is done with.
  bool define_results(NodeProto& node) {
    if (node.domain() == "ai.onnx") node.clear_domain();
    for (auto& attribute : *node.mutable_attribute()) state_type(attribute);
    if (auto data = constant_of(node, model_.fetch)) {
      const ValueId id = define(node.output(0));
      set_data(id, std::move(*data));
      graph_[id].extras = constant_notes(node);
      return true;
    }
    for (const std::string& name : node.output()) {
      if (!name.empty()) define(name);
    }
    return false;
  }

  static bool names_sliced_size(const onnx::ValueInfoProto& info) {
    std::size_t axis = 0;
    for (const auto& size : info.type().tensor_type().shape().dim()) {
      if (size.has_dim_param() && size.dim_param() == sliced_size_name(info.name(), axis)) {
        return true;
      }
      ++axis;
    }
    return false;
  }

  void read_value_info(onnx::ValueInfoProto& info) {
    const auto found = names_.find(info.name());
    if (found == names_.end() || is_input(found->second)) return;
    tensor::Value& value = graph_[found->second];
    if (value.extras.empty()) value.extras = notes_of(info);
    if (value.data) return;
    if (names_sliced_size(info)) value.extras = info.SerializeAsString();
    drop_shapes(*info.mutable_type());
    value.type = decode_type(info.type(), info.name());
  }

  // kAbsent if no graph defines it.
  ValueId resolve(const std::string& name) {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    const ValueId outside = outer_ != nullptr ? outer_->resolve(name) : kAbsent;
    if (outside == kAbsent) return kAbsent;
    const auto [entry, added] = captures_->positions.emplace(outside, captures_->values.size());
    if (added) captures_->values.push_back(outside);
    outer_->extend_captures(graph_, *captures_);
    return graph_.captures[entry->second];
  }

  void extend_captures(tensor::Graph& body, const Captures& captures) const {
    while (body.captures.size() < captures.values.size()) {
      const tensor::Value& outside = graph_[captures.values[body.captures.size()]];
      body.captures.push_back(body.add_value({.name = outside.name, .type = outside.type}));
    }
  }

  [[nodiscard]] bool is_constant_false(const std::string& name) const {
    const auto found = names_.find(name);
    if (found == names_.end()) return outer_ != nullptr && outer_->is_constant_false(name);
    const auto& data = graph_[found->second].data;
    return data && !is_input(found->second) && data->bytes() == std::string_view("\0", 1);
  }

  void read_node(NodeProto& message) {
    tensor::Node node{.name = message.name()};
    node.op.type = message.op_type();
    node.op.domain = message.domain();
    node.op.overload = message.overload();
    const bool training_is_off = message.op_type() == "Dropout" && message.input_size() > 2 &&
                                 is_constant_false(message.input(2));
    node.op.deterministic = model_.admit(message, training_is_off);
    for (const std::string& name : message.input()) {
      node.inputs.push_back(name.empty() ? kAbsent : resolve(name));
      if (!name.empty() && node.inputs.back() == kAbsent) refuse("nothing defines '{}'", name);
    }
    for (const std::string& name : message.output()) {
      node.outputs.push_back(name.empty() ? kAbsent : names_.at(name));
    }
    node.extras = node_notes(message).SerializeAsString();
    read_attributes(message, node);
    graph_.nodes.push_back(std::move(node));
  }

  void read_attributes(NodeProto& message, tensor::Node& node) {
    Captures captures;
    std::vector<std::shared_ptr<tensor::Graph>> bodies;
    const auto read_body = [&](onnx::GraphProto& body) -> tensor::Body {
      return bodies.emplace_back(
          std::make_shared<tensor::Graph>(GraphReader(model_, this, &captures).read(body)));
    };
    for (auto& attribute : *message.mutable_attribute()) {
      if (!attribute.ref_attr_name().empty()) {
        refuse("the attribute '{}' refers to another outside a function", attribute.name());
      }
      tensor::AttributeValue value;
      if (attribute.type() == AttributeProto::GRAPH) {
        value = read_body(*attribute.mutable_g());
      } else if (attribute.type() == AttributeProto::GRAPHS) {
        auto& list = value.emplace<std::vector<tensor::Body>>();
        for (auto& body : *attribute.mutable_graphs()) list.push_back(read_body(body));
      } else {
        value = decode_attribute(attribute, model_.fetch);
      }
      node.op.attributes.push_back({attribute.name(), std::move(value)});
    }
    for (const auto& body : bodies) {
      extend_captures(*body, captures);
      for (const auto& inner : body->nodes) node.op.deterministic &= inner.op.deterministic;
    }
    node.op.captures = static_cast<int>(captures.values.size());
    node.inputs.insert(node.inputs.end(), captures.values.begin(), captures.values.end());
    check_bodies(node, bodies);
  }

  // Schemas say nothing of how many values a body takes and gives.
  void check_bodies(const tensor::Node& node,
                    std::span<const std::shared_ptr<tensor::Graph>> bodies) const {
    const std::size_t operands = node.inputs.size() - node.op.captures;
    const std::size_t results = node.outputs.size();
    for (const auto& body : bodies) {
      const std::pair has{body->inputs.size(), body->outputs.size()};
      auto needs = has;
      if (node.op.is_opaque("If")) needs = {0, results};
      if (node.op.is_opaque("Loop")) needs = {std::max<std::size_t>(operands, 2), results + 1};
      if (node.op.is_opaque("Scan") && model_.opsets.at("") >= 9) needs = {operands, results};
      const auto defaults = std::ranges::count_if(
          body->inputs, [&](ValueId input) { return (*body)[input].data.has_value(); });
      if (has == needs || std::pair(has.first - defaults, has.second) == needs) continue;
      throw Error("", fmt::format("its body has {} inputs and {} outputs, but needs {} and {}",
                                  has.first, has.second, needs.first, needs.second));
    }
  }

  void read_output(const onnx::ValueInfoProto& output) {
    const ValueId id = resolve(output.name());
    if (id == kAbsent) refuse("nothing defines the output '{}'", output.name());
    auto declared = decode_type(output.type(), output.name());
    if (graph_[id].type == tensor::TensorType{}) graph_[id].type.element = declared.element;
    graph_.outputs.push_back({output.name(), id, std::move(declared), output.SerializeAsString()});
  }

  ModelReader& model_;
  GraphReader* outer_;
  Captures* captures_;
  int depth_;
  tensor::Graph graph_;
  // Those that this graph defines itself.
  std::unordered_map<std::string_view, ValueId> names_;
};

}  // namespace

tensor::Model decode_model(onnx::ModelProto& message, const FetchData& fetch) {
  if (!message.has_graph()) refuse("it is not an ONNX model, or it is truncated: it has no graph");
  if (message.ir_version() < 1) refuse("it states no ir_version");
  if (message.opset_import().empty() && message.ir_version() >= 3) {
    refuse("it has no opset_import; it may be truncated");
  }
  ModelReader reader(message, fetch);
  tensor::Model model;
  model.graph = GraphReader(reader, nullptr, nullptr).read(*message.mutable_graph());
  model.ir_version = message.ir_version();
  const auto has_default = [&](ValueId input) { return model.graph[input].data.has_value(); };
  model.unlisted_initializers =
      message.graph().initializer_size() -
      static_cast<int>(std::ranges::count_if(model.graph.inputs, has_default));
  model.opsets = std::move(reader.opsets);
  message.clear_graph();
  // It may hold a second copy of the weights. A model that had it is never written.
  message.clear_training_info();
  model.extras = message.SerializeAsString();
  return model;
}

}  // namespace onnxsat::frontend::proto
