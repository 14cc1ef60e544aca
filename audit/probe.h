#pragma once

// A probe is one small model to try the tool on, with inputs on which it runs.

#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/session.h"
#include "specimen/spelling.h"

namespace onnxsat::audit {

struct Probe {
  // In normal form, with static sizes.
  tensor::Graph graph;
  specimen::Spelling spelling;
  // If not 0, an axis of this size is declared dynamic in the first inputs.
  std::int64_t dynamic_size = 0;
  std::vector<runtime::NamedTensors> feeds;
  // Which of the generator's sources it came from.
  std::size_t source = 0;
};

// Throws Error if its opset cannot express it.
tensor::Model model_of(const Probe& probe);

// Keeps the feeds on which ONNX Runtime gives finite results, and the probes that have one.
void keep_runnable(std::vector<Probe>& probes);

// Probes of one opset side by side in one model, which saves starting the tool for each. The names
// of each start with its prefix.
tensor::Model pack(std::span<const tensor::Model> models);
std::string prefix_of(std::size_t position, std::size_t count);
// The part of a pack, or of what the tool made of it, that computes one model's outputs, under that
// model's names. Throws Error if an output is missing.
tensor::Model unpack(const tensor::Model& packed, const tensor::Model& member,
                     const std::string& prefix);

// Each operator of a model, and each pair of which one reads the other: "Pad", "Pad>MaxPool".
std::set<std::string> structure_of(const tensor::Model& model);

}  // namespace onnxsat::audit
