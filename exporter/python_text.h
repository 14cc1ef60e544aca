#pragma once

// Python's lexical rules. Whatever a user wrote reaches generated code through these alone.

#include <set>
#include <string>
#include <string_view>

namespace onnxsat::exporter {

// "text", on one line.
std::string string_literal(std::string_view text);
// For the inside of triple quotes. Line breaks stay, and it ends with one.
std::string long_string_body(std::string_view text);
std::string float_literal(double number);
bool is_keyword(std::string_view word);

// A statement or a few words, indented and with a last newline. A long line breaks in brackets.
std::string line_of_code(int indent, std::string_view code);

// Hands out distinct identifiers that hide nothing which generated code uses.
class Identifiers {
 public:
  // In lower case, and as near to the wish as it can be.
  std::string take(std::string_view wish);

 private:
  std::set<std::string> taken_;
};

}  // namespace onnxsat::exporter
