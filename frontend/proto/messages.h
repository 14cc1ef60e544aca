#pragma once

// Between ONNX's protobuf messages and our values. For frontend/'s own sources only.
// The errors thrown here name no file; model_file.cpp adds it.
//
// What `extras` hold, each as a serialized message with only the fields that we do not model:
// a Value and an Output a ValueInfoProto (with the type, if it is a declaration), a Node a
// NodeProto, a Graph a GraphProto, and a Model a ModelProto. Attributes and initializers in those
// hold only a name and notes.

#include <onnx/onnx_pb.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "io/file.h"
#include "tensor/graph.h"

namespace onnxsat::frontend::proto {

// The bytes of a tensor that does not hold them itself; nothing if it does.
using FetchData = std::function<std::optional<io::SharedBytes>(const onnx::TensorProto&)>;
// Gives a message, which has its name, type and sizes, the data of a tensor or a reference to it.
// `detachable` is true for an initializer of the main graph. Never called for strings.
using StoreData = std::function<void(const tensor::Tensor&, onnx::TensorProto&, bool detachable)>;

// Empties `message`.
tensor::Model decode_model(onnx::ModelProto& message, const FetchData& fetch);
// What becomes of the local functions that nothing calls.
enum class IdleFunctions : std::uint8_t { drop, keep };
void encode_model(const tensor::Model& model, onnx::ModelProto& message, const StoreData& store,
                  IdleFunctions idle = IdleFunctions::drop);

// How many bytes its type and sizes call for; nothing for strings and unknown types.
std::optional<std::int64_t> declared_bytes(const onnx::TensorProto& message);
tensor::Tensor decode_tensor(const onnx::TensorProto& message, const FetchData& fetch);
void encode_tensor(const tensor::Tensor& data, onnx::TensorProto& message, const StoreData& store,
                   bool detachable = false);
std::optional<io::SharedBytes> fetch_nothing(const onnx::TensorProto& message);
void store_inline(const tensor::Tensor& data, onnx::TensorProto& message, bool detachable);

// `name` goes into the symbols of unnamed dimensions.
tensor::TensorType decode_type(const onnx::TypeProto& message, std::string_view name);
onnx::TypeProto encode_type(const tensor::TensorType& type);
void drop_shapes(onnx::TypeProto& message);
// What the writer calls a size that a Slice of opset 10 changes. The reader keeps such names.
std::string sliced_size_name(std::string_view value, std::size_t axis);

// Both are for attributes other than bodies.
tensor::AttributeValue decode_attribute(onnx::AttributeProto& message, const FetchData& fetch);
void encode_attribute(const tensor::Attribute& attribute, onnx::AttributeProto& message,
                      const StoreData& store);
// Moves external data into the message, for what we keep only in serialized form.
void embed_data(onnx::AttributeProto& message, const FetchData& fetch);
void embed_data(onnx::SparseTensorProto& message, const FetchData& fetch);

// The doc string of a sparse_value attribute that stands for a sparse initializer.
constexpr std::string_view kWasInitializer = "onnxsat: sparse initializer";
// The denotation of a type in a computed Value's extras that is to be written as its `value_info`.
constexpr std::string_view kIsDerived = "onnxsat: derived";

// Domain, name and overload.
using FunctionKey = std::tuple<std::string, std::string, std::string>;
FunctionKey key_of(const onnx::FunctionProto& function);
FunctionKey key_of(const onnx::NodeProto& call);
// "" for "ai.onnx".
std::string plain_domain(const std::string& domain);

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
// With those of all bodies.
void for_each_node(const Nodes& nodes, const std::function<void(const onnx::NodeProto&)>& visit);

// Defined in schema.cpp. Throws Error if the node breaks its operator's schema, and returns whether
// there is one.
bool verify_node(const onnx::NodeProto& node, int opset);

void parse_text(std::string_view text, const std::string& name, onnx::ModelProto& message);
std::string print_text(const onnx::ModelProto& message);

template <typename Message>
Message unpack(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) message.Clear();
  return message;
}

}  // namespace onnxsat::frontend::proto
