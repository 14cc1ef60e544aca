#pragma once

// Rule files of version 1 had no `safe`. A file that gives no version may be one of them.

#include <span>
#include <string_view>

#include "rules/language/lexer.h"

namespace onnxsat::rules {

// Whether a word stands where a name is bound, and where no clause could begin.
bool binds_name(std::span<const Token> tokens, std::string_view word);

// Moves the conditions on rounding from `prefer` to `safe`.
void migrate_from_version_1(Rule& rule);

}  // namespace onnxsat::rules
