#pragma once

// Sizes that are probable but not certain, such as that of an axis which shares its name with
// another. They serve costs, and no rewrite may rest on them.

#include <map>
#include <string_view>

#include "tensor/term.h"

namespace onnxsat::tensor {

// A dimension like any other, whose typical value is that of `hint`. That is part of its identity.
Term hinted_dimension(std::string_view name, Term hint, std::int64_t least = 0);
// The term with each hinted dimension replaced by its hint. None is left in the result.
Term likely(Term size);
// Its value when dimensions have these sizes, by name, or else those of their hints.
std::optional<std::int64_t> typical_value(Term size,
                                          const std::map<std::string, std::int64_t>& sizes);

}  // namespace onnxsat::tensor
