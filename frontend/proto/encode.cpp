// From a Model to a ModelProto. Most of the work is naming. In each graph, inputs choose first,
// then outputs, then the values that have a wish; the rest get new names. A name is free unless
// this graph or one around it uses it, so sibling bodies may share names.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "frontend/proto/messages.h"
#include "frontend/proto/summands.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/bodies.h"

namespace onnxsat::frontend::proto {
namespace {

using onnx::AttributeProto;
using tensor::Graph;
using tensor::kAbsent;
using tensor::ValueId;

// Hands out the names of one scope.
class Names {
 public:
  explicit Names(const Names* outer = nullptr) : outer_(outer) {}

  [[nodiscard]] bool is_taken(const std::string& name) const {
    return taken_.contains(name) || (outer_ != nullptr && outer_->is_taken(name));
  }

  bool claim(const std::string& name) {
    if (name.empty() || (outer_ != nullptr && outer_->is_taken(name))) return false;
    return taken_.insert(name).second;
  }

  std::string invent(const std::string& stem, const std::unordered_set<std::string>& avoided = {}) {
    for (int& serial = serials_[stem];;) {
      std::string name = fmt::format("{}_{}", stem, ++serial);
      if (!avoided.contains(name) && claim(name)) return name;
    }
  }

 private:
  const Names* outer_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> serials_;
};

void collect_body_wishes(const Graph& graph, std::unordered_set<std::string>& wishes) {
  for (const auto& node : graph.nodes) {
    for (const auto& attribute : node.op.attributes) {
      for (const auto& body : bodies_in(attribute)) {
        for (const auto& value : body->values) wishes.insert(value.name);
        collect_body_wishes(*body, wishes);
      }
    }
  }
}

// What all graphs of a model share.
struct ModelWriter {
  const StoreData& store;
  // Of the standard domain; 0 if the model does not import it.
  int opset;
  std::unordered_set<std::string> body_wishes;
  // Before IR version 4, every initializer had to be an input.
  bool has_constants = false;
};

class GraphWriter {
 public:
  GraphWriter(ModelWriter& model, const Graph& graph, const Names* outer)
      : model_(model),
        graph_(graph),
        is_body_(outer != nullptr),
        scope_(outer),
        roles_(graph.values.size(), Role::unused),
        names_(graph.values.size()) {}

  void write(std::span<const std::string> captured, onnx::GraphProto& message) {
    find_roles();
    if (captured.size() != graph_.captures.size()) {
      throw Error("", "a body and its node disagree on what is captured");
    }
    for (std::size_t i = 0; i < captured.size(); ++i) name_of(graph_.captures[i]) = captured[i];
    name_inputs();
    const std::vector<std::string> output_names = name_outputs();
    name_the_rest();

    message.MergeFrom(unpack<onnx::GraphProto>(graph_.extras));
    message.set_name(graph_.name.empty() ? "graph" : graph_.name);
    drop_stale_references(message);
    for (const ValueId input : graph_.inputs) {
      declare(name_of(input), graph_[input].type, graph_[input].extras, is_body_,
              *message.add_input());
    }
    write_initializers(message);
    write_nodes(message);
    write_outputs(output_names, message);
  }

 private:
  enum class Role : std::uint8_t { unused, input, capture, computed, constant };

  std::string& name_of(ValueId id) { return names_[index_of(id)]; }
  Role& role_of(ValueId id) { return roles_[index_of(id)]; }

  void find_roles() {
    for (const ValueId id : graph_.inputs) role_of(id) = Role::input;
    for (const ValueId id : graph_.captures) role_of(id) = Role::capture;
    const auto use = [&](ValueId id) {
      if (id == kAbsent || role_of(id) != Role::unused) return;
      if (!graph_[id].data) {
        throw Error(
            "", fmt::format("'{}' is used before it is computed", io::printable(graph_[id].name)));
      }
      role_of(id) = Role::constant;
    };
    for (const auto& node : graph_.nodes) {
      std::ranges::for_each(node.inputs, use);
      for (const ValueId id : node.outputs) {
        if (id != kAbsent) role_of(id) = Role::computed;
      }
    }
    for (const auto& output : graph_.outputs) use(output.value);
  }

