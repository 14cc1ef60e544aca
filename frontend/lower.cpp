// One pass over the nodes, in order. First the Slices that ONNX spells as one node are grouped;
// then each modelled node or group is spelled, and each opaque node is copied or converted.
// can_express() spells a lone node in the same way, so that the two cannot disagree.

#include "frontend/lower.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "frontend/normal/spell.h"
#include "frontend/schema.h"
#include "frontend/written_form.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/operator.h"

namespace onnxsat::frontend {
namespace {

using tensor::Graph;
using tensor::kAbsent;
using tensor::kNoProducer;
using tensor::Node;
using tensor::Term;
using tensor::Terms;
using tensor::ValueId;
using Group = std::vector<const Node*>;

// A constant that has no operands, and that its opset cannot compute.
bool must_be_stored(const tensor::Op& op, int opset) {
  const bool lacks_operator = op.is("Table") || op.is("Sizes") || (op.is("Range") && opset < 11);
  return lacks_operator && sizes_needed(op).empty();
}

Graph without_nodes(const Graph& graph) {
  return {graph.name,     graph.values,  {}, graph.inputs,
          graph.captures, graph.outputs, 0,  graph.extras};
}

class Lowering {
 public:
  Lowering(const Graph& graph, int origin_opset, const Dialect& dialect)
      : graph_(graph),
        origin_opset_(origin_opset),
        out_(without_nodes(graph), dialect),
        stored_(stored_values(graph)),
        producers_(producers(graph)),
        readers_(consumers(graph)),
        is_output_(graph.values.size()),
        done_(graph.nodes.size()) {
    for (const tensor::Output& output : graph.outputs) is_output_[index_of(output.value)] = true;
  }

  Graph run() && {
    if (out_.allows("Split")) find_partitions();
    for (const Node& node : graph_.nodes) {
      if (!done_[position_of(node)]) lower_node(node);
      if (!out_.problem.empty()) {
        const std::string place =
            node.name.empty() ? "" : fmt::format("node '{}'", io::printable(node.name));
        throw Error(place,
                    fmt::format("{} cannot be written in opset {}: {}", io::printable(node.op.type),
                                out_.opset(), io::printable(out_.problem)));
      }
    }
    share_equal_constants();
    return std::move(out_).finish();
  }

 private:
  [[nodiscard]] std::size_t position_of(const Node& node) const {
    return static_cast<std::size_t>(&node - graph_.nodes.data());
  }

  // Null unless one node alone reads the result.
  [[nodiscard]] const Node* only_reader(const Node& node) const {
    const std::size_t result = index_of(node.outputs[0]);
    if (is_output_[result] || readers_[result].size() != 1) return nullptr;
    return &graph_.nodes[readers_[result][0]];
  }

  void lower_node(const Node& node) {
    if (node.op.is("Slice")) return lower_slice(node);
    if (is_unwritten_bias(node)) return;
    if (node.op.definition == nullptr) {
      lower_opaque(node);
    } else if (must_be_stored(node.op, out_.opset())) {
      out_.graph[node.outputs[0]].data = compute(node.op, {});
      if (!out_.graph[node.outputs[0]].data) out_.refuse("its elements cannot be computed");
    } else {
      Node copy = node;
      if (drops_bias(node)) copy.inputs.pop_back();
      spell(out_, copy);
    }
    offer_sizes(node);
  }

  void offer_sizes(const Node& node) {
    for (const ValueId output : node.outputs) out_.offer_sizes(output);
  }

  void share_equal_constants() {
    std::vector<ValueId> first(stored_.size(), kAbsent);
    for (Node& node : out_.graph.nodes) {
      for (ValueId& input : node.inputs) {
        if (index_of(input) >= stored_.size() || !stored_[index_of(input)]) continue;
        ValueId& shared = first[index_of(input)];
        if (shared == kAbsent) shared = out_.first_equal(input);
        input = shared;
      }
    }
  }

  // Biases

  [[nodiscard]] bool is_zeros(ValueId id) const {
    const std::uint32_t producer = producers_[index_of(id)];
    if (producer != kNoProducer && graph_.nodes[producer].op.is("Expand")) {
      id = graph_.nodes[producer].inputs[0];
    }
    if (!stored_[index_of(id)]) return false;
    const auto value = graph_[id].data.value().uniform_value();
    return value && tensor::to_double(*value) == 0;
  }

