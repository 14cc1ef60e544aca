#include "verify/proof/non_finite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "verify/proof/guarded_names.h"
#include "verify/proof/machine.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Tensor;

constexpr int kSizeDraws = 8;
constexpr std::int64_t kLargestProbedInput = 150;

NonFiniteEffects effects_between(const Run& before, const Run& after, const std::string& when) {
  NonFiniteEffects effects;
  if (before.status != Run::Status::done || after.status != Run::Status::done) return effects;
  for (std::size_t output = 0; output < before.outputs.size(); ++output) {
    const Tensor& a = before.outputs[output];
    const Tensor& b = after.outputs[output];
    for (std::int64_t i = 0; i < std::min(a.count(), b.count()); ++i) {
      const bool was_finite = std::isfinite(tensor::to_double(a.at(i)));
      if (was_finite != std::isfinite(tensor::to_double(b.at(i))))
        (was_finite ? effects.spreads : effects.hides) = when;
      // A comparison with a NaN is false, and so is its opposite.
      if (!is_float(a.element()) && a.at(i) != b.at(i)) effects.spreads = when;
    }
  }
  return effects;
}

Run run_on(Machine& machine, const tensor::Graph& graph, const std::vector<Tensor>& inputs) {
  const auto values = machine.run(graph, inputs);
  if (!values) return run_reference(graph, inputs);
  Run run;
  for (const tensor::Output& output : graph.outputs)
    run.outputs.push_back((*values)[index_of(output.value)]);
  return run;
}

void compare(const Claim& claim, const std::vector<Tensor>& inputs, const std::string& when,
             NonFiniteEffects& effects) {
  NonFiniteEffects found = effects_between(run_reference(claim.before, inputs),
                                           run_reference(claim.after, inputs), when);
  if (found.hides.empty() && found.spreads.empty()) return;
  // By its formula, a Softmax with an infinity in a row keeps some zeros. No kernel's does.
  const auto is_soft = [](const tensor::Node& node) {
    return node.op.definition->in_class("Soft");
  };
  if (std::ranges::any_of(claim.before.nodes, is_soft)) {
    Machine machine;
    found = effects_between(run_on(machine, claim.before, inputs),
                            run_on(machine, claim.after, inputs), when);
  }
  if (effects.hides.empty()) effects.hides = found.hides;
  if (effects.spreads.empty()) effects.spreads = found.spreads;
}

// Whether padding is multiplied by a filter is up to the runtime, so the table cannot say.
bool is_filter(const Claim& claim, std::size_t input) {
  return std::ranges::any_of(
      std::array{&claim.before, &claim.after}, [&](const tensor::Graph* graph) {
        return std::ranges::any_of(graph->nodes, [&](const tensor::Node& node) {
          return node.op.find("pads") != nullptr && node.inputs.size() > 1 &&
                 node.inputs[1] == graph->inputs[input];
        });
      });
}

Tensor with_element(const Tensor& tensor, std::int64_t position, double value) {
  std::vector<tensor::Scalar> values;
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    values.push_back(i == position ? value : tensor.at(i));
  return Tensor::from_scalars(tensor.element(), tensor.sizes(), values);
}

// The part of the left side that computes spared tensors.
tensor::Graph spared_part(tensor::Graph graph, const std::vector<std::string>& spared) {
  graph.outputs.clear();
  for (const tensor::Node& node : graph.nodes) {
    if (is_among(graph[node.outputs[0]].name, spared)) graph.add_output("", node.outputs[0]);
  }
  remove_dead_nodes(graph);
  return graph;
}

// At small sizes, none of them 0, and real attributes that are not 0 either.
std::optional<Claim> draw_instance(const Claim& claim, Random& random) {
  const Setting setting(claim, 0);
  for (int draw = 0; draw < kSizeDraws; ++draw) {
    auto sizes = draw_sizes(setting, random);
    if (!sizes) break;
    for (auto& [symbol, value] : *sizes) {
      if (symbol.sort() == Sort::boolean) continue;
      const tensor::Scalar drawn = value;
      const double number = tensor::to_double(drawn);
      value = symbol.sort() == Sort::real
                  ? tensor::Scalar(number <= 0 ? 0.5 : number)
                  : tensor::Scalar(std::clamp<std::int64_t>(std::get<std::int64_t>(drawn), 1, 2));
      if (value != drawn && (symbol.bounds().least > 2 || !meets_facts(setting, *sizes)))
        value = drawn;
    }
    Claim instance = instantiate(claim, all_values(setting, *sizes));
    const auto is_handy = [&](tensor::ValueId id) {
      const auto count = product(instance.before[id].type.shape.value_or(Terms{})).as_integer();
      return count > 0 && count <= kLargestProbedInput;
    };
    if (std::ranges::all_of(instance.before.inputs, is_handy)) return instance;
  }
  return std::nullopt;
}

}  // namespace

void probe_non_finite(const Claim& claim, const std::vector<std::string>& spared, Random& random,
                      NonFiniteEffects& effects) {
  const auto instance = draw_instance(claim, random);
  if (!instance) return;
  const auto usual = draw_inputs(*instance, DataStyle::ordinary, random);
  if (!usual) return;
  compare(*instance, *usual, "a function leaves its domain", effects);
  const tensor::Graph guarded = spared_part(instance->before, spared);
  for (std::size_t i = 0; i < usual->size(); ++i) {
    const Tensor& input = (*usual)[i];
    const std::string& name = claim.before[claim.before.inputs[i]].name;
    if (!is_float(input.element()) || is_among(name, spared) || is_filter(claim, i)) continue;
    for (const double value : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      if (!allows(*instance, i, value)) continue;
      std::vector<Tensor> inputs = *usual;
      inputs[i] = with_element(input, static_cast<std::int64_t>(random() % input.count()), value);
      if (!std::ranges::all_of(run_reference(guarded, inputs).outputs, &Tensor::is_finite))
        continue;
      compare(*instance, inputs,
              fmt::format("{} holds {}", name, std::isnan(value) ? "a NaN" : "an infinity"),
              effects);
    }
  }
}

}  // namespace onnxsat::verify
