#pragma once

// Models to and from files, with nothing interpreted: every node is opaque, except that Constant
// nodes become constant values. (A sparse constant or initializer is an opaque Constant node.)
//
// In a model as read:
// - Graph inputs have their declared types, which in a body are no facts. An unnamed dimension is
//   the symbol "?<input>.<axis>". Other computed values have no shape, and an element type only if
//   the file states one.
// - An int attribute is a Term, a float a real Term, ints are Terms. Strings, and lists of
//   anything else but floats and graphs, are a std::string and a ForeignAttribute.
// - Large tensors are views of the mapped file.
//
// Everything here throws Error. Only opaque nodes can be written.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::frontend {

// Reads ONNX's text syntax if the name ends in .onnxtxt, and else the binary form.
tensor::Model read_model(const std::string& path);
// From ONNX's text syntax. `name` is for messages.
tensor::Model parse_model(std::string_view text, const std::string& name = "<text>");
// From the binary form, which may not refer to external data.
tensor::Model deserialize(std::string bytes, const std::string& name = "<bytes>");

struct WrittenModel {
  // The path of its data file, if it has one.
  std::optional<std::string> data_file;
  // For the user: what was left out, and the data files that only the replaced model used.
  std::vector<std::string> notes;
};
// Whole or not at all, and it deletes nothing. Weights go to a data file beside it if the model was
// read with one, or is too large for one protobuf.
WrittenModel write_model(const tensor::Model& model, const std::string& path);
// For a model as read, before the work: throws if a form of it could not be written there, or only
// at a loss, as over its own data.
void check_destination(const tensor::Model& model, const std::string& path);
std::string to_text(const tensor::Model& model);
std::string serialize(const tensor::Model& model);

// The bytes that the binary form would take, with its weights, which it does not read.
std::int64_t file_size(const tensor::Model& model);
// The bytes of the files that the model was read from, external data included; 0 if it was not.
std::int64_t size_on_disk(const tensor::Model& model);
// The real paths of the external data that the model was read from, in the order of the names
// that it has for them.
std::vector<std::string> data_files_of(const tensor::Model& model);
// Those of the model in that file, or none if it holds no model that can be read.
std::vector<std::string> data_files_at(const std::string& path);

// The binary form in which the main graph's large initializers are only declared, as external.
struct Skeleton {
  struct Weight {
    std::string name;
    tensor::Tensor data;
  };
  std::string bytes;
  std::vector<Weight> weights;
};
Skeleton serialize_apart(const tensor::Model& model);

}  // namespace onnxsat::frontend
