#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "egraph/analysis.h"
#include "egraph/explanation.h"
#include "egraph/language.h"
#include "random_graph.h"

namespace onnxsat::egraph {
namespace {

using Binding = std::vector<std::uint32_t>;  // By place: a class or a node.

Pattern random_pattern(RandomGraph& random) {
  Pattern pattern;
  const std::uint32_t operators = 1 + random.below(3);
  for (std::uint32_t i = 0; i < operators; ++i) {
    std::vector<Place> children(random.below(4));
    for (Place& child : children) {
      const std::size_t size = pattern.entries().size();
      child = size == 0 || random.below(3) == 0 ? pattern.variable() : Place{random.below(size)};
    }
    const auto payload = random.below(2) == 0 ? std::optional(random.below(2)) : std::nullopt;
    pattern.node(random.below(2), children, payload);
  }
  return pattern;
}

// Tries every node at every operator, children first.
void naive_search(const EGraph& graph, const Pattern& pattern, const NodeFilter& filter,
                  Binding binding, std::size_t place, std::set<Binding>& found) {
  constexpr std::uint32_t kUnbound = ~0U;
  const std::span<const Pattern::Entry> entries = pattern.entries();
  if (place == entries.size()) {
    found.insert(binding);
    return;
  }
  binding.push_back(kUnbound);
  const Pattern::Entry& entry = entries[place];
  if (!entry.op) {
    naive_search(graph, pattern, filter, binding, place + 1, found);
    return;
  }
  for (const NodeId id : graph.nodes_with(*entry.op)) {
    const Node node = graph.node(id);
    if (node.children.size() != entry.children.size() || (filter && !filter(id)) ||
        entry.payload.value_or(node.payload) != node.payload) {
      continue;
    }
    Binding next = binding;
    next[place] = index(id);
    bool fits = true;
    for (std::size_t slot = 0; fits && slot < node.children.size(); ++slot) {
      std::uint32_t& child = next[index(entry.children[slot])];
      child = child == kUnbound ? index(node.children[slot]) : child;
      fits = graph.find(ClassId{child}) == node.children[slot];
    }
    if (fits) {
      naive_search(graph, pattern, filter, next, place + 1, found);
    }
  }
}

std::set<Binding> search(const EGraph& graph, const Pattern& pattern, const SearchScope& scope = {},
                         const NodeFilter& filter = {}) {
  const Matches matches = Matcher(pattern).search(graph, scope, filter);
  std::set<Binding> found;
  for (std::size_t i = 0; i < matches.size(); ++i) {
    Binding binding;
    for (const Pattern::Entry& entry : pattern.entries()) {
      const Place place{static_cast<std::uint32_t>(binding.size())};
      binding.push_back(entry.op ? index(matches[i].node(place)) : index(matches[i].eclass(place)));
    }
    EXPECT_TRUE(found.insert(binding).second) << "a match came twice";
  }
  return found;
}

TEST(Matcher, AgreesWithANaiveMatcher) {
  std::size_t total = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomGraph random(seed);
    random.grow(40 + (3 * static_cast<int>(seed)));
    const NodeFilter not_fifth = [](NodeId node) { return index(node) % 5 != 0; };
    for (int trial = 0; trial < 20; ++trial) {
      const Pattern pattern = random_pattern(random);
      const NodeFilter filter = trial % 4 == 0 ? not_fifth : NodeFilter();
      std::set<Binding> expected;
      naive_search(random.graph, pattern, filter, {}, 0, expected);
      ASSERT_EQ(search(random.graph, pattern, {}, filter), expected) << seed << " " << trial;
      total += expected.size();
    }
  }
  EXPECT_GT(total, 5000U);
}

// Large classes are what makes the matcher use the hash-cons and the parents.
TEST(Matcher, AgreesWithANaiveMatcherOnLargeClasses) {
  EGraph graph;
  Language language;
  const ClassId whole = language.add(graph, "z");
  for (int i = 0; i < 40; ++i) {
    const std::string pair = std::to_string(i % 8) + " " + std::to_string(i % 5);
    graph.merge(whole, language.add(graph, "(g " + pair + ")"));
    language.add(graph, "(f " + std::to_string(i % 9) + " " + std::to_string(i % 4) + " z)");
    language.add(graph, "(g " + std::to_string(i % 9) + " 7)");
  }
  graph.rebuild();
  for (const char* text : {"(f ?a ?b (g ?a ?b))", "(f ?a ?b (g ?c ?a))", "(f ?a 1 (g 2 ?c))"}) {
    std::set<Binding> expected;
    naive_search(graph, language.pattern(text), {}, {}, 0, expected);
    EXPECT_FALSE(expected.empty()) << text;
    EXPECT_EQ(search(graph, language.pattern(text)), expected) << text;
  }
}

TEST(Matcher, IncrementalSearchFindsEveryNewMatchAndSkipsOldOnes) {
  std::size_t skipped = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    RandomGraph random(seed);
    random.grow(70);
    const Pattern pattern = random_pattern(random);
    std::set<Binding> seen = search(random.graph, pattern);
    const Stamp since = random.graph.now();
    ASSERT_TRUE(search(random.graph, pattern, {.since = since}).empty());
    random.grow(15);
    const std::set<Binding> all = search(random.graph, pattern);
    const std::set<Binding> fresh = search(random.graph, pattern, {.since = since});
    seen.insert(fresh.begin(), fresh.end());
    ASSERT_TRUE(std::ranges::includes(seen, all)) << seed;
    ASSERT_TRUE(std::ranges::includes(all, fresh)) << seed;
    skipped += all.size() - fresh.size();
  }
  EXPECT_GT(skipped, 500U);
}

