#pragma once

// The small language in which sizes, indices, guards and element formulas are written.
//
// Terms are immutable and interned (from any thread), so `==` is identity and costs nothing.
// The constructors simplify: integer terms are polynomials in a normal form, and a comparison that
// the bounds of its symbols decide becomes true or false. Real terms are only flattened and
// sorted, and their literals are folded only where that is exact, so no step rounds.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace onnxsat::tensor {

enum class Sort : std::uint8_t { integer, real, boolean };

enum class TermKind : std::uint8_t {
  literal,
  symbol,     // name()
  read,       // the element of the tensor name() at the index args()
  apply,      // the function name() of args(); see apply()
  add,        // any number of args
  multiply,   // any number of args
  floor_div,  // integers; rounds down, and x / 0 is 0
  modulo,     // integers; has the divisor's sign, and x % 0 is x
  min,
  max,
  broadcast,  // the first of the sizes args() that is not 1, else 1
  inverse,    // 1 / x over the reals; undefined at 0
  to_real,
  ite,
  equal,
  at_most,  // args()[0] <= args()[1]
  negation,
  conjunction,
  disjunction,
  sum,      // args: body, k, n. The sum of body over 0 <= k < n.
  maximum,  // args: body, guard, k1, n1, k2, n2... The largest body where guard holds, if anywhere.
};

// Every dimension is below this, so that INT64_MAX means "to the end".
constexpr std::int64_t kSizeBound = std::int64_t{1} << 62;

// What is known of an integer term without a solver. The extreme values mean "unbounded".
struct Interval {
  std::int64_t least = INT64_MIN;
  std::int64_t greatest = INT64_MAX;
};

struct TermNode;

class Term {
 public:
  Term() : Term(std::int64_t{0}) {}
  Term(std::int64_t value);                       // NOLINT(google-explicit-constructor)
  Term(int value) : Term(std::int64_t{value}) {}  // NOLINT(google-explicit-constructor)
  Term(double) = delete;                          // Say real(x).
  Term(bool) = delete;                            // Say truth(x).
  explicit Term(const TermNode* node) : node_(node) {}

  [[nodiscard]] TermKind kind() const;
  [[nodiscard]] Sort sort() const;
  [[nodiscard]] std::span<const Term> args() const;
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Interval bounds() const;
  // Depends on the structure alone, so it is the same in every run.
  [[nodiscard]] std::uint64_t hash() const;
  // The number of nodes when written out as a tree, capped at 2^30.
  [[nodiscard]] int size() const;

  [[nodiscard]] std::optional<std::int64_t> as_integer() const;
  [[nodiscard]] std::optional<double> as_real() const;
  [[nodiscard]] bool is_true() const;
  [[nodiscard]] bool is_false() const;

  [[nodiscard]] const TermNode* node() const { return node_; }
  bool operator==(const Term&) const = default;

 private:
  const TermNode* node_;
};

using Terms = std::vector<Term>;

// A total order that is the same in every run.
struct TermOrder {
  bool operator()(Term a, Term b) const;
};

Term real(double value);
Term truth(bool value);
// An integer symbol with least <= it < kSizeBound. The bound is part of its identity.
Term dimension(std::string_view name, std::int64_t least = 0);
// A symbol about which nothing is known.
Term variable(std::string_view name, Sort sort);
Term read(std::string_view tensor, Sort sort, Terms index);
// A named function. These have their usual meaning, and evaluate() knows them: exp, log, sqrt,
// erf, tanh, sin, cos, pow, floor, ceil, and the predicate is_nan. "to_<type>" rounds or wraps to
// an element type. Any other is uninterpreted. log, sqrt and pow are partial.
Term apply(std::string_view function, Sort sort, Terms args);

// Where an integer meets a real, it is converted.
Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator-(Term a);
Term operator*(Term a, Term b);
// Division over the reals: a * inverse(b).
Term operator/(Term a, Term b);
Term add(std::span<const Term> terms);
Term product(std::span<const Term> terms);
Term floor_div(Term a, Term b);
Term ceil_div(Term a, Term b);
// Integer division that rounds towards zero, as ONNX's Div does.
Term truncating_div(Term a, Term b);
Term modulo(Term a, Term b);
// The same two, simplified on the promise that b is not 0: (n*b) / b is n.
Term floor_div_nonzero(Term a, Term b);
Term modulo_nonzero(Term a, Term b);
Term min(Term a, Term b);
Term max(Term a, Term b);
// The size to which two sizes broadcast, given that they are compatible.
Term broadcast(Term a, Term b);
Term inverse(Term a);
Term to_real(Term a);
Term ite(Term condition, Term then, Term otherwise);

Term equal(Term a, Term b);
Term at_most(Term a, Term b);
Term less(Term a, Term b);
Term operator!(Term a);
Term operator&&(Term a, Term b);
Term operator||(Term a, Term b);
Term all_of(std::span<const Term> conditions);
Term any_of(std::span<const Term> conditions);
// False if the lengths differ.
Term all_equal(std::span<const Term> a, std::span<const Term> b);

// Bound variables are dimensions named by their height, so equal sums are the same term. They are
// not unique: rename them before taking a body out of its binder.
Term sum(const Terms& extents, const std::function<Term(const Terms&)>& body);
struct GuardedCell {
  Term guard;
  Term value;
};
Term maximum(const Terms& extents, const std::function<GuardedCell(const Terms&)>& cell);

// The same kind of term over other arguments, simplified.
Term with_args(Term term, Terms args);
// Replaces each free subterm for which `replacement` gives a term, top down.
Term substitute(Term term, const std::function<std::optional<Term>(Term)>& replacement);
Term substitute(Term term, Term from, Term to);
// The free symbols, in order of first use.
Terms symbols_of(Term term);

// "2*batch + 1".
std::string to_string(Term term);
// "[batch, 3]".
std::string to_string(std::span<const Term> terms);

using Scalar = std::variant<std::int64_t, double, bool>;
struct Valuation {
  std::function<std::optional<Scalar>(Term symbol)> symbol;
  std::function<std::optional<Scalar>(const std::string& tensor, std::span<const std::int64_t>)>
      element;
};
// Computes a term in int64 and double. Nothing if a symbol, an element or a function is unknown.
std::optional<Scalar> evaluate(Term term, const Valuation& valuation = {});
double to_double(Scalar scalar);
Term to_term(Scalar scalar);

}  // namespace onnxsat::tensor

template <>
struct std::hash<onnxsat::tensor::Term> {
  std::size_t operator()(onnxsat::tensor::Term term) const { return term.hash(); }
};
