#pragma once

// The way in: from a model as its file spells it to the normal form of tensor/operator.h.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "frontend/lower.h"
#include "tensor/graph.h"
#include "tensor/missing_kernel.h"

namespace onnxsat::frontend {

// Runs a model in ONNX's spelling that has no inputs. Nothing if it cannot.
using Evaluator =
    std::function<std::optional<std::vector<tensor::Tensor>>(const tensor::Model& model)>;

// What is made of the conditions that a node needs of its sizes.
enum class Learning : std::uint8_t {
  nothing,
  // Later nodes rely on them.
  from_nodes,
  // The inputs' sizes are also put in terms that show them.
  inputs_too,
};

struct NormalizeOptions {
  // The least size of an input's dynamic dimension.
  std::int64_t least_size = 0;
  // For a proof: equal names are equal sizes, and a node is valid only where the operator table
  // says so. Otherwise each axis has a size of its own, and what ONNX Runtime runs is valid.
  bool exact_empty = false;
  // For opaque nodes over constants; runtime/fold.h has one. Without it they stay.
  Evaluator evaluate;
  // A node that could only be written with one of these stays opaque.
  std::span<const tensor::MissingKernel> missing_kernels;
  // Conditions that the user vouches for, over the sizes of separate_axes().
  tensor::Terms assumed;
  // Only a proof has the choice. It must then show the conditions of the nodes in their order.
  Learning proof_learns = Learning::nothing;
  // If it will be written under hard limits or in another opset. A node that could then neither be
  // written nor matched by a rule is replaced by what ONNX says that it means.
  std::optional<Dialect> wanted;

  [[nodiscard]] Learning learning() const {
    return exact_empty ? proof_learns : Learning::inputs_too;
  }
};

// The inputs' types, with a symbol for each dynamic axis. The first axis of a name keeps it. Each
// other is "?input.axis", and has that name as its hint.
std::vector<tensor::TensorType> separate_axes(const tensor::Graph& graph);

// The model's graph and its bodies in normal form. Names, extras and the order of inputs and
// outputs are kept; value ids are not. A node that the operator table cannot express exactly stays
// opaque, in the model's own opset.
tensor::Graph normalize(const tensor::Model& model, const NormalizeOptions& options = {});

// With `weights`, those that are used as weights become constants, and the others stay inputs.
enum class Initializers : std::uint8_t { automatic, constant, overridable, weights };

// What `automatic` comes to for this model; any other choice stays.
Initializers decide_initializers(const tensor::Model& model, Initializers choice);
// Decides whether initializers that are also inputs stay inputs, before normalize(). Returns how
// many became constants.
int settle_initializers(tensor::Model& model, Initializers choice);

// Gives an input static sizes, before normalize(); -1 leaves an axis as it is. Dimensions of the
// same name in other inputs, and the declared outputs, follow. Throws Error for an unknown input or
// sizes that contradict it.
void fix_input_shape(tensor::Model& model, std::string_view input,
                     std::span<const std::int64_t> sizes);

// Makes these tensors of the main graph the model's outputs, before normalize(), and drops the
// nodes and inputs that they do not need. Throws Error for a name that is unknown or repeated.
void keep_outputs(tensor::Model& model, std::span<const std::string> names);

}  // namespace onnxsat::frontend