TEST(Matcher, JoinsTwoRootsWithoutTryingEverySibling) {
  EGraph graph;
  const std::vector hub{graph.add(0).eclass};
  for (Payload payload = 0; payload < 100'000; ++payload) {
    graph.add(1, payload, hub);
  }
  graph.add(2, 0, hub);
  graph.rebuild();
  Pattern pattern;
  const Place x = pattern.variable();
  pattern.node(1, {x});
  pattern.node(2, {x});
  EXPECT_EQ(Matcher(pattern).search(graph).size(), 100'000U);
  EXPECT_EQ(Matcher(pattern).search(graph, {.max_matches = 3}).size(), 3U);
}

TEST(Matcher, RefusesAGraphThatIsNotRebuilt) {
  EGraph graph;
  Language language;
  language.add(graph, "(f a)");
  EXPECT_THROW(search(graph, language.pattern("?x")), std::logic_error);
  graph.rebuild();
  EXPECT_EQ(search(graph, language.pattern("?x")).size(), 2U);
}

// Which classes are the integer zero: a product is, once a factor is.
class IsZero : public TypedAnalysis<bool> {
 public:
  explicit IsZero(Op times) : times_(times) {}

  bool make(const EGraph& graph, NodeId id) override {
    const Node node = graph.node(id);
    const auto is_zero = [&](ClassId child) { return fact(graph, child); };
    return (node.op == Language::kInteger && node.payload == 0) ||
           (node.op == times_ && std::ranges::any_of(node.children, is_zero));
  }

  Joined join(bool& into, const bool& from) override {
    const Joined joined{from && !into, into && !from};
    into = into || from;
    return joined;
  }

  void modify(EGraph& graph, ClassId eclass) override {
    if (adds_literal && fact(graph, eclass)) {
      graph.merge(eclass, graph.add(Language::kInteger, 0).eclass);
    }
  }

  bool adds_literal = false;

 private:
  Op times_;
};

class Saturation : public testing::Test {
 protected:
  void rule(const char* left, const char* right, RewriteOptions options = {}) {
    rules.push_back(language.rewrite(left, left, right, std::move(options)));
    runner.add(*rules.back());
  }

  ClassId add(const std::string& term) { return language.add(graph, term); }
  std::string best(ClassId eclass) { return language.print(TreeExtractor(graph), eclass); }

  void add_sum(int leaves) {
    std::string sum = "1";
    for (int leaf = 2; leaf <= leaves; ++leaf) {
      sum = "(+ " + std::to_string(leaf) + " " + sum + ")";
    }
    add(sum);
    rule("(+ ?a ?b)", "(+ ?b ?a)");
    rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)");
  }

  Language language;
  IsZero is_zero{language.op("*")};
  EGraph graph{&is_zero, Recording::kOn};
  Runner runner{graph};
  std::vector<std::unique_ptr<Rewrite>> rules;
};

class SumOfLeaves : public Saturation, public testing::WithParamInterface<int> {};

TEST_P(SumOfLeaves, HasEverySubsetAndEverySplit) {
  const int n = GetParam();
  add_sum(n);
  EXPECT_EQ(runner.run().stop_reason, StopReason::kSaturated);
  std::size_t three_to_n = 1;
  for (int i = 0; i < n; ++i) {
    three_to_n *= 3;
  }
  EXPECT_EQ(graph.class_count(), (1U << n) - 1);
  EXPECT_EQ(graph.node_count(), three_to_n - (2U << n) + 1 + n);
}

