#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "tensor/type.h"

namespace onnxsat::tensor {

// What the user's runtime accepts of a model as it is written. Copies are cheap.
struct HardLimits {
  // In ONNX's spelling, and as "domain.Type" outside the standard domain.
  using Operators = std::set<std::string, std::less<>>;

  // Null allows all.
  std::shared_ptr<const Operators> operators;
  std::optional<int> max_rank;

  [[nodiscard]] bool any() const { return operators || max_rank; }
  [[nodiscard]] bool allows(std::string_view type, std::string_view domain = "") const;
  // False if the rank is limited, and a tensor's is not known.
  [[nodiscard]] bool allows_rank(const TensorType& type) const;
  // From now on, the other's hold too.
  void tighten(const HardLimits& other);
};

std::string qualified_name(std::string_view type, std::string_view domain);

}  // namespace onnxsat::tensor
