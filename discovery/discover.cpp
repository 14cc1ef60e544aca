// Most regions have no cheaper form, and most that do have a short one. So many regions are
// searched a little, and only when that gives nothing are a few searched further. Each rule changes
// the model, and may bring other nodes together, so the search then starts again on what is new.

#include "discovery/discover.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <ranges>
#include <thread>

#include "discovery/abstraction.h"
#include "discovery/enumeration.h"
#include "discovery/generalize.h"
#include "discovery/shrink.h"
#include "optimizer/inspect.h"
#include "optimizer/judge.h"

namespace onnxsat::discovery {
namespace {

struct Tier {
  std::size_t regions;
  double work;
  // Regions are ranked by their cost over their nodes to this power.
  double thrift;
  // The least share of the model's first cost that they take.
  double share;
};
constexpr std::array<Tier, 4> kTiers = {
    {{300, 3e7, 12, 0}, {150, 1e8, 2, 0.001}, {32, 4e8, 0.5, 0.01}, {3, 1.5e9, 0.1, 0.1}}};

constexpr double kWorthOfNarrowing = 100;

// For one model, at an effort of 1.
constexpr double kMostWork = 1.5e11;
constexpr double kMostTrials = 200;
constexpr double kMostGeneralized = 40;
// A rule must save this share of the model's cost.
constexpr double kLeastGain = 1e-4;

struct Stopped {};

// What is known of the regions of one signature.
struct Lead {
  std::size_t tiers_searched = 0;
  // Not yet tried, the best first.
  std::vector<Rewrite> rewrites;
};

void in_parallel(std::size_t count, int threads, const std::function<void(std::size_t)>& task) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) task(i);
  };
  const std::size_t wanted = threads > 0 ? threads : std::thread::hardware_concurrency();
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(wanted, count))
    others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

std::string reason_for_no_gain(const Generality& generality) {
  std::vector<std::string> guards = generality.where;
  guards.append_range(generality.safe);
  if (!generality.filled.empty()) guards.emplace_back("sizes of at least 1");
  if (guards.empty()) return "it gains nothing beside the other rules";
  return fmt::format("it gains nothing under its guards: {}", fmt::join(guards, ", "));
}

}  // namespace

class Discovery::Study {
 public:
  Study(Discovery& owner, const std::string& name, Outcome& outcome)
      : owner_(owner), settings_(owner.settings_), name_(name), outcome_(outcome) {}

  void run(tensor::Model model, optimizer::Options options) {
    for (const rules::Rule& rule : owner_.rules_) options.rules.push_back(&rule);
    options.progress = [this](const std::string&) { check_stop(); };
    report("applying the known rules");
    job_ = optimizer::prepare(std::move(model), std::move(options));
    move_to(optimized().figures);
    outcome_.cost_before = outcome_.cost_after;
    for (std::size_t tier = 0; tier < kTiers.size();) {
      search_regions(tier);
      tier = adopt_a_rule() ? 0 : tier + 1;
    }
  }

 private:
  void check_stop() const {
    if (settings_.should_stop && settings_.should_stop()) throw Stopped();
  }

  void report(const std::string& stage) const {
    check_stop();
    if (!settings_.progress) return;
    settings_.progress(fmt::format("{} found; {}", owner_.findings_.size(), stage));
  }

  [[nodiscard]] optimizer::Candidate optimized() const {
    return optimizer::best_of(optimizer::Proposal::search(*job_));
  }

  void move_to(optimizer::Figures figures) {
    current_ = std::move(figures);
    outcome_.cost_after = current_.estimate.total;
    context_ = job_->options.context;
    context_.sizes = current_.sizes;
    context_.sizes.insert_range(current_.estimate.assumed_sizes);
    survey_.emplace(current_.graph, context_.sizes);
    regions_ = harvest(*survey_, current_.estimate);
    std::erase_if(regions_, [&](const Region& region) { return !pays(region.total_cost); });
  }

  [[nodiscard]] bool pays(double saving) const {
    return saving > kLeastGain * current_.estimate.total;
  }

