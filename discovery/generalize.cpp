#include "discovery/generalize.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "rules/language/claims.h"
#include "verify/proof/rule_proof.h"
#include "verify/proof/suggest.h"

namespace onnxsat::discovery {
namespace {

// Without shapes, each operand multiplies the cases by the number of ranks.
constexpr std::ptrdiff_t kMostShapelessLeaves = 3;
constexpr int kMostFloatGuards = 8;

// The prover may write all(0 <= X), where a rule must have the tensor first.
std::string as_condition(const std::string& guard) {
  constexpr std::string_view kAtLeastZero = "all(0 <= ";
  if (!guard.starts_with(kAtLeastZero)) return guard;
  const std::size_t length = guard.size() - kAtLeastZero.size() - 1;
  return fmt::format("all({} >= 0)", guard.substr(kAtLeastZero.size(), length));
}

class Generalizer {
 public:
  Generalizer(const Rewrite& rewrite, const std::function<void()>& between_proofs)
      : rewrite_(rewrite),
        pattern_(rewrite.pattern),
        between_proofs_(between_proofs),
        form_(as_searched(rewrite)) {}

  std::vector<Generality> run() {
    if (!find_first_proof()) return {};
    open_families();
    for (const Term size : std::set(form_.filled))
      adopt([&](Generality& form) { form.filled.erase(size); });
    std::vector forms = {form_};
    if (open_ranks()) forms.insert(forms.begin(), form_);
    return forms;
  }

 private:
  // Whether each case passes, and there is one.
  bool all_cases(const Generality& form, const std::function<bool(const tensor::Claim&)>& passes) {
    const auto rule = rule_of(rewrite_, form, "candidate");
    bool passed = false;
    try {
      if (!rule) return false;
      rules::for_each_claim(*rule, [&](const tensor::Claim& claim) {
        between_proofs_();
        return passed = passes(claim);
      });
    } catch (const Error&) {
      return false;
    }
    return passed;
  }

  // Makes the change if the rule is quickly proved with it.
  bool adopt(const std::function<void(Generality&)>& change) {
    Generality changed = form_;
    change(changed);
    if (!all_cases(changed, verify::is_quickly_proved)) return false;
    form_ = std::move(changed);
    return true;
  }

  [[nodiscard]] Terms sizes() const {
    Terms found;
    for (const Unknown& entry : pattern_.unknowns) {
      if (entry.role == Unknown::Role::size) found.push_back(entry.symbol);
    }
    return found;
  }

  // With all the prover's strength. A counterexample is turned into a guard.
  bool prove_or_guard() {
    std::vector<std::string> guard;
    const bool is_proved = all_cases(form_, [&](const tensor::Claim& claim) {
      const verify::Proof proof = verify::prove(claim);
      if (proof.counterexample) guard = verify::suggest_guard(claim, *proof.counterexample);
      return proof.verdict == verify::Verdict::proved;
    });
    if (is_proved || guard.empty()) return is_proved;
    return adopt([&](Generality& form) {
      std::ranges::transform(guard, std::back_inserter(form.where), as_condition);
    });
  }

  bool find_first_proof() {
    if (adopt([](Generality&) {})) return true;
    form_.filled.insert_range(sizes());
    if (adopt([](Generality&) {}) || prove_or_guard()) return true;
    // From the model's own sizes, as many as can be become names.
    form_.pinned.insert_range(sizes());
    if (!adopt([](Generality&) {})) return false;
    for (const Term size : sizes()) adopt([&](Generality& form) { form.pinned.erase(size); });
    return true;
  }

  void open_families() {
    std::vector<Terms> families;
    std::map<Term, std::size_t, tensor::TermOrder> positions;
    for (const Unknown& entry : pattern_.unknowns) {
      if (entry.role == Unknown::Role::size) continue;
      const auto [position, is_new] = positions.try_emplace(entry.family, families.size());
      if (is_new) families.emplace_back();
      families[position->second].push_back(entry.symbol);
    }
    for (const Terms& family : families) {
      const auto open = [&](Generality& form) {
        for (const Term symbol : family) form.pinned.erase(symbol);
      };
      const Unknown& first = *pattern_.unknown(family[0]);
      if (adopt(open) || first.role != Unknown::Role::unit || first.value != 1) continue;
      adopt([&](Generality& form) {
        open(form);
        form.filled.insert(first.symbol);
      });
    }
  }

