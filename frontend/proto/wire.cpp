#include "frontend/proto/wire.h"

#include <functional>
#include <optional>

#include "frontend/proto/limits.h"
#include "io/error.h"

namespace onnxsat::frontend::proto {
namespace {

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
enum TensorField : std::uint8_t { kDataType = 2, kFloatData = 4, kRawData = 9 };

struct Field {
  std::uint64_t number = 0;
  std::uint64_t wire_type = 0;
  std::uint64_t varint = 0;
  std::string_view content;
  // With its tag and length.
  std::string_view whole;
};

[[noreturn]] void malformed() { throw Error("", "it is not an ONNX model, or it is damaged"); }

[[noreturn]] void truncated() { throw Error("", "it is truncated: it ends within a record"); }

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (bytes.empty()) truncated();
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  malformed();
}

Field take_field(std::string_view& bytes) {
  const std::string_view start = bytes;
  const std::uint64_t tag = take_varint(bytes);
  Field field{.number = tag >> 3, .wire_type = tag & 7};
  if (field.number == 0) malformed();
  std::uint64_t length = 0;
  switch (field.wire_type) {
    case kVarint:
      field.varint = take_varint(bytes);
      break;
    case kFixed64:
      length = 8;
      break;
    case kDelimited:
      length = take_varint(bytes);
      break;
    case kFixed32:
      length = 4;
      break;
    default:
      malformed();
  }
  if (length > bytes.size()) truncated();
  field.content = bytes.substr(0, length);
  bytes.remove_prefix(length);
  field.whole = start.substr(0, start.size() - bytes.size());
  return field;
}

// A tag, and the value or the length that follows it.
std::string header(std::uint64_t number, WireType type, std::uint64_t value) {
  std::string bytes;
  for (std::uint64_t rest : {number << 3 | type, value}) {
    for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
    bytes += static_cast<char>(rest);
  }
  return bytes;
}

enum class Message : std::uint8_t { model, graph, node, attribute, tensor };

// The fields that lead to an initializer or a tensor attribute, by their numbers in onnx.proto.
std::optional<Message> child_of(Message parent, std::uint64_t number) {
  if (parent == Message::model && number == 7) return Message::graph;
  if (parent == Message::graph && number == 1) return Message::node;
  if (parent == Message::graph && number == 5) return Message::tensor;
  if (parent == Message::node && number == 5) return Message::attribute;
  if (parent == Message::attribute && number == 5) return Message::tensor;
  if (parent == Message::attribute && (number == 6 || number == 11)) return Message::graph;
  return std::nullopt;
}

// Puts `head` and `tail` in the place of one field of a tensor.
struct Edit {
  std::string_view field;
  std::string head;
  std::string_view tail;
};

// Edits the tensors of a model, and mends the lengths of the messages around them.
class Rewriter {
 public:
  using Editor = std::function<std::optional<Edit>(std::string_view tensor)>;
  Rewriter(std::size_t least_size, Editor editor)
      : least_size_(least_size), editor_(std::move(editor)) {}

  Rope run(std::string_view model) && {
    if (!rewrite(model, Message::model, 0)) add(model);
    return std::move(rope_);
  }

 private:
  void add(std::string_view piece) {
    rope_.pieces.push_back(piece);
    size_ += piece.size();
  }

  // Adds nothing, and says so, if the message stays as it is.
  bool rewrite(std::string_view message, Message kind, int depth) {
    if (kind == Message::tensor) return rewrite_tensor(message);
    if (kind == Message::graph && depth++ > kMaxNesting) throw too_deep();
    const char* copied = message.data();
    for (std::string_view rest = message; !rest.empty();) {
      const Field field = take_field(rest);
      const auto child = child_of(kind, field.number);
      if (!child || field.wire_type != kDelimited || field.content.size() < least_size_) continue;
      const std::size_t slot = rope_.pieces.size();
      const std::size_t size_before = size_;
      rope_.pieces.resize(slot + 2);
      if (!rewrite(field.content, *child, depth)) {
        rope_.pieces.resize(slot);
        continue;
      }
      rope_.pieces[slot] = {copied, field.whole.data()};
      rope_.pieces[slot + 1] =
          rope_.storage.emplace_back(header(field.number, kDelimited, size_ - size_before));
      size_ += rope_.pieces[slot].size() + rope_.pieces[slot + 1].size();
      copied = rest.data();
    }
    if (copied == message.data()) return false;
    add(message.substr(copied - message.data()));
    return true;
  }

  bool rewrite_tensor(std::string_view tensor) {
    auto edit = editor_(tensor);
    if (!edit) return false;
    const std::size_t start = edit->field.data() - tensor.data();
    add(tensor.substr(0, start));
    add(rope_.storage.emplace_back(std::move(edit->head)));
    add(edit->tail);
    add(tensor.substr(start + edit->field.size()));
    return true;
  }

  std::size_t least_size_;
  Editor editor_;
  Rope rope_;
  std::size_t size_ = 0;
};

// The one field that holds a tensor's data as raw bytes. Packed floats are laid out the same.
std::optional<Field> find_raw_data(std::string_view tensor) {
  std::optional<Field> found;
  bool holds_floats = false;
  while (!tensor.empty()) {
    const Field field = take_field(tensor);
    if (field.number == kDataType) holds_floats = field.varint == 1;
    if (field.number != kRawData && field.number != kFloatData) continue;
    if (found || field.wire_type != kDelimited) return std::nullopt;
    found = field;
  }
  return found && (found->number == kRawData || holds_floats) ? found : std::nullopt;
}

}  // namespace

std::size_t Rope::size() const {
  std::size_t total = 0;
  for (const std::string_view piece : pieces) total += piece.size();
  return total;
}

std::string Rope::joined() const {
  std::string text;
  text.reserve(size());
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

Rope cut_payloads(std::string_view model, std::vector<std::string_view>& payloads) {
  const auto cut = [&](std::string_view tensor) -> std::optional<Edit> {
    const auto data = find_raw_data(tensor);
    if (!data || data->content.size() < kLeastPayload) return std::nullopt;
    payloads.push_back(data->content);
    return Edit{data->whole, header(kPayloadField, kVarint, payloads.size() - 1), {}};
  };
  return Rewriter(kLeastPayload, cut).run(model);
}

Rope splice_payloads(std::string_view model, std::span<const std::string_view> payloads) {
  const auto splice = [&](std::string_view tensor) -> std::optional<Edit> {
    while (!tensor.empty()) {
      const Field field = take_field(tensor);
      if (field.number != kPayloadField || field.varint >= payloads.size()) continue;
      const std::string_view data = payloads[field.varint];
      return Edit{field.whole, header(kRawData, kDelimited, data.size()), data};
    }
    return std::nullopt;
  };
  return Rewriter(0, splice).run(model);
}

}  // namespace onnxsat::frontend::proto
