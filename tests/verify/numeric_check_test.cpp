#include "verify/numeric/check.h"

#include <gmock/gmock.h>

#include "fixtures/error_of.h"
#include "frontend/model_file.h"

namespace onnxsat::verify {
namespace {

using fixtures::error_of;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

tensor::Model parse(const std::string& graph) {
  return frontend::parse_model(R"(<ir_version: 8, opset_import: ["": 17]> g )" + graph);
}

// Two bodies under one signature.
CheckResult check(const std::string& head, const std::string& before, const std::string& after,
                  const CheckOptions& options = {}) {
  return check_numerically(parse(head + "{" + before + "}"), parse(head + "{" + after + "}"),
                           options);
}

std::string verdict(const std::string& head, const std::string& before, const std::string& after,
                    const CheckOptions& options = {}) {
  const CheckResult result = check(head, before, after, options);
  return to_string(result.status) + ": " + result.message;
}

TEST(NumericCheck, AllowsRoundingButNotAThousandth) {
  const std::string head =
      "(float[N, 50] x) => (float[N, 50] y) <float a = {3}, float b = {0.33333334}, float c = "
      "{0.333}>";
  const CheckResult result = check(head, "y = Div(x, a)", "y = Mul(x, b)");
  EXPECT_EQ(result.status, CheckStatus::passed);
  EXPECT_GT(result.max_abs_error, 0);
  EXPECT_EQ(result.output, "y");
  EXPECT_GT(result.tolerance, result.max_abs_error);
  EXPECT_THAT(verdict(head, "y = Div(x, a)", "y = Mul(x, c)"),
              StartsWith("failed: the output 'y' differs by"));
}

TEST(NumericCheck, NamesTheFirstTensorThatDiffers) {
  std::string before = "t0 = Neg(x)";
  std::string after = before;
  for (int i = 1; i < 200; ++i) {
    const auto step = [&](const char* type) {
      return " t" + std::to_string(i) + " = " + type + "(t" + std::to_string(i - 1) + ")";
    };
    before += step("Neg");
    after += step(i == 123 ? "Abs" : "Neg");
  }
  const CheckResult result = check("(float[9] x) => (float[9] t199)", before, after);
  EXPECT_THAT(result.message, HasSubstr("first tensor that differs is 't123' (from Neg)"));
  EXPECT_EQ(result.first_difference, "t123");
}

TEST(NumericCheck, FindsWhatIsRightAtOneSizeOnly) {
  EXPECT_THAT(verdict("(float[batch, 4] x) => (float[] y)", "y = ReduceMax<axes = [0]>(x)",
                      "y = Identity(x)"),
              HasSubstr("batch=3"));
  EXPECT_THAT(verdict("(float[1, 2, H, W] x) => (int64[4] y)", "y = Shape(x)",
                      "t = Transpose<perm = [0, 1, 3, 2]>(x) y = Shape(t)"),
              StartsWith("failed"));
}

TEST(NumericCheck, CatchesADroppedGuardAgainstAnEmptyMask) {
  const std::string head =
      "(float[B, S] x, int64[B, S] attention_mask) => (float[B, S] y) <float low = {-inf}, float "
      "zero = {0}>";
  const std::string start = "m = Cast<to = 9>(attention_mask) s = Where(m, x, low) p = Softmax(s) ";
  EXPECT_THAT(
      verdict(head, start + "n = IsNaN(p) y = Where(n, zero, p)", start + "y = Identity(p)"),
      testing::ContainsRegex("failed.*nan rather than 0.*all-zero mask"));
}

TEST(NumericCheck, AHugeMaskExcusesNoOtherElement) {
  const std::string head = "(float[2] x) => (float[3] y) <float[1] low = {-3e38}>";
  EXPECT_THAT(
      verdict(head, "y = Concat<axis = 0>(x, low)", "n = Neg(x) y = Concat<axis = 0>(n, low)"),
      StartsWith("failed"));
}

TEST(NumericCheck, HidesANanOnlyUnderFastMath) {
  const std::string head = "(float[30] x) => (float[30] y)";
  EXPECT_THAT(verdict(head, "l = Log(x) y = Exp(l)", "y = Identity(x)"), StartsWith("failed"));
  EXPECT_EQ(verdict(head, "l = Log(x) y = Exp(l)", "y = Identity(x)", {.fast_math = true}),
            "passed: ");
}

TEST(NumericCheck, TakesBothBranchesOfAComparedInteger) {
  const auto body = [](const std::string& then, const std::string& otherwise) {
    return "c = Equal(rate, k) y = If(c) <then_branch = a () => (float[9] t) { t = " + then +
           "(x) }, else_branch = b () => (float[9] t) { t = " + otherwise + "(x) }>";
  };
  const std::string head = "(float[9] x, int64 rate) => (float[9] y) <int64 k = {16000}>";
  EXPECT_THAT(check(head, body("Neg", "Abs"), body("Neg", "Abs")).notes, ElementsAre());
  EXPECT_THAT(verdict(head, body("Neg", "Abs"), body("Exp", "Abs")), StartsWith("failed"));
  EXPECT_THAT(verdict(head, body("Neg", "Abs"), body("Neg", "Exp")), StartsWith("failed"));
}

TEST(NumericCheck, ReportsABranchNeverTakenInALoop) {
  const std::string body =
      R"(y = Loop(n, , x) <body = l (int64 i, bool c, float[2] v) => (bool c, float[2] w) {
    late = Greater(i, n)
    [pick] w = If(late) <then_branch = a () => (float[2] t) { t = Abs(v) }, else_branch = b () => (float[2] t) { t = Neg(v) }> }>)";
  EXPECT_THAT(check("(float[2] x) => (float[2] y) <int64 n = {3}>", body, body).notes,
              ElementsAre("branches never taken: then_branch of 'pick'"));
}

