#pragma once

// The selection problem only approximates a model's cost, peak and size. So a few selections are
// made into whole models, as they would be written, and a judge picks one.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/proposal.h"

namespace onnxsat::optimizer {

struct Tuning {
  // Each candidate's measured latency as a fraction of the input's; the search's own comes first.
  std::vector<double> ratios;
  // The one that won; nothing if the input's form did.
  std::optional<std::size_t> kept;
  // The input breaks the device's limits, so the ratios are to the first candidate instead.
  bool leaves_input_out = false;
  // Why each further candidate could not be timed.
  std::vector<std::string> refusals;
};

struct Candidate {
  // Of the main graph's snapshot.
  tensor::Choices choices;
  tensor::Model model;
  Figures figures;
  // In each of the job's samples.
  std::vector<double> sample_costs;
  // The model is the input, untouched.
  bool is_input = false;
  // Of a winner that was chosen by measurement.
  Tuning tuning;
};

// By the judge that the options ask for. It becomes the proposal's selection. Throws Error if it is
// to be timed against an input that cannot run.
Candidate best_of(const Proposal& proposal);

// The input; if that must be rewritten, the form nearest to it. It becomes the proposal's
// selection.
Candidate own_form(const Proposal& proposal);

// Offers the selections that come after the proposal's own, until `accept` has taken `count`.
void offer_runners_up(const Proposal& proposal, std::size_t count,
                      const std::function<bool(const Candidate&)>& accept);

}  // namespace onnxsat::optimizer
