// Recursive descent from tokens to rules. A statement ends where its expression does, so lines may
// break anywhere except before a '(', a '[' or a '-' that continues one.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "io/infix.h"
#include "io/wording.h"
#include "rules/language/lexer.h"
#include "rules/language/migration.h"
#include "rules/language/rule.h"

namespace onnxsat::rules {
namespace {

using Kind = Expr::Kind;

constexpr int kFormatVersion = 2;
constexpr int kDeepestNesting = 200;
constexpr int kLargestRank = 6;
constexpr int kLargestArity = 8;
constexpr int kMostRepeats = 64;

const std::vector<std::string> kClauses = {"for",    "scope", "tested", "fast_math",
                                           "match",  "let",   "where",  "safe",
                                           "prefer", "build", "rule",   "group"};

int height_of(const Expr& expr) {
  int below = 0;
  for (const auto* parts : {&expr.args, &expr.attributes, &expr.shape}) {
    for (const Expr& part : *parts) below = std::max(below, height_of(part));
  }
  return below + 1;
}

std::string stem_of(const std::string& file) {
  const std::string name = file.substr(file.find_last_of('/') + 1);
  return name.substr(0, name.find_last_of('.'));
}

class Parser : io::InfixParser<Expr> {
 public:
  explicit Parser(std::shared_ptr<const Source> source)
      : InfixParser(kDeepestNesting), source_(std::move(source)), tokens_(tokenize(*source_)) {}

  std::vector<Rule> file() {
    if (accept("version")) version_ = version();
    safe_is_name_ = version_ != kFormatVersion && binds_name(tokens_, "safe");
    std::vector<Rule> rules;
    std::string group = stem_of(source_->file);
    while (peek().kind != Token::Kind::end) {
      if (accept("group")) {
        group = name("the group's name");
        continue;
      }
      Rule parsed = rule(group);
      if (version_ != kFormatVersion) migrate_from_version_1(parsed);
      if (std::ranges::contains(rules, parsed.name, &Rule::name)) {
        throw parsed.error_at(
            parsed.begin, fmt::format("there is already a rule '{}'", io::printable(parsed.name)));
      }
      rules.push_back(std::move(parsed));
    }
    return rules;
  }

 private:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool sees(std::string_view spelling, std::size_t ahead = 0) const {
    return peek(ahead).kind != Token::Kind::text && peek(ahead).spelling == spelling;
  }
  [[nodiscard]] bool at_clause() const {
    const bool keyword =
        peek().kind == Token::Kind::name && std::ranges::contains(kClauses, peek().spelling);
    return peek().kind == Token::Kind::end || (keyword && !(safe_is_name_ && sees("safe")));
  }
  bool accept(std::string_view spelling) override {
    if (!sees(spelling)) return false;
    ++at_;
    return true;
  }
  bool accept_on_this_line(std::string_view spelling) {
    return !peek().starts_line && accept(spelling);
  }

  [[noreturn]] void fail(std::size_t offset, std::string_view cause) const {
    throw Error::in_text(source_->file, source_->text, offset, cause);
  }
  [[noreturn]] void expected(std::string_view what, const std::string& hint = "") const {
    const std::string found = peek().kind == Token::Kind::end
                                  ? "the end of the file"
                                  : "'" + io::printable(peek().spelling) + "'";
    fail(peek().offset, fmt::format("expected {}, not {}{}", what, found, hint));
  }
  void expect(std::string_view spelling) {
    if (!accept(spelling)) expected(fmt::format("'{}'", spelling));
  }
  std::string name(std::string_view what) {
    if (peek().kind != Token::Kind::name) expected(what);
    return std::string(tokens_[at_++].spelling);
  }
  int bounded_number(int least, int greatest) {
    const Expr given =
        peek().kind == Token::Kind::number ? number() : Expr{.offset = peek().offset};
    if (given.kind != Kind::integer || given.integer < least || given.integer > greatest) {
      fail(given.offset, fmt::format("expected a whole number from {} to {}", least, greatest));
    }
    return static_cast<int>(given.integer);
  }

  int version() {
    const std::size_t offset = peek().offset;
    const int given = bounded_number(1, INT16_MAX);
    if (given <= kFormatVersion) return given;
    fail(offset, fmt::format("this file is of version {}; this onnxsat reads up to {}", given,
                             kFormatVersion));
  }