  // The wish if it is free. In the main graph's interface, it has to be.
  std::string interface_name(const std::string& wish, const std::string& stem) {
    if (scope_.claim(wish)) return wish;
    if (!is_body_ && !wish.empty()) {
      throw Error("", fmt::format("two inputs or outputs are named '{}'", io::printable(wish)));
    }
    return scope_.invent(wish.empty() ? stem : wish, model_.body_wishes);
  }

  void name_inputs() {
    for (const ValueId id : graph_.inputs) name_of(id) = interface_name(graph_[id].name, "input");
  }

  // An output whose name is not its value's will get an Identity.
  std::vector<std::string> name_outputs() {
    std::vector<std::string> names;
    std::unordered_map<std::string_view, ValueId> listed;
    for (const auto& output : graph_.outputs) {
      const Role role = role_of(output.value);
      std::string& own_name = name_of(output.value);
      const auto [first, is_new] = listed.emplace(output.name, output.value);
      const bool repeated = !is_new && first->second == output.value && !output.name.empty();
      const bool passed_on = role == Role::input && graph_[output.value].name == output.name;
      if (passed_on && (is_new || !is_body_)) {
        names.push_back(own_name);
      } else if (repeated && !is_body_) {
        names.push_back(output.name);
      } else {
        names.push_back(interface_name(output.name, "output"));
        const bool can_bear_it = role == Role::computed || (role == Role::constant && !is_body_);
        if (can_bear_it && own_name.empty()) own_name = names.back();
      }
    }
    return names;
  }

  void name_the_rest() {
    const auto needs_name = [&](std::size_t i) {
      return roles_[i] != Role::unused && names_[i].empty();
    };
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (needs_name(i) && scope_.claim(graph_.values[i].name)) names_[i] = graph_.values[i].name;
    }
    const auto invent = [&](std::size_t i, const std::string& stem) {
      const std::string& wish = graph_.values[i].name;
      if (needs_name(i)) names_[i] = scope_.invent(wish.empty() ? stem : wish, model_.body_wishes);
    };
    for (const auto& node : graph_.nodes) {
      for (const ValueId id : node.outputs) {
        if (id != kAbsent) invent(index_of(id), node.op.type);
      }
    }
    for (std::size_t i = 0; i < names_.size(); ++i) invent(i, "constant");
  }

  void drop_stale_references(onnx::GraphProto& message) const {
    const auto erase_if = [](auto& list, const auto& is_stale) {
      list.erase(std::remove_if(list.begin(), list.end(), is_stale), list.end());
    };
    erase_if(*message.mutable_quantization_annotation(), [&](const onnx::TensorAnnotation& note) {
      return !scope_.is_taken(note.tensor_name()) ||
             std::ranges::any_of(note.quant_parameter_tensor_names(), [&](const auto& entry) {
               return !scope_.is_taken(entry.value());
             });
    });
    erase_if(*message.mutable_sparse_initializer(), [&](const onnx::SparseTensorProto& fallback) {
      return std::ranges::none_of(graph_.inputs, [&](ValueId id) {
        return names_[index_of(id)] == fallback.values().name();
      });
    });
  }

  // The declaration that was read is kept to the letter, unless the type is another now.
  static void declare(const std::string& name, const tensor::TensorType& type,
                      const std::string& extras, bool keep, onnx::ValueInfoProto& message) {
    message = unpack<onnx::ValueInfoProto>(extras);
    message.set_name(name);
    if (keep && message.has_type()) return;
    const onnx::TypeProto wanted = encode_type(type);
    const onnx::TypeProto declared = encode_type(decode_type(message.type(), name));
    if (wanted.SerializeAsString() != declared.SerializeAsString())
      *message.mutable_type() = wanted;
  }

  void write_initializers(onnx::GraphProto& message) {
    std::unordered_map<std::string, onnx::TensorProto> noted;
    for (const auto& notes : message.initializer()) noted.emplace(notes.name(), notes);
    message.clear_initializer();
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      const tensor::Value& value = graph_.values[i];
      const bool is_constant = roles_[i] == Role::constant;
      if (!value.data || (!is_constant && roles_[i] != Role::input)) continue;
      onnx::TensorProto& initializer = *message.add_initializer();
      initializer.set_name(names_[i]);
      if (is_constant && !value.extras.empty()) {
        const auto notes = unpack<onnx::ValueInfoProto>(value.extras);
        if (notes.has_doc_string()) initializer.set_doc_string(notes.doc_string());
        *initializer.mutable_metadata_props() = notes.metadata_props();
      }
      if (const auto notes = noted.find(names_[i]); notes != noted.end())
        initializer.MergeFrom(notes->second);
      encode_tensor(*value.data, initializer, model_.store, !is_body_);
      model_.has_constants |= is_constant;
    }
  }

