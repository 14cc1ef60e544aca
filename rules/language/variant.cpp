#include "rules/language/variant.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "io/wording.h"
#include "rules/language/mistakes.h"

namespace onnxsat::rules {
namespace {

using Kind = Expr::Kind;
using tensor::Operator;

constexpr std::size_t kMostChoices = 20000;

Expr named(std::string name, std::size_t offset) {
  return {Kind::name, std::move(name), {}, offset};
}
Expr whole(std::int64_t value, std::size_t offset) {
  return {Kind::integer, "", {}, offset, value};
}
Expr attribute(std::string name, Expr value) {
  const std::size_t offset = value.offset;
  return {Kind::attribute, std::move(name), {std::move(value)}, offset};
}

std::vector<std::string> operand_runs(const Rule& rule) {
  std::vector<std::string> runs;
  walk(rule.match, [&](const Expr& expr) {
    if (expr.kind != Kind::node) return;
    for (const Expr& operand : expr.args) {
      if (operand.kind != Kind::spread) continue;
      if (operand.args[0].kind != Kind::name || rule.is_group()) {
        throw rule.error_at(operand.offset,
                            "a run of operands is a plain name, in a rule without 'each'");
      }
      if (!std::ranges::contains(runs, operand.args[0].name)) runs.push_back(operand.args[0].name);
    }
  });
  return runs;
}

// Writes out the generic parts of statements: subscripts, runs, chosen operators and bundles.
class Expander {
 public:
  Expander(const Rule& rule, const VariantChoice& choice) : rule_(rule), choice_(choice) {}

  std::vector<Statement> expand(const std::vector<Statement>& statements, bool matching) {
    matching_ = matching;
    std::vector<Statement> result;
    for (const Statement& statement : statements) {
      each_ = statement.each;
      count_ = statement.repeats > 0 ? statement.repeats : choice_.members;
      if (!each_.empty() && count_ == 0) {
        throw rule_.error_at(statement.value.offset, "'each' needs an 'each' in the match");
      }
      if (each_.empty() && choice_.members == 1) continue;
      for (member_ = 0; member_ < (each_.empty() ? 1 : count_); ++member_) add(result, statement);
    }
    return result;
  }

 private:
  void add(std::vector<Statement>& result, const Statement& statement) {
    const std::string member = each_.empty() ? "" : fmt::format("[{}]", member_);
    if (statement.value.kind != Kind::node || statement.value.name != "Split") {
      result.emplace_back(member, one(statement.target), one(statement.value));
      return;
    }
    const std::vector<Expr> targets = many(statement.target);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      result.emplace_back(member, targets[i],
                          piece_of(statement.value, static_cast<std::int64_t>(i)));
    }
  }

  // Inside, a Split is several Slices.
  Expr piece_of(const Expr& split, std::int64_t position) {
    const auto axis = std::ranges::find(split.attributes, "axis", &Expr::name);
    const auto sizes = std::ranges::find(split.attributes, "split", &Expr::name);
    if (matching_) throw rule_.error_at(split.offset, "a model's Split is matched as Slices");
    if (split.attributes.size() != 2 || axis == split.attributes.end() ||
        sizes == split.attributes.end() || split.args.size() != 1) {
      throw rule_.error_at(split.offset, "write Y[*] = Split<axis=..., split=[...]>(T)");
    }
    const std::size_t at = split.offset;
    const Expr lengths = one(sizes->args[0]);
    const Expr earlier{Kind::range, "", {lengths, whole(0, at), whole(position, at)}, at};
    Expr slice{Kind::node, "Slice", {one(split.args[0])}, at};
    slice.attributes = {one(*axis), attribute("start", {Kind::call, "sum", {earlier}, at}),
                        attribute("count", {Kind::index, "", {lengths, whole(position, at)}, at})};
    return slice;
  }

  Expr one(const Expr& expr) {
    std::vector<Expr> expanded = many(expr);
    if (expanded.size() != 1)
      throw rule_.error_at(expr.offset, "this stands for several things, where one belongs");
    return std::move(expanded[0]);
  }

  std::vector<Expr> all(const std::vector<Expr>& exprs) {
    std::vector<Expr> result;
    for (const Expr& expr : exprs) std::ranges::move(many(expr), std::back_inserter(result));
    return result;
  }

