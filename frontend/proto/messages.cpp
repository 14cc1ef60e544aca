#include "frontend/proto/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "frontend/proto/limits.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using tensor::ElementType;
using tensor::Tensor;
using tensor::Term;

[[noreturn]] void refuse(const TensorProto& message, std::string_view cause) {
  if (message.name().empty()) throw Error("", fmt::format("a tensor {}", cause));
  throw Error("", fmt::format("the tensor '{}' {}", io::printable(message.name()), cause));
}

ElementType decode_element(std::int32_t number) {
  if (number < 0 || number > UINT8_MAX) {
    throw Error("", fmt::format("{} is not an element type", number));
  }
  return static_cast<ElementType>(number);
}

std::int64_t declared_count(const TensorProto& message) {
  if (message.dims_size() > kMaxRank) {
    refuse(message, fmt::format("has rank {}; the limit is {}", message.dims_size(), kMaxRank));
  }
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : message.dims()) {
    if (size < 0) refuse(message, fmt::format("has the negative size {}", size));
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMaxTensorBytes * 8)) {
      refuse(message, "is larger than the limit of 1 TiB");
    }
  }
  return empty ? 0 : count;
}

// The low `width` bytes of each number.
template <typename Numbers>
std::string narrowed(const Numbers& numbers, std::size_t width) {
  width = std::min(width, sizeof(numbers[0]));
  std::string bytes(numbers.size() * width, '\0');
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return bytes;
}

std::string own_bytes(const TensorProto& message) {
  if (!message.raw_data().empty()) return message.raw_data();
  const std::size_t width = std::max(tensor::bits_of(decode_element(message.data_type())) / 8, 1);
  switch (message.data_type()) {
    case TensorProto::FLOAT:
    case TensorProto::COMPLEX64:
      return narrowed(message.float_data(), width);
    case TensorProto::DOUBLE:
    case TensorProto::COMPLEX128:
      return narrowed(message.double_data(), width);
    case TensorProto::INT64:
      return narrowed(message.int64_data(), width);
    case TensorProto::UINT32:
    case TensorProto::UINT64:
      return narrowed(message.uint64_data(), width);
    default:
      return narrowed(message.int32_data(), width);
  }
}

Term decode_dimension(const onnx::TensorShapeProto::Dimension& size, std::string_view name,
                      int axis) {
  if (size.has_dim_value() && size.dim_value() >= tensor::kSizeBound) {
    throw Error("", fmt::format("'{}' declares the size {}; the limit is 2^62", io::printable(name),
                                size.dim_value()));
  }
  if (size.has_dim_value() && size.dim_value() >= 0) return size.dim_value();
  // Exporters write "?", "-1" and "None" for sizes that have nothing to do with each other.
  const std::string& given = size.dim_param();
  if (given.empty() || given.starts_with('?') || given == "-1" || given == "None") {
    return tensor::dimension(fmt::format("?{}.{}", name, axis));
  }
  return tensor::dimension(given);
}

void embed_data(TensorProto& message, const FetchData& fetch) {
  const auto data = fetch(message);
  if (!data) return;
  message.set_raw_data(data->bytes);
  message.clear_external_data();
  message.clear_data_location();
  message.mutable_unknown_fields()->Clear();
}

void embed_data(onnx::GraphProto& graph, const FetchData& fetch) {
  for (auto& initializer : *graph.mutable_initializer()) embed_data(initializer, fetch);
  for (auto& sparse : *graph.mutable_sparse_initializer()) proto::embed_data(sparse, fetch);
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) proto::embed_data(attribute, fetch);
  }
}

// Adds a number to an attribute that is a list, or makes it the attribute's value.
void encode_number(Term number, bool in_list, AttributeProto& message) {
  if (const auto integer = number.as_integer()) {
    message.set_type(in_list ? AttributeProto::INTS : AttributeProto::INT);
    in_list ? message.add_ints(*integer) : message.set_i(*integer);
  } else if (const auto real = number.as_real()) {
    const auto rounded = static_cast<float>(*real);
    message.set_type(in_list ? AttributeProto::FLOATS : AttributeProto::FLOAT);
    in_list ? message.add_floats(rounded) : message.set_f(rounded);
  } else {
    throw Error("", fmt::format("the attribute '{}' is {}, not a number",
                                io::printable(message.name()), to_string(number)));
  }
}

}  // namespace

