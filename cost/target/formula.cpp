#include "cost/target/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "cost/target/work.h"
#include "io/error.h"
#include "io/infix.h"
#include "io/wording.h"

namespace onnxsat::cost {
namespace {

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();
// These bound the recursion of parsing and of evaluating.
constexpr int kMostNesting = 64;
constexpr std::size_t kMostNodes = 2000;

double truth(bool value) { return value ? 1 : 0; }
bool is_true(double value) { return value != 0 && !std::isnan(value); }

double text_value(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return static_cast<double>(hash >> 12);
}

struct Fact {
  std::string_view name;
  double Facts::* member;
  bool of_kernel;
};

constexpr std::array kFacts = {
    Fact{"opset", &Facts::opset, false},
    Fact{"threads", &Facts::threads, false},
    Fact{"model_bytes", &Facts::model_bytes, false},
    Fact{"operands", &Facts::operands, true},
    Fact{"steps", &Facts::steps, true},
    Fact{"run", &Facts::run, true},
    Fact{"read", &Facts::read, true},
    Fact{"weights", &Facts::weights, true},
};

struct Function {
  std::string_view name;
  std::size_t arity;
  double (*apply)(double, double);
};

constexpr std::array kFunctions = {
    Function{"or", 2, [](double a, double b) { return truth(is_true(a) || is_true(b)); }},
    Function{"and", 2, [](double a, double b) { return truth(is_true(a) && is_true(b)); }},
    Function{"==", 2, [](double a, double b) { return truth(a == b); }},
    Function{"!=", 2, [](double a, double b) { return truth(a != b); }},
    Function{"<", 2, [](double a, double b) { return truth(a < b); }},
    Function{"<=", 2, [](double a, double b) { return truth(a <= b); }},
    Function{">", 2, [](double a, double b) { return truth(a > b); }},
    Function{">=", 2, [](double a, double b) { return truth(a >= b); }},
    Function{"+", 2, [](double a, double b) { return a + b; }},
    Function{"-", 2, [](double a, double b) { return a - b; }},
    Function{"*", 2, [](double a, double b) { return a * b; }},
    Function{"/", 2, [](double a, double b) { return a / b; }},
    Function{"%", 2, [](double a, double b) { return std::fmod(a, b); }},
    Function{"not", 1, [](double a, double) { return truth(!is_true(a)); }},
    Function{"abs", 1, [](double a, double) { return std::abs(a); }},
    Function{"ceil", 1, [](double a, double) { return std::ceil(a); }},
    Function{"log2", 1, [](double a, double) { return std::log2(a); }},
    Function{"min", 2, [](double a, double b) { return std::fmin(a, b); }},
    Function{"max", 2, [](double a, double b) { return std::fmax(a, b); }},
    Function{"round_up", 2, [](double a, double b) { return std::ceil(a / b) * b; }},
    Function{"default", 2, [](double a, double b) { return std::isnan(a) ? b : a; }},
};

// What a property is asked of: one tensor, and maybe another or an axis.
struct Query {
  const SizedTensor& tensor;
  const tensor::Op* op;
  const SizedTensor* other;
  double axis;
};

double rank_of(const Query& query) { return static_cast<double>(query.tensor.sizes.size()); }

// The product of the sizes from `first` to `last` axes after the query's, where there are any.
double product_near(const Query& query, double first, double last) {
  const double axis = query.axis < 0 ? query.axis + rank_of(query) : query.axis;
  double product = 1;
  for (std::size_t index = 0; index < query.tensor.sizes.size(); ++index) {
    const double distance = static_cast<double>(index) - axis;
    if (distance >= first && distance <= last) {
      product *= static_cast<double>(query.tensor.sizes[index]);
    }
  }
  return product;
}

double is_static(const Query& query) {
  const auto& shape = query.tensor.type->shape;
  return truth(shape && tensor::to_integers(*shape));
}

double same_shape(const Query& query) {
  const auto& shape = query.tensor.type->shape;
  return truth(query.other != nullptr && shape && shape == query.other->type->shape);
}

double is_multiple_of(const Query& query) {
  if (query.other == nullptr) return 0;
  const auto& large = query.tensor.type->shape;
  const auto& small = query.other->type->shape;
  if (!large || !small || large->size() != small->size()) return 0;
  for (std::size_t axis = 0; axis < large->size(); ++axis) {
    const std::int64_t factor =
        query.tensor.sizes[axis] / std::max<std::int64_t>(query.other->sizes[axis], 1);
    if ((*large)[axis] != factor * (*small)[axis]) return 0;
  }
  return 1;
}

struct Property {
  std::string_view name;
  enum Second : std::uint8_t { nothing, axis, tensor } second;
  double (*of)(const Query&);
};

constexpr std::array kProperties = {
    Property{"dimension", Property::axis, [](const Query& q) { return product_near(q, 0, 0); }},
    Property{"inner", Property::axis, [](const Query& q) { return product_near(q, 1, INFINITY); }},
    Property{"outer", Property::axis,
             [](const Query& q) { return product_near(q, -INFINITY, -1); }},
    Property{"size", Property::nothing, [](const Query& q) { return q.tensor.count; }},
    Property{"bytes", Property::nothing, [](const Query& q) { return q.tensor.bytes; }},
    Property{"rank", Property::nothing, rank_of},
    Property{"constant", Property::nothing,
             [](const Query& q) { return truth(q.tensor.constant); }},
    Property{"value", Property::nothing,
             [](const Query& q) { return q.tensor.uniform.value_or(kAbsent); }},
    Property{"type", Property::nothing,
             [](const Query& q) { return text_value(to_string(q.tensor.type->element)); }},
    Property{"static", Property::nothing, is_static},
    Property{"may_be_empty", Property::nothing,
             [](const Query& q) -> double {
               const auto& shape = q.tensor.type->shape;
               return !shape || (!shape->empty() && shape->front().bounds().least < 1);
             }},
    Property{"same_shape", Property::tensor, same_shape},
    Property{"multiple_of", Property::tensor, is_multiple_of},
    Property{
        "moved_axes", Property::nothing,
        [](const Query& q) { return q.op != nullptr ? moved_axes(*q.op, q.tensor) : kAbsent; }},
};

double attribute_value(const tensor::AttributeValue& value, double index,
                       const Workload& workload) {
  if (const auto* text = std::get_if<std::string>(&value)) return text_value(*text);
  const auto* term = std::get_if<tensor::Term>(&value);
  if (const auto* terms = std::get_if<tensor::Terms>(&value)) {
    const auto length = static_cast<double>(terms->size());
    const double position = index < 0 ? index + length : index;
    if (position >= 0 && position < length) term = &(*terms)[static_cast<std::size_t>(position)];
  }
  const auto scalar = term != nullptr ? workload.evaluate(*term) : std::nullopt;
  return scalar ? tensor::to_double(*scalar) : kAbsent;
}

// The position of the entry with that name; the table's size if there is none.
std::size_t find_entry(const auto& table, std::string_view name) {
  std::size_t position = 0;
  while (position < table.size() && table[position].name != name) ++position;
  return position;
}

bool starts_name(char letter) {
  return std::isalpha(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  if (starts_name(text[0])) {
    const auto ends = [](char letter) { return !starts_name(letter) && !is_digit(letter); };
    return static_cast<std::size_t>(std::ranges::find_if(text, ends) - text.begin());
  }
  if (is_digit(text[0])) {
    double number = 0;
    return static_cast<std::size_t>(std::from_chars(text.begin(), text.end(), number).ptr -
                                    text.begin());
  }
  if (text[0] == '\'') return std::min(text.find('\'', 1), text.size() - 1) + 1;
  for (const std::string_view sign : {"==", "!=", "<=", ">=", "..."}) {
    if (text.starts_with(sign)) return sign.size();
  }
  return 1;
}

}  // namespace

std::string_view Tokens::next() {
  const std::string_view taken = token_;
  position_ = std::min(text_.find_first_not_of(" \t\n", position_), text_.size());
  token_ = text_.substr(position_, token_length(text_.substr(position_)));
  position_ += token_.size();
  return taken;
}

bool Tokens::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(fmt::format("'{}'", token));
}

std::string Tokens::name() {
  if (token_.empty() || !starts_name(token_[0])) fail_expecting("a name");
  return std::string(next());
}

void Tokens::expect_end() const {
  if (!token_.empty()) fail_expecting("the end");
}

void Tokens::fail(std::string_view cause) const {
  throw Error("", fmt::format("in \"{}\": {}", io::printable(text_), cause));
}

void Tokens::fail_expecting(std::string_view what) const {
  const std::string found = token_.empty() ? "the end" : "'" + io::printable(token_) + "'";
  fail(fmt::format("expected {}, not {}", what, found));
}

// A defined name is parsed anew wherever it is used.
class Formula::Parser : io::InfixParser<std::size_t> {
 public:
  Parser(std::string_view text, const Vocabulary& vocabulary, std::vector<Node>& nodes, int nesting)
      : InfixParser(nesting), tokens_(text), vocabulary_(vocabulary), nodes_(nodes) {}