TEST(NumericCheck, DrawsIndicesFromTheWholeTable) {
  const std::string head =
      "(int64[40] i) => (float[40] y) <float[6] a = {1, 2, 3, 4, 5, 6}, float[6] b = {1, 2, 3, 4, "
      "5, 7}>";
  EXPECT_EQ(check(head, "y = Gather(a, i)", "y = Gather(a, i)").discarded, 0);
  EXPECT_THAT(verdict(head, "y = Gather(a, i)", "y = Gather(b, i)"), StartsWith("failed"));
}

TEST(NumericCheck, TriesADefaultBothWays) {
  const std::string head = "(float[2] x, float w = {2}) => (float[2] y)";
  EXPECT_THAT(verdict(head, "y = Mul(x, w)", "y = Add(x, x)"), HasSubstr("defaults overridden"));
  EXPECT_EQ(check_numerically(parse(head + "{ y = Mul(x, w) }"),
                              parse("(float[2] x) => (float[2] y) { y = Add(x, x) }"))
                .status,
            CheckStatus::passed);
}

TEST(NumericCheck, GivesBothModelsTheSameDraws) {
  const std::string head = "(float[N, 9] x) => (float[N, 9] y)";
  const std::string body = "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)";
  EXPECT_EQ(verdict(head, body, "b = RandomNormalLike(x) a = RandomNormalLike(x) y = Sub(a, b)"),
            "passed: ");
  EXPECT_EQ(verdict(head, body, "d = RandomNormalLike(x) c = RandomNormalLike(x) y = Sub(c, d)"),
            "passed: ");
  EXPECT_THAT(verdict(head, body, "a = RandomNormalLike(x) y = Sub(a, a)"), StartsWith("failed"));
}

TEST(NumericCheck, SeedsWhatCannotReadATableOfDraws) {
  const std::string head = "(float[N, 9] x) => (float[N, 9] y)";
  const std::string start = "p = Sigmoid(x) kept = Bernoulli(p) ";
  EXPECT_EQ(verdict(head, start + "y = Mul(x, kept)", start + "y = Mul(kept, x)"), "passed: ");
  EXPECT_THAT(verdict(head, start + "y = Mul(x, kept)", start + "y = Mul(x, p)"),
              StartsWith("failed"));
}

