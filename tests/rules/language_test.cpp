#include <gmock/gmock.h>

#include "rules/language/claims.h"
#include "rules/language/mistakes.h"
#include "rules/language/variant.h"

namespace onnxsat::rules {
namespace {

using testing::HasSubstr;

std::string complaint_about(const std::string& text) {
  try {
    for (const Rule& rule : parse_rules(text, "my.rules"))
      for_each_claim(rule, [](auto) { return true; });
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

int count_claims(const std::string& text) {
  int count = 0;
  for_each_claim(parse_rules(text, "my.rules")[0], [&](auto) { return ++count > 0; });
  return count;
}

TEST(RuleLanguage, PointsAtANameThatIsNotBound) {
  EXPECT_EQ(complaint_about("rule r\n  match Y = Add(w1, w2)\n  build Y = Add(w2, other)\n"),
            "my.rules:3:21: 'other' is used on the right but not bound on the left\n"
            "    build Y = Add(w2, other)\n"
            "                      ^");
}

TEST(RuleLanguage, NamesTheCauseOfEachMistake) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"rule r match Y = Rellu(X) build Y = X", "did you mean 'Relu'?"},
      {"rule r match Y = Gemm<alpah=1>(A, B) build Y = A", "did you mean 'alpha'?"},
      {"rule r match Y = Relu(X, Z) build Y = X", "Relu takes 1 operand, not 2"},
      {"rule r match Y = Concat(A, B) build Y = A", "Concat needs the attribute 'axis'"},
      {"rule r match Y = Relu(X) where rnak(X) == 1 build Y = X", "did you mean 'rank'?"},
      {"rule r match Y = Relu(X) where rank(X) = 1 build Y = X", "write '=='"},
      {"rule r match Y = Relu(X) where rank(X) build Y = X", "expected a condition"},
      {"rule r match Y = Relu(X) where not all(X > 0) build Y = X", "a whole condition"},
      {"rule r match Y = Relu(X)\nwehre X build Y = X", "did you mean 'where'?"},
      {"rule r match Y = Relu(X) build Z = X", "must assign a tensor that 'match' computes"},
      {"rule r match Y = Relu(X)", "has no 'build'"},
      {"rule r match each j: Y[j] = Relu(X[j]) build Y[0] = X", "mind its [j]"},
      {"rule r match Y = Relu(X: [N, R...]) where N == 1 or R[0] == 1 build Y = X",
       "has no value at some rank"},
      {"rule r match Y = Relu(X: [N]) where without([1, 2], N) == [1, 2] build Y = X",
       "must be a known whole number"},
      {"version 3", "this onnxsat reads up to 2"},
      {"version 1 rule r match Y = Relu(X) safe modest(1) build Y = X", "needs 'version 2'"},
      {"version 2 rule r match Y = Relu(X) prefer modest(1) build Y = X", "belongs in 'safe'"},
      {"version 2 rule r match Y = Relu(X) where largest(X) < 1 build Y = X", "belongs in 'safe'"},
      {"version 2 rule r match Y = Relu(X) safe original(Y) build Y = X", "belongs in 'prefer'"},
      {"version 2 rule r match Y = Relu(safe) build Y = safe", "expected an expression"},
      {"rule r match Y = " + std::string(5000, '('), "nested too deeply"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(complaint_about(text), HasSubstr(cause));
}

TEST(RuleLanguage, ReadsWindowsLineEndsTabsAndOtherScripts) {
  const auto rules =
      parse_rules("# Zwei\r\n# Zeilen\r\nrule größer\r\n\tmatch Y = Relu(入力)\r\n\tbuild Y = 入力",
                  "a/b.rules");
  ASSERT_EQ(rules.size(), 1);
  EXPECT_EQ(rules[0].name, "größer");
  EXPECT_EQ(rules[0].group, "b");
  EXPECT_EQ(rules[0].description, "Zwei Zeilen");
}

TEST(RuleLanguage, ReadsTheSafeClauseUnlessTheFileIsOfVersion1) {
  for (const std::string version : {"", "version 2\n"}) {
    const Rule rule = parse_rules(version +
                                      "rule r match Y = Add(X, B) where rank(X) == 1\n"
                                      "safe modest(largest(B)), rank(B) < 2\n"
                                      "prefer const(B) build Y = Add(B, X)",
                                  "my.rules")[0];
    const Variant variant = make_variant(rule, {}).value();
    EXPECT_EQ(variant.where.size(), 1);
    EXPECT_EQ(variant.safe.size(), 2);
    EXPECT_EQ(variant.prefer.size(), 1);
  }
}

TEST(Version1, ConditionsOnRoundingMoveFromPreferToSafe) {
  for (const std::string version : {"", "version 1\n"}) {
    const Rule rule = parse_rules(version +
                                      "rule r match Y = Add(X: [N], B)\n"
                                      "prefer const(B), N > 4 and modest(largest(B)),\n"
                                      "       static(N) or largest(B) < 2 build Y = Add(B, X)",
                                  "my.rules")[0];
    const auto tops = [](const std::vector<Statement>& statements) {
      std::vector<std::string> names;
      for (const Statement& statement : statements) names.push_back(statement.value.name);
      return names;
    };
    EXPECT_THAT(tops(rule.prefer), testing::ElementsAre("const", ">"));
    EXPECT_THAT(tops(rule.safe), testing::ElementsAre("modest", "or"));
  }
}

TEST(Version1, SafeMayStillBeAName) {
  for (const std::string version : {"", "version 1\n"}) {
    EXPECT_EQ(count_claims(version + "rule r scope rank <= 1 match Y = Relu(safe) build Y = safe"),
              2);
    EXPECT_EQ(count_claims(version + "rule r scope rank <= 2 match Y = Relu(X)\n"
                                     "let safe = rank(X) == 1 where\n safe\n build Y = X"),
              1);
  }
}

TEST(Claims, CoverEveryRankAndPermutation) {
  EXPECT_EQ(count_claims("rule r scope rank <= 3 match Y = Transpose<perm=$p>(X) build Y = X"),
            1 + 1 + 2 + 6);
}

TEST(Claims, CoverEveryArityWithMembersOfOneRank) {
  EXPECT_EQ(
      count_claims("rule r scope rank <= 2, arity <= 4\n"
                   "match each j: T[j] = Relu(X[j]) Y = Concat<axis=$a>(T[*]) build Y = X[0]"),
      3 * (1 + 2));
}

TEST(Library, EveryRuleIsWellFormedAndDescribed) {
  for (const Rule& rule : builtin_rules()) {
    SCOPED_TRACE(rule.name);
    EXPECT_NO_THROW(check_rule(rule));
    EXPECT_NE(rule.description, "");
    EXPECT_EQ(std::ranges::count(builtin_rules(), rule.name, &Rule::name), 1);
  }
}

}  // namespace
}  // namespace onnxsat::rules
