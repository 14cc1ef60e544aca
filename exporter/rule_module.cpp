#include "exporter/rule_module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "exporter/python_text.h"
#include "exporter/refusal.h"
#include "exporter/rule_class.h"
#include "exporter/support.h"

namespace onnxsat::exporter {
namespace {

// More would be no file to read and keep.
constexpr std::size_t kMostClasses = 24;
constexpr int kMostLengths = 3;

struct SharedClass {
  RuleClass code;
  std::vector<const rules::VariantChoice*> choices;
};

std::vector<SharedClass> classes_of(const rules::Rule& rule,
                                    std::span<const rules::VariantChoice> choices) {
  std::vector<SharedClass> classes;
  for (const rules::VariantChoice& choice : choices) {
    RuleClass code = write_class(rule, rules::make_variant(rule, choice).value(), true);
    if (code.lengths > kMostLengths)
      throw Refusal("its shapes can be cut into runs in too many ways");
    const auto known = std::ranges::find_if(
        classes, [&](const SharedClass& other) { return other.code.body == code.body; });
    if (known == classes.end()) {
      classes.emplace_back(std::move(code), std::vector{&choice});
    } else {
      known->choices.push_back(&choice);
      known->code.can_commute &= code.can_commute;
      known->code.has_commutative_node |= code.has_commutative_node;
    }
    if (classes.size() > kMostClasses) {
      throw Refusal(
          fmt::format("a pattern has a fixed number of operands, so it would take more "
                      "than {} classes",
                      kMostClasses));
    }
  }
  for (SharedClass& shared : classes) {
    if (shared.choices.size() == 1)
      shared.code = write_class(rule, rules::make_variant(rule, *shared.choices[0]).value(), false);
  }
  return classes;
}

// The entries of the rule set for one class.
std::string instances_of(const std::string& name, const SharedClass& shared, int rank) {
  std::string text;
  for (const rules::VariantChoice* choice : shared.choices) {
    std::vector<std::string> arguments;
    for (const tensor::Operator* definition : choice->operators) {
      if (shared.code.takes_operators) arguments.push_back(string_literal(definition->name));
    }
    std::string loops;
    for (int i = 0; i < shared.code.lengths; ++i) {
      arguments.emplace_back(1, "ijk"[i]);
      loops += fmt::format(" for {} in range({})", arguments.back(), rank + 1);
    }
    const std::string instance = fmt::format("{}.rule({})", name, fmt::join(arguments, ", "));
    text +=
        line_of_code(8, loops.empty() ? instance + "," : fmt::format("*({}{}),", instance, loops));
  }
  return text;
}

std::string docstring_of(const rules::Rule& rule) {
  std::string text = rule.description.empty() ? rule.name : rule.description;
  if (rule.fast_math) {
    text +=
        "\n\nThis is fast math: where the model gives a NaN or an infinity, the result may give a\n"
        "number, and a NaN or an infinity may reach elements that were finite.";
  }
  text +=
      rule.tested.empty()
          ? "\n\nonnxsat proved this rule, and wrote this file from it:\n\n"
          : fmt::format(
                "\n\nonnxsat wrote this file from a rule that is tested, and not proved ({}):\n\n",
                rule.tested);
  text += rule.source->text.substr(rule.begin, rule.end - rule.begin);
  return fmt::format("\"\"\"{}\"\"\"\n", long_string_body(text));
}

}  // namespace

std::string class_name(const rules::Rule& rule) {
  std::string name;
  bool starts_word = true;
  for (const unsigned char c : rule.name) {
    if (c != '_') name += static_cast<char>(starts_word ? std::toupper(c) : c);
    starts_word = c == '_';
  }
  // It may not hide what the file imports.
  return is_keyword(name) || imports_for(name).contains(" " + name + "\n") ? name + "Rule" : name;
}

std::string rule_module(const rules::Rule& rule, std::span<const rules::VariantChoice> choices) {
  const std::vector<SharedClass> classes = classes_of(rule, choices);
  std::string code;
  std::string instances;
  bool can_commute = true;
  bool has_commutative_node = false;
  for (const SharedClass& shared : classes) {
    const std::string name =
        class_name(rule) +
        (classes.size() == 1 ? "" : fmt::to_string(&shared - classes.data() + 1));
    code += fmt::format("class {}(RewriteRuleClassBase):\n{}\n\n", name, shared.code.body);
    instances += instances_of(name, shared, rule.scope.rank);
    can_commute &= shared.code.can_commute;
    has_commutative_node |= shared.code.has_commutative_node;
  }
  code +=
      "# From here to `rules` at the end is what the methods above call.\n\n\n" + support_for(code);
  code += fmt::format("rules = RewriteRuleSet(\n    [\n{}    ],\n{})\n", instances,
                      can_commute && has_commutative_node ? "    commute=True,\n" : "");
  return fmt::format("{}\n{}\n\n{}", docstring_of(rule), imports_for(code), code);
}

}  // namespace onnxsat::exporter
