#include "verify/numeric/subjects.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"
#include "verify/numeric/findings.h"
#include "verify/numeric/probes.h"
#include "verify/numeric/seeds.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Model;

// Of an unknown length, if a model computes sizes from its data: a token may become a second of
// sound.
constexpr std::int64_t kShortLength = 8;

std::map<std::string, const tensor::Value*> inputs_by_name(const Graph& graph) {
  std::map<std::string, const tensor::Value*> inputs;
  for (const auto id : graph.inputs) inputs[graph[id].name] = &graph[id];
  return inputs;
}

std::map<std::string, std::size_t> outputs_by_name(const Graph& graph) {
  std::map<std::string, std::size_t> outputs;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) outputs[graph.outputs[i].name] = i;
  return outputs;
}

// What one graph takes or gives and the other does not. A default may have become a constant.
std::optional<std::string> lacking(const Graph& has, const Graph& other) {
  const auto inputs = inputs_by_name(other);
  for (const auto& [name, value] : inputs_by_name(has)) {
    if (!value->data && !inputs.contains(name)) return "input " + in_quotes(name);
  }
  const auto outputs = outputs_by_name(other);
  for (const auto& output : has.outputs) {
    if (!outputs.contains(output.name)) return "output " + in_quotes(output.name);
  }
  return std::nullopt;
}

void narrow(Input& input, const tensor::TensorType& other) {
  auto& shape = input.type.shape;
  if (!other.shape || (shape && shape->size() != other.shape->size())) return;
  if (!shape && tensor::to_integers(*other.shape)) shape = other.shape;
  for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
    if ((*other.shape)[axis].as_integer() && !(*shape)[axis].as_integer())
      (*shape)[axis] = (*other.shape)[axis];
  }
}

// The inputs that can be fed to both.
std::vector<Input> shared_inputs(const Model& before, const Model& after, const InputHints& hints) {
  const auto others = inputs_by_name(after.graph);
  // Before IR version 4, the runtime takes every default as a constant.
  const bool can_override = std::min(before.ir_version, after.ir_version) >= 4;
  std::vector<Input> inputs = describe_inputs(before.graph, hints.inputs);
  std::erase_if(inputs, [&](const Input& input) {
    return !others.contains(input.name) || (input.fallback && !can_override);
  });
  for (Input& input : inputs) narrow(input, others.at(input.name)->type);
  return inputs;
}

// The dimensions that are dynamic in one graph and static in the other: "batch=1".
std::vector<std::string> frozen_sizes(const Graph& dynamic, const Graph& other) {
  const auto others = inputs_by_name(other);
  std::vector<std::string> frozen;
  for (const auto& [name, value] : inputs_by_name(dynamic)) {
    if (!others.contains(name)) continue;
    const auto& shape = value->type.shape;
    const auto& fixed = others.at(name)->type.shape;
    if (!shape && fixed && tensor::to_integers(*fixed))
      frozen.push_back("the shape of " + in_quotes(name));
    for (std::size_t axis = 0; shape && fixed && axis < std::min(shape->size(), fixed->size());
         ++axis) {
      const auto size = (*fixed)[axis].as_integer();
      if (!size || (*shape)[axis].kind() != tensor::TermKind::symbol) continue;
      const std::string text =
          io::printable(fmt::format("{}={}", Symbol{(*shape)[axis].name()}.spelling(), *size));
      if (!std::ranges::contains(frozen, text)) frozen.push_back(text);
    }
  }
  return frozen;
}

// The given inputs are always tried as they are, whatever --dim says.
Sizes first_sizes(const Graph& graph, const std::vector<Input>& inputs, const InputHints& hints) {
  Sizes sizes = typical_sizes(graph, hints).sizes;
  std::vector<Input> given = inputs;
  std::erase_if(given, [](const Input& input) { return !input.given; });
  const std::vector<Symbol> known = symbols_in(given);
  const Sizes of_given = typical_sizes(graph, {.inputs = hints.inputs}).sizes;
  const bool is_steered = std::ranges::any_of(inputs, [](const Input& input) {
    return input.use.steers_sizes && is_float(input.type.element) && !input.fallback;
  });
  for (const Symbol& symbol : symbols_in(inputs)) {
    if (std::ranges::contains(known, symbol.name, &Symbol::name)) {
      sizes[symbol.name] = of_given.at(symbol.name);
    } else if (is_steered && symbol.extent == Extent::length &&
               !hints.dims.contains(symbol.spelling())) {
      sizes[symbol.name] = kShortLength;
    }
  }
  return sizes;
}

bool can_be_fed(const std::vector<Input>& inputs, const CheckOptions& options,
                CheckResult& result) {
  std::vector<std::string> missing;
  for (const Input& input : inputs) {
    if (!input.type.other.empty()) {
      return end_with(result, CheckStatus::skipped,
                      fmt::format("the input {} is not a tensor", in_quotes(input.name)));
    }
    if (!input.given && !input.fallback) missing.push_back(in_quotes(input.name));
  }
  if (options.only_inputs && !missing.empty()) {
    return end_with(result, CheckStatus::skipped,
                    "--only-inputs allows no guess, and --inputs has no " + missing[0]);
  }
  if (!options.hints.inputs.empty() && !missing.empty()) {
    add_note(result, kLacksInputs, missing);
    result.notes.back() += "; random values stand in";
  }
  return true;
}

}  // namespace

std::optional<Subjects> prepare_subjects(const Model& before, const Model& after,
                                         const CheckOptions& options, CheckResult& result) {
  Subjects subjects{before, after, before.graph.outputs.size(),
                    shared_inputs(before, after, options.hints)};
  subjects.sizes = first_sizes(before.graph, subjects.inputs, options.hints);
  if (const auto missing = lacking(before.graph, after.graph)) {
    end_with(result, CheckStatus::failed, "the second model has no " + *missing);
    return std::nullopt;
  }
  if (const auto missing = lacking(after.graph, before.graph)) {
    end_with(result, CheckStatus::failed, "the first model has no " + *missing);
    return std::nullopt;
  }
  if (!can_be_fed(subjects.inputs, options, result)) return std::nullopt;
  add_note(result, "only the second model fixes ", frozen_sizes(before.graph, after.graph));
  add_note(result, "only the first model fixes ", frozen_sizes(after.graph, before.graph));

  const auto positions = outputs_by_name(after.graph);
  subjects.after.graph.outputs.clear();
  for (const auto& output : before.graph.outputs)
    subjects.after.graph.outputs.push_back(after.graph.outputs[positions.at(output.name)]);
  share_seeds(subjects.before, subjects.after);
  expose_selected_tensors(subjects.before, subjects.after);
  return subjects;
}

}  // namespace onnxsat::verify
