// `pattern` holds only the operators and how they are joined. Attributes, shapes, numbers and types
// are tested in `check`, in the order of rules/saturation/attempt.cpp, since onnxscript's patterns
// know no defaults, take near numbers for equal, and ignore what they do not mention.

#include "exporter/rule_class.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "exporter/expressions.h"
#include "exporter/operators.h"
#include "exporter/proved_types.h"
#include "exporter/refusal.h"
#include "specimen/loosening.h"

namespace onnxsat::exporter {
namespace {

using rules::Expr;
using rules::Step;
using specimen::to_text;
using tensor::AttributeKind;
using tensor::AttributeSpec;
using Home = Binding::Home;

// Each doubles the number of patterns.
constexpr int kMostCommutativeNodes = 8;

std::string commas(const std::vector<std::string>& items) {
  return fmt::to_string(fmt::join(items, ", "));
}

Type type_of(const AttributeSpec& spec) {
  if (spec.kind == AttributeKind::choice) return Type::text;
  const bool is_list = spec.kind == AttributeKind::axes ||
                       spec.kind == AttributeKind::permutation || spec.kind >= AttributeKind::sizes;
  return is_list ? Type::list : Type::number;
}

// Of a list, that of each entry.
std::string default_of(const AttributeSpec& spec) {
  if (!spec.fallback) return "None";
  if (const auto* text = std::get_if<std::string>(&*spec.fallback)) return string_literal(*text);
  const auto term = std::get<tensor::Term>(*spec.fallback);
  if (spec.kind != AttributeKind::real) return to_string(term);
  const double number = term.as_real().value();
  // The shortest digits that give the same float32.
  return float_literal(std::isinf(number) ? number
                                          : std::stod(fmt::to_string(static_cast<float>(number))));
}

bool depends_on_target(const Expr& condition) {
  bool depends = false;
  rules::walk(condition, [&](const Expr& part) {
    depends |= part.kind == Expr::Kind::call && part.name == "threshold";
  });
  return depends;
}

class ClassWriter {
 public:
  ClassWriter(const rules::Rule& rule, const rules::Variant& variant, bool generic)
      : rule_(rule), variant_(variant), steps_(variant.steps) {
    require_one_tree();
    if (generic) name_operators();
    for (const Step& step : steps_) {
      std::string wish = step.name;
      if (wish.starts_with('%'))
        wish = step.definition != nullptr ? step.definition->name
                                          : (step.zero_bias ? "bias" : "number");
      // Those of several operators are named alike, so that they can share a class.
      if (step.name.starts_with('%') && is_chosen(step)) wish = "inner";
      variables_.push_back(code_.identifiers.take(wish));
    }
  }

  RuleClass write() && {
    const std::string pattern = pattern_method();
    check_scope();
    for (std::size_t i = 0; i < steps_.size(); ++i) check_step(i);
    check_clauses();
    const std::set<std::string> checked = code_.parameters;
    const std::string conditions = std::exchange(lines_, "");
    const std::string rewrite = rewrite_method();
    const bool keeps_nodes = !code_.kept_nodes.empty();

    std::string check = heading("check", "context", checked);
    check += line_of_code(8, keeps_nodes ? "site = self._site = _Site(context, keeps_nodes=True)"
                                         : "site = self._site = _Site(context)");
    check += conditions;
    for (const std::string& variable : code_.carried)
      check += line_of_code(8, fmt::format("self._{0} = {0}", variable));
    check += line_of_code(8, "return MatchResult()");
    const std::string cleanup =
        line_of_code(4, "def cleanup(self):") + line_of_code(8, "_forget_shapes()");
    result_.body =
        fmt::format("{}{}\n{}\n{}\n{}", constructor(keeps_nodes), pattern, check, rewrite, cleanup);
    return std::move(result_);
  }

