#include "verify/model/sample_run.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <unordered_set>

#include "runtime/isolation.h"
#include "verify/numeric/runner.h"
#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

using tensor::Tensor;

constexpr double kMatchingShare = 3e-4;
// A mask's huge numbers would drown the others.
constexpr double kLargestCounted = 1e4;
// Of a larger tensor, runs of elements are skipped.
constexpr std::int64_t kMostCounted = 1 << 15;
constexpr std::int64_t kRunLength = 16;

Fingerprint fingerprint_of(const Tensor& data) {
  Fingerprint print;
  for (const std::int64_t size : data.sizes())
    print.shape_hash = print.shape_hash * 1000003 + size + 1;
  if (!is_plain(data.element())) return print;
  const std::int64_t skipped = data.count() / kMostCounted * kRunLength;
  std::mt19937_64 random(0);
  for (std::int64_t i = 0; i < data.count(); i += 1 + (random() % kRunLength == 0 ? skipped : 0)) {
    const double given = tensor::to_double(data.at(i));
    const double value = std::isnan(given) ? 2 * kLargestCounted
                                           : std::clamp(given, -kLargestCounted, kLargestCounted);
    print.length += value * value;
    std::uint64_t signs = random();
    for (double& projection : print.projections)
      projection += (signs >>= 1) % 2 == 0 ? value : -value;
  }
  print.length = std::sqrt(print.length);
  return print;
}

// With each tensor that is not a weight as an output.
tensor::Model exposed(tensor::Model model) {
  tensor::Graph& graph = model.graph;
  const std::vector<bool> constant = constant_values(graph);
  std::unordered_set<std::string> names;
  for (const tensor::Output& output : graph.outputs) names.insert(output.name);
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId id : node.outputs) {
      if (id == tensor::kAbsent || constant[index_of(id)] || graph[id].name.empty()) continue;
      if (names.insert(graph[id].name).second) graph.outputs.push_back({graph[id].name, id});
    }
  }
  return model;
}

// By value: whether two runs may differ on it.
std::vector<bool> random_values(const tensor::Graph& graph) {
  std::vector<bool> random(graph.values.size());
  for (const tensor::Node& node : graph.nodes) {
    const auto is_random = [&](tensor::ValueId id) {
      return id != tensor::kAbsent && random[index_of(id)];
    };
    const bool draws = !node.op.deterministic && (node.op.domain.empty() || node.op.captures > 0);
    for (const tensor::ValueId id : node.outputs) {
      if (id != tensor::kAbsent)
        random[index_of(id)] = draws || std::ranges::any_of(node.inputs, is_random);
    }
  }
  return random;
}

}  // namespace

bool Fingerprint::matches(const Fingerprint& other) const {
  return shape_hash == other.shape_hash &&
         std::ranges::equal(projections, other.projections, [&](double a, double b) {
           return std::abs(a - b) <= kMatchingShare * length;
         });
}

Fingerprints take_fingerprints(const tensor::Model& model, const runtime::NamedTensors& inputs) {
  const tensor::Model whole = exposed(model);
  const auto work = [&](const runtime::Supervisor& supervisor) {
    runtime::NamedTensors taken;
    for (const tensor::ValueId id : whole.graph.inputs) {
      if (const auto given = inputs.find(whole.graph[id].name); given != inputs.end())
        taken.insert(*given);
    }
    std::string bytes;
    for (const auto& parts : Runner(whole, supervisor).run(taken, patience(whole, taken, true))) {
      const Fingerprint print = parts.size() == 1 ? fingerprint_of(parts[0]) : Fingerprint();
      bytes.append_range(std::bit_cast<std::array<char, sizeof print>>(print));
    }
    return bytes;
  };
  const std::string bytes = runtime::run_supervised(work, {}, Deadline::seconds_left()).answer;
  const std::vector<bool> random = random_values(whole.graph);
  Fingerprints prints;
  if (bytes.size() != whole.graph.outputs.size() * sizeof(Fingerprint)) return prints;
  for (std::size_t i = 0; i < whole.graph.outputs.size(); ++i) {
    if (random[index_of(whole.graph.outputs[i].value)]) continue;
    std::array<char, sizeof(Fingerprint)> own{};
    bytes.copy(own.data(), own.size(), i * own.size());
    prints[whole.graph.outputs[i].name] = std::bit_cast<Fingerprint>(own);
  }
  return prints;
}

}  // namespace onnxsat::verify