  [[nodiscard]] bool drops_bias(const Node& node) const {
    const tensor::Operator* definition = node.op.definition;
    if (definition == nullptr || !definition->zero_bias) return false;
    if (node.inputs.size() != definition->operands.size()) return false;
    if (node.op.is("Gemm") && out_.opset() < 11) return false;
    // Some of ONNX Runtime's fusions need it, so one that the model had stays.
    if (node.op.is("LayerNormalization") && !graph_[node.inputs.back()].name.empty()) return false;
    return is_zeros(node.inputs.back());
  }

  [[nodiscard]] bool is_unwritten_bias(const Node& node) const {
    if (!node.op.is("Expand")) return false;
    const ValueId result = node.outputs[0];
    if (is_output_[index_of(result)]) return false;
    return std::ranges::all_of(readers_[index_of(result)], [&](std::uint32_t position) {
      const Node& reader = graph_.nodes[position];
      return std::ranges::count(reader.inputs, result) == 1 && reader.inputs.back() == result &&
             drops_bias(reader);
    });
  }

  // Slices

  [[nodiscard]] const Node* gathering_reshape(const Node& slice) const {
    const Node* reader = only_reader(slice);
    if (reader == nullptr || !reader->op.is("Reshape")) return nullptr;
    return can_be_gather(out_, slice, *reader) ? reader : nullptr;
  }

  void find_partition(const Group& siblings) {
    const Node& any = *siblings.front();
    const auto axis = static_cast<std::size_t>(any.op.integer("axis"));
    const Term size = graph_[any.inputs[0]].type.shape.value().at(axis);
    std::unordered_map<Term, Group> by_start;
    for (const Node* slice : siblings) by_start[slice->op.term("start")].push_back(slice);
    Group parts;
    Term end = 0;
    for (auto next = by_start.find(end); next != by_start.end(); next = by_start.find(end)) {
      // Of two that start alike, the one that an exporter's Split had is the better guess.
      const auto from_split = std::ranges::find(next->second, "Split", &Node::spelling);
      parts.push_back(from_split != next->second.end() ? *from_split : next->second.front());
      end = end + parts.back()->op.term("count");
      by_start.erase(next);
    }
    // The equal parts of a dynamic size cover it wherever their Split was valid.
    const Term each = floor_div(size, std::max<std::int64_t>(std::ssize(parts), 1));
    const auto is_equal_part = [&](const Node* part) {
      return part->spelling == "Split" && part->op.term("count") == each;
    };
    const bool were_even = out_.opset() < 18 && origin_opset_ < 18 && !size.as_integer() &&
                           std::ranges::all_of(parts, is_equal_part);
    if (parts.size() < 2 || (end != size && !were_even)) return;
    for (const Node* part : parts) partition_of_[part] = partitions_.size();
    partitions_.push_back(std::move(parts));
  }

  void find_partitions() {
    std::map<std::pair<ValueId, std::int64_t>, Group> siblings;
    for (const Node& node : graph_.nodes) {
      if (!node.op.is("Slice") || node.op.term("step") != Term(1)) continue;
      if (node.op.term("count") == Term(0)) continue;
      if (node.spelling != "Split" && gathering_reshape(node) != nullptr) continue;
      siblings[{node.inputs[0], node.op.integer("axis")}].push_back(&node);
    }
    for (const auto& [source, group] : siblings) find_partition(group);
  }

  void mark_done(const Group& group) {
    for (const Node* node : group) done_[position_of(*node)] = true;
  }

  void lower_slice(const Node& node) {
    if (const auto found = partition_of_.find(&node); found != partition_of_.end()) {
      const Group& parts = partitions_[found->second];
      if (spell_split(out_, parts)) {
        mark_done(parts);
        for (const Node* part : parts) offer_sizes(*part);
        return;
      }
      for (const Node* part : parts) partition_of_.erase(part);
    }
    out_.set_operands(node.inputs);
    Group chain = {&node};
    if (const Node* reshape = gathering_reshape(node)) {
      spell_gather(out_, node, *reshape);
      chain.push_back(reshape);
    } else {
      while (const Node* next = next_in_chain(chain)) chain.push_back(next);
      spell_slices(out_, chain);
    }
    mark_done(chain);
    offer_sizes(*chain.back());
  }