 private:
  void require_one_tree() const {
    if (variant_.roots.size() != 1) {
      throw Refusal(
          "it replaces several values at once, and onnxscript may put the new nodes "
          "before their operands");
    }
    std::vector<bool> is_read(steps_.size());
    is_read[variant_.roots[0]] = true;
    for (const Step& step : steps_) {
      for (const std::size_t operand : step.operands) is_read[operand] = true;
      if (step.definition != nullptr && step.operands.empty())
        throw Refusal(fmt::format("a model has no node for {}", step.definition->name));
    }
    if (std::ranges::contains(is_read, false) || variant_.roots[0] + 1 != steps_.size())
      throw Refusal("it matches nodes that do not lead to the value that it replaces");
    const bool builds_nothing = std::ranges::all_of(variant_.build, [](const auto& assignment) {
      return assignment.value.kind == Expr::Kind::name;
    });
    if (builds_nothing && steps_.size() == 2 && steps_[1].definition->name == "Identity")
      throw Refusal("onnxscript needs an Identity to put one value in the place of another");
  }

  void name_operators() {
    for (const rules::OperatorChoice& choice : rule_.choices) {
      const std::string name =
          rule_.choices.size() == 1 ? "op_type" : fmt::format("op_type{}", arguments_.size() + 1);
      arguments_.push_back(code_.identifiers.take(name));
      for (const auto* clause : {&rule_.match, &rule_.build}) {
        rules::walk(*clause, [&](const Expr& expr) {
          if (expr.kind == Expr::Kind::node && expr.name == choice.name)
            code_.operator_parameters[expr.offset] = "self._" + arguments_.back();
        });
      }
      result_.takes_operators = true;
    }
  }

  [[nodiscard]] bool is_chosen(const Step& step) const {
    return step.definition != nullptr && code_.operator_parameters.contains(step.offset);
  }

  // The node of which this variable is the bias and nothing else, so that it may be left out.
  [[nodiscard]] std::optional<std::size_t> biased_by(std::size_t variable) const {
    std::optional<std::size_t> node;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const auto uses = std::ranges::count(steps_[i].operands, variable);
      if (uses == 0) continue;
      if (node || uses > 1 || !steps_[i].definition->zero_bias ||
          steps_[i].operands.back() != variable)
        return std::nullopt;
      node = i;
    }
    return steps_[variable].definition == nullptr ? node : std::nullopt;
  }

  void add(std::string_view statement) { lines_ += line_of_code(8, statement); }

  void require(const Code& condition, std::string_view description) {
    add(fmt::format("_require({}, {})", condition.text, string_literal(description)));
  }

  std::string variable(std::size_t step) {
    if (!biased_by(step)) code_.parameters.insert(variables_[step]);
    return variables_[step];
  }

  [[nodiscard]] std::string heading(std::string_view method, std::string first,
                                    const std::set<std::string>& used) const {
    std::vector<std::string> names = {std::move(first)};
    std::ranges::copy_if(variables_, std::back_inserter(names),
                         [&](const std::string& name) { return used.contains(name); });
    return line_of_code(4, fmt::format("def {}(self, {}, **_):", method, commas(names)));
  }

  [[nodiscard]] std::string constructor(bool keeps_nodes) const {
    if (arguments_.empty() && !keeps_nodes) return "";
    std::vector<std::string> names = {"self"};
    names.append_range(arguments_);
    std::string text = line_of_code(4, fmt::format("def __init__({}):", commas(names)));
    if (keeps_nodes)
      text += line_of_code(8, "# The right side reads a value that the left computes.");
    text += line_of_code(
        8, keeps_nodes ? "super().__init__(remove_nodes=False)" : "super().__init__()");
    for (const std::string& name : arguments_)
      text += line_of_code(8, fmt::format("self._{0} = {0}", name));
    return text + "\n";
  }

