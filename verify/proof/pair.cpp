#include "verify/proof/pair.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "io/wording.h"
#include "verify/proof/assumption.h"
#include "verify/proof/setting.h"
#include "verify/proof/suggest.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Graph;
using tensor::Model;
using tensor::ValueId;

constexpr std::size_t kMostCases = 128;

// Gives `after` the inputs of `before`, in their order.
void pair_inputs(const Graph& before, Graph& after) {
  for (const ValueId id : after.inputs) {
    const auto has_name = [&](ValueId other) { return before[other].name == after[id].name; };
    if (std::ranges::any_of(before.inputs, has_name)) continue;
    throw Error("", fmt::format("the second model has an input '{}' that the first lacks",
                                io::printable(after[id].name)));
  }
  std::vector<ValueId> paired;
  for (const ValueId id : before.inputs) {
    const tensor::Value& input = before[id];
    const std::string name = io::printable(input.name);
    const auto twin = std::ranges::find_if(
        after.inputs, [&](ValueId own) { return after[own].name == input.name; });
    paired.push_back(twin != after.inputs.end() ? *twin : after.add_value(input));
    const tensor::Value& own = after[paired.back()];
    if (to_string(own.type) != to_string(input.type) || own.type.other != input.type.other) {
      throw Error("", fmt::format("the input '{}' is {} in the first model and {} in the second",
                                  name, io::printable(to_string(input.type)),
                                  io::printable(to_string(own.type))));
    }
    if (own.data != input.data)
      throw Error("", fmt::format("the input '{}' has another default in the second model", name));
    after[paired.back()].type = input.type;
  }
  after.inputs = std::move(paired);
}

void pair_outputs(const Graph& before, Graph& after) {
  std::vector<tensor::Output> paired;
  for (const tensor::Output& output : before.outputs) {
    const auto twin = std::ranges::find(after.outputs, output.name, &tensor::Output::name);
    if (twin == after.outputs.end()) return;
    paired.push_back(*twin);
  }
  if (paired.size() == after.outputs.size()) after.outputs = std::move(paired);
}

Terms input_symbols(const Graph& graph) {
  Terms symbols;
  for (const ValueId id : graph.inputs) {
    for (const Term size : graph[id].type.shape.value_or(Terms{})) {
      if (size.kind() == TermKind::symbol) add_once(symbols, size);
    }
  }
  return symbols;
}

// The sizes that opaque nodes make are numbered in each graph alone.
void rename_own_sizes(Graph& graph) {
  Terms seen = input_symbols(graph);
  Substitution renaming;
  for (const tensor::Value& value : graph.values) {
    for (const Term size : value.type.shape.value_or(Terms{})) {
      for (const Term symbol : symbols_of(size)) {
        if (add_once(seen, symbol))
          renaming.add(symbol, tensor::dimension(symbol.name() + "'", symbol.bounds().least));
      }
    }
  }
  for (tensor::Node& node : graph.nodes) node.op = renaming(std::move(node.op));
  for (tensor::Value& value : graph.values) {
    if (value.type.shape) value.type.shape = renaming(*value.type.shape);
  }
}

