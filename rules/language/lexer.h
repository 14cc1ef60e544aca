#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "rules/language/rule.h"

namespace onnxsat::rules {

struct Token {
  enum class Kind : std::uint8_t { name, number, text, sign, end };
  Kind kind;
  // A view of the source; without the quotes of a text.
  std::string_view spelling;
  std::size_t offset;
  bool starts_line = false;
  // The comment lines directly above it, joined.
  std::string comment;
};

// Ends with an `end` token. Throws Error.
std::vector<Token> tokenize(const Source& source);

}  // namespace onnxsat::rules
