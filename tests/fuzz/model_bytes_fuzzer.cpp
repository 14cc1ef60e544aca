// Any bytes are refused with an Error, or are a model that can be written and read again.

#include <cstdint>
#include <cstdlib>

#include "frontend/model_file.h"
#include "io/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnxsat;
  tensor::Model model;
  try {
    model = frontend::deserialize({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    return 0;
  }
  const tensor::Model again = frontend::deserialize(frontend::serialize(model));
  if (again.graph.outputs.size() != model.graph.outputs.size()) std::abort();
  return 0;
}
