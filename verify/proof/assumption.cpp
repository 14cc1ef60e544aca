#include "verify/proof/assumption.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "io/error.h"
#include "io/infix.h"
#include "io/wording.h"
#include "verify/proof/steering.h"
#include "verify/smt/formula.h"

namespace onnxsat::verify {
namespace {

constexpr int kDeepest = 200;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_?.").contains(letter);
}

class Parser : io::InfixParser<Term> {
 public:
  Parser(tensor::Claim& claim, std::string_view text)
      : InfixParser(kDeepest), claim_(claim), text_(text) {}

  void parse() {
    do {
      const std::size_t start = at_;
      if (accept("all") && accept("(")) {
        parse_fact();
        continue;
      }
      at_ = start;
      claim_.assumptions.push_back(as(Sort::boolean, expression()));
    } while (accept("and") || accept(","));
    skip_spaces();
    if (at_ < text_.size()) fail("expected 'and', 'or' or the end");
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw Error::in_text("--assume", text_, at_, cause);
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size()); }

  bool accept(std::string_view token) override {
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
    if (!accept("and")) return false;
    const bool leads_to_fact = accept("all") && accept("(");
    at_ = start;
    return !leads_to_fact && accept("and");
  }

  Term as(Sort sort, Term term) const {
    if (sort == Sort::boolean && term.sort() != sort) fail("expected a comparison");
    if (sort != Sort::boolean && term.sort() == Sort::boolean) fail("expected a number");
    if (sort == Sort::integer && term.sort() != sort) fail("expected a whole number");
    return term;
  }

  void parse_fact() {
    in_fact_ = true;
    const Term holds = as(Sort::boolean, expression());
    if (!subject_) fail("all() must name an input");
    if (!accept(")")) fail("expected ')'");
    claim_.facts.emplace_back(*subject_, holds);
    subject_.reset();
    in_fact_ = false;
  }

  static Sort operand_sort(std::string_view sign) {
    if (sign == "and" || sign == "or") return Sort::boolean;
    return sign == "//" || sign == "%" ? Sort::integer : Sort::real;
  }

  bool take_infix(std::string_view sign, const Term& left) override {
    if (sign == "/" || !(sign == "and" ? take_and() : accept(sign))) return false;
    as(operand_sort(sign), left);
    return true;
  }

  Term combine(std::string_view sign, Term a, Term b, std::size_t /*place*/) override {
    as(operand_sort(sign), b);
    if (sign == "and" || sign == "or") return sign == "and" ? a && b : a || b;
    if (sign == "==" || sign == "!=") return sign == "==" ? equal(a, b) : !equal(a, b);
    if (sign == "<=" || sign == ">=") return sign == "<=" ? at_most(a, b) : at_most(b, a);
    if (sign == "<" || sign == ">") return sign == "<" ? less(a, b) : less(b, a);
    if (sign == "+" || sign == "-") return sign == "+" ? a + b : a - b;
    if (sign == "*") return a * b;
    return sign == "//" ? floor_div(a, b) : modulo(a, b);
  }

  Term negate(std::string_view sign, Term value, std::size_t /*place*/) override {
    return sign == "-" ? -as(Sort::real, value) : !as(Sort::boolean, value);
  }

  void fail_as_too_deep() const override { fail("this nests too deeply"); }

  Term operand() override {
    if (accept("(")) {
      const Term inside = expression();
      if (!accept(")")) fail("expected ')'");
      return inside;
    }
    const bool is_digit = at_ < text_.size() && text_[at_] >= '0' && text_[at_] <= '9';
    return is_digit ? number() : name();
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
    for (const tensor::ValueId id : claim_.before.inputs) {
      for (const Term element : element_symbols(claim_.before[id])) {
        known.push_back(element.name());
        if (element.name().starts_with(word) && accept(element.name())) return element;
      }
    }
    fail(fmt::format("no input has a dimension named '{}'{}", word, io::did_you_mean(word, known)));
  }

  tensor::Claim& claim_;
  std::string_view text_;
  std::size_t at_ = 0;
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
