// The functions and operators of the rule language. docs/rules.md lists them.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "rules/language/interpreter.h"
#include "tensor/claim.h"

namespace onnxsat::rules {
namespace {

using namespace tensor;
using Result = rules::Value;

// Far above any rank; it keeps a mistaken rule from filling the memory.
constexpr std::int64_t kLongestList = 4096;

// One call's arguments, evaluated on demand.
struct Arguments {
  Interpreter& interpreter;
  const Expr& call;

  [[nodiscard]] Result any(int i) const { return interpreter.evaluate(call.args[i]); }
  [[nodiscard]] Term number(int i) const { return interpreter.number(call.args[i]); }
  [[nodiscard]] Terms list(int i) const { return interpreter.list(call.args[i]); }
  [[nodiscard]] ValueId tensor(int i) const { return interpreter.tensor_of(call.args[i]); }
  [[nodiscard]] Shape shape(int i) const {
    return interpreter.graph[tensor(i)].type.shape.value_or(Shape());
  }

  [[nodiscard]] Term condition(int i) const {
    const Result value = any(i);
    const auto* term = std::get_if<Term>(&value);
    if (term == nullptr || term->sort() != Sort::boolean)
      interpreter.fail(call.args[i], "expected a condition here");
    return *term;
  }
  // A number stands for a list of one.
  [[nodiscard]] Terms numbers(int i) const {
    return std::holds_alternative<Terms>(any(i)) ? list(i) : Terms{number(i)};
  }
  // The rule does not apply unless 0 <= term < bound.
  [[nodiscard]] std::int64_t below(Term term, std::size_t bound) const {
    const auto value = term.as_integer();
    if (!value) interpreter.fail(call, "a position or a length must be a known whole number");
    if (*value < 0 || std::cmp_greater_equal(*value, bound)) throw DoesNotApply();
    return *value;
  }
};

struct Function {
  std::size_t arity;
  std::function<Result(const Arguments&)> run;
};
using Binary = Term (*)(Term, Term);

// Works entry by entry on lists, and repeats a number beside one. Nothing if the lengths differ.
std::optional<Result> entrywise(const Arguments& in, Binary operation, bool integers_only) {
  const Result a = in.any(0);
  const Result b = in.any(1);
  const auto entry = [&](const Result& side, std::size_t i) {
    const auto* terms = std::get_if<Terms>(&side);
    const Term* term = terms != nullptr ? &(*terms)[i] : std::get_if<Term>(&side);
    if (term == nullptr || term->sort() == Sort::boolean ||
        (integers_only && term->sort() != Sort::integer)) {
      in.interpreter.fail(in.call, fmt::format("'{}' takes {}numbers, or lists of them",
                                               in.call.name, integers_only ? "whole " : ""));
    }
    return *term;
  };
  const auto* left = std::get_if<Terms>(&a);
  const auto* right = std::get_if<Terms>(&b);
  if (left == nullptr && right == nullptr) return operation(entry(a, 0), entry(b, 0));
  if (left != nullptr && right != nullptr && left->size() != right->size()) return std::nullopt;
  Terms result((left != nullptr ? left : right)->size());
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = operation(entry(a, i), entry(b, i));
  return result;
}

Function arithmetic(Binary operation, bool integers_only = false) {
  return {2, [=](const Arguments& in) {
            auto result = entrywise(in, operation, integers_only);
            if (!result) throw DoesNotApply();
            return std::move(*result);
          }};
}

// Lists compare if all their entries do.
Term compare(const Arguments& in, Binary operation) {
  const auto result = entrywise(in, operation, false);
  if (!result) return truth(false);
  const auto* terms = std::get_if<Terms>(&*result);
  return terms != nullptr ? all_of(*terms) : std::get<Term>(*result);
}

Function comparison(Binary operation) {
  return {2, [=](const Arguments& in) { return compare(in, operation); }};
}

Term same(const Arguments& in) {
  const Result left = in.any(0);
  return std::holds_alternative<std::string>(left) ? truth(left == in.any(1)) : compare(in, equal);
}

// What a run-time size guards must have a value either way, or a proof would skip the whole case
// while a match with known sizes went round the gap.
template <typename Evaluate>
Term guarded(const Arguments& in, Term guard, const Evaluate& evaluate_guarded) {
  try {
    return evaluate_guarded();
  } catch (const DoesNotApply&) {
    if (guard.kind() == TermKind::literal) throw;
    in.interpreter.fail(in.call,
                        "a part of this has no value at some rank; test the rank before any size");
  }
}

Result conditional(const Arguments& in) {
  const Term condition = in.condition(0);
  if (condition.kind() == TermKind::literal) return in.any(condition.is_true() ? 1 : 2);
  return guarded(in, condition, [&] { return ite(condition, in.number(1), in.number(2)); });
}

// either(c1, a, c2, b) is a if c1 is proved, and b if c2 is. Each is a case of its own for the
// prover.
Result either(const Arguments& in) {
  const int taken = 2 * in.interpreter.chooser.choose(2);
  if (!in.interpreter.require(in.condition(taken))) throw DoesNotApply();
  return in.any(taken + 1);
}

// all(S >= 0): the comparison's left side is a tensor, and stands for each of its elements.
Result everywhere(const Arguments& in) {
  const Expr& test = in.call.args[0];
  if (test.kind != Expr::Kind::call || test.args.size() != 2 ||
      test.args[0].kind != Expr::Kind::name) {
    in.interpreter.fail(test, "all() takes a comparison of a tensor, such as all(S >= 0)");
  }
  Interpreter& interpreter = in.interpreter;
  const ValueId id = interpreter.tensor_of(test.args[0]);
  interpreter.bind(test.args[0].name, any_element(sort_of(interpreter.graph[id].type.element)));
  const Term predicate = in.condition(0);
  interpreter.bind(test.args[0].name, id);
  return interpreter.knowledge.holds_everywhere(id, predicate);
}

// Whether the number is known, and within the limit for the data's type.
Term is_at_most(const Arguments& in, Term number, double limit, double limit_in_16_bits) {
  const auto size = evaluate(number);
  const bool is_narrow = bits_of(in.interpreter.element) == 16;
  return truth(size && to_double(*size) <= (is_narrow ? limit_in_16_bits : limit));
}

// Whether a shift or a factor of this size leaves the data most of its digits and its range.
Result modest(const Arguments& in) { return is_at_most(in, in.number(0), 1024, 8); }

// Whether the rounding of a number of this size, as the model goes on to magnify it, is still only
// a few last bits of an ordinary result.
Result negligible(const Arguments& in) {
  if (in.number(0).as_real() == 0) return truth(true);
  const Demand demand = in.interpreter.knowledge.demand(in.tensor(1));
  if (demand.has(Demand::kBits | Demand::kZeros) || std::isinf(demand.gain)) return truth(false);
  return is_at_most(in, in.number(0) * real(demand.gain), 32, 4);
}

Result threshold(const Arguments& in) {
  const Result name = in.any(0);
  if (!std::holds_alternative<std::string>(name))
    in.interpreter.fail(in.call.args[0], "threshold() takes a name in quotes");
  return in.interpreter.knowledge.threshold(std::get<std::string>(name));
}

Result take(const Arguments& in) {
  const Terms source = in.list(0);
  Terms result;
  for (const Term position : in.list(1))
    result.push_back(source[in.below(position, source.size())]);
  return result;
}

Result inverse_permutation(const Arguments& in) {
  const Terms order = in.list(0);
  Terms result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i)
    result[in.below(order[i], order.size())] = static_cast<int>(i);
  return result;
}

Result with_entries(const Arguments& in) {
  Terms result = in.list(0);
  for (const Term position : in.numbers(1))
    result[in.below(position, result.size())] = in.number(2);
  return result;
}

Result without_entries(const Arguments& in) {
  const Terms source = in.list(0);
  std::vector<std::int64_t> dropped;
  for (const Term position : in.numbers(1)) dropped.push_back(in.below(position, kLongestList));
  Terms result;
  for (int i = 0; i < std::ssize(source); ++i) {
    if (!std::ranges::contains(dropped, i)) result.push_back(source[i]);
  }
  return result;
}

// The shape with ones before it, up to a rank.
Terms ranked(Terms shape, std::size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Result stretches(const Arguments& in) {
  const Terms to = in.list(1);
  const Terms from = ranked(in.list(0), to.size());
  Term fits = truth(from.size() == to.size());
  for (std::size_t i = 0; i < to.size(); ++i)
    fits = fits && (equal(from[i], 1) || equal(from[i], to[i]));
  return fits;
}

using Functions = std::map<std::string, Function, std::less<>>;

Functions number_functions() {
  return {
      {"+", arithmetic(operator+)},
      {"-", arithmetic(operator-)},
      {"*", arithmetic(operator*)},
      {"/", arithmetic(operator/)},
      {"//", arithmetic(floor_div, true)},
      {"%", arithmetic(modulo, true)},
      {"min", arithmetic(min)},
      {"max", arithmetic(max)},
      {"abs", {1, [](const Arguments& in) { return max(in.number(0), -in.number(0)); }}},
      {"sqrt",
       {1,
        [](const Arguments& in) {
          return tensor::apply("sqrt", Sort::real, {to_real(in.number(0))});
        }}},
      {"==", {2, same}},
      {"!=", {2, [](const Arguments& in) { return !same(in); }}},
      {"<", comparison(less)},
      {"<=", comparison(at_most)},
      {">", comparison([](Term a, Term b) { return less(b, a); })},
      {">=", comparison([](Term a, Term b) { return at_most(b, a); })},
      {"not", {1, [](const Arguments& in) { return !in.condition(0); }}},
      {"and",
       {2,
        [](const Arguments& in) {
          const Term first = in.condition(0);
          return first.is_false() ? first
                                  : guarded(in, first, [&] { return first && in.condition(1); });
        }}},
      {"or",
       {2,
        [](const Arguments& in) {
          const Term first = in.condition(0);
          return first.is_true() ? first
                                 : guarded(in, first, [&] { return first || in.condition(1); });
        }}},
      {"if", {3, conditional}},
      {"either", {4, either}},
      {"near",
       {2,
        [](const Arguments& in) {
          return in.interpreter.knowledge.near(in.number(0), in.number(1));
        }}},
  };
}

Functions list_functions() {
  return {
      {"len", {1, [](const Arguments& in) { return Term(std::ssize(in.list(0))); }}},
      {"sum", {1, [](const Arguments& in) { return add(in.list(0)); }}},
      {"product", {1, [](const Arguments& in) { return product(in.list(0)); }}},
      {"range",
       {2,
        [](const Arguments& in) {
          Terms result;
          const std::int64_t end = in.below(in.number(1), kLongestList);
          for (auto i = in.below(in.number(0), kLongestList); i < end; ++i) result.emplace_back(i);
          return result;
        }}},
      {"repeat",
       {2,
        [](const Arguments& in) {
          return Terms(in.below(in.number(1), kLongestList), in.number(0));
        }}},
      {"take", {2, take}},
      {"inverse", {1, inverse_permutation}},
      {"with", {3, with_entries}},
      {"without", {2, without_entries}},
      {"sorted",
       {1,
        [](const Arguments& in) {
          Terms result = in.list(0);
          std::ranges::sort(result, {}, [&](Term term) { return in.below(term, kLongestList); });
          return result;
        }}},
      {"contains",
       {2,
        [](const Arguments& in) {
          Term found = truth(false);
          for (const Term entry : in.list(0)) found = found || equal(entry, in.number(1));
          return found;
        }}},
      {"ranked",
       {2,
        [](const Arguments& in) {
          return ranked(in.list(0), in.below(in.number(1), kLongestList));
        }}},
      {"stretches", {2, stretches}},
      {"static",
       {1, [](const Arguments& in) { return truth(to_integers(in.numbers(0)).has_value()); }}},
  };
}

Functions tensor_functions() {
  return {
      {"shape", {1, [](const Arguments& in) { return in.shape(0); }}},
      {"rank", {1, [](const Arguments& in) { return Term(std::ssize(in.shape(0))); }}},
      {"size", {1, [](const Arguments& in) { return product(in.shape(0)); }}},
      {"type",
       {1,
        [](const Arguments& in) {
          return Term(static_cast<int>(in.interpreter.graph[in.tensor(0)].type.element));
        }}},
      {"fits_in",
       {2,
        [](const Arguments& in) {
          const auto type = [&](int i) {
            return static_cast<ElementType>(in.below(in.number(i), 256));
          };
          return truth(fits_in(type(0), type(1)));
        }}},
      {"const",
       {1, [](const Arguments& in) { return in.interpreter.knowledge.is_constant(in.tensor(0)); }}},
      {"finite",
       {1, [](const Arguments& in) { return in.interpreter.knowledge.is_finite(in.tensor(0)); }}},
      {"finite_with",
       {2,
        [](const Arguments& in) {
          return in.interpreter.knowledge.is_finite_with(in.tensor(0), in.tensor(1));
        }}},
      {"doubled",
       {1, [](const Arguments& in) { return in.interpreter.knowledge.is_doubled(in.tensor(0)); }}},
      {"value",
       {1,
        [](const Arguments& in) {
          const Term value = in.interpreter.knowledge.value(in.tensor(0));
          return value.sort() == Sort::boolean ? ite(value, 1, 0) : value;
        }}},
      {"all", {1, everywhere}},
      {"threshold", {1, threshold}},
      {"typical",
       {1, [](const Arguments& in) { return in.interpreter.knowledge.typical(in.number(0)); }}},
      {"rescaled",
       {1,
        [](const Arguments& in) {
          return truth(in.interpreter.knowledge.is_rescaled(in.tensor(0)));
        }}},
      {"original",
       {1,
        [](const Arguments& in) {
          return truth(in.interpreter.knowledge.is_original(in.tensor(0)));
        }}},
  };
}

// For `safe`.
Functions rounding_functions() {
  const auto about_contents = [](Term (*answer)(const Contents&)) -> Function {
    return {1, [=](const Arguments& in) {
              return answer(in.interpreter.knowledge.contents(in.tensor(0)));
            }};
  };
  const auto tolerant = [](const Arguments& in) {
    const Demand demand = in.interpreter.knowledge.demand(in.tensor(0));
    return truth(!demand.has(Demand::kBits | Demand::kZeros | Demand::kTies));
  };
  return {
      {"largest", about_contents([](const Contents& x) { return real(x.range.magnitude()); })},
      {"least", about_contents([](const Contents& x) { return real(x.least); })},
      {"noisy", about_contents([](const Contents& x) { return truth(x.grain != Grain::exact); })},
      {"modest", {1, modest}},
      {"negligible", {2, negligible}},
      {"tolerant", {1, tolerant}},
  };
}

const Functions& functions() {
  static const Functions table = [] {
    Functions all = number_functions();
    all.merge(list_functions());
    all.merge(tensor_functions());
    all.merge(rounding_functions());
    return all;
  }();
  return table;
}

}  // namespace

const std::vector<std::string>& function_names() {
  static const auto names = [] {
    std::vector<std::string> list;
    for (const auto& [name, function] : functions()) list.push_back(name);
    return list;
  }();
  return names;
}

Result call_function(Interpreter& interpreter, const Expr& call) {
  const auto found = functions().find(call.name);
  if (found == functions().end()) interpreter.fail(call, "there is no such function");
  const auto& [arity, run] = found->second;
  if (call.args.size() != arity) {
    interpreter.fail(call, fmt::format("{}() takes {} argument{}, not {}", call.name, arity,
                                       arity == 1 ? "" : "s", call.args.size()));
  }
  return run({interpreter, call});
}

}  // namespace onnxsat::rules
