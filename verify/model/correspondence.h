#pragma once

// What is known so far of which of the first model's forms the second model's values are.

#include <string>
#include <vector>

#include "verify/model/forms.h"

namespace onnxsat::verify {

// Why a value is not proved to be what it seems.
struct Obstacle {
  Verdict verdict = Verdict::unknown;
  std::string reason;
};

struct Counterpart {
  enum class Ground : std::uint8_t { none, given, form, prover, assumed };

  // Several, if constants that differ by rounding keep them apart.
  std::vector<ClassId> classes;
  Ground ground = Ground::none;
  // The form that its node is, if that is the ground.
  NodeId form{};
  // If it is only assumed, so that what follows can still be proved.
  Obstacle obstacle;
  // Null unless it is the same in every run.
  WeightPtr weight;

  [[nodiscard]] bool is_known() const { return !classes.empty(); }
};

struct Correspondence {
  Forms& forms;
  // The second graph. Its own sizes give way to the first's as they turn out to be the same.
  tensor::Graph graph;
  std::vector<std::uint32_t> producers;
  // By value.
  std::vector<Counterpart> counterparts;

  Counterpart& operator[](tensor::ValueId id) { return counterparts[index_of(id)]; }
  const Counterpart& operator[](tensor::ValueId id) const { return counterparts[index_of(id)]; }
  // Null for an input or data.
  [[nodiscard]] const tensor::Node* producer(tensor::ValueId id) const {
    const std::uint32_t position = producers[index_of(id)];
    return position == tensor::kNoProducer ? nullptr : &graph.nodes[position];
  }
};

}  // namespace onnxsat::verify
