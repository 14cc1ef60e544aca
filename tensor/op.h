#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsat::tensor {

struct Graph;
struct Operator;

// The body of an If, a Loop, a Scan or an unknown operator. Bodies are equal only if shared.
using Body = std::shared_ptr<const Graph>;

// An attribute of a kind that only frontend/ reads, as it serialized it.
struct ForeignAttribute {
  std::string bytes;
  bool operator==(const ForeignAttribute&) const = default;
};

// Term: an int, or a float as a real. Terms: ints.
using AttributeValue = std::variant<Term, Terms, std::string, std::vector<float>, Tensor, Body,
                                    std::vector<Body>, ForeignAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
  bool operator==(const Attribute&) const = default;
};

// An operator with its attributes. It is either modelled, in the one spelling that the operator
// table gives it, with one result and every attribute present; or opaque, as its file spells it.
struct Op {
  // Null if opaque.
  const Operator* definition = nullptr;
  std::string type;
  std::vector<Attribute> attributes;

  // The rest is for opaque operators. The standard domain is "".
  std::string domain;
  std::string overload;
  // How many of the node's last inputs are values that its bodies capture.
  int captures = 0;
  // Whether equal inputs are known to give equal results. If not, never merge, fold or copy it.
  bool deterministic = true;

  // Whether this is the modelled operator of that name.
  [[nodiscard]] bool is(std::string_view name) const {
    return definition != nullptr && type == name;
  }
  // Whether this is a standard operator of that name that is not modelled.
  [[nodiscard]] bool is_opaque(std::string_view name) const {
    return definition == nullptr && domain.empty() && type == name;
  }

  // Null if absent. The typed forms throw Error if it is absent or of another kind.
  [[nodiscard]] const AttributeValue* find(std::string_view name) const;
  [[nodiscard]] Term term(std::string_view name) const;
  [[nodiscard]] const Terms& terms(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  void set(std::string_view name, AttributeValue value);

  [[nodiscard]] std::uint64_t hash() const;
  bool operator==(const Op&) const = default;
};

// "Conv<strides=[2, 2]>", leaving out plain defaults.
std::string to_string(const Op& op);

}  // namespace onnxsat::tensor
