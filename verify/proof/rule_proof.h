#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "rules/language/rule.h"
#include "verify/proof/prove.h"
#include "verify/proof/rounding_trials.h"

namespace onnxsat::verify {

struct RuleProof : Proof {
  const rules::Rule* rule = nullptr;
  // It is marked `tested`, and no test refuted it. Its verdict is then unknown.
  bool tested = false;
  // How many cases were proved or tested, and which one was not.
  int cases = 0;
  std::string failed_case;
  // If it is refuted: conditions that prove that case.
  std::vector<std::string> suggestion;
  // Whether the proof takes a rounded constant for an exact one.
  bool assumes_nearness = false;
  // When it was seen to make a NaN or an infinity finite, and the reverse; else empty.
  std::string hides;
  std::string spreads;
  RoundingReport rounding;
  double seconds = 0;
  // The queries on which the proof rests, if asked for.
  std::string smtlib;

  // It is right over the reals and not on a machine: it loses accuracy, or it hides or spreads a
  // NaN or an infinity without being marked fast_math.
  [[nodiscard]] bool is_refused() const {
    return !rounding.loss.empty() || (!rule->fast_math && !(hides.empty() && spreads.empty()));
  }
};

struct VerifyOptions {
  // 0 for one a core.
  int threads = 0;
  bool suggest = true;
  bool smtlib = false;
  // In seconds by the clock, for all the rules. Those that it cuts short are unknown.
  std::optional<double> time_limit;
  // Hears of each rule in order, as soon as those before it are done.
  std::function<void(const RuleProof&)> report;
};

// Both throw Error for a mistake in a rule. The proofs point to the rules.
RuleProof verify_rule(const rules::Rule& rule, const VerifyOptions& options = {});
std::vector<RuleProof> verify_rules(std::span<const rules::Rule> rules,
                                    const VerifyOptions& options = {});

// For rules from outside: throws Error, at the first that is not proved, with the reason.
void require_proved(std::span<const rules::Rule> rules);

// What is wrong with a rule, in a few lines; empty if nothing is.
std::string describe_failure(const RuleProof& proof);

// Some of a rule's cases, drawn evenly from them all.
std::vector<tensor::Claim> sample_claims(const rules::Rule& rule, std::size_t count,
                                         std::uint64_t seed);

}  // namespace onnxsat::verify
