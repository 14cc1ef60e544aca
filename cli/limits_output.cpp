#include "cli/limits_output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace onnxsat::cli {

Json refusal_json(const optimizer::BeyondLimits& refusal) {
  Json obstacles = Json::array();
  for (const auto& [node, type, limit, cause] : refusal.obstacles()) {
    obstacles.push_back({{"node", node},
                         {"operator", type},
                         {"limit", limit == optimizer::Obstacle::Limit::rank ? "rank" : "operator"},
                         {"cause", cause}});
  }
  return {{"status", "error"}, {"error", refusal.what()}, {"obstacles", std::move(obstacles)}};
}

std::string limits_line(const optimizer::Optimization& optimization) {
  const tensor::HardLimits& limits = optimization.options().dialect.limits;
  if (!limits.any()) return "";
  std::vector<std::string> kept;
  if (limits.operators) kept.push_back(fmt::format("{} operators", limits.operators->size()));
  if (limits.max_rank) kept.push_back(fmt::format("rank {}", *limits.max_rank));
  std::vector<std::string> prices;
  const double ratio = optimization.after().estimate.total / optimization.before().estimate.total;
  if (ratio > 1.005) prices.push_back(fmt::format("dearer than the input ({:.2f}x)", ratio));
  if (optimization.after().bytes > optimization.proposal().job().size_limit)
    prices.emplace_back("larger than --max-growth allows");
  return fmt::format("limits  kept to {}{}{}\n", fmt::join(kept, " and "),
                     prices.empty() ? "" : ", which makes it ", fmt::join(prices, " and "));
}

}  // namespace onnxsat::cli
