#include "verify/proof/pair.h"

#include <algorithm>

#include "frontend/normalize.h"
#include "verify/proof/assumption.h"
#include "verify/proof/exact_casts.h"
#include "verify/proof/pairing.h"
#include "verify/proof/setting.h"
#include "verify/proof/steering.h"
#include "verify/proof/suggest.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Graph;
using tensor::Model;
using tensor::ValueId;

constexpr std::size_t kMostCases = 128;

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
    pair_interfaces(before_, after_, options.assumptions);
    symbols_ = input_symbols(before_.graph);
    // Only the inputs are read, whose sizes may be 0 there, so that nothing is simplified away.
    given_.before = before_.graph;
    for (const std::string& text : options.assumptions) add_assumption(given_, text);
    find_steering_inputs();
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
      Proof proof = prove_case(claim);
      if (proof.verdict == Verdict::refused) return {std::move(proof)};
      if (proof.counterexample)
        return refutation(claim, *proof.counterexample, sizes, cases.size() == 1);
      for (const std::string& used : result.assumptions) {
        if (proof.verdict == Verdict::proved && !std::ranges::contains(proof.assumptions, used))
          proof.assumptions.push_back(used);
      }
      if (proof.verdict != Verdict::vacuous && result.verdict != Verdict::unknown)
        result = {std::move(proof)};
    }
    return result;
  }

 private:
  [[nodiscard]] Proof prove_case(Claim claim) const {
    ProveOptions options{.before = &before_,
                         .after = &after_,
                         .smtlib = options_.smtlib,
                         .as_model = true,
                         .progress = options_.progress};
    Proof proof = prove(claim, options);
    if (proof.verdict != Verdict::unknown || !make_casts_exact(claim)) return proof;
    options.refute = false;
    Proof loosely = prove(claim, options);
    if (loosely.verdict != Verdict::proved) return proof;
    loosely.assumptions.emplace_back(
        "a size that is cast to a float is exact, and so is a float that is cast back to the type "
        "of its inputs");
    return loosely;
  }

  void find_steering_inputs() {
    const Terms assumed = symbols_of(tensor::all_of(given_.assumptions));
    SteeringInputs found;
    bool could_steer = false;
    for (std::size_t i = 0; i < before_.graph.inputs.size(); ++i) {
      for (const Term symbol : element_symbols(before_.graph[before_.graph.inputs[i]])) {
        could_steer = true;
        if (std::ranges::contains(assumed, symbol)) found.insert(i);
      }
    }
    if (!could_steer) return;
    for (const Model* model : {&before_, &after_})
      found.merge(steering_inputs(normal_form(*model, symbols_)));
    steering_ = std::move(found);
  }

  [[nodiscard]] Graph normal_form(Model model, const Terms& sizes) const {
    for (const ValueId id : model.graph.inputs) {
      auto& shape = model.graph[id].type.shape;
      for (std::size_t axis = 0; shape && axis < shape->size(); ++axis)
        (*shape)[axis] = replace((*shape)[axis], symbols_, sizes);
    }
    read_symbols_for(steering_, model.graph);
    return frontend::normalize(model, {.least_size = options_.least_size, .exact_empty = true});
  }

  [[nodiscard]] Claim claim_at(const Terms& sizes) const {
    Claim claim{normal_form(before_, sizes), normal_form(after_, sizes), given_.assumptions,
                given_.facts};
    claim.fast_math = options_.fast_math;
    rename_own_sizes(claim.after);
    part_opaque_nodes(claim.after, after_, before_);
    for (Term& assumption : claim.assumptions) assumption = replace(assumption, symbols_, sizes);
    for (tensor::ElementFact& fact : claim.facts) fact.holds = replace(fact.holds, symbols_, sizes);
    tie_to_symbols(steering_, claim);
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
    for (const std::size_t position : steering_) {
      for (const Term symbol : element_symbols(before_.graph[before_.graph.inputs[position]])) {
        if (values.contains(symbol)) counterexample.values.emplace_back(symbol, values.at(symbol));
      }
    }
    result.counterexample = std::move(counterexample);
    return result;
  }

  Model before_;
  Model after_;
  const PairOptions& options_;
  Terms symbols_;
  Claim given_;
  SteeringInputs steering_;
};

}  // namespace

PairProof prove_pair(Model before, Model after, const PairOptions& options) {
  return PairProver(std::move(before), std::move(after), options).run();
}

}  // namespace onnxsat::verify
