#include <gmock/gmock.h>

#include <ranges>

#include "specimen/drawing.h"
#include "specimen/loosening.h"
#include "specimen/matching.h"

namespace onnxsat::specimen {
namespace {

const rules::Rule& padding_rule() {
  static const rules::Rule rule = rules::parse_rules(R"(
    rule r
      match  Y = Mul(Pad<pads=$p>(X: [M, N]), 2)
      where  $p >= 0, M - (N - 1) != 0
      build  Y = Pad<pads=$p>(Mul(X, 2)))",
                                                     "test")[0];
  return rule;
}

// How a rule reacts to each of some specimens of another.
std::vector<Reaction> reactions(const rules::Rule& rule, const rules::Rule& drawn_from) {
  Random random(0);
  const rules::Variant variant = rules::make_variant(drawn_from, {}).value();
  std::vector<Reaction> found;
  for (int i = 0; i < 10; ++i) {
    if (const auto drawn = draw(drawn_from, variant, {}, random))
      found.push_back(reaction_of(rule, drawn->before));
  }
  EXPECT_GE(found.size(), 5);
  return found;
}

TEST(Specimen, ARuleFiresOnEachOfItsOwn) {
  EXPECT_THAT(reactions(padding_rule(), padding_rule()), testing::Each(Reaction::fires));
}

TEST(Loosening, DropsEachConditionOfTheMatchInTurn) {
  std::vector<std::string> guards;
  for (const Loosening& loosening : loosenings(padding_rule(), {}))
    guards.push_back(loosening.guard);
  EXPECT_THAT(guards, testing::UnorderedElementsAre("where $p >= 0", "where M - (N - 1) != 0",
                                                    "X: [M, N]", "Pad has its default value",
                                                    "the number 2", "scope rank <= 5"));
}

TEST(Loosening, ItsOppositeGivesNearMissesAlone) {
  const Loosening first = loosenings(padding_rule(), {})[0];
  EXPECT_THAT(reactions(padding_rule(), first.opposite.value()), testing::Each(Reaction::none));
  EXPECT_THAT(reactions(first.rule, first.opposite.value()),
              testing::Not(testing::Contains(Reaction::none)));
}

}  // namespace
}  // namespace onnxsat::specimen
