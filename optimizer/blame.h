#pragma once

#include <optional>

#include "optimizer/inspect.h"
#include "optimizer/proposal.h"

namespace onnxsat::optimizer {

struct Blame {
  // Nothing if the model fails without any rule too.
  std::optional<Rewrite> rewrite;
  // How the model fails once that rewrite is made.
  Inspection inspection;
};

// Why the proposal's selection failed. It takes a search and a check for each doubling of the
// number of rewrites.
Blame find_blame(const Proposal& proposal, const Inspection& failure);

}  // namespace onnxsat::optimizer