std::optional<std::int64_t> declared_bytes(const TensorProto& message) {
  const std::int64_t count = declared_count(message);
  const int bits = tensor::bits_of(decode_element(message.data_type()));
  if (bits == 0) return std::nullopt;
  const std::int64_t bytes = (count * bits + 7) / 8;
  if (bytes > kMaxTensorBytes) refuse(message, "is larger than the limit of 1 TiB");
  return bytes;
}

Tensor decode_tensor(const TensorProto& message, const FetchData& fetch) {
  const ElementType element = decode_element(message.data_type());
  if (element == ElementType::undefined) refuse(message, "has no element type");
  const auto needed = declared_bytes(message);
  Tensor::Sizes sizes(message.dims().begin(), message.dims().end());
  if (element == ElementType::string) {
    if (message.string_data_size() != declared_count(message)) {
      refuse(message, fmt::format("holds {} strings, but its shape needs {}",
                                  message.string_data_size(), declared_count(message)));
    }
    return Tensor::from_strings(std::move(sizes),
                                {message.string_data().begin(), message.string_data().end()});
  }
  auto data = fetch(message);
  if (!data) data = io::share(own_bytes(message));
  if (needed && std::cmp_not_equal(*needed, data->bytes.size())) {
    refuse(message, fmt::format("holds {} bytes, but its type and shape need {}",
                                data->bytes.size(), *needed));
  }
  return {element, std::move(sizes), data->bytes, std::move(data->owner)};
}

void encode_tensor(const Tensor& data, TensorProto& message, const StoreData& store,
                   bool detachable) {
  message.set_data_type(static_cast<int>(data.element()));
  message.mutable_dims()->Assign(data.sizes().begin(), data.sizes().end());
  if (data.element() == ElementType::string) {
    for (const std::string& text : data.strings()) message.add_string_data(text);
  } else {
    store(data, message, detachable);
  }
}

std::optional<io::SharedBytes> fetch_nothing(const TensorProto& message) {
  if (message.data_location() == TensorProto::EXTERNAL) {
    refuse(message, "has external data, which only a model in a file may have");
  }
  return std::nullopt;
}

void store_inline(const Tensor& data, TensorProto& message, bool /*detachable*/) {
  message.set_raw_data(data.bytes());
}

tensor::TensorType decode_type(const onnx::TypeProto& message, std::string_view name) {
  tensor::TensorType type;
  if (!message.has_tensor_type()) {
    if (message.value_case() != onnx::TypeProto::VALUE_NOT_SET) {
      type.other = message.SerializeAsString();
    }
    return type;
  }
  type.element = decode_element(message.tensor_type().elem_type());
  if (!message.tensor_type().has_shape()) return type;
  const auto& sizes = message.tensor_type().shape().dim();
  if (sizes.size() > kMaxRank) {
    throw Error("", fmt::format("'{}' has rank {}; the limit is {}", io::printable(name),
                                sizes.size(), kMaxRank));
  }
  auto& shape = type.shape.emplace();
  for (int axis = 0; axis < sizes.size(); ++axis) {
    shape.push_back(decode_dimension(sizes[axis], name, axis));
  }
  return type;
}

onnx::TypeProto encode_type(const tensor::TensorType& type) {
  if (!type.other.empty()) return unpack<onnx::TypeProto>(type.other);
  onnx::TypeProto message;
  if (type.element == ElementType::undefined) return message;
  message.mutable_tensor_type()->set_elem_type(static_cast<int>(type.element));
  if (!type.shape) return message;
  auto& shape = *message.mutable_tensor_type()->mutable_shape();
  for (const Term size : *type.shape) {
    auto& dimension = *shape.add_dim();
    if (const auto number = size.as_integer()) {
      dimension.set_dim_value(*number);
    } else if (size.kind() == tensor::TermKind::symbol && !size.name().starts_with('?')) {
      dimension.set_dim_param(size.name());
    }
  }
  return message;
}