  [[nodiscard]] const Node* next_in_chain(const Group& chain) const {
    const Node* next = only_reader(*chain.back());
    if (next == nullptr || !next->op.is("Slice") || gathering_reshape(*next) != nullptr ||
        !out_.allows("Slice")) {
      return nullptr;
    }
    const auto shares_axis = [&](const Node* slice) {
      return slice->op.term("axis") == next->op.term("axis");
    };
    const auto is_known = [&](const char* name) { return out_.can_compute(next->op.term(name)); };
    const bool joins = std::ranges::none_of(chain, shares_axis) &&
                       std::ranges::all_of(std::array{"start", "count", "step"}, is_known);
    return joins ? next : nullptr;
  }

  // Opaque nodes

  void lower_opaque(const Node& source) {
    Node node = source;
    std::vector<Graph> bodies;
    for (const tensor::Body& body : bodies_of(node.op)) {
      bodies.push_back(Lowering(*body, origin_opset_, out_.dialect).run());
    }
    if (!bodies.empty()) drop_unused_captures(node, bodies);
    set_bodies(node.op, std::move(bodies));
    const std::string& type = node.op.type;
    if (node.op.is_opaque("If") && out_.opset() < 11 && origin_opset_ >= 11 &&
        !branches_agree(source)) {
      out_.refuse("its branches must give the same shapes");
    } else if (node.op.domain.empty() && out_.opset() != origin_opset_ &&
               since_version(type, out_.opset()) != since_version(type, origin_opset_)) {
      convert(node);
    } else {
      out_.graph.nodes.push_back(std::move(node));
    }
  }

  static bool branches_agree(const Node& node) {
    const auto bodies = bodies_of(node.op);
    const auto shapes_of = [](const tensor::Body& body) {
      return body->outputs | std::views::transform([&](const tensor::Output& output) {
               return (*body)[output.value].type.shape;
             });
    };
    const auto agree = [](const auto& a, const auto& b) { return a && a == b; };
    return bodies.size() == 2 &&
           std::ranges::equal(shapes_of(bodies[0]), shapes_of(bodies[1]), agree);
  }

  void convert(const Node& node) {
    std::vector<Operand> operands;
    for (const ValueId input : node.inputs) {
      Operand& operand = operands.emplace_back(input != kAbsent);
      if (!operand.present) continue;
      operand.type = graph_[input].type;
      if (stored_[index_of(input)]) operand.data = graph_[input].data;
    }
    const auto converted =
        convert_node(node.op, operands, node.outputs.size(), origin_opset_, out_.opset());
    if (!converted) {
      return out_.refuse(fmt::format("there is no known way from opset {}", origin_opset_));
    }
    splice(*converted, node);
  }

  // Appends a graph whose inputs and outputs are the node's.
  void splice(const Graph& part, const Node& node) {
    std::unordered_map<ValueId, ValueId> ids = {{kAbsent, kAbsent}};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) ids[part.inputs[i]] = node.inputs[i];
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId result = part.outputs[i].value;
      const bool is_computed = !part[result].data && !ids.contains(result);
      if (is_computed) ids[result] = node.outputs[i];
    }
    const auto rename = [&](ValueId& id) {
      const auto [entry, is_new] = ids.emplace(id, kAbsent);
      if (is_new)
        entry->second = out_.graph.add_value({.type = part[id].type, .data = part[id].data});
      id = entry->second;
    };
    for (Node copy : part.nodes) {
      std::ranges::for_each(copy.inputs, rename);
      std::ranges::for_each(copy.outputs, rename);
      copy.op.deterministic &= node.op.deterministic;
      if (copy.op.type == node.op.type) copy.name = node.name;
      if (copy.op.type == node.op.type) copy.extras = node.extras;
      out_.graph.nodes.push_back(std::move(copy));
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      ValueId result = part.outputs[i].value;
      rename(result);
      if (result == node.outputs[i] || node.outputs[i] == kAbsent) continue;
      out_.graph.nodes.push_back({{.type = "Identity"}, {result}, {node.outputs[i]}});
    }
  }

  const Graph& graph_;
  int origin_opset_;
  Emitter out_;
  // By value.
  std::vector<bool> stored_;
  std::vector<std::uint32_t> producers_;
  std::vector<std::vector<std::uint32_t>> readers_;
  std::vector<bool> is_output_;
  // By node: whether it was written as a part of an earlier one.
  std::vector<bool> done_;
  std::vector<Group> partitions_;
  std::unordered_map<const Node*, std::size_t> partition_of_;
};

