#include "discovery/shrink.h"

#include <algorithm>
#include <array>

#include "discovery/rule_text.h"
#include "discovery/sample.h"

namespace onnxsat::discovery {
namespace {

Terms symbols_in(const Cell& cell) {
  Terms terms = cell.op ? Terms() : cell.shape;
  if (cell.value) terms.push_back(*cell.value);
  for (std::size_t i = 0; cell.op && i < cell.op->attributes.size(); ++i)
    terms.append_range(terms_of(cell.op->attributes[i].value));
  Terms symbols;
  for (const Term term : terms) symbols.append_range(symbols_of(term));
  return symbols;
}

Rewrite trimmed(const Rewrite& rewrite) {
  const Pattern& whole = rewrite.pattern;
  const std::vector<bool> used = cells_behind(whole.cells, std::array{whole.root, rewrite.result});
  Rewrite result{.saving = rewrite.saving};
  std::vector<std::size_t> moved(whole.cells.size());
  Terms symbols;
  for (std::size_t i = 0; i < whole.cells.size(); ++i) {
    if (!used[i]) continue;
    moved[i] = result.pattern.cells.size();
    Cell& cell = result.pattern.cells.emplace_back(whole.cells[i]);
    for (std::size_t& operand : cell.operands) operand = moved[operand];
    if (i < rewrite.first_new) result.first_new = moved[i] + 1;
    symbols.append_range(symbols_in(cell));
  }
  result.pattern.root = moved[whole.root];
  result.result = moved[rewrite.result];
  for (const Term symbol : symbols) {
    if (result.pattern.unknown(symbol) == nullptr)
      result.pattern.unknowns.push_back(*whole.unknown(symbol));
  }
  for (const Term condition : whole.conditions) {
    const auto is_known = [&](Term symbol) { return result.pattern.unknown(symbol) != nullptr; };
    if (std::ranges::all_of(symbols_of(condition), is_known))
      result.pattern.conditions.push_back(condition);
  }
  return result;
}

bool still_holds(const Rewrite& rewrite, std::uint64_t seed) {
  if (!clauses_of(rewrite, as_searched(rewrite))) return false;
  Pattern left = rewrite.pattern;
  left.cells.resize(rewrite.first_new);
  std::int64_t steps = 0;
  return std::ranges::all_of(std::array{Spread::mixed, Spread::wide}, [&](Spread spread) {
    const auto sample = draw_sample(left, spread, seed, steps);
    return sample && agrees_on(rewrite, *sample, steps);
  });
}

// If both sides end in one operator, and differ in one of its operands: the rewrite of that one.
std::optional<Rewrite> without_last(Rewrite rewrite) {
  Pattern& pattern = rewrite.pattern;
  const Cell& left = pattern.cells[pattern.root];
  const Cell& right = pattern.cells[rewrite.result];
  if (!right.op || pattern.settled(*left.op) != pattern.settled(*right.op)) return std::nullopt;
  std::vector<std::size_t> before = left.operands;
  std::vector<std::size_t> after = right.operands;
  for (const std::size_t operand : left.operands) {
    if (std::erase(after, operand) > 0) std::erase(before, operand);
  }
  if (before.size() != 1 || after.size() != 1) return std::nullopt;
  const Cell& root = pattern.cells[before[0]];
  if (!root.op || root.needed || !is_float(root.element) ||
      pattern.settled(root.shape) != pattern.settled(pattern.cells[after[0]].shape) ||
      cells_behind(pattern.cells, after)[before[0]]) {
    return std::nullopt;
  }
  pattern.root = before[0];
  rewrite.result = after[0];
  return trimmed(rewrite);
}

std::optional<Rewrite> with_leaf(Rewrite rewrite, std::size_t position) {
  Cell& cell = rewrite.pattern.cells[position];
  if (!cell.op || position >= rewrite.pattern.root ||
      !cells_behind(rewrite.pattern.cells, std::array{rewrite.result})[position]) {
    return std::nullopt;
  }
  cell.op.reset();
  cell.operands.clear();
  return trimmed(rewrite);
}

}  // namespace

Rewrite shrink(const Rewrite& rewrite, std::uint64_t seed) {
  Rewrite core = trimmed(rewrite);
  const auto take = [&](std::optional<Rewrite> smaller) {
    if (!smaller || !still_holds(*smaller, seed)) return false;
    core = std::move(*smaller);
    return true;
  };
  for (bool shrank = true; shrank;) {
    shrank = take(without_last(core));
    for (std::size_t i = core.pattern.root; !shrank && i-- > 0;) shrank = take(with_leaf(core, i));
  }
  return core;
}

}  // namespace onnxsat::discovery
