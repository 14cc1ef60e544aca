#include "exporter/cases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "exporter/twists.h"
#include "runtime/isolation.h"
#include "specimen/dressing.h"
#include "specimen/loosening.h"
#include "specimen/matching.h"
#include "specimen/spelling.h"
#include "verify/proof/instance.h"

namespace onnxsat::exporter {
namespace {

using specimen::Reaction;
using specimen::Specimen;
using tensor::ElementType;
using tensor::Graph;
using tensor::Model;

constexpr int kFiringTries = 40;
constexpr int kConditionTries = 96;
constexpr int kPatternTries = 16;
constexpr double kTestTolerance = 1e-5;

// NumPy or ONNX Runtime lack these, and a test's tolerance is for wider floats.
bool has_awkward_type(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const tensor::Value& value) {
    const ElementType type = value.type.element;
    return type == ElementType::uint64 || (is_float(type) && bits_of(type) == 16);
  });
}

bool run_alike(const Model& before, const Model& after, const runtime::NamedTensors& feed) {
  const auto work = [&](std::atomic<int>&) -> std::string {
    const runtime::SessionOptions options{.optimization = runtime::Optimization::none,
                                          .frugal = true};
    const verify::Run first = verify::run_of(runtime::Session(before, options).run(feed));
    const verify::Run second = verify::run_of(runtime::Session(after, options).run(feed));
    const bool is_telling = std::ranges::all_of(first.outputs, &tensor::Tensor::is_finite);
    return is_telling && !verify::compare_runs(before.graph, first, second, kTestTolerance)
               ? "alike"
               : "";
  };
  return !runtime::run_isolated(work).answer.empty();
}

class CaseFinder {
 public:
  explicit CaseFinder(const rules::Rule& rule) : rule_(rule) {}

  Cases run(std::span<const rules::VariantChoice> choices) && {
    const int each = choices.size() == 1 ? 3 : (choices.size() <= 4 ? 2 : 1);
    for (const rules::VariantChoice& choice : choices) {
      const rules::Variant variant = rules::make_variant(rule_, choice).value();
      const bool is_first = cases_.firing.empty();
      for (int number = 0; number < each && add_firing_case(variant); ++number) {
      }
      if (is_first && !cases_.firing.empty()) add_near_misses(choice, variant);
    }
    return std::move(cases_);
  }

 private:
  // The first tries are plain, and the later ones reach for what the rule may need.
  std::optional<Specimen> draw(const rules::Rule& rule, const rules::Variant& variant,
                               specimen::Wishes wishes, int attempt) {
    wishes.may_be_empty = attempt >= 16 && attempt % 2 == 0;
    wishes.numbers = attempt % 3 == 2 ? specimen::Numbers::positive : specimen::Numbers::mixed;
    auto drawn = specimen::draw(rule, variant, wishes, random_);
    for (const std::string& name : noisy_variables(variant)) {
      if (drawn && (attempt + cases_.firing.size()) % 2 == 1) make_noisy(*drawn, name, random_);
    }
    return drawn;
  }

  bool add_firing_case(const rules::Variant& variant) {
    const std::size_t number = cases_.firing.size();
    specimen::Wishes wishes{.constants = specimen::wanted_constants(variant)};
    for (int attempt = 0; attempt < kFiringTries; ++attempt) {
      wishes.element = ElementType::float32;
      if (rule_.scope.any_type && number % 3 == 2 && attempt < 4)
        wishes.element = ElementType::int64;
      if (attempt >= 30) {
        wishes.element = attempt % 3 == 0 || !rule_.scope.any_type
                             ? ElementType::float64
                             : (attempt % 3 == 1 ? ElementType::int64 : ElementType::int32);
      }
      auto drawn = draw(rule_, variant, wishes, attempt);
      if (!drawn || has_awkward_type(drawn->before)) continue;
      if (number % 3 == 1 && attempt < 8) drop_biases(*drawn);
      if (specimen::reaction_of(rule_, drawn->before) != Reaction::fires) continue;
      if (!add_if_it_runs(*drawn, variant.label)) continue;
      if (number == 0) element_ = wishes.element;
      return true;
    }
    return false;
  }

