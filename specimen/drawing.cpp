#include "specimen/drawing.h"

#include <algorithm>
#include <cmath>

#include "rules/language/random_claim.h"
#include "specimen/dressing.h"
#include "verify/proof/instance.h"

namespace onnxsat::specimen {
namespace {

using namespace tensor;

constexpr std::int64_t kMostElements = 400;
constexpr int kSizeDraws = 4;
constexpr int kDrawsPerElement = 100;

double draw_number(ElementType element, Numbers numbers, Random& random) {
  if (element == ElementType::boolean) return static_cast<double>(random() % 2);
  double magnitude = is_float(element) ? static_cast<double>(25 + random() % 175) / 100
                                       : static_cast<double>(1 + random() % 5);
  if (numbers == Numbers::wide) magnitude *= one_of(std::array{1, 1, 2, 5}, random);
  if (numbers == Numbers::large) magnitude *= one_of(std::array{1, 10, 25}, random);
  if (numbers == Numbers::whole && is_float(element)) magnitude = static_cast<double>(random() % 3);
  const bool has_sign = convert(-1.0, element) == convert(-1.0, ElementType::int64);
  if (numbers == Numbers::positive || !(has_sign || is_float(element))) return magnitude;
  return numbers == Numbers::negative || one_in(2, random) ? -magnitude : magnitude;
}

template <typename Draw>
Tensor filled_by(const TensorType& type, const Draw& next) {
  std::vector<Scalar> values(product(type.shape.value()).as_integer().value());
  for (Scalar& value : values) value = convert(next(), type.element);
  return Tensor::from_scalars(type.element, to_integers(*type.shape).value(), values);
}

// How many positions there are for this value to pick among, if it holds indices.
std::optional<std::int64_t> positions_for(const Graph& graph, ValueId id) {
  for (const Node& node : graph.nodes) {
    if (node.op.definition == nullptr || !std::ranges::contains(node.inputs, id)) continue;
    const auto& roles = node.op.definition->operands;
    if (roles.size() > 1 && roles[1] == Role::indices && node.inputs[1] == id) {
      const std::int64_t axis = node.op.find("axis") != nullptr ? node.op.integer("axis") : 0;
      return graph[node.inputs[0]].type.shape.value().at(axis).as_integer();
    }
    if (node.op.definition->in_class("Movement")) {
      if (const auto positions = positions_for(graph, node.outputs[0])) return positions;
    }
  }
  return std::nullopt;
}

Tensor draw_value(const Graph& graph, ValueId id, Numbers numbers, Random& random) {
  const auto positions = positions_for(graph, id);
  if (!positions) return draw_tensor(graph[id].type, numbers, random);
  return filled_by(graph[id].type, [&] {
    const auto position = static_cast<double>(random() % std::max<std::int64_t>(*positions, 1));
    const bool from_end = numbers != Numbers::positive && one_in(2, random);
    return from_end ? position - static_cast<double>(*positions) : position;
  });
}

// Nothing if no numbers meet the claim's facts about the input's elements.
std::optional<Tensor> draw_within_facts(const Claim& claim, std::size_t input, Random& random) {
  const TensorType& type = claim.before[claim.before.inputs[input]].type;
  bool failed = false;
  Tensor data = filled_by(type, [&] {
    for (int draws = 0; draws < kDrawsPerElement && !failed; ++draws) {
      const double scale = draws < 10 ? 1 : one_of(std::array{0.0, 0.1, 1.0, 10.0, 100.0}, random);
      const double number = scale * draw_number(type.element, Numbers::mixed, random);
      if (verify::allows(claim, input, to_double(convert(number, type.element)))) return number;
    }
    failed = true;
    return 0.0;
  });
  return failed ? std::nullopt : std::optional(std::move(data));
}

std::vector<ValueId> live_values(const Graph& graph) {
  std::vector<ValueId> ids = graph.inputs;
  for (const Node& node : graph.nodes) ids.push_back(node.outputs[0]);
  return ids;
}

// Axes longer than 1 show more mistakes. Negative if the graph is not small.
int interest_of(const Graph& graph) {
  int interest = 0;
  for (const ValueId id : live_values(graph)) {
    const auto sizes = to_integers(graph[id].type.shape.value());
    if (!sizes || product(*graph[id].type.shape).as_integer() > kMostElements) return -1;
    interest += static_cast<int>(std::ranges::count_if(*sizes, [](auto n) { return n > 1; }));
  }
  return interest;
}

std::optional<Claim> with_sizes(Claim claim, bool may_be_empty, Random& random) {
  for (const ValueId id : live_values(claim.before)) {
    for (const Term size : claim.before[id].type.shape.value())
      claim.assumptions.push_back(at_most(may_be_empty ? 0 : 1, size));
  }
  std::erase(claim.assumptions, truth(true));
  const verify::Setting setting(claim, 0);
  std::optional<Claim> best;
  for (int draws = 0; draws < (may_be_empty ? 1 : kSizeDraws); ++draws) {
    const auto sizes = verify::draw_sizes(setting, random);
    if (!sizes) break;
    Claim drawn = verify::instantiate(claim, verify::all_values(setting, *sizes));
    if (interest_of(drawn.before) > (best ? interest_of(best->before) : -1))
      best = std::move(drawn);
  }
  return best;
}

// The claim has its uniform constants as Tables.
bool store_tables(Graph& graph) {
  bool stored = true;
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (!node.op.is("Table")) return false;
    graph[node.outputs[0]].data = compute(node.op, {});
    stored &= graph[node.outputs[0]].data.has_value();
    return true;
  });
  return stored;
}

}  // namespace

