#include <gmock/gmock.h>

#include <algorithm>

#include "frontend/model_file.h"
#include "optimizer/compare/comparison.h"
#include "optimizer/explain/rule_table.h"
#include "optimizer/explain/signature.h"
#include "optimizer/report/markup.h"
#include "optimizer/rule_set.h"
#include "runtime/fold.h"
#include "verify/numeric/check.h"

namespace onnxsat::optimizer {
namespace {

using rules::NodeId;
using rules::TensorEGraph;
using testing::ElementsAre;

// Each step but the first matches what an earlier one made, or matches through its merge.
constexpr const char* kTransposes = R"(<ir_version: 8, opset_import: ["" : 17]>
  g (float[8,16,32] x) => (float[8,16,32] y) {
    [there] a = Transpose<perm=[1,2,0]>(x)
    [relu] b = Relu(a)
    [tanh] c = Tanh(b)
    [back] d = Transpose<perm=[2,0,1]>(c)
    [exp] y = Exp(d) })";

// The second rule matches only since the first has made its two operands one.
constexpr const char* kPremise = R"(<ir_version: 8, opset_import: ["" : 17]>
  g (float[512,2] x) => (float[512,2] y) <float[2,2] v = {1,2,3,4}, float[2,2] w = {5,7,6,9}> {
    n = Neg(x)
    same = Neg(n)
    p = MatMul(x, v)
    q = MatMul(same, w)
    y = Add(p, q) })";

constexpr const char* kLayers = R"(<ir_version: 8, opset_import: ["" : 17]>
  g (float[512,2] x) => (float[512,2] y)
    <float[2,2] v = {1,2,3,4}, float[2,2] w = {5,7,6,9}, float s = {3}> {
    [first] a = MatMul(x, v)
    b = Mul(a, s)
    c = Tanh(b)
    [second] d = MatMul(c, w)
    y = Mul(d, s) })";

Options options_for(const std::string& target, const RuleSwitches& switches = {}) {
  return {.rules = select_rules(switches),
          .context = {.profile = cost::load_profile(target)},
          .record = true};
}

Optimization optimized(const char* text) {
  return optimize(frontend::parse_model(text), options_for("generic"));
}

std::vector<std::size_t> chain_of(const Explanation& explanation) {
  std::vector<std::size_t> chain;
  for (const Region& region : explanation.regions) {
    for (const RuleStep& step : region.steps) chain.push_back(step.application);
  }
  std::ranges::sort(chain);
  return chain;
}

// Applies the given steps, and nothing else, to a fresh e-graph of the source.
class Replay {
 public:
  Replay(const Optimization& optimization, std::span<const std::size_t> chain)
      : search_(optimization.search()),
        egraph_(search_.egraph().source(), runtime::plan_folding(search_.egraph().source(), 4096)),
        saturator_(egraph_, optimization.options().rules) {
    const auto& rules = optimization.options().rules;
    for (const std::size_t position : chain) {
      const rules::Application& step = search_.saturator().applications()[position];
      apply(std::ranges::find(rules, step.rule) - rules.begin(), step);
    }
  }

  // Whether the source's outputs are now known to equal the result's.
  [[nodiscard]] bool reaches(const tensor::Graph& result) const {
    for (std::size_t i = 0; i < result.outputs.size(); ++i) {
      if (!holds(egraph_.class_of(egraph_.source().outputs[i].value), result,
                 result.outputs[i].value)) {
        return false;
      }
    }
    return true;
  }

 private:
  static std::vector<std::uint64_t> look_of(const TensorEGraph& egraph,
                                            std::span<const NodeId> nodes) {
    std::vector<std::uint64_t> look;
    for (const NodeId node : nodes) {
      look.push_back(egraph.is_original(node)
                         ? index(node)
                         : signature(*egraph.op(node), egraph.fact(first_class(node)).type));
    }
    return look;
  }

