#include "verify/proof/wrapping.h"

#include <algorithm>

namespace onnxsat::verify {
namespace {

using tensor::ElementType;

Term wrap_call(Term number, ElementType type) {
  return tensor::apply("to_" + to_string(type), Sort::integer, {number});
}

// Sums and products wrap alike whether or not their operands did, so equal polynomials stay equal.
Term without_inner_wraps(Term number, ElementType type) {
  const auto inner = [&](Term part) { return without_inner_wraps(part, type); };
  const auto args = number.args();
  switch (number.kind()) {
    case TermKind::apply:
      return args.size() == 1 && args[0].sort() == Sort::integer &&
                     number == wrap_call(args[0], type)
                 ? inner(args[0])
                 : number;
    case TermKind::add:
    case TermKind::multiply:
      return map_args(number, inner);
    case TermKind::ite:
      return ite(args[0], inner(args[1]), inner(args[2]));
    case TermKind::sum:
      return with_args(number, {inner(args[0]), args[1], args[2]});
    default:
      return number;
  }
}

bool plainly_fits(Term number, ElementType type, const ElementTypes& tensors) {
  const auto inner = [&](Term part) { return plainly_fits(part, type, tensors); };
  if (type == ElementType::int64 && traits(number).tensors.empty()) return true;
  switch (number.kind()) {
    case TermKind::read:
      return tensors.contains(number.name()) && fits_in(tensors.at(number.name()), type);
    case TermKind::apply:
      return is_call(number, "to_" + to_string(type));
    case TermKind::min:
    case TermKind::max:
      return std::ranges::all_of(number.args(), inner);
    case TermKind::ite:
      return std::ranges::all_of(number.args().subspan(1), inner);
    case TermKind::maximum:
      return inner(number.args()[0]);
    default:
      return number.as_integer() && evaluate(wrap_call(number, type)) == evaluate(number);
  }
}

}  // namespace

bool may_wrap(const tensor::Op& op, ElementType result) {
  const tensor::Traits& known = traits_of(op);
  return is_integer(result) && (known.rounds() || known.effect == tensor::Effect::selects);
}

Term wrapped(Term number, ElementType type, const ElementTypes& tensors) {
  if (plainly_fits(number, type, tensors)) return number;
  const Term whole = without_inner_wraps(number, type);
  return plainly_fits(whole, type, tensors) ? whole : wrap_call(whole, type);
}

Term fits(Term number, ElementType type) { return equal(wrap_call(number, type), number); }

}  // namespace onnxsat::verify
