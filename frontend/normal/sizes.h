#pragma once

// ONNX's rules for sizes, as terms. Normalizing applies them, and lowering checks its guesses with
// them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/normal/known_sizes.h"

namespace onnxsat::frontend {

// A larger term takes more nodes to compute from the inputs than to read off a nearby tensor.
constexpr int kCheapTermSize = 7;

// Where a Slice along an axis of that size starts, and how many elements it then takes.
tensor::Term slice_start(tensor::Term size, tensor::Term start, std::int64_t step,
                         const KnownSizes& known = {});
tensor::Term slice_count(tensor::Term size, tensor::Term clamped_start, tensor::Term end,
                         std::int64_t step, const KnownSizes& known = {});

// The product of `sizes` over that of `divisors`, given that the latter is not 0 and divides it.
tensor::Term quotient(const tensor::Terms& sizes, const tensor::Terms& divisors);

// The numbers by which each size grows, if they are known, whole and at least 1.
std::optional<tensor::Terms> whole_factors(const tensor::Terms& before, const tensor::Terms& after);

// The spelling of a Reshape to these sizes whose file left one of them to be inferred. That says
// that the others are not 0, which lowering could not know from the normal form.
std::string spelling_with_inferred(tensor::Terms sizes, std::size_t inferred);

// The spelling of a Reshape in whose file a 0 did not copy the operand's size.
constexpr std::string_view kReshapeWithZeros = "Reshape<allowzero>";
// The size that an entry of a Reshape gives, if a 0 copies the operand's size.
tensor::Term entry_or_copy(tensor::Term entry, tensor::Term copied);

// The upper bound of a Clip that has none: ONNX Runtime turns an infinity into the largest float.
double absent_clip_bound(tensor::ElementType element, int opset);

// What a Split without sizes gives.
tensor::Terms equal_parts(tensor::Term size, std::int64_t parts, int opset);

}  // namespace onnxsat::frontend
