#include "verify/model/model_proof.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "frontend/normalize.h"
#include "io/error.h"
#include "runtime/fold.h"
#include "runtime/isolation.h"
#include "verify/model/matcher.h"
#include "verify/numeric/assumed_sizes.h"
#include "verify/numeric/check.h"
#include "verify/proof/assumption.h"
#include "verify/proof/pairing.h"
#include "verify/proof/used_assumptions.h"
#include "verify/smt/deadline.h"
#include "verify/smt/solver.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Model;

// A pair up to this size can go to the prover whole, which also finds its least counterexample.
constexpr std::int64_t kMostPairNodes = 60;
constexpr std::int64_t kMostPairElements = 256;
// A constant of more floats is a weight, which the prover is slow to compare.
constexpr std::int64_t kMostPlainFloats = 4;
constexpr double kFirstTrySeconds = 12;

bool is_small(const Model& model) {
  const auto is_constant = [](const tensor::Node& node) { return node.op.is_opaque("Constant"); };
  const auto is_large = [](const tensor::Value& value) {
    return value.data && value.data->count() > kMostPairElements;
  };
  return count_nodes(model.graph) - std::ranges::count_if(model.graph.nodes, is_constant) <=
             kMostPairNodes &&
         std::ranges::none_of(model.graph.values, is_large);
}

bool has_weights(const Model& model) {
  return std::ranges::any_of(model.graph.values, [](const tensor::Value& value) {
    return value.data && is_float(value.data->element()) &&
           value.data->count() > kMostPlainFloats && !value.data->uniform_value();
  });
}

// Whether ONNX Runtime cannot load `model`, for want of an operator that `other` does not use.
bool uses_unknown_operators(const Model& model, const Model& other) {
  const auto is_foreign = [&](const tensor::Node& node) {
    const auto is_same = [&](const tensor::Node& own) { return own.op.type == node.op.type; };
    return !node.op.domain.empty() && std::ranges::none_of(other.graph.nodes, is_same);
  };
  if (std::ranges::none_of(model.graph.nodes, is_foreign)) return false;
  const auto load = [&](std::atomic<int>&) {
    const runtime::Session session(model,
                                   {.optimization = runtime::Optimization::none, .frugal = true});
    return std::string();
  };
  const std::string failure = runtime::run_isolated(load).crash;
  return failure.contains("is not a registered function/op") ||
         failure.contains("Could not find an implementation");
}

// Of two verdicts that are not both decided, the one that says more.
ModelProof more_telling(ModelProof whole, ModelProof in_parts) {
  if (whole.verdict != Verdict::unknown) return whole;
  const bool says_more = in_parts.verdict != Verdict::unknown || in_parts.regions.size() > 1 ||
                         in_parts.unchanged_nodes > 0;
  return says_more ? std::move(in_parts) : std::move(whole);
}

class ModelProver {
 public:
  ModelProver(Model before, Model after, const ModelOptions& options)
      : before_(std::move(before)),
        after_(std::move(after)),
        options_(options),
        inquiry_{before_, after_, options} {
    tensor::Claim given{before_.graph};
    for (const std::string& text : options.assumptions) add_assumption(given, text);
    assumed_ = given.assumptions;
    // A run cannot keep to a fact about elements, and a missing kernel is no difference.
    may_refute_ = given.facts.empty() && !uses_unknown_operators(after_, before_);
  }

