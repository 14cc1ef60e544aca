// Runs tests/rules/cases/*.cases. Each rule has a line "NAME fires: GRAPH" and a near miss,
// "NAME stays: GRAPH", and may have more. A graph is written like a rule's right side. A name with
// a shape is a float input if it is a capital and a constant of seeded numbers if not; I, J and i
// hold indices, P and p booleans, K integers. A name among the sizes is a dynamic dimension.

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <random>
#include <ranges>
#include <set>

#include "io/file.h"
#include "rules/saturation/snapshot.h"
#include "runtime/session.h"
#include "verify/proof/counterexample.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;

struct Case {
  std::string rule;
  bool fires;
  std::string graph;
};

std::vector<Case> read_cases() {
  std::vector<Case> cases;
  for (const auto& file : std::filesystem::directory_iterator("tests/rules/cases")) {
    const std::string text = io::read_text(file.path());
    for (const auto part : std::views::split(text, '\n')) {
      const std::string line(part.begin(), part.end());
      if (line.empty() || line[0] == '#') continue;
      if (line[0] == ' ') {
        cases.back().graph += "\n" + line;
        continue;
      }
      cases.emplace_back(line.substr(0, line.find(' ')), line.contains(" fires:"),
                         line.substr(line.find(':') + 1));
    }
  }
  return cases;
}

Tensor seeded(const TensorType& type, std::mt19937& random) {
  const auto sizes = to_integers(*type.shape).value();
  std::vector<Scalar> values(product(*type.shape).as_integer().value());
  for (Scalar& value : values) {
    value = std::uniform_real_distribution(is_float(type.element) ? 0.25 : 0, 1.99)(random);
    if (type.element == ElementType::boolean) value = to_double(value) > 1;
  }
  return Tensor::from_scalars(type.element, sizes, values);
}

class GraphReader : Knowledge {
 public:
  explicit GraphReader(const std::string& text)
      : rule_(parse_syntax("rule r match Y = Identity(X) build " + text, "case")[0]) {}

  Graph read() {
    interpreter_.element = ElementType::float32;
    walk(rule_.build, [&](const Expr& expr) { declare(expr); });
    for (const Statement& statement : rule_.build) {
      const ValueId value = add(statement.value);
      interpreter_.bind(statement.target.name, value);
      if (statement.target.name[0] == 'Y')
        interpreter_.graph.add_output(statement.target.name, value);
    }
    return interpreter_.graph;
  }

 private:
  void declare(const Expr& expr) {
    if (expr.shape.empty()) return;
    for (const Expr& size : expr.shape[0].args) {
      if (interpreter_.is_open(size)) interpreter_.bind(size.name, dimension(size.name));
    }
    TensorType type{ElementType::float32, interpreter_.list(expr.shape[0])};
    if (std::string_view("IJKi").contains(expr.name[0])) type.element = ElementType::int64;
    if (std::string_view("Pp").contains(expr.name[0])) type.element = ElementType::boolean;
    Graph& graph = interpreter_.graph;
    const bool constant = std::islower(expr.name[0]) != 0;
    interpreter_.bind(expr.name, constant ? graph.add_constant(seeded(type, random_))
                                          : graph.add_input(expr.name, type));
  }

  // Unlike a rule, this keeps a Reshape that changes nothing.
  ValueId add(const Expr& expr, ElementType scalar = ElementType::float32) {
    if (expr.kind != Expr::Kind::node) {
      const rules::Value given = interpreter_.evaluate(expr);
      if (const auto* id = std::get_if<ValueId>(&given)) return *id;
      return interpreter_.graph.add_constant(
          Tensor::scalar(scalar, evaluate(std::get<Term>(given)).value()));
    }
    const Operator* definition = find_operator(expr.name);
    if (definition == nullptr) throw Error("", "no operator " + expr.name);
    std::vector<ValueId> operands;
    for (const Expr& operand : expr.args) {
      const Role role =
          definition->operands[std::min(operands.size(), definition->operands.size() - 1)];
      const ElementType other = role == Role::indices ? ElementType::int64 : ElementType::boolean;
      operands.push_back(add(operand, role == Role::data ? scalar : other));
      if (role == Role::data) scalar = interpreter_.graph[operands.back()].type.element;
    }
    std::vector<Attribute> attributes;
    for (const Expr& given : expr.attributes) {
      attributes.emplace_back(
          given.name, interpreter_.attribute(given.args[0], *definition->attribute(given.name)));
    }
    return interpreter_.graph.add(expr.name, operands, attributes);
  }

