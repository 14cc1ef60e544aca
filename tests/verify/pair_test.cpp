#include "verify/proof/pair.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "frontend/model_file.h"
#include "io/error.h"
#include "runtime/npz.h"

namespace onnxsat::verify {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

PairProof prove_files(const std::string& stem, const PairOptions& options = {}) {
  return prove_pair(frontend::read_model(stem + ".before.onnxtxt"),
                    frontend::read_model(stem + ".after.onnxtxt"), options);
}

PairProof prove_stored(const std::string& name, const PairOptions& options = {}) {
  return prove_files("tests/verify/pairs/" + name, options);
}

PairProof prove_text(const std::string& inputs, const std::string& before, const std::string& after,
                     const PairOptions& options = {}) {
  const auto model = [&](const std::string& body) {
    return frontend::parse_model("<ir_version: 10, opset_import: [\"\" : 21]> g (" + inputs +
                                 ") => (float[?] Y) {" + body + "}");
  };
  return prove_pair(model(before), model(after), options);
}

std::vector<std::string> pairs_in(const std::string& label) {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator("tests/verify/pairs/" + label)) {
    if (file.path().stem().extension() == ".before") names.push_back(file.path().stem().stem());
  }
  std::ranges::sort(names);
  return names;
}

using SoundPair = testing::TestWithParam<std::string>;
using UnsoundPair = testing::TestWithParam<std::string>;

TEST_P(SoundPair, IsProved) {
  // These are sound over the reals, and hide a NaN.
  const bool hides = GetParam() == "cancel_division" || GetParam() == "layernorm_shift" ||
                     GetParam() == "softmax_of_two_as_sigmoid";
  if (hides) {
    EXPECT_EQ(to_string(prove_stored("sound/" + GetParam()).verdict), "refused");
  }
  const PairProof proof =
      prove_stored("sound/" + GetParam(), {.suggest = false, .fast_math = hides});
  EXPECT_EQ(to_string(proof.verdict), "proved")
      << (proof.counterexample ? describe(*proof.counterexample, {}) : proof.reason);
}

TEST_P(UnsoundPair, IsRefutedByARun) {
  const PairProof proof = prove_stored("unsound/" + GetParam(), {.suggest = false});
  ASSERT_EQ(to_string(proof.verdict), "refuted") << proof.reason;
  EXPECT_THAT(proof.counterexample.value().confirmation, testing::StartsWith("ONNX Runtime"));
}

const auto kOwnName = [](const auto& info) { return info.param; };
INSTANTIATE_TEST_SUITE_P(Stored, SoundPair, testing::ValuesIn(pairs_in("sound")), kOwnName);
INSTANTIATE_TEST_SUITE_P(Stored, UnsoundPair, testing::ValuesIn(pairs_in("unsound")), kOwnName);

std::int64_t size_in(const PairProof& proof, const std::string& name) {
  for (const auto& [symbol, value] : proof.counterexample.value().values) {
    if (symbol.name() == name) return std::get<std::int64_t>(value);
  }
  return -1;
}

TEST(Counterexample, HasTheSmallestSizesThatFail) {
  const PairProof proof = prove_stored("unsound/matmul_two_tiles");
  EXPECT_EQ(size_in(proof, "K"), 129);
  EXPECT_EQ(size_in(proof, "M"), 1);
  EXPECT_THAT(proof.suggestion, ElementsAre("K <= 128"));
}

TEST(Counterexample, NamesTheObligationThatFails) {
  const auto obligation = [](const std::string& name) {
    return prove_stored("unsound/" + name, {.suggest = false}).counterexample.value().obligation;
  };
  EXPECT_EQ(obligation("matmul_add_to_gemm"), "validity");
  EXPECT_EQ(obligation("squeeze_without_axes"), "shape");
  EXPECT_EQ(obligation("conv_merge_grouped"), "value");
  EXPECT_EQ(obligation("introduce_division"), "definedness");
}

TEST(Counterexample, IsWrittenAsModelsThatDifferOnItsInputs) {
  const std::string folder = testing::TempDir() + "/onnxsat_counterexample";
  write_counterexample(prove_stored("unsound/transpose_compose_reversed").counterexample.value(),
                       folder);
  const auto inputs = runtime::read_npz(folder + "/inputs.npz");
  const auto run = [&](const std::string& file) {
    return runtime::Session(frontend::read_model(folder + file)).run(inputs);
  };
  EXPECT_FALSE(run("/before.onnxtxt") == run("/after.onnxtxt"));
  std::filesystem::remove_all(folder);
}

std::string verdict_on(const std::string& inputs, const std::string& before,
                       const std::string& after, bool fast_math = false) {
  return to_string(
      prove_text(inputs, before, after, {.suggest = false, .fast_math = fast_math}).verdict);
}