// An opaque operator means the same in both models only if they import the same version of it and,
// since it may be a local function, define the same functions.
void part_opaque_nodes(Graph& graph, const Model& own, const Model& other) {
  for (tensor::Node& node : graph.nodes) {
    if (node.op.definition != nullptr) continue;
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

// A Squeeze without axes has a rank only once it is known which sizes are 1.
std::optional<Term> size_that_decides_rank(const Graph& graph) {
  const Terms inputs = input_symbols(graph);
  for (const tensor::Node& node : graph.nodes) {
    if (!node.op.is_opaque("Squeeze") || node.inputs.empty() || node.inputs[0] == tensor::kAbsent)
      continue;
    for (const Term size : graph[node.inputs[0]].type.shape.value_or(Terms{})) {
      if (equal(size, 1).is_false()) continue;
      for (const Term symbol : symbols_of(size)) {
        if (symbol.bounds().least <= 1 && std::ranges::contains(inputs, symbol)) return symbol;
      }
    }
  }
  return std::nullopt;
}

class PairProver {
 public:
  PairProver(Model before, Model after, const PairOptions& options)
      : before_(std::move(before)), after_(std::move(after)), options_(options) {
    frontend::settle_initializers(before_, frontend::Initializers::automatic);
    frontend::settle_initializers(after_, frontend::Initializers::automatic);
    pair_inputs(before_.graph, after_.graph);
    pair_outputs(before_.graph, after_.graph);
    symbols_ = input_symbols(before_.graph);
    // Only the inputs are read, whose sizes may be 0 there, so that nothing is simplified away.
    given_.before = before_.graph;
    for (const std::string& text : options.assumptions) add_assumption(given_, text);
  }

  PairProof run() {
    Terms whole;
    for (const Term symbol : symbols_)
      whole.push_back(tensor::dimension(symbol.name(), options_.least_size));
    std::vector<Terms> cases = {whole};
    PairProof result{{Verdict::vacuous}};
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const Terms sizes = cases[i];
      const Claim claim = claim_at(sizes);
      auto decisive = size_that_decides_rank(claim.before);
      if (!decisive) decisive = size_that_decides_rank(claim.after);
      if (decisive && cases.size() < kMostCases) {
        const std::int64_t least = decisive->bounds().least;
        for (const Term size : {Term(least), tensor::dimension(decisive->name(), least + 1)}) {
          std::ranges::replace(cases.emplace_back(sizes), *decisive, size);
        }
        continue;
      }
      Proof proof = prove(claim, {&before_, &after_, options_.smtlib});
      if (proof.counterexample)
        return refutation(claim, *proof.counterexample, sizes, cases.size() == 1);
      if (proof.verdict != Verdict::vacuous && result.verdict != Verdict::unknown)
        result = {std::move(proof)};
    }
    return result;
  }

 private:
  [[nodiscard]] Graph normal_form(Model model, const Terms& sizes) const {
    for (const ValueId id : model.graph.inputs) {
      auto& shape = model.graph[id].type.shape;
      for (std::size_t axis = 0; shape && axis < shape->size(); ++axis)
        (*shape)[axis] = replace((*shape)[axis], symbols_, sizes);
    }
    return frontend::normalize(model, {.least_size = options_.least_size, .exact_empty = true});
  }

  [[nodiscard]] Claim claim_at(const Terms& sizes) const {
    Claim claim{normal_form(before_, sizes), normal_form(after_, sizes), given_.assumptions,
                given_.facts};
    rename_own_sizes(claim.after);
    part_opaque_nodes(claim.after, after_, before_);
    for (Term& assumption : claim.assumptions) assumption = replace(assumption, symbols_, sizes);
    for (tensor::ElementFact& fact : claim.facts) fact.holds = replace(fact.holds, symbols_, sizes);
    return claim;
  }

  [[nodiscard]] PairProof refutation(const Claim& claim, Counterexample counterexample,
                                     const Terms& sizes, bool is_whole) const {
    PairProof result{{Verdict::refuted}};
    if (options_.suggest && is_whole) result.suggestion = suggest_guard(claim, counterexample);
    const Assignment values(counterexample.values.begin(), counterexample.values.end());
    counterexample.values.clear();
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (const auto value = evaluate(sizes[i], valuation_of(values)))
        counterexample.values.emplace_back(symbols_[i], *value);
    }
    result.counterexample = std::move(counterexample);
    return result;
  }

  Model before_;
  Model after_;
  const PairOptions& options_;
  Terms symbols_;
  Claim given_;
};

}  // namespace

PairProof prove_pair(Model before, Model after, const PairOptions& options) {
  return PairProver(std::move(before), std::move(after), options).run();
}

}  // namespace onnxsat::verify
