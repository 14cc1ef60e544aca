#include "specimen/loosening.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "io/infix.h"
#include "rules/language/interpreter.h"

namespace onnxsat::specimen {
namespace {

using rules::Expr;
using rules::Rule;
using rules::Statement;
using rules::Step;
using Kind = Expr::Kind;
using Clause = std::vector<Statement> Rule::*;

Expr name_at(std::string name, std::size_t offset) {
  return {Kind::name, std::move(name), {}, offset};
}

const std::string& base_name(const Expr& expr) {
  return expr.kind == Kind::index ? expr.args[0].name : expr.name;
}

void edit_all(Expr& expr, const std::function<void(Expr&)>& edit) {
  for (Expr& part : expr.args) edit_all(part, edit);
  edit(expr);
}

// Visits the match's tensors and nodes, but not their shapes and attributes.
void edit_match(Rule& rule, const std::function<void(Expr&)>& edit) {
  for (Statement& statement : rule.match) {
    edit(statement.target);
    edit_all(statement.value, edit);
  }
}

void edit_node(Rule& rule, const Step& step, const std::function<void(Expr&)>& edit) {
  edit_match(rule, [&](Expr& expr) {
    if (expr.kind == Kind::node && expr.offset == step.offset) edit(expr);
  });
}

void drop_what_is_unbound(Rule& rule) {
  std::set<std::string> bound;
  for (const Statement& statement : rule.match) {
    bound.insert(statement.each);
    for (const Expr* side : {&statement.target, &statement.value})
      rules::walk(*side, [&](const Expr& expr) { bound.insert(expr.name); });
  }
  for (auto* clause : {&rule.let, &rule.where, &rule.safe, &rule.prefer}) {
    std::erase_if(*clause, [&](const Statement& statement) {
      bool is_open = false;
      rules::walk(statement.value, [&](const Expr& expr) {
        is_open |= expr.kind == Kind::name && expr.name != statement.each &&
                   !bound.contains(expr.name.substr(0, expr.name.find('.'))) &&
                   !rules::predefined(expr.name);
      });
      if (!is_open) bound.insert(base_name(statement.target));
      return is_open;
    });
  }
}

// A claim knows nothing of the model around a match, and has no number for these.
bool needs_a_model(const Expr& condition) {
  static const std::set<std::string> kFunctions = {
      "all",    "const",     "doubled",    "finite", "finite_with", "largest",
      "least",  "modest",    "negligible", "noisy",  "original",    "rescaled",
      "static", "threshold", "tolerant",   "typical"};
  bool needs = false;
  rules::walk(condition, [&](const Expr& expr) {
    needs |= expr.kind == Kind::call && kFunctions.contains(expr.name);
  });
  return needs;
}

bool is_call(const Expr& expr, std::string_view name) {
  return expr.kind == Kind::call && expr.name == name;
}

// One side of an `and`, and the condition without it.
struct Half {
  Expr dropped;
  Expr rest;
};

std::vector<Half> halves_of(const Expr& condition) {
  std::vector<Half> halves;
  if (!is_call(condition, "and") && !is_call(condition, "or")) return halves;
  for (std::size_t side = 0; side < 2; ++side) {
    const Expr& part = condition.args[side];
    if (is_call(condition, "and") && !is_call(part, "and"))
      halves.emplace_back(part, condition.args[1 - side]);
    for (Half& inner : halves_of(part))
      halves.emplace_back(std::move(inner.dropped), condition).rest.args[side] =
          std::move(inner.rest);
  }
  return halves;
}

class Loosener {
 public:
  Loosener(const Rule& rule, const rules::VariantChoice& choice)
      : left_(left_side_of(rule, choice)), variant_(rules::make_variant(left_, choice).value()) {}

  std::vector<Loosening> run() && {
    drop_conditions("where", &Rule::where);
    drop_conditions("safe", &Rule::safe);
    drop_conditions("prefer", &Rule::prefer);
    for (const Step& step : variant_.steps) {
      if (rules::member_of(step.name).value_or(0) != 0) continue;
      if (step.definition != nullptr) free_attributes(step);
      if (step.literal) free_number(step);
      if (step.zero_bias) add_bias(step);
      if (step.shape) drop_shape(step);
    }
    ++add(fmt::format("scope rank <= {}", left_.scope.rank)).scope.rank;
    for (Loosening& loosening : found_) drop_what_is_unbound(loosening.rule);
    return std::move(found_);
  }

