#pragma once

#include <memory>

#include "cli/command_line.h"

namespace onnxsat::cli {

std::unique_ptr<Command> optimize_command();
std::unique_ptr<Command> compare_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> prove_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> discover_command();
std::unique_ptr<Command> rules_command();
std::unique_ptr<Command> cost_command();
std::unique_ptr<Command> calibrate_command();
std::unique_ptr<Command> extract_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> audit_command();

}  // namespace onnxsat::cli
