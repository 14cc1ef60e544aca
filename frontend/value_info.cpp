// The facts are the types of the model's normal form. A size is declared as a number, or by an
// input's name for it if all axes of that name are known to be equal, or else not at all.
//
// A true declaration can still do harm. Checkers and runtimes merge it with ONNX's inference, which
// is wrong for some operators: it may contradict the fact, or go on from it to a wrong size by
// which a runtime then shares buffers. So that inference is tried out first. A name that it spreads
// to another size is given up, and so are all shapes if it finds a new error or a new doubtful
// number.

#include "frontend/value_info.h"

#include <fmt/format.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "frontend/normalize.h"
#include "frontend/proto/messages.h"
#include "tensor/bodies.h"

namespace onnxsat::frontend {
namespace {

// ONNX's inference reads sizes, axes and scales, never weights.
constexpr std::int64_t kMostElementsShown = 1024;

// Calls `visit(value, label)` for each tensor that a node computes, in bodies too.
// The labels differ from each other, as names need not, and are the same on every walk.
template <typename Visit>
void walk_results(tensor::Graph& graph, int& count, const Visit& visit) {
  for (tensor::Node& node : graph.nodes) {
    for_each_body(node.op, [&](tensor::Body& body) {
      tensor::Graph copy = *body;
      walk_results(copy, count, visit);
      body = std::make_shared<const tensor::Graph>(std::move(copy));
    });
    for (const tensor::ValueId id : node.outputs) {
      if (id != tensor::kAbsent) visit(graph[id], fmt::format("onnxsat#{}", count++));
    }
  }
}

template <typename Visit>
tensor::Model with_each_result(tensor::Model model, const Visit& visit) {
  int count = 0;
  walk_results(model.graph, count, visit);
  return model;
}

struct CertainTypes {
  // By label.
  std::unordered_map<std::string, tensor::TensorType> types;
  // The names of the inputs' dimensions that stand for one size each.
  std::map<std::string, tensor::Term> names;
  bool with_shapes = true;

  // Outer graphs come first, since what a body learns of its captures holds only within it.
  void add_types(const tensor::Graph& normal) {
    for (const tensor::Value& value : normal.values) types.emplace(value.name, value.type);
    for (const tensor::Node& node : normal.nodes)
      for_each_body(node.op, [&](const tensor::Body& body) { add_types(*body); });
  }

  void add_names(const tensor::Graph& declared, const tensor::Graph& normal) {
    std::set<std::string> ambiguous;
    for (const auto [input, known] : std::views::zip(declared.inputs, normal.inputs)) {
      const tensor::Shape symbols = declared[input].type.shape.value_or(tensor::Shape());
      const tensor::Shape sizes = normal[known].type.shape.value_or(tensor::Shape());
      for (const auto [symbol, size] : std::views::zip(symbols, sizes)) {
        if (symbol.kind() != tensor::TermKind::symbol || symbol.name().starts_with('?')) continue;
        if (names.emplace(symbol.name(), size).first->second != size)
          ambiguous.insert(symbol.name());
      }
    }
    for (const std::string& name : ambiguous) names.erase(name);
  }

  [[nodiscard]] tensor::Term spelled(tensor::Term size) const {
    if (size.as_integer()) return size;
    const auto named = std::ranges::find(names, size, [](const auto& name) { return name.second; });
    return tensor::dimension(named != names.end() ? named->first : "?");
  }

  void declare(const std::string& label, tensor::Value& value) const {
    const auto found = types.find(label);
    auto info = proto::unpack<onnx::ValueInfoProto>(value.extras);
    if (found == types.end() || info.has_type()) return;
    tensor::TensorType type = found->second;
    if (!with_shapes) type.shape.reset();
    if (type.shape) {
      for (tensor::Term& size : *type.shape) size = spelled(size);
    }
    *info.mutable_type() = proto::encode_type(type);
    if (info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) return;
    if (!type.other.empty()) proto::drop_shapes(*info.mutable_type());
    info.mutable_type()->set_denotation(std::string(proto::kIsDerived));
    value.extras = info.SerializeAsString();
  }

