#include <gmock/gmock.h>

#include "verify/proof/rule_proof.h"

namespace onnxsat::verify {
namespace {

using testing::HasSubstr;

// What the trials say of a rule that is right over the reals.
std::string loss_of(const std::string& body) {
  const rules::Rule rule =
      rules::parse_rules("rule test scope rank <= 2\n" + body, "t.rules").at(0);
  const RuleProof proof = verify_rule(rule);
  EXPECT_EQ(proof.verdict, Verdict::proved) << body;
  EXPECT_GT(proof.rounding.trials, 0) << body;
  return proof.rounding.loss;
}

constexpr const char* kScaleBeforeShift =
    "match Y = Mul(Add(X, B), S) prefer const(B), const(S) build Y = Add(Mul(X, S), Mul(B, S))\n";
constexpr const char* kSpelledLayerNorm =
    "match C = Sub(X: [N, D], ReduceMean<axes=[1]>(X))\n"
    "      Y = Div(C, Sqrt(Add(ReduceMean<axes=[1]>(Mul(C, C)), E: [])))\n";

TEST(RoundingTrials, RefuseWhatCancels) {
  for (const char* body : {
           kScaleBeforeShift,
           "match Y = MatMul(Add(X: [M, K], S: [K]), W: [K, N]) prefer const(S), const(W)\n"
           "build Y = Add(MatMul(X, W), MatMul(S, W))",
           "match Y = Add(Add(X, A), B) prefer const(A), const(B) build Y = Add(X, Add(A, B))",
           "match Y = Add(Add(X, A: []), B: []) build Y = Add(X, value(A) + value(B))",
           "match Y = Mul(Sub(A, B), Add(A, B)) build Y = Sub(Mul(A, A), Mul(B, B))",
           "match C = Sub(X: [N, D], ReduceMean<axes=[1]>(X)) Y = ReduceMean<axes=[1]>(Mul(C, C))\n"
           "build M = ReduceMean<axes=[1]>(X) Y = Sub(ReduceMean<axes=[1]>(Mul(X, X)), Mul(M, M))",
       }) {
    EXPECT_THAT(loss_of(body), HasSubstr("loses accuracy in float:")) << body;
  }
}

TEST(RoundingTrials, RefuseWhatOverflowsOrUnderflows) {
  EXPECT_NE(loss_of("match Y = Softmax(X: [N, D])\n"
                    "build Y = Div(Exp(X), ReduceSum<axes=[1]>(Exp(X)))"),
            "");
  EXPECT_NE(loss_of("match Y = LogSoftmax(X: [N, D]) build Y = Log(Softmax(X))"), "");
}

TEST(RoundingTrials, KnowTheRuntimesKernels) {
  const std::string spelled = kSpelledLayerNorm;
  const std::string ones = ", Table<shape=[D], value=1>())";
  EXPECT_NE(loss_of(spelled + "build Y = LayerNormalization<epsilon=value(E)>(X" + ones), "");
  EXPECT_EQ(loss_of(spelled + "build Y = LayerNormalization<epsilon=value(E)>(C" + ones), "");
  EXPECT_NE(
      loss_of("match Y = Softmax(X: [N, 2])\n"
              "build Y = Sigmoid(MatMul(X, Table<shape=[2, 2], value=if(i0 == i1, 1, -1)>()))"),
      "");
}

TEST(RoundingTrials, CountAnOverflowInFloat16) {
  const std::string body =
      "match Y = MatMul(Mul(Q: [M, K], C: []), W: [K, N]) build Y = Mul(MatMul(Q, W), C)\n";
  EXPECT_THAT(loss_of(body), HasSubstr("in float16"));
  EXPECT_EQ(loss_of(body + "safe type(Q) != float16"), "");
}

TEST(RoundingTrials, AcceptOrdinaryReassociationAndFolding) {
  for (const char* body : {
           "match Y = Add(Add(A, B), C) build Y = Add(A, Add(B, C))",
           "match Y = Mul(Mul(A, B), C) build Y = Mul(A, Mul(B, C))",
           "match Y = Add(Mul(A, C), Mul(B, C)) build Y = Mul(Add(A, B), C)",
           "match Y = MatMul(MatMul(A: [M, K], B: [K, L]), C: [L, N])\n"
           "build Y = MatMul(A, MatMul(B, C))",
           "match Y = Mul(Mul(X, A), B) prefer const(A), const(B) build Y = Mul(X, Mul(A, B))",
           "match Y = Log(Softmax(X: [N, D])) build Y = LogSoftmax(X)",
       }) {
    EXPECT_EQ(loss_of(body), "") << body;
  }
}

TEST(RoundingTrials, AskWhetherTheGuardExcludesTheData) {
  const std::string rule = kScaleBeforeShift;
  EXPECT_EQ(loss_of(rule + "safe modest(largest(B)), modest(largest(B) * largest(S))"), "");
  // As in a file of version 1.
  EXPECT_EQ(loss_of(rule + "prefer modest(largest(B)), modest(largest(B) * largest(S))"), "");
  EXPECT_NE(loss_of(rule + "safe modest(largest(S))"), "");
  EXPECT_NE(loss_of(rule + "safe largest(X) < 1e30"), "");
  EXPECT_NE(loss_of(rule + "prefer rank(X) > 9"), "");
}

TEST(RoundingTrials, ShowTheDataAndAGuard) {
  const std::string loss = loss_of(kScaleBeforeShift);
  EXPECT_THAT(loss, testing::AllOf(HasSubstr("X is near 1e+06: "), HasSubstr("B is near -1e+06: "),
                                   HasSubstr("safe modest(largest(B))")));
  EXPECT_EQ(loss, loss_of(kScaleBeforeShift));
}

TEST(RoundingTrials, RefuseARuleFromOutside) {
  const auto rules = rules::parse_rules(std::string("rule mine\n") + kScaleBeforeShift, "my.rules");
  EXPECT_THAT([&] { require_proved(rules); },
              testing::ThrowsMessage<Error>(HasSubstr("'mine' is refused: it loses accuracy")));
}

TEST(RoundingTrials, RefuseBuiltinRulesWithoutTheirGuards) {
  for (const char* name : {"collect_shifts", "scale_before_shift", "matmul_of_shift",
                           "conv_of_shift", "winograd", "winograd_two_rows"}) {
    const auto builtin = std::ranges::find(rules::builtin_rules(), name, &rules::Rule::name);
    ASSERT_NE(builtin, rules::builtin_rules().end());
    rules::Rule rule = *builtin;
    rule.safe.clear();
    RoundingTrials trials(rule);
    for (const tensor::Claim& claim : sample_claims(rule, 24, 0)) trials.offer(claim);
    EXPECT_NE(trials.run().loss, "") << name;
  }
}

}  // namespace
}  // namespace onnxsat::verify
