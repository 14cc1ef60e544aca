#include "optimizer/explain/assumptions.h"

#include <algorithm>

#include "io/error.h"
#include "tensor/likely_size.h"
#include "verify/numeric/assumed_sizes.h"

namespace onnxsat::optimizer {
namespace {

// Each costs a search.
constexpr std::size_t kMostGuesses = 12;
// A smaller share of the cost is not worth a promise.
constexpr double kLeastGain = 5e-3;

std::vector<std::string> guessed_conditions(const Optimization& optimization) {
  const Job& job = optimization.proposal().job();
  std::vector<std::string> guesses;
  const auto consider = [&](std::string text) {
    std::erase(text, '?');
    if (guesses.size() == kMostGuesses || std::ranges::contains(guesses, text)) return;
    try {
      const auto assumed = verify::read_assumptions(job.input.graph, std::span(&text, 1));
      if (verify::meets(assumed, job.input.graph, job.options.inputs, job.given_context.sizes))
        guesses.push_back(text);
    } catch (const Error&) {
      // It speaks of a size that no input has, so the user cannot vouch for it.
      return;
    }
  };
  const tensor::Terms sizes = frontend::readable_sizes(job.graph);
  for (const tensor::Term size : sizes) {
    if (size.kind() == tensor::TermKind::symbol && tensor::likely(size) != size)
      consider(tensor::likely(size).name());
  }
  for (const tensor::Term size : sizes) {
    if (size.kind() != tensor::TermKind::symbol || size.bounds().least > 0) continue;
    consider(tensor::likely(size).name() + " >= 1");
  }
  for (const auto& held : optimization.search().saturator().held_back())
    consider(to_string(held.guard));
  return guesses;
}

double cost_assuming(const Job& job, std::span<const std::string> conditions) {
  Options options = job.options;
  options.assumptions.append_range(conditions);
  options.context = job.given_context;
  options.initializers = frontend::Initializers::overridable;
  options.tune_on.reset();
  options.record = false;
  const std::unique_ptr<Job> assuming = prepare(job.input, std::move(options));
  return best_of(Proposal::search(*assuming)).figures.estimate.total;
}

}  // namespace

std::optional<AssumptionAdvice> advise_assumptions(const Optimization& optimization) {
  const Job& job = optimization.proposal().job();
  AssumptionAdvice advice{guessed_conditions(optimization)};
  if (advice.conditions.empty() || job.options.objective != cost::Objective::latency)
    return std::nullopt;
  const double current = optimization.after().estimate.total;
  const double noise = kLeastGain * current;
  advice.cost = cost_assuming(job, advice.conditions);
  if (advice.cost >= current - noise) return std::nullopt;
  const double lowest = advice.cost;
  // The last ones are the boldest, so they are the first to go if they add nothing.
  for (std::size_t i = advice.conditions.size(); i-- > 0;) {
    std::vector<std::string> fewer = advice.conditions;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    const double cost = cost_assuming(job, fewer);
    if (cost <= lowest + noise / 2) advice = {std::move(fewer), cost};
  }
  return advice.conditions.empty() ? std::nullopt : std::optional(advice);
}

}  // namespace onnxsat::optimizer