  [[nodiscard]] tensor::Model declared_in(const tensor::Model& model) const {
    return with_each_result(
        model, [&](tensor::Value& value, const std::string& label) { declare(label, value); });
  }
};

CertainTypes certain_types(const tensor::Model& labelled, const tensor::Terms& assumed) {
  const tensor::Graph normal = normalize(labelled, {.assumed = assumed});
  CertainTypes facts;
  facts.add_types(normal);
  facts.add_names(labelled.graph, normal);
  return facts;
}

void gather_value_info(const onnx::GraphProto& graph, onnx::GraphProto& all) {
  all.mutable_value_info()->MergeFrom(graph.value_info());
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) gather_value_info(attribute.g(), all);
    }
  }
}

// A serialized graph with the `value_info` of all graphs, and any errors as its doc string.
std::string infer_strictly(const tensor::Model& model) {
  onnx::ModelProto message;
  proto::encode_model(model, message, [](const tensor::Tensor& data, auto& stored, bool apart) {
    if (data.count() <= kMostElementsShown) return proto::store_inline(data, stored, apart);
    stored.set_data_location(onnx::TensorProto::EXTERNAL);
  });
  onnx::GraphProto all;
  try {
    onnx::shape_inference::InferShapes(message, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(true, 1, true));
  } catch (const std::exception& failure) {
    all.set_doc_string(failure.what());
  }
  gather_value_info(message.graph(), all);
  return all.SerializeAsString();
}

// What ONNX's inference makes of a labelled model, beyond the facts.
struct OnnxBeliefs {
  std::string errors;
  // Each as a label, an axis and a number.
  std::set<std::tuple<std::string, int, std::int64_t>> doubtful_numbers;
  std::set<std::string> misused_names;

  void add(const onnx::ValueInfoProto& info, const CertainTypes& facts) {
    const auto found = facts.types.find(info.name());
    if (found == facts.types.end()) return;
    const auto& certain = found->second.shape;
    const auto& believed = info.type().tensor_type().shape();
    for (int axis = 0; axis < believed.dim_size(); ++axis) {
      const auto is_certain = [&](tensor::Term size) {
        return certain && std::ssize(*certain) == believed.dim_size() && (*certain)[axis] == size;
      };
      const auto& size = believed.dim(axis);
      if (size.has_dim_value() && !is_certain(size.dim_value()))
        doubtful_numbers.emplace(info.name(), axis, size.dim_value());
      const auto name = facts.names.find(size.dim_param());
      if (name != facts.names.end() && !is_certain(name->second)) misused_names.insert(name->first);
    }
  }
};

std::optional<OnnxBeliefs> beliefs_about(const tensor::Model& labelled, const CertainTypes& facts,
                                         const Shield& shield) {
  const auto answer = shield([&] { return infer_strictly(labelled); });
  if (!answer) return std::nullopt;
  const auto inferred = proto::unpack<onnx::GraphProto>(*answer);
  OnnxBeliefs beliefs{inferred.doc_string()};
  for (const auto& info : inferred.value_info()) beliefs.add(info, facts);
  return beliefs;
}

// Gives up the names that ONNX misuses, and says whether what remains of the facts does no harm.
bool try_out(CertainTypes& facts, const tensor::Model& labelled, const Shield& shield) {
  const auto after = beliefs_about(facts.declared_in(labelled), facts, shield);
  if (!after) return false;
  if (!after->misused_names.empty()) {
    for (const std::string& name : after->misused_names) facts.names.erase(name);
    return try_out(facts, labelled, shield);
  }
  if (after->errors.empty() && after->doubtful_numbers.empty()) return true;
  const auto before = beliefs_about(labelled, facts, shield);
  return before && (after->errors.empty() || after->errors == before->errors) &&
         std::ranges::includes(before->doubtful_numbers, after->doubtful_numbers);
}

}  // namespace

std::optional<tensor::Model> with_value_info(const tensor::Model& model,
                                             const tensor::Terms& assumed, const Shield& shield) {
  const tensor::Model labelled = with_each_result(
      model, [](tensor::Value& value, const std::string& label) { value.name = label; });
  CertainTypes facts = certain_types(labelled, assumed);
  for (const bool with_shapes : {true, false}) {
    facts.with_shapes = with_shapes;
    if (try_out(facts, labelled, shield)) return facts.declared_in(model);
  }
  return std::nullopt;
}

}  // namespace onnxsat::frontend