  std::size_t whole() {
    const std::size_t root = expression();
    tokens_.expect_end();
    return root;
  }

 private:
  std::size_t add(Node node) {
    if (nodes_.size() >= kMostNodes) tokens_.fail("the formula is too long");
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  std::size_t call(std::string_view name, std::vector<std::size_t> arguments) {
    return add({.kind = Kind::function,
                .entry = find_entry(kFunctions, name),
                .arguments = std::move(arguments)});
  }

  bool accept(std::string_view spelling) override { return tokens_.accept(spelling); }

  bool take_infix(std::string_view sign, const std::size_t& left) override {
    if (!accept(sign)) return false;
    if (is_type(left)) check_type_name(tokens_.peek());
    return true;
  }

  std::size_t combine(std::string_view sign, std::size_t left, std::size_t right,
                      std::size_t /*place*/) override {
    return call(sign, {left, right});
  }

  std::size_t negate(std::string_view sign, std::size_t value, std::size_t /*place*/) override {
    return sign == "-" ? call(sign, {add({}), value}) : call(sign, {value});
  }

  void fail_as_too_deep() const override {
    tokens_.fail("it nests too deeply, or is defined by itself");
  }

  std::size_t operand() override {
    if (tokens_.accept("(")) return closed_by(")");
    const std::string_view token = tokens_.peek();
    if (token.size() >= 2 && token.starts_with('\'') && token.ends_with('\'')) {
      return add({.number = text_value(tokens_.next().substr(1, token.size() - 2))});
    }
    if (!token.empty() && is_digit(token[0])) {
      Node literal;
      std::from_chars(token.begin(), token.end(), literal.number);
      tokens_.next();
      return add(literal);
    }
    const std::string name = tokens_.name();
    if (tokens_.accept("(")) return application(name);
    if (tokens_.peek() == "[" || tokens_.peek() == ".") return part_of(subject(name));
    return named(name);
  }

  // Only a near miss, because a shared definition may well ask for what an operator lacks.
  void reject_near_miss(const std::string& name, const std::vector<std::string>& known,
                        std::string_view kind) const {
    if (std::ranges::contains(known, name)) return;
    if (const std::string hint = io::did_you_mean(name, known); !hint.empty())
      tokens_.fail(fmt::format("there is no {} '{}'{}", kind, io::printable(name), hint));
  }

  [[nodiscard]] bool is_type(std::size_t position) const {
    return nodes_[position].kind == Kind::property &&
           nodes_[position].entry == find_entry(kProperties, "type");
  }

  void check_type_name(std::string_view token) const {
    if (token.size() < 2 || !token.starts_with('\'')) return;
    const std::string_view name = token.substr(1, token.size() - 2);
    if (tensor::element_type_named(name)) return;
    tokens_.fail(fmt::format(
        "there is no type '{}'; they have ONNX's names, such as 'float', 'double' and 'int64'",
        io::printable(name)));
  }

  std::size_t closed_by(std::string_view bracket) {
    const std::size_t inside = expression();
    tokens_.expect(bracket);
    return inside;
  }

  std::size_t subject(const std::string& name) {
    const auto found = std::ranges::find(vocabulary_.subjects, name);
    if (found == vocabulary_.subjects.end()) {
      tokens_.fail(fmt::format("no tensor is called '{}'{}", name,
                               io::did_you_mean(name, vocabulary_.subjects)));
    }
    return static_cast<std::size_t>(found - vocabulary_.subjects.begin());
  }

  // a[1], y.group or y.strides[0].
  std::size_t part_of(std::size_t owner) {
    Node node{.kind = Kind::property, .entry = find_entry(kProperties, "dimension")};
    node.subjects = {owner};
    if (tokens_.accept(".")) {
      node.kind = Kind::attribute;
      node.attribute = tokens_.name();
      if (owner + 1 == vocabulary_.subjects.size())
        reject_near_miss(node.attribute, vocabulary_.attributes, "attribute");
    }
    if (tokens_.accept("[")) node.arguments = {closed_by("]")};
    return add(std::move(node));
  }

  std::size_t application(const std::string& name) {
    if (const std::size_t entry = find_entry(kFunctions, name); entry < kFunctions.size()) {
      if (kFunctions[entry].arity == 1) return call(name, {closed_by(")")});
      return call(name, {closed_by(","), closed_by(")")});
    }
    Node node{.kind = Kind::property, .entry = find_entry(kProperties, name)};
    if (node.entry == kProperties.size()) {
      std::vector<std::string> known;
      for (const Function& function : kFunctions) known.emplace_back(function.name);
      for (const Property& property : kProperties) known.emplace_back(property.name);
      tokens_.fail(fmt::format("unknown function '{}'{}", name, io::did_you_mean(name, known)));
    }
    node.subjects = {subject(tokens_.name())};
    const Property::Second second = kProperties[node.entry].second;
    if (second != Property::nothing) tokens_.expect(",");
    if (second == Property::tensor) node.subjects.push_back(subject(tokens_.name()));
    if (second == Property::axis) node.arguments = {expression()};
    tokens_.expect(")");
    return add(std::move(node));
  }

  std::size_t named(const std::string& name) {
    std::vector<std::string> known;
    for (const auto& [defined, text] : vocabulary_.definitions) {
      if (defined == name) return Parser(text, vocabulary_, nodes_, room()).whole();
      known.push_back(defined);
    }
    for (std::size_t entry = 0; entry < kFacts.size(); ++entry) {
      if (kFacts[entry].of_kernel && !vocabulary_.kernel) continue;
      if (kFacts[entry].name == name) return add({.kind = Kind::fact, .entry = entry});
      known.emplace_back(kFacts[entry].name);
    }
    tokens_.fail(fmt::format("no number is called '{}'{}", name, io::did_you_mean(name, known)));
  }

  Tokens tokens_;
  const Vocabulary& vocabulary_;
  std::vector<Node>& nodes_;
};

Formula::Formula(std::string_view text, const Vocabulary& vocabulary) {
  Parser(text, vocabulary, nodes_, kMostNesting).whole();
}

double Formula::operator()(const Scope& scope) const {
  return nodes_.empty() ? 1 : value_of(nodes_.size() - 1, scope);
}

bool Formula::holds(const Scope& scope) const { return is_true((*this)(scope)); }

double Formula::value_of(std::size_t position, const Scope& scope) const {
  const Node& node = nodes_[position];
  const auto argument = [&](std::size_t index) {
    return index < node.arguments.size() ? value_of(node.arguments[index], scope) : 0;
  };
  if (node.kind == Kind::number) return node.number;
  if (node.kind == Kind::fact) return scope.facts.*kFacts[node.entry].member;
  if (node.kind == Kind::function) {
    const double first = argument(0);
    if (!is_true(first) && kFunctions[node.entry].name == "and") return 0;
    return kFunctions[node.entry].apply(first, argument(1));
  }
  const Subject& subject = scope.subjects[node.subjects.front()];
  if (subject.tensor == nullptr) return kAbsent;
  if (node.kind == Kind::property) {
    const SizedTensor* other = scope.subjects[node.subjects.back()].tensor;
    return kProperties[node.entry].of({*subject.tensor, subject.op, other, argument(0)});
  }
  const auto* value = subject.op != nullptr ? subject.op->find(node.attribute) : nullptr;
  return value != nullptr ? attribute_value(*value, argument(0), scope.workload) : kAbsent;
}

}  // namespace onnxsat::cost
