#include "egraph/language.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>

namespace onnxsat::egraph {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kWordEnds = " \t\r\n()";

// Reads one s-expression into a pattern, keeping the open lists on a stack of its own.
class Parser {
 public:
  enum class NewVariables : std::uint8_t { kAllowed, kRefused };

  // `variables` are declared first, whether or not the text uses them.
  Parser(Language& language, std::string_view text, NewVariables new_variables,
         const std::vector<std::string_view>& variables = {})
      : language_(language), text_(text), new_variables_(new_variables) {
    for (const std::string_view name : variables) {
      declare(name);
    }
  }

  // The root comes last, unless it is a variable that was declared beforehand.
  Place parse() {
    while (true) {
      const std::optional<Place> place = read_item();
      if (place && !open_.empty()) {
        open_.back().children.push_back(*place);
      } else if (place) {
        if (!next_token().empty()) {
          fail("expected the end of the text");
        }
        return *place;
      }
    }
  }

  Pattern& pattern() { return pattern_; }
  [[nodiscard]] const std::vector<std::string_view>& variables() const { return variables_; }

 private:
  struct OpenList {
    Op op;
    std::vector<Place> children;
  };

  // Gives nothing when it has only opened a list.
  std::optional<Place> read_item() {
    const std::string_view token = next_token();
    if (token.empty() || (token == ")" && open_.empty())) {
      fail(open_.empty() ? "expected a term" : "expected ')'");
    }
    if (token == "(") {
      const std::string_view head = next_token();
      if (head.empty() || head == "(" || head == ")" || head.starts_with('?') || integer(head)) {
        fail("expected an operator");
      }
      open_.push_back({language_.op(head), {}});
      return std::nullopt;
    }
    if (token == ")") {
      OpenList list = std::move(open_.back());
      open_.pop_back();
      return pattern_.node(list.op, std::move(list.children), 0);
    }
    if (token.starts_with('?')) {
      return variable(token);
    }
    if (const std::optional<std::int32_t> value = integer(token)) {
      return pattern_.node(Language::kInteger, {}, static_cast<Payload>(*value));
    }
    return pattern_.node(language_.op(token), {}, 0);
  }

  // Empty at the end of the text.
  std::string_view next_token() {
    start_ = std::min(text_.find_first_not_of(kSpaces, end_), text_.size());
    end_ = std::min(text_.find_first_of(kWordEnds, start_), text_.size());
    if (end_ == start_ && end_ < text_.size()) {
      ++end_;
    }
    return text_.substr(start_, end_ - start_);
  }

  [[nodiscard]] std::optional<std::int32_t> integer(std::string_view token) const {
    std::int32_t value = 0;
    const char* last = token.data() + token.size();
    const auto [end, error] = std::from_chars(token.data(), last, value);
    if (end != last) {
      return std::nullopt;
    }
    if (error != std::errc()) {
      fail("the integer does not fit in 32 bits");
    }
    return value;
  }

  Place variable(std::string_view name) {
    if (const auto found = places_.find(name); found != places_.end()) {
      return found->second;
    }
    if (new_variables_ == NewVariables::kRefused) {
      fail("'" + std::string(name) + "' is not bound");
    }
    return declare(name);
  }

  Place declare(std::string_view name) {
    variables_.push_back(name);
    return places_[name] = pattern_.variable();
  }

  [[noreturn]] void fail(const std::string& cause) const {
    constexpr std::size_t kContext = 40;
    const std::string_view near = text_.substr(start_ - std::min(start_, kContext), 2 * kContext);
    throw std::invalid_argument("at byte " + std::to_string(start_ + 1) + ", near '" +
                                std::string(near) + "': " + cause);
  }

  Language& language_;
  std::string_view text_;
  NewVariables new_variables_;
  std::size_t start_ = 0;  // These two bound the last token.
  std::size_t end_ = 0;
  Pattern pattern_;
  std::vector<OpenList> open_;
  std::vector<std::string_view> variables_;
  std::map<std::string_view, Place> places_;
};

// The pattern whose last place is its variable number `variable`.
Pattern lone_variable(std::uint32_t variable) {
  Pattern pattern;
  for (std::uint32_t i = 0; i <= variable; ++i) {
    pattern.variable();
  }
  return pattern;
}

}  // namespace

Op Language::op(std::string_view name) {
  const auto [entry, is_new] = ops_.try_emplace(std::string(name), names_.size());
  if (is_new) {
    names_.emplace_back(name);
  }
  return entry->second;
}

ClassId Language::add(EGraph& graph, std::string_view term) {
  Parser parser(*this, term, Parser::NewVariables::kRefused);
  parser.parse();
  std::vector<ClassId> added;
  std::vector<ClassId> children;
  for (const Pattern::Entry& entry : parser.pattern().entries()) {
    children.clear();
    for (const Place child : entry.children) {
      children.push_back(added[index(child)]);
    }
    const Added node = graph.add(entry.op.value_or(0), entry.payload.value_or(0), children);
    added.push_back(first_class(node.node));
  }
  return added.back();
}

Pattern Language::pattern(std::string_view text) {
  Parser parser(*this, text, Parser::NewVariables::kAllowed);
  parser.parse();
  return std::move(parser.pattern());
}

std::unique_ptr<Rewrite> Language::rewrite(std::string name, std::string_view left,
                                           std::string_view right, RewriteOptions options) {
  Parser from(*this, left, Parser::NewVariables::kAllowed);
  from.parse();
  Parser to(*this, right, Parser::NewVariables::kRefused, from.variables());
  const std::uint32_t root = index(to.parse());
  const Pattern result = root < from.variables().size() ? lone_variable(root) : to.pattern();
  return make_rewrite(std::move(name), from.pattern(), result, std::move(options));
}

std::string Language::print(const TreeExtractor& extractor, ClassId eclass) const {
  std::string text;
  std::vector<std::optional<ClassId>> pending{eclass};  // None closes a list.
  while (!pending.empty()) {
    const std::optional<ClassId> next = pending.back();
    pending.pop_back();
    if (!next) {
      text += ')';
      continue;
    }
    const Node node = extractor.graph().node(extractor.best(*next));
    text += text.empty() ? "" : " ";
    if (!node.children.empty()) {
      text += '(';
      pending.emplace_back();
      pending.insert(pending.end(), node.children.rbegin(), node.children.rend());
    }
    const auto value = static_cast<std::int32_t>(node.payload);
    text += node.op == kInteger ? std::to_string(value) : name(node.op);
  }
  return text;
}

}  // namespace onnxsat::egraph
