#pragma once

// How an exported rule reads and writes each modelled operator in ONNX's spelling.

#include <string>

#include "tensor/operator.h"

namespace onnxsat::exporter {

struct Translation {
  // ONNX's name for it.
  std::string type;
  // The Python function that gives its attributes; for none, the result's shape is the only one.
  std::string reader = "_attributes";
  // The Python function that builds it, where `op.<type>` does not.
  std::string writer;
  // The writer serves several operators, and takes the name first.
  bool writer_takes_type = false;
  // Some of its attributes are operands in ONNX.
  bool has_more_inputs = false;
};

// Throws Refusal.
Translation translation_of(const tensor::Operator& definition);

}  // namespace onnxsat::exporter
