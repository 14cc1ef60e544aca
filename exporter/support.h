#pragma once

// Each exported file stands alone, with its own copy of what it calls from exporter/python/.

#include <string>
#include <string_view>

namespace onnxsat::exporter {

// The definitions that the code needs, directly or not, each followed by two blank lines.
std::string support_for(std::string_view code);
// The import statements for a file's code.
std::string imports_for(std::string_view code);

}  // namespace onnxsat::exporter
