#pragma once

// Putting a check's result into words.

#include <span>
#include <string>
#include <string_view>

#include "verify/numeric/check.h"

namespace onnxsat::verify {

constexpr const char* kAdvice =
    "pass real inputs with --inputs FILE.npz, or sizes with --dim NAME=N";

std::string in_quotes(const std::string& name);
// Adds "what: a, b and 2 more", unless there are no items.
void add_note(CheckResult& result, std::string_view what, std::span<const std::string> items);
// Returns false, for the step that ends with it.
bool end_with(CheckResult& result, CheckStatus status, std::string message);

// To cross a pipe.
std::string to_fields(const CheckResult& result);
CheckResult from_fields(std::string_view text);

}  // namespace onnxsat::verify
