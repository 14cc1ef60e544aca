#pragma once

// A specimen is a rule's two sides as small graphs, with numbers for every size and constant.

#include <cstdint>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "rules/language/variant.h"
#include "runtime/session.h"

namespace onnxsat::specimen {

using Random = std::mt19937_64;

// The standard distributions differ between libraries, and runs must repeat.
template <typename List>
const auto& one_of(const List& list, Random& random) {
  return list[random() % list.size()];
}
inline bool one_in(int times, Random& random) { return random() % times == 0; }

// In normal form. The left side's tensors have the rule's names, and the same ids in both graphs.
struct Specimen {
  tensor::Graph before;
  tensor::Graph after;
};

enum class Numbers : std::uint8_t { positive, mixed, negative, wide, whole, large };

struct Wishes {
  tensor::ElementType element = tensor::ElementType::float32;
  // The variables that are constants. Those whose elements the rule reads always are.
  std::set<std::string> constants;
  Numbers numbers = Numbers::positive;
  bool may_be_empty = false;
};

// Nothing if this try finds no small sizes that meet `match` and `where`.
std::optional<Specimen> draw(const rules::Rule& rule, const rules::Variant& variant,
                             const Wishes& wishes, Random& random);

// The variables that a rule wants to be constants.
std::set<std::string> wanted_constants(const rules::Variant& variant);

// Short numbers for a tensor of static shape. Integers are not 0, since they may be divisors.
tensor::Tensor draw_tensor(const tensor::TensorType& type, Numbers numbers, Random& random);
// For the inputs of a graph in normal form. Indices are within what they pick from.
runtime::NamedTensors draw_feed(const tensor::Graph& graph, Numbers numbers, Random& random);
// Whether a node takes this value for its indices.
bool holds_indices(const tensor::Graph& graph, tensor::ValueId id);

}  // namespace onnxsat::specimen