  Rule rule(const std::string& group) {
    Rule result{
        .group = group, .description = peek().comment, .source = source_, .begin = peek().offset};
    if (!accept("rule")) expected("'rule'", io::did_you_mean(peek().spelling, kClauses));
    result.name = name("the rule's name");
    while (peek().kind != Token::Kind::end && !sees("rule") && !sees("group")) clause(result);
    const Token& last = tokens_[at_ - 1];
    result.end = last.offset + last.spelling.size() + (last.kind == Token::Kind::text ? 2 : 0);
    if (result.match.empty() || result.build.empty()) {
      fail(result.begin,
           fmt::format("this rule has no '{}'", result.match.empty() ? "match" : "build"));
    }
    return result;
  }

  void clause(Rule& rule) {
    if (!at_clause())
      expected("a clause such as 'match'", io::did_you_mean(peek().spelling, kClauses));
    if (sees("safe") && version_ == 1) fail(peek().offset, "'safe' needs 'version 2'");
    const std::string keyword = name("a clause");
    if (keyword == "for") {
      rule.choices.push_back(operator_choice());
    } else if (keyword == "scope") {
      scope(rule.scope);
    } else if (keyword == "fast_math") {
      rule.fast_math = true;
    } else if (keyword == "tested") {
      if (peek().kind != Token::Kind::text || peek().spelling.empty())
        expected("the reason, in quotes");
      rule.tested = tokens_[at_++].spelling;
    } else if (keyword == "where" || keyword == "prefer") {
      statements(keyword == "where" ? rule.where : rule.prefer, false);
    } else if (keyword == "safe") {
      statements(rule.safe, false);
    } else if (keyword == "let") {
      statements(rule.let, true);
    } else {
      statements(keyword == "match" ? rule.match : rule.build, true, keyword == "build");
    }
  }

  OperatorChoice operator_choice() {
    OperatorChoice choice{name("a name for the operator")};
    expect("in");
    do {
      const std::size_t offset = peek().offset;
      const std::string wanted = name("an operator or a class of them");
      const std::size_t before = choice.members.size();
      std::vector<std::string> known;
      for (const tensor::Operator& entry : tensor::operators()) {
        if (entry.in_class("ForProofs")) continue;
        if (entry.name == wanted || entry.in_class(wanted)) choice.members.push_back(&entry);
        known.append_range(entry.classes);
        known.push_back(entry.name);
      }
      if (choice.members.size() > before) continue;
      fail(offset, fmt::format("'{}' is no modelled operator and no class{}", io::printable(wanted),
                               io::did_you_mean(wanted, known)));
    } while (accept(","));
    return choice;
  }

  void scope(Scope& scope) {
    do {
      if (accept("any")) {
        expect("type");
        scope.any_type = true;
      } else if (accept("rank")) {
        expect("<=");
        scope.rank = bounded_number(0, kLargestRank);
      } else if (accept("arity")) {
        expect("<=");
        scope.arity = bounded_number(2, kLargestArity);
      } else {
        expected("'rank <= N', 'arity <= N' or 'any type'");
      }
    } while (accept(","));
  }

  // `each j:` reaches as far as commas join the statements.
  void statements(std::vector<Statement>& list, bool assignments, bool may_repeat = false) {
    do {
      std::string each;
      int repeats = 0;
      do {
        if (accept("each")) {
          each = name("a name for the members, such as j");
          repeats = may_repeat && accept("<") ? bounded_number(1, kMostRepeats) : 0;
          expect(":");
        }
        list.push_back(statement(each, assignments));
        list.back().repeats = repeats;
      } while (accept(","));
    } while (!at_clause());
  }

  Statement statement(const std::string& each, bool assignment) {
    if (at_clause()) expected(assignment ? "'name = ...'" : "a condition");
    const bool lone_word = peek().starts_line && peek().kind == Token::Kind::name &&
                           peek(1).kind == Token::Kind::name && !sees("not") && !sees("and", 1) &&
                           !sees("or", 1) && !sees("safe");
    const std::string hint = lone_word ? io::did_you_mean(peek().spelling, kClauses) : "";
    if (!hint.empty()) expected("a clause or a statement", hint);
    Statement result{each};
    if (assignment) {
      result.target = annotated(operand());
      expect("=");
    }
    result.value = expression();
    if (!assignment && sees("=")) fail(peek().offset, "write '==' to compare");
    return result;
  }

  Expr annotated(Expr tensor) {
    if (!accept(":")) return tensor;
    if (!sees("[")) expected("a shape such as [M, K]");
    tensor.shape.push_back(primary());
    return tensor;
  }

  void fail_as_too_deep() const override { fail(offset(), "this expression is nested too deeply"); }
  [[nodiscard]] std::size_t offset() const override { return peek().offset; }