TEST(NumericCheck, LeavesOutWhatAFunctionDraws) {
  const auto model = frontend::parse_model(R"(<ir_version: 8, opset_import: ["": 17, "my": 1]>
    g (float[2] x) => (float[2] r, float[2] y) { r = my.Draw(x) y = Neg(x) }
    <domain: "my", opset_import: ["": 17]> Draw (x) => (r) { r = RandomNormalLike(x) })");
  const CheckResult result = check_numerically(model, model);
  EXPECT_EQ(result.status, CheckStatus::passed);
  EXPECT_THAT(result.notes, Contains("random outputs, not compared: 'r'"));
}

TEST(NumericCheck, JudgesSmallProbabilitiesByTheirOwnScale) {
  const std::string head =
      "(float[40, 2] x) => (float[40, 2] y) <float one = {1}, int64[2] swap = {1, 0}>";
  EXPECT_THAT(verdict(head, "y = Softmax(x)",
                      "p = Softmax(x) q = Gather<axis = 1>(p, swap) y = Sub(one, q)"),
              StartsWith("failed"));
}

TEST(NumericCheck, AllowsWhatTheFirstModelLosesItself) {
  const std::string head = "(float[40] x) => (float[40] y) <float far = {1000}>";
  EXPECT_EQ(verdict(head, "s = Add(x, far) t = Sub(s, far) y = Abs(t)", "y = Abs(x)"), "passed: ");
  EXPECT_THAT(verdict(head, "y = Abs(x)", "s = Add(x, far) t = Sub(s, far) y = Abs(t)"),
              StartsWith("failed"));
}

TEST(NumericCheck, FindsWhatShowsOnHardDataOnly) {
  const std::string head =
      "(float[8, 32] x) => (float[8, 32] y) <float a = {1e-7}, float b = {1e-6}>";
  const auto standardized = [](const std::string& variance, const std::string& epsilon) {
    return "m = ReduceMean<axes = [1]>(x) d = Sub(x, m) " + variance + " e = Add(v, " + epsilon +
           ") s = Sqrt(e) y = Div(d, s)";
  };
  const std::string two_passes = "q = Mul(d, d) v = ReduceMean<axes = [1]>(q)";
  const std::string one_pass =
      "q = Mul(x, x) r = ReduceMean<axes = [1]>(q) n = Mul(m, m) v = Sub(r, n)";
  EXPECT_THAT(verdict(head, standardized(two_passes, "a"), standardized(one_pass, "a")),
              HasSubstr("a large mean"));
  EXPECT_THAT(verdict(head, standardized(two_passes, "a"), standardized(two_passes, "b")),
              HasSubstr("tiny values"));
}

TEST(NumericCheck, TakesTheUsersTolerance) {
  const std::string head =
      "(float[50] x) => (float[50] y) <float a = {3}, float b = {0.33333334}, float c = {0.333}>";
  EXPECT_EQ(verdict(head, "y = Div(x, a)", "y = Mul(x, c)", {.tolerance = 0.01}), "passed: ");
  EXPECT_THAT(verdict(head, "y = Div(x, a)", "y = Mul(x, b)", {.tolerance = 0}),
              HasSubstr("(tolerance 0)"));
}

TEST(NumericCheck, TriesOnlyTheGivenInputsIfToldTo) {
  const std::string head = "(float x, float z) => (float y)";
  const auto two = tensor::Tensor::scalar(tensor::ElementType::float32, 2.0);
  CheckOptions options{.hints = {.inputs = {{"x", two}}}};
  EXPECT_THAT(check(head, "y = Add(x, z)", "y = Add(z, x)", options).notes,
              ElementsAre("the given inputs lack 'z'; random values stand in"));
  options.only_inputs = true;
  EXPECT_THAT(verdict(head, "y = Add(x, z)", "y = Mul(x, z)", options),
              testing::ContainsRegex("^skipped.*'z'"));
  options.hints.inputs["z"] = two;
  const CheckResult result = check(head, "y = Add(x, z)", "y = Mul(x, z)", options);
  EXPECT_EQ(result.status, CheckStatus::passed);
  EXPECT_EQ(result.trials, 1);
}

