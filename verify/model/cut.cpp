#include "verify/model/cut.h"

#include <algorithm>

#include "tensor/bodies.h"

namespace onnxsat::verify {
namespace {

using tensor::kAbsent;
using tensor::ValueId;

constexpr std::size_t kMostCutNodes = 48;

}  // namespace

Cut::Cut(const Correspondence& known, ValueId value) : known_(known), value_(value) {
  if (known[value].weight == nullptr && known.producer(value) != nullptr) take(value);
}

void Cut::take(ValueId value) {
  const tensor::Node* node = known_.producer(value);
  if (node == nullptr || nodes_.size() == kMostCutNodes) {
    if (suits_prover()) unsuited_because_ = "its region has too many nodes for the prover";
    return;
  }
  if (!nodes_.insert(known_.producers[index_of(value)]).second) return;
  if (node->outputs.size() != 1 || !bodies_of(node->op).empty() || !node->op.deterministic)
    unsuited_because_ =
        name_of(known_.graph, *node) + " is not modelled, and has no twin in the first model";
  for (const ValueId input : node->inputs) {
    if (input != kAbsent && !known_[input].is_known() && known_[input].weight == nullptr)
      take(input);
  }
}

std::vector<ValueId> Cut::leaves() const {
  if (nodes_.empty()) return {value_};
  std::vector<ValueId> found;
  for (const std::uint32_t position : nodes_) {
    for (const ValueId input : known_.graph.nodes[position].inputs) {
      if (input == kAbsent || nodes_.contains(known_.producers[index_of(input)])) continue;
      if (!std::ranges::contains(found, input)) found.push_back(input);
    }
  }
  return found;
}

bool Cut::grow() {
  std::vector<ValueId> computed = leaves();
  std::erase_if(computed, [&](ValueId id) {
    const tensor::Node* node = known_.producer(id);
    return known_[id].weight != nullptr || node == nullptr || node->op.definition == nullptr ||
           known_[id].ground == Counterpart::Ground::assumed;
  });
  if (computed.empty()) return false;
  take(std::ranges::max(computed, {}, [&](ValueId id) { return known_.producers[index_of(id)]; }));
  return suits_prover();
}

}  // namespace onnxsat::verify
