#include "verify/proof/hard_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxsat::verify {
namespace {

using enum Texture;
using Textures = std::vector<Texture>;

// At 20 probabilities get small, and at 100 exp() overflows; at 300 a float16 square does.
constexpr std::array kMagnitudesOfFloat32 = {20.0, 100.0, 1013.0, 1e6};
constexpr std::array kMagnitudesOfFloat16 = {3.0, 20.0, 300.0, 2000.0};
constexpr double kHugeParameter = 1e20;

constexpr std::array kHardTextures = {above, below, flat, wide, tiny, spiky};
// They cancel in a sum or in a difference, cancel in a product, or are a spread and its epsilon.
constexpr auto kTexturePairs = std::to_array<std::pair<Texture, Texture>>(
    {{above, below}, {above, above}, {wide, tiny}, {tiny, wide}, {above, tiny}, {tiny, above}});

std::vector<Textures> mixtures(const std::vector<bool>& is_parameter) {
  const std::size_t count = is_parameter.size();
  std::vector<Textures> found;
  for (const Texture texture : kHardTextures) {
    // Spikes that meet in one order of a product and not in another would refuse any reordering.
    if (texture != spiky || count == 1) found.emplace_back(count, texture);
    for (std::size_t i = 0; i < count && count > 1; ++i)
      found.emplace_back(count, ordinary)[i] = texture;
  }
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = i + 1; j < count; ++j) {
      for (const auto& [first, second] : kTexturePairs) {
        found.emplace_back(count, ordinary)[i] = first;
        found.back()[j] = second;
      }
    }
    if (!is_parameter[i]) continue;
    // One factor that keeps all the data in range.
    for (const auto& [data, factor] : {std::pair(wide, tiny), {tiny, wide}}) {
      Textures& mixture = found.emplace_back();
      for (const bool parameter : is_parameter) mixture.push_back(parameter ? ordinary : data);
      mixture[i] = factor;
    }
  }
  return found;
}

double draw_between(double least, double greatest, Random& random) {
  return least + (greatest - least) * std::ldexp(static_cast<double>(random() >> 11), -53);
}

}  // namespace

bool DataPlan::treats_all_alike() const {
  return std::ranges::count(textures, textures[0]) == std::ssize(textures);
}

std::vector<DataPlan> plan_hard_data(const std::vector<bool>& is_parameter,
                                     tensor::ElementType element) {
  const bool is_half = element == tensor::ElementType::float16;
  const std::vector<Textures> all = mixtures(is_parameter);
  std::vector<DataPlan> plans = {{1, Textures(is_parameter.size(), ordinary)}};
  for (const double magnitude : is_half ? kMagnitudesOfFloat16 : kMagnitudesOfFloat32) {
    for (const Textures& textures : all) plans.emplace_back(magnitude, textures);
  }
  const auto suits = [](Texture texture, bool parameter) {
    return parameter || texture == ordinary;
  };
  for (const Textures& textures : all) {
    if (!is_half && std::ranges::equal(textures, is_parameter, suits))
      plans.emplace_back(kHugeParameter, textures);
  }
  std::ranges::stable_partition(plans, &DataPlan::treats_all_alike);
  return plans;
}

std::vector<double> draw_hard_data(Texture texture, double magnitude, std::int64_t count,
                                   Random& random) {
  std::vector<double> values(count);
  for (double& value : values) {
    value = draw_between(0.25, 2, random);
    if (random() % 2 == 0) value = -value;
    if (texture == above || texture == below)
      value = (texture == above ? magnitude : -magnitude) + draw_between(-1, 1, random);
    if (texture == flat) value = magnitude + (random() % 4 == 0 ? value / 1000 : 0);
    if (texture == wide) value *= magnitude;
    if (texture == tiny) value /= magnitude;
    if (texture == spiky) value *= random() % count < 2 ? magnitude : 0;
  }
  return values;
}

std::string describe(Texture texture, double magnitude) {
  if (texture == ordinary) return "of about 1";
  if (texture == above || texture == below)
    return fmt::format("near {:g}", texture == above ? magnitude : -magnitude);
  if (texture == flat) return fmt::format("nearly constant at {:g}", magnitude);
  if (texture == spiky) return fmt::format("mostly 0, and else of about {:g}", magnitude);
  return fmt::format("of about {:.3g}", texture == wide ? magnitude : 1 / magnitude);
}

}  // namespace onnxsat::verify
