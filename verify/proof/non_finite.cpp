#include "verify/proof/non_finite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/error.h"
#include "io/wording.h"
#include "verify/proof/counterexample.h"
#include "verify/proof/guarded_names.h"
#include "verify/proof/machine.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Tensor;

constexpr int kSizeDraws = 8;
constexpr std::int64_t kLargestProbedInput = 150;
constexpr std::int64_t kLargestLoadedInput = 20'000'000;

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

// Both sides in ONNX Runtime. The constructor and compare() throw Error.
class LoadedSides {
 public:
  explicit LoadedSides(const Claim& claim)
      : claim_(claim),
        before_(as_model(claim.before), kOptions),
        after_(as_model(claim.after), kOptions) {}

  void compare(const std::vector<Tensor>& inputs, const std::string& when,
               NonFiniteEffects& effects) {
    runtime::NamedTensors feed;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      feed.emplace(claim_.before[claim_.before.inputs[i]].name, inputs[i]);
    const Run before = run_of(before_.run(feed));
    const Run after = run_of(after_.run(feed));
    // Whole numbers may differ by rounding alone, so only floats tell.
    const auto is_whole = [](const Tensor& output) { return !is_float(output.element()); };
    if (std::ranges::any_of(before.outputs, is_whole)) return;
    const NonFiniteEffects found = effects_between(before, after, when);
    if (effects.hides.empty()) effects.hides = found.hides;
    if (effects.spreads.empty()) effects.spreads = found.spreads;
  }

 private:
  static constexpr runtime::SessionOptions kOptions{.optimization = runtime::Optimization::none,
                                                    .frugal = true};

  const Claim& claim_;
  runtime::Session before_;
  runtime::Session after_;
};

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
  const Tensor element = Tensor::scalar(tensor.element(), value);
  std::string bytes(tensor.bytes());
  bytes.replace(position * element.bytes().size(), element.bytes().size(), element.bytes());
  return Tensor::from_bytes(tensor.element(), tensor.sizes(), std::move(bytes));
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
std::optional<Claim> draw_instance(const Claim& claim, std::int64_t largest_input, Random& random) {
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
      return count > 0 && count <= largest_input;
    };
    if (std::ranges::all_of(instance.before.inputs, is_handy)) return instance;
  }
  return std::nullopt;
}

using Comparer = std::function<void(const std::vector<Tensor>&, const std::string& when)>;

void probe_instance(const Claim& instance, const std::vector<std::string>& spared, Random& random,
                    const Comparer& compare_on) {
  const auto usual = draw_inputs(instance, DataStyle::ordinary, random);
  if (!usual) return;
  compare_on(*usual, "a function leaves its domain");
  const tensor::Graph guarded = spared_part(instance.before, spared);
  for (std::size_t i = 0; i < usual->size(); ++i) {
    const Tensor& input = (*usual)[i];
    const std::string& name = instance.before[instance.before.inputs[i]].name;
    if (!is_float(input.element()) || is_among(name, spared) || is_filter(instance, i)) continue;
    for (const double value : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      if (!allows(instance, i, value)) continue;
      std::vector<Tensor> inputs = *usual;
      inputs[i] = with_element(input, static_cast<std::int64_t>(random() % input.count()), value);
      if (!std::ranges::all_of(run_reference(guarded, inputs).outputs, &Tensor::is_finite))
        continue;
      compare_on(inputs, fmt::format("{} holds {}", io::printable(name),
                                     std::isnan(value) ? "a NaN" : "an infinity"));
    }
  }
}

// Integers from anywhere could be divided by 0, which ends the process.
bool is_safe_to_load(const Claim& claim) {
  return std::ranges::all_of(
      std::array{&claim.before, &claim.after}, [](const tensor::Graph* graph) {
        return std::ranges::none_of(graph->nodes, [&](const tensor::Node& node) {
          const bool divides = node.op.type == "Div" || node.op.type == "Mod";
          return !node.op.deterministic ||
                 (divides && !is_float((*graph)[node.outputs[0]].type.element));
        });
      });
}

}  // namespace

void probe_non_finite(const Claim& claim, const std::vector<std::string>& spared, Random& random,
                      NonFiniteEffects& effects, bool at_any_size) {
  const auto is_modelled = [](const tensor::Node& node) { return node.op.definition != nullptr; };
  const auto small = std::ranges::all_of(claim.before.nodes, is_modelled)
                         ? draw_instance(claim, kLargestProbedInput, random)
                         : std::nullopt;
  if (small) {
    probe_instance(*small, spared, random, [&](const auto& inputs, const std::string& when) {
      compare(*small, inputs, when, effects);
    });
    return;
  }
  const auto large = at_any_size && is_safe_to_load(claim)
                         ? draw_instance(claim, kLargestLoadedInput, random)
                         : std::nullopt;
  if (!large) return;
  try {
    LoadedSides sides(*large);
    probe_instance(*large, spared, random, [&](const auto& inputs, const std::string& when) {
      sides.compare(inputs, when, effects);
    });
  } catch (const Error&) {
    // What the runtime cannot run shows nothing either way.
    return;
  }
}

}  // namespace onnxsat::verify
