// The e-graph engine on a language of its own: Boolean formulas.

#include <onnxsat/egraph/language.h>

#include <array>
#include <iostream>

int main() {
  namespace egraph = onnxsat::egraph;
  egraph::Language logic;
  egraph::EGraph graph;
  const egraph::ClassId root = logic.add(graph, "(or (and rain wind) (and (not wind) rain))");

  const std::array rules{
      logic.rewrite("commute", "(and ?a ?b)", "(and ?b ?a)"),
      logic.rewrite("factor", "(or (and ?a ?b) (and ?a ?c))", "(and ?a (or ?b ?c))"),
      logic.rewrite("either", "(or ?a (not ?a))", "true"),
      logic.rewrite("unit", "(and ?a true)", "?a"),
  };
  egraph::Runner runner(graph);
  for (const auto& rule : rules) runner.add(*rule);
  runner.run({.max_nodes = 1000});
  std::cout << logic.print(egraph::TreeExtractor(graph), root) << '\n';
}
