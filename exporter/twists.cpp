#include "exporter/twists.h"

#include <algorithm>
#include <cmath>

#include "specimen/dressing.h"

namespace onnxsat::exporter {
namespace {

using specimen::one_in;
using specimen::one_of;
using specimen::Random;
using tensor::ElementType;
using tensor::Graph;
using tensor::Tensor;
using tensor::ValueId;

// Calls `visit` with each function of a condition, and the tensor that is its last argument.
void for_each_question(const rules::Expr& condition,
                       const std::function<void(const std::string&, const std::string&)>& visit) {
  rules::walk(condition, [&](const rules::Expr& call) {
    if (call.kind != rules::Expr::Kind::call || call.args.empty()) return;
    const rules::Expr& last = call.args.back();
    if (call.name == "all" && !last.args.empty()) return visit(call.name, last.args[0].name);
    visit(call.name, last.kind == rules::Expr::Kind::index ? last.args[0].name + "[0]" : last.name);
  });
}

void edit_elements(Graph& graph, ValueId id,
                   const std::function<double(double, std::int64_t)>& edit) {
  const Tensor data = graph[id].data.value();
  std::vector<tensor::Scalar> values;
  for (std::int64_t i = 0; i < data.count(); ++i)
    values.push_back(convert(edit(tensor::to_double(data.at(i)), i), data.element()));
  graph[id].data = Tensor::from_scalars(data.element(), data.sizes(), values);
}

void set_first(Graph& graph, ValueId id, double number) {
  edit_elements(graph, id, [&](double old, std::int64_t i) { return i == 0 ? number : old; });
}

bool follow_floats(Graph& graph, const specimen::Neighbour& neighbour) {
  if (!is_float(graph[graph.outputs[0].value].type.element)) return false;
  specimen::put_after(graph, neighbour);
  return true;
}

void make_infinite(Graph& graph, ValueId id, Random& random) {
  if (graph[id].data) return set_first(graph, id, -HUGE_VAL);
  if (one_in(2, random) && follow_floats(graph, specimen::unary("IsNaN"))) return;
  if (!std::ranges::contains(graph.inputs, id)) return;
  const Tensor mask = Tensor::scalar(graph[id].type.element, -HUGE_VAL);
  specimen::put_before(graph, id, specimen::with_constant("Add", mask));
}

void twist_value(const std::string& function, Graph& graph, ValueId id, Random& random) {
  const ElementType element = graph[id].type.element;
  if (function == "all" && graph[id].data)
    set_first(graph, id, one_of(std::array{0, -3, 100}, random));
  if (!is_float(element)) return;
  if (function == "finite") make_infinite(graph, id, random);
  if ((function == "largest" || function == "least") && graph[id].data && one_in(2, random)) {
    const double factor = one_of(std::array{100.0, 100.0, 2000.0, 1e-6}, random);
    edit_elements(graph, id, [&](double old, std::int64_t) { return old * factor; });
  }
  if (function == "tolerant" && one_in(2, random)) follow_floats(graph, specimen::unary("Sqrt"));
  if ((function == "negligible" && one_in(2, random)) || function == "rescaled") {
    const ElementType result = graph[graph.outputs[0].value].type.element;
    follow_floats(graph, specimen::with_constant("Mul", Tensor::scalar(result, 1000.0)));
  }
}

}  // namespace

void twist_wishes(const rules::Expr& condition, specimen::Wishes& wishes, Random& random) {
  for_each_question(condition, [&](const std::string& function, const std::string& name) {
    if (function == "const" && wishes.constants.erase(name) == 0) wishes.constants.insert(name);
    if (function == "type" && !one_in(4, random)) {
      using enum ElementType;
      wishes.element = one_of(std::array{float16, float16, float64, int64, int8}, random);
    }
  });
}

void twist_graph(const rules::Expr& condition, Graph& graph, Random& random) {
  for_each_question(condition, [&](const std::string& function, const std::string& name) {
    const auto id = name.empty() ? std::nullopt : specimen::value_named(graph, name);
    if (id) twist_value(function, graph, *id, random);
  });
}

std::vector<Twist> general_twists(const rules::Variant& variant) {
  std::vector<Twist> twists;
  twists.emplace_back(
      "no step reads a result that is rounded otherwise",
      [](Graph& graph, Random&) { return follow_floats(graph, specimen::unary("Floor")); });
  std::set<std::string> constants = specimen::wanted_constants(variant);
  for (const rules::Step& step : variant.steps) {
    if (!step.uniform || step.zero_bias) continue;
    constants.insert(step.name);
    if (step.literal) continue;
    twists.emplace_back(step.name + " has one value throughout",
                        [name = step.name](Graph& graph, Random&) {
                          const ValueId id = specimen::value_named(graph, name).value();
                          if (graph[id].data.value().count() < 2) return false;
                          edit_elements(graph, id, [](double old, std::int64_t i) {
                            return i != 1 ? old : (old == 0 ? 1 : 0);
                          });
                          return true;
                        });
  }
  if (constants.empty()) return twists;
  twists.emplace_back("a constant is no default of an input",
                      [name = *constants.begin()](Graph& graph, Random&) {
                        const auto id = specimen::value_named(graph, name);
                        if (id && graph[*id].data) graph.inputs.push_back(*id);
                        return id && graph[*id].data;
                      });
  return twists;
}

std::vector<std::string> noisy_variables(const rules::Variant& variant) {
  std::vector<std::string> names;
  for (const rules::Expr& condition : variant.safe) {
    for_each_question(condition, [&](const std::string& function, const std::string& name) {
      if (function == "noisy") names.push_back(name);
    });
  }
  return names;
}

void make_noisy(specimen::Specimen& drawn, const std::string& name, Random& random) {
  const auto id = specimen::value_named(drawn.before, name);
  if (!id || !std::ranges::contains(drawn.before.inputs, *id)) return;
  const tensor::TensorType type = drawn.before[*id].type;
  if (!is_float(type.element) || type.shape.value().empty()) return;
  const Tensor weights = specimen::draw_tensor({type.element, tensor::Shape(2, type.shape->back())},
                                               specimen::Numbers::mixed, random);
  for (Graph* graph : {&drawn.before, &drawn.after})
    specimen::put_before(*graph, *id, specimen::with_constant("MatMul", weights));
}

void drop_biases(specimen::Specimen& drawn) {
  for (const tensor::Node& node : drawn.before.nodes) {
    if (!node.op.definition->zero_bias) continue;
    const ValueId bias = node.inputs.back();
    std::vector<tensor::Shape> shapes;
    for (const ValueId id : node.inputs) shapes.push_back(drawn.before[id].type.shape.value());
    const tensor::Value& value = drawn.before[bias];
    const bool is_variable =
        std::ranges::contains(drawn.before.inputs, bias) ||
        (value.data && (value.data->count() == 1 || !value.data->uniform_value()));
    if (!is_variable || shapes.back() != node.op.definition->zero_bias(node.op, shapes)) continue;
    const std::vector<tensor::Scalar> zeros(product(shapes.back()).as_integer().value(), 0.0);
    const Tensor data =
        Tensor::from_scalars(value.type.element, to_integers(shapes.back()).value(), zeros);
    specimen::make_constant(drawn.before, bias, data);
    specimen::make_constant(drawn.after, bias, data);
  }
}

}  // namespace onnxsat::exporter
