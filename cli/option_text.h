#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxsat::cli {

// A size within `whole`, the value of an option. Throws Error, showing the `form` that is wanted.
std::int64_t parse_size(std::string_view text, const std::string& option, const std::string& whole,
                        std::string_view form);
// "a,b" counts as both.
std::vector<std::string> split_at_commas(const std::vector<std::string>& lists);

}  // namespace onnxsat::cli
