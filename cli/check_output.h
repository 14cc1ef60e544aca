#pragma once

#include <string>

#include "cli/console.h"
#include "verify/numeric/check.h"

namespace onnxsat::cli {

// "passed: ...", for people, and the same for programs.
std::string describe(const verify::CheckResult& check);
Json to_json(const verify::CheckResult& check);
// What the check left out.
void show_notes(const verify::CheckResult& check, Console& console);

}  // namespace onnxsat::cli
