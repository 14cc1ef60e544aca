#include "verify/proof/rule_proof.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "rules/language/claims.h"
#include "verify/proof/counterexample.h"
#include "verify/proof/guarded_names.h"
#include "verify/proof/non_finite.h"
#include "verify/proof/suggest.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;

constexpr std::size_t kProbedCases = 8;
constexpr std::size_t kTestedCases = 24;
constexpr int kSizesPerTestedCase = 4;
// After a case that it cannot decide, it looks this much further for one that it can refute.
constexpr int kMostUnknownCases = 3;

// Keeps so many of the claims that it is shown, each as likely as any other.
class Sample {
 public:
  Sample(std::size_t count, std::uint64_t seed) : count_(count), random_(seed) {}

  void offer(Claim claim) {
    const std::size_t place = random_() % ++offered_;
    if (claims.size() < count_) {
      claims.push_back(std::move(claim));
    } else if (place < count_) {
      claims[place] = std::move(claim);
    }
  }

  std::vector<Claim> claims;

 private:
  std::size_t count_;
  std::size_t offered_ = 0;
  Random random_;
};

void probe(const std::vector<Claim>& claims, RuleProof& result) {
  const std::vector<std::string> spared =
      names_asked_about(*result.rule, {"const", "finite", "finite_with"});
  NonFiniteEffects effects;
  Random random(0);
  for (const Claim& claim : claims) probe_non_finite(claim, spared, random, effects);
  result.hides = effects.hides;
  result.spreads = effects.spreads;
}

void record_failure(RuleProof& result, const Claim& claim, Proof proof,
                    const VerifyOptions& options) {
  if (proof.counterexample && options.suggest)
    result.suggestion = suggest_guard(claim, *proof.counterexample);
  result.failed_case = claim.label;
  static_cast<Proof&>(result) = std::move(proof);
}

void prove_cases(RuleProof& result, const VerifyOptions& options) {
  std::size_t hint = 0;
  ProveOptions each{.hint = &hint};
  std::unordered_set<std::string> written;
  if (options.smtlib) {
    each.smtlib = [&](const std::string& query) {
      if (written.insert(query).second) result.smtlib += query;
    };
  }
  Sample sample(kProbedCases, 0);
  RoundingTrials trials(*result.rule);
  int unknown = 0;
  rules::for_each_claim(*result.rule, [&](Claim claim) {
    Proof proof = prove(claim, each);
    const Verdict verdict = proof.verdict;
    if (verdict == Verdict::proved) {
      ++result.cases;
      for (const std::string& used : proof.assumptions) {
        if (!std::ranges::contains(result.assumptions, used)) result.assumptions.push_back(used);
      }
      trials.offer(claim);
      sample.offer(std::move(claim));
    } else if (verdict == Verdict::refuted || (verdict == Verdict::unknown && ++unknown == 1)) {
      record_failure(result, claim, std::move(proof), options);
    }
    return verdict != Verdict::refuted && unknown < kMostUnknownCases;
  });
  if (result.verdict == Verdict::refuted || unknown > 0) return;
  result.verdict = result.cases > 0 ? Verdict::proved : Verdict::vacuous;
  probe(sample.claims, result);
  result.rounding = trials.run();
}

void test_cases(RuleProof& result, const VerifyOptions& options) {
  const std::vector<Claim> claims = sample_claims(*result.rule, kTestedCases, 0);
  Random random(0);
  RoundingTrials trials(*result.rule);
  for (const Claim& claim : claims) {
    const Setting setting(claim, 0);
    bool ran = false;
    for (int i = 0; i < kSizesPerTestedCase; ++i) {
      const auto sizes = draw_sizes(setting, random);
      if (!sizes) break;
      const auto differs = differs_at(setting, *sizes);
      ran |= differs.has_value();
      if (differs != true) continue;
      Terms place;
      for (const auto& [symbol, value] : *sizes)
        place.push_back(equal(symbol, tensor::to_term(value)));
      if (auto found = find_counterexample(claim, {tensor::all_of(place)}, {})) {
        return record_failure(result, claim, {Verdict::refuted, "", std::move(found)}, options);
      }
    }
    result.cases += ran ? 1 : 0;
    if (ran) trials.offer(claim);
  }
  result.tested = result.cases > 0;
  result.reason =
      result.tested ? result.rule->tested : "it is marked tested, but no case of it could be run";
  probe(claims, result);
  result.rounding = trials.run();
}

}  // namespace

std::vector<Claim> sample_claims(const rules::Rule& rule, std::size_t count, std::uint64_t seed) {
  Sample sample(count, seed);
  rules::for_each_claim(rule, [&](Claim claim) {
    sample.offer(std::move(claim));
    return true;
  });
  return std::move(sample.claims);
}

RuleProof verify_rule(const rules::Rule& rule, const VerifyOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  RuleProof result;
  result.rule = &rule;
  result.assumes_nearness = rules::assumes_nearness(rule);
  if (rule.tested.empty()) {
    prove_cases(result, options);
  } else {
    test_cases(result, options);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

std::vector<RuleProof> verify_rules(std::span<const rules::Rule> rules,
                                    const VerifyOptions& options) {
  std::vector<RuleProof> proofs(rules.size());
  std::vector<std::exception_ptr> errors(rules.size());
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t reported = 0;
  const auto work = [&] {
    const Deadline deadline(options.time_limit);
    for (std::size_t i = next++; i < rules.size(); i = next++) {
      try {
        RuleProof proof = verify_rule(rules[i], options);
        const std::scoped_lock lock(mutex);
        proofs[i] = std::move(proof);
        for (; reported < proofs.size() && proofs[reported].rule != nullptr; ++reported) {
          if (options.report) options.report(proofs[reported]);
        }
      } catch (...) {
        errors[i] = std::current_exception();
        next = rules.size();
      }
    }
  };
  {
    const std::size_t wanted =
        options.threads > 0 ? options.threads : std::thread::hardware_concurrency();
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(wanted, rules.size())) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return proofs;
}

std::string describe_failure(const RuleProof& proof) {
  if (proof.verdict == Verdict::vacuous)
    return "its left side is never valid where its conditions hold (in a rule, axes count from 0)";
  if (proof.counterexample) {
    return fmt::format("case: {}\n{}", proof.failed_case,
                       describe(*proof.counterexample, proof.suggestion));
  }
  if (!proof.hides.empty() && !proof.rule->fast_math) {
    return fmt::format("it gives a finite result for one that is not, when {}; mark it fast_math",
                       proof.hides);
  }
  if (!proof.spreads.empty() && !proof.rule->fast_math) {
    return fmt::format(
        "it loses a finite result when {}; ask for finite() of it, or mark the rule fast_math",
        proof.spreads);
  }
  if (proof.verdict == Verdict::proved || proof.tested) return proof.rounding.loss;
  return proof.failed_case.empty() ? proof.reason
                                   : fmt::format("case: {}\n{}", proof.failed_case, proof.reason);
}

void require_proved(std::span<const rules::Rule> rules) {
  for (const RuleProof& proof : verify_rules(rules)) {
    const std::string failure =
        proof.tested ? "only a built-in rule may be marked tested" : describe_failure(proof);
    if (failure.empty()) continue;
    const bool is_refuted = proof.verdict == Verdict::refuted;
    const std::string_view fault =
        proof.verdict == Verdict::proved ? "refused" : (is_refuted ? "refuted" : "not proved");
    throw proof.rule->error_at(proof.rule->begin, fmt::format("the rule '{}' is {}: {}",
                                                              proof.rule->name, fault, failure));
  }
}

}  // namespace onnxsat::verify
