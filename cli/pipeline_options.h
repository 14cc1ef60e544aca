#pragma once

// From the options of a command to a call of the pipeline.

#include "cli/check_output.h"
#include "cli/input_options.h"
#include "cli/search_options.h"
#include "cli/target_options.h"
#include "optimizer/optimize.h"

namespace onnxsat::cli {

// Each command declares the groups and flags that it has, in its own order.
struct PipelineOptions {
  InputOptions inputs;
  TargetOptions target;
  SearchOptions search;
  CheckFlags check_flags;
  bool no_check = false;
  bool tune = false;

  // What is the same for every model. It refers to this and to the console.
  optimizer::Options options(Console& console);
  // Optimizes one model, and shows its notes and warnings. The hints lose the inputs that
  // --outputs cuts off.
  [[nodiscard]] optimizer::Optimization run(tensor::Model model, verify::InputHints& hints,
                                            optimizer::Options options, Console& console) const;
};

}  // namespace onnxsat::cli
