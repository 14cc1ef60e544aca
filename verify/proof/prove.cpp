#include "verify/proof/prove.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/wording.h"
#include "runtime/npz.h"
#include "verify/proof/counterexample.h"
#include "verify/proof/obligations.h"

namespace onnxsat::verify {
namespace {

struct Strategy {
  Reasoner::Effort effort;
  Products products;
  std::int64_t constants_spelled_out;
};

// Cheapest first. A counterexample is sought before the costly ones.
constexpr std::array<Strategy, 4> kStrategies = {{
    {{.spell_out = false, .search_inside = false}, Products::linearized, 4},
    {{.spell_out = false, .search_inside = true}, Products::linearized, 4},
    {{.spell_out = true, .search_inside = true}, Products::linearized, 256},
    {{.spell_out = false, .search_inside = true}, Products::exact, 4},
}};
constexpr std::size_t kCheapStrategies = 2;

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

Attempt attempt(const tensor::Claim& claim, const Strategy& strategy, const ProveOptions& options) {
  std::vector<std::pair<Term, Products>> queries;
  QueryLog log;
  if (options.smtlib) {
    log = [&](Term formula, Products products) {
      const std::pair query(formula, products);
      if (!std::ranges::contains(queries, query)) queries.push_back(query);
    };
  }
  try {
    Setting setting(claim, strategy.constants_spelled_out);
    Attempt result = discharge(setting, strategy.effort, strategy.products, log);
    if (result.outcome != Attempt::Outcome::proved) {
      result.gap = "there is no proof that " + result.gap;
      return result;
    }
    if (has_no_sizes(setting.facts)) return {Attempt::Outcome::vacuous};
    for (const auto& [formula, products] : queries) options.smtlib(to_smtlib(formula, products));
    return result;
  } catch (const TooHard& limit) {
    return {Attempt::Outcome::failed,
            fmt::format("the proof was given up because {}", limit.what())};
  }
}

std::string unmodelled_operators(const tensor::Claim& claim) {
  std::vector<std::string> names;
  std::string text;
  for (const tensor::Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Node& node : graph->nodes) {
      if (node.op.definition != nullptr || std::ranges::contains(names, node.op.type)) continue;
      text += (names.empty() ? "; not modelled here: " : ", ") + io::printable(node.op.type);
      names.push_back(node.op.type);
    }
  }
  return text;
}

}  // namespace

std::string to_string(Verdict verdict) {
  constexpr std::array kNames = {"proved", "refuted", "unknown", "vacuous"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Proof prove(const tensor::Claim& claim, const ProveOptions& options) {
  if (options.hint != nullptr && *options.hint > 0 &&
      attempt(claim, kStrategies.at(*options.hint), options).outcome == Attempt::Outcome::proved) {
    return {Verdict::proved};
  }
  Terms suspects;
  std::string gap;
  for (std::size_t i = 0; i < kStrategies.size(); ++i) {
    const Attempt result = attempt(claim, kStrategies.at(i), options);
    if (result.outcome == Attempt::Outcome::proved) {
      if (options.hint != nullptr) *options.hint = i;
      return {Verdict::proved};
    }
    if (result.outcome == Attempt::Outcome::vacuous) return {Verdict::vacuous};
    if (i == 0) gap = result.gap;
    for (const Term suspect : result.suspects) add_once(suspects, suspect);
    if (i + 1 != kCheapStrategies || !options.refute) continue;
    if (auto found = find_counterexample(claim, suspects, options)) {
      return {.verdict = Verdict::refuted, .counterexample = std::move(found)};
    }
  }
  return {Verdict::unknown,
          gap + ", and no counterexample was found" + unmodelled_operators(claim)};
}

bool is_quickly_proved(const tensor::Claim& claim) {
  return attempt(claim, kStrategies[kCheapStrategies - 1], {}).outcome == Attempt::Outcome::proved;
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
