#include "verify/proof/rule_proof.h"

#include <gmock/gmock.h>

#include "runtime/session.h"
#include "verify/proof/counterexample.h"

namespace onnxsat::verify {
namespace {

using testing::HasSubstr;

rules::Rule rule_of(const std::string& body) {
  return rules::parse_rules("version 1\nrule test\n" + body, "test.rules").at(0);
}

std::string refusal(const std::string& body) {
  try {
    require_proved(std::vector{rule_of(body)});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(RuleProof, TheParallelGemmRuleNeedsItsGuard) {
  const auto rules = rules::read_rules("examples/parallel_gemm/merge.rules");
  const auto proofs = verify_rules(rules);
  ASSERT_EQ(proofs.size(), 2);
  EXPECT_EQ(proofs[0].verdict, Verdict::refuted);
  EXPECT_THAT(describe_failure(proofs[0]), HasSubstr("the bias has"));
  EXPECT_THAT(proofs[0].suggestion, testing::UnorderedElementsAre("N[0] == P[0]", "N[1] == P[1]"));
  EXPECT_EQ(proofs[1].verdict, Verdict::proved);
  EXPECT_EQ(proofs[1].cases, 7);
}

TEST(RuleProof, ARefutedRuleIsRefused) {
  EXPECT_THAT(refusal("match Y = Sub(A, B)\nbuild Y = Sub(B, A)"), HasSubstr("is refuted"));
}

TEST(RuleProof, ARuleThatIsWrongAtOneRankIsRefuted) {
  EXPECT_THAT(refusal("match Y = Relu(X)\nbuild Y = if(rank(X) == 5, X, Max(X, 0))"),
              HasSubstr("is refuted"));
}

TEST(RuleProof, ARuleThatIsWrongOnlyWhenEmptyIsRefuted) {
  EXPECT_THAT(
      refusal("match Y = MatMul(Div(A: [M, K], S: []), B: [K, N])\nbuild Y = Div(MatMul(A, B), S)"),
      HasSubstr("K=0"));
}

TEST(RuleProof, AVacuousRuleIsRefused) {
  EXPECT_THAT(refusal("match Y = Relu(X: [M, N])\nwhere M < N, N < M\nbuild Y = X"),
              HasSubstr("never valid"));
}

TEST(RuleProof, ARuleFromOutsideCannotExcuseItself) {
  EXPECT_THAT(refusal("tested \"trust me\"\nmatch Y = Neg(Neg(X))\nbuild Y = X"),
              HasSubstr("only a built-in rule"));
}

TEST(RuleProof, AWrongRuleIsRefutedThoughMarkedTested) {
  const rules::Rule rule = rule_of("tested \"trust me\"\nmatch Y = Neg(X)\nbuild Y = X");
  EXPECT_EQ(verify_rule(rule).verdict, Verdict::refuted);
}

TEST(RuleProof, HidingANanNeedsFastMath) {
  const std::string body = "match Y = Sub(Add(X: [N], Z: [N]), Z)\nbuild Y = X";
  EXPECT_THAT(refusal(body), HasSubstr("mark it fast_math"));
  EXPECT_EQ(refusal("fast_math\n" + body), "");
  EXPECT_THAT(refusal("match Y = Exp(Log(X))\nbuild Y = X"), HasSubstr("mark it fast_math"));
}

TEST(RuleProof, SaysWhenARuleSpreadsANan) {
  const rules::Rule rule = rule_of(
      "match Y = Concat<axis=0>(A: [1], B: [1])\nbuild Y = Add(Concat<axis=0>(A, B), Sub(A, A))");
  const RuleProof proof = verify_rule(rule);
  EXPECT_EQ(proof.verdict, Verdict::proved);
  EXPECT_EQ(proof.spreads, "A holds a NaN");
  EXPECT_TRUE(proof.is_refused());
  EXPECT_THAT(describe_failure(proof), HasSubstr("ask for finite()"));
}

TEST(RuleProof, FiniteOfAComputedTensorSparesWhatReachesIt) {
  EXPECT_EQ(refusal("match T = Neg(A: [1])\nY = Concat<axis=0>(T, B: [1])\nwhere finite(T)\n"
                    "build Y = Add(Concat<axis=0>(T, B), Sub(T, T))"),
            "");
}

// How a claim fares in ONNX Runtime at drawn sizes: nothing if its left side cannot be run there,
// and else the difference, which is empty if there is none.
std::optional<std::string> try_in_runtime(const tensor::Claim& claim, DataStyle style,
                                          bool allow_empty, Random& random) {
  const Setting setting(claim, 0);
  const auto sizes = draw_sizes(setting, random);
  if (!sizes) return std::nullopt;
  const tensor::Claim instance = instantiate(claim, all_values(setting, *sizes));
  const auto inputs = draw_inputs(instance, style, random);
  if (!inputs) return std::nullopt;
  const Run reference = run_reference(instance.before, *inputs);
  if (reference.status != Run::Status::done || reference.undefined) return std::nullopt;
  if (auto difference =
          compare_runs(instance.before, reference, run_reference(instance.after, *inputs), 1e-6)) {
    return difference->reason;
  }
  runtime::NamedTensors feed;
  for (std::size_t i = 0; i < inputs->size(); ++i) {
    // Its kernels take empty tensors unevenly, and half precision rounds too much to compare.
    const tensor::Tensor& input = (*inputs)[i];
    if ((input.count() == 0 && !allow_empty) ||
        (is_float(input.element()) && bits_of(input.element()) == 16))
      return std::nullopt;
    feed.emplace(instance.before[instance.before.inputs[i]].name, input);
  }
  try {
    const auto run = [&](const tensor::Graph& graph) {
      Run result = run_of(
          runtime::Session(as_model(graph), {runtime::Optimization::none, 1, true}).run(feed));
      result.largest = 1e4 * std::max(reference.largest, 1.0);
      return result;
    };
    return compare_runs(instance.before, run(instance.before), run(instance.after), 1e-3)
        .value_or(Disagreement{})
        .reason;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The rule with a lower scope, whose cases are quick to list.
rules::Rule narrowed(rules::Rule rule) {
  rule.scope.rank = std::min(rule.scope.rank, 4);
  rule.scope.arity = std::min(rule.scope.arity, 3);
  return rule;
}

TEST(BuiltinRules, AgreeWithOnnxRuntimeOnDrawnShapesAndData) {
  for (const rules::Rule& rule : rules::builtin_rules()) {
    Random random(1);
    auto claims = sample_claims(narrowed(rule), 16, 1);
    if (claims.empty()) claims = sample_claims(rule, 16, 1);
    int runs = 0;
    for (std::size_t draw = 0; draw < 400 && runs < 4 && !claims.empty(); ++draw) {
      const tensor::Claim& claim = claims[draw % claims.size()];
      const auto difference =
          try_in_runtime(claim, random() % 2 == 0 ? DataStyle::ordinary : DataStyle::positive,
                         draw >= 200, random);
      EXPECT_EQ(difference.value_or(""), "") << rule.name << ": " << claim.label;
      runs += difference ? 1 : 0;
    }
    EXPECT_GT(runs, 0) << rule.name << " was never run";
  }
}

// The text with one word changed: a number, an operator, a comparison, a name or a whole guard.
std::string mutate(std::string text, Random& random) {
  const std::vector<std::pair<std::string, std::string>> changes = {
      {"Add(", "Sub("},   {"Add(", "Mul("},  {"Mul(", "Add("}, {"Mul(", "Div("},
      {"Sub(", "Add("},   {"Div(", "Mul("},  {"Relu", "Abs"},  {"Sqrt(", "Abs("},
      {"0", "1"},         {"1", "0"},        {"1", "2"},       {"2", "3"},
      {" == ", " >= "},   {" == ", " <= "},  {" < ", " <= "},  {" >= ", " != "},
      {" != ", " >= "},   {" + ", " - "},    {" - ", " + "},   {"where", "prefer"},
      {"(A, B", "(B, A"}, {"A)", "B)"},      {"B)", "A)"},     {"W)", "V)"},
      {"S)", "1)"},       {"group=1, ", ""}, {"$p[$a]", "$a"}, {"inverse(", "sorted("},
      {"$e>", "1>"}};
  const std::size_t start = text.find("match");
  for (int attempt = 0; attempt < 50; ++attempt) {
    const auto& [from, to] = changes[random() % changes.size()];
    const std::size_t place = text.find(from, start + random() % (text.size() - start));
    if (place != std::string::npos) return text.replace(place, from.size(), to);
  }
  return "";
}

// Each case is judged alone, which tests far more than whole rules would: most mutants are wrong
// in some case, and the prover must not be taken in by any.
TEST(Mutants, NoCaseIsProvedThatDiffersNumerically) {
  Random random(7);
  int proved = 0;
  int wrong = 0;
  for (const rules::Rule& rule : rules::builtin_rules()) {
    for (int round = 0; round < 2; ++round) {
      const std::string text =
          mutate(rule.source->text.substr(rule.begin, rule.end - rule.begin), random);
      std::vector<tensor::Claim> claims;
      try {
        for (const rules::Rule& mutant : rules::parse_rules("version 1\n" + text, "mutant")) {
          claims = sample_claims(narrowed(mutant), 1, random());
        }
      } catch (const Error&) {
        continue;
      }
      for (const tensor::Claim& claim : claims) {
        const Setting setting(claim, 0);
        bool differs = false;
        for (int draw = 0; draw < 6 && !differs; ++draw) {
          const auto sizes = draw_sizes(setting, random);
          if (!sizes) break;
          differs = differs_at(setting, *sizes) == true;
        }
        // A wrong Winograd can take minutes to give up on.
        const Deadline deadline(2);
        const bool is_proved = differs ? prove(claim, {.refute = false}).verdict == Verdict::proved
                                       : is_quickly_proved(claim);
        EXPECT_FALSE(differs && is_proved) << text << "\n" << claim.label;
        proved += is_proved ? 1 : 0;
        wrong += differs ? 1 : 0;
      }
    }
  }
  EXPECT_GT(proved, 10);
  EXPECT_GT(wrong, 50);
}

// Random mutants seldom hit the one number that a long rule depends on.
TEST(Mutants, OfTheIntricateRulesAreNotProved) {
  const std::vector<std::array<std::string, 3>> mutants = {
      {"winograd", "0, -$a * $bb, -$bb, $a, 1, 0,", "0, -$a * $bb, -$bb, $b, 1, 0,"},
      {"winograd", "4 * i3 + i1>", "3 * i3 + i1>"},
      {"winograd_four_rows", "[-8, 4, -2][i0]", "[-8, 4, 2][i0]"},
      {"winograd_two_rows", "pads=[1, $l, $extra, $r]", "pads=[0, $l, $extra + 1, $r]"},
      {"upsample_into_conv", "i0 + i1 == 3", "i0 + i1 == 4"},
      {"conv_transpose_by_phases", "axis=2, start=$p - 1, count=$p, step=-1", "axis=2, count=$p"},
      {"guard_from_mask", "Where(Blank, 0, 1))", "Where(Blank, 1, 1))"},
      {"guard_from_mask", "Add(Scores, Where(Blank, 0, M))", "Add(Scores, M)"},
      {"guard_from_mask", "finite(Scores), ", ""},
      {"guard_without_mask", "finite(Scores), ", ""},
      {"guard_from_one_column", "Where(Blank,", "Where(Not(Blank),"},
      {"fuse_attention", "[0, 3, 1, 2]>(K)", "[0, 3, 2, 1]>(K)"},
      {"value_bias_after_attention", "(Q, K, V, M), C)", "(Q, K, V, M), Neg(C))"},
      {"lrn_as_conv", "$b == 0.75, Mul", "$b == 0.25, Mul"},
      {"softplus_from_exp", "Add(Relu(X),", "Add(X,"},
      {"requantize_nothing", "$s > 1e-30", "$s > -1"}};
  for (const auto& [name, from, to] : mutants) {
    const rules::Rule& rule = *std::ranges::find(rules::builtin_rules(), name, &rules::Rule::name);
    std::string text = rule.source->text.substr(rule.begin, rule.end - rule.begin);
    ASSERT_THAT(text, HasSubstr(from)) << name;
    text.replace(text.find(from), from.size(), to);
    const auto mutant = rules::parse_rules("version 2\n" + text, "mutant");
    // Long enough to prove the rule itself in a case.
    const Deadline deadline(name == "winograd" ? 8 : 3);
    const auto is_proved = [](const tensor::Claim& claim) {
      return prove(claim, {.refute = false}).verdict == Verdict::proved;
    };
    EXPECT_FALSE(std::ranges::all_of(sample_claims(mutant[0], 4, 0), is_proved))
        << name << ": " << to;
  }
}

TEST(RuleProof, IntegersWrap) {
  const auto verdict = [](const std::string& body) {
    return to_string(
        verify_rule(rule_of("scope any type, rank <= 1\n" + body), {.suggest = false}).verdict);
  };
  EXPECT_EQ(verdict("match Y = Div(Mul(X, 2), 2)\nwhere type(X) == int32\nbuild Y = X"), "refuted");
  EXPECT_EQ(verdict("match Y = Sub(Add(X, Z: []), Z)\nwhere type(X) == int32\nbuild Y = X"),
            "proved");
}

}  // namespace
}  // namespace onnxsat::verify
