// Any text is refused with an Error, or is a model whose printed form can be read again.

#include <cstdint>
#include <cstdlib>

#include "frontend/model_file.h"
#include "io/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnxsat;
  tensor::Model model;
  std::string printed;
  try {
    model = frontend::parse_model({reinterpret_cast<const char*>(data), size});
    printed = frontend::to_text(model);
  } catch (const Error&) {
    return 0;
  }
  if (frontend::parse_model(printed).graph.outputs.size() != model.graph.outputs.size())
    std::abort();
  return 0;
}
