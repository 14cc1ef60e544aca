#include "exporter/expressions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "exporter/operators.h"
#include "exporter/refusal.h"
#include "io/wording.h"
#include "rules/language/interpreter.h"

namespace onnxsat::exporter {
namespace {

using rules::Expr;
using Kind = Expr::Kind;

// Sets a flag for as long as it lives.
class Flagged {
 public:
  Flagged(bool& flag, bool value) : flag_(flag), before_(std::exchange(flag, value)) {}
  Flagged(const Flagged&) = delete;
  Flagged& operator=(const Flagged&) = delete;
  ~Flagged() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

std::string at_least(Precedence precedence, const Code& code) {
  return code.precedence < precedence ? "(" + code.text + ")" : code.text;
}

Code made_static(Code code) {
  return code.sized ? Code{"_static(" + code.text + ")", code.type} : std::move(code);
}

Code infix(std::string_view sign, Precedence precedence, const Code& a, const Code& b, Type type) {
  const auto tighter = static_cast<Precedence>(std::to_underlying(precedence) + 1);
  // Python would chain two comparisons.
  const Precedence left = precedence == Precedence::comparison ? tighter : precedence;
  return {fmt::format("{} {} {}", at_least(left, a), sign, at_least(tighter, b)), type,
          type != Type::condition && (a.sized || b.sized), precedence};
}

struct Function {
  // With {0}, {1}... for the arguments.
  std::string_view python;
  Type result;
  // A letter for each argument. t: a tensor. s: it must be static. p: its sizes pass into the
  // result. c: its sizes are compared. a: any.
  std::string_view arguments;
  // The result has a tensor's sizes.
  bool sized = false;
  // It may say "no" where onnxsat's own analysis says "yes".
  bool is_cautious = false;
};

const std::map<std::string_view, Function>& python_functions() {
  using enum Type;
  static const std::map<std::string_view, Function> table = {
      {"abs", {"abs({0})", number, "s"}},
      {"sqrt", {"_sqrt({0})", number, "s"}},
      {"near", {"_near(site, {0}, {1})", condition, "ss"}},
      {"len", {"len({0})", number, "a"}},
      {"sum", {"sum({0})", number, "p"}},
      {"product", {"math.prod({0})", number, "p"}},
      {"range", {"_range({0}, {1})", list, "ss"}},
      {"repeat", {"_repeat({0}, {1})", list, "ps"}},
      {"take", {"_take({0}, {1})", list, "ps"}},
      {"inverse", {"_inverse({0})", list, "s"}},
      {"with", {"_with({0}, {1}, {2})", list, "psp"}},
      {"without", {"_without({0}, {1})", list, "ps"}},
      {"sorted", {"_sorted({0})", list, "s"}},
      {"contains", {"({1} in {0})", condition, "cc"}},
      {"ranked", {"_ranked({0}, {1})", list, "ps"}},
      {"stretches", {"_stretches({0}, {1})", condition, "cc"}},
      {"static", {"_is_static({0})", condition, "a"}},
      {"typical", {"({0})", number, "s"}},
      // An export has no target.
      {"threshold", {"0", number, "a"}},
      {"shape", {"_shape({0})", list, "t", true}},
      {"size", {"_count({0})", number, "t", true}},
      {"rank", {"_rank({0})", number, "t"}},
      {"type", {"_dtype({0})", number, "t"}},
      {"fits_in", {"_fits_in({0}, {1})", condition, "ss"}},
      {"const", {"_is_constant({0})", condition, "t"}},
      {"value", {"_value({0})", number, "t"}},
      {"original", {"_is_original({0})", condition, "t"}},
      {"rescaled", {"_is_rescaled({0})", condition, "t"}},
      {"largest", {"_largest({0})", number, "t"}},
      {"least", {"_least({0})", number, "t"}},
      {"modest", {"_modest(site, {0})", condition, "s"}},
      {"finite", {"_finite(site, {0})", condition, "t", false, true}},
      {"noisy", {"_noisy({0})", condition, "t", false, true}},
      {"tolerant", {"_tolerant(site, {0})", condition, "t", false, true}},
      {"negligible", {"_negligible(site, {0}, {1})", condition, "st", false, true}},
  };
  return table;
}

bool is_table_index(const Expr& expr) {
  return expr.kind == Kind::name && expr.name.size() == 2 && rules::predefined(expr.name) &&
         expr.name[0] == 'i';
}

}  // namespace

const Binding* Expressions::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found != names_.end() ? &found->second : nullptr;
}

bool Expressions::is_open(const Expr& expr) const {
  return expr.kind == Kind::name &&
         (expr.name == "_" || (find(expr.name) == nullptr && !rules::predefined(expr.name)));
}

void Expressions::enter_rewrite() {
  in_rewrite_ = true;
  parameters.clear();
}

Code Expressions::use(const Binding& binding) {
  Code code = binding.code;
  if (binding.home == Binding::Home::pattern) parameters.insert(binding.variable);
  if (binding.home == Binding::Home::check && in_rewrite_) {
    carried.insert(binding.variable);
    code.text.insert(0, "self._");
  }
  return code;
}

Code Expressions::translate(const Expr& expr) {
  switch (expr.kind) {
    case Kind::integer:
      return {fmt::to_string(expr.integer)};
    case Kind::real:
      return {float_literal(expr.real)};
    case Kind::text:
      return {string_literal(expr.name), Type::text};
    case Kind::name:
      return name(expr);
    case Kind::list:
      return list(expr);
    case Kind::call:
      return call(expr);
    case Kind::node:
      return node(expr);
    case Kind::index:
    case Kind::range:
      return indexed(expr);
    default:
      throw Refusal("it has '...' or '*' outside a list");
  }
}

Code Expressions::translate_strictly(const Expr& expr) {
  const Flagged strict(strict_, true);
  return translate(expr);
}

Code Expressions::name(const Expr& expr) {
  if (const Binding* binding = find(expr.name)) {
    if (binding->is_matched_node && !inspecting_) kept_nodes.insert(binding->variable);
    return use(*binding);
  }
  if (in_table_ && is_table_index(expr)) return {fmt::format("index[{}]", expr.name[1])};
  if (expr.name == "pi" || expr.name == "inf") return {"math." + expr.name};
  if (expr.name == "true" || expr.name == "false")
    return {expr.name == "true" ? "True" : "False", Type::condition};
  if (const auto element = tensor::element_type_named(expr.name); element && is_plain(*element)) {
    std::string upper = expr.name;
    for (char& c : upper) c = static_cast<char>(std::toupper(c));
    return {"ir.DataType." + upper};
  }
  throw Refusal(fmt::format("'{}' is used before it is bound", io::printable(expr.name)));
}

Code Expressions::list(const Expr& expr) {
  std::vector<std::string> items;
  bool sized = false;
  for (const Expr& item : expr.args) {
    const bool spreads = item.kind == Kind::spread;
    const Code code = translate(spreads ? item.args[0] : item);
    items.push_back(spreads ? "*" + at_least(Precedence::atom, code) : code.text);
    sized |= code.sized;
  }
  return {fmt::format("[{}]", fmt::join(items, ", ")), Type::list, sized};
}

Code Expressions::indexed(const Expr& expr) {
  const Code entries = translate(expr.args[0]);
  std::string text = (expr.kind == Kind::index ? "_at(" : "_part(") + entries.text;
  for (const Expr& place : std::span(expr.args).subspan(1))
    text += ", " + made_static(translate(place)).text;
  return {text + ")", expr.kind == Kind::index ? Type::number : Type::list, entries.sized};
}

std::string Expressions::attribute(const Expr& node, const Expr& given) {
  bool is_formula = false;
  rules::walk(given, [&](const Expr& part) { is_formula |= is_table_index(part); });
  is_formula &= node.name == "Table" && given.name == "value";
  const Flagged table(in_table_, is_formula);
  return fmt::format("{}={}{}", given.name, is_formula ? "lambda *index: " : "",
                     translate(given.args[0]).text);
}

Code Expressions::node(const Expr& expr) {
  if (!in_rewrite_) throw Refusal("it builds a node outside 'build'");
  const Flagged operands(inspecting_, false);
  const Translation translation = translation_of(*tensor::find_operator(expr.name));
  const auto parameter = operator_parameters.find(expr.offset);
  const bool is_chosen = parameter != operator_parameters.end();
  std::string callee = translation.writer;
  std::vector<std::string> arguments;
  if (callee.empty()) {
    callee = is_chosen ? fmt::format("getattr(op, {})", parameter->second) : "op." + expr.name;
  } else {
    arguments.emplace_back("op");
  }
  if (translation.writer_takes_type)
    arguments.push_back(is_chosen ? parameter->second : string_literal(expr.name));
  for (const Expr& operand : expr.args) arguments.push_back(translate(operand).text);
  for (const Expr& given : expr.attributes) arguments.push_back(attribute(expr, given));
  return {fmt::format("{}({})", callee, fmt::join(arguments, ", ")), Type::tensor};
}

Code Expressions::compare(const std::string& sign, Code left, Code right) {
  static const std::map<std::string, std::string_view> kFunctions = {
      {"==", "eq"}, {"!=", "eq"}, {"<", "lt"}, {"<=", "le"}, {">", "gt"}, {">=", "ge"}};
  if (strict_ || sign == "!=") {
    left = made_static(std::move(left));
    right = made_static(std::move(right));
  }
  const int lists = (left.type == Type::list ? 1 : 0) + (right.type == Type::list ? 1 : 0);
  if (lists == 0 || (lists == 2 && kFunctions.at(sign) == "eq"))
    return infix(sign, Precedence::comparison, left, right, Type::condition);
  return {fmt::format("{}_every(operator.{}, {}, {})", sign == "!=" ? "not " : "",
                      kFunctions.at(sign), left.text, right.text),
          Type::condition, false, sign == "!=" ? Precedence::negation : Precedence::atom};
}

Code Expressions::arithmetic(const Expr& expr) {
  static const std::map<std::string, std::string_view> kFunctions = {
      {"+", "operator.add"},   {"-", "operator.sub"}, {"*", "operator.mul"}, {"/", "_divide"},
      {"//", "_floor_divide"}, {"%", "_modulo"},      {"min", "min"},        {"max", "max"}};
  const std::string& sign = expr.name;
  const bool is_ring = sign == "+" || sign == "-" || sign == "*";
  Code a = translate(expr.args[0]);
  Code b = translate(expr.args[1]);
  if (!is_ring) {
    a = made_static(std::move(a));
    b = made_static(std::move(b));
  }
  if (a.type == Type::list || b.type == Type::list) {
    return {fmt::format("_each({}, {}, {})", kFunctions.at(sign), a.text, b.text), Type::list,
            a.sized || b.sized};
  }
  if (sign == "-" && a.text == "0" && !b.sized)
    return {"-" + at_least(Precedence::atom, b), Type::number, false, Precedence::sign};
  const bool by_number = expr.args[1].integer != 0 && sign != "min" && sign != "max";
  if (!is_ring && !by_number)
    return {fmt::format("{}({}, {})", kFunctions.at(sign), a.text, b.text)};
  return infix(sign, sign == "+" || sign == "-" ? Precedence::sum : Precedence::product, a, b,
               Type::number);
}

Code Expressions::choice(const Expr& expr) {
  const bool is_if = expr.name == "if";
  const Code first = is_if ? translate_strictly(expr.args[0]) : translate(expr.args[0]);
  const Code a = translate(expr.args[1]);
  Code b = translate(expr.args.back());
  const auto text = [](const Code& value, const Code& condition, std::string_view otherwise) {
    return fmt::format("{} if {} else {}", at_least(Precedence::either, value),
                       at_least(Precedence::either, condition), otherwise);
  };
  if (!is_if) b.text = text(b, translate(expr.args[2]), "_fail(\"neither case is known to hold\")");
  return {text(a, first, b.text), b.type == Type::tensor ? b.type : a.type, a.sized || b.sized,
          Precedence::choice};
}

// In all(C >= 0), the tensor's name stands for each of its elements.
Code Expressions::everywhere(const Expr& expr) {
  const Expr& test = expr.args[0];
  if (test.args.size() != 2 || find(test.args[0].name) == nullptr)
    throw Refusal("its all() compares no tensor");
  const Binding whole = *find(test.args[0].name);
  bind(test.args[0].name, {{"element"}, Binding::Home::rewrite});
  const Code holds = translate(test);
  bind(test.args[0].name, whole);
  return {fmt::format("_everywhere({}, lambda element: {})", use(whole).text, holds.text),
          Type::condition};
}

std::optional<Code> Expressions::function(const Expr& expr) {
  const auto found = python_functions().find(expr.name);
  if (found == python_functions().end()) return std::nullopt;
  const Function& function = found->second;
  if (function.arguments.size() != expr.args.size()) return std::nullopt;
  if (function.is_cautious && strict_)
    throw Refusal(fmt::format("an exported rule cannot tell where {}() is false", expr.name));
  bool sized = function.sized;
  std::array<std::string, 3> texts;
  for (std::size_t i = 0; i < expr.args.size(); ++i) {
    const char kind = function.arguments[i];
    const Flagged inspecting(inspecting_, kind == 't');
    Code code = translate(expr.args[i]);
    if (kind == 's' || (kind == 'c' && strict_)) code = made_static(std::move(code));
    sized |= kind == 'p' && code.sized;
    texts.at(i) = at_least(expr.name == "contains" ? Precedence::sum : Precedence::choice, code);
  }
  std::string python(function.python);
  if (const auto place = python.find("(site"); in_rewrite_ && place != std::string::npos)
    python.insert(place + 1, "op.");
  return Code{fmt::format(fmt::runtime(python), texts[0], texts[1], texts[2]), function.result,
              sized};
}

Code Expressions::call(const Expr& expr) {
  static const std::set<std::string> kComparisons = {"==", "!=", "<", "<=", ">", ">="};
  static const std::set<std::string> kArithmetic = {"+", "-", "*", "/", "//", "%", "min", "max"};
  const std::string& name = expr.name;
  const std::size_t count = expr.args.size();
  if (name == "not") {
    return {"not " + at_least(Precedence::negation, translate_strictly(expr.args[0])),
            Type::condition, false, Precedence::negation};
  }
  if (name == "and" || name == "or") {
    return infix(name, name == "and" ? Precedence::both : Precedence::either,
                 translate(expr.args[0]), translate(expr.args[1]), Type::condition);
  }
  if (kComparisons.contains(name))
    return compare(name, translate(expr.args[0]), translate(expr.args[1]));
  if (kArithmetic.contains(name) && count == 2) return arithmetic(expr);
  if ((name == "if" && count == 3) || (name == "either" && count == 4)) return choice(expr);
  if (name == "all" && count == 1) return everywhere(expr);
  if (auto code = function(expr)) return std::move(*code);
  throw Refusal(fmt::format("{}() has no counterpart in an exported rule", io::printable(name)));
}

}  // namespace onnxsat::exporter
