#include "verify/proof/non_finite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Tensor;

constexpr int kSizeDraws = 8;
constexpr std::int64_t kLargestProbedInput = 150;

void compare(const Claim& claim, const std::vector<Tensor>& inputs, const std::string& when,
             NonFiniteEffects& effects) {
  const Run before = run_reference(claim.before, inputs);
  const Run after = run_reference(claim.after, inputs);
  if (before.status != Run::Status::done || after.status != Run::Status::done) return;
  for (std::size_t output = 0; output < before.outputs.size(); ++output) {
    const Tensor& a = before.outputs[output];
    const Tensor& b = after.outputs[output];
    for (std::int64_t i = 0; i < std::min(a.count(), b.count()); ++i) {
      const bool was_finite = std::isfinite(tensor::to_double(a.at(i)));
      std::string& effect = was_finite ? effects.spreads : effects.hides;
      if (effect.empty() && was_finite != std::isfinite(tensor::to_double(b.at(i)))) effect = when;
    }
  }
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

bool allows(const Claim& claim, std::size_t input, double value) {
  const tensor::Valuation valuation{.symbol = [&](Term) { return value; }};
  return std::ranges::all_of(claim.facts, [&](const tensor::ElementFact& fact) {
    return fact.input != input || evaluate(fact.holds, valuation) == tensor::Scalar(true);
  });
}

Tensor with_element(const Tensor& tensor, std::int64_t position, double value) {
  std::vector<tensor::Scalar> values;
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    values.push_back(i == position ? value : tensor.at(i));
  return Tensor::from_scalars(tensor.element(), tensor.sizes(), values);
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
  for (std::size_t i = 0; i < usual->size(); ++i) {
    const Tensor& input = (*usual)[i];
    const std::string& name = claim.before[claim.before.inputs[i]].name;
    if (!is_float(input.element()) ||
        std::ranges::contains(spared, name.substr(0, name.find('['))) || is_filter(claim, i))
      continue;
    for (const double value : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      if (!allows(*instance, i, value)) continue;
      std::vector<Tensor> inputs = *usual;
      inputs[i] = with_element(input, static_cast<std::int64_t>(random() % input.count()), value);
      compare(*instance, inputs,
              fmt::format("{} holds {}", name, std::isnan(value) ? "a NaN" : "an infinity"),
              effects);
    }
  }
}

}  // namespace onnxsat::verify
