#pragma once

// Text for pages and drawings. Every name from a model or a rule file goes through one of these.

#include <cstddef>
#include <string>
#include <string_view>

namespace onnxsat::optimizer {

// For HTML and SVG, between tags or in a quoted attribute.
std::string escaped(std::string_view text);

// Printable, and no wider than so many columns: its end, after an ellipsis. Not yet escaped.
std::string shortened(std::string_view text, std::size_t columns);

// A page up to and with its heading. It may load nothing from outside.
std::string page_head(std::string_view title);
// "1.25 ms", from microseconds.
std::string duration(double time);

}  // namespace onnxsat::optimizer
