#include "rules/language/migration.h"

#include <algorithm>
#include <array>
#include <utility>

#include "rules/language/variant.h"

namespace onnxsat::rules {
namespace {

bool asks_about_rounding(const Expr& condition) {
  bool asks = false;
  walk(condition, [&](const Expr& expr) {
    asks |= expr.kind == Expr::Kind::call && (expr.name == "largest" || expr.name == "modest");
  });
  return asks;
}

// The halves of an `and` go their own ways, so that one on a run-time size still counts as met.
void rehome(const Statement& condition, Rule& rule) {
  if (!asks_about_rounding(condition.value)) {
    rule.prefer.push_back(condition);
  } else if (condition.value.name == "and") {
    for (const Expr& half : condition.value.args) rehome({condition.each, {}, half}, rule);
  } else {
    rule.safe.push_back(condition);
  }
}

}  // namespace

bool binds_name(std::span<const Token> tokens, std::string_view word) {
  constexpr std::array kAfterName = {"=", ":", ",", ")", "[", "]", ">", "...", "in"};
  const auto binds = [&](const Token& token, const Token& next) {
    return token.kind == Token::Kind::name && token.spelling == word &&
           std::ranges::contains(kAfterName, next.spelling);
  };
  return std::ranges::adjacent_find(tokens, binds) != tokens.end();
}

void migrate_from_version_1(Rule& rule) {
  rule.migrated = true;
  for (const Statement& condition : std::exchange(rule.prefer, {})) rehome(condition, rule);
}

}  // namespace onnxsat::rules
