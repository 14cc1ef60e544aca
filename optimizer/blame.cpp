// A wrong rule may make two e-classes one, which no selection can undo. So each experiment is a new
// search, which may make only the first so many rewrites, and a bisection finds the one with which
// the model starts to fail.
//
// The first suspects are the rewrites on the way to the failed selection. Their experiments take
// the newest forms: with the cheapest, a wrong step would stay hidden until a right rule made it
// pay, and that rule would get the blame. If that does not bring the failure back, every rewrite
// that was made is a suspect, and the experiments choose as the pipeline does.
//
// Every experiment takes the ways out that hard limits force. If the fault is in those, one rule
// after the other is left out, in the hope that there is another way.

#include "optimizer/blame.h"

#include <fmt/format.h>

#include "optimizer/judge.h"
#include "optimizer/obstacles.h"

namespace onnxsat::optimizer {
namespace {

Inspection try_only(const Job& job, std::span<const Rewrite> rewrites, bool newest_forms) try {
  if (job.options.progress)
    job.options.progress(fmt::format("looking for the fault in {} rewrites", rewrites.size()));
  const std::set<Rewrite> only(rewrites.begin(), rewrites.end());
  const Proposal proposal = Proposal::search(job, {&only, newest_forms});
  return inspect(job, newest_forms ? job.lowered(proposal.main().best()) : best_of(proposal).model);
} catch (const BeyondLimits&) {
  // Without the other rewrites there is no model, and so no wrong one.
  return {};
}

// `failure` is what all the suspects together give.
Blame bisect(const Job& job, std::span<const Rewrite> suspects, bool newest_forms,
             Inspection failure) {
  std::size_t least = 0;
  std::size_t failing = suspects.size();
  while (least < failing) {
    const std::size_t count = (least + failing) / 2;
    Inspection found = try_only(job, suspects.first(count), newest_forms);
    if (found.failed()) {
      failing = count;
      failure = std::move(found);
    } else {
      least = count + 1;
    }
  }
  return {failing > 0 ? std::optional(suspects[failing - 1]) : std::nullopt, std::move(failure)};
}

Blame blame_a_choice(const Proposal& proposal, const Inspection& failure) {
  const Job& job = proposal.job();
  const std::vector<Rewrite> made = proposal.rewrites_made();
  if (made.empty()) return {std::nullopt, failure};
  const std::vector<Rewrite> used = proposal.rewrites_used();
  if (Inspection replay = try_only(job, used, true); replay.failed())
    return bisect(job, used, true, std::move(replay));
  return bisect(job, made, false, failure);
}

bool is_right_without(const Job& job, const rules::Rule* way_out) try {
  if (job.options.progress) job.options.progress("looking for the fault in " + way_out->name);
  const std::set<Rewrite> none;
  const Proposal proposal = Proposal::search(job, {.only = &none, .without = way_out});
  return !inspect(job, best_of(proposal).model).failed();
} catch (const Error&) {
  return false;
}

}  // namespace

Blame find_blame(const Proposal& proposal, const Inspection& failure) {
  const std::vector<Rewrite> all_forced = proposal.rewrites_forced();
  if (all_forced.empty()) return blame_a_choice(proposal, failure);
  Blame blame{std::nullopt, try_only(proposal.job(), {}, false)};
  if (!blame.inspection.failed()) return blame_a_choice(proposal, failure);
  std::set<const rules::Rule*> tried;
  for (const Rewrite& forced : all_forced) {
    if (tried.insert(forced.rule).second && is_right_without(proposal.job(), forced.rule))
      return {forced, std::move(blame.inspection)};
  }
  return blame;
}

}  // namespace onnxsat::optimizer
