#include "verify/proof/prove.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>
#include <ranges>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/wording.h"
#include "runtime/npz.h"
#include "tensor/float_format.h"
#include "verify/proof/counterexample.h"
#include "verify/proof/exact_casts.h"
#include "verify/proof/non_finite.h"
#include "verify/proof/obligations.h"
#include "verify/proof/used_assumptions.h"

namespace onnxsat::verify {
namespace {

struct Strategy {
  Reasoner::Effort effort;
  Products products;
  std::int64_t constants_spelled_out;
  bool layered = false;
};

enum Way : std::uint8_t {
  kPlainly,
  kSearching,
  kUnfolded,
  kUnfoldedAndSpelledOut,
  kSpelledOut,
  kNonlinear
};
// By Way, cheapest first. A counterexample is sought before the costly ones.
constexpr std::array<Strategy, 6> kStrategies = {{
    {{.spell_out = false, .search_inside = false}, Products::linearized, 4},
    {{.spell_out = false, .search_inside = true}, Products::linearized, 4},
    {{.spell_out = false, .search_inside = true}, Products::linearized, 4, true},
    {{.spell_out = true, .search_inside = true}, Products::linearized, 4, true},
    {{.spell_out = true, .search_inside = true}, Products::linearized, 256},
    {{.spell_out = false, .search_inside = true}, Products::exact, 4},
}};
constexpr std::size_t kCheapStrategies = 2;
// With more nodes, or more Reshapes, a claim is unfolded first.
constexpr std::size_t kMostNodesAtOnce = 24;
constexpr std::ptrdiff_t kMostReshapesAtOnce = 3;
// Constants are equal within so many units in the last place.
constexpr double kRoundingUnits = 4;

// The linear view of the facts may admit sizes that do not exist.
bool has_no_sizes(const Terms& facts) {
  const tensor::Valuation ones{.symbol = [](Term symbol) -> tensor::Scalar {
    if (symbol.sort() == Sort::boolean) return true;
    if (symbol.sort() == Sort::real) return 1.0;
    return std::max<std::int64_t>(symbol.bounds().least, 1);
  }};
  const auto holds = [&](Term fact) { return evaluate(fact, ones) == tensor::Scalar(true); };
  if (std::ranges::all_of(facts, holds)) return false;
  return std::ranges::any_of(independent_groups(facts), [&](Term group) {
    return !holds(group) && solve(group, Products::exact) == Answer::unsatisfiable;
  });
}

Attempt attempt(const tensor::Claim& claim, const Strategy& strategy, const ProveOptions& options,
                Nearness* nearness = nullptr) {
  std::vector<std::pair<Term, Products>> queries;
  QueryLog log;
  if (options.smtlib) {
    log = [&](Term formula, Products products) {
      const std::pair query(formula, products);
      if (!std::ranges::contains(queries, query)) queries.push_back(query);
    };
  }
  try {
    Setting setting(claim, strategy.constants_spelled_out, strategy.layered);
    Attempt result = discharge(setting, strategy.effort, strategy.products, log, nearness);
    if (result.outcome != Attempt::Outcome::proved) return result;
    if (has_no_sizes(setting.facts)) return {Attempt::Outcome::vacuous};
    for (const auto& [formula, products] : queries) options.smtlib(to_smtlib(formula, products));
    return result;
  } catch (const TooHard& limit) {
    return {Attempt::Outcome::failed,
            fmt::format("the proof was given up because {}", limit.what())};
  }
}

// "; not modelled here: Foo 'y', Bar 'z'", with one node of each operator.
std::string unmodelled_operators(const tensor::Claim& claim) {
  std::vector<std::string> types;
  std::string text;
  for (const tensor::Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Node& node : graph->nodes) {
      if (node.op.definition != nullptr || std::ranges::contains(types, node.op.type)) continue;
      text += (types.empty() ? "; not modelled here: " : ", ") + name_of(*graph, node);
      types.push_back(node.op.type);
    }
  }
  return text;
}

bool is_intricate(const tensor::Claim& claim) {
  const auto is_reshape = [](const tensor::Node& node) { return node.op.is("Reshape"); };
  const auto has_heads = [](const tensor::Node& node) {
    return traits_of(node.op).work == tensor::Work::attention;
  };
  return claim.after.nodes.size() > kMostNodesAtOnce ||
         std::ranges::any_of(claim.after.nodes, has_heads) ||
         std::ranges::count_if(claim.after.nodes, is_reshape) > kMostReshapesAtOnce;
}

// The share by which a claim's constants may differ. Nothing if a step could show the difference.
std::optional<double> rounding_share(const tensor::Claim& claim) {
  std::optional<double> share;
  for (const tensor::Graph* graph : {&claim.before, &claim.after}) {
    if (claim.shows_rounding || may_show_rounding(*graph)) return std::nullopt;
    for (const tensor::Node& node : graph->nodes) {
      if (node.op.definition == nullptr || !is_float((*graph)[node.outputs[0]].type.element))
        continue;
      // In half precision a unit is coarse.
      const double unit = tensor::float_format((*graph)[node.outputs[0]].type.element).epsilon();
      const double own = std::max(
          unit, kRoundingUnits * std::min<double>(unit, std::numeric_limits<float>::epsilon()));
      share = std::min(own, share.value_or(own));
    }
  }
  return share;
}

// Whether a constant or an attribute has so many digits that it may be a rounding.
bool has_long_constants(const tensor::Claim& claim) {
  const auto is_long = [](double number) { return std::isfinite(number) && !Rational::of(number); };
  const auto has_long_data = [&](const tensor::Value& value) {
    if (!value.data || !is_float(value.data->element())) return false;
    const auto positions = std::views::iota(std::int64_t{0}, value.data->count());
    return std::ranges::any_of(
        positions, [&](std::int64_t i) { return is_long(tensor::to_double(value.data->at(i))); });
  };
  const auto has_long_attribute = [&](const tensor::Node& node) {
    return std::ranges::any_of(node.op.attributes, [&](const tensor::Attribute& attribute) {
      const auto* term = std::get_if<Term>(&attribute.value);
      return term != nullptr && is_long(term->as_real().value_or(0));
    });
  };
  return std::ranges::any_of(std::array{&claim.before, &claim.after},
                             [&](const tensor::Graph* graph) {
                               return std::ranges::any_of(graph->values, has_long_data) ||
                                      std::ranges::any_of(graph->nodes, has_long_attribute);
                             });
}

class ClaimProver {
 public:
  ClaimProver(const tensor::Claim& claim, const ProveOptions& options)
      : claim_(claim),
        options_(options),
        share_(options.as_model ? rounding_share(claim) : std::nullopt) {}

