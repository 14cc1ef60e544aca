#pragma once

// Why a model cannot be written within the hard limits.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "frontend/written_form.h"
#include "io/error.h"

namespace onnxsat::optimizer {

struct Obstacle {
  enum class Limit : std::uint8_t { operators, rank };

  // The input's name for the node, or else for its result. Or the name of a graph's input.
  std::string node;
  // As the input spells it; "input" for a graph's.
  std::string type;
  Limit limit = Limit::operators;
  std::string cause;

  bool operator==(const Obstacle&) const = default;
};

// The command exits with 3 on it.
class BeyondLimits : public Error {
 public:
  explicit BeyondLimits(std::vector<Obstacle> obstacles);
  // Where no node is to blame.
  explicit BeyondLimits(const std::string& cause);

  [[nodiscard]] const std::vector<Obstacle>& obstacles() const { return obstacles_; }

 private:
  std::vector<Obstacle> obstacles_;
};

// For the node at that position in `normal`, which is the normal form of one of the input's graphs.
// `refusal` says why it cannot be written, if that is not for its rank.
Obstacle obstacle_at(const tensor::Graph& normal, std::size_t position, const std::string& refusal,
                     const tensor::Graph& input, const tensor::HardLimits& limits);
// For an input or an output of such a graph that no node computes.
Obstacle obstacle_at(const tensor::Value& value);

// Throws BeyondLimits unless the graph, which is in ONNX's spelling, keeps to the limits.
void require_within(const tensor::Graph& written, const tensor::HardLimits& limits);

}  // namespace onnxsat::optimizer
