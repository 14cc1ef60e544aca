#include "egraph/egraph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <stdexcept>

#include "egraph/analysis.h"
#include "egraph/explanation.h"
#include "egraph/tree_extractor.h"
#include "random_graph.h"

namespace onnxsat::egraph {
namespace {

constexpr Op kLeaf = 0;
constexpr Op kF = 1;
constexpr Op kG = 0xFFFFFFFF;
constexpr std::uint32_t kLarge = 100'000;

ClassId leaf(EGraph& graph, Payload payload) { return graph.add(kLeaf, payload).eclass; }

Added call(EGraph& graph, Op op, const std::vector<ClassId>& children) {
  return graph.add(op, 0, children);
}

// The height of the lowest term in each class.
class Height : public TypedAnalysis<int> {
 public:
  int make(const EGraph& graph, NodeId node) override {
    if (graph.node(node).op == refused) {
      throw std::domain_error("refused");
    }
    int height = 0;
    for (const ClassId child : graph.node(node).children) {
      height = std::max(height, fact(graph, child) + 1);
      ++children_read;
    }
    return height;
  }

  Joined join(int& into, const int& from) override {
    const Joined joined{from < into, into < from};
    into = std::min(into, from);
    return joined;
  }

  std::optional<Op> refused;
  std::size_t children_read = 0;
};

// A label for each node, by relabelling until nothing changes.
std::vector<std::uint32_t> naive_closure(const RandomGraph& random) {
  std::vector<std::uint32_t> labels(random.graph.id_count());
  std::iota(labels.begin(), labels.end(), 0);
  const auto join = [&](NodeId a, NodeId b) {
    const std::uint32_t from = labels[index(a)];
    const std::uint32_t to = labels[index(b)];
    std::ranges::replace(labels, from, to);
    return from != to;
  };
  for (const auto& [a, b] : random.merges) {
    join(a, b);
  }
  for (bool changed = true; changed;) {
    changed = false;
    std::map<std::vector<std::uint32_t>, NodeId> seen;
    for (const RandomGraph::Term& term : random.terms) {
      std::vector<std::uint32_t> key{term.op, term.payload};
      for (const ClassId child : term.children) {
        key.push_back(labels[index(child)]);
      }
      changed |= join(seen.try_emplace(key, term.node).first->second, term.node);
    }
  }
  return labels;
}

TEST(EGraph, IdentifiesANodeByOperatorPayloadAndChildren) {
  EGraph graph;
  const ClassId a = leaf(graph, 1);
  const ClassId b = leaf(graph, 2);
  const Added first = call(graph, kF, {a, b});
  const Added again = call(graph, kF, {a, b});
  EXPECT_TRUE(first.is_new);
  EXPECT_FALSE(again.is_new);
  EXPECT_EQ(again.node, first.node);
  EXPECT_TRUE(call(graph, kF, {b, a}).is_new);
  EXPECT_TRUE(call(graph, kF, {a, b, b}).is_new);
  EXPECT_TRUE(call(graph, kG, {a, b}).is_new);
  EXPECT_EQ(graph.lookup(kF, 7, std::vector{a, b}), std::nullopt);
  EXPECT_EQ(graph.nodes_with(kF).size(), 3U);
}

TEST(EGraph, KeepsTheOlderOfTwoCongruentNodesAndBothReadable) {
  EGraph graph;
  const ClassId a = leaf(graph, 1);
  const ClassId b = leaf(graph, 2);
  const NodeId older = call(graph, kF, {b}).node;
  const NodeId younger = call(graph, kF, {a}).node;
  graph.merge(a, b);
  EXPECT_NE(graph.class_of(older), graph.class_of(younger));
  graph.rebuild();
  EXPECT_EQ(graph.survivor(younger), older);
  EXPECT_EQ(graph.node(younger).op, kF);
  EXPECT_EQ(graph.nodes(graph.class_of(younger)), std::vector{older});
  EXPECT_EQ(graph.parents(a), std::vector{older});
  EXPECT_EQ(graph.nodes_with(kF), std::vector{older});
}

TEST(EGraph, AcceptsItsOwnViewOfChildrenInAdd) {
  EGraph graph(nullptr, Recording::kOn);
  const std::vector children{leaf(graph, 1), leaf(graph, 2), leaf(graph, 3)};
  NodeId node = call(graph, kF, children).node;
  for (Payload payload = 1; payload < 200; ++payload) {
    node = graph.add(kF, payload, graph.node(node).children).node;
  }
  EXPECT_TRUE(std::ranges::equal(graph.node(node).children, children));
  EXPECT_TRUE(std::ranges::equal(first_form(graph, node).children, children));
}

TEST(EGraph, RefusesAnIdThatItNeverGave) {
  EGraph graph;
  const ClassId a = leaf(graph, 1);
  EXPECT_THROW(call(graph, kF, {ClassId{1}}), std::out_of_range);
  EXPECT_THROW(graph.merge(a, ClassId{1}), std::out_of_range);
}

TEST(EGraph, AgreesWithANaiveCongruenceClosure) {
  std::size_t duplicates = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomGraph random(seed);
    random.grow(20 + static_cast<int>(seed));
    const EGraph& graph = random.graph;
    const std::vector<std::uint32_t> labels = naive_closure(random);
    ASSERT_EQ(graph.class_count(), std::set(labels.begin(), labels.end()).size()) << seed;
    std::set<NodeId> survivors;
    for (const RandomGraph::Term& term : random.terms) {
      ASSERT_EQ(graph.class_of(term.node), graph.class_of(NodeId{labels[index(term.node)]}));
      ASSERT_EQ(graph.lookup(term.op, term.payload, term.children), graph.survivor(term.node));
      survivors.insert(graph.survivor(term.node));
    }
    std::size_t members = 0;
    for (const ClassId eclass : graph.classes()) {
      members += graph.nodes(eclass).size();
      ASSERT_EQ(graph.node_count(eclass), graph.nodes(eclass).size());
      ASSERT_EQ(graph.oldest_node(eclass), graph.nodes(eclass).front());
      std::vector<NodeId> parents;
      std::ranges::copy_if(survivors, std::back_inserter(parents), [&](NodeId node) {
        return std::ranges::count(graph.node(node).children, eclass) > 0;
      });
      ASSERT_EQ(graph.parents(eclass), parents) << seed;
    }
    ASSERT_EQ(members, survivors.size()) << seed;
    ASSERT_EQ(graph.node_count(), survivors.size()) << seed;
    duplicates += graph.id_count() - graph.node_count();
  }
  EXPECT_GT(duplicates, 400U);
}

// Each level's congruence follows from the one before, and changes one child of the wide node.
TEST(EGraph, CollapsesDeepChainsUnderWideNodes) {
  Height height;
  EGraph graph(&height);
  std::vector low{leaf(graph, 1)};
  std::vector high{call(graph, kG, {leaf(graph, 2)}).eclass};
  for (std::uint32_t level = 0; level < kLarge; ++level) {
    low.push_back(call(graph, kF, {low.back()}).eclass);
    high.push_back(call(graph, kF, {high.back()}).eclass);
  }
  const NodeId over_high = call(graph, kG, high).node;
  const NodeId over_low = call(graph, kG, low).node;
  graph.merge(low[0], high[0]);
  graph.rebuild();
  EXPECT_EQ(graph.survivor(over_low), over_high);
  EXPECT_EQ(height.fact(graph, first_class(over_high)), kLarge + 1);
  EXPECT_LT(height.children_read, 10 * kLarge);
}

TEST(EGraph, RebuildsAgainAndAgainAroundAClassWithManyParents) {
  Height height;
  EGraph graph(&height);
  const ClassId hub = leaf(graph, 0);
  for (std::uint32_t i = 0; i < kLarge; ++i) {
    graph.add(kF, i, std::vector{hub});
  }
  for (std::uint32_t i = 1; i <= kLarge; ++i) {
    graph.merge(leaf(graph, i), hub);
    graph.rebuild();
  }
  EXPECT_EQ(graph.parents(hub).size(), kLarge);
  EXPECT_EQ(height.children_read, kLarge);
}

TEST(Analysis, ReachesTheNaiveFixedPoint) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Height height;
    RandomGraph random(seed, &height);
    random.grow(80);
    const EGraph& graph = random.graph;
    std::vector<int> expected(graph.id_count(), 1000);
    for (bool changed = true; changed;) {
      changed = false;
      for (const RandomGraph::Term& term : random.terms) {
        int own = 0;
        for (const ClassId child : term.children) {
          own = std::max(own, expected[index(graph.find(child))] + 1);
        }
        changed |= height.join(expected[index(graph.class_of(term.node))], own).into_changed;
      }
    }
    for (const ClassId eclass : graph.classes()) {
      ASSERT_EQ(height.fact(graph, eclass), expected[index(eclass)]) << seed;
    }
  }
}

