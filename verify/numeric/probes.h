#pragma once

// Changed copies of a model, in ONNX's spelling, that show what happens inside it.

#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"
#include "verify/numeric/drawing.h"

namespace onnxsat::verify {

// Gives the model a last output with a float for each branch of an If, which is 1 if the branch was
// taken. Returns what the branches are called; if there are none, the model stays as it is.
std::vector<std::string> watch_branches(tensor::Model& model);

// Moves each float by up to `steps` representable numbers; one of 16 bits by at most one. Round
// numbers stay: they are exact, and a model may depend on that.
tensor::Tensor with_noise(const tensor::Tensor& data, int steps, Random& random);
// The same for the weights of the main graph.
tensor::Model with_noise(tensor::Model model, int steps, Random& random);

// By output: whether a random operator leads to it.
std::vector<bool> random_outputs(const tensor::Graph& graph);

// The first tensor on the way to `output` that has the same name in both models, and differs by
// more than `share` of its scale: "'h' (from Conv) differs by 0.5".
std::optional<std::string> first_difference(const tensor::Model& before, const tensor::Model& after,
                                            std::size_t output, const runtime::NamedTensors& inputs,
                                            double share);

// How the check runs a model: as it stands, so that the runtime's own rewrites hide nothing.
runtime::SessionOptions plain_session(const tensor::Graph& graph);

}  // namespace onnxsat::verify
