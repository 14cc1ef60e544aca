#pragma once

#include <span>
#include <vector>

#include "cost/model/kernel.h"

namespace onnxsat::cost {

struct Observation {
  Usage usage;
  double microseconds = 0;
};

// The rates, none negative, that predict the observations with the least relative error. Those that
// the observations leave open stay near `prior`, scaled by how fast the machine is on the whole.
std::vector<double> fit_rates(std::span<const Observation> observations,
                              std::span<const double> prior);

double predict(const Usage& usage, std::span<const double> rates);

}  // namespace onnxsat::cost
