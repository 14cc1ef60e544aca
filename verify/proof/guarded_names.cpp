#include "verify/proof/guarded_names.h"

#include <algorithm>

#include "rules/language/variant.h"

namespace onnxsat::verify {
namespace {

using rules::Expr;

void gather_names(const Expr& expr, std::initializer_list<std::string_view> functions, bool inside,
                  std::vector<std::string>& names) {
  if (inside && expr.kind == Expr::Kind::name) names.push_back(expr.name);
  if (expr.kind == Expr::Kind::call && expr.name == "not") return;
  inside |= expr.kind == Expr::Kind::call && std::ranges::contains(functions, expr.name);
  for (const Expr& arg : expr.args) gather_names(arg, functions, inside, names);
}

}  // namespace

std::vector<std::string> names_asked_about(const rules::Rule& rule,
                                           std::initializer_list<std::string_view> functions) {
  std::vector<std::string> names;
  for (const auto* clause : {&rule.where, &rule.safe, &rule.prefer}) {
    for (const rules::Statement& statement : *clause)
      gather_names(statement.value, functions, false, names);
  }
  return names;
}

bool is_among(const std::string& name, const std::vector<std::string>& names) {
  return std::ranges::contains(names, name.substr(0, name.find('[')));
}

bool is_declared_scalar(const rules::Rule& rule, const std::string& name) {
  bool found = false;
  walk(rule.match, [&](const Expr& expr) {
    found |= expr.name == name && !expr.shape.empty() && expr.shape[0].args.empty();
  });
  return found;
}

std::optional<std::string> argument_of(const std::string& function, tensor::Term symbol) {
  const std::string& name = symbol.name();
  if (!name.starts_with(function + "(")) return std::nullopt;
  return name.substr(function.size() + 1, name.size() - function.size() - 2);
}

}  // namespace onnxsat::verify
