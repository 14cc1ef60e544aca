#include <gmock/gmock.h>

#include "rules/language/claims.h"
#include "rules/language/mistakes.h"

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
      {"version 2", "this onnxsat reads up to 1"},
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