  Proof run() {
    std::vector<Way> order = {kPlainly,    kSearching, kUnfolded, kUnfoldedAndSpelledOut,
                              kSpelledOut, kNonlinear};
    if (is_intricate(claim_)) order = {kUnfoldedAndSpelledOut, kUnfolded, kSearching, kSpelledOut};
    if (options_.hint != nullptr && *options_.hint > 0 && *options_.hint != order[0] &&
        try_strategy(*options_.hint))
      return std::move(result_);
    if (options_.as_model && refute(true)) return std::move(result_);
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (try_strategy(order[i])) return std::move(result_);
      if (i == 0) result_.reason = gap_;
      if (i + 1 == kCheapStrategies && refute(false)) return std::move(result_);
    }
    result_.ran_out_of_time = Deadline::has_passed();
    if (result_.ran_out_of_time) {
      if (!result_.reason.ends_with(kOutOfTime)) result_.reason += fmt::format("; {}", kOutOfTime);
    } else if (options_.refute) {
      result_.reason += ", and no counterexample was found";
    }
    result_.reason += unmodelled_operators(claim_);
    return std::move(result_);
  }

 private:
  bool try_strategy(std::size_t position) {
    if (options_.progress)
      options_.progress(fmt::format("proving, in way {} of {}", position + 1, kStrategies.size()));
    const Strategy& strategy = kStrategies.at(position);
    Attempt outcome = attempt(claim_, strategy, options_);
    gap_ = outcome.gap;
    for (const Term suspect : outcome.suspects) add_once(suspects_, suspect);
    Nearness nearness(share_.value_or(0));
    if (outcome.outcome == Attempt::Outcome::failed && share_ && has_long_constants(claim_))
      outcome = attempt(claim_, strategy, options_, &nearness);
    if (outcome.outcome == Attempt::Outcome::failed) return false;
    if (outcome.outcome == Attempt::Outcome::vacuous) {
      result_ = {Verdict::vacuous};
      return true;
    }
    if (options_.hint != nullptr) *options_.hint = position;
    result_ = {
        .verdict = Verdict::proved,
        .assumptions = assumptions_used(claim_, outcome.skips_undefined, nearness.largest_used())};
    return true;
  }

