#pragma once

// What the term*.cpp files share. Nothing outside them includes this.

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/term.h"

namespace onnxsat::tensor {

__extension__ using Wide = __int128;

struct TermNode {
  TermKind kind;
  Sort sort;
  // A literal's bits, or a symbol's lower bound.
  std::int64_t bits;
  std::string name;
  Terms args;
  Interval bounds;
  std::uint64_t hash;
  int size;
  // The greatest number of binders nested in it.
  int height;
  // A symbol's typical value; see likely_size.h.
  const TermNode* hint;
};

// The one node with these parts, unsimplified.
Term intern(TermKind kind, Sort sort, Terms args, std::string_view name = "", std::int64_t bits = 0,
            const TermNode* hint = nullptr);

// Sums and products of terms of one sort.
Term integer_sum(std::span<const Term> terms);
Term integer_product(std::span<const Term> terms);
// Comparisons of integers, in normal form.
Term integer_equal(Term a, Term b);
Term integer_at_most(Term a, Term b);

template <typename Integer>
constexpr Integer floor_quotient(Integer a, Integer b) {
  if (b == 0) return 0;
  const Integer quotient = a / b;
  return a % b != 0 && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

}  // namespace onnxsat::tensor
