#pragma once

// Keeps guessed inputs from exhausting the machine.

#include <sys/resource.h>

#include <optional>
#include <vector>

#include "verify/numeric/drawing.h"

namespace onnxsat::verify {

// Judges sizes before a run, from the shapes that can be inferred.
class Footprint {
 public:
  Footprint(const tensor::Model& model, const Sizes& typical) : model_(model), typical_(typical) {}

  // Whether the model would compute far more at these sizes than at the typical ones, and much.
  bool is_excessive(const Sizes& sizes);

 private:
  const tensor::Model& model_;
  const Sizes& typical_;
  // Of the nodes' results, inferred when they are first needed.
  std::optional<std::vector<tensor::Shape>> shapes_;
};

// While it lives, the process can allocate only so much more as a sane run on these inputs takes.
class MemoryCap {
 public:
  MemoryCap(const tensor::Model& model, const runtime::NamedTensors& inputs);
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap();

 private:
  rlimit earlier_{};
};

}  // namespace onnxsat::verify
