#pragma once

#include <span>
#include <string>

#include "rules/language/variant.h"

namespace onnxsat::exporter {

// The text of NAME.py, for these variants of a rule. Throws Refusal.
std::string rule_module(const rules::Rule& rule, std::span<const rules::VariantChoice> choices);

// "FuseGelu" for "fuse_gelu".
std::string class_name(const rules::Rule& rule);

}  // namespace onnxsat::exporter
