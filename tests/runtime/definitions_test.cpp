// Every operator of the table against ONNX Runtime. Nodes are drawn from the table's own
// description of operands and attributes until one is valid, so a new operator needs no code here.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <ranges>

#include "cost/target/target.h"
#include "frontend/lower.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "runtime/fold.h"
#include "runtime/session.h"
#include "tensor/likely_size.h"
#include "tensor/operator.h"

namespace onnxsat::runtime {
namespace {

using namespace tensor;
using Sizes = Tensor::Sizes;

constexpr std::array kOpsets = {7, 9, 11, 13, 18, 20, 23};

// For longer runs by hand.
int cases_per_operator() {
  const char* given = std::getenv("ONNXSAT_DEFINITION_CASES");
  return given != nullptr ? std::atoi(given) : 24;
}

struct Case {
  Op op;
  std::vector<Tensor> operands;
  Tensor expected;
};

class Generator {
 public:
  int between(int least, int greatest) {
    return least + static_cast<int>(random_() % (greatest - least + 1));
  }

  std::optional<Case> draw(const Operator& definition) {
    quantizing_ = definition.in_class("Quantizing");
    const int rank = between(0, 4);
    Sizes first;
    for (int axis = 0; axis < rank; ++axis) first.push_back(size());
    std::vector<Attribute> attributes;
    const int operand_rank = definition.operands.empty() ? 0 : rank;
    for (const AttributeSpec& spec : definition.attributes) {
      if (spec.fallback && between(0, 2) == 0) continue;
      attributes.push_back({spec.name, attribute(spec, first, operand_rank)});
    }
    Case drawn{make_op(definition.name, attributes, operand_rank)};
    const std::vector<TensorType> types = operand_types(drawn.op, first);
    if (!meaning(drawn.op, types).conditions.empty()) return std::nullopt;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const Role role = definition.operands[std::min(i, definition.operands.size() - 1)];
      drawn.operands.push_back(data(types[i], role == Role::indices ? 2 : 6));
    }
    const auto expected = compute(drawn.op, drawn.operands);
    if (!expected || !expected->is_finite() || expected->count() > 600) return std::nullopt;
    drawn.expected = *expected;
    return drawn;
  }

 private:
  std::int64_t size() { return between(0, 40) == 0 ? 0 : between(1, 5); }

  ElementType element() {
    using enum ElementType;
    constexpr std::array kTypes = {float32, float32, float32, float32, float64,
                                   float16, int64,   int32,   boolean};
    if (quantizing_) return std::array{float32, int8, uint8}[between(0, 2)];
    return kTypes[between(0, kTypes.size() - 1)];
  }

  Terms numbers(int count, int least, int greatest) {
    Terms result;
    for (int i = 0; i < count; ++i) result.emplace_back(between(least, greatest));
    return result;
  }

  template <typename T>
  std::vector<T> shuffled(std::vector<T> items) {
    for (int i = 1; i < std::ssize(items); ++i) std::swap(items[i], items[between(0, i)]);
    return items;
  }

  // Some that fit a Reshape, and some that fit an Expand.
  Terms other_shape(Sizes sizes) {
    if (between(0, 1) == 0) sizes = shuffled(sizes);
    if (sizes.size() > 1 && between(0, 2) == 0) {
      sizes[sizes.size() - 2] *= sizes.back();
      sizes.pop_back();
    }
    if (between(0, 1) == 0) sizes.insert(sizes.begin() + between(0, sizes.size()), between(1, 2));
    if (between(0, 1) == 0) std::ranges::replace(sizes, 1, 3);
    return to_shape(sizes);
  }

  AttributeValue attribute(const AttributeSpec& spec, const Sizes& first, int rank) {
    using Kind = AttributeKind;
    Terms axes;
    for (int axis = 0; axis < rank; ++axis) axes.emplace_back(axis);
    const int length = list_length(spec.kind, rank).value_or(between(1, 4));
    switch (spec.kind) {
      case Kind::axis:
        return Term(between(0, std::max(rank - 1, 0)));
      case Kind::axes:
        std::erase_if(axes, [&](Term) { return between(0, 1) == 0; });
        return axes;
      case Kind::permutation:
        return shuffled(axes);
      case Kind::flag:
        return Term(between(0, 1));
      case Kind::choice:
        return spec.choices[between(0, spec.choices.size() - 1)];
      case Kind::element_type:
        return Term(static_cast<int>(element()));
      case Kind::size:
        return Term(between(0, 3));
      case Kind::integer:
        return Term(between(-2, 3));
      case Kind::real:
        return real(between(1, 12) / 4.0);
      case Kind::sizes:
        return other_shape(first);
      case Kind::spatial_pads:
        return numbers(length, 0, between(0, 2));
      case Kind::integers:
      case Kind::axis_pads:
        return numbers(length, -1, 2);
      default:
        return numbers(length, between(0, 5) == 0 ? 0 : 1, between(1, 3));
    }
  }

