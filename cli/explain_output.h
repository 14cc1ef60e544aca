#pragma once

// Explanations and the table of rules, for people and for programs.

#include <span>
#include <string>

#include "cli/console.h"
#include "optimizer/explain/regions.h"
#include "optimizer/explain/rule_table.h"

namespace onnxsat::cli {

// Repeated regions come once, with a count. At `most` so many are spelled out, and so many steps of
// each.
std::string regions_text(std::span<const optimizer::Region> regions, std::size_t most = SIZE_MAX);
Json regions_json(std::span<const optimizer::Region> regions);

std::string explanation_text(const optimizer::Explanation& explanation);
Json explanation_json(const optimizer::Explanation& explanation);

std::string rule_table_text(std::span<const optimizer::GroupRow> groups);
Json rule_table_json(std::span<const optimizer::GroupRow> groups);

}  // namespace onnxsat::cli
