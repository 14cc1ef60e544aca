#pragma once

// From one instance to a rule: as general as the prover accepts, under the guards that it needs.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "discovery/rule_text.h"
#include "rules/language/rule.h"

namespace onnxsat::discovery {

// Nothing if the language cannot say it.
std::optional<rules::Rule> rule_of(const Rewrite& rewrite, const Generality& generality,
                                   const std::string& name);

// The forms of a shrunk rewrite that are proved over the reals, the most general first: at most
// one for any rank, and one for its own. `between_proofs` may throw to end it.
std::vector<Generality> generalize(const Rewrite& rewrite,
                                   const std::function<void()>& between_proofs);

// With the conditions under which `verify` passes it, floats and all. Nothing if there are none.
std::optional<Generality> make_safe(const Rewrite& rewrite, Generality generality,
                                    const std::function<void()>& between_proofs);

}  // namespace onnxsat::discovery
