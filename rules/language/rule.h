#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/error.h"
#include "rules/language/syntax.h"
#include "tensor/operator.h"

namespace onnxsat::rules {

struct Source {
  std::string file;
  std::string text;
};

// `for F in Unary`.
struct OperatorChoice {
  std::string name;
  std::vector<const tensor::Operator*> members;
};

// What a proof covers. The matcher refuses everything else.
struct Scope {
  // Of every tensor that the left side names or computes.
  int rank = 5;
  // The members of a group, or the operands that a rule's runs stand for together.
  int arity = 8;
  // Integers and booleans too, not only floats.
  bool any_type = false;
};

struct Rule {
  std::string name;
  std::string group;
  // The comment above it.
  std::string description;
  // If not empty: why it is only tested, and not proved.
  std::string tested;
  // It may hide a NaN or an infinity.
  bool fast_math = false;
  // It is in rules/library/limits/, and runs only at a node that may not be written as it is.
  bool is_way_out = false;
  Scope scope;
  std::vector<OperatorChoice> choices;
  std::vector<Statement> match, let, where, safe, prefer, build;

  // Its file is of version 1, or does not say.
  bool migrated = false;
  std::shared_ptr<const Source> source;
  // Its text is source->text from `begin` up to `end`.
  std::size_t begin = 0;
  std::size_t end = 0;

  // Whether it has `each` members.
  [[nodiscard]] bool is_group() const;
  // "floats, rank <= 5, 2 to 8 members".
  [[nodiscard]] std::string describe_scope() const;
  [[nodiscard]] Error error_at(std::size_t offset, std::string_view cause) const;
};

// These throw Error, with the line and a caret.
std::vector<Rule> parse_rules(std::string text, const std::string& file);
std::vector<Rule> read_rules(const std::string& path);
// The syntax alone, for text that is known to be right.
std::vector<Rule> parse_syntax(std::string text, const std::string& file);

// All of rules/library/.
const std::vector<Rule>& builtin_rules();

}  // namespace onnxsat::rules