TEST(OnAMachine, IntegersWrapAsTheirTypeDoes) {
  for (const std::string type : {"int8", "uint8", "int32", "uint32", "int64"}) {
    const std::string inputs = type + "[N] A, " + type + "[N] B";
    const std::string as_float = " Y = Cast<to=1>(R)";
    EXPECT_EQ(
        verdict_on(inputs, "S = Add(A, B) R = Sub(S, B)" + as_float, "R = Identity(A)" + as_float),
        "proved")
        << type;
    EXPECT_EQ(verdict_on(inputs, "S = Add(A, B) R = Mul(S, A)" + as_float,
                         "P = Mul(A, A) Q = Mul(A, B) R = Add(P, Q)" + as_float),
              "proved")
        << type;
    EXPECT_EQ(verdict_on(inputs, "S = Add(A, A) T = Add(B, B) R = Less(S, T)" + as_float,
                         "R = Less(A, B)" + as_float),
              "refuted")
        << type;
  }
}

TEST(OnAMachine, AnInfinityInsideAFiniteResultCounts) {
  const std::string inputs = "float[N] A, float[N] B";
  const std::string before = "Q = Div(A, B) Y = Tanh(Q)";
  const std::string after = "P = Mul(A, B) S = Mul(B, B) Q = Div(P, S) Y = Tanh(Q)";
  EXPECT_EQ(verdict_on(inputs, before, after), "refuted");
  EXPECT_EQ(verdict_on(inputs, before, after, true), "proved");
  EXPECT_EQ(verdict_on(inputs, before, "R = Reciprocal(B) Q = Mul(A, R) Y = Tanh(Q)"), "proved");
}

TEST(OnAMachine, HidingANanIsRefusedAtAnySize) {
  for (const std::string shape : {"[N]", "[8, 512]"}) {
    const std::string inputs = "float" + shape + " A, float" + shape + " B";
    EXPECT_EQ(verdict_on(inputs, "S = Add(A, B) Y = Sub(S, B)", "Y = Identity(A)"), "refused");
    EXPECT_EQ(verdict_on(inputs, "S = Add(A, B) Y = Sub(S, B)", "Y = Identity(A)", true), "proved");
    EXPECT_EQ(verdict_on(inputs, "T = IsNaN(A) Y = Where(T, B, A)", "Y = Identity(A)"), "refused");
  }
}

TEST(RoundedConstants, AreEqualUnlessAStepReadsThem) {
  const auto scaled = [](const std::string& op, const std::string& number,
                         const std::string& then) {
    return "C = Constant<value_float=" + number + ">() T = " + op + "(A, C) Y = " + then + "(T)";
  };
  const PairProof proof = prove_text("float[N] A", scaled("Div", "1.7320508", "Erf"),
                                     scaled("Mul", "0.57735026", "Erf"));
  EXPECT_EQ(to_string(proof.verdict), "proved");
  EXPECT_THAT(proof.assumptions, testing::Contains(HasSubstr("rounding")));
  EXPECT_NE(verdict_on("float[N] A", scaled("Div", "3.0", "Erf"), scaled("Mul", "0.33333", "Erf")),
            "proved");
  EXPECT_NE(
      verdict_on("float[N] A", scaled("Div", "3.0", "Floor"), scaled("Mul", "0.33333334", "Floor")),
      "proved");
}

TEST(Assumptions, AreOnlyThoseThatTheProofUsed) {
  EXPECT_THAT(prove_text("float[N, M] A", "T = Transpose(A) Y = Transpose(T)", "Y = Identity(A)")
                  .assumptions,
              testing::IsEmpty());
  EXPECT_THAT(
      prove_text("float[N] A", "Y = Add(A, A)", "C = Constant<value_float=2.0>() Y = Mul(A, C)")
          .assumptions,
      UnorderedElementsAre(HasSubstr("real numbers"), HasSubstr("inputs are finite")));
}

TEST(Suggestion, CanBeAboutElementsOrDivisibility) {
  EXPECT_THAT(prove_stored("unsound/maxpool_scale_reorder").suggestion,
              ElementsAre("all(0 <= scale)"));
  EXPECT_THAT(prove_stored("unsound/split_swap_twice").suggestion, ElementsAre("D % 2 == 0"));
}

// Each step is refuted, and proved under the guard that is suggested.
void expect_story(const std::string& step, const std::string& reason,
                  const testing::Matcher<std::vector<std::string>>& guard) {
  const std::string stem = "examples/parallel_gemm/" + step;
  const PairProof proof = prove_files(stem);
  ASSERT_EQ(proof.verdict, Verdict::refuted);
  EXPECT_THAT(proof.counterexample.value().reason, HasSubstr(reason));
  EXPECT_THAT(proof.suggestion, guard);
  EXPECT_EQ(prove_files(stem, {.assumptions = proof.suggestion}).verdict, Verdict::proved);
}

