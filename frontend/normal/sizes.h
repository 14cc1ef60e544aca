#pragma once

// ONNX's rules for sizes, as terms. Normalizing applies them, and lowering checks its guesses with
// them.

#include <cstdint>
#include <string>
#include <unordered_set>

#include "tensor/term.h"

namespace onnxsat::frontend {

// A larger term takes more nodes to compute from the inputs than to read off a nearby tensor.
constexpr int kCheapTermSize = 7;

// Terms that are the size of some tensor, and so at least 0 whatever their bounds say.
using KnownSizes = std::unordered_set<tensor::Term>;
bool is_nonnegative(tensor::Term term, const KnownSizes& known);

// Where a Slice along an axis of that size starts, and how many elements it then takes.
tensor::Term slice_start(tensor::Term size, tensor::Term start, std::int64_t step,
                         const KnownSizes& known = {});
tensor::Term slice_count(tensor::Term size, tensor::Term clamped_start, tensor::Term end,
                         std::int64_t step, const KnownSizes& known = {});

// The product of `sizes` over that of `divisors`, given that the latter is not 0 and divides it.
tensor::Term quotient(const tensor::Terms& sizes, const tensor::Terms& divisors);

// The spelling of a Reshape to these sizes whose file left one of them to be inferred. That says
// that the others are not 0, which lowering could not know from the normal form.
std::string spelling_with_inferred(tensor::Terms sizes, std::size_t inferred);

// What a Split without sizes gives.
tensor::Terms equal_parts(tensor::Term size, std::int64_t parts, int opset);

}  // namespace onnxsat::frontend
