#include <fmt/format.h>
#include <gmock/gmock.h>

#include "frontend/model_file.h"
#include "optimizer/blame.h"
#include "optimizer/obstacles.h"
#include "optimizer/optimize.h"
#include "optimizer/rule_set.h"

namespace onnxsat::optimizer {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Not;

// Merges two e-classes, and adds no e-node.
constexpr const char* kDropRelu = "rule drop_relu\n match Y = Relu(X)\n build Y = X\n";
// Adds a cheaper form.
constexpr const char* kTanhAsAbs = "rule tanh_as_abs\n match Y = Tanh(X)\n build Y = Abs(X)\n";

// Every model has a pair of Transposes before `nodes`, which a right rule removes.
tensor::Model model_with(const std::string& nodes, const std::string& type = "float") {
  return frontend::parse_model(fmt::format(R"(<ir_version: 8, opset_import: ["" : 17]>
    g ({0}[64,16] x, bool c) => ({0}[64,16] y) <{0} k = {{1.702}}, {0} heat = {{0.8}}> {{
      there = Transpose<perm=[1,0]>(x)
      t = Transpose<perm=[1,0]>(there)
      {1} }})",
                                           type, nodes));
}

class FallBack : public testing::Test {
 protected:
  // The rules are not proved, as the command would have them.
  Options options_with(const std::string& own_rules) {
    if (!own_rules.empty()) own_rules_ = rules::parse_rules(own_rules, "mine.rules");
    return {.rules = select_rules({}, own_rules_),
            .context = {.profile = cost::load_profile("generic")},
            .check = verify::CheckOptions(),
            .progress = [this](const std::string& stage) { checks_ += stage == "checking"; }};
  }

  static void expect_right_with_the_other_gains(const Optimization& result) {
    EXPECT_EQ(result.check().status, verify::CheckStatus::passed);
    EXPECT_EQ(verify::check_numerically(result.input(), result.output()).status,
              verify::CheckStatus::passed);
    EXPECT_THAT(result.after().operators, Not(Contains(Key("Transpose"))));
  }

  static void expect_blamed(const Optimization& result, const char* rule, const char* node) {
    expect_right_with_the_other_gains(result);
    ASSERT_EQ(result.fallbacks().size(), 1);
    const Fallback& fallback = result.fallbacks()[0];
    EXPECT_EQ(fallback.rule, rule);
    EXPECT_EQ(fallback.node, node);
    EXPECT_THAT(fallback.message, AllOf(HasSubstr(rule), HasSubstr(node)));
    EXPECT_THAT(result.rules_used(), Not(Contains(Key(rule))));
  }

  std::vector<rules::Rule> own_rules_;
  int checks_ = 0;
};

TEST_F(FallBack, RightRulesNeedOneCheckAndNoFallBack) {
  const Optimization result = optimize(model_with("y = Relu(t)"), options_with(""));
  expect_right_with_the_other_gains(result);
  EXPECT_THAT(result.fallbacks(), IsEmpty());
  EXPECT_EQ(checks_, 1);
}

TEST_F(FallBack, NamesARuleThatAddsAWrongForm) {
  expect_blamed(optimize(model_with("[squash] y = Tanh(t)"), options_with(kTanhAsAbs)),
                "tanh_as_abs", "squash");
}

Options without_hard_swish(Options options, std::span<const rules::Rule> own_rules) {
  options.ways_out = select_ways_out({}, own_rules);
  options.dialect.limits.operators = std::make_shared<const tensor::HardLimits::Operators>(
      tensor::HardLimits::Operators{"Add", "Clip", "Mul", "Relu", "Transpose"});
  return options;
}

TEST_F(FallBack, TakesAnotherWayOutThanAWrongOne) {
  const Options options =
      options_with("rule as_relu\n match Y = HardSwish(X)\n build Y = Relu(X)\n");
  const Optimization result =
      optimize(model_with("y = HardSwish(t)"), without_hard_swish(options, own_rules_));
  expect_blamed(result, "as_relu", "y");
  EXPECT_THAT(result.after().operators, Not(Contains(Key("HardSwish"))));
}

TEST_F(FallBack, NeverKeepsAnInputThatBreaksTheLimits) {
  const Options options = options_with("rule as_relu\n match Y = Sin(X)\n build Y = Relu(X)\n");
  EXPECT_THROW(optimize(model_with("y = Sin(t)"), without_hard_swish(options, own_rules_)),
               BeyondLimits);
}

TEST_F(FallBack, UndoesARuleThatMergesTwoValues) {
  expect_blamed(optimize(model_with("r = Relu(t) y = Exp(r)"), options_with(kDropRelu)),
                "drop_relu", "r");
}