  void apply(std::size_t rule, const rules::Application& step) {
    std::vector<NodeId> all;
    for (std::uint32_t id = 0; id < egraph_.engine().id_count(); ++id) all.push_back(NodeId{id});
    saturator_.focus_on(all);
    for (const rules::Replacement& found : saturator_.find(rule)) {
      if (look_of(egraph_, found.matched) != look_of(search_.egraph(), step.matched)) continue;
      saturator_.apply(rule, found);
      break;
    }
    egraph_.engine().rebuild();
  }

  [[nodiscard]] bool holds(rules::ClassId eclass, const tensor::Graph& graph,
                           tensor::ValueId value) const {
    if (graph[value].data) return egraph_.fact(eclass).constant.has_value();
    const auto input = std::ranges::find(graph.inputs, value);
    if (input != graph.inputs.end())
      return eclass == egraph_.class_of(egraph_.source().inputs[input - graph.inputs.begin()]);
    const tensor::Node& wanted = graph.nodes[producers(graph)[tensor::index_of(value)]];
    return std::ranges::any_of(egraph_.engine().nodes(eclass), [&](NodeId node) {
      return egraph_.op(node) != nullptr && *egraph_.op(node) == wanted.op &&
             std::ranges::equal(egraph_.operands(node), wanted.inputs,
                                [&](auto operand, auto id) { return holds(operand, graph, id); });
    });
  }

  const Search& search_;
  TensorEGraph egraph_;
  rules::Saturator saturator_;
};

TEST(Explain, ReplayingTheChainReachesTheOutputAndNeedsEveryStep) {
  for (const char* text : {kTransposes, kPremise, kLayers}) {
    SCOPED_TRACE(text);
    const Optimization optimization = optimized(text);
    const Explanation explanation = explain(optimization);
    const std::vector<std::size_t> chain = chain_of(explanation);
    ASSERT_GE(chain.size(), 2);
    EXPECT_TRUE(Replay(optimization, chain).reaches(explanation.result));
    for (std::size_t left_out = 0; left_out < chain.size(); ++left_out) {
      std::vector<std::size_t> shorter = chain;
      shorter.erase(shorter.begin() + static_cast<std::ptrdiff_t>(left_out));
      EXPECT_FALSE(Replay(optimization, shorter).reaches(explanation.result)) << left_out;
    }
  }
}

TEST(Explain, ReplaysTheChainsOfTheExamples) {
  for (const char* name : {"two_orders", "one_place_only", "last_token"}) {
    SCOPED_TRACE(name);
    const Optimization optimization =
        optimize(frontend::read_model(std::string("examples/ordering/") + name + ".onnxtxt"),
                 options_for("ort-cpu"));
    const Explanation explanation = explain(optimization);
    EXPECT_TRUE(Replay(optimization, chain_of(explanation)).reaches(explanation.result));
    EXPECT_FALSE(Replay(optimization, {}).reaches(explanation.result));
  }
}

TEST(Explain, IncludesTheRuleThatAMatchReliedOn) {
  const Explanation explanation = explain(optimized(kPremise));
  ASSERT_EQ(explanation.regions.size(), 1);
  std::vector<std::string> names;
  for (const RuleStep& step : explanation.regions[0].steps) names.push_back(step.rule->name);
  EXPECT_THAT(names, ElementsAre("double_negation", "sum_of_matmuls"));
}

TEST(Explain, CountsRepeatedLayersAndAccountsForTheirSavings) {
  const Optimization optimization = optimized(kLayers);
  const Explanation explanation = explain(optimization);
  const std::vector<Repeated> groups = group_alike(explanation.regions);
  ASSERT_EQ(groups.size(), 1);
  ASSERT_EQ(groups[0].regions.size(), 2);
  EXPECT_EQ(to_string(explanation.regions[0].steps[0].matched), "MatMul 'first', Mul 'b'");
  EXPECT_EQ(operators_in(explanation.regions[0].after), "MatMul");
  EXPECT_NEAR(groups[0].saving,
              optimization.before().estimate.total - optimization.after().estimate.total, 1e-6);
}

