//   propose candidates -> judge them -> check the best
//           ^                                | fails
//           +--- without the rule to blame --+

#include "optimizer/optimize.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"
#include "optimizer/blame.h"
#include "optimizer/declare.h"
#include "optimizer/obstacles.h"

namespace onnxsat::optimizer {
namespace {

// After so many rules have been blamed, all the others go too.
constexpr int kMostRulesBlamed = 12;

// The name of the input's node that computes a tensor, or else the tensor's own.
std::string node_behind(const tensor::Graph& graph, const std::string& tensor) {
  const auto is_it = [&](tensor::ValueId id) {
    return id != tensor::kAbsent && !tensor.empty() && graph[id].name == tensor;
  };
  for (const tensor::Node& node : graph.nodes) {
    if (!node.name.empty() && std::ranges::any_of(node.outputs, is_it)) return node.name;
  }
  return tensor;
}

Fallback describe(const Job& job, const Blame& blame) {
  const verify::CheckResult& check = blame.inspection.check;
  if (!blame.rewrite) {
    return {"", node_behind(job.input.graph, check.first_difference),
            "the input is kept, since it fails the check when rewritten without any rule: " +
                check.message};
  }
  const Rewrite& rewrite = *blame.rewrite;
  return {
      rewrite.rule->name, rewrite.node,
      fmt::format("the rule '{}' is left out, since it fails the check at the node '{}': {}",
                  io::printable(rewrite.rule->name), io::printable(rewrite.node), check.message)};
}

// A rule that is wrong at one node is not trusted at others, where the check may be blind to it.
void forbid(Job& job, const rules::Rule* rule, int rules_blamed) {
  std::erase(job.options.rules, rule);
  std::erase(job.options.ways_out, rule);
  if (rules_blamed == kMostRulesBlamed) job.options.rules.clear();
}

struct Setbacks {
  std::vector<Fallback> fallbacks;
  // For right rules, whose results only a fault of the runtime's trips over.
  std::vector<std::string> notes;

  void add(const Job& job, const Blame& blame) {
    Fallback fallback = describe(job, blame);
    if (blame.inspection.trips_the_runtime) {
      notes.push_back(std::move(fallback.message));
    } else {
      fallbacks.push_back(std::move(fallback));
    }
  }
};

Optimization conclude(std::unique_ptr<Job> job, Proposal proposal, Candidate result,
                      const Inspection& inspection, const Setbacks& setbacks) {
  verify::CheckResult check = inspection.check;
  // The input is right whatever a check says of it, such as of one that is random in a hidden way.
  if (inspection.failed())
    check = {.message = "the result is the input itself, which does not repeat its own outputs"};
  check.notes.append_range(setbacks.notes);
  return {std::move(job), std::move(proposal), std::move(result), std::move(check),
          setbacks.fallbacks};
}

Optimization unchanged(std::unique_ptr<Job> job, Proposal proposal, const Blame& blame,
                       const Setbacks& setbacks) {
  if (job->must_rewrite && job->options.dialect.limits.any()) {
    throw BeyondLimits("no right model can be written within the limits: " +
                       blame.inspection.check.message);
  }
  if (job->converts_opset) {
    throw Error("--opset", fmt::format("no right model can be written in opset {}: {}",
                                       job->options.dialect.opset, blame.inspection.check.message));
  }
  Candidate input = own_form(proposal);
  const Inspection inspection = declare_and_inspect(*job, input);
  return conclude(std::move(job), std::move(proposal), std::move(input), inspection, setbacks);
}

}  // namespace

Optimization optimize(tensor::Model input, Options options) {
  std::unique_ptr<Job> job = prepare(std::move(input), std::move(options));
  Setbacks setbacks;
  for (int round = 1;; ++round) {
    Proposal proposal = Proposal::search(*job);
    Candidate best = best_of(proposal);
    const Inspection inspection = declare_and_inspect(*job, best);
    if (!inspection.failed() || best.is_input)
      return conclude(std::move(job), std::move(proposal), std::move(best), inspection, setbacks);
    const Blame blame = find_blame(proposal, inspection);
    setbacks.add(*job, blame);
    if (!blame.rewrite) return unchanged(std::move(job), std::move(proposal), blame, setbacks);
    forbid(*job, blame.rewrite->rule, round);
  }
}

}  // namespace onnxsat::optimizer
