#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "egraph/pattern_rewrite.h"
#include "egraph/tree_extractor.h"

namespace onnxsat::egraph {

// S-expressions for any little language: `(* (+ x 1) ?rest)`. A word is an operator, with payload 0
// and any number of children. An integer of 32 bits is a kInteger with the value as its payload.
// `?name` is a variable. A syntax error is a std::invalid_argument that gives the place and cause.
class Language {
 public:
  static constexpr Op kInteger = 0;

  // Operators are numbered as they are first seen.
  Op op(std::string_view name);
  [[nodiscard]] const std::string& name(Op op) const { return names_.at(op); }

  // Adds a term. The id that it returns names the term's root node, and may not be canonical.
  ClassId add(EGraph& graph, std::string_view term);

  // Its variables are numbered as they first appear, and the root is its last place.
  Pattern pattern(std::string_view text);

  std::unique_ptr<Rewrite> rewrite(std::string name, std::string_view left, std::string_view right,
                                   RewriteOptions options = {});

  // The cheapest term of a class. Shared subterms are written out each time.
  [[nodiscard]] std::string print(const TreeExtractor& extractor, ClassId eclass) const;

 private:
  std::vector<std::string> names_{"integer"};
  std::map<std::string, Op, std::less<>> ops_;
};

}  // namespace onnxsat::egraph