std::string sliced_size_name(std::string_view value, std::size_t axis) {
  return fmt::format("{}_sliced{}", value, axis);
}

void drop_shapes(onnx::TypeProto& message) {
  if (message.has_tensor_type()) message.mutable_tensor_type()->clear_shape();
  if (message.has_sparse_tensor_type()) message.mutable_sparse_tensor_type()->clear_shape();
  if (message.has_sequence_type())
    drop_shapes(*message.mutable_sequence_type()->mutable_elem_type());
  if (message.has_optional_type())
    drop_shapes(*message.mutable_optional_type()->mutable_elem_type());
  if (message.has_map_type()) drop_shapes(*message.mutable_map_type()->mutable_value_type());
}

tensor::AttributeValue decode_attribute(AttributeProto& message, const FetchData& fetch) {
  switch (message.type()) {
    case AttributeProto::INT:
      return Term(message.i());
    case AttributeProto::FLOAT:
      return tensor::real(message.f());
    case AttributeProto::STRING:
      return message.s();
    case AttributeProto::TENSOR:
      return decode_tensor(message.t(), fetch);
    case AttributeProto::INTS:
      return tensor::Terms(message.ints().begin(), message.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<float>(message.floats().begin(), message.floats().end());
    default:
      embed_data(message, fetch);
      return tensor::ForeignAttribute{message.SerializeAsString()};
  }
}

void encode_attribute(const tensor::Attribute& attribute, AttributeProto& message,
                      const StoreData& store) {
  const auto& value = attribute.value;
  if (const auto* foreign = std::get_if<tensor::ForeignAttribute>(&value)) {
    message = unpack<AttributeProto>(foreign->bytes);
  }
  message.set_name(attribute.name);
  if (const auto* number = std::get_if<Term>(&value)) {
    encode_number(*number, false, message);
  } else if (const auto* numbers = std::get_if<tensor::Terms>(&value)) {
    message.set_type(AttributeProto::INTS);
    for (const Term entry : *numbers) encode_number(entry, true, message);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    message.set_type(AttributeProto::STRING);
    message.set_s(*text);
  } else if (const auto* floats = std::get_if<std::vector<float>>(&value)) {
    message.set_type(AttributeProto::FLOATS);
    message.mutable_floats()->Assign(floats->begin(), floats->end());
  } else if (const auto* data = std::get_if<Tensor>(&value)) {
    message.set_type(AttributeProto::TENSOR);
    encode_tensor(*data, *message.mutable_t(), store);
  }
}

void embed_data(onnx::SparseTensorProto& message, const FetchData& fetch) {
  embed_data(*message.mutable_values(), fetch);
  embed_data(*message.mutable_indices(), fetch);
}

void embed_data(AttributeProto& message, const FetchData& fetch) {
  if (message.has_t()) embed_data(*message.mutable_t(), fetch);
  if (message.has_sparse_tensor()) embed_data(*message.mutable_sparse_tensor(), fetch);
  if (message.has_g()) embed_data(*message.mutable_g(), fetch);
  for (auto& entry : *message.mutable_tensors()) embed_data(entry, fetch);
  for (auto& entry : *message.mutable_sparse_tensors()) embed_data(entry, fetch);
  for (auto& entry : *message.mutable_graphs()) embed_data(entry, fetch);
}

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

FunctionKey key_of(const onnx::FunctionProto& function) {
  return {plain_domain(function.domain()), function.name(), function.overload()};
}

FunctionKey key_of(const onnx::NodeProto& call) {
  return {plain_domain(call.domain()), call.op_type(), call.overload()};
}

void for_each_node(const Nodes& nodes, const std::function<void(const onnx::NodeProto&)>& visit) {
  for (const auto& node : nodes) {
    visit(node);
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) for_each_node(attribute.g().node(), visit);
      for (const auto& body : attribute.graphs()) for_each_node(body.node(), visit);
    }
  }
}

}  // namespace onnxsat::frontend::proto
