#include "audit/generator.h"

#include <algorithm>
#include <ranges>

#include "audit/surroundings.h"
#include "frontend/schema.h"
#include "specimen/dressing.h"
#include "specimen/loosening.h"

namespace onnxsat::audit {
namespace {

using specimen::Numbers;
using specimen::one_in;
using specimen::one_of;
using tensor::Operator;

constexpr std::size_t kRelatives = 2;
// Of the operators and run lengths that a rule leaves open.
constexpr std::size_t kMostChoices = 3;
constexpr int kDrawsPerSource = 3;
constexpr int kMostRounds = 40;

int likeness(const Operator& a, const Operator& b) {
  int score = (a.traits.effect == b.traits.effect ? 1 : 0) + (a.operands == b.operands ? 1 : 0);
  for (const std::string& name : a.classes) score += b.in_class(name) ? 2 : 0;
  for (const tensor::AttributeSpec& spec : a.attributes)
    score += b.attribute(spec.name) != nullptr ? 1 : 0;
  return score +
         (a.traits.work == b.traits.work && a.traits.work != tensor::Work::as_defined ? 3 : 0);
}

// The operators most like a step's, and the others of its own pattern.
std::vector<const Operator*> relatives_of(const rules::Step& step, const rules::Variant& variant,
                                          specimen::Random& random) {
  std::vector<std::pair<std::uint64_t, const Operator*>> ranked;
  for (const Operator& other : tensor::operators()) {
    if (&other == step.definition || other.operands.empty() || other.in_class("ForProofs") ||
        frontend::since_version(other.name, frontend::newest_opset()) == 0) {
      continue;
    }
    ranked.emplace_back((1024 * likeness(*step.definition, other)) + (random() % 1024), &other);
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.first; });
  auto relatives =
      ranked | std::views::take(kRelatives) | std::views::values | std::ranges::to<std::vector>();
  for (const rules::Step& other : variant.steps) {
    if (other.definition != nullptr && other.definition != step.definition &&
        other.operands.size() == step.operands.size() &&
        !std::ranges::contains(relatives, other.definition)) {
      relatives.push_back(other.definition);
    }
  }
  return relatives;
}

specimen::Wishes draw_wishes(const rules::Variant& variant, specimen::Random& random) {
  using enum tensor::ElementType;
  specimen::Wishes wishes{
      one_in(4, random) ? one_of(std::array{int32, int64, float64, float16}, random) : float32,
      specimen::wanted_constants(variant),
      one_of(std::array{Numbers::positive, Numbers::mixed, Numbers::wide}, random),
      one_in(24, random)};
  for (const rules::Step& step : variant.steps | std::views::drop(1)) {
    if (wishes.constants.contains(step.name) ? one_in(10, random) : one_in(3, random)) {
      if (wishes.constants.erase(step.name) == 0) wishes.constants.insert(step.name);
    }
  }
  return wishes;
}

}  // namespace

Generator::Generator(std::span<const rules::Rule> rules, std::uint64_t seed) : random_(seed) {
  for (const rules::Rule& rule : rules) add_sources(rule);
  for (std::size_t i = sources_.size(); i > 1; --i)
    std::swap(sources_[i - 1], sources_[random_() % i]);
}

void Generator::add_sources(const rules::Rule& rule) {
  std::vector<rules::VariantChoice> choices = rules::variant_choices(rule);
  for (std::size_t taken = 0; taken < kMostChoices && !choices.empty();) {
    std::swap(choices[random_() % choices.size()], choices.back());
    rules::VariantChoice choice = std::move(choices.back());
    choices.pop_back();
    choice.members =
        rule.is_group() ? std::min(rule.scope.arity, 2 + static_cast<int>(random_() % 2)) : 0;
    const auto variant = rules::make_variant(rule, choice);
    if (!variant) continue;
    sources_.insert(sources_.end(), 2, {specimen::left_side_of(rule, choice), choice});
    if (++taken > 1) continue;
    for (specimen::Loosening& loosening : specimen::loosenings(rule, choice)) {
      // Other tools know nothing of what this one finds worth trying.
      if (loosening.guard.starts_with("prefer") || loosening.guard.starts_with("safe")) continue;
      sources_.emplace_back(loosening.opposite.value_or(std::move(loosening.rule)), choice);
    }
    for (const rules::Step& step : variant->steps) {
      if (step.definition == nullptr || step.operands.empty() || variant->steps.size() > 10)
        continue;
      for (const Operator* other : relatives_of(step, *variant, random_))
        sources_.emplace_back(specimen::with_other_operator(rule, choice, step, *other), choice);
    }
  }
}

void Generator::note_change(const Probe& probe, const std::string& change) {
  by_change_[change].push_back(probe.source);
}

std::size_t Generator::next_source() {
  if (by_change_.empty() || one_in(2, random_)) return turn_++ % sources_.size();
  const auto place = static_cast<std::ptrdiff_t>(random_() % by_change_.size());
  return one_of(std::next(by_change_.begin(), place)->second, random_);
}

std::optional<Probe> Generator::draw(std::size_t source, int opset) {
  const auto& [rule, choice] = sources_[source];
  try {
    const auto variant = rules::make_variant(rule, choice);
    auto drawn = variant ? specimen::draw(rule, *variant, draw_wishes(*variant, random_), random_)
                         : std::nullopt;
    if (!drawn || drawn->before.inputs.empty()) return std::nullopt;
    Probe probe{std::move(drawn->before), {opset, random_(), false}};
    probe.source = source;
    surround(probe.graph, random_);
    specimen::name_plainly(probe.graph);
    const tensor::Shape& shape = probe.graph[probe.graph.inputs[0]].type.shape.value();
    // ONNX Runtime's Conv may never end on no channels at a size that was not tried here.
    const bool has_empty_tensor = std::ranges::any_of(
        probe.graph.values,
        [](const tensor::Value& value) { return static_bytes(value.type) == 0; });
    if (!shape.empty() && !has_empty_tensor && one_in(5, random_))
      probe.dynamic_size = one_of(shape, random_).as_integer().value();
    for (const Numbers numbers :
         {Numbers::mixed, Numbers::positive, Numbers::negative, Numbers::whole, Numbers::large})
      probe.feeds.push_back(specimen::draw_feed(probe.graph, numbers, random_));
    return probe;
  } catch (const Error&) {
    // The change to the rule left a name unbound, or a neighbour does not fit.
    return std::nullopt;
  }
}

std::vector<Probe> Generator::next(std::size_t count) {
  std::vector<Probe> probes;
  int opset = one_of(std::array{13, 17, 18, 21}, random_);
  for (int round = 0; round < kMostRounds && probes.size() < count && !sources_.empty(); ++round) {
    // The rules may be about operators that are newer.
    if (probes.empty() && round >= 4) opset = round % 2 == 0 ? 21 : 23;
    std::vector<Probe> drawn;
    for (std::size_t i = probes.size(); i < count; ++i) {
      const std::size_t source = next_source();
      std::optional<Probe> probe;
      for (int draws = 0; draws < kDrawsPerSource && !probe; ++draws) probe = draw(source, opset);
      if (probe) drawn.push_back(std::move(*probe));
    }
    keep_runnable(drawn);
    std::ranges::move(drawn, std::back_inserter(probes));
  }
  return probes;
}

}  // namespace onnxsat::audit
