#pragma once

// A graph in normal form while it is being built, with what is known of its values' elements.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "frontend/function_bodies.h"
#include "frontend/normal/sizes.h"
#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "tensor/graph.h"

namespace onnxsat::frontend {

// What the drafts of one model's graph and bodies share.
struct Normalization {
  const tensor::Model& model;
  const NormalizeOptions& options;
  TypeInference inference;
  int opset = 0;
  // Over the inputs' sizes.
  tensor::Terms assumed;
  std::int64_t fresh_symbols = 0;
  FunctionBodies functions{model};
  // How many functions are being expanded, one within the other.
  int open_calls = 0;

  // A size about which nothing is known, but perhaps what it is likely to be.
  tensor::Term fresh_size(std::optional<tensor::Term> hint = std::nullopt);
  tensor::Shape fresh_shape(std::size_t rank);
};

class Draft {
 public:
  explicit Draft(Normalization& normalization) : shared(normalization) {}

  // Call after adding the inputs and captures.
  void begin();
  // Works out what it can of the results of the nodes from that position on.
  void study_nodes(std::size_t first);
  // Learns what the modelled nodes from that position on need of their sizes.
  void learn_from_nodes(std::size_t first);
  // Records the elements of a value that is computed from dimensions.
  void set_elements(tensor::ValueId id, const tensor::Terms& elements);

  // Whether only constants go into it.
  [[nodiscard]] bool is_constant(tensor::ValueId id);
  // The data of a constant, which is computed if that is little work.
  std::optional<tensor::Tensor> data(tensor::ValueId id);
  // The elements of a small integer or boolean tensor, as terms.
  std::optional<tensor::Terms> elements(tensor::ValueId id);
  [[nodiscard]] bool can_write(const tensor::Node& node) const;

  // Turns what is computed from dimensions into Sizes nodes, and drops the nodes no longer needed.
  tensor::Graph finish() &&;

  Normalization& shared;
  tensor::Graph graph;
  // What a body learns holds only where it runs, so each has a copy.
  KnownSizes known;

 private:
  struct Knowledge {
    // Of a constant that stays a node.
    std::optional<tensor::Tensor> data;
    std::optional<tensor::Terms> elements;
    std::uint32_t producer = tensor::kNoProducer;
    bool is_input = false;
    bool constant = false;
    bool data_was_sought = false;
    // Whether the input model computes it from a dynamic shape.
    bool from_sizes = false;
  };

  Knowledge& about(tensor::ValueId id);
  std::optional<tensor::Tensor> known_data(tensor::ValueId id);
  std::optional<tensor::Tensor> compute_small(const tensor::Node& node);
  void study(const tensor::Node& node);
  std::optional<tensor::Terms> track_modelled(const tensor::Node& node);
  std::optional<tensor::Terms> track_opaque(const tensor::Node& node);
  std::optional<tensor::Terms> track_reduction(const tensor::Node& node);
  void replace_by_sizes(tensor::Node& node);

  std::vector<Knowledge> knowledge_;
  tensor::Terms readable_;
};

// Sizes can double in length with each layer. A node with a longer one starts afresh.
inline bool is_too_long(tensor::Term size) { return size.size() > 200; }

// Nothing unless the shape is static. Saturates.
std::optional<std::int64_t> static_count(const tensor::TensorType& type);

}  // namespace onnxsat::frontend
