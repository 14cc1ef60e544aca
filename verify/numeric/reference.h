#pragma once

// The first step of a check: finds inputs that the first model accepts, and keeps its results.

#include <map>
#include <vector>

#include "verify/numeric/runner.h"
#include "verify/numeric/subjects.h"

namespace onnxsat::verify {

struct Trial {
  Plan plan;
  runtime::NamedTensors inputs;
  Results expected;
  // It holds the user's inputs.
  bool is_given = false;
  // In CPU seconds, which serve only to tell when another run spins.
  double seconds = 0;
};

struct Reference {
  std::vector<Trial> trials;
  // By output: whether two runs differ in it, in spite of the seeds.
  std::vector<bool> is_random;
};

// By the number of an attempt, which is the progress that it reports: how it ended an earlier
// process.
using Casualties = std::map<int, runtime::IsolatedResult>;

// If it finds no trials, `result` says why. It also gets the notes on what they leave out.
Reference find_reference(const Subjects& subjects, const CheckOptions& options,
                         const Casualties& casualties, const runtime::Supervisor& supervisor,
                         CheckResult& result);

}  // namespace onnxsat::verify