  [[nodiscard]] std::vector<const Region*> unsearched(std::size_t tier) {
    std::vector<const Region*> chosen;
    for (const Region& region : regions_) {
      if (region.total_cost >= kTiers.at(tier).share * outcome_.cost_before)
        chosen.push_back(&region);
    }
    std::ranges::stable_sort(chosen, std::greater{}, [&](const Region* region) {
      return region->total_cost * (region->narrows ? kWorthOfNarrowing : 1) /
             std::pow(region->nodes.size(), kTiers.at(tier).thrift);
    });
    chosen.resize(std::min(chosen.size(), kTiers.at(tier).regions));
    std::erase_if(chosen, [&](const Region* region) {
      return leads_[region->signature].tiers_searched > tier;
    });
    return chosen;
  }

  void search_regions(std::size_t tier) {
    const EnumerationOptions options{
        context_, job_->options.dialect,
        static_cast<std::int64_t>(kTiers.at(tier).work * settings_.effort), settings_.seed,
        settings_.should_stop};

    std::vector<const Region*> chosen = unsearched(tier);
    const double affordable =
        (kMostWork * settings_.effort - work_) / static_cast<double>(options.work);
    chosen.resize(std::min(chosen.size(), static_cast<std::size_t>(std::max(affordable, 0.0))));
    std::vector<Enumerated> results(chosen.size());
    const std::thread::id reporter = std::this_thread::get_id();
    in_parallel(chosen.size(), settings_.threads, [&](std::size_t i) {
      check_stop();
      if (std::this_thread::get_id() == reporter)
        report(fmt::format("depth {} of {}, region {} of {}", tier + 1, kTiers.size(), i + 1,
                           chosen.size()));
      if (const auto pattern = abstract(*survey_, *chosen[i]))
        results[i] = enumerate(*pattern, options);
      for (Rewrite& rewrite : results[i].rewrites) rewrite = shrink(rewrite, settings_.seed);
    });
    for (auto&& [region, result] : std::views::zip(chosen, results)) {
      Lead& lead = leads_[region->signature];
      outcome_.regions += lead.tiers_searched == 0 ? 1 : 0;
      outcome_.forms_tried += result.forms_tried;
      work_ += static_cast<double>(result.work);
      lead = {tier + 1, std::move(result.rewrites)};
    }
  }

  // Of two rules that save alike, the smaller is the more general.
  Lead* best_lead() {
    Lead* best = nullptr;
    double best_worth = 0;
    for (const Region& region : regions_) {
      Lead& lead = leads_[region.signature];
      if (lead.rewrites.empty()) continue;
      const double saving = lead.rewrites[0].saving * region.total_cost / region.cost;
      const double worth = saving / std::sqrt(lead.rewrites[0].first_new);
      if (!pays(saving) || worth <= best_worth) continue;
      best = &lead;
      best_worth = worth;
    }
    return best;
  }

  bool adopt_a_rule() {
    while (trials_ < kMostTrials * settings_.effort &&
           generalized_ < kMostGeneralized * settings_.effort) {
      Lead* lead = best_lead();
      if (lead == nullptr) break;
      const Rewrite rewrite = std::move(lead->rewrites[0]);
      lead->rewrites.erase(lead->rewrites.begin());
      const auto clauses = clauses_of(rewrite, as_searched(rewrite));
      if (clauses && tried_.insert(*clauses).second && adopt(rewrite)) return true;
    }
    return false;
  }

  // With that rule alone, on the model as it now is. That is far cheaper than a proof.
  bool shows_promise(const rules::Rule& rule) {
    ++trials_;
    optimizer::Options options = job_->options;
    options.rules = {&rule};
    options.context = context_;
    optimizer::Search trial(current_.graph, job_->input, options, job_->spare_bytes());
    try {
      trial.run();
    } catch (const Error&) {
      // Some mistakes in a rule show only at a match.
      return false;
    }
    return !trial.saturator().applications().empty() &&
           pays(current_.estimate.total - cost::estimate(trial.best(), context_).total);
  }

