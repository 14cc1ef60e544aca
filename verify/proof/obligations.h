#pragma once

#include <cstdint>
#include <string>

#include "verify/algebra/reasoner.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {

// What must be shown of a replacement.
enum class Obligation : std::uint8_t { validity, shape, value, definedness };
std::string to_string(Obligation obligation);

struct Attempt {
  enum class Outcome : std::uint8_t { proved, vacuous, failed };
  Outcome outcome = Outcome::proved;
  // What could not be shown, and the facts of the cases in which it could not.
  std::string gap;
  Terms suspects;
  // Whether the proof leaves out the elements that are NaN or infinite before.
  bool skips_undefined = false;
};

// Tries each obligation in turn, and stops at the first that it cannot prove.
Attempt discharge(Setting& setting, Reasoner::Effort effort, Products products, const QueryLog& log,
                  Nearness* nearness = nullptr);

}  // namespace onnxsat::verify
