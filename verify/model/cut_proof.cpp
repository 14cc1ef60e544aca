#include "verify/model/cut_proof.h"

#include <algorithm>
#include <cmath>

#include "verify/model/question.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;

constexpr double kRegionSeconds = 10;
// How often a cut takes in one more node, and how many of those cuts go to the prover.
constexpr int kMostGrowth = 12;
constexpr int kMostQuestionsOnOneValue = 3;

bool is_same_graph(const Graph& a, const Graph& b) {
  const auto same_value = [](const tensor::Value& x, const tensor::Value& y) {
    return x.type == y.type && x.data == y.data;
  };
  const auto same_node = [](const tensor::Node& x, const tensor::Node& y) {
    return x.inputs == y.inputs && x.outputs == y.outputs && x.op == y.op;
  };
  return a.inputs == b.inputs && a.outputs[0].value == b.outputs[0].value &&
         std::ranges::equal(a.nodes, b.nodes, same_node) &&
         std::ranges::equal(a.values, b.values, same_value);
}

bool is_same_claim(const tensor::Claim& a, const tensor::Claim& b) {
  return a.assumptions == b.assumptions && a.is_inner == b.is_inner &&
         a.shows_rounding == b.shows_rounding && a.wild_inputs == b.wild_inputs &&
         is_same_graph(a.after, b.after) && is_same_graph(a.before, b.before);
}

// Asks the prover, unless it has answered the same question before.
Proof answer(const Question& question, Inquiry& inquiry) {
  for (const Inquiry::Answered& earlier : inquiry.answered) {
    if (earlier.finite == question.finite && is_same_claim(earlier.claim, question.claim))
      return earlier.proof;
  }
  const Deadline deadline(
      std::min(kRegionSeconds, Deadline::seconds_left().value_or(HUGE_VAL) / 4));
  Proof proof = prove(question.claim, {.smtlib = inquiry.options.smtlib,
                                       .refute = false,
                                       .as_model = true,
                                       .finite = question.finite});
  inquiry.answered.emplace_back(question.claim, question.finite, proof);
  return proof;
}

}  // namespace

std::optional<Obstacle> prove_by_cuts(Correspondence& known, tensor::ValueId value,
                                      ClassId eclass) {
  Cut cut(known, value);
  if (!cut.suits_prover())
    return Obstacle{.reason = "no proved rule gives it, and " + cut.unsuited_because()};
  Obstacle obstacle{.reason =
                        "the first model has nothing like it that is made from the same values"};
  int questions = 0;
  for (int growth = 0; growth <= kMostGrowth && questions < kMostQuestionsOnOneValue; ++growth) {
    if (growth > 0 && !cut.grow()) break;
    const auto question = question_on(known, cut, eclass);
    if (!question) continue;
    const Proof proof = answer(*question, known.inquiry);
    Deadline::check();
    if (proof.verdict == Verdict::proved) {
      for (const std::string& assumption : proof.assumptions) known.inquiry.assume(assumption);
      for (const auto& [stored, agreement] : question->shared_weights)
        known.folded[stored] = agreement;
      known.proved_nodes.insert_range(cut.nodes());
      known.settle(value, eclass, Counterpart::Ground::prover);
      return std::nullopt;
    }
    if (questions++ == 0 && !proof.reason.empty()) obstacle = {proof.verdict, proof.reason};
    // A larger cut is no easier.
    if (proof.ran_out_of_time) break;
  }
  return obstacle;
}

}  // namespace onnxsat::verify
