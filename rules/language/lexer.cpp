#include "rules/language/lexer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onnxsat::rules {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Bytes beyond ASCII are letters, so names may be in any script.
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         (c & 0x80) != 0;
}

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), text_(source.text) {}

  std::vector<Token> run() {
    std::vector<Token> tokens;
    do {
      skip_space();
      Token token = next();
      token.starts_line = std::exchange(starts_line_, false);
      token.comment = std::exchange(comment_, "");
      tokens.push_back(std::move(token));
    } while (tokens.back().kind != Token::Kind::end);
    return tokens;
  }

 private:
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }

  void skip_space() {
    bool blank_line = false;
    for (; at_ < text_.size(); ++at_) {
      if (peek() == '#') {
        read_comment();
        blank_line = false;
      } else if (peek() == '\n') {
        if (std::exchange(blank_line, true)) comment_.clear();
        starts_line_ = true;
      } else if (peek() != ' ' && peek() != '\t' && peek() != '\r') {
        return;
      }
    }
  }

  // Stops on the comment's last character.
  void read_comment() {
    const std::size_t end = std::min(text_.find_first_of("\r\n", at_), text_.size());
    const std::size_t start = std::min(text_.find_first_not_of("# \t", at_), end);
    if (starts_line_)
      comment_.append(comment_.empty() ? "" : " ").append(text_, start, end - start);
    at_ = end - 1;
  }

  Token next() {
    const std::size_t start = at_;
    const auto token = [&](Token::Kind kind) {
      return Token{kind, text_.substr(start, at_ - start), start};
    };
    if (at_ == text_.size()) return token(Token::Kind::end);
    if (is_letter(peek())) {
      while (is_letter(peek()) || is_digit(peek()) || (peek() == '.' && is_letter(peek(1)))) ++at_;
      return token(Token::Kind::name);
    }
    if (is_digit(peek())) {
      skip_number();
      return token(Token::Kind::number);
    }
    if (peek() == '"') return quoted();
    constexpr std::array<std::string_view, 20> kSigns = {"...", "==", "!=", "<=", ">=", "//", "<",
                                                         ">",   "=",  "(",  ")",  "[",  "]",  ",",
                                                         ":",   "+",  "-",  "*",  "/",  "%"};
    for (const std::string_view sign : kSigns) {
      if (!text_.substr(at_).starts_with(sign)) continue;
      at_ += sign.size();
      return token(Token::Kind::sign);
    }
    const bool logical = peek() == '&' || peek() == '|' || peek() == '!';
    fail(logical ? "write 'and', 'or' or 'not'" : "this character has no meaning in a rule");
  }

  void skip_number() {
    while (is_digit(peek()) || (peek() == '.' && peek(1) != '.' && text_[at_ - 1] != '.')) ++at_;
    const std::size_t sign = peek(1) == '-' || peek(1) == '+' ? 1 : 0;
    if ((peek() != 'e' && peek() != 'E') || !is_digit(peek(1 + sign))) return;
    for (at_ += 1 + sign; is_digit(peek());) ++at_;
  }

  Token quoted() {
    const std::size_t start = at_;
    const std::size_t end = text_.find_first_of("\"\n", start + 1);
    if (end == std::string_view::npos || text_[end] != '"') fail("this text has no closing quote");
    at_ = end + 1;
    return {Token::Kind::text, text_.substr(start + 1, end - start - 1), start};
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error::in_text(source_.file, text_, at_, cause);
  }

  const Source& source_;
  std::string_view text_;
  std::size_t at_ = 0;
  bool starts_line_ = true;
  std::string comment_;
};

}  // namespace

std::vector<Token> tokenize(const Source& source) { return Lexer(source).run(); }

}  // namespace onnxsat::rules
