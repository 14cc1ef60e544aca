#pragma once

#include <string>

#include "verify/model/correspondence.h"

namespace onnxsat::verify {

// Once every output has a counterpart: the first value that is only assumed, or else the first node
// that is not known to be valid. Empty if the graph is proved.
std::string first_obstacle(const Correspondence& known);

}  // namespace onnxsat::verify