  Sizes related_sizes(const Sizes& first, const Sizes& previous) {
    Sizes sizes = first;
    const int rank = static_cast<int>(first.size());
    switch (rank == 0 ? 0 : between(0, 6)) {
      case 0:
        return previous;
      case 1:
        sizes[between(0, rank - 1)] = between(0, 1) == 0 ? 1 : size();
        return sizes;
      case 2:
        return {first.begin() + between(0, rank), first.end()};
      case 3:
        return {first[std::min(1, rank - 1)]};
      case 4:
        return shuffled(first);
      default:
        for (int axis = 0; axis < rank; ++axis) sizes[axis] = between(1, axis < 2 ? 4 : 3);
        return sizes;
    }
  }

  std::vector<TensorType> operand_types(const Op& op, const Sizes& first) {
    const Operator& definition = *op.definition;
    std::vector<Role> roles = definition.operands;
    if (definition.variadic) roles.insert(roles.end(), between(0, 2), roles.back());
    const ElementType data_type = element();
    std::vector<TensorType> types;
    std::vector<Shape> shapes;
    Sizes sizes = first;
    for (const Role role : roles) {
      if (!types.empty() && (types.size() < 2 || between(0, 1) == 0))
        sizes = related_sizes(first, sizes);
      const bool is_bias = definition.zero_bias && types.size() + 1 == roles.size();
      const Shape shape =
          is_bias && between(0, 2) > 0 ? definition.zero_bias(op, shapes) : to_shape(sizes);
      const ElementType other = role == Role::indices ? ElementType::int64 : ElementType::boolean;
      types.push_back({role == Role::data ? data_type : other, shape});
      shapes.push_back(shape);
    }
    return types;
  }

  Tensor data(const TensorType& type, int reach) {
    const Sizes sizes = to_integers(*type.shape).value();
    const int least = between(0, 1) == 0 ? -reach : reach / 4;
    std::vector<Scalar> values(
        std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies()));
    for (Scalar& value : values) {
      const std::int64_t number = between(least, reach);
      value = is_float(type.element) ? Scalar(static_cast<double>(number) * 0.375) : Scalar(number);
      if (type.element == ElementType::boolean) value = between(0, 1) == 0;
    }
    return Tensor::from_scalars(type.element, sizes, values);
  }

  bool quantizing_ = false;
  std::mt19937 random_{20240607};
};

void expect_close(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  const double tolerance = expected.element() == ElementType::float16 ? 2e-2 : 2e-4;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const double wanted = to_double(expected.at(i));
    ASSERT_NEAR(to_double(actual.at(i)), wanted, tolerance * (1 + std::abs(wanted))) << "at " << i;
  }
}

// The node over inputs. With `dynamic`, each size above 1 is the symbol "n<size>".
Graph graph_of(const Case& drawn, bool dynamic) {
  Graph graph;
  for (const Tensor& operand : drawn.operands) {
    TensorType type = operand.type();
    for (Term& size : *type.shape) {
      if (dynamic && size.as_integer() > 1) size = dimension("n" + to_string(size));
    }
    graph.add_input(fmt::format("x{}", graph.inputs.size()), type);
  }
  graph.add_output("y", graph.add(drawn.op.type, graph.inputs, drawn.op.attributes));
  return graph;
}

Sizes sizes_of_result(const Graph& graph) {
  const Valuation by_name{[](Term symbol) { return Scalar(std::stol(symbol.name().substr(1))); }};
  Sizes sizes;
  for (const Term size : graph[graph.outputs[0].value].type.shape.value()) {
    sizes.push_back(std::get<std::int64_t>(evaluate(likely(size), by_name).value()));
  }
  return sizes;
}

void expect_folding_agrees(const Case& drawn) {
  Graph graph;
  std::vector<ValueId> operands;
  for (const Tensor& operand : drawn.operands) operands.push_back(graph.add_constant(operand));
  graph.add_output("y", graph.add(drawn.op.type, operands, drawn.op.attributes));
  fold_constants(graph, constant_values(graph), {});
  ASSERT_TRUE(graph.nodes.empty());
  expect_close(graph[graph.outputs[0].value].data.value(), drawn.expected);
}

