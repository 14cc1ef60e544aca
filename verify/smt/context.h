#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "verify/smt/deadline.h"
#include "verify/smt/solver.h"

namespace onnxsat::verify {

// A statement that holds for all values of its variables.
struct Universal {
  Terms variables;
  Term holds;
};
// Values for the variables at which `pattern` reads elements that `target` reads. A variable that
// no read settles is 0.
std::vector<Terms> matches(const Terms& variables, Term pattern, Term target);
Terms instances(const std::vector<Universal>& universals, Term target);

// Hears of each formula that Z3 found unsatisfiable.
using QueryLog = std::function<void(Term formula, Products products)>;

// What is known at one point of a proof: a stack of facts about sizes and indices.
class Context {
 public:
  // What is assumed while it lives is forgotten after.
  class Scope {
   public:
    Scope(Context& context, Term fact);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Context& context_;
    std::size_t facts_;
    std::unordered_map<Term, Term> simplified_;
  };

  // The variables made while it lives may be made again after, so that like questions are the same
  // term and are answered from memory.
  class Names {
   public:
    explicit Names(Context& context) : context_(context), count_(context.variables_) {}
    Names(const Names&) = delete;
    Names& operator=(const Names&) = delete;
    ~Names() { context_.variables_ = count_; }

   private:
    Context& context_;
    int count_;
  };

  explicit Context(Products products, QueryLog log = {});

  void assume(Term fact);
  void assume(Universal universal);
  // A new variable that is at least 0, and one that may be any integer.
  Term fresh_index();
  Term fresh_integer();
  Terms fresh_indices(std::size_t count);

  // Each says true only if Z3 proved it from the facts that are connected to the formula.
  bool excludes(Term formula);
  bool entails(Term goal);
  bool is_contradictory();

  // An equal term, given the facts. For an integer or a condition that is discrete.
  Term simplify(Term term);

  // Whether it mentions a fresh_index().
  static bool mentions_index(Term term);
  // A term without those that is at least, or at most, this one, by the ranges among the facts.
  std::optional<Term> extreme_of(Term term, bool highest);

  [[nodiscard]] const Terms& facts() const { return facts_; }
  // The facts, with the instances of universals that a formula calls for.
  [[nodiscard]] Term all_that_bears_on(Term formula) const;

 private:
  static constexpr std::string_view kIndexPrefix = "%v";

  static bool multiplies_index(Term term);
  std::optional<Term> extreme_of_atom(Term atom, bool highest);
  bool holds_at_extremes(Term condition);
  bool unsatisfiable(Term formula);
  Term rewrite(Term term);
  Term decide(Term condition);
  Term choose(Term term);
  Term divide(Term dividend, Term divisor);

  Products products_;
  QueryLog log_;
  Terms facts_;
  std::vector<Universal> universals_;
  std::unordered_map<Term, Term> simplified_;
  int variables_ = 0;
  int questions_ = 0;
};

// dividend == quotient * divisor + rest, by long division on the divisor's longest monomial. With
// `rounds`, a coefficient need not divide evenly.
std::pair<Term, Term> long_division(Term dividend, Term divisor, bool rounds = false);

// The facts that share a symbol or a tensor with the formula, or with one that does.
Terms connected_facts(const Terms& facts, Term formula);
// The facts, in groups that share nothing.
Terms independent_groups(const Terms& facts);

}  // namespace onnxsat::verify
