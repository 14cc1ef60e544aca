#include "optimizer/report/proof_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "io/wording.h"
#include "optimizer/report/drawing.h"
#include "optimizer/report/markup.h"

namespace onnxsat::optimizer {
namespace {

using verify::ChangedRegion;
using verify::Verdict;

constexpr std::size_t kMostProofPageBytes = 1'500'000;

std::vector<Box> boxes_of(const tensor::Graph& graph) {
  std::vector<Box> boxes;
  std::map<tensor::ValueId, std::size_t> positions;
  for (const tensor::ValueId input : graph.inputs) {
    positions[input] = boxes.size();
    boxes.push_back({.name = graph[input].name, .type = to_string(graph[input].type)});
  }
  for (const tensor::Node& node : graph.nodes) {
    const tensor::Value& result = graph[node.outputs[0]];
    Box box{.op = io::printable(node.spelling.empty() ? node.op.type : node.spelling),
            .name = result.name,
            .detail = to_string(node.op),
            .type = to_string(result.type)};
    for (const tensor::ValueId input : node.inputs) box.operands.push_back(positions.at(input));
    for (const tensor::ValueId output : node.outputs) positions[output] = boxes.size();
    boxes.push_back(std::move(box));
  }
  return boxes;
}

std::string change_in(const ChangedRegion& region) {
  return operators_in(boxes_of(region.before)) + " → " + operators_in(boxes_of(region.after));
}

std::string article_on(const std::vector<const ChangedRegion*>& group) {
  const ChangedRegion& region = *group[0];
  return fmt::format(
      "<article><h3>{0} <span class=\"tag {1}\">{1}</span></h3><span class=\"faint\">{2}{3}</span>"
      "<div class=\"sides\">{4}{5}</div></article>\n",
      escaped(title_of(region)), to_string(region.verdict),
      group.size() > 1 ? fmt::format("<b>{} places</b>, one shown; ", group.size()) : "",
      escaped(grounds_of(region)), region_figure(boxes_of(region.before), "before"),
      region_figure(boxes_of(region.after), "after"));
}

}  // namespace

std::vector<std::vector<const ChangedRegion*>> group_alike(std::span<const ChangedRegion> regions) {
  std::vector<std::vector<const ChangedRegion*>> groups;
  std::map<std::string, std::size_t> positions;
  for (const ChangedRegion& region : regions) {
    const auto [entry, is_new] =
        positions.try_emplace(change_in(region) + grounds_of(region), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&region);
  }
  std::ranges::stable_sort(groups, {}, [](const auto& group) {
    return std::pair(group[0]->verdict == Verdict::proved, -std::ssize(group));
  });
  return groups;
}

std::string title_of(const ChangedRegion& region) {
  const tensor::Graph& named = region.before.nodes.empty() ? region.after : region.before;
  const std::string& name = named[named.nodes.back().outputs[0]].name;
  std::string title = change_in(region);
  if (!name.empty()) title += fmt::format(", at '{}'", io::printable(name));
  for (const std::string& owner : std::views::reverse(region.owners)) title += ", in the " + owner;
  return title;
}

std::string grounds_of(const ChangedRegion& region) {
  if (region.verdict != Verdict::proved) return region.reason;
  std::vector<std::string> grounds;
  for (const std::string& rule : region.rules) grounds.push_back(io::printable(rule));
  if (region.needed_prover) grounds.emplace_back("the prover");
  return grounds.empty() ? "no output needs it in this form"
                         : fmt::format("by {}", fmt::join(grounds, ", "));
}

std::string tally_of(const verify::ModelProof& proof) {
  const auto proved = std::ranges::count(proof.regions, Verdict::proved, &ChangedRegion::verdict);
  std::string text = fmt::format("{} of {} nodes unchanged; {} of {} changed regions proved",
                                 proof.unchanged_nodes, proof.nodes, proved, proof.regions.size());
  if (proof.constants.count > 0)
    text += fmt::format("; folded constants: {}", proof.constants.count);
  return text;
}

std::string proof_report(const verify::ModelProof& proof, const std::string& title,
                         const std::string& verdict) {
  std::string page = page_head(title) + "<section><pre>";
  for (const auto line : std::views::split(verdict, '\n'))
    page += escaped(std::string_view(line)) + "\n";
  page += "</pre></section>\n";
  if (proof.nodes == 0)
    return page +
           "<p class=\"faint\">There are no regions to show: the models were taken whole, or time "
           "ran out.</p></body></html>\n";
  page += fmt::format(
      "<section><h2>What changed</h2><p class=\"faint\">{}. Weights are left out.</p>\n",
      tally_of(proof));
  const auto groups = group_alike(proof.regions);
  std::size_t shown = 0;
  while (shown < groups.size() && page.size() < kMostProofPageBytes)
    page += article_on(groups[shown++]);
  if (shown < groups.size())
    page += fmt::format("<p>{} more are left out; <code>--json</code> has them.</p>",
                        groups.size() - shown);
  return page + "</section></body></html>\n";
}

}  // namespace onnxsat::optimizer
