// Our side of the race: `engine_race WORKLOAD [--iterations]` saturates, and prints the final sizes
// as JSON. It uses only the engine's public interface.

#include <fmt/format.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "egraph/analysis.h"
#include "egraph/language.h"
#include "io/file.h"

namespace onnxsat::egraph {
namespace {

using Constant = std::optional<std::int32_t>;

class ConstantFolding : public TypedAnalysis<Constant> {
 public:
  explicit ConstantFolding(Language& language)
      : add_(language.op("+")), subtract_(language.op("-")), multiply_(language.op("*")) {}

  Constant make(const EGraph& graph, NodeId id) override {
    const Node node = graph.node(id);
    if (node.op == Language::kInteger) {
      return static_cast<std::int32_t>(node.payload);
    }
    if (node.op != add_ && node.op != subtract_ && node.op != multiply_) {
      return std::nullopt;
    }
    const Constant left = fact(graph, node.children[0]);
    const Constant right = left ? fact(graph, node.children[1]) : std::nullopt;
    if (!left || !right) {
      return std::nullopt;
    }
    const std::int64_t a = *left;
    const std::int64_t b = node.op == subtract_ ? -std::int64_t{*right} : *right;
    const std::int64_t result = node.op == multiply_ ? a * b : a + b;
    return std::in_range<std::int32_t>(result) ? Constant(result) : std::nullopt;
  }

  Joined join(Constant& into, const Constant& from) override {
    const Joined joined{.into_changed = !into && from, .from_changed = into && !from};
    if (!into) {
      into = from;
    }
    return joined;
  }

  void modify(EGraph& graph, ClassId eclass) override {
    if (const Constant value = fact(graph, eclass)) {
      graph.merge(eclass, graph.add(Language::kInteger, static_cast<Payload>(*value)).eclass);
    }
  }

 private:
  Op add_;
  Op subtract_;
  Op multiply_;
};

// What follows `key` on the lines that start with it.
std::vector<std::string_view> values(std::string_view workload, std::string_view key) {
  std::vector<std::string_view> found;
  for (const auto piece : std::views::split(workload, '\n')) {
    const std::string_view line(piece);
    if (line.starts_with(key) && line.substr(key.size()).starts_with(' ')) {
      found.push_back(line.substr(key.size() + 1));
    }
  }
  return found;
}

std::pair<std::string_view, std::string_view> cut(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  if (at == std::string_view::npos) {
    throw std::invalid_argument(fmt::format("expected '{}' in '{}'", mark, text));
  }
  return {text.substr(0, at), text.substr(at + mark.size())};
}

bool print_iteration(const IterationReport& report) {
  fmt::print(stderr, "{} nodes, {} classes, {} matches: search {:.3f} s, apply {:.3f} s\n",
             report.nodes, report.classes, report.matches, report.search_seconds,
             report.apply_seconds + report.rebuild_seconds);
  return true;
}

void race(std::string_view workload, bool prints_iterations) {
  Language language;
  ConstantFolding folding(language);
  const bool folds = values(workload, "analysis") == std::vector<std::string_view>{"constants"};
  EGraph graph(folds ? &folding : nullptr);
  for (const std::string_view term : values(workload, "term")) {
    language.add(graph, term);
  }
  Runner runner(graph);
  std::vector<std::unique_ptr<Rewrite>> rules;
  for (const std::string_view line : values(workload, "rule")) {
    const auto [name, sides] = cut(line, ": ");
    const auto [left, right] = cut(sides, " => ");
    rules.push_back(language.rewrite(std::string(name), left, right));
    runner.add(*rules.back());
  }
  const RunOptions options{
      .max_nodes = std::numeric_limits<std::size_t>::max(),
      .max_iterations = std::stoul(std::string(values(workload, "iterations").at(0))),
      .on_iteration = prints_iterations ? print_iteration : nullptr};

  runner.run(options);
  fmt::print("{{\"classes\": {}, \"nodes\": {}}}\n", graph.class_count(), graph.node_count());
}

}  // namespace
}  // namespace onnxsat::egraph

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool prints_iterations = arguments.size() == 2 && arguments[1] == "--iterations";
  if (arguments.size() != 1 && !prints_iterations) {
    throw std::invalid_argument("usage: engine_race WORKLOAD [--iterations]");
  }
  onnxsat::egraph::race(onnxsat::io::read_text(arguments[0]), prints_iterations);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 2;
}