  std::vector<Expr> many(const Expr& expr) {
    std::vector<Expr> result;
    const bool on_name = !expr.args.empty() && expr.args[0].kind == Kind::name;
    const std::string base = on_name ? expr.args[0].name : "";
    if (expr.kind == Kind::name && expr.name == each_) {
      result.push_back(whole(member_, expr.offset));
    } else if (expr.kind == Kind::spread && choice_.run_lengths.contains(base)) {
      for (int i = 0; i < choice_.run_lengths.at(base); ++i) {
        result.push_back(named(fmt::format("{}#{}", base, i), expr.offset));
      }
    } else if (expr.kind == Kind::index && expr.args[1].kind == Kind::star) {
      if (!members_.contains(base))
        throw rule_.error_at(expr.offset, "[*] follows a name that 'each' gives a subscript");
      for (int i = 0; i < members_.at(base); ++i)
        result.push_back(named(fmt::format("{}[{}]", base, i), expr.offset));
    } else if (const auto member =
                   expr.kind == Kind::index && on_name ? subscript(expr) : std::nullopt) {
      result.push_back(named(fmt::format("{}[{}]", base, *member), expr.offset));
      result.back().shape = all(expr.shape);
    } else {
      result.emplace_back(expr.kind, expr.name, all(expr.args), expr.offset, expr.integer,
                          expr.real);
      result.back().shape = all(expr.shape);
      if (expr.kind == Kind::node) complete_node(result.back(), expr.attributes);
    }
    return result;
  }

  std::optional<std::int64_t> subscript(const Expr& indexed) {
    const Expr& index = indexed.args[1];
    if (index.kind == Kind::name && !each_.empty() && index.name == each_) {
      members_[indexed.args[0].name] = count_;
      return member_;
    }
    if (index.kind == Kind::integer && members_.contains(indexed.args[0].name))
      return index.integer;
    return std::nullopt;
  }

  const Operator& definition_of(const Expr& node) {
    std::vector<std::string> known;
    for (std::size_t i = 0; i < rule_.choices.size(); ++i) {
      if (rule_.choices[i].name == node.name) return *choice_.operators[i];
    }
    for (const Operator& entry : tensor::operators()) {
      if (entry.in_class("ForProofs")) continue;
      if (entry.name == node.name) return entry;
      known.push_back(entry.name);
    }
    const bool reshapes =
        node.name == "Squeeze" || node.name == "Unsqueeze" || node.name == "Flatten";
    throw rule_.error_at(
        node.offset,
        fmt::format("'{}' is not a modelled operator{}", io::printable(node.name),
                    reshapes ? "; it is a Reshape here" : io::did_you_mean(node.name, known)));
  }

  // In `Conv<a...>`, the attributes that are not listed are a.strides, a.pads and so on.
  void complete_node(Expr& node, const std::vector<Expr>& given) {
    const Operator& definition = definition_of(node);
    node.name = definition.name;
    std::vector<std::string> known;
    for (const auto& spec : definition.attributes) known.push_back(spec.name);
    for (const Expr& item : given) {
      if (item.kind != Kind::attribute) continue;
      if (definition.attribute(item.name) == nullptr) {
        throw rule_.error_at(
            item.offset, fmt::format("{} has no attribute '{}'{}", node.name,
                                     io::printable(item.name), io::did_you_mean(item.name, known)));
      }
      if (std::ranges::contains(node.attributes, item.name, &Expr::name)) {
        throw rule_.error_at(item.offset, fmt::format("'{}' is given twice", item.name));
      }
      node.attributes.push_back(attribute(item.name, one(item.args[0])));
    }
    for (const Expr& item : given) {
      if (item.kind == Kind::spread) add_bundle(node, one(item.args[0]), known);
    }
  }

  void add_bundle(Expr& node, const Expr& bundle, const std::vector<std::string>& attributes) {
    if (matching_) bundled_.insert(bundle.name);
    if (bundle.kind != Kind::name || !bundled_.contains(bundle.name)) {
      throw rule_.error_at(bundle.offset, "these attributes are not bound on the left");
    }
    for (const std::string& name : attributes) {
      if (std::ranges::contains(node.attributes, name, &Expr::name)) continue;
      const std::string entry = bundle.name + "." + name;
      if (matching_) bundled_.insert(entry);
      if (bundled_.contains(entry))
        node.attributes.push_back(attribute(name, named(entry, bundle.offset)));
    }
  }

  const Rule& rule_;
  const VariantChoice& choice_;
  bool matching_ = false;
  std::string each_;
  int member_ = 0;
  int count_ = 0;
  // The names that have a subscript, with how many of each there are.
  std::map<std::string, int> members_;
  std::set<std::string> bundled_;
};

// Turns nested match statements into steps.
class Flattener {
 public:
  Flattener(const Rule& rule, Variant& variant) : rule_(rule), variant_(variant) {}