  std::string pattern_method() {
    std::vector<std::string> inputs = {"op"};
    int commutative = 0;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (step.definition != nullptr) {
        add(fmt::format("{}{}", i + 1 == steps_.size() ? "return " : variables_[i] + " = ",
                        node_pattern(i)));
        commutative += step.definition->commutative ? 1 : 0;
        result_.can_commute &= !step.definition->commutative || step.operands.size() == 2;
      } else if (biased_by(i)) {
        add(fmt::format("{0} = Var(\"{0}\", can_match_none=True)", variables_[i]));
      } else {
        inputs.push_back(variables_[i]);
      }
    }
    result_.has_commutative_node = commutative > 0;
    result_.can_commute &= commutative <= kMostCommutativeNodes;
    return line_of_code(4, fmt::format("def pattern(self, {}):", commas(inputs))) +
           std::exchange(lines_, "");
  }

  std::string node_pattern(std::size_t position) {
    const Step& step = steps_[position];
    const Translation translation = translation_of(*step.definition);
    std::vector<std::string> arguments;
    for (const std::size_t operand : step.operands) arguments.push_back(variables_[operand]);
    if (translation.has_more_inputs) arguments.emplace_back("_allow_other_inputs=True");
    arguments.push_back(fmt::format("_outputs=[\"{}\"]", variables_[position]));
    const std::string callee =
        is_chosen(step) && translation.type == step.definition->name
            ? fmt::format("getattr(op, {})", code_.operator_parameters.at(step.offset))
            : "op." + translation.type;
    return fmt::format("{}({})", callee, commas(arguments));
  }