 private:
  Rule& add(std::string guard) { return found_.emplace_back(std::move(guard), left_).rule; }

  void drop_conditions(std::string_view keyword, Clause clause) {
    for (std::size_t i = 0; i < (left_.*clause).size(); ++i) {
      const Expr& whole = (left_.*clause)[i].value;
      if (!is_call(whole, "and")) drop_condition(keyword, clause, i, whole, std::nullopt);
      for (const Half& half : halves_of(whole))
        drop_condition(keyword, clause, i, half.dropped, half.rest);
    }
  }

  void drop_condition(std::string_view keyword, Clause clause, std::size_t position,
                      const Expr& dropped, const std::optional<Expr>& rest) {
    Statement statement = (left_.*clause)[position];
    Rule& rule = add(fmt::format("{} {}", keyword, to_text(dropped)));
    if (rest) {
      (rule.*clause)[position].value = *rest;
    } else {
      (rule.*clause).erase((rule.*clause).begin() + static_cast<std::ptrdiff_t>(position));
    }
    found_.back().condition = dropped;
    if (needs_a_model(dropped)) return;
    statement.value = {Kind::call, "not", {dropped}, dropped.offset};
    found_.back().opposite.emplace(rule).where.push_back(std::move(statement));
  }

  void free_attributes(const Step& step) {
    for (std::size_t i = 0; i < step.attributes.size(); ++i) {
      const auto& pattern = step.attributes[i];
      const std::string& name = step.definition->attributes[i].name;
      const bool binds =
          pattern && pattern->kind == Kind::name && seen_.insert(pattern->name).second;
      if (pattern) note_names(*pattern);
      if (binds) continue;
      const std::string& op = step.definition->name;
      Rule& rule = add(pattern ? fmt::format("{}<{}={}>", op, name, to_text(*pattern))
                               : fmt::format("{} has its default {}", op, name));
      edit_node(rule, step, [&](Expr& node) {
        std::erase_if(node.attributes, [&](const Expr& given) { return given.name == name; });
        node.attributes.push_back(
            {Kind::attribute, name, {name_at("_", step.offset)}, step.offset});
      });
    }
  }

  void free_number(const Step& step) {
    const Expr number = name_at("Number", step.offset);
    Rule& rule = add("the number " + to_text(*step.literal));
    edit_match(rule, [&](Expr& node) {
      for (Expr& operand : node.args) {
        if (node.kind != Kind::node || operand.offset != step.offset) continue;
        operand = number;
        operand.shape = {{Kind::list, "", {}, step.offset}};
      }
    });
    rule.let.emplace_back("", name_at("%kept", 0), Expr{Kind::call, "value", {number}});
  }

  void add_bias(const Step& step) {
    edit_node(add("a bias that is left out"), step,
              [&](Expr& node) { node.args.push_back(name_at("_", step.offset)); });
  }

  void drop_shape(const Step& step) {
    note_names(*step.shape);
    const std::string name = step.name.starts_with('%') ? "_" : step.name;
    edit_match(add(fmt::format("{}: {}", name, to_text(*step.shape))), [&](Expr& expr) {
      if (!expr.shape.empty() && expr.shape[0].offset == step.shape->offset) expr.shape.clear();
    });
  }

  void note_names(const Expr& pattern) {
    rules::walk(pattern, [&](const Expr& part) { seen_.insert(part.name); });
  }