  // False if an operator has too few operands left.
  bool add(const Statement& statement) {
    const Expr& target = statement.target;
    if (target.kind != Kind::name)
      throw rule_.error_at(target.offset, "expected a name before '='");
    if (statement.value.kind != Kind::node)
      throw rule_.error_at(statement.value.offset, "expected an operator here");
    member_ = statement.each;
    const std::size_t step = node(statement.value);
    if (variant_.step_named(target.name)) {
      throw rule_.error_at(target.offset,
                           fmt::format("'{}' already names a tensor", io::printable(target.name)));
    }
    variant_.steps[step].name = target.name;
    annotate(step, target);
    return complete_;
  }

 private:
  std::size_t push(Step step) {
    if (step.name.empty()) step.name = fmt::format("%{}{}", step.offset, member_);
    variant_.steps.push_back(std::move(step));
    return variant_.steps.size() - 1;
  }

  void annotate(std::size_t step, const Expr& expr) {
    if (expr.shape.empty()) return;
    Step& annotated = variant_.steps[step];
    // The members of a group repeat what they share.
    if (annotated.shape && annotated.shape->offset != expr.shape[0].offset) {
      throw rule_.error_at(expr.offset, "this tensor has been given a shape already");
    }
    if (!annotated.shape) annotated.shape = expr.shape[0];
  }

  std::size_t operand(const Expr& expr, tensor::Role role) {
    std::optional<std::size_t> step;
    if (expr.kind == Kind::node) {
      step = node(expr, role);
    } else if (expr.kind != Kind::name) {
      step = push({.offset = expr.offset, .role = role, .uniform = true, .literal = expr});
    } else if (step = variant_.step_named(expr.name); !step) {
      step = push({.name = expr.name == "_" ? "" : expr.name, .offset = expr.offset, .role = role});
    }
    annotate(*step, expr);
    return *step;
  }

  std::size_t node(const Expr& expr, tensor::Role role = tensor::Role::data) {
    const Operator& definition = *tensor::find_operator(expr.name);
    Step step{.offset = expr.offset, .definition = &definition};
    if (definition.operands.empty() && !expr.args.empty()) check_operand_count(rule_, expr);
    add_operands(step, expr, role);
    if (definition.variadic && expr.args.empty()) {
      complete_ = false;
    } else {
      check_operand_count(rule_, expr);
    }
    if (definition.zero_bias && step.operands.size() < definition.operands.size()) {
      const std::string name = fmt::format("%bias{}{}", expr.offset, member_);
      step.operands.push_back(
          push({.name = name, .offset = expr.offset, .uniform = true, .zero_bias = true}));
    }
    for (const auto& spec : definition.attributes) {
      const auto given = std::ranges::find(expr.attributes, spec.name, &Expr::name);
      step.attributes.push_back(given == expr.attributes.end() ? std::nullopt
                                                               : std::optional(given->args[0]));
    }
    check_required_attributes(rule_, expr, false);
    return push(std::move(step));
  }

  // The operands of runs come last, so that they can take their rank from a sibling.
  void add_operands(Step& step, const Expr& expr, tensor::Role role) {
    // What is only moved on its way to being a condition or an index is one too.
    std::vector<tensor::Role> roles = step.definition->operands;
    if (step.definition->in_class("Movement"))
      std::ranges::replace(roles, tensor::Role::data, role);
    step.operands.resize(expr.args.size());
    std::optional<std::size_t> sibling;
    for (const bool runs : {false, true}) {
      for (std::size_t i = 0; i < expr.args.size(); ++i) {
        if (expr.args[i].name.contains('#') != runs) continue;
        const std::size_t known = variant_.steps.size();
        step.operands[i] = operand(expr.args[i], roles[std::min(i, roles.size() - 1)]);
        if (runs && step.operands[i] >= known)
          variant_.steps[step.operands[i]].same_rank_as = sibling;
        if (!sibling) sibling = step.operands[i];
      }
    }
  }

