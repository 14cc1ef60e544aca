#include "optimizer/typical_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "cost/measuring/observed_sizes.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/likely_size.h"

namespace onnxsat::optimizer {
namespace {

using SizesByName = std::map<std::string, std::int64_t>;

// The least length that a model takes is one window of a signal, and a real one has many.
constexpr std::int64_t kTypicalWindows = 40;
// A model whose sizes depend on data may make a second of speech from a few tokens.
constexpr std::int64_t kLongestRunLength = 32;
constexpr std::size_t kImageRank = 4;

// To --dim, an unnamed dimension goes without its mark.
std::string dim_name(const std::string& symbol) {
  return symbol.substr(symbol.starts_with('?') ? 1 : 0);
}

// Changes the sizes that are not `given` to ones that suit the model.
void refit_guesses(const tensor::Graph& normal, bool will_run, const SizesByName& given,
                   SizesByName& sizes) {
  for (const tensor::ValueId input : normal.inputs) {
    const tensor::Shape shape = normal[input].type.shape.value_or(tensor::Shape());
    for (const tensor::Term size : shape) {
      if (tensor::likely(size).kind() != tensor::TermKind::symbol) continue;
      const auto guess = sizes.find(tensor::likely(size).name());
      if (guess == sizes.end() || given.contains(guess->first)) continue;
      const std::int64_t least = size.bounds().least;
      const bool is_length = shape.size() < kImageRank;
      if (least > guess->second) {
        guess->second = least * (is_length && guess->second > 1 ? kTypicalWindows : 1);
      } else if (will_run && is_length && least <= kLongestRunLength) {
        guess->second = std::min(guess->second, kLongestRunLength);
      }
    }
  }
}

}  // namespace

TypicalRun typical_run(const tensor::Model& model, const verify::InputHints& hints, bool may_run) {
  const verify::TypicalSizes typical = verify::typical_sizes(model.graph, hints);
  TypicalRun run{typical.sizes, {}, hints.inputs};
  if (!hints.inputs.empty() && typical.guessed.empty()) return run;

  SizesByName given = typical.sizes;
  std::erase_if(
      given, [&](const auto& size) { return std::ranges::contains(typical.guessed, size.first); });
  const tensor::Graph normal = frontend::normalize(model);
  const bool will_run = may_run && cost::has_sizes_to_observe(normal);
  refit_guesses(normal, will_run, given, run.sizes);
  if (will_run) {
    verify::InputHints settled = {.inputs = hints.inputs};
    for (const auto& [name, size] : run.sizes) settled.dims[dim_name(name)] = size;
    try {
      run.inputs = verify::typical_inputs(model, settled);
      // Made-up inputs may have had to take other sizes than the user's.
      const SizesByName accepted = verify::typical_sizes(model.graph, {.inputs = run.inputs}).sizes;
      if (std::ranges::includes(accepted, given)) {
        run.sizes = accepted;
      } else {
        run.inputs = hints.inputs;
      }
    } catch (const Error&) {
      run.inputs = hints.inputs;
    }
  }
  for (const std::string& name : typical.guessed)
    run.assumed.push_back(fmt::format("{}={}", io::printable(dim_name(name)), run.sizes.at(name)));
  return run;
}

}  // namespace onnxsat::optimizer
