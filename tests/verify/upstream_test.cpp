// Rewrites of other compilers, and the means by which the prover reaches them: functions, and
// operands that are known only at run time.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "frontend/model_file.h"
#include "io/error.h"
#include "verify/proof/pair.h"

namespace onnxsat::verify {
namespace {

// "sound/NAME" and "unsound/NAME".
std::vector<std::string> upstream_pairs() {
  std::vector<std::string> stems;
  for (const auto& file : std::filesystem::recursive_directory_iterator("tests/verify/upstream")) {
    const std::filesystem::path& path = file.path();
    if (path.stem().extension() == ".before")
      stems.push_back(path.parent_path().filename() / path.stem().stem());
  }
  std::ranges::sort(stems);
  return stems;
}

using UpstreamRewrite = testing::TestWithParam<std::string>;

TEST_P(UpstreamRewrite, IsDecidedAsLabelled) {
  const auto verdict = [](bool fast_math) {
    const std::string stem = "tests/verify/upstream/" + GetParam();
    return to_string(prove_pair(frontend::read_model(stem + ".before.onnxtxt"),
                                frontend::read_model(stem + ".after.onnxtxt"),
                                {.suggest = false, .fast_math = fast_math})
                         .verdict);
  };
  const std::string found = verdict(false);
  if (GetParam().starts_with("unsound")) {
    EXPECT_EQ(found, "refuted");
  } else {
    // The labels are about the reals.
    EXPECT_EQ(found == "refused" ? verdict(true) : found, "proved");
  }
}

INSTANTIATE_TEST_SUITE_P(Stored, UpstreamRewrite, testing::ValuesIn(upstream_pairs()),
                         [](const auto& info) {
                           std::string name = info.param;
                           std::ranges::replace(name, '/', '_');
                           return name;
                         });

struct Side {
  std::string nodes;
  std::string functions;
};

PairProof prove_sides(const std::string& inputs, const Side& before, const Side& after,
                      const PairOptions& options = {.suggest = false}) {
  const auto model = [&](const Side& side) {
    return frontend::parse_model(fmt::format(
        R"(<ir_version: 10, opset_import: ["" : 21, "my" : 1, "com.microsoft" : 1]>
           g ({}) => (Y) {{ {} }} {})",
        inputs, side.nodes, side.functions));
  };
  return prove_pair(model(before), model(after), options);
}

std::string verdict_of(const std::string& inputs, const Side& before, const Side& after) {
  return to_string(prove_sides(inputs, before, after).verdict);
}

std::string local(const std::string& definition, const std::string& domain = "my", int opset = 21) {
  return fmt::format(R"(<domain: "{}", opset_import: ["" : {}, "my" : 1]> {} )", domain, opset,
                     definition);
}

TEST(LocalFunction, DefinesACustomOperatorWithItsAttributes) {
  const std::string leaky = local(
      "Leaky <slope: float = 0.25> (x) => (y) "
      "{ y = LeakyRelu<alpha: float = @slope>(x) }");
  const Side plain{"Y = LeakyRelu<alpha=0.25>(X)"};
  EXPECT_EQ(verdict_of("float[N] X", plain, {"Y = my.Leaky(X)", leaky}), "proved");
  EXPECT_EQ(verdict_of("float[N] X", plain, {"Y = my.Leaky<slope=0.5>(X)", leaky}), "refuted");
}

TEST(LocalFunction, CallsOthersAndLeavesOutOperands) {
  const std::string both = local("Inner (x, lo, hi) => (y) { y = Clip(x, lo, hi) }") +
                           local("Outer (x, hi) => (y, z) { y = my.Inner(x, , hi) z = Neg(x) }");
  EXPECT_EQ(verdict_of("float[N] X, float c", {"Y = Min(X, c)"}, {"Y, Z = my.Outer(X, c)", both}),
            "proved");
}

TEST(LocalFunction, MayHoldWhatIsNotModelled) {
  const Side called{"Y = my.Volume(X)", local("Volume (x) => (y) { t = Relu(x) y = Det(t) }")};
  EXPECT_EQ(verdict_of("float[N,N] X", {"T = Relu(X) U = Relu(T) Y = Det(U)"}, called), "proved");
}

TEST(LocalFunction, IsComparedByItsBodyAndNotByItsName) {
  EXPECT_EQ(verdict_of("float[N] X", {"Y = my.F(X)", local("F (x) => (y) { y = Relu(x) }")},
                       {"Y = my.F(X)", local("F (x) => (y) { y = Abs(x) }")}),
            "refuted");
}

TEST(LocalFunction, DoesNotReplaceAnOperatorOfTheRuntime) {
  const Side shadowed{"Y = com.microsoft.Gelu(X)",
                      local("Gelu (x) => (y) { y = Neg(x) }", "com.microsoft")};
  EXPECT_EQ(verdict_of("float[N] X", shadowed, {"Y = Gelu(X)"}), "proved");
  EXPECT_EQ(verdict_of("float[N] X", shadowed, {"Y = Neg(X)"}), "refuted");
}

TEST(LocalFunction, StaysOpaqueIfItIsMalformedOrOfAnotherOpset) {
  for (const std::string& function : {local("F (x) => (y) { y = Softmax(missing) }"),
                                      local("F (x) => (y) { t = Softmax(y) y = Softmax(t) }"),
                                      local("F (x) => (y) { t = Softmax(x) }"),
                                      local("F (x) => (y) { y = Softmax(x) }", "my", 11)}) {
    const PairProof proof =
        prove_sides("float[N] X", {"Y = my.F(X)", function}, {"Y = Softmax(X)"});
    EXPECT_EQ(to_string(proof.verdict), "unknown") << function;
    EXPECT_THAT(proof.reason, testing::HasSubstr("F 'Y'"));
  }
}

TEST(LocalFunction, ThatCallsItselfOrLacksAnInputIsAnError) {
  const Side endless{"Y = my.F(X)", local("F (x) => (y) { y = my.F(x) }")};
  EXPECT_THROW(prove_sides("float[N] X", endless, endless), Error);
  const Side narrow{"Y = my.F(X, X)", local("F (x) => (y) { y = Neg(x) }")};
  EXPECT_THROW(prove_sides("float[N] X", narrow, narrow), Error);
}

// ONNX Runtime has no CPU kernel to compare with.
TEST(FusedOperator, BiasSoftmaxSpansTheAxesFromItsOwnOn) {
  const Side unfused{"T = Add(X, B) Y = Softmax(T)"};
  const auto fused = [](int axis, int inner) {
    return Side{fmt::format("Y = com.microsoft.BiasSoftmax<axis={}, is_inner_broadcast={}>(X, B)",
                            axis, inner)};
  };
  EXPECT_EQ(verdict_of("float[N,H,S] X, float[N,1,S] B", unfused, fused(2, 1)), "proved");
  EXPECT_EQ(verdict_of("float[N,H,S] X, float[N,1,S] B", unfused, fused(2, 0)), "unknown");
  EXPECT_EQ(verdict_of("float[N,H,S] X, float[H,S] B", unfused, fused(1, 0)), "refuted");
}

const Side kPadTwice{"T = Pad(X, p) Y = Pad(T, q)"};
const Side kPadOnce{"s = Add(p, q) Y = Pad(X, s)"};
constexpr const char* kPadInputs = "float[N] X, int64[2] p, int64[2] q";

TEST(SteeringInput, IsPartOfTheCounterexample) {
  const Counterexample found = prove_sides(kPadInputs, kPadTwice, kPadOnce).counterexample.value();
  EXPECT_THAT(found.confirmation, testing::StartsWith("ONNX Runtime"));
  const auto value =
      std::ranges::find(found.values, "p[1]", [](const auto& entry) { return entry.first.name(); });
  ASSERT_NE(value, found.values.end());
  EXPECT_EQ(found.inputs.at("p").at(1), value->second);
}

TEST(SteeringInput, TakesAssumptionsOnAllOrOneOfItsElements) {
  for (const char* assumption : {"all(p >= 0) and all(q >= 0)", "q[0] == 0 and q[1] == 0"}) {
    const PairProof proof =
        prove_sides(kPadInputs, kPadTwice, kPadOnce, {.assumptions = {assumption}});
    EXPECT_EQ(to_string(proof.verdict), "proved") << assumption;
  }
  EXPECT_THROW(prove_sides(kPadInputs, kPadTwice, kPadOnce, {.assumptions = {"q[2] == 0"}}), Error);
}

TEST(NarrowingCast, IsExactOnlyForWhatCameFromTheNarrowType) {
  const Side there_and_back{"T = Cast<to=10>(X) Y = Cast<to=1>(T)"};
  EXPECT_NE(verdict_of("float[N] X", {"Y = Identity(X)"}, there_and_back), "proved");
  const PairProof proof = prove_sides(
      "float16[N] X", {"T = Cast<to=1>(X) U = Tanh(T) Y = Cast<to=10>(U)"}, {"Y = Tanh(X)"});
  EXPECT_THAT(proof.assumptions, testing::Contains(testing::HasSubstr("cast back")));
}

TEST(CastOfASize, IsExactUnlessAWholeNumberShowsItsRounding) {
  const std::string size = "n = Shape(X) f = Cast<to=1>(n) ";
  EXPECT_EQ(
      verdict_of("float[N] X", {"Y = ReduceMean(X)"}, {size + "s = ReduceSum(X) Y = Div(s, f)"}),
      "proved");
  EXPECT_NE(verdict_of("float[N] X", {"Y = Shape(X)"}, {size + "Y = Cast<to=7>(f)"}), "proved");
}

}  // namespace
}  // namespace onnxsat::verify