// That the axes of one name are equal, and no smaller than they were drawn.
Terms what_names_say(const Graph& graph) {
  Terms facts;
  for (const TensorType& type : frontend::separate_axes(graph)) {
    for (const Term size : type.shape.value()) {
      if (size.as_integer()) continue;
      facts.push_back(equal(size, likely(size)));
      facts.push_back(at_most(std::stol(likely(size).name().substr(1)), size));
    }
  }
  return facts;
}

bool can_express_all(const Graph& graph, const frontend::Dialect& dialect) {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    return frontend::can_express(node.op, graph.types_of(node.inputs),
                                 frontend::readable_sizes(graph), dialect);
  });
}

// Returns whether ONNX Runtime ran it.
bool expect_runtime_agrees(const Case& drawn, Graph graph, int opset) {
  const Model origin{.ir_version = 8, .opsets = {{"", opset}}};
  static const auto target = cost::load_profile("ort-cpu");
  frontend::Dialect dialect{opset, false, cost::missing_kernels_of(*target)};
  if (!can_express_all(graph, dialect)) {
    EXPECT_THROW(frontend::lower(graph, origin, dialect), Error);
    dialect.runtime_ops = true;
    if (!can_express_all(graph, dialect)) return false;
  }
  const Model lowered = frontend::lower(graph, origin, dialect);
  const Graph again = frontend::normalize(lowered, {.assumed = what_names_say(lowered.graph)});
  for (const Node& node : again.nodes)
    EXPECT_TRUE(node.op.definition != nullptr || !node.op.domain.empty()) << to_string(again);
  EXPECT_EQ(sizes_of_result(again), drawn.expected.sizes());
  const bool is_plain_node =
      drawn.op.definition->attribute("start") == nullptr && !drawn.operands.empty();
  if (again.nodes.size() == 1 && again.nodes[0].op.is(drawn.op.type) && is_plain_node &&
      is_float(drawn.expected.element()) && frontend::readable_sizes(graph).empty()) {
    EXPECT_EQ(to_string(again.nodes[0].op), to_string(drawn.op));
  }
  // Beyond an empty batch, some kernels crash, hang or leave out a term.
  const auto is_empty = [](const Tensor& data) { return data.count() == 0; };
  const auto has_no_features = [](const Tensor& data) {
    return std::ranges::contains(data.sizes() | std::views::drop(1), 0);
  };
  if (std::ranges::any_of(drawn.operands, has_no_features) ||
      std::ranges::any_of(drawn.operands | std::views::drop(1), is_empty)) {
    return false;
  }
  NamedTensors inputs;
  for (std::size_t i = 0; i < drawn.operands.size(); ++i)
    inputs[fmt::format("x{}", i)] = drawn.operands[i];
  try {
    expect_close(Session(lowered, {.optimization = Optimization::none}).run(inputs).at(0),
                 drawn.expected);
    return true;
  } catch (const Error& error) {
    // Several kernels refuse even that.
    EXPECT_TRUE(std::ranges::any_of(drawn.operands, is_empty)) << error.what();
    return false;
  }
}

class Definition : public ::testing::TestWithParam<std::string> {};

TEST_P(Definition, AgreesWithOnnxRuntime) {
  Generator generator;
  int cases = 0;
  int compared = 0;
  for (int attempt = 0; cases < cases_per_operator() && attempt < 2000 * cases_per_operator();
       ++attempt) {
    const auto drawn = generator.draw(*find_operator(GetParam()));
    if (!drawn) continue;
    const Graph graph = graph_of(*drawn, ++cases % 2 == 0);
    std::string trace = to_string(drawn->op);
    for (const ValueId input : graph.inputs) trace += " " + to_string(graph[input].type);
    SCOPED_TRACE(trace);
    EXPECT_EQ(sizes_of_result(graph), drawn->expected.sizes());
    for (const int opset : {kOpsets[cases % (kOpsets.size() - 1)], kOpsets.back()}) {
      SCOPED_TRACE(opset);
      compared += expect_runtime_agrees(*drawn, graph, opset) ? 1 : 0;
    }
    if (cases % 3 == 0) expect_folding_agrees(*drawn);
  }
  EXPECT_GE(compared, cases_per_operator() / 6);
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Operator& definition : operators()) {
    // tests/verify/coverage_test.cpp has those.
    if (!definition.in_class("ForProofs")) names.push_back(definition.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Table, Definition, ::testing::ValuesIn(operator_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace onnxsat::runtime