// In normal form an input's type also holds what is known of its sizes.
void declare_inputs_as_in(const Graph& origin, Graph& graph) {
  std::unordered_map<std::string_view, ValueId> declared;
  for (const ValueId input : origin.inputs) declared.emplace(origin[input].name, input);
  for (const ValueId input : graph.inputs) {
    const auto found = declared.find(graph[input].name);
    if (found != declared.end()) graph[input].type = origin[found->second].type;
  }
}

}  // namespace

Terms readable_sizes(const Graph& graph) {
  Terms sizes;
  std::unordered_set<Term> seen;
  for (const auto* ids : {&graph.inputs, &graph.captures}) {
    for (const ValueId id : *ids) {
      for (const Term size : graph[id].type.shape.value_or(tensor::Shape{})) {
        if (!size.as_integer() && seen.insert(size).second) sizes.push_back(size);
      }
    }
  }
  return sizes;
}

bool can_express(const tensor::Op& op, std::span<const tensor::TensorType> operands,
                 std::span<const Term> readable, const Dialect& dialect) {
  return why_not_expressible(op, operands, readable, dialect).empty();
}

std::string why_not_expressible(const tensor::Op& op, std::span<const tensor::TensorType> operands,
                                std::span<const Term> readable, const Dialect& dialect) {
  if (op.definition == nullptr) return why_not_allowed(op, dialect.limits);
  if (must_be_stored(op, dialect.opset)) return "";
  if (dialect.opset < 7) return "no operator is modelled before opset 7";
  Graph graph;
  if (!sizes_needed(op).empty()) {
    graph.add_input("", {tensor::ElementType::float32, Terms(readable.begin(), readable.end())});
  }
  Node node{.op = op, .outputs = {graph.add_value({})}};
  for (const tensor::TensorType& type : operands) {
    if (!type.shape) return "the rank of an operand is not known";
    if (!dialect.limits.allows_rank(type)) return "the rank of an operand is too high";
    node.inputs.push_back(graph.add_value({.type = type}));
  }
  Emitter out(std::move(graph), dialect);
  spell(out, node);
  return std::move(out.problem);
}

// Before `allowzero`, a computed size of 0 means "copy the operand's". A Reshape is safe from that
// if it only adds or only drops ones, or if 0 and one -1 can spell its run-time sizes.
bool reshape_needs_copy(const tensor::Shape& from, const tensor::Shape& to, int opset) {
  constexpr int kAllowZeroOpset = 14;
  if (opset >= kAllowZeroOpset) return false;
  const auto adds_only_ones = [](const tensor::Shape& shorter, const tensor::Shape& longer) {
    auto next = shorter.begin();
    for (const tensor::Term size : longer) {
      const bool kept = next != shorter.end() && *next == size;
      if (!kept && size != tensor::Term(1)) return false;
      next += kept ? 1 : 0;
    }
    return next == shorter.end();
  };
  int may_be_empty = 0;
  bool moves = false;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].bounds().least > 0) continue;
    ++may_be_empty;
    moves |= axis >= from.size() || from[axis] != to[axis];
  }
  return moves && may_be_empty > 1 && !adds_only_ones(from, to) && !adds_only_ones(to, from);
}

tensor::Model lower(const Graph& graph, const tensor::Model& origin, const Dialect& dialect) {
  const int origin_opset = standard_opset(origin).value_or(0);
  Dialect chosen = dialect;
  if (chosen.opset == 0) chosen.opset = origin_opset != 0 ? origin_opset : newest_opset();
  if (chosen.opset != origin_opset && (chosen.opset < 7 || chosen.opset > newest_opset())) {
    throw Error(
        "", fmt::format("the opset must be from 7 to {}, not {}", newest_opset(), chosen.opset));
  }
  tensor::Model model{Lowering(graph, origin_opset, chosen).run(), origin.ir_version, origin.opsets,
                      origin.extras};
  if (origin_opset != 0 || dialect.opset != 0) model.opsets[""] = chosen.opset;
  share_constants_with_bodies(model.graph);
  replace_implied_identities(model.graph, chosen.limits);
  declare_inputs_as_in(origin.graph, model.graph);
  return model;
}

}  // namespace onnxsat::frontend
