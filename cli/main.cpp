#include <array>

#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace onnxsat::cli;
  auto commands = std::to_array<CommandEntry>({
      {"optimize", "Write the cheapest equal form of a model", optimize_command()},
      {"compare", "Run the same rules as ordered passes, beside saturation", compare_command()},
      {"check", "Run two models on the same inputs and compare them", check_command()},
      {"prove", "Decide whether one model can replace another, for all sizes", prove_command()},
      {"verify", "Prove rule files, or the built-in rules", verify_command()},
      {"discover", "Find and prove rules that make a model cheaper", discover_command()},
      {"rules", "List the rules by group", rules_command()},
      {"export", "Write rules, with tests, for the rewriter of onnxscript", export_command()},
      {"audit", "Test another optimizer on small models made from the rules", audit_command()},
      {"cost", "Estimate a model's latency and peak memory, by operator", cost_command()},
      {"calibrate", "Measure this machine into a target profile", calibrate_command()},
      {"extract", "Extract the cheapest term from an e-graph in JSON", extract_command()},
  });
  return run_command_line(commands, argc, argv);
}
