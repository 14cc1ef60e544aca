#pragma once

#include <span>
#include <vector>

#include "frontend/normal/draft.h"

namespace onnxsat::frontend {

struct Translation {
  // One for each of the node's first outputs; empty if nothing was added.
  std::vector<tensor::ValueId> results;
  // If not, the results only have the right types.
  bool exact = false;
};

// Appends to the draft the modelled nodes that do what one node in ONNX's spelling does. `used`
// says which of its outputs are read.
Translation translate(Draft& draft, const tensor::Op& op, std::span<const tensor::ValueId> inputs,
                      const std::vector<bool>& used);

// The same by the composers of proof/, whose nodes may be such as only a proof models.
Translation compose(Draft& draft, const tensor::Op& op, std::span<const tensor::ValueId> inputs,
                    const std::vector<bool>& used);

// Whether translate() knows the standard operator, in some of its forms.
bool has_translator(const std::string& type);

// The shape of an opaque node's first result, if we know it better than ONNX's inference.
std::optional<tensor::Shape> derive_shape(Draft& draft, const tensor::Op& op,
                                          std::span<const tensor::ValueId> inputs);

}  // namespace onnxsat::frontend
