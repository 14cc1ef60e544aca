#include "optimizer/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cost/measuring/calibrate.h"

namespace onnxsat::optimizer {
namespace {

// Wider vectors than the profile's speed up a blocked layout's kernels more than the others.
constexpr std::array kLayoutTimes = {1.0, 0.75};
// A later candidate, or the first against the input, must be faster by more than a timing's noise.
constexpr double kClearlyFaster = 0.99;

// The search's selection, the boldest for the runtime at hand, and the first one's variants.
std::vector<tensor::Choices> candidates_of(const Optimization& optimization) {
  const Search& search = optimization.search();
  const tensor::Alternatives& alternatives = search.snapshot().alternatives();
  std::vector<tensor::Choices> candidates = {search.selection().choices};
  for (const double layout_time : kLayoutTimes) {
    cost::Context bold = optimization.options().context;
    bold.profile = cost::for_trying_out(*bold.profile, layout_time);
    add_distinct(candidates, cost::select(alternatives, bold, search.select_options()));
  }
  for (const cost::Selection& variant : search.several(kVariants))
    add_distinct(candidates, variant);
  return candidates;
}

void keep_the_inputs_form(Optimization& optimization) {
  const int written = optimization.options().dialect.opset;
  if (standard_opset(optimization.input()).value_or(written) != written) {
    optimization.adopt(optimization.search().snapshot().original_choices());
  } else {
    optimization.keep_input();
  }
}

}  // namespace

Tuning tune(Optimization& optimization, const runtime::NamedTensors& inputs,
            runtime::TimingOptions timing) {
  const Options& options = optimization.options();
  timing.session.threads = options.context.threads;
  const std::vector<tensor::Choices> candidates = candidates_of(optimization);
  Tuning tuning;
  const tensor::Choices* best = nullptr;
  double to_beat = kClearlyFaster;
  for (const tensor::Choices& choices : candidates) {
    const auto model = optimization.variant(choices);
    if (!model) continue;
    if (options.progress)
      options.progress(fmt::format("timing candidate {}", tuning.ratios.size() + 1));
    tuning.ratios.push_back(
        runtime::compare_latency(optimization.input(), *model, inputs, timing).ratio);
    if (tuning.ratios.back() >= to_beat) continue;
    to_beat = tuning.ratios.back() * kClearlyFaster;
    tuning.kept = tuning.ratios.size() - 1;
    best = &choices;
  }
  if (best != nullptr) {
    optimization.adopt(*best);
  } else {
    keep_the_inputs_form(optimization);
  }
  return tuning;
}

}  // namespace onnxsat::optimizer