  void write_nodes(onnx::GraphProto& message) {
    summands_ = summands_to_declare(graph_);
    find_names_of_summed_sizes();
    Names node_names;
    std::vector<bool> granted;
    granted.reserve(graph_.nodes.size());
    for (const auto& node : graph_.nodes) granted.push_back(node_names.claim(node.name));
    std::vector<bool> is_output(graph_.values.size());
    for (const auto& output : graph_.outputs) is_output[index_of(output.value)] = true;

    for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
      const tensor::Node& node = graph_.nodes[i];
      onnx::NodeProto& written = *message.add_node();
      write_node(node, written);
      if (!node.name.empty())
        written.set_name(granted[i] ? node.name : node_names.invent(node.name));
      if (restore_sparse_initializer(message)) continue;
      for (const ValueId id : node.outputs) {
        if (id != kAbsent && !is_output[index_of(id)]) write_value_info(node, id, message);
      }
    }
  }

  void write_node(const tensor::Node& node, onnx::NodeProto& message) {
    const tensor::Op& op = node.op;
    if (op.definition != nullptr) {
      throw Error("", fmt::format("a {} node is in normal form, and has to be lowered", op.type));
    }
    if (!node.extras.empty()) message = unpack<onnx::NodeProto>(node.extras);
    google::protobuf::RepeatedPtrField<AttributeProto> noted;
    if (!message.attribute().empty()) noted.Swap(message.mutable_attribute());
    message.set_op_type(op.type);
    if (!op.domain.empty()) message.set_domain(op.domain);
    if (!op.overload.empty()) message.set_overload(op.overload);
    const auto spell = [&](ValueId id) { return id == kAbsent ? std::string() : name_of(id); };
    const std::size_t operands = node.inputs.size() - op.captures;
    std::vector<std::string> captured;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      i < operands ? message.add_input(spell(node.inputs[i]))
                   : captured.push_back(spell(node.inputs[i]));
    }
    for (const ValueId id : node.outputs) message.add_output(spell(id));
    for (const auto& attribute : op.attributes) {
      AttributeProto& written = *message.add_attribute();
      encode_attribute(attribute, written, model_.store);
      for (const AttributeProto& notes : noted) {
        if (notes.name() == attribute.name && notes.has_t() == written.has_t())
          written.MergeFrom(notes);
      }
      const bool is_list = std::holds_alternative<std::vector<tensor::Body>>(attribute.value);
      if (is_list) written.set_type(AttributeProto::GRAPHS);
      for (const auto& body : bodies_in(attribute)) {
        if (!is_list) written.set_type(AttributeProto::GRAPH);
        GraphWriter(model_, *body, &scope_)
            .write(captured, is_list ? *written.add_graphs() : *written.mutable_g());
      }
    }
  }

  // Turns the last node back into the sparse initializer that it was read from, if it was.
  static bool restore_sparse_initializer(onnx::GraphProto& message) {
    const onnx::NodeProto& node = *message.node().rbegin();
    if (node.attribute_size() != 1 || node.output_size() != 1 ||
        node.attribute(0).doc_string() != kWasInitializer) {
      return false;
    }
    auto& sparse = *message.add_sparse_initializer() = node.attribute(0).sparse_tensor();
    sparse.mutable_values()->set_name(node.output(0));
    message.mutable_node()->RemoveLast();
    return true;
  }

  // In opset 10, ONNX infers that a Slice keeps a named size, and ONNX Runtime then reuses a
  // buffer of the wrong size. A declared name overrides that. Empty where there is no need.
  onnx::TensorShapeProto rename_sliced_sizes(const tensor::Node& producer, ValueId id) {
    if (model_.opset != 10 || !producer.op.is_opaque("Slice")) return {};
    const auto& before = graph_[producer.inputs[0]].type.shape;
    const auto& after = graph_[id].type.shape;
    const auto noted = unpack<onnx::ValueInfoProto>(graph_[id].extras);
    std::vector<bool> changes;
    if (before && after) {
      for (const auto& [from, to] : std::views::zip(*before, *after)) {
        changes.push_back(!from.as_integer() && from != to);
      }
    } else {
      for (const auto& size : noted.type().tensor_type().shape().dim()) {
        changes.push_back(size.has_dim_param());
      }
    }
    onnx::TensorShapeProto shape;
    if (!std::ranges::contains(changes, true)) return shape;
    for (std::size_t axis = 0; axis < changes.size(); ++axis) {
      auto& size = *shape.add_dim();
      if (changes[axis]) size.set_dim_param(sliced_size_name(name_of(id), axis));
    }
    return shape;
  }

  void find_names_of_summed_sizes() {
    for (const ValueId id : summands_) {
      const auto noted = unpack<onnx::ValueInfoProto>(graph_[id].extras);
      if (noted.type().denotation() != kIsDerived) continue;
      const auto& derived = noted.type().tensor_type().shape().dim();
      for (const auto& [size, dim] : std::views::zip(graph_[id].type.shape.value(), derived)) {
        if (dim.has_dim_param()) summed_size_names_.emplace(size, dim.dim_param());
      }
    }
  }

  // Equal sizes get equal names. Empty for a value whose sizes no runtime needs.
  onnx::TensorShapeProto name_summed_sizes(ValueId id) {
    onnx::TensorShapeProto shape;
    if (!summands_.contains(id)) return shape;
    for (const tensor::Term size : graph_[id].type.shape.value()) {
      // ONNX may infer another number for a side after such a pool, and calls that invalid.
      const bool may_clash = has_ceiling_pool_ && shape.dim_size() >= 2;
      if (const auto number = size.as_integer(); number && !may_clash) {
        shape.add_dim()->set_dim_value(*number);
      } else if (summed_size_names_.contains(size)) {
        shape.add_dim()->set_dim_param(summed_size_names_.at(size));
      } else {
        shape.add_dim()->set_dim_param(fmt::format("size_{:x}", size.hash()));
      }
    }
    return shape;
  }

  // The sizes that `needed` states take the place of the derived ones.
  static onnx::TypeProto overlaid(onnx::TypeProto derived, const onnx::TensorShapeProto& needed) {
    derived.clear_denotation();
    if (needed.dim().empty()) return derived;
    auto& shape = *derived.mutable_tensor_type()->mutable_shape();
    if (shape.dim_size() != needed.dim_size()) shape = needed;
    for (int axis = 0; axis < needed.dim_size(); ++axis) {
      if (needed.dim(axis).has_dim_param()) *shape.mutable_dim(axis) = needed.dim(axis);
    }
    return derived;
  }

  // Unless its type is derived, only what a reader cannot infer: notes, some sizes, and the types
  // that an unknown operator gives.
  void write_value_info(const tensor::Node& producer, ValueId id, onnx::GraphProto& message) {
    const tensor::Value& value = graph_[id];
    onnx::TensorShapeProto shape = rename_sliced_sizes(producer, id);
    if (shape.dim().empty()) shape = name_summed_sizes(id);
    const bool is_inferred =
        producer.op.domain.empty() && producer.op.deterministic && shape.dim().empty();
    if (value.extras.empty() && is_inferred) return;
    auto info = unpack<onnx::ValueInfoProto>(value.extras);
    onnx::TypeProto type = encode_type(value.type);
    if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET && value.extras.empty()) return;
    drop_shapes(type);
    if (!shape.dim().empty()) *type.mutable_tensor_type()->mutable_shape() = shape;
    if (info.type().denotation() == kIsDerived) type = overlaid(info.type(), shape);
    info.set_name(name_of(id));
    info.clear_type();
    if (type.value_case() != onnx::TypeProto::VALUE_NOT_SET) *info.mutable_type() = type;
    *message.add_value_info() = std::move(info);
  }

  void write_outputs(std::span<const std::string> names, onnx::GraphProto& message) {
    std::unordered_set<std::string_view> copied;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const tensor::Output& output = graph_.outputs[i];
      if (names[i] != name_of(output.value) && copied.insert(names[i]).second) {
        onnx::NodeProto& copy = *message.add_node();
        copy.set_op_type("Identity");
        copy.add_input(name_of(output.value));
        copy.add_output(names[i]);
      }
      const bool undeclared = output.extras.empty() && output.declared == tensor::TensorType{};
      declare(names[i], undeclared ? graph_[output.value].type : output.declared, output.extras,
              false, *message.add_output());
    }
  }

  ModelWriter& model_;
  const Graph& graph_;
  bool is_body_;
  std::unordered_set<ValueId> summands_;
  std::unordered_map<tensor::Term, std::string> summed_size_names_;
  bool has_ceiling_pool_ = has_ceiling_pool(graph_);
  Names scope_;
  std::vector<Role> roles_;
  std::vector<std::string> names_;
};

