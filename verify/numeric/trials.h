#pragma once

// Inputs on which to run a model.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"
#include "tensor/graph.h"

namespace onnxsat::verify {

// What the user said of the inputs.
struct InputHints {
  // --dim. An unnamed dimension goes by "<input>.<axis>".
  std::map<std::string, std::int64_t> dims;
  // --inputs; some inputs may be missing.
  runtime::NamedTensors inputs;
  // Of each further --inputs.
  std::vector<runtime::NamedTensors> further_inputs;
};

// Reads --inputs for this graph: an .npz, an .npy or a test_data_set folder. Arrays without names
// go to its inputs in order, and float64 and int32 become the float32 and int64 that it takes.
// Throws Error.
runtime::NamedTensors read_inputs(const std::string& path, const tensor::Graph& graph);

struct TypicalSizes {
  // For every symbol in the shapes of the graph's inputs, by its name().
  std::map<std::string, std::int64_t> sizes;
  // The names of those that no hint gave.
  std::vector<std::string> guessed;
};

// Throws Error if a hint names no dimension or input, or does not fit the input's type.
TypicalSizes typical_sizes(const tensor::Graph& graph, const InputHints& hints);

// Without the hints for inputs and dimensions that the graph lacks.
InputHints applicable_hints(const tensor::Graph& graph, InputHints hints);

// Inputs of typical size that the model, in ONNX's spelling, accepts: the given ones, and guesses
// for the rest. For timing. Throws Error, saying what to pass, if it accepts none, or none within
// so many seconds by the clock.
runtime::NamedTensors typical_inputs(const tensor::Model& model, const InputHints& hints,
                                     std::optional<double> seconds = std::nullopt);

}  // namespace onnxsat::verify