TEST(Explain, RecordingDoesNotChangeTheOutput) {
  Options options = options_for("generic");
  options.record = false;
  const Optimization quiet = optimize(frontend::parse_model(kTransposes), options);
  EXPECT_FALSE(quiet.search().egraph().engine().is_recording());
  EXPECT_EQ(frontend::serialize(quiet.output()),
            frontend::serialize(optimized(kTransposes).output()));
}

TEST(RuleTable, TheLossWithoutAGroupIsWhatDisablingItCosts) {
  const Optimization optimization = optimized(kPremise);
  std::vector<GroupRow> groups = tabulate_rules(optimization);
  weigh_groups(optimization, groups);
  ASSERT_GE(groups.size(), 2);
  EXPECT_GT(groups[1].loss, 0);
  for (const GroupRow& group : groups) {
    const Optimization without =
        optimize(frontend::parse_model(kPremise),
                 options_for("generic", {.disable = {group.total.report.name}}));
    EXPECT_NEAR(group.loss.value_or(-1),
                without.after().estimate.total - optimization.after().estimate.total, 1e-6);
  }
}

TEST(Compare, EveryPipelineGivesAnEqualModelOfTheStatedCost) {
  for (const char* text : {kTransposes, kPremise, kLayers}) {
    const Optimization optimization = optimized(text);
    const Comparison comparison(optimization, {.sample = 2});
    EXPECT_FALSE(comparison.saturation_loses());
    for (const Pipeline& pipeline : comparison.pipelines()) {
      const auto model = comparison.model(pipeline);
      ASSERT_TRUE(model);
      EXPECT_NEAR(optimization.figures(*model).estimate.total, pipeline.cost, 1e-6);
      EXPECT_EQ(verify::check_numerically(optimization.input(), *model).status,
                verify::CheckStatus::passed);
    }
  }
}

TEST(Compare, APassLooksThroughStepsThatGainNothing) {
  const Optimization optimization = optimized(kTransposes);
  Passes passes(optimization);
  for (const Policy policy : kPolicies) {
    const Passes::State result = passes.run(Order{"transposes"}, policy, 1);
    EXPECT_EQ(passes.outline(result).nodes.size(), 3) << to_string(policy);
  }
}

TEST(Compare, ApplyingEveryMatchDoesNotUndoItself) {
  const Optimization optimization = optimized(R"(<ir_version: 8, opset_import: ["" : 17]>
    g (float[1,4,32,32] x) => (float[1,4,16,16] y) {
      r = Relu(x)
      y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) })");
  Passes passes(optimization);
  const tensor::Graph result = passes.outline(passes.run(Order{"pools"}, Policy::always, 1));
  EXPECT_EQ(result.nodes.back().op.type, "Relu");
}

TEST(Compare, SeedsASaturationThatALimitStopped) {
  Options options = options_for("generic");
  options.limits.iterations = 1;
  const Optimization optimization = optimize(frontend::parse_model(kTransposes), options);
  Comparison comparison(optimization, {.sample = 0});
  ASSERT_TRUE(comparison.saturation_loses());
  comparison.seed();
  EXPECT_FALSE(comparison.saturation_loses());
  EXPECT_THAT(comparison.verdict(), testing::HasSubstr("starting from"));
}

TEST(Markup, KeepsTheEndOfALongNameWithoutSplittingACharacter) {
  EXPECT_EQ(shortened("abcd", 4), "abcd");
  EXPECT_EQ(shortened("abcde", 4), "…cde");
  EXPECT_EQ(shortened("卷积卷积", 6), "…卷积");
  EXPECT_EQ(escaped("<a b=\"&\">"), "&#60;a b=&#34;&#38;&#34;&#62;");
}

}  // namespace
}  // namespace onnxsat::optimizer