// Imports each domain that a node uses, and finds the functions that nothing calls.
void settle_dependencies(std::map<std::string, int>& opsets, onnx::ModelProto& message,
                         IdleFunctions idle) {
  std::map<FunctionKey, const onnx::FunctionProto*> uncalled;
  for (const auto& function : message.functions()) uncalled.emplace(key_of(function), &function);
  std::vector<const Nodes*> pending{&message.graph().node()};
  const auto visit = [&](const onnx::NodeProto& node) {
    const std::string domain = plain_domain(node.domain());
    if (!opsets.contains(domain)) opsets[domain] = domain.empty() ? newest_opset() : 1;
    if (uncalled.empty()) return;
    const auto callee = uncalled.extract(key_of(node));
    if (!callee) return;
    pending.push_back(&callee.mapped()->node());
    for (const auto& fallback : callee.mapped()->attribute_proto()) {
      if (fallback.has_g()) pending.push_back(&fallback.g().node());
    }
    for (const auto& import : callee.mapped()->opset_import()) {
      opsets.try_emplace(plain_domain(import.domain()), static_cast<int>(import.version()));
    }
  };
  while (!pending.empty()) {
    const Nodes* nodes = pending.back();
    pending.pop_back();
    for_each_node(*nodes, visit);
  }
  if (idle == IdleFunctions::keep) return;
  auto& functions = *message.mutable_functions();
  functions.erase(
      std::remove_if(functions.begin(), functions.end(),
                     [&](const auto& entry) { return uncalled.contains(key_of(entry)); }),
      functions.end());
}