TEST(Analysis, AddsNothingWhenMakeThrows) {
  Height height;
  height.refused = kG;
  EGraph graph(&height);
  const ClassId a = leaf(graph, 1);
  EXPECT_THROW(call(graph, kG, {a, a, a}), std::domain_error);
  EXPECT_EQ(graph.id_count(), 1U);
  EXPECT_TRUE(graph.parents(a).empty());
  EXPECT_EQ(height.fact(graph, call(graph, kF, {a}).eclass), 1);
}

TEST(Analysis, SpreadsAFactThatTheClientTouched) {
  Height height;
  EGraph graph(&height);
  const ClassId inner = call(graph, kF, {leaf(graph, 1)}).eclass;
  const ClassId outer = call(graph, kF, {inner}).eclass;
  graph.rebuild();
  height.fact(graph, inner) = 0;
  graph.touch(inner);
  graph.rebuild();
  EXPECT_EQ(height.fact(graph, outer), 1);
}

TEST(TreeExtractor, FindsTheNaiveCostsInCyclicGraphs) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    RandomGraph random(seed);
    random.grow(60);
    const EGraph& graph = random.graph;
    const auto node_cost = [&](NodeId node) { return graph.node(node).payload; };
    std::vector<double> expected(graph.id_count(), 1e18);
    for (std::size_t round = 0; round < graph.class_count(); ++round) {
      for (const RandomGraph::Term& term : random.terms) {
        double own = term.payload;
        for (const ClassId child : term.children) {
          own += expected[index(graph.find(child))];
        }
        double& best = expected[index(graph.class_of(term.node))];
        best = std::min(best, own);
      }
    }
    const TreeExtractor extractor(graph, node_cost);
    for (const ClassId eclass : graph.classes()) {
      ASSERT_EQ(extractor.cost(eclass), expected[index(eclass)]) << seed;
      ASSERT_EQ(graph.class_of(extractor.best(eclass)), eclass) << seed;
    }
  }
}

