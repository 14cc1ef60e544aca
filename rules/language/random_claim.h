#pragma once

#include <cstdint>
#include <optional>

#include "rules/language/variant.h"
#include "tensor/claim.h"

namespace onnxsat::rules {

// One of the cases that for_each_claim() would visit, for data of this type, without going through
// them all. Nothing if a short search finds none. Throws Error for a mistake in the rule.
std::optional<tensor::Claim> random_claim(const Rule& rule, const Variant& variant,
                                          tensor::ElementType element, std::uint64_t seed);

}  // namespace onnxsat::rules
