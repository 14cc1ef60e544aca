#include "cost/examples.h"

#include "cost/target/profile.h"

namespace onnxsat::cost {

Context newer_runtime(int opset) {
  static const auto kProfile = [] {
    std::string text = load_profile("ort-cpu")->text;
    const std::string fact = "\"keeps_activations\": ";
    text.at(text.find(fact) + fact.size()) = '1';
    return std::make_shared<const Profile>(parse_profile(text, "newer"));
  }();
  return {.profile = kProfile, .opset = opset};
}

Rewritten::Rewritten(const std::string& inputs, const std::string& nodes, int opset)
    : graph(graph_of(inputs, nodes, opset)), alternatives(single_ways(graph, true).alternatives) {
  const auto name_of = [&](std::uint32_t value) { return graph.values[value].name; };
  std::erase_if(alternatives.roots, [&](auto root) { return name_of(root).ends_with("_new"); });
  const Context context = target();
  const std::vector<std::uint32_t> original = Workload(alternatives, context).original_order();
  for (std::uint32_t value = 0; value < graph.values.size(); ++value) {
    if (std::ranges::contains(original, value)) continue;
    Way& way = alternatives.values[value].ways.front();
    way.original = false;
    for (const std::uint32_t old : original) {
      if (name_of(old) + "_new" == name_of(value)) alternatives.values[old].ways.push_back(way);
    }
  }
}

std::set<std::string> Rewritten::changed(const Selection& selection) const {
  std::set<std::string> names;
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    if (selection.choices[value] > 0) names.insert(graph.values[value].name);
  }
  return names;
}

}  // namespace onnxsat::cost
