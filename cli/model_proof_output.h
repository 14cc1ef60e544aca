#pragma once

// What `prove` says.

#include <string>

#include "cli/console.h"
#include "verify/model/model_proof.h"

namespace onnxsat::cli {

// With its assumptions or its counterexample.
std::string verdict_text(const verify::ModelProof& proof, const verify::ModelOptions& options);
// The same for a terminal, and the regions.
std::string describe(const verify::ModelProof& proof, const verify::ModelOptions& options);
Json to_json(const verify::ModelProof& proof);

}  // namespace onnxsat::cli
