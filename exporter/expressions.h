#pragma once

// The rule language's expressions as Python.
//
// A size may be dynamic. It is then a `_Size`, of which a comparison is true only if it always
// holds. That is the safe answer as long as nobody takes "false" for a fact, so under `not`, `!=`
// and `if` the sizes must be static.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "exporter/python_text.h"
#include "rules/language/rule.h"

namespace onnxsat::exporter {

enum class Type : std::uint8_t { number, list, text, tensor, condition };
// Python's, from the loosest.
enum class Precedence : std::uint8_t {
  choice,
  either,
  both,
  negation,
  comparison,
  sum,
  product,
  sign,
  atom
};

struct Code {
  std::string text;
  Type type = Type::number;
  // It may hold a dynamic size.
  bool sized = false;
  Precedence precedence = Precedence::atom;
};

struct Binding {
  enum class Home : std::uint8_t { pattern, check, rewrite };
  Code code;
  Home home;
  // The Python variable with which the code starts.
  std::string variable;
  // It is a tensor that the left side computes.
  bool is_matched_node = false;
};

// Everything here throws Refusal for what cannot be said.
class Expressions {
 public:
  // By the offset of a node: the Python for its operator's name, where that is a parameter.
  std::map<std::size_t, std::string> operator_parameters;

  void bind(const std::string& name, Binding binding) {
    names_.insert_or_assign(name, std::move(binding));
  }
  [[nodiscard]] const Binding* find(const std::string& name) const;
  // Whether this is a name that a pattern would bind.
  [[nodiscard]] bool is_open(const rules::Expr& expr) const;

  Code translate(const rules::Expr& expr);
  // For a value that may be negated later.
  Code translate_strictly(const rules::Expr& expr);
  Code use(const Binding& binding);
  // `==` and the like.
  Code compare(const std::string& sign, Code left, Code right);

  // From here on, what `check` found is read from `self`.
  void enter_rewrite();

  Identifiers identifiers;
  // The pattern's variables that were read since the method began.
  std::set<std::string> parameters;
  // The variables of `check` that `rewrite` reads.
  std::set<std::string> carried;
  // The matched nodes whose results are operands on the right side.
  std::set<std::string> kept_nodes;

 private:
  Code name(const rules::Expr& expr);
  Code list(const rules::Expr& expr);
  Code indexed(const rules::Expr& expr);
  Code node(const rules::Expr& expr);
  Code call(const rules::Expr& expr);
  Code arithmetic(const rules::Expr& expr);
  Code choice(const rules::Expr& expr);
  Code everywhere(const rules::Expr& expr);
  std::optional<Code> function(const rules::Expr& expr);
  std::string attribute(const rules::Expr& node, const rules::Expr& given);

  std::map<std::string, Binding> names_;
  bool in_rewrite_ = false;
  bool in_table_ = false;
  // A condition's being false is taken for a fact.
  bool strict_ = false;
  // A tensor is only asked about, and is no operand.
  bool inspecting_ = false;
};

}  // namespace onnxsat::exporter