  bool refute(bool briefly) {
    if (!options_.refute) return false;
    if (options_.progress) options_.progress("trying data");
    auto found = find_counterexample(claim_, suspects_, options_, briefly);
    if (found) result_ = {.verdict = Verdict::refuted, .counterexample = std::move(found)};
    return result_.verdict == Verdict::refuted;
  }

  const tensor::Claim& claim_;
  const ProveOptions& options_;
  std::optional<double> share_;
  Proof result_;
  std::string gap_;
  Terms suspects_;
};

}  // namespace

std::string to_string(Verdict verdict) {
  constexpr std::array kNames = {"proved", "refuted", "unknown", "vacuous", "refused"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Proof prove(const tensor::Claim& claim, const ProveOptions& options) {
  Proof proof = ClaimProver(claim, options).run();
  const bool is_open = proof.verdict == Verdict::proved || proof.verdict == Verdict::unknown;
  if (!options.as_model || claim.fast_math || !is_open) return proof;
  if (proof.verdict == Verdict::unknown && !options.refute) return proof;
  if (options.progress) options.progress("trying NaN and infinities");
  NonFiniteEffects effects;
  Random random(0);
  try {
    probe_non_finite(claim, options.finite, random, effects, true);
  } catch (const TooHard& limit) {
    if (proof.verdict == Verdict::unknown) return proof;
    return {Verdict::unknown,
            fmt::format("NaN and infinities were not tried, because {}", limit.what())};
  }
  if (!effects.hides.empty())
    return {Verdict::refused,
            "it gives a finite result for one that is not, when " + effects.hides};
  if (!effects.spreads.empty())
    return {Verdict::refused, "it loses a finite result when " + effects.spreads};
  return proof;
}

bool is_quickly_proved(const tensor::Claim& claim) {
  return attempt(claim, kStrategies[kSearching], {}).outcome == Attempt::Outcome::proved;
}

std::string describe(const Counterexample& counterexample,
                     const std::vector<std::string>& suggestion) {
  std::vector<std::string> values;
  for (const auto& [symbol, value] : counterexample.values) {
    values.push_back(io::printable(symbol.name()) + "=" + to_string(tensor::to_term(value)));
  }
  std::string text = values.empty() ? "" : fmt::format("at: {}\n", fmt::join(values, ", "));
  text += fmt::format("{} fails: {}\nchecked: {}", counterexample.obligation, counterexample.reason,
                      counterexample.confirmation);
  if (!suggestion.empty()) text += fmt::format("\nproved if: {}", fmt::join(suggestion, " and "));
  return text;
}

void write_counterexample(const Counterexample& counterexample, const std::string& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw Error(folder, failure.message());
  if (counterexample.before)
    frontend::write_model(*counterexample.before, folder + "/before.onnxtxt");
  if (counterexample.after) frontend::write_model(*counterexample.after, folder + "/after.onnxtxt");
  runtime::write_npz(counterexample.inputs, folder + "/inputs.npz");
}

}  // namespace onnxsat::verify