TEST(NumericCheck, ShowsProgressAndEndsAtItsTimeLimit) {
  const std::string head = "(float[2] x) => (float[2] y) <bool on = {1}>";
  std::vector<std::string> stages;
  check(head, "y = Neg(x)", "y = Neg(x)",
        {.progress = [&](const std::string& stage) { stages.push_back(stage); }});
  EXPECT_THAT(stages, Contains(HasSubstr("the second model on input 2 of")));
  const std::string endless =
      "y = Loop(, on, x) <body = l (int64 i, bool c, float[2] v) => (bool c, float[2] w) { w = "
      "Neg(v) }>";
  EXPECT_THAT(verdict(head, endless, endless, {.time_limit = 0.1}),
              StartsWith("skipped: the time limit"));
}

TEST(NumericCheck, ToleratesTippedRoundingsButNotWrongOnes) {
  const std::string head =
      "(float[100000] x) => (float[100000] y) <float a = {0.003}, float b = {333.33334}>";
  const std::string rounded = "h = Div(x, a) y = Round(h)";
  const CheckResult result = check(head, rounded, "h = Mul(x, b) y = Round(h)");
  EXPECT_EQ(result.status, CheckStatus::passed);
  EXPECT_EQ(result.max_abs_error, 1);
  const std::string whole =
      "(float[100000] x) => (int32[100000] y) <float a = {0.003}, float b = {333.33334}>";
  EXPECT_EQ(
      verdict(whole, "h = Div(x, a) y = Cast<to = 6>(h)", "h = Mul(x, b) y = Cast<to = 6>(h)"),
      "passed: ");
  EXPECT_THAT(verdict(whole, "h = Div(x, a) y = Cast<to = 6>(h)",
                      "h = Div(x, a) r = Round(h) y = Cast<to = 6>(r)"),
              StartsWith("failed"));
}

TEST(NumericCheck, SaysWhatToPassAndUsesIt) {
  const std::string head = "(float[N] x) => (float[] y) <int64[2] s = {7, 143}>";
  const std::string body = "y = Reshape(x, s)";
  EXPECT_THAT(verdict(head, body, body), testing::ContainsRegex("^skipped.*--inputs"));
  const CheckResult result = check(head, body, body, {.hints = {.dims = {{"N", 1001}}}});
  EXPECT_EQ(result.status, CheckStatus::passed);
  EXPECT_THAT(result.notes, ElementsAre("checked at one size only: N=1001"));
}

TEST(NumericCheck, SurvivesAnIntegerDivisionByZero) {
  const std::string body = "d = Sub(x, one) y = Div(one, d)";
  const CheckResult result = check("(int32[50] x) => (int32[50] y) <int32 one = {1}>", body, body);
  EXPECT_EQ(result.status, CheckStatus::passed);
}

TEST(NumericCheck, SkipsAModelWithoutAKernelButFailsAResultWithoutOne) {
  const std::string head = "(float[2] x) => (float[2] y)";
  EXPECT_THAT(verdict(head, "y = other.Op(x)", "y = other.Op(x)"), StartsWith("skipped"));
  EXPECT_THAT(verdict(head, "y = Neg(x)", "y = other.Op(x)"), StartsWith("failed"));
}

TEST(TypicalSizes, ComeFromHintsOrAreAssumed) {
  const auto graph =
      parse("(float[batch, sequence] x, float[?, 2] z) => (float[] y) { y = Neg(x) }").graph;
  const auto z =
      tensor::Tensor::from_bytes(tensor::ElementType::float32, {5, 2}, std::string(40, '\0'));
  const TypicalSizes typical = typical_sizes(graph, {.dims = {{"batch", 8}}, .inputs = {{"z", z}}});
  EXPECT_EQ(typical.sizes,
            (std::map<std::string, std::int64_t>{{"?z.0", 5}, {"batch", 8}, {"sequence", 128}}));
  EXPECT_THAT(typical.guessed, ElementsAre("sequence"));
  EXPECT_THAT(error_of([&] { typical_sizes(graph, {.dims = {{"bacth", 8}}}); }),
              HasSubstr("did you mean 'batch'"));
  EXPECT_THAT(error_of([&] { typical_sizes(graph, {.inputs = {{"z", z.reshaped({10})}}}); }),
              HasSubstr("the model takes"));
}

}  // namespace
}  // namespace onnxsat::verify
