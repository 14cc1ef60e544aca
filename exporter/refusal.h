#pragma once

#include <stdexcept>

namespace onnxsat::exporter {

// Why a rule cannot be said in onnxscript. The other rules are still exported.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace onnxsat::exporter
