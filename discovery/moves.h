#pragma once

#include "discovery/goals.h"

namespace onnxsat::discovery {

// Tries the forms that are the pattern itself with one node taken out, and put in at other places
// or at none. They may be as long as the pattern, which is more than enumeration reaches.
void try_moves(Bank& bank, Goals& goals);

}  // namespace onnxsat::discovery
