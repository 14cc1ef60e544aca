#include "optimizer/report/graphviz.h"

#include <fmt/format.h>

#include "optimizer/report/markup.h"

namespace onnxsat::optimizer {
namespace {

using tensor::Alternatives;

constexpr std::size_t kLabelColumns = 80;

// Within a quoted string, Graphviz reads backslash sequences and HTML entities.
std::string label_line(std::string_view text) {
  std::string line;
  for (const char letter : shortened(text, kLabelColumns)) {
    if (letter == '"' || letter == '\\') line += '\\';
    line += letter;
    if (letter == '&') line += "amp;";
  }
  return line;
}

std::string label_of(const Search& search, std::uint32_t value, std::size_t position) {
  const Alternatives::Value& described = search.snapshot().alternatives().values[value];
  const Alternatives::Way& way = described.ways[position];
  std::string op = described.constant ? "constant" : "input";
  if (way.output >= 0) op = fmt::format("output {}", way.output);
  if (way.op != nullptr) {
    op = way.op->definition != nullptr ? to_string(*way.op) : way.op->type;
    if (op.size() > kLabelColumns) op = way.op->type;
  }
  const auto origin = search.egraph().origin(search.snapshot().node(value, position));
  std::string name = origin.node != nullptr ? origin.node->name : "";
  if (name.empty() && origin.value != tensor::kAbsent)
    name = search.egraph().source()[origin.value].name;
  return name.empty() ? label_line(op) : label_line(op) + "\\n" + label_line(name);
}

}  // namespace

std::string graphviz(const Search& search) {
  const std::vector<Alternatives::Value>& values = search.snapshot().alternatives().values;
  std::string nodes;
  std::string edges;
  for (std::uint32_t value = 0; value < values.size(); ++value) {
    nodes += fmt::format(
        "  subgraph cluster_{} {{\n    style=dashed; label=\"{}\";\n", value,
        values[value].parts.empty() ? label_line(to_string(values[value].type)) : "tuple");
    for (int way = 0; way < std::ssize(values[value].ways); ++way) {
      const bool chosen = search.selection().choices[value] == way;
      nodes += fmt::format("    n{}_{} [label=\"{}\"{}];\n", value, way,
                           label_of(search, value, way), chosen ? ", fillcolor=lightblue" : "");
      for (const std::uint32_t operand : values[value].ways[way].operands) {
        if (operand == Alternatives::kNoOperand || values[operand].ways.empty()) continue;
        edges += fmt::format("  n{0}_0 -> n{1}_{2} [ltail=cluster_{0}{3}];\n", operand, value, way,
                             chosen ? "" : ", color=gray");
      }
    }
    nodes += "  }\n";
  }
  return "// onnxsat e-graph, \"version\": 1\ndigraph egraph {\n  compound=true; fontsize=10;\n"
         "  node [shape=box, style=filled, fillcolor=white, fontsize=11];\n" +
         nodes + edges + "}\n";
}

}  // namespace onnxsat::optimizer
