#pragma once

// The bodies of a node of the second graph, each proved against the first graph's.

#include "verify/model/correspondence.h"
#include "verify/model/matcher.h"

namespace onnxsat::verify {

struct BodyProofs {
  std::vector<GraphProof> proofs;
  // Empty if all are proved.
  std::string obstacle;
};

// `form` has the node's operator and operands. `analysis` is of the first graph.
BodyProofs prove_bodies(Correspondence& known, const rules::ValueAnalysis& analysis,
                        const tensor::Node& node, NodeId form);

}  // namespace onnxsat::verify
