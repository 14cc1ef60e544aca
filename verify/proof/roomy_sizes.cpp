#include "verify/proof/roomy_sizes.h"

#include <algorithm>
#include <cmath>

namespace onnxsat::verify {
namespace {

constexpr int kRoomyDraws = 12;
constexpr std::int64_t kRoomyLength = 6;
constexpr double kRoomyElements = 64;
// For a rule whose conditions ask for more.
constexpr double kMostRoomyElements = 20'000;

class SizeGrower {
 public:
  explicit SizeGrower(const Setting& setting) : setting_(setting) {
    const tensor::Graph& graph = setting.claim.before;
    const auto count_of = [&](tensor::ValueId id) {
      return setting.substitution(product(graph[id].type.shape.value_or(Terms{})));
    };
    for (const tensor::ValueId id : graph.inputs) counts_.push_back(count_of(id));
    lengths_ = symbols_of(tensor::add(counts_));
    for (const tensor::Node& node : graph.nodes) counts_.push_back(count_of(node.outputs[0]));
  }

  // False if a tensor is left empty or large.
  bool grow(Assignment& sizes) const {
    for (std::int64_t length = 0; length < kRoomyLength; ++length) {
      Terms short_ones = lengths_;
      std::erase_if(short_ones,
                    [&](Term symbol) { return sizes[symbol] != tensor::Scalar(length); });
      // Sizes that must be equal can only grow together.
      if (lengthen(sizes, short_ones, length + 1)) continue;
      for (const Term symbol : short_ones) {
        if (!lengthen(sizes, {symbol}, length + 1)) lengthen(sizes, {symbol}, length + 2);
      }
    }
    double number = 0.3;
    for (const Term symbol : setting_.free_symbols()) {
      if (symbol.sort() != Sort::real) continue;
      const tensor::Scalar drawn = std::exchange(sizes[symbol], static_cast<float>(number += 0.4));
      if (!meets_facts(setting_, sizes)) sizes[symbol] = drawn;
    }
    const auto [least, most] = count_range(sizes);
    return least > 0 && most <= kMostRoomyElements;
  }

 private:
  [[nodiscard]] std::pair<double, double> count_range(const Assignment& sizes) const {
    std::pair<double, double> range(HUGE_VAL, 0);
    for (const Term count : counts_) {
      const double value =
          tensor::to_double(evaluate(count, valuation_of(sizes)).value_or(HUGE_VAL));
      range = {std::min(range.first, value), std::max(range.second, value)};
    }
    return range;
  }

  bool lengthen(Assignment& sizes, const Terms& symbols, std::int64_t length) const {
    Assignment longer = sizes;
    for (const Term symbol : symbols) longer[symbol] = length;
    if (!meets_facts(setting_, longer)) return false;
    if (length > 1 && count_range(longer).second > kRoomyElements) return false;
    sizes = std::move(longer);
    return true;
  }

  const Setting& setting_;
  Terms counts_;
  Terms lengths_;
};

}  // namespace

std::optional<Assignment> draw_roomy_sizes(const Setting& setting) {
  const SizeGrower grower(setting);
  Random random(0);
  for (int draw = 0; draw < kRoomyDraws; ++draw) {
    auto sizes = draw_sizes(setting, random);
    if (!sizes) break;
    // Drawn sizes are uneven, so start from ones where that is allowed.
    for (auto& [symbol, value] : *sizes) {
      if (symbol.sort() != Sort::integer || tensor::to_double(value) <= 1 ||
          symbol.bounds().least > 1)
        continue;
      const tensor::Scalar drawn = std::exchange(value, std::int64_t{1});
      if (!meets_facts(setting, *sizes)) value = drawn;
    }
    if (grower.grow(*sizes)) return sizes;
  }
  return std::nullopt;
}

}  // namespace onnxsat::verify
