#pragma once

// Whether two tensors of one shape hold the same elements.

#include <optional>

#include "verify/algebra/reasoner.h"
#include "verify/proof/demands.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {

// Why it could not be shown.
enum class Shortfall : std::uint8_t { value, definedness, infinity_inside, test };

class ElementProver {
 public:
  ElementProver(const Setting& setting, Context& context, Reasoner& reasoner)
      : setting_(setting), context_(context), reasoner_(reasoner) {}

  // Throws TooHard.
  std::optional<Shortfall> compare(const tensor::SymbolicTensor& before,
                                   const tensor::SymbolicTensor& after);

  // Whether a proof left out the elements that are NaN or infinite before.
  bool skipped_undefined = false;

 private:
  std::optional<Shortfall> compare_layered(Term before, Term after, const Terms& variables);
  std::optional<Shortfall> compare_in_blocks(Term before, Term after, Terms variables,
                                             const NeedsBlocks& blocks);
  std::optional<Shortfall> compare_terms(Term before, Term after);
  std::optional<Shortfall> compare_as_reals(Term before, Term after,
                                            const std::vector<DomainDemand>& met);
  bool agree_when_extended(Term before, Term after);
  bool is_met(const DomainDemand& demand);

  const Setting& setting_;
  Context& context_;
  Reasoner& reasoner_;
  // The range of the element that is being compared, over the variables of its blocks.
  Terms index_;
  Terms shape_;
  int blockings_ = 0;
};

}  // namespace onnxsat::verify