  void check_scope() {
    std::vector<std::string> all;
    std::vector<std::string> data;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (const auto node = biased_by(i))
        add(fmt::format("{} = _bias({})", variables_[i], variable(*node)));
      all.push_back(variable(i));
      if (steps_[i].definition == nullptr && steps_[i].role == tensor::Role::data)
        data.push_back(all.back());
    }
    add(fmt::format("site.require_rank({}, {})", rule_.scope.rank, commas(all)));
    if (!data.empty())
      add(fmt::format("site.require_type({}, {})", proved_types(rule_, variant_), commas(data)));
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].definition == nullptr || steps_[i].definition->name != "Cast") continue;
      require({fmt::format("_dtype({}) in {}", variable(i), proved_types_after_cast(variant_, i))},
              "the rule holds for the type that the Cast gives");
    }
  }

  void check_step(std::size_t position) {
    const Step& step = steps_[position];
    const std::string name = variable(position);
    const std::string label = step.name.starts_with('%') ? name : step.name;
    // The members of a group agree on every rank.
    const auto sibling = rules::member_of(step.name).value_or(0) > 0
                             ? variant_.step_named(rules::first_member_name(step.name))
                             : step.same_rank_as;
    if (sibling)
      require({fmt::format("_rank({}) == _rank({})", name, variable(*sibling))}, "the ranks agree");
    if (!step.attributes.empty()) check_attributes(position);
    if (step.zero_bias) {
      require({fmt::format("_value({}) == 0", name)}, "there is no bias");
    } else if (step.literal) {
      require({fmt::format("_rank({0}) == 0 and _near(site, _value({0}), {1})", name,
                           code_.translate(*step.literal).text)},
              fmt::format("{} is the scalar {}", name, to_text(*step.literal)));
    } else if (step.uniform) {
      add(fmt::format("_value({})", name));
    }
    code_.bind(step.name, {{name, Type::tensor},
                           biased_by(position) ? Home::check : Home::pattern,
                           name,
                           step.definition != nullptr});
    if (step.shape) {
      unify(*step.shape, {"_shape(" + name + ")", Type::list, true},
            fmt::format("{}: {}", label, to_text(*step.shape)));
    }
  }

  // Gives the name of a dictionary.
  std::string read_attributes(std::size_t position) {
    const Step& step = steps_[position];
    const std::string reader = translation_of(*step.definition).reader;
    std::vector<std::string> arguments = {variable(position)};
    if (reader == "_read_pool") arguments.insert(arguments.begin(), "site");
    for (const AttributeSpec& spec : step.definition->attributes) {
      if (reader != "_attributes" && reader != "_read_pool") break;
      arguments.push_back(spec.name + "=" +
                          (type_of(spec) == Type::list ? "None" : default_of(spec)));
    }
    const std::string name = code_.identifiers.take(variables_[position] + "_attrs");
    add(reader.empty() ? fmt::format("{} = {{\"shape\": _shape({})}}", name, arguments[0])
                       : fmt::format("{} = {}({})", name, reader, commas(arguments)));
    return name;
  }

  void check_attributes(std::size_t position) {
    const Step& step = steps_[position];
    const bool is_shape = translation_of(*step.definition).reader.empty();
    const std::string attributes = read_attributes(position);
    for (const auto& [spec, pattern] :
         std::views::zip(step.definition->attributes, step.attributes)) {
      const Code given{fmt::format("{}[\"{}\"]", attributes, spec.name), type_of(spec), is_shape};
      if (!pattern) {
        require(is_default(given, spec, variable(step.operands[0])),
                spec.name + " has its default");
      } else if (code_.is_open(*pattern) && pattern->name.contains('.')) {
        code_.bind(pattern->name, {given, Home::check, attributes});
      } else if (spec.kind == AttributeKind::real && pattern->kind != Expr::Kind::name) {
        require({fmt::format("_near(site, {}, {})", given.text, code_.translate(*pattern).text)},
                fmt::format("{}={}", spec.name, to_text(*pattern)));
      } else {
        unify(*pattern, given, fmt::format("{}={}", spec.name, to_text(*pattern)));
      }
    }
  }

  Code is_default(const Code& given, const AttributeSpec& spec, const std::string& operand) {
    Code expected{default_of(spec)};
    if (spec.kind == AttributeKind::permutation)
      expected = {fmt::format("_range(0, _rank({}))[::-1]", operand), Type::list};
    if (spec.kind == AttributeKind::axis && expected.text == "-1")
      expected.text = fmt::format("_rank({}) - 1", operand);
    if (spec.kind == AttributeKind::real && !expected.text.ends_with(".0"))
      expected.text = fmt::format("_float32({})", expected.text);
    return code_.compare("==", given, expected);
  }

  // Binds the name to a new variable, and gives that.
  std::string bind_new(const std::string& name, Type type, bool sized, Home home) {
    if (name == "_") return name;
    std::string fresh = code_.identifiers.take(name);
    code_.bind(name, {{fresh, type, sized}, home, fresh});
    return fresh;
  }

  void unify(const Expr& pattern, const Code& given, const std::string& description) {
    if (code_.is_open(pattern)) {
      add(fmt::format("{} = {}", bind_new(pattern.name, given.type, given.sized, Home::check),
                      given.text));
      require_as_long_as_first(pattern.name);
      return;
    }
    const auto binds = [&](const Expr& item) {
      return code_.is_open(item.kind == Expr::Kind::spread ? item.args[0] : item);
    };
    if (pattern.kind == Expr::Kind::list && std::ranges::any_of(pattern.args, binds))
      return unify_list(pattern, given, description);
    require(code_.compare("==", given, code_.translate(pattern)), description);
  }

  void require_as_long_as_first(const std::string& name) {
    const Binding* own = code_.find(name);
    const Binding* first = code_.find(rules::first_member_name(name));
    if (own == nullptr || first == nullptr || own == first || own->code.type != Type::list) return;
    require({fmt::format("len({}) == len({})", own->code.text, first->code.text)},
            "the ranks agree");
  }

  // What `_cut` takes for an item of a list.
  std::string length_of(const Expr& item, bool is_last_open_run) {
    if (item.kind != Expr::Kind::spread) return "_ONE";
    if (!code_.is_open(item.args[0]))
      return fmt::format("len({})", code_.translate(item.args[0]).text);
    if (is_last_open_run) return "_REST";
    // onnxscript does not try a check again, so there is a rule for each length.
    ++result_.lengths;
    arguments_.push_back(code_.identifiers.take(item.args[0].name + "_length"));
    return "self._" + arguments_.back();
  }

  void unify_list(const Expr& pattern, const Code& given, const std::string& description) {
    const auto is_open_run = [&](const Expr& item) {
      return item.kind == Expr::Kind::spread && code_.is_open(item.args[0]);
    };
    std::vector<std::string> lengths;
    auto open_runs = std::ranges::count_if(pattern.args, is_open_run);
    for (const Expr& item : pattern.args)
      lengths.push_back(length_of(item, is_open_run(item) && --open_runs == 0));
    std::vector<std::string> pieces;
    std::vector<std::pair<const Expr*, Code>> compared;
    std::vector<std::string> bound;
    for (const Expr& item : pattern.args) {
      const bool is_run = item.kind == Expr::Kind::spread;
      const Expr& part = is_run ? item.args[0] : item;
      const Type type = is_run ? Type::list : Type::number;
      if (code_.is_open(part)) {
        pieces.push_back(bind_new(bound.emplace_back(part.name), type, given.sized, Home::check));
      } else {
        pieces.push_back(
            code_.identifiers.take(part.kind == Expr::Kind::name ? part.name : "entry"));
        compared.emplace_back(&part, Code{pieces.back(), type, given.sized});
      }
    }
    add(fmt::format("[{}] = _cut({}, {})", commas(pieces), given.text, commas(lengths)));
    for (const std::string& name : bound) require_as_long_as_first(name);
    std::vector<std::string> equations;
    for (const auto& [part, piece] : compared)
      equations.push_back(code_.compare("==", piece, code_.translate(*part)).text);
    if (!equations.empty()) require({fmt::to_string(fmt::join(equations, " and "))}, description);
  }

  void assign(const std::string& name, const Code& value, Home home) {
    const bool is_loose = value.precedence < Precedence::negation;
    add(fmt::format("{} = {}", bind_new(name, value.type, value.sized, home),
                    is_loose ? "(" + value.text + ")" : value.text));
  }

  Code translate_value(const Expr& value) {
    Code code = code_.translate(value);
    return code.type == Type::condition ? code_.translate_strictly(value) : code;
  }

  void check_clauses() {
    for (const auto& [name, value] : variant_.let)
      assign(name, translate_value(value), Home::check);
    for (const auto* clause : {&variant_.where, &variant_.prefer, &variant_.safe}) {
      for (const Expr& condition : *clause) {
        if (clause == &variant_.prefer && depends_on_target(condition)) continue;
        require(code_.translate(condition), to_text(condition));
      }
    }
  }

  std::string rewrite_method() {
    code_.enter_rewrite();
    add("op = _Builder(op, self._site)");
    const std::string& root = steps_.back().name;
    const bool ends_with_root = variant_.build.back().name == root;
    for (const auto& [name, value] :
         std::span(variant_.build).first(variant_.build.size() - (ends_with_root ? 1 : 0)))
      assign(name, translate_value(value), Home::rewrite);
    const Code result =
        ends_with_root ? code_.translate(variant_.build.back().value) : code_.find(root)->code;
    if (code_.kept_nodes.contains(variables_.back()))
      throw Refusal("its right side reads the value that it replaces");
    add(fmt::format("return op.finish({})", result.text));
    return heading("rewrite", "op", code_.parameters) + lines_;
  }

  const rules::Rule& rule_;
  const rules::Variant& variant_;
  const std::vector<Step>& steps_;
  Expressions code_;
  // By step.
  std::vector<std::string> variables_;
  // Of the constructor.
  std::vector<std::string> arguments_;
  // Of the method that is being written.
  std::string lines_;
  RuleClass result_;
};

}  // namespace

RuleClass write_class(const rules::Rule& rule, const rules::Variant& variant, bool generic) {
  return ClassWriter(rule, variant, generic).write();
}

}  // namespace onnxsat::exporter
