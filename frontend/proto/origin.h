#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/proto/losses.h"
#include "tensor/graph.h"

namespace onnxsat::frontend::proto {

// The file that a model was read from. It rides in the model's extras, as the metadata of their
// graph, so every model that is made from that one has it too.
struct Origin {
  std::string path;
  std::int64_t bytes = 0;
  std::vector<std::string> data_files;
  Losses losses;
  bool has_training_info = false;

  static Origin of(const tensor::Model& model);
  void attach_to(tensor::Model& model) const;

  [[nodiscard]] bool is_at(const std::string& file) const;
  // What a model of this origin would lack if it were written there. Throws Error if that may not
  // be lost, or if the file holds the weights.
  [[nodiscard]] std::string loss_at(const std::string& file, bool as_text) const;
};

}  // namespace onnxsat::frontend::proto
