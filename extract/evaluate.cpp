// The judge of every answer. It reads the problem as given and shares no code with the solvers.

#include <fmt/format.h>

#include <cmath>

#include "extract/extract.h"
#include "io/error.h"

namespace onnxsat::extract {
namespace {

enum class Visit : std::uint8_t { kNotYet, kOpen, kDone };

[[noreturn]] void reject(ClassId id, std::string_view cause) {
  throw Error("selection", fmt::format("class {} {}", id, cause));
}

const Node& chosen_node(const Problem& problem, const Choices& choices, ClassId id) {
  if (id >= choices.size() || choices[id] >= problem.nodes.size()) {
    reject(id, "is needed, but has no chosen node");
  }
  const Node& node = problem.nodes[choices[id]];
  if (node.owner != id) reject(id, "has a chosen node of another class");
  if (!std::isfinite(node.cost)) reject(id, "has an unusable chosen node");
  return node;
}

}  // namespace

Selection evaluate(const Problem& problem, const Choices& choices) {
  Selection selection;
  selection.choices.assign(problem.class_count, kNoNode);
  std::vector<Visit> visits(problem.class_count, Visit::kNotYet);
  std::vector<std::pair<ClassId, std::size_t>> path;  // a class and its next child
  long double cost = 0;  // so that the order of the sum does not show in the result
  const auto enter = [&](ClassId id) {
    if (id >= problem.class_count) reject(id, "does not exist");
    if (visits[id] == Visit::kOpen) reject(id, "lies on a cycle");
    if (visits[id] == Visit::kDone) return;
    visits[id] = Visit::kOpen;
    path.emplace_back(id, 0);
  };
  for (const ClassId root : problem.roots) {
    enter(root);
    while (!path.empty()) {
      const ClassId id = path.back().first;
      const Node& node = chosen_node(problem, choices, id);
      if (const std::size_t next = path.back().second++; next < node.children.size()) {
        enter(node.children[next]);
        continue;
      }
      path.pop_back();
      visits[id] = Visit::kDone;
      selection.choices[id] = choices[id];
      selection.order.push_back(id);
      cost += node.cost;
      selection.bytes += node.bytes;
    }
  }
  selection.cost = static_cast<double>(cost);
  return selection;
}

}  // namespace onnxsat::extract