TEST(ParallelGemm, ABiasOfOneBesideOneOfFiveNeedsOneColumn) {
  expect_story("1_one_and_five", "the bias has 6 entries for 7 columns", ElementsAre("N1 == 1"));
}

TEST(ParallelGemm, DynamicBiasesMustBeFullWidth) {
  expect_story("2_dynamic", "the bias has 2 entries for 4 columns",
               UnorderedElementsAre("N == P", "N == Q"));
}

TEST(ParallelGemm, TwoBiasesOfOneNeedOneColumnEach) {
  expect_story("3_both_one", "the bias has 2 entries for 3 columns",
               UnorderedElementsAre("N1 == 1", "N2 == 1"));
}

TEST(ParallelGemm, EqualWidthsAreNotEnough) {
  expect_story("4_equal_widths", "the bias has 2 entries for 4 columns", ElementsAre("N == 1"));
}

TEST(ParallelGemm, ExpandedBiasesNeedNoGuard) {
  EXPECT_EQ(prove_files("examples/parallel_gemm/5_expanded").verdict, Verdict::proved);
}

TEST(Pair, ContradictoryAssumptionsProveNothing) {
  EXPECT_EQ(prove_stored("unsound/matmul_two_tiles", {.assumptions = {"K < M and M < K"}}).verdict,
            Verdict::vacuous);
  EXPECT_EQ(prove_stored("unsound/matmul_two_tiles", {.assumptions = {"K * K == 2"}}).verdict,
            Verdict::vacuous);
}

TEST(Pair, EmptyTensorsCountOnlyIfAsked) {
  EXPECT_EQ(prove_stored("sound/divide_after_matmul", {.least_size = 0}).verdict, Verdict::refuted);
}

TEST(Pair, AnOperatorThatIsNotModelledIsNeverGuessed) {
  const PairProof proof = prove_text("float[N] X", "T = Unique(X) Y = Unique(T)", "Y = Unique(X)");
  EXPECT_EQ(proof.verdict, Verdict::unknown);
  EXPECT_THAT(proof.reason, HasSubstr("Unique"));
}

TEST(Pair, RandomOperatorsAreNotFunctions) {
  const std::string twice = "A = RandomNormalLike(X) B = RandomNormalLike(X) Y = Sub(A, B)";
  EXPECT_EQ(prove_text("float[N] X", twice, "Y = Sub(X, X)").verdict, Verdict::unknown);
}

TEST(Pair, SurvivesAnIntegerDivisionByZero) {
  const std::string cast = " Y = Cast <to = 1> (T)";
  for (const std::string start : {"S = Identity(A)", "K = Shape(A) S, I = TopK(A, K)"}) {
    const PairProof proof =
        prove_text("int64[N] A, int64[N] D", start + " T = Identity(S)" + cast,
                   start + " Q = Div(S, D) Z = Sub(Q, Q) T = Add(S, Z)" + cast, {.suggest = false});
    EXPECT_EQ(proof.counterexample.value().obligation, "validity");
  }
}

TEST(Pair, InfinitiesDoNotCancel) {
  const std::string masked = "I = Constant <value_float = inf> () T = Add(X, I) Y = Sub(T, I)";
  EXPECT_NE(prove_text("float[N] X", "Y = Identity(X)", masked).verdict, Verdict::proved);
}

TEST(Pair, WritesItsQueries) {
  std::string script;
  prove_stored("sound/concat_nested",
               {.smtlib = [&](const std::string& query) { script += query; }});
  EXPECT_THAT(script,
              testing::AllOf(HasSubstr("(declare-fun $P () Int)"), HasSubstr("(check-sat)")));
}

TEST(Pair, RejectsAWrongAssumptionWithItsCause) {
  const auto cause = [](const std::string& text) {
    try {
      prove_stored("sound/gemm_merge_full_bias", {.assumptions = {text}});
    } catch (const Error& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_THAT(cause("N3 == 1"), HasSubstr("no input has a dimension named 'N3'"));
  EXPECT_THAT(cause("N1 + 1"), HasSubstr("expected a comparison"));
  EXPECT_THAT(cause("N1 == "), HasSubstr("expected a dimension or a number"));
  EXPECT_THAT(cause("all(C1 < C2)"), HasSubstr("only one input"));
  EXPECT_THAT(cause(std::string(5000, '(')), HasSubstr("nests too deeply"));
}

}  // namespace
}  // namespace onnxsat::verify