  // Chains count too, since the tree's height is what later readers recurse on.
  [[nodiscard]] Expr unless_too_high(Expr expr) const {
    if (height_of(expr) > kDeepestNesting) fail_as_too_deep();
    return expr;
  }

  bool take_infix(std::string_view sign, const Expr& /*left*/) override {
    return sign == "-" ? accept_on_this_line(sign) : accept(sign);
  }

  Expr combine(std::string_view sign, Expr left, Expr right, std::size_t place) override {
    Expr combined{Kind::call, std::string(sign), {}, place};
    combined.args.push_back(std::move(left));
    combined.args.push_back(std::move(right));
    return unless_too_high(std::move(combined));
  }

  Expr negate(std::string_view sign, Expr value, std::size_t place) override {
    if (sign == "-") return combine(sign, {Kind::integer}, std::move(value), place);
    return {Kind::call, "not", {std::move(value)}, place};
  }

  Expr operand() override {
    Expr result = primary();
    while (accept_on_this_line("[")) {
      Expr indexed{Kind::index, "", {}, result.offset};
      indexed.args.push_back(std::move(result));
      if (accept("*")) {
        indexed.args.push_back({Kind::star});
      } else {
        indexed.args.push_back(sees(":") ? Expr{Kind::integer} : expression());
      }
      if (accept(":")) {
        indexed.kind = Kind::range;
        if (!sees("]")) indexed.args.push_back(expression());
      }
      expect("]");
      result = unless_too_high(std::move(indexed));
    }
    return result;
  }

  Expr number() {
    const Token& token = tokens_[at_++];
    const bool whole = token.spelling.find_first_of(".eE") == std::string_view::npos;
    Expr result{whole ? Kind::integer : Kind::real, "", {}, token.offset};
    const char* begin = std::to_address(token.spelling.begin());
    const char* end = std::to_address(token.spelling.end());
    const auto read = whole ? std::from_chars(begin, end, result.integer)
                            : std::from_chars(begin, end, result.real);
    if (read.ec != std::errc() || read.ptr != end)
      fail(token.offset, "this is not a number that fits in 64 bits");
    return result;
  }

  Expr primary() {
    const Token& token = peek();
    if (token.kind == Token::Kind::number) return number();
    if (token.kind == Token::Kind::text)
      return {Kind::text, std::string(tokens_[at_++].spelling), {}, token.offset};
    if (accept("[")) return {Kind::list, "", items("]"), token.offset};
    if (accept("(")) {
      Expr inner = expression();
      expect(")");
      return inner;
    }
    if (at_clause()) expected("an expression");
    Expr result{Kind::name, name("an expression"), {}, token.offset};
    const bool capital = result.name[0] >= 'A' && result.name[0] <= 'Z';
    if (capital && at_attributes()) {
      result.attributes = attributes();
      if (!sees("(")) expected("the operands, in parentheses");
    } else if (peek().starts_line || !sees("(")) {
      return result;
    }
    expect("(");
    result.kind = capital ? Kind::node : Kind::call;
    result.args = items(")");
    return result;
  }

  // Tells `Gemm<alpha=...` and `Conv<a...` from `M < N`.
  [[nodiscard]] bool at_attributes() const {
    if (!sees("<") || peek(1).kind != Token::Kind::name) return false;
    return sees("=", 2) || sees("...", 2) || (sees("[", 2) && sees("...", 5));
  }

  std::vector<Expr> attributes() {
    expect("<");
    std::vector<Expr> list;
    do {
      const std::size_t start = peek().offset;
      if (sees("=", 1)) {
        std::string attribute = name("an attribute's name");
        expect("=");
        list.push_back(
            {Kind::attribute, std::move(attribute), {expression(io::Binding::sum)}, start});
      } else {
        list.push_back({Kind::spread, "", {operand()}, start});
        expect("...");
      }
    } while (accept(","));
    expect(">");
    return list;
  }

  std::vector<Expr> items(std::string_view closing) {
    std::vector<Expr> list;
    while (!accept(closing)) {
      if (!list.empty() && !accept(",")) expected(fmt::format("',' or '{}'", closing));
      const std::size_t start = peek().offset;
      Expr item = annotated(expression());
      list.push_back(accept("...") ? Expr{Kind::spread, "", {std::move(item)}, start}
                                   : std::move(item));
    }
    return list;
  }

  std::shared_ptr<const Source> source_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  // 0 if the file does not say.
  int version_ = 0;
  bool safe_is_name_ = false;
};

}  // namespace

std::vector<Rule> parse_syntax(std::string text, const std::string& file) {
  return Parser(std::make_shared<const Source>(file, std::move(text))).file();
}

}  // namespace onnxsat::rules
