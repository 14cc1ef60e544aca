#include "extract/egraph_json.h"

#include <gmock/gmock.h>

#include "io/error.h"
#include "problems.h"

namespace onnxsat::extract {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string with_node(const std::string& node) {
  return R"({"nodes": {"a": )" + node + R"(}, "root_eclasses": ["A"]})";
}

void expect_text_rejected(const std::string& text, const std::string& message) {
  EXPECT_THAT([&] { parse_egraph(text, "g.json"); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(EgraphJson, TheResultNamesTheChosenNodes) {
  const NamedProblem egraph = parse_egraph(R"({"nodes": {
      "x": {"op": "x", "eclass": "X"},
      "mul": {"op": "*", "eclass": "R", "children": ["x", "x"], "cost": 4},
      "add": {"op": "+", "eclass": "R", "children": ["x", "x"], "cost": 2},
      "old": {"op": "?", "eclass": "R", "cost": 0, "subsumed": true},
      "inf": {"op": "?", "eclass": "R", "cost": null}},
    "root_eclasses": ["R"], "class_data": {}})",
                                           "g.json");
  std::string result = selection_json(egraph, extract(egraph.problem));
  std::erase_if(result, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_EQ(
      result,
      R"({"choices":{"R":"add","X":"x"},"cost":3.0,"gap":0.0,"lower_bound":3.0,"version":1})");
}

TEST(EgraphJson, AcceptsAByteOrderMarkAndCrlf) {
  const std::string text = "\xEF\xBB\xBF" + with_node("{\r\n\"eclass\": \"A\"\r\n}") + "\r\n";
  EXPECT_EQ(parse_egraph(text, "g.json").problem.nodes.size(), 1);
}

TEST(EgraphJson, AWrittenProblemKeepsItsOptimum) {
  Problem problem = network_problem({.layers = 2});
  problem.add_node({.owner = problem.roots[0], .children = {problem.add_class()}});
  problem.add_node({.owner = problem.roots[0], .cost = kUnusable});
  const NamedProblem read = parse_egraph(egraph_json({problem}), "g.json");
  EXPECT_DOUBLE_EQ(extract(read.problem).cost, extract(problem).cost);
}

TEST(EgraphJson, NamesThePlaceAndCauseOfASyntaxError) {
  expect_text_rejected(" \r\n", "g.json: the file is empty");
  expect_text_rejected("{\r\n \"nodes\": }", "g.json:2:11: not valid JSON");
  expect_text_rejected(R"({"nodes": {)", "unexpected end of input");
  expect_text_rejected(with_node(R"({"eclass": "A", "cost": 1e999})"), "number overflow");
  expect_text_rejected(std::string(100000, '['), "nested too deeply");
  expect_text_rejected(R"({"nodes": {"a": {}, "a": {}}})", "'a' appears twice");
}

TEST(EgraphJson, SuggestsTheKeyThatWasMeant) {
  expect_text_rejected(with_node(R"({"eclass": "A", "cots": 2})"),
                       "g.json: node 'a': unknown key 'cots'; did you mean 'cost'?");
  expect_text_rejected(with_node(R"({"eclass": "A", "childern": []})"), "did you mean 'children'?");
  expect_text_rejected(R"({"nodes": {}, "root_eclass": []})", "did you mean 'root_eclasses'?");
}

TEST(EgraphJson, RejectsWhatIsNotAnEgraph) {
  expect_text_rejected("[]", "an e-graph must be an object");
  expect_text_rejected("{}", "'nodes' is missing");
  expect_text_rejected(R"({"version": 2})", "'version' must be 1");
  expect_text_rejected(R"({"nodes": {}, "root_eclasses": []})", "nothing to extract");
  expect_text_rejected(with_node(R"({"eclass": "B"})"), "the root 'A' is the e-class of no node");
  expect_text_rejected(with_node(R"({"eclass": 1})"), "'eclass' must be a string");
  expect_text_rejected(with_node(R"({"eclass": "A", "cost": "1"})"), "'cost' must be a number");
  expect_text_rejected(with_node(R"({"eclass": "A", "cost": -1})"), "must not be negative");
  expect_text_rejected(with_node(R"({"eclass": "A", "children": ["b"]})"),
                       "child 'b' is not a node");
  expect_text_rejected(with_node(R"({"eclass": "A", "children": ["a"]})"), "root 'A' has a cycle");
}

}  // namespace
}  // namespace onnxsat::extract
