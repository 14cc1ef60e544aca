#pragma once

// The operators that a right side may use, with their attributes. They come from the operator
// table, from the left side and from the shapes at hand. Nothing here knows an identity.

#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "discovery/pattern.h"

namespace onnxsat::discovery {

// What decides which operators apply to a tensor, and what they cost.
struct Kind {
  ElementType element = ElementType::undefined;
  // Settled.
  Shape shape;
  bool constant = false;
  // Its elements at the model's sizes.
  double count = 1;
};

// An operator that may well be valid on some operands.
struct Offer {
  const Op* op = nullptr;
  // How unlikely it is. Forms are enumerated by the sum of their operators' weights.
  int weight = 0;
  // The result's elements at the model's sizes, or 0 if that is not plain.
  double count = 0;
};

class Vocabulary {
 public:
  // Of the left side's operators, of plain algebra and movement, and of all others.
  static constexpr int kOwn = 2;
  static constexpr int kPlain = 3;
  static constexpr int kRare = 5;

  // The pattern must outlive this, and this its offers.
  explicit Vocabulary(const Pattern& pattern);

  std::vector<Offer> over(std::span<const Kind* const> operands);
  // Whether a tensor may take an operand's place in a node of the left side.
  [[nodiscard]] bool suits(const Cell& node, std::size_t slot, const Kind& kind) const;
  // Numbers that may be operands.
  [[nodiscard]] const Terms& scalars() const { return scalars_; }
  // The orders that are tried on so many axes.
  [[nodiscard]] std::vector<Terms> permutations(std::size_t rank) const;

 private:
  void add_own(const Op& op, std::size_t operands);
  void add_blends(const Op& first, const Op& second);
  void add_separated(const Op& pool);
  void add_clips();
  void add_scalars();
  [[nodiscard]] int weight_of(std::string_view type) const;
  void offer(Op op, int weight, double count);
  void offer_elementwise(const Kind& x);
  void offer_reductions(const Kind& x);
  void offer_movements(const Kind& x);
  void offer_reshapes(const Kind& x);
  void offer_own(std::span<const Kind* const> operands);
  void offer_pairs(const Kind& a, const Kind& b);

  struct Own {
    Op op;
    std::size_t operands;
  };

  const Pattern& pattern_;
  Values model_;
  Shape goal_;
  std::vector<Shape> shapes_;
  std::size_t highest_rank_ = 2;
  // The left side's operators, and those with attributes made from theirs.
  std::vector<Own> own_;
  Terms scalars_;
  // Those without attributes, with their weights.
  std::vector<Offer> unary_, binary_;
  Offer product_;
  std::deque<Op> ops_;
  std::vector<Offer> offers_;
};

// The permutation that undoes this one.
Terms inverse_order(const Terms& order);
// Nothing unless the two plainly broadcast.
std::optional<Shape> broadcast_plainly(std::span<const Term> a, std::span<const Term> b);

}  // namespace onnxsat::discovery
