#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "egraph/runner.h"

namespace onnxsat::egraph {

struct RewriteOptions {
  // Asked during the search, with the classes of the left side's variables in order. The search is
  // incremental, so the answer may depend only on those classes' ids and analysis facts.
  std::function<bool(const EGraph&, std::span<const ClassId>)> guard;
  // Recorded with each merge, which leads from the left side's root node to the right side's.
  Reason reason = 0;
};

// The rewrite that merges each match of `left` with `right`. The root of a side is its last place,
// and the n-th variable of `right` is the n-th of `left`. An operator on the right without a
// payload gets 0. Throws std::invalid_argument if a side is empty or `right` has more variables.
std::unique_ptr<Rewrite> make_rewrite(std::string name, const Pattern& left, const Pattern& right,
                                      RewriteOptions options = {});

}  // namespace onnxsat::egraph