  ModelProof run() {
    Terms in_scope = assumed_;
    for (const Term size : input_symbols(before_.graph))
      in_scope.push_back(at_most(options_.least_size, size));
    if (solve(tensor::all_of(in_scope), Products::exact) == Answer::unsatisfiable)
      return {{{Verdict::vacuous}}};
    run_both();
    if (result_.verdict == Verdict::refuted && !options_.locates) return std::move(result_);
    match();
    if (result_.verdict == Verdict::unknown) {
      CheckOptions every_trial = check_options();
      every_trial.hints = options_.hints;
      if (!refutes(every_trial) && !Deadline::has_passed() && may_refute_)
        result_.reason += "; no run told the outputs apart";
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] CheckOptions check_options() const {
    return {.fast_math = options_.fast_math,
            .progress = options_.progress,
            .time_limit = Deadline::seconds_left(),
            .assumed = assumed_};
  }

  bool refutes(const CheckOptions& options) {
    if (!may_refute_ || Deadline::has_passed()) return false;
    const CheckResult check = check_numerically(before_, after_, options);
    if (check.status != CheckStatus::failed) return false;
    Counterexample found{.obligation = "value",
                         .reason = check.message,
                         .confirmation = "both were run in ONNX Runtime"};
    constexpr std::string_view kGiven = "the given inputs";
    if (const auto at = found.reason.find(kGiven);
        at != std::string::npos && options_.hints.inputs.empty())
      found.reason.replace(at, kGiven.size(), "random inputs");
    if (options.only_inputs) {
      found.inputs = options.hints.inputs;
      for (const auto& [name, size] : typical_sizes(before_.graph, options.hints).sizes)
        found.values.emplace_back(tensor::dimension(name), size);
    }
    result_.verdict = Verdict::refuted;
    result_.reason.clear();
    result_.counterexample = std::move(found);
    return true;
  }

  void run_both() {
    inquiry_.tell("running both models");
    InputHints hints = options_.hints;
    if (!assumed_.empty() && hints.inputs.empty()) {
      auto sizes = typical_sizes(before_.graph, hints).sizes;
      fit_sizes(assumed_, sizes);
      for (const auto& [name, size] : sizes)
        hints.dims[name.starts_with('?') ? name.substr(1) : name] = size;
    }
    runtime::NamedTensors inputs;
    try {
      inputs = typical_inputs(
          before_, hints, Deadline::seconds_left().transform([](double left) { return left / 2; }));
    } catch (const Error&) {
      // Then only names suggest what is equal.
      return;
    }
    inquiry_.first_run = take_fingerprints(before_, inputs);
    inquiry_.second_run = take_fingerprints(after_, inputs);
    const auto agree = [&](const tensor::Output& first, const tensor::Output& second) {
      return inquiry_.first_run.contains(first.name) && inquiry_.second_run.contains(second.name) &&
             inquiry_.first_run.at(first.name).matches(inquiry_.second_run.at(second.name));
    };
    if (std::ranges::equal(before_.graph.outputs, after_.graph.outputs, agree)) return;
    CheckOptions same_inputs = check_options();
    same_inputs.hints.inputs = std::move(inputs);
    same_inputs.only_inputs = true;
    refutes(same_inputs);
  }

  void match() {
    inquiry_.tell("reading the models");
    frontend::NormalizeOptions reading{.least_size = options_.least_size,
                                       .exact_empty = true,
                                       .evaluate = runtime::evaluate_constants,
                                       .assumed = assumed_,
                                       .proof_learns = frontend::Learning::inputs_too};
    const Graph first = frontend::normalize(before_, reading);
    // What the second model needs of the sizes is to be proved, and not to be taken for granted.
    Model model = after_;
    for (std::size_t i = 0; i < first.inputs.size(); ++i)
      model.graph[model.graph.inputs[i]].type = first[first.inputs[i]].type;
    reading.assumed.clear();
    reading.proof_learns = frontend::Learning::from_nodes;
    Graph second = frontend::normalize(model, reading);
    rename_own_sizes(second);
    part_opaque_nodes(second, after_, before_);
    try {
      // The rest is for the check, should a region stay open.
      const Deadline share(
          Deadline::seconds_left().transform([](double left) { return 0.8 * left; }));
      conclude(prove_graph(first, std::move(second), inquiry_));
    } catch (const TooHard& limit) {
      if (result_.verdict != Verdict::refuted) result_.reason = limit.what();
    }
  }

  void conclude(GraphProof proof) {
    result_.regions = std::move(proof.regions);
    result_.nodes = proof.nodes;
    result_.unchanged_nodes = proof.unchanged_nodes;
    result_.constants = inquiry_.constants;
    if (result_.verdict == Verdict::refuted) return;
    result_.reason = std::move(proof.obstacle);
    if (!result_.reason.empty()) {
      const auto count = [&](Verdict verdict) {
        return std::ranges::count(result_.regions, verdict, &ChangedRegion::verdict);
      };
      if (count(Verdict::refused) > 0 &&
          count(Verdict::refused) + count(Verdict::proved) == std::ssize(result_.regions))
        result_.verdict = Verdict::refused;
      return;
    }
    result_.verdict = Verdict::proved;
    const auto uses_rules = [](const ChangedRegion& region) { return !region.rules.empty(); };
    if (std::ranges::any_of(result_.regions, uses_rules)) {
      inquiry_.assume(std::string(kFloatsAreReal));
      inquiry_.assume(options_.fast_math
                          ? std::string(kNothingIsInfinite)
                          : "rules are proved for finite values; a NaN or an infinity that comes "
                            "in with the inputs may spread further");
    }
    if (result_.constants.rounded > 0) {
      inquiry_.assume(fmt::format(
          "folded constants are equal within rounding: {} differ, by at most {:.1e} of their terms",
          result_.constants.rounded, result_.constants.largest_difference));
    }
    result_.assumptions = std::move(inquiry_.assumptions);
  }

  Model before_;
  Model after_;
  const ModelOptions& options_;
  Inquiry inquiry_;
  Terms assumed_;
  bool may_refute_ = true;
  ModelProof result_;
};

}  // namespace

ModelProof prove_models(Model before, Model after, const ModelOptions& options) {
  const Deadline deadline(options.time_limit);
  pair_interfaces(before, after, options.assumptions);
  // Throws for a wrong hint.
  typical_sizes(before.graph, options.hints);
  if (!is_small(before) || !is_small(after))
    return ModelProver(std::move(before), std::move(after), options).run();
  const auto whole = [&](std::optional<double> seconds) {
    const Deadline share(seconds);
    return ModelProof{prove_pair(before, after, options)};
  };
  const auto in_parts = [&] { return ModelProver(before, after, options).run(); };
  if (has_weights(before) || has_weights(after)) {
    ModelProof parts = in_parts();
    if (parts.verdict == Verdict::proved || (parts.verdict == Verdict::refuted && options.locates))
      return parts;
    if (parts.verdict == Verdict::unknown)
      return more_telling(whole(kFirstTrySeconds), std::move(parts));
    // The prover may know smaller sizes and a guard, but cannot overrule a run.
    ModelProof least = whole(1);
    return least.verdict == Verdict::refuted ? least : parts;
  }
  ModelProof first = whole(std::min(kFirstTrySeconds, options.time_limit.value_or(HUGE_VAL) / 2));
  if (first.verdict != Verdict::unknown) return first;
  ModelProof parts = in_parts();
  if (first.ran_out_of_time && parts.verdict == Verdict::unknown) first = whole(std::nullopt);
  return more_telling(std::move(first), std::move(parts));
}

}  // namespace onnxsat::verify
