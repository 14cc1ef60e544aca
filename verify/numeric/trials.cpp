#include "verify/numeric/trials.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "io/error.h"
#include "io/wording.h"
#include "runtime/isolation.h"
#include "verify/numeric/footprint.h"
#include "verify/numeric/runner.h"
#include "verify/numeric/search.h"
#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

std::int64_t usual_size(Extent extent) {
  switch (extent) {
    case Extent::batch:
      return 1;
    case Extent::channels:
      return 3;
    case Extent::image_side:
      return 224;
    default:
      return 128;
  }
}

// Reads the sizes of an input's symbols from a tensor for it.
void match(const Input& input, const tensor::Tensor& data, Sizes& sizes) {
  const auto& shape = input.type.shape;
  bool fits =
      input.type.element == data.element() && (!shape || shape->size() == data.sizes().size());
  for (std::size_t axis = 0; fits && shape && axis < shape->size(); ++axis) {
    const tensor::Term size = (*shape)[axis];
    const std::int64_t actual = data.sizes()[axis];
    if (size.kind() == tensor::TermKind::symbol) {
      sizes.emplace(size.name(), actual);
    } else {
      fits = size == actual;
    }
  }
  if (fits) return;
  throw Error("--inputs",
              io::printable(fmt::format("'{}' is {}, but the model takes {}", input.name,
                                        to_string(data.type()), to_string(input.type))));
}

Sizes given_sizes(const std::vector<Input>& inputs, const InputHints& hints) {
  std::vector<std::string> names;
  Sizes sizes;
  for (const Input& input : inputs) {
    names.push_back(input.name);
    if (input.given) match(input, *input.given, sizes);
  }
  for (const auto& [name, data] : hints.inputs) {
    if (std::ranges::contains(names, name)) continue;
    std::string hint = io::did_you_mean(name, names);
    if (hint.empty() && !names.empty())
      hint =
          fmt::format("; name each array after its input, such as '{}'", io::printable(names[0]));
    throw Error("--inputs",
                fmt::format("the model has no input '{}'{}", io::printable(name), hint));
  }
  return sizes;
}

void apply_dims(const std::vector<Symbol>& symbols, const InputHints& hints, Sizes& sizes) {
  std::vector<std::string> names;
  names.reserve(symbols.size());
  for (const Symbol& symbol : symbols) names.push_back(symbol.spelling());
  for (const auto& [name, size] : hints.dims) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      std::string advice = io::did_you_mean(name, names);
      if (advice.empty() && !names.empty()) {
        advice = io::printable(fmt::format("; it has {}", fmt::join(names, ", ")));
      }
      throw Error("--dim", fmt::format("the model has no dynamic dimension '{}'{}",
                                       io::printable(name), advice));
    }
    if (size < 0 || size >= tensor::kSizeBound) {
      throw Error("--dim", fmt::format("{} is not a size, for '{}'", size, io::printable(name)));
    }
    sizes[symbols[found - names.begin()].name] = size;
  }
}

}  // namespace

TypicalSizes typical_sizes(const tensor::Graph& graph, const InputHints& hints) {
  const std::vector<Input> inputs = describe_inputs(graph, hints.inputs);
  const std::vector<Symbol> symbols = symbols_in(inputs);
  Sizes known = given_sizes(inputs, hints);
  apply_dims(symbols, hints, known);
  for (const Input& input : inputs) {
    const auto& shape = input.type.shape;
    if (!input.fallback || !shape || shape->size() != input.fallback->sizes().size()) continue;
    for (std::size_t axis = 0; axis < shape->size(); ++axis) {
      if ((*shape)[axis].kind() != tensor::TermKind::symbol) continue;
      known.emplace((*shape)[axis].name(), input.fallback->sizes()[axis]);
    }
  }
  Sizes guessed = known;
  for (const Symbol& symbol : symbols) guessed.emplace(symbol.name, usual_size(symbol.extent));
  add_up_totals(symbols, guessed);

  TypicalSizes typical{known};
  for (const Symbol& symbol : symbols) {
    if (typical.sizes.emplace(symbol.name, guessed[symbol.name]).second)
      typical.guessed.push_back(symbol.name);
  }
  return typical;
}

InputHints applicable_hints(const tensor::Graph& graph, InputHints hints) {
  const std::vector<Input> inputs = describe_inputs(graph, hints.inputs);
  const std::vector<Symbol> symbols = symbols_in(inputs);
  const auto is_unknown = [&](const auto& given) {
    return !std::ranges::contains(inputs, given.first, &Input::name);
  };
  std::erase_if(hints.inputs, is_unknown);
  for (runtime::NamedTensors& sample : hints.further_inputs) std::erase_if(sample, is_unknown);
  std::erase_if(hints.dims, [&](const auto& dim) {
    return !std::ranges::contains(symbols, dim.first, &Symbol::spelling);
  });
  return hints;
}

runtime::NamedTensors typical_inputs(const tensor::Model& model, const InputHints& hints,
                                     std::optional<double> seconds) {
  const Deadline deadline(seconds);
  const Sizes typical = typical_sizes(model.graph, hints).sizes;
  const std::vector<Input> inputs = describe_inputs(model.graph, hints.inputs);
  runtime::NamedTensors tensors;
  std::string complaint;
  int overruns = 0;
  Footprint footprint(model, typical);
  TrialSearch search(inputs, typical, [&](const Plan& plan) {
    if (footprint.is_excessive(plan.sizes)) return false;
    try {
      tensors = draw_inputs(inputs, plan, 0);
      if (overruns == kMostOverruns || Deadline::has_passed()) return false;
      const runtime::IsolatedResult run = runtime::run_supervised(
          [&](const runtime::Supervisor& supervisor) {
            Runner runner(model, supervisor);
            std::optional<MemoryCap> cap;
            if (!is_given(inputs, plan)) cap.emplace(model, tensors);
            runner.run(tensors, patience(model, tensors, is_given(inputs, plan)));
            return std::string();
          },
          {}, Deadline::seconds_left());
      if (run.overrun != runtime::Overrun::none) ++overruns;
      if (!run.crash.empty()) throw Error("", run.crash);
      return true;
    } catch (const Error& error) {
      if (complaint.empty()) complaint = fmt::format(" ({})", error.cause());
      return false;
    }
  });
  if (search.find_first()) return tensors;
  throw Error(
      "", fmt::format("the model accepts no inputs that could be guessed{}; pass --inputs FILE.npz",
                      complaint));
}

}  // namespace onnxsat::verify