  bool add_if_it_runs(Specimen drawn, std::string label) {
    specimen::name_plainly(drawn.before);
    specimen::name_plainly(drawn.after);
    if (label.ends_with(", ")) label.resize(label.size() - 2);
    const std::size_t number = cases_.firing.size();
    auto feed = specimen::draw_feed(drawn.before, specimen::Numbers::positive, random_);
    for (const int opset : {number % 3 == 1 ? 13 : 18, 21, 23}) {
      try {
        const Model before = specimen::spell(drawn.before, {opset, number == 0 ? 0 : random_()});
        const Model after = specimen::spell(drawn.after, {opset});
        if (!run_alike(before, after, feed)) return false;
        std::erase_if(feed, [](const auto& input) { return is_float(input.second.element()); });
        cases_.firing.emplace_back(std::move(label), before, after, std::move(feed));
        opset_ = std::max(opset_, opset);
        return true;
      } catch (const Error&) {
        continue;  // A later opset may have what this one lacks.
      }
    }
    return false;
  }

  bool add_near_miss(const std::string& guard, Graph graph) {
    specimen::name_plainly(graph);
    try {
      cases_.near_misses.emplace_back(guard,
                                      specimen::spell(std::move(graph), {opset_, random_()}));
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  bool miss_by(const specimen::Loosening& loosening, const rules::VariantChoice& choice,
               const rules::Variant& whole) {
    const auto loose = rules::make_variant(loosening.rule, choice).value();
    const auto opposite =
        loosening.opposite ? rules::make_variant(*loosening.opposite, choice) : std::nullopt;
    const int tries = loosening.condition ? kConditionTries : kPatternTries;
    for (int attempt = 0; attempt < tries; ++attempt) {
      specimen::Wishes wishes{element_, specimen::wanted_constants(whole)};
      if (loosening.condition) twist_wishes(*loosening.condition, wishes, random_);
      auto drawn = opposite && attempt % 4 != 3
                       ? draw(*loosening.opposite, *opposite, wishes, attempt)
                       : draw(loosening.rule, loose, wishes, attempt);
      if (!drawn) continue;
      if (loosening.condition) twist_graph(*loosening.condition, drawn->before, random_);
      if (specimen::reaction_of(rule_, drawn->before) == Reaction::none &&
          specimen::reaction_of(loosening.rule, drawn->before) != Reaction::none &&
          add_near_miss(loosening.guard, std::move(drawn->before))) {
        return true;
      }
    }
    return false;
  }

  // For what the matcher asks of every rule.
  void miss_by(const Twist& twist, const rules::Variant& variant) {
    for (int attempt = 0; attempt < kPatternTries / 2; ++attempt) {
      auto drawn = draw(rule_, variant, {element_, specimen::wanted_constants(variant)}, attempt);
      if (!drawn || specimen::reaction_of(rule_, drawn->before) != Reaction::fires) continue;
      if (!twist.apply(drawn->before, random_)) continue;
      if (specimen::reaction_of(rule_, drawn->before) != Reaction::fires)
        add_near_miss(twist.guard, std::move(drawn->before));
      return;
    }
  }

  void miss_by_type(const rules::Variant& variant) {
    const ElementType type = rule_.scope.any_type ? ElementType::uint8 : ElementType::int32;
    for (int attempt = 0; attempt < 2; ++attempt) {
      auto drawn = draw(rule_, variant, {type, specimen::wanted_constants(variant)}, attempt);
      if (drawn && specimen::reaction_of(rule_, drawn->before) == Reaction::none &&
          add_near_miss(
              rule_.scope.any_type ? "integers do not wrap around" : "the data is of floats",
              std::move(drawn->before))) {
        return;
      }
    }
  }

  void add_near_misses(const rules::VariantChoice& choice, const rules::Variant& variant) {
    for (const specimen::Loosening& loosening : specimen::loosenings(rule_, choice)) {
      bool found = false;
      try {
        found = miss_by(loosening, choice, variant);
      } catch (const Error&) {
        found = false;  // The rest of the match needs a name that was dropped.
      }
      if (!found && loosening.condition) cases_.unmissed.push_back(loosening.guard);
    }
    miss_by_type(variant);
    for (const Twist& twist : general_twists(variant)) miss_by(twist, variant);
  }

  const rules::Rule& rule_;
  specimen::Random random_{0};
  Cases cases_;
  // Those with which the rule is known to fire.
  ElementType element_ = ElementType::float32;
  int opset_ = 18;
};

}  // namespace

Cases find_cases(const rules::Rule& rule, std::span<const rules::VariantChoice> choices) {
  return CaseFinder(rule).run(choices);
}

}  // namespace onnxsat::exporter
