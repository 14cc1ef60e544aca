#pragma once

// What rounding could do to a model, in ONNX's spelling, made larger so that a few runs show it.

#include "verify/numeric/drawing.h"

namespace onnxsat::verify {

// Moves each float by up to 64 representable numbers; one of 16 bits by at most one. Round numbers
// stay: they are exact, and a model may depend on that.
tensor::Tensor with_noise(const tensor::Tensor& data, Random& random);
// The same for the weights of the main graph.
tensor::Model with_noisy_weights(tensor::Model model, Random& random);

// From this opset on ONNX Runtime has no random operators.
constexpr int kFixedNoiseOpset = 22;

// Each node that rounds gives a result that is slightly off: before that opset, in another way in
// each run.
tensor::Model with_noisy_nodes(tensor::Model model, Random& random);

}  // namespace onnxsat::verify
