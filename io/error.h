#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

namespace onnxsat {

// The one error type: where something is wrong, and why. The command exits with 2 on it.
class Error : public std::runtime_error {
 public:
  // `place` is a file, "file:line:column" or "file: node 'name'"; it may be empty.
  Error(std::string place, std::string cause);

  // An error at a byte offset of a text, shown with its line and a caret.
  static Error in_text(std::string_view file, std::string_view text, std::size_t offset,
                       std::string_view cause);

  [[nodiscard]] const std::string& place() const { return place_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }

 private:
  std::string place_;
  std::string cause_;
};

}  // namespace onnxsat
