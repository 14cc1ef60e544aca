// Nine in ten of a proof's questions are hopes that fail ("is this index always 0?"), and small
// numbers show that far sooner than Z3. The search starts from the values that answered the last
// questions, whose facts were mostly the same, and mends one broken conjunct at a time. Z3 could
// not have refuted what it satisfies, so its luck changes no verdict.

#include "verify/smt/guess.h"

#include <algorithm>
#include <array>
#include <random>
#include <unordered_map>

namespace onnxsat::verify {
namespace {

constexpr int kSteps = 250;
constexpr std::int64_t kLargestValue = 40;
// With larger numbers, evaluation could overflow.
constexpr std::int64_t kLargestLiteral = 1 << 20;
constexpr std::array<std::int64_t, 12> kSmall = {0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4, -1};

class Guess {
 public:
  bool satisfies(Term formula) {
    const Terms parts = conjuncts(formula);
    tensors_ = traits(formula).tensors;
    std::vector<bool> holds;
    for (const Term part : parts) holds.push_back(is_true(part));
    for (int step = 0; step < kSteps; ++step) {
      if (!std::ranges::contains(holds, false)) return true;
      std::size_t chosen = random_() % parts.size();
      while (holds[chosen]) chosen = (chosen + 1) % parts.size();
      mend(parts, chosen, holds);
    }
    return false;
  }

 private:
  std::int64_t& value_of(Term symbol) {
    return values_.try_emplace(symbol.node(), std::max<std::int64_t>(symbol.bounds().least, 1))
        .first->second;
  }

  bool is_true(Term condition) { return evaluate(condition, valuation_) == tensor::Scalar(true); }

  std::int64_t draw(Term symbol, const Terms& neighbours) {
    std::int64_t value = kSmall.at(random_() % kSmall.size());
    if (random_() % 3 == 0) value = value_of(neighbours[random_() % neighbours.size()]) + value - 1;
    return std::max(std::min(value, kLargestValue),
                    std::max(symbol.bounds().least, -kLargestValue));
  }

  // Changes one symbol of a broken conjunct, and mostly takes that back if it breaks more.
  void mend(const Terms& parts, std::size_t broken, std::vector<bool>& holds) {
    const Traits& used = traits(parts[broken]);
    if (used.symbols.empty() || (!used.tensors.empty() && random_() % 2 == 0)) {
      ++salt_;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        if (!traits(parts[i]).tensors.empty()) holds[i] = is_true(parts[i]);
      }
      return;
    }
    const Term symbol = used.symbols[random_() % used.symbols.size()];
    const std::int64_t old = value_of(symbol);
    value_of(symbol) = draw(symbol, used.symbols);
    if (value_of(symbol) == old) return;
    std::vector<bool> now = holds;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (mentions(parts[i], symbol)) now[i] = is_true(parts[i]);
    }
    if (std::ranges::count(now, true) >= std::ranges::count(holds, true) ||
        (now[broken] && random_() % 3 == 0)) {
      holds = std::move(now);
    } else {
      value_of(symbol) = old;
    }
  }

  static tensor::Scalar of_sort(Sort sort, std::int64_t value) {
    return sort == Sort::boolean ? tensor::Scalar(value != 0) : tensor::Scalar(value);
  }

  [[nodiscard]] std::int64_t element(const std::string& name,
                                     std::span<const std::int64_t> index) const {
    std::uint64_t hash = salt_ + static_cast<unsigned char>(name.back());
    for (const std::int64_t entry : index) hash = hash * 31 + entry;
    return kSmall.at((hash * 0x9E3779B97F4A7C15 >> 32) % kSmall.size());
  }

  std::unordered_map<const tensor::TermNode*, std::int64_t> values_;
  Terms tensors_;
  std::uint64_t salt_ = 0;
  std::minstd_rand random_{1};
  const tensor::Valuation valuation_{
      [this](Term symbol) { return of_sort(symbol.sort(), value_of(symbol)); },
      [this](const std::string& name, std::span<const std::int64_t> index) {
        const bool is_condition =
            std::ranges::contains(tensors_, tensor::read(name, Sort::boolean, {}));
        return of_sort(is_condition ? Sort::boolean : Sort::integer, element(name, index));
      }};
};

}  // namespace

bool guess_satisfies(Term formula) {
  bool is_safe = traits(formula).is_discrete() && formula.kind() != TermKind::literal;
  visit(formula, [&](Term part) {
    const std::int64_t value = part.as_integer().value_or(0);
    is_safe = is_safe && value < kLargestLiteral && value > -kLargestLiteral;
    return is_safe;
  });
  thread_local Guess guess;
  return is_safe && guess.satisfies(formula);
}

}  // namespace onnxsat::verify