std::optional<Specimen> draw(const rules::Rule& rule, const rules::Variant& variant,
                             const Wishes& wishes, Random& random) {
  auto claim = rules::random_claim(rule, variant, wishes.element, random());
  if (claim) claim = with_sizes(std::move(*claim), wishes.may_be_empty, random);
  if (!claim) return std::nullopt;
  Specimen drawn{claim->before, claim->after};
  if (!store_tables(drawn.before) || !store_tables(drawn.after)) return std::nullopt;
  for (std::size_t i = 0; i < claim->before.inputs.size(); ++i) {
    const ValueId id = claim->before.inputs[i];
    const bool is_read = std::ranges::contains(claim->facts, i, &ElementFact::input);
    if (!is_read && !wishes.constants.contains(claim->before[id].name)) continue;
    const auto data = is_read ? draw_within_facts(*claim, i, random)
                              : draw_value(drawn.before, id, wishes.numbers, random);
    if (!data) return std::nullopt;
    make_constant(drawn.before, id, *data);
    make_constant(drawn.after, id, *data);
  }
  return drawn;
}

std::set<std::string> wanted_constants(const rules::Variant& variant) {
  std::set<std::string> names;
  const auto note = [&](this const auto& self, const rules::Expr& expr) -> void {
    if (expr.kind != rules::Expr::Kind::call) return;
    if (expr.name == "const" && !expr.args.empty()) names.insert(expr.args[0].name);
    if (expr.name == "and" || expr.name == "or") std::ranges::for_each(expr.args, self);
  };
  for (const auto* clause : {&variant.where, &variant.safe, &variant.prefer})
    std::ranges::for_each(*clause, note);
  return names;
}

Tensor draw_tensor(const TensorType& type, Numbers numbers, Random& random) {
  return filled_by(type, [&] { return draw_number(type.element, numbers, random); });
}

runtime::NamedTensors draw_feed(const Graph& graph, Numbers numbers, Random& random) {
  runtime::NamedTensors feed;
  for (const ValueId id : graph.inputs)
    feed.emplace(graph[id].name, draw_value(graph, id, numbers, random));
  return feed;
}

bool holds_indices(const Graph& graph, ValueId id) { return positions_for(graph, id).has_value(); }

}  // namespace onnxsat::specimen