TEST_F(FallBack, FindsAMergeThatOnlyLetARightRuleMatch) {
  const char* same = "rule larger_of_same\n match Y = Max(Sin(X), Sin(X))\n build Y = Sin(X)\n";
  const auto model = model_with("n = Cos(t) r = Relu(n) a = Sin(r) b = Sin(n) y = Max(a, b)");
  expect_blamed(optimize(model, options_with(std::string(same) + kDropRelu)), "drop_relu", "r");
}

TEST_F(FallBack, BlamesTheWrongStepAndNotTheRightOneThatMadeItPay) {
  const char* detour =
      "rule detour\n match Y = Tanh(X)\n build Y = Sin(Neg(X))\n"
      "rule odd_sine\n match Y = Neg(Sin(Neg(X)))\n build Y = Sin(X)\n";
  Options options = options_with(detour);
  expect_blamed(optimize(model_with("h = Tanh(t) y = Neg(h)"), options), "detour", "h");
}

TEST_F(FallBack, NamesTheNodeWhereTheRuleIsWrong) {
  const auto model = model_with(
      "e = Abs(t) harmless = Relu(e) s = Sin(harmless) harmful = Relu(s) y = Exp(harmful)");
  expect_blamed(optimize(model, options_with(kDropRelu)), "drop_relu", "harmful");
}

TEST_F(FallBack, LooksIntoBodies) {
  const auto model = model_with(R"(y = If<
      then_branch = a () => (float[64,16] p) { [inner] p = Tanh(t) },
      else_branch = b () => (float[64,16] q) { q = Sin(t) }>(c))");
  expect_blamed(optimize(model, options_with(kTanhAsAbs)), "tanh_as_abs", "inner");
}

TEST_F(FallBack, ARuleThatIsWrongAtManyNodesTakesFewChecks) {
  std::string nodes = "v0 = Sin(t)";
  for (int i = 0; i < 60; ++i)
    nodes += fmt::format(" s{0} = Tanh(v{0}) v{1} = Add(s{0}, t)", i, i + 1);
  const Optimization result =
      optimize(model_with(nodes + " y = Sin(v60)"), options_with(kTanhAsAbs));
  expect_right_with_the_other_gains(result);
  EXPECT_EQ(result.fallbacks().size(), 1);
  EXPECT_LE(checks_, 10);
}

TEST_F(FallBack, NamesEachOfTwoWrongRules) {
  const Optimization result = optimize(model_with("a = Relu(t) b = Tanh(t) y = Add(a, b)"),
                                       options_with(std::string(kDropRelu) + kTanhAsAbs));
  expect_right_with_the_other_gains(result);
  EXPECT_THAT(result.fallbacks(),
              testing::UnorderedElementsAre(testing::Field(&Fallback::rule, "drop_relu"),
                                            testing::Field(&Fallback::rule, "tanh_as_abs")));
}

TEST_F(FallBack, KeepsTheOpsetAndTheObjectiveThatWereAskedFor) {
  Options options = options_with(kDropRelu);
  options.dialect.opset = 13;
  options.objective = cost::Objective::memory;
  const Optimization result = optimize(model_with("r = Relu(t) y = Exp(r)"), options);
  expect_blamed(result, "drop_relu", "r");
  EXPECT_EQ(standard_opset(result.output()), 13);
}

// A proposal whose graph was damaged stands for a fault in normalizing or lowering.
TEST_F(FallBack, BlamesNoRuleForAFaultOfTheNormalForm) {
  const std::unique_ptr<Job> job = prepare(model_with("y = Tanh(t)"), options_with(""));
  job->graph = prepare(model_with("y = Sin(t)"), options_with(""))->graph;
  const Proposal proposal = Proposal::search(*job);
  const Inspection failure = inspect(*job, best_of(proposal).model);
  ASSERT_TRUE(failure.failed());
  EXPECT_FALSE(find_blame(proposal, failure).rewrite);
  EXPECT_EQ(frontend::serialize(own_form(proposal).model), frontend::serialize(job->input));
}

TEST_F(FallBack, QuietlyAvoidsWhatTheRuntimeWouldFuseAndThenNotLoad) {
  const auto model = model_with(
      "kx = Mul(t, k) cooled = Div(kx, heat) gate = Sigmoid(cooled) y = Mul(t, gate)", "double");
  for (const std::string& target : cost::builtin_profiles()) {
    for (const bool checks : {true, false}) {
      Options options = options_with("");
      options.context.profile = cost::load_profile(target);
      if (!checks) options.check.reset();
      const Optimization result = optimize(model, options);
      EXPECT_NO_THROW(runtime::Session{result.output()}) << target;
      EXPECT_THAT(result.fallbacks(), IsEmpty());
      EXPECT_THAT(result.after().operators, Not(Contains(Key("Transpose"))));
    }
  }
}

}  // namespace
}  // namespace onnxsat::optimizer
