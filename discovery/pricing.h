#pragma once

#include <span>

#include "cost/target/target.h"
#include "discovery/pattern.h"

namespace onnxsat::discovery {

// The modelled time of the kernels that compute `results` at the model's sizes. Whatever comes from
// constants alone is free. Changes of layout depend on the surroundings, and are left out.
double price_cells(std::span<const Cell> cells, std::span<const std::size_t> results,
                   const Values& model, const cost::Context& context);

}  // namespace onnxsat::discovery
