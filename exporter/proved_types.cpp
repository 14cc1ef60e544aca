#include "exporter/proved_types.h"

#include <algorithm>

#include "rules/language/random_claim.h"

namespace onnxsat::exporter {
namespace {

using tensor::Effect;
using tensor::ElementType;

bool is_ring(Effect effect) {
  return effect == Effect::adds || effect == Effect::multiplies || effect == Effect::weighs;
}

// As rules::may_show_wrapping(), if all the data were integers.
bool would_show_wrapping(const rules::Variant& variant, std::vector<Effect> effects) {
  for (const rules::Assignment& assignment : variant.build) {
    rules::walk(assignment.value, [&](const rules::Expr& expr) {
      if (expr.kind == rules::Expr::Kind::node)
        effects.push_back(tensor::find_operator(expr.name)->traits.effect);
    });
  }
  return std::ranges::any_of(effects, is_ring) && std::ranges::any_of(effects, [](Effect effect) {
           return !is_ring(effect) && effect > Effect::overwrites;
         });
}

}  // namespace

std::string proved_types(const rules::Rule& rule, const rules::Variant& variant) {
  std::string types = "_FLOATS";
  if (!rule.scope.any_type) return types;
  std::vector<Effect> effects;
  bool computes = false;
  for (const rules::Step& step : variant.steps) {
    if (step.definition == nullptr) continue;
    effects.push_back(step.definition->traits.effect);
    computes |= step.definition->traits.rounds() || effects.back() == Effect::selects;
  }
  // The proof has a case for a type only if each operator is modelled for it.
  const auto has_case = [&](ElementType type) {
    return rules::random_claim(rule, variant, type, 0).has_value();
  };
  const bool has_integers = std::ranges::any_of(
      std::array{ElementType::int64, ElementType::int32, ElementType::int8, ElementType::uint8},
      has_case);
  if (has_integers && !would_show_wrapping(variant, effects))
    types += computes ? " | _WIDE_INTEGERS" : " | _WIDE_INTEGERS | _NARROW_INTEGERS";
  return has_case(ElementType::boolean) ? types + " | {ir.DataType.BOOL}" : types;
}

std::string proved_types_after_cast(const rules::Variant& variant, std::size_t step) {
  std::vector<bool> carries(variant.steps.size());
  carries[step] = true;
  for (std::size_t i = step; i < variant.steps.size(); ++i) {
    const rules::Step& reader = variant.steps[i];
    for (std::size_t place = 0; place < reader.operands.size(); ++place) {
      const auto& roles = reader.definition->operands;
      const bool is_data = roles[std::min(place, roles.size() - 1)] == tensor::Role::data;
      const Effect effect = reader.definition->traits.effect;
      if (!carries[reader.operands[place]] || !is_data || effect == Effect::converts) continue;
      if (effect != Effect::moves) return "_FLOATS";
      carries[i] = true;
    }
  }
  return "_FLOATS | _WIDE_INTEGERS | _NARROW_INTEGERS | {ir.DataType.BOOL}";
}

}  // namespace onnxsat::exporter
