#include "verify/proof/assumption.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "io/error.h"
#include "io/wording.h"
#include "verify/smt/formula.h"

namespace onnxsat::verify {
namespace {

constexpr int kDeepest = 100;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_?.").contains(letter);
}

class Parser {
 public:
  Parser(tensor::Claim& claim, std::string_view text) : claim_(claim), text_(text) {}

  void parse() {
    do {
      const std::size_t start = at_;
      if (take("all") && take("(")) {
        parse_fact();
        continue;
      }
      at_ = start;
      claim_.assumptions.push_back(as(Sort::boolean, disjunction()));
    } while (take("and") || take(","));
    skip_spaces();
    if (at_ < text_.size()) fail("expected 'and', 'or' or the end");
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw Error::in_text("--assume", text_, at_, cause);
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size()); }

  bool take(std::string_view token) {
    skip_spaces();
    const std::size_t end = at_ + token.size();
    if (!text_.substr(at_).starts_with(token)) return false;
    if (is_name_letter(token.back()) && end < text_.size() && is_name_letter(text_[end]))
      return false;
    at_ = end;
    return true;
  }

  // An "and" that does not lead to a fact about elements.
  bool take_and() {
    const std::size_t start = at_;
    if (!take("and")) return false;
    const bool leads_to_fact = take("all") && take("(");
    at_ = start;
    return !leads_to_fact && take("and");
  }

  [[nodiscard]] Term as(Sort sort, Term term) const {
    if (sort == Sort::boolean && term.sort() != sort) fail("expected a comparison");
    if (sort != Sort::boolean && term.sort() == Sort::boolean) fail("expected a number");
    if (sort == Sort::integer && term.sort() != sort) fail("expected a whole number");
    return term;
  }

  void parse_fact() {
    in_fact_ = true;
    const Term holds = as(Sort::boolean, disjunction());
    if (!subject_) fail("all() must name an input");
    if (!take(")")) fail("expected ')'");
    claim_.facts.emplace_back(*subject_, holds);
    subject_.reset();
    in_fact_ = false;
  }

  Term disjunction() {
    Term left = conjunction();
    while (take("or")) left = as(Sort::boolean, left) || as(Sort::boolean, conjunction());
    return left;
  }

  Term conjunction() {
    Term left = comparison();
    while (take_and()) left = as(Sort::boolean, left) && as(Sort::boolean, comparison());
    return left;
  }

  Term comparison() {
    const Term left = sum();
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "<", ">"}) {
      if (!take(sign)) continue;
      const Term a = as(Sort::real, left);
      const Term b = as(Sort::real, sum());
      if (sign == "==" || sign == "!=") return sign == "==" ? equal(a, b) : !equal(a, b);
      if (sign == "<=" || sign == ">=") return sign == "<=" ? at_most(a, b) : at_most(b, a);
      return sign == "<" ? less(a, b) : less(b, a);
    }
    return left;
  }

  Term sum() {
    for (Term left = product();;) {
      const int sign = take("+") ? 1 : -static_cast<int>(take("-"));
      if (sign == 0) return left;
      left = as(Sort::real, left) + sign * as(Sort::real, product());
    }
  }

  Term product() {
    for (Term left = factor();;) {
      if (take("*")) {
        left = as(Sort::real, left) * as(Sort::real, factor());
      } else if (take("//")) {
        left = floor_div(as(Sort::integer, left), as(Sort::integer, factor()));
      } else if (take("%")) {
        left = modulo(as(Sort::integer, left), as(Sort::integer, factor()));
      } else {
        return left;
      }
    }
  }

  Term factor() {
    if (++depth_ > kDeepest) fail("this nests too deeply");
    Term result;
    if (take("-")) {
      result = -as(Sort::real, factor());
    } else if (take("not")) {
      result = !as(Sort::boolean, comparison());
    } else if (take("(")) {
      result = disjunction();
      if (!take(")")) fail("expected ')'");
    } else {
      result = at_ < text_.size() && std::isdigit(static_cast<unsigned char>(text_[at_])) != 0
                   ? number()
                   : name();
    }
    --depth_;
    return result;
  }

  Term number() {
    const std::string_view rest = text_.substr(at_);
    std::int64_t whole = 0;
    double value = 0;
    const auto as_whole = std::from_chars(rest.begin(), rest.end(), whole);
    const auto as_real = std::from_chars(rest.begin(), rest.end(), value);
    const bool is_whole = as_whole.ptr == as_real.ptr;
    if ((is_whole ? as_whole.ec : as_real.ec) != std::errc()) fail("this number is too large");
    at_ += as_real.ptr - rest.begin();
    return is_whole ? Term(whole) : tensor::real(value);
  }

  Term name() {
    const std::string_view rest = text_.substr(at_);
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_name_letter));
    if (word.empty()) fail("expected a dimension or a number");
    std::vector<std::string> known;
    for (std::size_t i = 0; i < claim_.before.inputs.size(); ++i) {
      const tensor::Value& input = claim_.before[claim_.before.inputs[i]];
      if (in_fact_) known.push_back(input.name);
      if (in_fact_ && input.name == word) {
        if (subject_.value_or(i) != i) fail("all() may name only one input");
        at_ += word.size();
        subject_ = i;
        return tensor::any_element(sort_of(input.type.element));
      }
      for (const Term size : input.type.shape.value_or(Terms{})) {
        if (size.kind() != TermKind::symbol) continue;
        known.push_back(size.name());
        if (size.name() != word) continue;
        at_ += word.size();
        return size;
      }
    }
    fail(fmt::format("no input has a dimension named '{}'{}", word, io::did_you_mean(word, known)));
  }

  tensor::Claim& claim_;
  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0;
  bool in_fact_ = false;
  std::optional<std::size_t> subject_;
};

}  // namespace

void add_assumption(tensor::Claim& claim, std::string_view text) { Parser(claim, text).parse(); }

std::string to_string(const tensor::Claim& claim, const tensor::ElementFact& fact) {
  const tensor::Value& input = claim.before[claim.before.inputs[fact.input]];
  const Sort sort = sort_of(input.type.element);
  const Term named =
      replace(fact.holds, {tensor::any_element(sort)}, {tensor::variable(input.name, sort)});
  return fmt::format("all({})", io::printable(to_string(named)));
}

}  // namespace onnxsat::verify
