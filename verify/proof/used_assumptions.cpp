#include "verify/proof/used_assumptions.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/wording.h"
#include "tensor/operator.h"

namespace onnxsat::verify {

std::string assumption_on_opaque(const tensor::Op& op) {
  const std::string name = io::printable(op.type);
  return op.deterministic
             ? name + " is a function of its attributes and operands"
             : fmt::format("each {} gives in the second model what its twin gives in the first",
                           name);
}

std::vector<std::string> assumptions_used(const tensor::Claim& claim, bool skips_undefined,
                                          double rounding) {
  std::vector<std::string> used;
  const auto note = [&](std::string text) {
    if (!std::ranges::contains(used, text)) used.push_back(std::move(text));
  };
  for (const tensor::Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Node& node : graph->nodes) {
      if (node.op.definition == nullptr) {
        note(assumption_on_opaque(node.op));
        continue;
      }
      const tensor::ElementType element = (*graph)[node.outputs[0]].type.element;
      const tensor::Effect effect = traits_of(node.op).effect;
      const bool rounds = is_float(element) && traits_of(node.op).rounds();
      if (rounds) note(std::string(kFloatsAreReal));
      if (is_float(element) && effect != tensor::Effect::moves && !node.inputs.empty()) {
        note(claim.fast_math ? std::string(kNothingIsInfinite)
                             : "inputs are finite; NaN and infinities are only tested");
      }
      if (node.op.is("Known"))
        note("the inputs that steer an operator are as far from overflow as sizes are");
      if (is_integer(element) && node.inputs.empty() && !sizes_needed(node.op).empty())
        note("integers that are computed from sizes alone do not overflow");
    }
  }
  if (skips_undefined) note("an element that is NaN or infinite before has no value to keep");
  if (rounding > 0) {
    note(fmt::format("constants that differ by rounding, up to {:.1e} of their size, are equal",
                     rounding));
  }
  return used;
}

}  // namespace onnxsat::verify