  bool open_ranks() {
    const auto is_variable = [&](const Cell& cell) {
      return !cell.op && !(cell.value && form_.pinned.contains(*cell.value));
    };
    const auto left = std::span(pattern_.cells).first(rewrite_.first_new);
    if (std::ranges::any_of(left, [](const Cell& cell) { return cell.op && slides(*cell.op); }))
      return false;
    if (std::ranges::count_if(left, is_variable) <= kMostShapelessLeaves &&
        adopt([](Generality& form) { form.any_shape = true; })) {
      return true;
    }
    const Shape& first = std::ranges::find(left, false, &Cell::constant)->shape;
    for (std::ptrdiff_t length = std::ssize(first) - 1; length > 0; --length) {
      const Terms run(first.begin(), first.begin() + length);
      const auto is_name = [&](Term size) {
        return pattern_.unknown(size) != nullptr && !form_.pinned.contains(size) &&
               std::ranges::count(first, size) == 1;
      };
      if (std::ranges::all_of(run, is_name) && adopt([&](Generality& form) { form.run = run; }))
        return true;
    }
    return false;
  }

  const Rewrite& rewrite_;
  const Pattern& pattern_;
  const std::function<void()>& between_proofs_;
  Generality form_;
};

bool add_guard(std::vector<std::string>& guards, std::string guard) {
  if (std::ranges::contains(guards, guard)) return false;
  guards.push_back(std::move(guard));
  return true;
}

// Takes the advice that `verify` gives. False if there is none, or it was taken before.
bool guard_floats(const Rewrite& rewrite, const verify::RuleProof& proof, Generality& form) {
  if (proof.rounding.loss.empty()) {
    const std::string& when = proof.hides.empty() ? proof.spreads : proof.hides;
    for (const std::string& name : cell_names(rewrite)) {
      if (when.starts_with(name + " ") && add_guard(form.where, fmt::format("finite({})", name)))
        return true;
    }
    return !std::exchange(form.fast_math, true);
  }
  constexpr std::string_view kLead = "such as: safe ";
  const std::size_t advice = proof.rounding.loss.rfind(kLead);
  if (advice == std::string::npos) return false;
  return add_guard(form.safe, proof.rounding.loss.substr(advice + kLead.size()));
}

std::optional<Generality> with_advice(const Rewrite& rewrite, Generality generality,
                                      const std::function<void()>& between_proofs) {
  for (int guards = 0; guards <= kMostFloatGuards; ++guards) {
    between_proofs();
    const auto rule = rule_of(rewrite, generality, "candidate");
    if (!rule) break;
    try {
      const verify::RuleProof proof = verify::verify_rule(*rule, {.suggest = false});
      if (proof.verdict != verify::Verdict::proved) break;
      if (!proof.is_refused()) return generality;
      if (!guard_floats(rewrite, proof, generality)) break;
    } catch (const Error&) {
      break;
    }
  }
  return std::nullopt;
}

// In float32, and not only in float16.
bool bounds_data(const Generality& form) {
  return std::ranges::any_of(form.safe, [](const std::string& guard) {
    return !guard.starts_with("type(") && !guard.starts_with("tolerant(");
  });
}

}  // namespace

std::optional<rules::Rule> rule_of(const Rewrite& rewrite, const Generality& generality,
                                   const std::string& name) {
  const auto clauses = clauses_of(rewrite, generality);
  if (!clauses) return std::nullopt;
  try {
    return rules::parse_rules(fmt::format("version 2\nrule {}\n{}", name, *clauses), "found").at(0);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<Generality> generalize(const Rewrite& rewrite,
                                   const std::function<void()>& between_proofs) {
  return Generalizer(rewrite, between_proofs).run();
}

// A bound on the data is seldom known, so it is better to ask for tolerant readers if that will do.
std::optional<Generality> make_safe(const Rewrite& rewrite, Generality generality,
                                    const std::function<void()>& between_proofs) {
  auto plain = with_advice(rewrite, generality, between_proofs);
  if (plain && !bounds_data(*plain)) return plain;
  generality.safe.emplace_back("tolerant(Y)");
  const auto tolerant = with_advice(rewrite, std::move(generality), between_proofs);
  return tolerant && (!plain || !bounds_data(*tolerant)) ? tolerant : plain;
}

}  // namespace onnxsat::discovery
