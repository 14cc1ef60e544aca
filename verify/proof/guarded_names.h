#pragma once

// What a rule's text says about the tensors of its claims.

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "rules/language/rule.h"

namespace onnxsat::verify {

// The names within calls of these functions in the rule's conditions, unless under a `not`.
std::vector<std::string> names_asked_about(const rules::Rule& rule,
                                           std::initializer_list<std::string_view> functions);
// A member such as W[1] counts as W.
bool is_among(const std::string& name, const std::vector<std::string>& names);
// Whether the match gives it the shape [].
bool is_declared_scalar(const rules::Rule& rule, const std::string& name);
// The C of a claim's symbol "value(C)", for the function "value".
std::optional<std::string> argument_of(const std::string& function, tensor::Term symbol);

}  // namespace onnxsat::verify