  const Rule& rule_;
  Variant& variant_;
  std::string member_;
  bool complete_ = true;
};

std::vector<Assignment> assignments(const Rule& rule, std::vector<Statement> statements) {
  std::vector<Assignment> result;
  for (Statement& statement : statements) {
    if (statement.target.kind != Kind::name || !statement.target.shape.empty()) {
      throw rule.error_at(statement.target.offset, "expected a plain name before '='");
    }
    result.emplace_back(std::move(statement.target.name), std::move(statement.value));
  }
  return result;
}

std::vector<Expr> conditions(std::vector<Statement> statements) {
  std::vector<Expr> result;
  for (Statement& statement : statements) result.push_back(std::move(statement.value));
  return result;
}

void mark_uniform_constants(Variant& variant, const std::vector<Statement>& statements) {
  walk(statements, [&](const Expr& expr) {
    if (expr.kind != Kind::call || expr.name != "value" || expr.args.size() != 1) return;
    if (const auto step = variant.step_named(expr.args[0].name))
      variant.steps[*step].uniform = true;
  });
}

std::string label_of(const Rule& rule, const VariantChoice& choice) {
  std::string label;
  for (std::size_t i = 0; i < rule.choices.size(); ++i) {
    label += fmt::format("{}={}, ", rule.choices[i].name, choice.operators[i]->name);
  }
  if (choice.members > 0) label += fmt::format("{} members, ", choice.members);
  for (const auto& [run, length] : choice.run_lengths)
    label += fmt::format("{} in {}, ", length, run);
  return label;
}

}  // namespace

std::optional<std::size_t> Variant::step_named(std::string_view name) const {
  const auto found = std::ranges::find(steps, name, &Step::name);
  if (found == steps.end()) return std::nullopt;
  return found - steps.begin();
}

std::vector<VariantChoice> variant_choices(const Rule& rule) {
  std::vector<VariantChoice> choices(1);
  const auto extend = [&](std::size_t options, const auto& choose) {
    std::vector<VariantChoice> extended;
    for (const VariantChoice& choice : choices) {
      for (std::size_t i = 0; i < options; ++i) {
        if (!choose(extended.emplace_back(choice), i)) extended.pop_back();
      }
      if (extended.size() > kMostChoices)
        throw rule.error_at(rule.begin, "this rule has too many cases");
    }
    choices = std::move(extended);
  };
  for (const OperatorChoice& generic : rule.choices) {
    extend(generic.members.size(), [&](VariantChoice& choice, std::size_t i) {
      choice.operators.push_back(generic.members[i]);
      return true;
    });
  }
  for (const std::string& run : operand_runs(rule)) {
    extend(rule.scope.arity + 1, [&](VariantChoice& choice, std::size_t length) {
      choice.run_lengths[run] = static_cast<int>(length);
      int total = 0;
      for (const auto& [name, taken] : choice.run_lengths) total += taken;
      return total <= rule.scope.arity;
    });
  }
  return choices;
}

std::optional<Variant> make_variant(const Rule& rule, const VariantChoice& choice) {
  Variant variant{label_of(rule, choice)};
  Expander expander(rule, choice);
  Flattener flattener(rule, variant);
  for (const Statement& statement : expander.expand(rule.match, true)) {
    if (!flattener.add(statement)) return std::nullopt;
  }
  const auto expand = [&](const std::vector<Statement>& statements) {
    std::vector<Statement> expanded = expander.expand(statements, false);
    mark_uniform_constants(variant, expanded);
    return expanded;
  };
  variant.let = assignments(rule, expand(rule.let));
  variant.where = conditions(expand(rule.where));
  variant.safe = conditions(expand(rule.safe));
  variant.prefer = conditions(expand(rule.prefer));
  if (choice.members == 1) return variant;
  variant.build = assignments(rule, expand(rule.build));
  for (const Assignment& assignment : variant.build) {
    const auto step = variant.step_named(assignment.name);
    if (step && !std::ranges::contains(variant.roots, *step)) variant.roots.push_back(*step);
  }
  return variant;
}

std::optional<int> member_of(std::string_view name) {
  const std::size_t open = name.find('[');
  if (open == std::string_view::npos) return std::nullopt;
  return name[open + 1] - '0';
}

std::string first_member_name(std::string_view name) {
  std::string first(name);
  if (const std::size_t open = name.find('['); open != std::string_view::npos)
    first[open + 1] = '0';
  return first;
}

void walk(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  visit(expr);
  for (const auto* parts : {&expr.args, &expr.attributes, &expr.shape}) {
    for (const Expr& part : *parts) walk(part, visit);
  }
}

void walk(const std::vector<Statement>& statements, const std::function<void(const Expr&)>& visit) {
  for (const Statement& statement : statements) walk(statement.value, visit);
}

}  // namespace onnxsat::rules
