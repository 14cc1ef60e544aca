#pragma once

// The regions of a whole model's proof, in words and as a page.

#include <span>
#include <string>
#include <vector>

#include "verify/model/model_proof.h"

namespace onnxsat::optimizer {

// Regions with the same operators and grounds, as those of repeated layers are. Those that are not
// proved come first, and then the most frequent.
std::vector<std::vector<const verify::ChangedRegion*>> group_alike(
    std::span<const verify::ChangedRegion> regions);

// "Conv, BatchNormalization → Conv, at 'y'".
std::string title_of(const verify::ChangedRegion& region);
// What its proof rests on, or why there is none.
std::string grounds_of(const verify::ChangedRegion& region);
// "120 of 176 nodes are unchanged; 53 regions are proved".
std::string tally_of(const verify::ModelProof& proof);

// One HTML file that needs no other. `verdict` is what the command printed, without the regions.
std::string proof_report(const verify::ModelProof& proof, const std::string& title,
                         const std::string& verdict);

}  // namespace onnxsat::optimizer
