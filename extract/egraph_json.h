#pragma once

// The JSON format of egraph-serialize, which egg, egglog and the extraction gym share.

#include <string>
#include <string_view>
#include <vector>

#include "extract/extract.h"
#include "extract/problem.h"

namespace onnxsat::extract {

// A problem with the names that a file gives its parts. For writing, any list may be left empty.
struct NamedProblem {
  Problem problem;
  std::vector<std::string> class_names;
  std::vector<std::string> node_names;
  std::vector<std::string> node_operators;
};

// Both throw Error. `file` names the text in messages.
NamedProblem read_egraph(const std::string& path);
NamedProblem parse_egraph(std::string_view text, const std::string& file);

// Unusable nodes are marked "subsumed". A budget adds keys of our own: "byte_budget", and each
// node's "bytes". Tie-breaks and the start are left out.
std::string egraph_json(const NamedProblem& egraph);

// The result document of `onnxsat extract`.
std::string selection_json(const NamedProblem& egraph, const Selection& selection);

}  // namespace onnxsat::extract
