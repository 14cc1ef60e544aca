#pragma once

// Protobuf copies every byte that it parses or writes. So large tensors are cut out of the wire
// format before it sees a model, and spliced in after it has written one. In between, such a tensor
// holds only the number of its payload, in a field that ONNX does not use.

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxsat::frontend::proto {

constexpr int kPayloadField = 0x1FFFFF0;
// Smaller tensors are not worth it.
constexpr std::size_t kLeastPayload = 1024;

// A text in pieces, some of which it owns.
struct Rope {
  std::vector<std::string_view> pieces;
  std::deque<std::string> storage;

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::string joined() const;
};

// Both take a ModelProto, and throw Error if it is malformed.
Rope cut_payloads(std::string_view model, std::vector<std::string_view>& payloads);
Rope splice_payloads(std::string_view model, std::span<const std::string_view> payloads);

}  // namespace onnxsat::frontend::proto
