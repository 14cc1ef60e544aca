#pragma once

// A claim at particular sizes and on particular data.

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "verify/proof/obligations.h"

namespace onnxsat::verify {

using Random = std::mt19937_64;

// Small values for the setting's free symbols that meet its facts; nothing if it finds none.
std::optional<Assignment> draw_sizes(const Setting& setting, Random& random);
bool meets_facts(const Setting& setting, const Assignment& sizes);
// The values of all the claim's symbols, given those of the free ones.
Assignment all_values(const Setting& setting, const Assignment& sizes);
// The claim with numbers for those symbols.
tensor::Claim instantiate(const tensor::Claim& claim, const Assignment& values);

// Each brings out other differences.
enum class DataStyle : std::uint8_t {
  ordinary,
  positive,
  small,
  large,
  negative,
  landmarks,
  wrapping
};
constexpr int kDataStyles = 7;

// Inputs for an instantiated claim that meet its facts; nothing if they would be huge or none fit.
std::optional<std::vector<tensor::Tensor>> draw_inputs(const tensor::Claim& claim, DataStyle style,
                                                       Random& random);

// Whether the claim's facts let an input hold this value.
bool allows(const tensor::Claim& claim, std::size_t input, double value);

// A graph without symbols, computed from the operator table in double precision.
struct Run {
  enum class Status : std::uint8_t { done, invalid, unable };
  Status status = Status::done;
  // Why it is invalid.
  std::string complaint;
  // Floats are float64, and `types` has their true types.
  std::vector<tensor::Tensor> outputs;
  std::vector<tensor::ElementType> types;
  // Whether a node made a NaN or an infinity out of finite operands and attributes.
  bool undefined = false;
  double largest = 0;
};
// Unable if a node is opaque or a tensor is large.
Run run_reference(const tensor::Graph& graph, const std::vector<tensor::Tensor>& inputs);
Run run_of(std::vector<tensor::Tensor> outputs);

struct Disagreement {
  Obligation obligation;
  std::string reason;
};
// How `after` fails to replace `before`, which is done, where that is not undefined. Floats may
// differ by `tolerance` of the output's scale.
std::optional<Disagreement> compare_runs(const tensor::Graph& graph, const Run& before,
                                         const Run& after, double tolerance);

}  // namespace onnxsat::verify