// Checks each step against the calls that were made, and that it rests only on older steps.
void replay(const RandomGraph& random, const Explanation& explanation) {
  for (const Chain& chain : explanation.chains) {
    NodeId at = chain.from;
    for (const Step& step : chain.steps) {
      ASSERT_EQ(step.from, std::exchange(at, step.to));
      if (step.reason) {
        const RandomGraph::Merge& merge = random.merges.at(*step.reason);
        ASSERT_EQ(step.from, step.forward ? merge.a : merge.b);
        ASSERT_EQ(step.to, step.forward ? merge.b : merge.a);
        continue;
      }
      const auto& from = *std::ranges::find(random.terms, step.from, &RandomGraph::Term::node);
      const auto& to = *std::ranges::find(random.terms, step.to, &RandomGraph::Term::node);
      ASSERT_EQ(std::pair(from.op, from.payload), std::pair(to.op, to.payload));
      std::vector<ClassId> children = from.children;
      std::size_t used = 0;
      for (std::size_t slot = 0; slot < children.size(); ++slot) {
        if (children[slot] != to.children.at(slot)) {
          const Chain& inner = explanation.chains.at(step.child_chains.at(used++));
          ASSERT_EQ(inner.from, founder(children[slot]));
          ASSERT_LT(std::ranges::max(inner.steps, {}, &Step::order).order, step.order);
          children[slot] = first_class(inner.to);
        }
      }
      ASSERT_EQ(children, to.children);
    }
    ASSERT_EQ(at, chain.to);
  }
}

TEST(Explanation, ReplaysFromTheMergesThatWereAskedFor) {
  std::size_t inner_chains = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomGraph random(seed, nullptr, Recording::kOn);
    random.grow(150);
    for (int trial = 0; trial < 20; ++trial) {
      const NodeId from = random.any_node();
      const std::vector<NodeId> equals = random.graph.nodes(first_class(from));
      const NodeId to = equals[random.below(equals.size())];
      const Explanation explanation = explain(random.graph, from, to);
      ASSERT_EQ(explanation.chains.at(0).from, from);
      ASSERT_EQ(explanation.chains.at(0).to, to);
      ASSERT_NO_FATAL_FAILURE(replay(random, explanation)) << seed;
      inner_chains += explanation.chains.size() - 1;
    }
  }
  EXPECT_GT(inner_chains, 100U);
}

TEST(Explanation, HasOneChainALevelForADeepDag) {
  EGraph graph(nullptr, Recording::kOn);
  const ClassId a = leaf(graph, 1);
  const ClassId b = leaf(graph, 2);
  ClassId left = a;
  ClassId right = b;
  for (std::uint32_t level = 0; level < kLarge; ++level) {
    left = call(graph, kF, {left, left}).eclass;
    right = call(graph, kF, {right, right}).eclass;
  }
  graph.merge(b, a, 7);
  graph.rebuild();
  const Explanation explanation = explain(graph, founder(left), founder(right));
  ASSERT_EQ(explanation.chains.size(), kLarge + 1);
  EXPECT_EQ(explanation.chains.back().steps.at(0).reason, 7U);
  EXPECT_FALSE(explanation.chains.back().steps.at(0).forward);
}

TEST(Explanation, NeedsRecordingAndEqualNodes) {
  EGraph silent;
  const NodeId only = founder(leaf(silent, 1));
  EXPECT_THROW((void)explain(silent, only, only), std::invalid_argument);
  EGraph graph(nullptr, Recording::kOn);
  const NodeId a = founder(leaf(graph, 1));
  const NodeId b = founder(leaf(graph, 2));
  EXPECT_THROW((void)explain(graph, a, b), std::invalid_argument);
  const std::vector<Premise> circular{{a, b}};
  EXPECT_THROW(graph.merge(first_class(a), first_class(b), 0, circular), std::invalid_argument);
}

}  // namespace
}  // namespace onnxsat::egraph