  bool adopt(const Rewrite& rewrite) {
    const std::string equation = equation_of(rewrite, as_searched(rewrite));
    const auto reject = [&](std::string reason) {
      outcome_.rejections.push_back({equation, std::move(reason)});
      return false;
    };
    report("trying " + name_for(rewrite));
    const auto plain = rule_of(rewrite, as_searched(rewrite), "candidate");
    if (!plain) return reject("the rule language cannot say it");
    if (!shows_promise(*plain)) return reject("it does not pay in its surroundings");
    ++generalized_;
    const std::function<void()> between_proofs = [&] { report("proving " + name_for(rewrite)); };
    std::string reason = "it is not proved";
    for (const Generality& proved : generalize(rewrite, between_proofs)) {
      const auto safe = make_safe(rewrite, proved, between_proofs);
      const auto objection =
          safe ? keep_if_it_pays(rewrite, *safe) : "it is not accurate enough in floats";
      if (!objection) return true;
      reason = *objection;
    }
    return reject(reason);
  }

  [[nodiscard]] std::string unused_name(const std::string& wanted) const {
    const auto is_taken = [&](const std::string& name) {
      return std::ranges::contains(job_->options.rules, name, &rules::Rule::name) ||
             std::ranges::contains(rules::builtin_rules(), name, &rules::Rule::name);
    };
    std::string name = wanted;
    for (int number = 2; is_taken(name); ++number) name = fmt::format("{}_{}", wanted, number);
    return name;
  }

  // `optimize` would leave such a rule out. It is not to blame if the model fails without it too.
  std::optional<std::string> check_failure(const tensor::Model& model, bool is_fast_math) {
    auto& check = job_->options.check;
    if (!check) return std::nullopt;
    report("checking the result");
    check->fast_math |= is_fast_math;
    const optimizer::Inspection inspection = optimizer::inspect(*job_, model);
    check_stop();
    if (!inspection.failed() || optimizer::inspect(*job_, optimized().model).failed())
      return std::nullopt;
    return "the model fails the check with it: " + inspection.check.message;
  }

  // From the input again, with all rules, as the user will run it. So a rule that the others derive
  // gains nothing here. Gives the reason if it is not kept.
  std::optional<std::string> keep_if_it_pays(const Rewrite& rewrite, const Generality& generality) {
    const std::string name = unused_name(name_for(rewrite));
    rules::Rule rule = rule_of(rewrite, generality, name).value();
    report("optimizing with " + name);
    job_->options.rules.push_back(&rule);
    optimizer::Candidate result = optimized();
    job_->options.rules.pop_back();
    const double saves = current_.estimate.total - result.figures.estimate.total;
    if (!pays(saves)) return reason_for_no_gain(generality);
    if (auto failure = check_failure(result.model, generality.fast_math)) return failure;
    job_->options.rules.push_back(&owner_.rules_.emplace_back(std::move(rule)));
    owner_.findings_.push_back({name, equation_of(rewrite, generality),
                                clauses_of(rewrite, generality).value(), generality.fast_math,
                                name_, current_.estimate.total, saves});
    move_to(std::move(result.figures));
    if (settings_.on_finding) settings_.on_finding();
    return std::nullopt;
  }

  Discovery& owner_;
  const Settings& settings_;
  const std::string& name_;
  Outcome& outcome_;
  std::unique_ptr<optimizer::Job> job_;
  // The model under all rules so far.
  optimizer::Figures current_;
  cost::Context context_;
  std::optional<Survey> survey_;
  std::vector<Region> regions_;
  std::map<std::string, Lead> leads_;
  std::set<std::string> tried_;
  double work_ = 0;
  int trials_ = 0;
  int generalized_ = 0;
};

Outcome Discovery::search(const std::string& name, tensor::Model model,
                          optimizer::Options options) {
  Outcome outcome;
  try {
    Study(*this, name, outcome).run(std::move(model), std::move(options));
  } catch (const Stopped&) {
    outcome.stopped = true;
  }
  return outcome;
}

}  // namespace onnxsat::discovery
