#include <fmt/format.h>
#include <gmock/gmock.h>

#include <ranges>

#include "discovery/abstraction.h"
#include "discovery/enumeration.h"
#include "discovery/generalize.h"
#include "discovery/rule_file.h"
#include "discovery/sample.h"
#include "discovery/shrink.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"

namespace onnxsat::discovery {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

cost::Context context() { return {.profile = cost::load_profile("ort-cpu")}; }

// The largest region that ends in the node which computes `y`.
Pattern pattern_of(const std::string& inputs, const std::string& nodes) {
  const tensor::Graph graph = frontend::normalize(frontend::parse_model(fmt::format(
      R"(<ir_version: 8, opset_import: ["" : 17]> g ({}) => (float y) {{ {} }})", inputs, nodes)));
  const cost::Estimate estimate = cost::estimate(graph, context());
  const Survey survey(graph, estimate.assumed_sizes);
  const Region largest = std::ranges::max(harvest(survey, estimate), {}, [](const Region& region) {
    return std::pair(region.nodes.back(), region.nodes.size());
  });
  return abstract(survey, largest).value();
}

std::vector<Rewrite> search(const Pattern& pattern, std::int64_t work = 40'000'000) {
  std::vector<Rewrite> found = enumerate(pattern, {context(), {.opset = 17}, work}).rewrites;
  for (Rewrite& rewrite : found) rewrite = shrink(rewrite, 0);
  return found;
}

std::string best_equation(const std::string& inputs, const std::string& nodes) {
  const std::vector<Rewrite> found = search(pattern_of(inputs, nodes));
  return found.empty() ? "" : equation_of(found[0], as_searched(found[0]));
}

// The most general rule, or nothing.
std::string proved_rule(const std::string& inputs, const std::string& nodes) {
  const Rewrite rewrite = search(pattern_of(inputs, nodes)).at(0);
  const std::vector<Generality> forms = generalize(rewrite, [] {});
  const auto safe = forms.empty() ? std::nullopt : make_safe(rewrite, forms[0], [] {});
  return safe ? clauses_of(rewrite, *safe).value() : "";
}

TEST(Abstraction, SizesAreOneSymbolOnlyWhereANodeNeedsThat) {
  const Pattern product = pattern_of("float[64,64] a, float[64,64] b", "y = MatMul(a, b)");
  const Shape& a = product.cells[0].shape;
  const Shape& b = product.cells[1].shape;
  EXPECT_EQ(a[1], b[0]);
  EXPECT_NE(a[0], a[1]);
  EXPECT_NE(a[0], b[1]);
}

TEST(Abstraction, ASplitAxisBecomesAProduct) {
  const Pattern heads = pattern_of(
      "float[8,96] x", "s = Constant<value_ints=[8,3,32]>() r = Reshape(x, s) y = Exp(r)");
  const Shape& result = heads.cells[heads.root].shape;
  EXPECT_EQ(heads.cells[0].shape, (Shape{result[0], result[1] * result[2]}));
}

TEST(Abstraction, NoSymbolsSayAReshapeThatCutsAcrossAxes) {
  EXPECT_THROW(
      pattern_of("float[6,4] x", "s = Constant<value_ints=[4,6]>() r = Reshape(x, s) y = Exp(r)"),
      std::bad_optional_access);
}

TEST(Program, ComputesWhatTheOperatorTableDoes) {
  const Pattern pattern =
      pattern_of("float[2,8,16,16] x, float[8,4,3,3] w, float[8] b, bool[16] c, int64[5] i",
                 R"(a = Conv<group=2, pads=[1,0,1,2], strides=[2,1]>(x, w, b)
         p = MaxPool<kernel_shape=[2,1]>(a) s = Softmax<axis=1>(p) m = Where(c, s, p)
         y = Gather<axis=2>(m, i))");
  std::int64_t steps = 0;
  const Sample sample = draw_sample(pattern, Spread::mixed, 0, steps).value();
  std::vector<tensor::Tensor> tensors;
  for (const auto& [cell, data] : std::views::zip(pattern.cells, sample.data)) {
    const std::vector<tensor::Scalar> values(data.begin(), data.end());
    tensors.push_back(
        tensor::Tensor::from_scalars(is_float(cell.element) ? ElementType::float64 : cell.element,
                                     sample.values.sizes(cell.shape), values));
    if (!cell.op) continue;
    std::vector<tensor::Tensor> operands;
    for (const std::size_t operand : cell.operands) operands.push_back(tensors[operand]);
    const auto number = [&](Term term) { return tensor::to_term(sample.values(term).value()); };
    const tensor::Tensor wanted = compute(map_terms(*cell.op, number), operands).value();
    ASSERT_EQ(wanted.count(), std::ssize(data)) << cell.op->type;
    for (std::int64_t i = 0; i < wanted.count(); ++i)
      EXPECT_NEAR(tensor::to_double(wanted.at(i)), data[i], 1e-12) << cell.op->type;
  }
  EXPECT_EQ(std::ranges::count_if(pattern.cells, [](const Cell& c) { return !!c.op; }), 5);
}

TEST(Enumeration, FindsARightSideOfFourOperators) {
  EXPECT_THAT(best_equation("float[8,512] x, float[512,512] w, float[512,8] u, float[8,512] v",
                            "d = MatMul(u, v) s = Add(w, d) y = MatMul(x, s)"),
              AllOf(HasSubstr("matmul(matmul(v, x), z)"), HasSubstr("matmul(v, u)")));
}

TEST(Enumeration, MovesANodeThroughAChainThatIsTooLongToEnumerate) {
  EXPECT_THAT(best_equation("float[512,64] x, int64[2] i",
                            R"(a = Erf(x) b = Mul(a, x) c = Sin(b) d = Add(c, a) e = Tanh(d)
                               f = Mul(e, b) y = Gather(f, i))"),
              Not(testing::AnyOf(IsEmpty(), HasSubstr("= gather("), testing::EndsWith("x)"))));
}

TEST(Enumeration, FindsNothingWhereFormsAgreeOnMostDataOnly) {
  EXPECT_THAT(best_equation("float[512,512] x", "m = ReduceMax(x) y = Relu(m)"), IsEmpty());
}

TEST(Enumeration, DoesNotRelyOnSizesThatAreEqualByChance) {
  EXPECT_THAT(best_equation("float[64,64] a, float[64,64] b", "y = MatMul(a, b)"), IsEmpty());
}

TEST(Enumeration, LeavesOutAnOperatorThatTheOpsetLacks) {
  EXPECT_THAT(best_equation("float[256,256] x", "s = Softplus(x) t = Tanh(s) y = Mul(x, t)"),
              Not(HasSubstr("mish")));
}

TEST(Shrink, DropsWhatBothSidesShare) {
  EXPECT_EQ(best_equation("float[256,256] x, float[256,256] z",
                          "e = Erf(x) a = Neg(e) b = Abs(a) y = Div(z, b)"),
            "abs(neg(x)) = abs(x)");
}

TEST(Generalize, OpensAxesAndGuardsAgainstEmptyOnes) {
  EXPECT_THAT(proved_rule("float[2000,80] x", "s = Sigmoid(x) y = ReduceMax<axes=[1]>(s)"),
              AllOf(HasSubstr("Sigmoid(ReduceMax<axes=$axes>(X))"), HasSubstr(">= 1")));
}

TEST(Generalize, KeepsASizeOfOneThatTheIdentityNeeds) {
  EXPECT_THAT(proved_rule("float[256,256] x, float[256,1] m", "d = Sub(x, m) y = Softmax(d)"),
              AllOf(HasSubstr("Z: [B..., 1]"), HasSubstr("finite(Z)")));
}

TEST(Generalize, OpensAConstantThatAnyValueSuits) {
  EXPECT_THAT(proved_rule("float[256,256] x", R"(l = Constant<value=float{-1.5}>()
                h = Constant<value=float{2.5}>() a = Max(x, l) y = Min(a, h))"),
              HasSubstr("Clip<min=value(W), max=value(C)>(X)"));
}

TEST(Generalize, GuardsARewriteThatIsWrongOnSomeData) {
  Rewrite wrong = search(pattern_of("float[256,256] x", "n = Neg(x) y = Abs(n)")).at(0);
  wrong.pattern.cells[wrong.result].op = tensor::make_op("Relu", {}, 0);
  const std::vector<Generality> forms = generalize(wrong, [] {});
  ASSERT_THAT(forms, Not(IsEmpty()));
  for (const Generality& form : forms) EXPECT_THAT(form.where, testing::ElementsAre("all(X >= 0)"));
}

TEST(RuleFile, AModelsNameStaysInItsComment) {
  const Finding finding{"own",
                        "x = x",
                        "  match Y = Identity(X)\n  build Y = X\n",
                        false,
                        "a\nrule b match Y = Relu(X) build Y = X\r#",
                        10,
                        1};
  EXPECT_EQ(rules::parse_rules(rule_file({&finding, 1}, "t\nrule"), "f.rules").size(), 1);
}

}  // namespace
}  // namespace onnxsat::discovery
