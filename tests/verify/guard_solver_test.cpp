#include "verify/smt/guard_solver.h"

#include <gmock/gmock.h>

#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "rules/saturation/saturator.h"

namespace onnxsat::verify {
namespace {

using tensor::Term;
using tensor::Terms;

TEST(GuardSolver, DerivesThatTwoNamesAreOneSize) {
  const Term p = tensor::dimension("p");
  const Term n = tensor::dimension("n");
  const Term q = tensor::dimension("q");
  GuardSolver solver;
  EXPECT_TRUE(solver.entails(Terms{equal(p + q, n + 4), equal(2 * q, 8)}, equal(p, n)).holds);
  EXPECT_TRUE(solver.entails(Terms{equal(p * q, n * q), at_most(1, q)}, equal(p, n)).holds);
  EXPECT_FALSE(solver.entails(Terms{equal(p * q, n * q)}, equal(p, n)).holds);
}

TEST(GuardSolver, GivesSizesThatMeetTheFactsAndBreakTheGuard) {
  const Term p = tensor::dimension("p");
  const Term n = tensor::dimension("n");
  const rules::GuardAnswer answer =
      GuardSolver().entails(Terms{equal(p, n) || equal(p, 1)}, equal(p, n));
  EXPECT_FALSE(answer.holds);
  EXPECT_THAT(answer.breaking_sizes,
              testing::UnorderedElementsAre(std::pair(p, 1), std::pair(n, 2)));
}

struct Outcome {
  std::size_t merges;
  std::vector<rules::HeldBack> held_back;
};

// Two Gemms, of which the first has N columns and a bias of P, and one more node.
Outcome merge_beside(const std::string& node, rules::GuardOracle* oracle) {
  static const auto kRules = rules::read_rules("examples/parallel_gemm/merge.rules");
  const tensor::Graph graph = frontend::normalize(frontend::parse_model(
                                                      R"(<ir_version: 10, opset_import: ["" : 21]>
      g (float[M,K] X, float[K,N] V, float[P] B, float[K,D] W, float[D] C) => (float[?,?] Y, float[?,?] Z, float[?] U) {
        Y = Gemm(X, V, B)
        Z = Gemm(X, W, C)
      )" + node + "}"),
                                                  {.exact_empty = true});
  rules::TensorEGraph egraph(graph, std::vector<bool>(graph.values.size()));
  const std::vector<const rules::Rule*> guarded = {&kRules.at(1)};
  rules::Saturator saturator(egraph, guarded, oracle);
  saturator.run({});
  return {saturator.applications().size(), saturator.held_back()};
}

TEST(GuardSolver, AllowsAMergeBecauseAnotherNodeMakesTheBiasFullWidth) {
  GuardSolver solver;
  const std::string tie =
      "BB = Concat <axis = 0> (B, B) VV = Concat <axis = 1> (V, V) U = MatMul(VV, BB)";
  EXPECT_EQ(merge_beside(tie, &solver).merges, 1);
  EXPECT_EQ(merge_beside(tie, nullptr).merges, 0);
}

TEST(GuardSolver, HoldsBackAMergeWhoseBiasMayBroadcast) {
  GuardSolver solver;
  const Outcome outcome = merge_beside("U = Relu(B)", &solver);
  EXPECT_EQ(outcome.merges, 0);
  ASSERT_EQ(outcome.held_back.size(), 1);
  EXPECT_THAT(outcome.held_back[0].answer.breaking_sizes,
              testing::Contains(std::pair(tensor::dimension("P"), 1)));
}

}  // namespace
}  // namespace onnxsat::verify
