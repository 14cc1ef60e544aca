#include "tensor/hard_limits.h"

#include <fmt/format.h>

#include <algorithm>

namespace onnxsat::tensor {

bool HardLimits::allows(std::string_view type, std::string_view domain) const {
  return !operators || operators->contains(qualified_name(type, domain));
}

bool HardLimits::allows_rank(const TensorType& type) const {
  // The tensors in a sequence count where they are computed and where they are read.
  if (!max_rank || !type.other.empty()) return true;
  return type.shape && std::ssize(*type.shape) <= *max_rank;
}

void HardLimits::tighten(const HardLimits& other) {
  if (other.max_rank) max_rank = std::min(max_rank.value_or(*other.max_rank), *other.max_rank);
  if (!other.operators) return;
  Operators common = *other.operators;
  std::erase_if(common, [&](const std::string& name) { return !allows(name); });
  operators = std::make_shared<const Operators>(std::move(common));
}

std::string qualified_name(std::string_view type, std::string_view domain) {
  return domain.empty() ? std::string(type) : fmt::format("{}.{}", domain, type);
}

}  // namespace onnxsat::tensor
