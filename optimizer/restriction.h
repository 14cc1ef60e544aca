#pragma once

// Under hard limits or another opset, even the source's own nodes may not be fit to write.

#include <optional>
#include <string>
#include <vector>

#include "optimizer/options.h"
#include "rules/saturation/allowed_forms.h"
#include "rules/saturation/attempt.h"

namespace onnxsat::optimizer {

bool is_restricted(const tensor::Model& input, const Options& options);

// Which nodes of one graph in normal form, and of its e-graph, can be written.
class Restriction {
 public:
  // All must outlive this.
  Restriction(const tensor::Graph& graph, const tensor::Model& input, const Options& options);

  // As runtime::plan_folding(), but a constant that may not be computed is stored at any size.
  [[nodiscard]] std::vector<bool> plan_folding(std::int64_t spare_bytes) const;
  [[nodiscard]] bool allows(const rules::TensorEGraph& egraph, rules::NodeId node) const;
  // Whether a tensor of the node is above the limit, or above what the decompositions are proved
  // for.
  [[nodiscard]] bool wants_lower_rank(const rules::TensorEGraph& egraph, rules::NodeId node) const;
  // Such a form would only be taken apart again, over new constants and so without end.
  [[nodiscard]] bool fuses_into_forbidden(const rules::Replacement& replacement) const;
  // For outputs that are not reached. Throws BeyondLimits, or Error if there are no hard limits.
  [[noreturn]] void fail(const rules::TensorEGraph& egraph, rules::AllowedForms forms) const;

 private:
  // Why the operator cannot be written, at any rank; empty if it can.
  [[nodiscard]] std::string refusal(const tensor::Op& op,
                                    std::span<const tensor::TensorType> operands,
                                    bool is_own) const;
  [[nodiscard]] std::string lacking_operators(const rules::TensorEGraph& egraph,
                                              const rules::AllowedForms::Blocked& blocked) const;
  [[nodiscard]] bool can_be_stored(const rules::Fact& fact) const;

  const tensor::Graph& graph_;
  const tensor::Model& input_;
  const tensor::HardLimits& limits_;
  // The wanted one without the limit on ranks, and the input's.
  frontend::Dialect dialect_, own_dialect_;
  tensor::Terms readable_sizes_, inner_sizes_;
  // By e-node, of those that are no constants.
  mutable std::vector<std::optional<bool>> verdicts_;
};

}  // namespace onnxsat::optimizer
