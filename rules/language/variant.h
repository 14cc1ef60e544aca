#pragma once

// A rule with its generic parts chosen: one operator for each `for`, a number of members, and a
// length for each run of operands. What is left is a plain pattern, which is what gets matched and
// what gets proved.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rules/language/rule.h"

namespace onnxsat::rules {

// One tensor of the left side: a variable, or the result of an operator on earlier steps.
struct Step {
  // A group's members are W[0], W[1]...; a run's operands A#0, A#1...
  std::string name;
  std::size_t offset = 0;
  // Null for a variable.
  const tensor::Operator* definition = nullptr;
  std::vector<std::size_t> operands;
  // One for each of the definition's attributes; nothing means its default.
  std::vector<std::optional<Expr>> attributes;
  std::optional<Expr> shape;

  // The rest is for variables.
  tensor::Role role = tensor::Role::data;
  // It is a constant whose elements are all the same.
  bool uniform = false;
  // It is a scalar constant of this value.
  std::optional<Expr> literal;
  // It is a bias that the rule leaves out, so all zeros.
  bool zero_bias = false;
  // For an operand of a run: the step whose rank it shares.
  std::optional<std::size_t> same_rank_as;
};

struct Assignment {
  std::string name;
  Expr value;
};

struct Variant {
  std::string label;
  std::vector<Step> steps;
  std::vector<Assignment> let, build;
  std::vector<Expr> where, safe, prefer;
  // The steps that `build` gives a new form.
  std::vector<std::size_t> roots;

  [[nodiscard]] std::optional<std::size_t> step_named(std::string_view name) const;
};

struct VariantChoice {
  // One for each of the rule's `choices`.
  std::vector<const tensor::Operator*> operators;
  // 0 unless the rule is a group. 1 gives the pattern of one member, with nothing to build.
  int members = 0;
  std::map<std::string, int> run_lengths;
};

// Every way to choose the rule's operators and the lengths of its runs, with `members` 0.
std::vector<VariantChoice> variant_choices(const Rule& rule);
// Nothing if the lengths leave an operator without enough operands. Throws Error.
std::optional<Variant> make_variant(const Rule& rule, const VariantChoice& choice);

// The name of member 0 that corresponds to a member's name; any other name as it is.
std::string first_member_name(std::string_view name);
// Which member a name belongs to, if any.
std::optional<int> member_of(std::string_view name);

// Visits an expression and all within it.
void walk(const Expr& expr, const std::function<void(const Expr&)>& visit);
void walk(const std::vector<Statement>& statements, const std::function<void(const Expr&)>& visit);

}  // namespace onnxsat::rules