  Rule left_;
  rules::Variant variant_;
  std::set<std::string> seen_;
  std::vector<Loosening> found_;
};

std::string listed(const std::vector<Expr>& exprs) {
  return fmt::to_string(fmt::join(exprs | std::views::transform(to_text), ", "));
}

std::optional<io::Binding> binding_of(const Expr& expr) {
  const auto* sign = std::ranges::find(io::kInfixSigns, expr.name, &io::InfixSign::spelling);
  if (expr.kind != Kind::call || sign == io::kInfixSigns.end()) return std::nullopt;
  return sign->binding;
}

// The parser reads -x as 0 - x, with a 0 that has no place.
bool is_negation(const Expr& expr) {
  return expr.name == "-" && expr.args[0].kind == Kind::integer && expr.args[0].offset == 0;
}

std::string call_text(const Expr& call) {
  const auto within = [](const Expr& part, io::Binding outer, bool on_right) {
    const auto inner = binding_of(part);
    const bool is_loose =
        inner && !is_negation(part) && (*inner < outer || (on_right && *inner == outer));
    return is_loose ? "(" + to_text(part) + ")" : to_text(part);
  };
  if (call.name == "not") return "not " + within(call.args[0], io::Binding::comparison, false);
  const auto binding = binding_of(call);
  if (!binding) return fmt::format("{}({})", call.name, listed(call.args));
  if (is_negation(call)) return "-" + within(call.args[1], io::Binding::operand, false);
  return fmt::format("{} {} {}", within(call.args[0], *binding, false), call.name,
                     within(call.args[1], *binding, true));
}

}  // namespace

Rule left_side_of(const Rule& rule, const rules::VariantChoice& choice) {
  Rule left = rule;
  for (std::size_t i = 0; i < left.choices.size(); ++i)
    left.choices[i].members = {choice.operators[i]};
  // value(C) is what makes C a uniform constant, whichever clause is dropped.
  for (const auto* clause : {&rule.where, &rule.safe, &rule.prefer, &rule.build}) {
    for (const Statement& statement : *clause) {
      rules::walk(statement.value, [&](const Expr& expr) {
        if (expr.kind != Kind::call || expr.name != "value") return;
        left.let.emplace_back(statement.repeats > 0 ? "" : statement.each, name_at("%kept", 0),
                              expr);
      });
    }
  }
  left.build.clear();
  for (const Statement& statement : rule.match) {
    const auto assigns_it = [&](const Statement& built) {
      return base_name(built.target) == base_name(statement.target);
    };
    if (std::ranges::none_of(rule.build, assigns_it)) continue;
    Expr root = statement.target;
    root.shape.clear();
    left.build.emplace_back(statement.each, root, root);
  }
  return left;
}

std::vector<Loosening> loosenings(const Rule& rule, const rules::VariantChoice& choice) {
  return Loosener(rule, choice).run();
}

Rule with_other_operator(const Rule& rule, const rules::VariantChoice& choice, const Step& step,
                         const tensor::Operator& other) {
  Rule changed = left_side_of(rule, choice);
  edit_node(changed, step, [&](Expr& node) {
    node.name = other.name;
    std::erase_if(node.attributes,
                  [&](const Expr& given) { return other.attribute(given.name) == nullptr; });
    for (const tensor::AttributeSpec& spec : other.attributes) {
      if (std::ranges::contains(node.attributes, spec.name, &Expr::name)) continue;
      node.attributes.push_back(
          {Kind::attribute, spec.name, {name_at("_", step.offset)}, step.offset});
    }
    node.args.resize(
        other.variadic ? std::max<std::size_t>(node.args.size(), 2) : other.operands.size(),
        name_at("_", step.offset));
  });
  drop_what_is_unbound(changed);
  return changed;
}

std::string to_text(const Expr& expr) {
  switch (expr.kind) {
    case Kind::integer:
      return fmt::to_string(expr.integer);
    case Kind::real:
      return fmt::to_string(expr.real);
    case Kind::text:
      return '"' + expr.name + '"';
    case Kind::name:
      return expr.name;
    case Kind::list:
      return "[" + listed(expr.args) + "]";
    case Kind::call:
      return call_text(expr);
    case Kind::node:
      return fmt::format("{}{}({})", expr.name,
                         expr.attributes.empty() ? "" : "<" + listed(expr.attributes) + ">",
                         listed(expr.args));
    case Kind::attribute:
      return expr.name + "=" + to_text(expr.args[0]);
    case Kind::spread:
      return to_text(expr.args[0]) + "...";
    case Kind::index:
      return fmt::format("{}[{}]", to_text(expr.args[0]), to_text(expr.args[1]));
    case Kind::range:
      return fmt::format("{}[{}:{}]", to_text(expr.args[0]), to_text(expr.args[1]),
                         expr.args.size() == 3 ? to_text(expr.args[2]) : "");
    case Kind::star:
      break;
  }
  return "*";
}

}  // namespace onnxsat::specimen
