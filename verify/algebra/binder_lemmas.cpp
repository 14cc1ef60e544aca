// Z3 takes a sum or a maximum for an unknown. A maximum gets a witness: if any cell that we can
// name lies in its window, so does the witness, whose value it is, and no named cell is larger.
// Nothing is said of an empty window.

#include "verify/algebra/binder_lemmas.h"

#include <algorithm>

namespace onnxsat::verify {
namespace {

using tensor::real;

// How many maxima within maxima are looked into, and how many in all.
constexpr int kMaximumDepth = 3;
constexpr std::size_t kMostMaxima = 12;

struct Window {
  Term maximum;
  Binder binder;
  Terms witness;
  std::vector<Terms> cells;

  [[nodiscard]] Term holds(const Terms& cell) const {
    return within(cell, binder.extents) && replace(binder.guard, binder.variables, cell);
  }
  [[nodiscard]] Term at(const Terms& cell) const {
    return replace(binder.body, binder.variables, cell);
  }
};

// The lowest cell that the guard's lower bounds allow.
Terms first_cell(const Binder& binder) {
  Terms cell;
  for (const Term variable : binder.variables) {
    Term least = 0;
    for (const Term guard : conjuncts(binder.guard)) {
      const auto slack = slack_of(guard);
      const auto linear = slack ? linear_in(*slack, variable) : std::nullopt;
      if (!linear || linear->coefficient.bounds().least < 0) continue;
      const Term bound = ceil_div(-linear->rest, linear->coefficient);
      if (!mentions_any(bound, binder.variables)) least = max(least, bound);
    }
    cell.push_back(least);
  }
  return cell;
}

Terms binders_in(Term formula, TermKind kind) {
  Terms found;
  visit(formula, [&](Term part) {
    if (part.kind() == kind) found.push_back(part);
    return traits(part).has_binder;
  });
  return found;
}

// The body with each maximum in it standing for its middle cell.
Term through_middles(Term body) {
  return substitute(body, [](Term part) -> std::optional<Term> {
    if (part.kind() != TermKind::maximum) return std::nullopt;
    const Binder inner = binder_of(part);
    Terms middle;
    for (const Term extent : inner.extents) middle.push_back(floor_div(extent - 1, 2));
    return through_middles(replace(inner.body, inner.variables, middle));
  });
}

// The cells of a window that read what the formula or another window's witness reads.
std::vector<Terms> cells_to_name(const Window& window, const std::vector<Window>& windows,
                                 Term formula) {
  std::vector<Terms> cells = {first_cell(window.binder)};
  const Term middles = through_middles(window.binder.body);
  const auto name_reads_of = [&](Term target) {
    std::ranges::move(matches(window.binder.variables, window.binder.body, target),
                      std::back_inserter(cells));
    if (middles == window.binder.body) return;
    for (Terms cell : matches(window.binder.variables, middles, target)) {
      for (std::size_t i = 0; i < cell.size(); ++i)
        cell[i] = max(0, min(cell[i], window.binder.extents[i] - 1));
      cells.push_back(std::move(cell));
    }
  };
  for (const Window& other : windows) {
    if (other.maximum == window.maximum) continue;
    if (other.witness.size() == window.witness.size()) cells.push_back(other.witness);
    name_reads_of(other.at(other.witness));
  }
  name_reads_of(formula);
  return cells;
}

enum class Sign : std::uint8_t { unknown, not_negative, positive };

Sign sign_of(Term term) {
  const auto args = term.args();
  if (is_call(term, "exp") || term.as_real() > 0.0) return Sign::positive;
  if (term == real(0)) return Sign::not_negative;
  if (term.kind() == TermKind::inverse) return sign_of(args[0]);
  if (term.kind() == TermKind::sum) return std::min(sign_of(args[0]), Sign::not_negative);
  if (term.kind() == TermKind::ite) return std::min(sign_of(args[1]), sign_of(args[2]));
  if (term.kind() == TermKind::max) return std::max(sign_of(args[0]), sign_of(args[1]));
  if (term.kind() != TermKind::multiply) return Sign::unknown;
  Sign sign = Sign::positive;
  for (const Term factor : args) {
    const bool squared = std::ranges::count(args, factor) % 2 == 0;
    sign = std::min(sign, std::max(sign_of(factor), squared ? Sign::not_negative : Sign::unknown));
  }
  return sign;
}

}  // namespace

Term maximum_lemmas(Term formula, Context& context, Normalizer& normalizer) {
  std::vector<Window> windows;
  Term lemmas = tensor::truth(true);
  for (int depth = 0; depth < kMaximumDepth; ++depth) {
    const std::size_t before = windows.size();
    for (const Term maximum : binders_in(formula && lemmas, TermKind::maximum)) {
      if (windows.size() == kMostMaxima ||
          std::ranges::contains(windows, maximum, &Window::maximum))
        continue;
      const Binder binder = binder_of(maximum);
      windows.emplace_back(maximum, binder, context.fresh_indices(binder.variables.size()));
    }
    if (windows.size() == before) break;
    for (Window& window : windows) {
      const Term reached = window.holds(window.witness) &&
                           equal(window.maximum, normalizer.normalize(window.at(window.witness)));
      for (const Terms& cell : cells_to_name(window, windows, formula)) {
        if (std::ranges::contains(window.cells, cell)) continue;
        window.cells.push_back(cell);
        const Term bounded = at_most(normalizer.normalize(window.at(cell)), window.maximum);
        lemmas = lemmas && implies(window.holds(cell), reached && bounded);
      }
    }
  }
  return lemmas;
}

Term sum_lemmas(Term formula) {
  Terms lemmas;
  for (const Term sum : binders_in(formula, TermKind::sum)) {
    if (sum.sort() != Sort::real) continue;
    Term body = sum;
    Term has_terms = tensor::truth(true);
    for (; body.kind() == TermKind::sum; body = body.args()[0]) {
      has_terms = has_terms && less(Term(0), body.args()[2]);
    }
    lemmas.push_back(has_terms || equal(sum, real(0)));
    if (sign_of(body) != Sign::unknown) lemmas.push_back(at_most(real(0), sum));
    if (sign_of(body) == Sign::positive) lemmas.push_back(implies(has_terms, less(real(0), sum)));
  }
  return tensor::all_of(lemmas);
}

}  // namespace onnxsat::verify
