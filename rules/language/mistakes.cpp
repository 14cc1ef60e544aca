#include "rules/language/mistakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/wording.h"
#include "rules/language/interpreter.h"
#include "rules/language/variant.h"

namespace onnxsat::rules {
namespace {

using Kind = Expr::Kind;

// The only clause in which a function may stand, or else nothing.
std::string_view home_of(std::string_view function) {
  constexpr std::array kForSafe = {"largest", "least", "modest", "noisy", "negligible", "tolerant"};
  constexpr std::array kForPrefer = {"static", "original", "rescaled"};
  if (std::ranges::contains(kForSafe, function)) return "safe";
  return std::ranges::contains(kForPrefer, function) ? "prefer" : "";
}

// Follows a variant in the order that the interpreter binds its names.
class NameCheck {
 public:
  explicit NameCheck(const Rule& rule) : rule_(rule) {}

  void run(const Variant& variant) {
    for (const Step& step : variant.steps) {
      for (const auto& attribute : step.attributes) {
        if (attribute) pattern(*attribute);
      }
      if (step.literal) use(*step.literal, "before it is bound");
      if (step.shape) pattern(*step.shape);
      bound_.push_back(step.name);
      if (step.uniform && step.definition != nullptr) {
        throw rule_.error_at(step.offset, "value() takes a tensor that the match does not compute");
      }
    }
    clause_ = "let";
    assign(variant.let, "but not bound by the match");
    conditions("where", variant.where);
    conditions("safe", variant.safe);
    conditions("prefer", variant.prefer);
    clause_ = "build";
    assign(variant.build, "on the right but not bound on the left");
  }

 private:
  void conditions(std::string_view clause, const std::vector<Expr>& list) {
    clause_ = clause;
    for (const Expr& condition : list)
      use(condition, "in a condition but not bound by the match", true);
  }

  void pattern(const Expr& expr) {
    if (expr.kind == Kind::name) {
      bound_.push_back(expr.name);
    } else if (expr.kind == Kind::list || expr.kind == Kind::spread) {
      for (const Expr& item : expr.args) pattern(item);
    } else {
      use(expr, "before it is bound");
    }
  }

  void assign(const std::vector<Assignment>& assignments, std::string_view complaint) {
    for (const Assignment& assignment : assignments) {
      use(assignment.value, complaint);
      bound_.push_back(assignment.name);
    }
  }

  void use(const Expr& whole, std::string_view complaint, bool is_condition = false) {
    walk(whole, [&](const Expr& expr) {
      if (!expr.shape.empty())
        throw rule_.error_at(expr.offset, "a shape is given in 'match' only");
      if (expr.kind == Kind::call) call(expr, is_condition && &expr == &whole);
      if (expr.kind == Kind::node) node(expr);
      if (expr.kind != Kind::name || std::ranges::contains(bound_, expr.name) ||
          predefined(expr.name))
        return;
      const std::string base = expr.name.substr(0, expr.name.find('['));
      std::vector<std::string> known;
      for (const std::string& name : bound_)
        known.push_back(name.substr(0, name.find_first_of("[#")));
      const bool other_form = std::ranges::contains(known, base);
      throw rule_.error_at(expr.offset,
                           fmt::format("'{}' is used {}{}", io::printable(base), complaint,
                                       other_form ? " in this form; mind its [j] or its ..."
                                                  : io::did_you_mean(base, known)));
    });
  }

  void call(const Expr& expr, bool whole_condition) {
    if (!std::ranges::contains(function_names(), expr.name)) {
      throw rule_.error_at(expr.offset,
                           fmt::format("there is no function '{}'{}", io::printable(expr.name),
                                       io::did_you_mean(expr.name, function_names())));
    }
    // A proof would see only one of their two answers.
    const std::string_view home = home_of(expr.name);
    // Version 1 let one condition ask about both rounding and profit.
    const bool moved_along = rule_.migrated && clause_ == "safe";
    if (!home.empty() && home != clause_ && !moved_along)
      throw rule_.error_at(expr.offset, fmt::format("{}() belongs in '{}'", expr.name, home));
    if ((expr.name == "threshold" || expr.name == "typical") && clause_ == "match")
      throw rule_.error_at(expr.offset, expr.name + "() does not belong in 'match'");
    // The prover can assume these, but not deny them.
    if ((expr.name == "all" || expr.name == "near") && !whole_condition) {
      throw rule_.error_at(expr.offset,
                           fmt::format("{}() must be a whole condition by itself", expr.name));
    }
  }

  void node(const Expr& expr) {
    if (clause_ != "build")
      throw rule_.error_at(expr.offset, "an operator belongs in 'match' or 'build'");
    if (!tensor::find_operator(expr.name)->variadic) check_operand_count(rule_, expr);
    check_required_attributes(rule_, expr, true);
  }

  const Rule& rule_;
  std::vector<std::string> bound_;
  std::string_view clause_ = "match";
};

// A group's match is its members, then at most one operator over exactly T[*].
void check_group(const Rule& rule) {
  for (const Statement& statement : rule.match) {
    if (!statement.each.empty()) continue;
    const auto& operands = statement.value.args;
    const bool collects = statement.value.kind == Kind::node && operands.size() == 1 &&
                          operands[0].kind == Kind::index && operands[0].args[1].kind == Kind::star;
    if (collects && &statement == &rule.match.back()) continue;
    throw rule.error_at(
        statement.value.offset,
        "beside 'each', a match has only a last line such as Y = Concat<axis=1>(T[*])");
  }
}

}  // namespace

void check_operand_count(const Rule& rule, const Expr& node) {
  const tensor::Operator& definition = *tensor::find_operator(node.name);
  const std::size_t given = node.args.size();
  const std::size_t wanted = definition.operands.size();
  if (given == wanted || (definition.variadic && given > wanted) ||
      (definition.zero_bias && given + 1 == wanted))
    return;
  const bool has_attributes = given > wanted && !definition.attributes.empty();
  throw rule.error_at(
      node.offset,
      fmt::format("{} takes {} operand{}, not {}{}", node.name, wanted, wanted == 1 ? "" : "s",
                  given, has_attributes ? "; sizes and axes are attributes here" : ""));
}

void check_required_attributes(const Rule& rule, const Expr& node, bool building) {
  for (const auto& spec : tensor::find_operator(node.name)->attributes) {
    if (std::ranges::contains(node.attributes, spec.name, &Expr::name)) continue;
    if (tensor::default_value(spec, 0) || (building && spec.name == "type")) continue;
    throw rule.error_at(node.offset,
                        fmt::format("{} needs the attribute '{}'", node.name, spec.name));
  }
}

void check_rule(const Rule& rule) {
  if (rule.is_group()) check_group(rule);
  for (VariantChoice choice : variant_choices(rule)) {
    for (choice.members = rule.is_group() ? 1 : 0; choice.members <= (rule.is_group() ? 2 : 0);
         ++choice.members) {
      const auto variant = make_variant(rule, choice);
      if (!variant) continue;
      NameCheck(rule).run(*variant);
      const auto is_variable = [&](std::size_t step) {
        return variant->steps[step].definition == nullptr;
      };
      if (choice.members != 1 &&
          (variant->roots.empty() || std::ranges::any_of(variant->roots, is_variable))) {
        throw rule.error_at(
            rule.build.back().target.offset,
            "'build' must assign a tensor that 'match' computes, and none that it only reads");
      }
    }
  }
}

}  // namespace onnxsat::rules
