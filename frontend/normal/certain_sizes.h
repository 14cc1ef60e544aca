#pragma once

// Where ONNX's inference of an unmodelled node's sizes is certain, because the operator's
// definition leaves runtimes no choice. Everywhere else it is a hint.

#include <cstddef>
#include <cstdint>
#include <span>

#include "frontend/schema.h"

namespace onnxsat::frontend {

// `operands` is empty if they are not known.
Certainty certainty_of(const tensor::Op& op, std::span<const Operand> operands);

}  // namespace onnxsat::frontend