INSTANTIATE_TEST_SUITE_P(Sizes, SumOfLeaves, testing::Range(1, 10));

TEST_F(Saturation, LosesNothingToBackoff) {
  add_sum(7);
  const RunReport report = runner.run({.max_iterations = 500, .backoff = Backoff{10, 2}});
  EXPECT_EQ(report.stop_reason, StopReason::kSaturated);
  EXPECT_GT(report.rules[1].bans, 3U);
  EXPECT_EQ(graph.node_count(), 1939U);
}

TEST_F(Saturation, StopsAtTheNodeLimitWithinAnIterationAndCarriesOnLater) {
  add_sum(7);
  EXPECT_EQ(runner.run({.max_nodes = 500}).stop_reason, StopReason::kNodeLimit);
  EXPECT_LE(graph.node_count(), 501U);
  EXPECT_TRUE(graph.is_rebuilt());
  EXPECT_EQ(runner.run().stop_reason, StopReason::kSaturated);
  EXPECT_EQ(graph.node_count(), 1939U);
}

TEST_F(Saturation, NamesTheLimitThatStoppedIt) {
  add_sum(7);
  EXPECT_EQ(runner.run({.max_seconds = 0}).stop_reason, StopReason::kTimeLimit);
  EXPECT_EQ(graph.node_count(), 13U);
  const RunReport limited = runner.run({.max_iterations = 2});
  EXPECT_EQ(limited.stop_reason, StopReason::kIterationLimit);
  EXPECT_EQ(limited.iterations.size(), 2U);
  const RunReport cancelled = runner.run({.on_iteration = [](const auto&) { return false; }});
  EXPECT_EQ(cancelled.stop_reason, StopReason::kCancelled);
  EXPECT_EQ(cancelled.iterations.at(0).nodes, graph.node_count());
}

TEST_F(Saturation, CountsWhatEachRuleDid) {
  add("(+ a b)");
  rule("(+ ?a ?b)", "(+ ?b ?a)");
  rule("(absent ?a)", "?a");
  const RunReport report = runner.run();
  EXPECT_EQ(report.rules[0].matches, 2U);
  EXPECT_EQ(report.rules[0].applications, 1U);
  EXPECT_EQ(report.rules[0].nodes_added, 1U);
  EXPECT_EQ(report.rules[1].matches, 0U);
}

TEST_F(Saturation, ShowsTheWholeGraphOnlyToARuleThatIsAddedLater) {
  const ClassId root = add("(/ (* a -2) -2)");
  rule("(/ (* ?x ?y) ?z)", "(* ?x (/ ?y ?z))");
  runner.run();
  rule("(/ ?x ?x)", "1");
  rule("(* ?x 1)", "?x");
  EXPECT_EQ(runner.run().rules[0].matches, 0U);
  EXPECT_EQ(best(root), "a");
}

TEST_F(Saturation, AsksAGuardAgainWhenAFactArrivesFromBelow) {
  const ClassId root = add("(+ b (* c (* c (- a a))))");
  const auto second_is_zero = [&](const EGraph&, std::span<const ClassId> variables) {
    return is_zero.fact(graph, variables[1]);
  };
  rule("(+ ?x ?y)", "?x", {.guard = second_is_zero});
  runner.run();
  EXPECT_NE(best(root), "b");
  rule("(- ?x ?x)", "0");
  runner.run();
  EXPECT_EQ(best(root), "b");
}

TEST_F(Saturation, LetsTheAnalysisAddNodes) {
  is_zero.adds_literal = true;
  const ClassId root = add("(f (* c (* (- a a) c)) -7)");
  rule("(- ?x ?x)", "0");
  runner.run();
  EXPECT_EQ(best(root), "(f 0 -7)");
}

TEST_F(Saturation, ExplainsByTheRulesThatFired) {
  const ClassId start = add("(f (neg (neg a)))");
  const ClassId goal = add("(g a)");
  rule("(neg (neg ?x))", "?x", {.reason = 1});
  rule("(f ?x)", "(g ?x)", {.reason = 2});
  runner.run();
  const Explanation explanation = explain(graph, founder(start), founder(goal));
  ASSERT_EQ(explanation.chains.size(), 2U);
  const std::vector<Step>& steps = explanation.chains[0].steps;
  ASSERT_EQ(steps.size(), 1U);
  EXPECT_EQ(steps[0].reason, 2U);
  EXPECT_EQ(steps[0].child_chains, std::vector{1U});
  EXPECT_EQ(explanation.chains[1].steps.at(0).reason, 1U);
}

