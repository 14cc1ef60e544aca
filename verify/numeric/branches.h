#pragma once

// Which branches a run takes.

#include <string>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::verify {

// Gives the model a last output with a float for each branch of an If, which is 1 if the branch was
// taken. Returns what the branches are called; if there are none, the model stays as it is.
std::vector<std::string> watch_branches(tensor::Model& model);

}  // namespace onnxsat::verify
