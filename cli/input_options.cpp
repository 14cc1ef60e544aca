#include "cli/input_options.h"

#include "cli/option_text.h"

namespace onnxsat::cli {

void InputOptions::declare(Parser& parser) {
  parser.section("Typical inputs");
  parser.texts("--dim", "NAME=N", dims_,
               "The typical size of a dynamic dimension, which stays dynamic");
  parser.texts("--inputs", "PATH", inputs_,
               "Real inputs (.npz, .npy or a test_data_set folder), and with them the typical "
               "sizes; repeat it for several samples");
}

verify::InputHints InputOptions::dims() const {
  verify::InputHints hints;
  for (const std::string& dim : dims_) {
    const std::size_t sign = dim.rfind('=');
    const std::string size = sign == std::string::npos ? "" : dim.substr(sign + 1);
    hints.dims[dim.substr(0, sign)] = parse_size(size, "--dim", dim, "NAME=N, such as batch=8");
  }
  return hints;
}

verify::InputHints InputOptions::hints(const tensor::Graph& graph) const {
  verify::InputHints hints = dims();
  if (inputs_.empty()) return hints;
  hints.inputs = verify::read_inputs(inputs_[0], graph);
  for (const std::string& path : std::span(inputs_).subspan(1))
    hints.further_inputs.push_back(verify::read_inputs(path, graph));
  return hints;
}

}  // namespace onnxsat::cli
