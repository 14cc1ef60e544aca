#include "frontend/tensor_file.h"

#include "frontend/proto/messages.h"
#include "io/error.h"

namespace onnxsat::frontend {

std::pair<std::string, tensor::Tensor> read_tensor(const std::string& path) {
  const io::SharedBytes file = io::map_file(path);
  onnx::TensorProto message;
  if (file.bytes.size() > INT32_MAX ||
      !message.ParseFromArray(file.bytes.data(), static_cast<int>(file.bytes.size())))
    throw Error(path, "it is not an ONNX tensor");
  try {
    return {message.name(), proto::decode_tensor(message, proto::fetch_nothing)};
  } catch (const Error& error) {
    throw Error(path, error.cause());
  }
}

}  // namespace onnxsat::frontend
