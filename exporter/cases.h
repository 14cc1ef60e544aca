#pragma once

// The models of an exported rule's tests. onnxsat's own matcher says where the rule must fire.

#include <span>
#include <string>
#include <vector>

#include "rules/language/variant.h"
#include "runtime/session.h"

namespace onnxsat::exporter {

struct FiringCase {
  // The chosen operators and run lengths, if any.
  std::string label;
  tensor::Model before;
  tensor::Model after;
  // Values for the inputs that are not of floats.
  runtime::NamedTensors given;
};

struct NearMiss {
  // The one condition that does not hold.
  std::string guard;
  tensor::Model model;
};

struct Cases {
  // Both sides of each ran in ONNX Runtime, with equal results.
  std::vector<FiringCase> firing;
  std::vector<NearMiss> near_misses;
  // The conditions of `where`, `safe` and `prefer` that no model was found to fail alone.
  std::vector<std::string> unmissed;
};

// The same each time.
Cases find_cases(const rules::Rule& rule, std::span<const rules::VariantChoice> choices);

}  // namespace onnxsat::exporter
