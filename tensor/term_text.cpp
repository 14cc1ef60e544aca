#include <fmt/format.h>

#include "tensor/term.h"

namespace onnxsat::tensor {
namespace {

enum Precedence : std::uint8_t { kAny, kOr, kAnd, kNot, kComparison, kSum, kProduct, kAtom };

std::string text(Term term, int least);

std::string joined(std::span<const Term> terms, std::string_view separator, int least) {
  std::string result;
  for (const Term term : terms) {
    if (!result.empty()) result += separator;
    result += text(term, least);
  }
  return result;
}

std::string sum_text(Term term) {
  std::string result;
  for (const Term arg : term.args()) {
    const std::string part = text(arg, kSum);
    if (result.empty()) {
      result = part;
    } else {
      result += part.starts_with('-') ? " - " + part.substr(1) : " + " + part;
    }
  }
  return result;
}

std::string literal_text(Term term) {
  if (const auto value = term.as_integer()) return fmt::to_string(*value);
  if (const auto value = term.as_real()) {
    const auto single = static_cast<float>(*value);
    return single == *value ? fmt::to_string(single) : fmt::to_string(*value);
  }
  return term.is_true() ? "true" : "false";
}

std::pair<std::string, Precedence> spelled(Term term) {
  const auto args = term.args();
  const auto call = [&](std::string_view name) {
    return std::pair(fmt::format("{}({})", name, joined(args, ", ", kAny)), kAtom);
  };
  switch (term.kind()) {
    case TermKind::literal:
      return {literal_text(term), kAtom};
    case TermKind::symbol:
      return {term.name(), kAtom};
    case TermKind::read:
      return {term.name() + to_string(args), kAtom};
    case TermKind::apply:
      return call(term.name());
    case TermKind::add:
      return {sum_text(term), kSum};
    case TermKind::multiply:
      if (args[0] == Term(-1) || args[0] == real(-1)) {
        return {"-" + joined(args.subspan(1), "*", kAtom), kProduct};
      }
      return {joined(args, "*", kAtom), kProduct};
    case TermKind::floor_div:
      return {joined(args, " // ", kAtom), kProduct};
    case TermKind::modulo:
      return {joined(args, " % ", kAtom), kProduct};
    case TermKind::min:
      return call("min");
    case TermKind::max:
      return call("max");
    case TermKind::broadcast:
      return call("broadcast");
    case TermKind::inverse:
      return {"1/" + text(args[0], kAtom), kProduct};
    case TermKind::to_real:
      return spelled(args[0]);
    case TermKind::ite:
      return call("if");
    case TermKind::equal:
      return {joined(args, " == ", kSum), kComparison};
    case TermKind::at_most:
      return {joined(args, " <= ", kSum), kComparison};
    case TermKind::negation:
      if (args[0].kind() == TermKind::equal)
        return {joined(args[0].args(), " != ", kSum), kComparison};
      if (args[0].kind() == TermKind::at_most)
        return {joined(args[0].args(), " > ", kSum), kComparison};
      return {"not " + text(args[0], kNot), kNot};
    case TermKind::conjunction:
      return {joined(args, " and ", kNot), kAnd};
    case TermKind::disjunction:
      return {joined(args, " or ", kAnd), kOr};
    case TermKind::sum:
      return call("sum");
    case TermKind::maximum:
      return call("maximum");
  }
  return {};
}

std::string text(Term term, int least) {
  constexpr int kLongestShown = 5000;
  if (term.size() > kLongestShown) return "...";
  const auto [result, precedence] = spelled(term);
  return precedence < least ? "(" + result + ")" : result;
}

}  // namespace

std::string to_string(Term term) { return text(term, kAny); }

std::string to_string(std::span<const Term> terms) { return "[" + joined(terms, ", ", kAny) + "]"; }

}  // namespace onnxsat::tensor
