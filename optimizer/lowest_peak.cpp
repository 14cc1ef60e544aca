#include "optimizer/lowest_peak.h"

namespace onnxsat::optimizer {

void choose_lowest_peak(Optimization& optimization) {
  const Options& options = optimization.options();
  const Search& search = optimization.search();
  cost::SelectOptions fastest = search.select_options();
  fastest.objective = cost::Objective::latency;
  std::vector<tensor::Choices> candidates = {search.snapshot().original_choices()};
  add_distinct(candidates,
               cost::select(search.snapshot().alternatives(), options.context, fastest));
  for (const cost::Selection& variant : search.several(kVariants))
    add_distinct(candidates, variant);
  const auto rank = [](const cost::Estimate& cost) {
    return std::pair(cost.peak_memory, cost.total);
  };
  for (const tensor::Choices& choices : candidates) {
    const auto model = optimization.variant(choices);
    if (model &&
        rank(optimization.figures(*model).estimate) < rank(optimization.after().estimate)) {
      optimization.adopt(choices);
    }
  }
}

}  // namespace onnxsat::optimizer
