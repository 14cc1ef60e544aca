#pragma once

// A rule for onnxscript's rewriter, with its tests. See docs/export.md.

#include <string>
#include <vector>

#include "rules/language/rule.h"

namespace onnxsat::exporter {

struct File {
  // Within the folder of the export.
  std::string path;
  std::string text;
};

struct Export {
  std::string name;
  // If not empty, why the rule cannot be said; there are then no files.
  std::string refusal;
  std::vector<File> files;
  int firing_cases = 0;
  int near_misses = 0;
  // The conditions for which no near miss was found.
  std::vector<std::string> unmissed;
};

// The rule must be right; nothing here proves it.
Export export_rule(const rules::Rule& rule);

// Makes the folders, and writes each file whole or not at all, in the place of an earlier export of
// the rule. Throws Error, also if a file of another origin is in the way.
void write_files(const Export& exported, const std::string& folder);

}  // namespace onnxsat::exporter
