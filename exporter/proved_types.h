#pragma once

// The element types on which onnxsat's matcher lets a rule fire, as sets in Python.

#include <string>

#include "rules/language/variant.h"

namespace onnxsat::exporter {

// Of the data that the left side reads.
std::string proved_types(const rules::Rule& rule, const rules::Variant& variant);
// Of the result of a step that is a Cast.
std::string proved_types_after_cast(const rules::Variant& variant, std::size_t step);

}  // namespace onnxsat::exporter
