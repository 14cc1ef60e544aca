#include "verify/proof/pairing.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/bodies.h"
#include "verify/proof/assumption.h"
#include "verify/smt/solver.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Model;
using tensor::ValueId;

// What the first model's sizes must be for the second to accept its inputs.
class SizeDemands {
 public:
  bool note(const tensor::TensorType& first, const tensor::TensorType& second) {
    if (first.element != second.element || first.other != second.other) return false;
    if (!first.shape || !second.shape) return first.shape == second.shape;
    if (first.shape->size() != second.shape->size()) return false;
    for (const auto [own, other] : std::views::zip(*first.shape, *second.shape)) {
      const Term wanted =
          other.as_integer() ? other : meanings_.try_emplace(other, own).first->second;
      if (equal(own, wanted).is_false()) return false;
      if (own != wanted) add_once(conditions, equal(own, wanted));
    }
    return true;
  }

  Terms conditions;

 private:
  std::unordered_map<Term, Term> meanings_;
};

void require_assumed(const Terms& conditions, const Graph& before,
                     std::span<const std::string> assumptions) {
  if (conditions.empty()) return;
  tensor::Claim given{before};
  for (const std::string& text : assumptions) add_assumption(given, text);
  const Term doubt = tensor::all_of(given.assumptions) && !tensor::all_of(conditions);
  if (solve(doubt, Products::exact) == Answer::unsatisfiable) return;
  throw Error(
      "",
      fmt::format(
          "the second model takes only inputs with {0}; to prove it for those, pass --assume '{0}'",
          io::printable(to_string(tensor::all_of(conditions)))));
}

// Gives `after` the inputs of `before`, in their order.
void pair_inputs(const Graph& before, Graph& after, std::span<const std::string> assumptions) {
  for (const ValueId id : after.inputs) {
    const auto has_name = [&](ValueId other) { return before[other].name == after[id].name; };
    // A weight that is also listed as an input is a constant to whoever feeds the first model.
    if (after[id].data || std::ranges::any_of(before.inputs, has_name)) continue;
    throw Error("", fmt::format("the second model has an input '{}' that the first lacks",
                                io::printable(after[id].name)));
  }
  std::vector<ValueId> paired;
  SizeDemands demands;
  for (const ValueId id : before.inputs) {
    const tensor::Value& input = before[id];
    const std::string name = io::printable(input.name);
    const auto twin = std::ranges::find_if(
        after.inputs, [&](ValueId own) { return after[own].name == input.name; });
    paired.push_back(twin != after.inputs.end() ? *twin : after.add_value(input));
    const tensor::Value& own = after[paired.back()];
    if (twin != after.inputs.end() && !demands.note(input.type, own.type)) {
      throw Error("", fmt::format("the input '{}' is {} in the first model and {} in the second",
                                  name, io::printable(to_string(input.type)),
                                  io::printable(to_string(own.type))));
    }
    if (own.data != input.data)
      throw Error("", fmt::format("the input '{}' has another default in the second model", name));
    after[paired.back()].type = input.type;
  }
  require_assumed(demands.conditions, before, assumptions);
  after.inputs = std::move(paired);
}

// By name, or else in order.
void pair_outputs(const Graph& before, Graph& after) {
  if (before.outputs.size() != after.outputs.size()) return;
  std::vector<tensor::Output> paired;
  for (const tensor::Output& output : before.outputs) {
    const auto twin = std::ranges::find(after.outputs, output.name, &tensor::Output::name);
    if (twin != after.outputs.end()) paired.push_back(*twin);
  }
  if (paired.size() == after.outputs.size()) after.outputs = std::move(paired);
  for (std::size_t i = 0; i < after.outputs.size(); ++i)
    after.outputs[i].name = before.outputs[i].name;
}

constexpr std::string_view kSecondMark = "%second";

void change_bodies(tensor::Op& op, const std::function<void(Graph&)>& change) {
  tensor::for_each_body(op, [&](tensor::Body& body) {
    Graph copy = *body;
    change(copy);
    body = std::make_shared<const Graph>(std::move(copy));
  });
}

void rename_sizes_but(const Terms& kept, Graph& graph) {
  const auto renamed = [&](Term term) {
    Terms own = symbols_of(term);
    std::erase_if(own, [&](Term symbol) {
      return !symbol.name().starts_with('?') || std::ranges::contains(kept, symbol);
    });
    Terms others;
    for (const Term symbol : own)
      others.push_back(
          tensor::dimension(symbol.name() + std::string(kSecondMark), symbol.bounds().least));
    return replace(term, own, others);
  };
  const auto rename_all = [&](Terms& terms) {
    std::ranges::transform(terms, terms.begin(), renamed);
  };
  for (tensor::Node& node : graph.nodes) {
    for (tensor::Attribute& attribute : node.op.attributes) {
      if (auto* term = std::get_if<Term>(&attribute.value)) *term = renamed(*term);
      if (auto* terms = std::get_if<Terms>(&attribute.value)) rename_all(*terms);
    }
    change_bodies(node.op, [&](Graph& body) { rename_sizes_but(kept, body); });
  }
  for (tensor::Value& value : graph.values) {
    if (value.type.shape) rename_all(*value.type.shape);
  }
}

}  // namespace

void pair_interfaces(Model& before, Model& after, std::span<const std::string> assumptions) {
  frontend::settle_initializers(before, frontend::Initializers::automatic);
  pair_inputs(before.graph, after.graph, assumptions);
  pair_outputs(before.graph, after.graph);
}

Terms input_symbols(const Graph& graph) {
  Terms symbols;
  for (const ValueId id : graph.inputs) {
    for (const Term size : graph[id].type.shape.value_or(Terms{})) {
      for (const Term symbol : symbols_of(size)) add_once(symbols, symbol);
    }
  }
  return symbols;
}

void rename_own_sizes(Graph& graph) { rename_sizes_but(input_symbols(graph), graph); }

bool is_second_models_size(Term symbol) { return symbol.name().ends_with(kSecondMark); }

void part_opaque_nodes(Graph& graph, const Model& own, const Model& other) {
  for (tensor::Node& node : graph.nodes) {
    if (node.op.definition != nullptr) continue;
    change_bodies(node.op, [&](Graph& body) { part_opaque_nodes(body, own, other); });
    const auto version = [&](const Model& model) {
      const auto found = model.opsets.find(node.op.domain);
      const int opset = found == model.opsets.end() ? 0 : found->second;
      return node.op.domain.empty() ? frontend::since_version(node.op.type, opset) : opset;
    };
    const bool is_standard = node.op.domain.empty() && version(own) != 0;
    if (version(own) != version(other) || (!is_standard && own.extras != other.extras))
      node.op.overload += "'";
  }
}

}  // namespace onnxsat::verify