// Replays explanations in a second e-graph that has the same terms, and only the rules to go by.
TEST_F(Saturation, ExplainsEachStepWithAllThatItsRuleNeeds) {
  const std::vector<std::pair<const char*, const char*>> laws{
      {"(+ ?a ?b)", "(+ ?b ?a)"},
      {"(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)"},
      {"(+ ?a ?a)", "(twice ?a)"}};
  const ClassId start = add("(+ a (+ b (+ c (+ c (+ b a)))))");
  const ClassId goal = add("(twice (+ b (+ a c)))");
  for (Reason law = 0; law < laws.size(); ++law) {
    rule(laws[law].first, laws[law].second, {.reason = law});
  }
  runner.run();
  const Explanation explanation = explain(graph, founder(start), founder(goal));
  std::size_t premises = 0;
  for (const Chain& chain : explanation.chains) {
    for (const Step& step : chain.steps) {
      EGraph checker;
      std::vector<ClassId> copies;
      for (std::uint32_t id = 0; id < graph.id_count(); ++id) {
        const Node form = first_form(graph, NodeId{id});
        std::vector<ClassId> children;
        for (const ClassId child : form.children) {
          children.push_back(copies.at(index(child)));
        }
        copies.push_back(checker.add(form.op, form.payload, children).eclass);
      }
      for (const std::uint32_t inner : step.child_chains) {
        const Chain& premise = explanation.chains[inner];
        checker.merge(copies[index(premise.from)], copies[index(premise.to)]);
      }
      checker.rebuild();
      if (step.reason) {
        premises += step.child_chains.size();
        const auto law =
            language.rewrite("law", laws[*step.reason].first, laws[*step.reason].second);
        Runner once(checker);
        once.add(*law);
        once.run({.max_iterations = 1});
      }
      ASSERT_EQ(checker.find(copies[index(step.from)]), checker.find(copies[index(step.to)]));
    }
  }
  EXPECT_GT(premises, 0U);
}

TEST_F(Saturation, ReadsAndPrintsADeepTerm) {
  std::string term;
  for (int level = 0; level < 100'000; ++level) {
    term += "(f ";
  }
  term += "x" + std::string(100'000, ')');
  const ClassId root = add(term);
  graph.rebuild();
  EXPECT_TRUE(best(root) == term);
  EXPECT_THROW(rule(term.c_str(), "x"), std::invalid_argument);
}

TEST(Language, RunsTheManualsExample) {
  Language language;
  EGraph graph;
  const ClassId root = language.add(graph, "(/ (* a 2) 2)");
  const std::array rules{
      language.rewrite("regroup", "(/ (* ?x ?y) ?z)", "(* ?x (/ ?y ?z))"),
      language.rewrite("cancel", "(/ ?x ?x)", "1"),
      language.rewrite("unit", "(* ?x 1)", "?x"),
  };
  Runner runner(graph);
  for (const auto& rule : rules) {
    runner.add(*rule);
  }
  EXPECT_EQ(runner.run({.max_nodes = 10'000}).stop_reason, StopReason::kSaturated);
  EXPECT_EQ(language.print(TreeExtractor(graph), root), "a");
}

TEST(Language, SaysWhereAndWhyATextIsWrong) {
  const auto error = [](const char* left, const char* right) -> std::string {
    try {
      Language().rewrite("rule", left, right);
    } catch (const std::invalid_argument& caught) {
      return caught.what();
    }
    return "";
  };
  EXPECT_EQ(error("(f ?a)", "(g ?b)"), "at byte 4, near '(g ?b)': '?b' is not bound");
  EXPECT_EQ(error("(f ?a", "x"), "at byte 6, near '(f ?a': expected ')'");
  EXPECT_EQ(error("", "x"), "at byte 1, near '': expected a term");
  EXPECT_EQ(error("(?f a)", "x"), "at byte 2, near '(?f a)': expected an operator");
  EXPECT_EQ(error("a)", "x"), "at byte 2, near 'a)': expected the end of the text");
  EXPECT_TRUE(error("a", "2147483648").ends_with("does not fit in 32 bits"));
}

}  // namespace
}  // namespace onnxsat::egraph