  Term is_constant(ValueId /*id*/) override { throw DoesNotApply(); }
  Term is_finite(ValueId /*id*/) override { throw DoesNotApply(); }
  Term is_doubled(ValueId /*id*/) override { throw DoesNotApply(); }
  Term value(ValueId /*id*/) override { throw DoesNotApply(); }
  Term holds_everywhere(ValueId /*id*/, Term /*predicate*/) override { throw DoesNotApply(); }
  Term near(Term /*actual*/, Term /*expected*/) override { throw DoesNotApply(); }

  Rule rule_;
  Chooser chooser_;
  Interpreter interpreter_{rule_, *this, chooser_};
  std::mt19937 random_{1};
};

// The same sizes for the dynamic dimensions of both graphs: small, and unequal where they may be.
Claim with_sizes(const Claim& claim) {
  const verify::Setting setting(claim, 0);
  for (const std::int64_t step : {1, 0}) {
    for (std::int64_t first = 2; first <= 32; ++first) {
      verify::Assignment sizes;
      for (const Term symbol : setting.free_symbols())
        sizes.emplace(symbol, first + step * std::ssize(sizes));
      if (meets_facts(setting, sizes))
        return verify::instantiate(claim, all_values(setting, sizes));
    }
  }
  throw Error("", "no sizes suit this case");
}

// From the operators' formulas, or by ONNX Runtime where those would be slow.
std::vector<Tensor> outputs_of(const Graph& graph) {
  std::mt19937 random(2);
  std::vector<Tensor> inputs;
  runtime::NamedTensors feed;
  for (const ValueId input : graph.inputs)
    feed.emplace(graph[input].name, inputs.emplace_back(seeded(graph[input].type, random)));
  const auto is_large = [](const tensor::Value& value) { return static_bytes(value.type) > 4096; };
  if (std::ranges::any_of(graph.values, is_large))
    return runtime::Session(verify::as_model(graph), {runtime::Optimization::none}).run(feed);
  const verify::Run run = verify::run_reference(graph, inputs);
  if (run.status != verify::Run::Status::done) throw Error("", "not computed: " + run.complaint);
  return run.outputs;
}

void expect_same_values(const Claim& claim) {
  const std::vector<Tensor> before = outputs_of(claim.before);
  const std::vector<Tensor> after = outputs_of(claim.after);
  ASSERT_EQ(before.size(), after.size());
  for (std::size_t output = 0; output < before.size(); ++output) {
    ASSERT_EQ(before[output].sizes(), after[output].sizes());
    for (std::int64_t i = 0; i < before[output].count(); ++i) {
      const double wanted = to_double(before[output].at(i));
      const double got = to_double(after[output].at(i));
      if (std::isfinite(wanted)) {
        ASSERT_NEAR(wanted, got, 1e-4 * (1 + std::abs(wanted)));
      } else {
        ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted))) << got;
      }
    }
  }
}

void run_case(const Case& tried) {
  const auto rule = std::ranges::find(builtin_rules(), tried.rule, &Rule::name);
  ASSERT_NE(rule, builtin_rules().end());
  const Graph graph = GraphReader(tried.graph).read();
  TensorEGraph egraph(graph, constant_values(graph));
  Saturator saturator(egraph, std::vector{&*rule});
  saturator.run({.max_iterations = 1});
  ASSERT_EQ(!saturator.applications().empty(), tried.fires);

  if (!tried.fires) return;

  const Snapshot snapshot(egraph);
  Choices newest;
  for (const auto& value : snapshot.alternatives().values) {
    newest.push_back(egraph.is_original(snapshot.node(newest.size(), value.ways.size() - 1))
                         ? 0
                         : value.ways.size() - 1);
  }
  expect_same_values(with_sizes({graph, snapshot.extract(newest).graph}));
}

TEST(Library, EachRuleFiresOnItsCaseAndNotOnItsNearMiss) {
  for (const Case& tried : read_cases()) {
    SCOPED_TRACE(tried.rule + ":" + tried.graph);
    EXPECT_NO_THROW(run_case(tried));
  }
}

TEST(Library, EachRuleHasACaseOfBothKinds) {
  std::set<std::pair<std::string, bool>> covered;
  for (const Case& tried : read_cases()) covered.emplace(tried.rule, tried.fires);
  for (const Rule& rule : builtin_rules()) {
    EXPECT_TRUE(covered.contains({rule.name, true}) && covered.contains({rule.name, false}))
        << rule.name;
  }
}

}  // namespace
}  // namespace onnxsat::rules