// A function keeps its own opset, in which its operators must be the same as in the model's.
void check_functions(const onnx::ModelProto& message, int opset) {
  for (const auto& function : message.functions()) {
    for (const auto& import : function.opset_import()) {
      if (!plain_domain(import.domain()).empty()) continue;
      for_each_node(function.node(), [&](const onnx::NodeProto& node) {
        const int own = since_version(node.op_type(), static_cast<int>(import.version()));
        if (!plain_domain(node.domain()).empty() || own == since_version(node.op_type(), opset))
          return;
        throw Error(
            "", fmt::format("{} in the function '{}' cannot be written in opset {}",
                            io::printable(node.op_type()), io::printable(function.name()), opset));
      });
    }
  }
}

// The IR version of the ONNX release that brought the opset.
std::int64_t ir_version_for(int opset) {
  constexpr std::array kFirstOpsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + std::ranges::count_if(kFirstOpsets, [&](int first) { return first <= opset; });
}

}  // namespace

void encode_model(const tensor::Model& model, onnx::ModelProto& message, const StoreData& store,
                  IdleFunctions idle) {
  if (!message.ParseFromString(model.extras)) message.Clear();
  message.clear_graph();
  const auto imported = model.opsets.find("");
  ModelWriter writer{store, imported == model.opsets.end() ? 0 : imported->second};
  collect_body_wishes(model.graph, writer.body_wishes);
  GraphWriter(writer, model.graph, nullptr).write({}, *message.mutable_graph());

  auto opsets = model.opsets;
  settle_dependencies(opsets, message, idle);
  if (opsets.empty()) opsets[""] = newest_opset();
  std::int64_t ir_version = std::max<std::int64_t>(model.ir_version, writer.has_constants ? 4 : 3);
  if (const auto standard = opsets.find(""); standard != opsets.end()) {
    const bool as_read = std::ranges::any_of(message.opset_import(), [&](const auto& import) {
      return plain_domain(import.domain()).empty() && import.version() == standard->second;
    });
    if (!as_read) {
      check_functions(message, standard->second);
      ir_version = std::max(ir_version, ir_version_for(standard->second));
    }
  }
  message.set_ir_version(ir_version);
  message.clear_opset_import();
  for (const auto& [domain, version] : opsets) {
    auto& import = *message.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
}

}  // namespace onnxsat::frontend::proto
