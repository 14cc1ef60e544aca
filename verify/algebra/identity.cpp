// Unlike a Normalizer this asks nothing about indices, so it can remember each subterm and collect
// as it goes. That keeps a transform of thousands of products small.

#include "verify/algebra/identity.h"

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <map>
#include <unordered_map>

#include "verify/smt/deadline.h"

namespace onnxsat::verify {
namespace {

constexpr std::size_t kMostProductsAtOnce = 1 << 16;

using Fraction = boost::multiprecision::number<boost::multiprecision::cpp_rational_backend,
                                               boost::multiprecision::et_off>;

struct FactorOrder {
  bool operator()(const Terms& a, const Terms& b) const {
    return std::ranges::lexicographical_compare(a, b, std::less(), &Term::node, &Term::node);
  }
};

class Combination {
 public:
  void add(Terms factors, const Fraction& coefficient) {
    std::ranges::sort(factors, std::less(), &Term::node);
    const auto entry = parts.try_emplace(std::move(factors)).first;
    entry->second += coefficient;
    if (entry->second == 0) parts.erase(entry);
  }

  [[nodiscard]] Combination times(const Combination& other) const {
    if (parts.size() * other.parts.size() > kMostProductsAtOnce)
      throw TooHard("its products expand too far");
    Combination result;
    for (const auto& [factors, coefficient] : parts) {
      for (const auto& [more, scale] : other.parts) {
        Terms both = factors;
        both.append_range(more);
        result.add(std::move(both), coefficient * scale);
      }
    }
    return result;
  }

  std::map<Terms, Fraction, FactorOrder> parts;
};

class MultiplyingOut {
 public:
  const Combination& operator()(Term term) {
    if (const auto found = known_.find(term); found != known_.end()) return found->second;
    Deadline::check();
    return known_.emplace(term, combination_of(term)).first->second;
  }

 private:
  Combination combination_of(Term term) {
    Combination result;
    const auto args = term.args();
    const bool is_finite = !traits(term).has_non_finite;
    if (const auto number = term.as_real(); number && is_finite) {
      result.add({}, Fraction(*number));
    } else if (term.kind() == TermKind::inverse && is_finite &&
               args[0].as_real().value_or(0) != 0) {
      result.add({}, 1 / Fraction(args[0].as_real().value_or(1)));
    } else if (term.sort() == Sort::real && term.kind() == TermKind::add) {
      for (const Term arg : args) {
        for (const auto& [factors, coefficient] : (*this)(arg).parts)
          result.add(factors, coefficient);
      }
    } else if (term.sort() == Sort::real && term.kind() == TermKind::multiply) {
      result.add({}, 1);
      for (const Term arg : args) result = result.times((*this)(arg));
    } else if (term.sort() == Sort::real && term.kind() == TermKind::sum) {
      for (const auto& [factors, coefficient] : (*this)(args[0]).parts)
        result.add(summed(factors, args[1], args[2]), coefficient);
    } else {
      result.add({term}, 1);
    }
    return result;
  }

  // The factors that do not use the variable, and the sum of the others.
  static Terms summed(const Terms& factors, Term variable, Term extent) {
    Terms outside;
    Terms inside = {tensor::real(1)};
    for (const Term factor : factors)
      (mentions(factor, variable) ? inside : outside).push_back(factor);
    const Term body = tensor::product(inside);
    outside.push_back(
        tensor::sum({extent}, [&](const Terms& at) { return replace(body, {variable}, at); }));
    return outside;
  }

  std::unordered_map<Term, Combination> known_;
};

}  // namespace

bool is_identically_zero(Term term) { return MultiplyingOut()(term).parts.empty(); }

}  // namespace onnxsat::verify
