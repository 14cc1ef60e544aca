#include "verify/algebra/unfolding.h"

#include <algorithm>
#include <utility>

namespace onnxsat::verify {
namespace {

constexpr std::int64_t kLongestWrittenOut = 8;

// The blocks that would do away with a quotient, if it divides the variable's own step.
std::optional<NeedsBlocks> blocks_for(Term quotient, Term variable) {
  const auto linear = linear_in(quotient.args()[0], variable);
  if (!linear || Context::mentions_index(linear->coefficient)) return std::nullopt;
  const auto [size, left_over] = long_division(quotient.args()[1], linear->coefficient);
  if (left_over != 0 || size == 1 || Context::mentions_index(size)) return std::nullopt;
  const Term offset =
      size.as_integer() ? 0 : long_division(linear->rest, linear->coefficient).first;
  if (Context::mentions_index(offset)) return std::nullopt;
  return NeedsBlocks{variable, size, offset};
}

// A size of which a sum's extent is a multiple, and of which the body takes the variable's
// remainder.
std::optional<Term> stride_in(const Binder& sum) {
  std::optional<Term> found;
  visit_scoped(sum.body, [&](Term part, const Terms& bound) {
    if (part.kind() == TermKind::modulo && linear_in(part.args()[0], sum.variables[0])) {
      const Term size = part.args()[1];
      const auto [blocks, rest] = long_division(sum.extents[0], size);
      const bool is_free = !mentions_any(size, bound) && !mentions(size, sum.variables[0]);
      if (is_free && rest == 0 && blocks != 1 && size.bounds().least >= 1) found = size;
    }
    return !found && traits(part).has_choice;
  });
  return found;
}

}  // namespace

Unfolder::Unfolder(const Layers& layers, Context& context, Terms variables, bool pads_inputs)
    : layers_(layers),
      context_(context),
      variables_(std::move(variables)),
      pads_inputs_(pads_inputs) {}

Term Unfolder::operator()(Term term) {
  if (term.args().empty() && term.kind() != TermKind::read) return term;
  Memory& memory = memories_[added_facts_];
  if (const auto found = memory.find(term); found != memory.end()) return found->second;
  Deadline::check();
  const Term result = unfold(term);
  memory.emplace(term, result);
  return result;
}

Term Unfolder::unfold(Term term) {
  if (traits(term).is_discrete()) return unfold_index(term);
  if (is_binder(term)) return unfold_binder(term);
  if (term.kind() == TermKind::ite && traits(term.args()[0]).is_discrete())
    return unfold_choice(term);
  const Term simpler = map_args(term, std::ref(*this));
  const auto layer = layers_.definitions.find(simpler.name());
  if (simpler.kind() != TermKind::read || layer == layers_.definitions.end()) return simpler;
  if (simpler != term) return (*this)(simpler);
  return (*this)(layer->second({term.args().begin(), term.args().end()}));
}

// Inner quotients go first, since Z3 is slow to find that it cannot decide what holds one.
Term Unfolder::unfold_index(Term term) {
  if (!traits(term).has_choice) return context_.simplify(term);
  const auto ask_for_blocks = [&](Term part) {
    const bool divides = part.kind() == TermKind::floor_div || part.kind() == TermKind::modulo;
    for (const Term variable : divides ? variables_ : Terms{}) {
      if (const auto blocks = blocks_for(part, variable)) throw NeedsBlocks(*blocks);
    }
    return traits(part).has_choice;
  };
  if (term.kind() == TermKind::ite) return context_.simplify(unfold_choice(term));
  if (term.kind() == TermKind::equal && term.args()[0].kind() == TermKind::modulo &&
      term.args()[1] == 0) {
    const Term dividend = (*this)(term.args()[0].args()[0]);
    const Term divisor = term.args()[0].args()[1];
    if (context_.entails(less(-divisor, dividend) && less(dividend, divisor)))
      return context_.simplify(equal(dividend, 0));
  }
  const Term rebuilt = map_args(term, std::ref(*this));
  if (rebuilt.args().size() == 2 && rebuilt.args()[1].as_integer()) ask_for_blocks(rebuilt);
  const Term simpler = context_.simplify(rebuilt);
  visit(simpler, ask_for_blocks);
  return simpler;
}

Term Unfolder::assuming(Term fact, Term term) {
  if (term.kind() == TermKind::literal) return term;
  const Context::Scope scope(context_, fact);
  const Term outer = std::exchange(added_facts_, added_facts_ && fact);
  const Term result = (*this)(term);
  added_facts_ = outer;
  return result;
}

Term Unfolder::unfold_choice(Term term) {
  const Term condition = (*this)(term.args()[0]);
  if (condition.kind() == TermKind::literal)
    return (*this)(term.args()[condition.is_true() ? 1 : 2]);
  if (term.sort() != Sort::real && traits(term).is_discrete())
    return ite(condition, (*this)(term.args()[1]), (*this)(term.args()[2]));
  const Term then = assuming(condition, term.args()[1]);
  const Term otherwise = assuming(!condition, term.args()[2]);
  if (pads_inputs_ && otherwise == tensor::real(0)) {
    const Context::Scope scope(context_, !condition);
    if (vanishes(then)) return then;
  }
  return ite(condition, then, otherwise);
}

Term Unfolder::unfold_binder(Term term) {
  Binder binder = binder_of(term);
  for (Term& extent : binder.extents) extent = context_.simplify(extent);
  const bool is_sum = term.kind() == TermKind::sum;
  if (const auto count = binder.extents[0].as_integer();
      is_sum && count && count <= kLongestWrittenOut) {
    Terms parts = {term.sort() == Sort::real ? tensor::real(0) : Term(0)};
    for (std::int64_t k = 0; k < count; ++k)
      parts.push_back((*this)(replace(binder.body, binder.variables, {k})));
    return tensor::add(parts);
  }
  if (const auto size = is_sum ? stride_in(binder) : std::nullopt) {
    const Terms extents = {long_division(binder.extents[0], *size).first, *size};
    return (*this)(tensor::sum(extents, [&](const Terms& k) {
      return replace(binder.body, binder.variables, {k[0] * *size + k[1]});
    }));
  }
  const Context::Names names(context_);
  const Terms index = context_.fresh_indices(binder.variables.size());
  const Term in_range = within(index, binder.extents);
  const Term guard = assuming(in_range, replace(binder.guard, binder.variables, index));
  const Term body = assuming(in_range, replace(binder.body, binder.variables, index));
  if (is_sum)
    return tensor::sum(binder.extents, [&](const Terms& at) { return replace(body, index, at); });
  return tensor::maximum(binder.extents, [&](const Terms& at) {
    return tensor::GuardedCell{replace(guard, index, at), replace(body, index, at)};
  });
}

bool Unfolder::vanishes(Term term) {
  const auto is_zero = [this](Term part) { return vanishes(part); };
  if (term.kind() == TermKind::multiply) return std::ranges::any_of(term.args(), is_zero);
  if (term.kind() == TermKind::add) return std::ranges::all_of(term.args(), is_zero);
  const auto shape = layers_.input_shapes.find(term.name());
  if (term.kind() != TermKind::read || shape == layers_.input_shapes.end())
    return term == tensor::real(0);
  return context_.excludes(within({term.args().begin(), term.args().end()}, shape->second));
}

}  // namespace onnxsat::verify
