#include "optimizer/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "cost/measuring/calibrate.h"
#include "frontend/model_file.h"
#include "runtime/timing.h"

namespace onnxsat::optimizer {
namespace {

using Selections = std::vector<tensor::Choices>;

// How often the search may select again, when its result is damaged or too large.
constexpr std::size_t kMostReselections = 8;
// How many of the search's selections are worth judging as whole models.
constexpr std::size_t kVariants = 3;
// Costs that differ by less are sums of the same times in another order.
constexpr double kSameCost = 1 + 1e-9;
constexpr double kBarelyCheaper = 0.999;
// Wider vectors than the profile's speed up a blocked layout's kernels more than the others.
constexpr std::array kLayoutTimes = {1.0, 0.75};
// A later candidate, or the first against the input, must be faster by more than a timing's noise.
constexpr double kClearlyFaster = 0.99;

Selections with_variants(Selections selections, const Search& search, std::size_t count) {
  for (cost::Selection& variant : search.several(count))
    selections.push_back(std::move(variant.choices));
  return selections;
}

class Judge {
 public:
  virtual ~Judge() = default;
  // What else it wants to see, after the first candidates.
  [[nodiscard]] virtual Selections rivals(const Search& /*search*/) const { return {}; }
  // Whether this one beats the winner so far, or else the input.
  virtual bool prefers(const Candidate& candidate) = 0;
  [[nodiscard]] virtual bool has_seen_enough() const { return false; }
  [[nodiscard]] virtual Tuning tuning() const { return {}; }

  std::optional<Candidate> winner;
};

class ByCost : public Judge {
 public:
  explicit ByCost(const Job& job) : job_(job) {}

  [[nodiscard]] Selections rivals(const Search& search) const override {
    Selections rivals = for_samples(search);
    if (!best_pays_) rivals.push_back(search.snapshot().original_choices());
    return rivals;
  }
  bool prefers(const Candidate& candidate) override {
    std::vector ratios = {candidate.figures.estimate.total / job_.before.estimate.total};
    for (const auto& [cost, sample] : std::views::zip(candidate.sample_costs, job_.samples))
      ratios.push_back(cost / sample.cost_before);
    const double total = std::ranges::fold_left(ratios, 0.0, std::plus());
    const bool pays = !(std::ranges::max(ratios) > kSameCost) &&
                      !(ratios[0] > kBarelyCheaper && only_grows(candidate.figures));
    const bool is_forced = job_.must_rewrite && !best_pays_;
    if (!pays && !is_forced) return false;
    if (winner && total >= best_total_) return false;
    best_total_ = total;
    best_pays_ = pays;
    return true;
  }

 private:
  // Sizes may take more nodes to compute as we write them than as the input does.
  [[nodiscard]] bool only_grows(const Figures& figures) const {
    return figures.nodes > job_.before.nodes && figures.bytes >= job_.before.bytes;
  }

  // The best at each sample's sizes, and last the best of the forms that all of them have.
  [[nodiscard]] Selections for_samples(const Search& search) const {
    if (job_.samples.empty()) return {};
    const tensor::Alternatives& alternatives = search.snapshot().alternatives();
    cost::SelectOptions options = search.select_options();
    Selections each;
    for (const Sample& sample : job_.samples)
      each.push_back(cost::select(alternatives, sample.context, options).choices);
    options.allows = [each, first = search.selection().choices](std::uint32_t value,
                                                                std::size_t way) {
      const auto has = [&](const auto& choices) { return std::cmp_equal(choices[value], way); };
      return has(first) && std::ranges::all_of(each, has);
    };
    each.push_back(cost::select(alternatives, job_.options.context, options).choices);
    return each;
  }

  const Job& job_;
  double best_total_ = 0;
  bool best_pays_ = false;
};

class ByPeak : public Judge {
 public:
  explicit ByPeak(const Job& job) : job_(job) {}

  [[nodiscard]] Selections rivals(const Search& search) const override {
    cost::SelectOptions fastest = search.select_options();
    fastest.objective = cost::Objective::latency;
    return with_variants(
        {search.snapshot().original_choices(),
         cost::select(search.snapshot().alternatives(), job_.options.context, fastest).choices},
        search, kVariants);
  }
  bool prefers(const Candidate& candidate) override {
    const cost::Estimate& cost = candidate.figures.estimate;
    if (!winner) return job_.must_rewrite || cost.peak_memory <= job_.before.estimate.peak_memory;
    const cost::Estimate& best = winner->figures.estimate;
    return std::pair(cost.peak_memory, cost.total) < std::pair(best.peak_memory, best.total);
  }

 private:
  const Job& job_;
};

class ByMeasurement : public Judge {
 public:
  ByMeasurement(const Job& job, const runtime::NamedTensors& inputs) : job_(job), inputs_(inputs) {}

  // The boldest for the runtime at hand come first.
  [[nodiscard]] Selections rivals(const Search& search) const override {
    Selections boldest;
    for (const double layout_time : kLayoutTimes) {
      cost::Context bold = job_.options.context;
      bold.profile = cost::for_trying_out(*bold.profile, *bold.runner, layout_time);
      boldest.push_back(
          cost::select(search.snapshot().alternatives(), bold, search.select_options()).choices);
    }
    return with_variants(std::move(boldest), search, kVariants);
  }
  bool prefers(const Candidate& candidate) override {
    const Options& options = job_.options;
    std::vector<double>& ratios = tuning_.ratios;
    if (options.progress) options.progress(fmt::format("timing candidate {}", ratios.size() + 1));
    runtime::Runner& runner = *options.context.runner;
    const int threads = options.context.threads;
    tuning_.leaves_input_out = job_.must_rewrite && options.dialect.limits.any();
    const bool is_yardstick = tuning_.leaves_input_out && !first_allowed_;
    const tensor::Model& yardstick = first_allowed_ ? *first_allowed_ : job_.input;
    try {
      if (is_yardstick) runtime::try_out(runner, candidate.model, inputs_, threads);
      ratios.push_back(is_yardstick ? 1
                                    : runtime::latency_ratio(runner, yardstick, candidate.model,
                                                             inputs_, threads));
    } catch (const runtime::RunnerFailure&) {
      throw;
    } catch (const Error& refusal) {
      // If the yardstick runs, the runtime only lacks something for this form.
      if (!is_yardstick) runtime::try_out(runner, yardstick, inputs_, threads);
      tuning_.refusals.emplace_back(refusal.what());
      return false;
    }
    if (is_yardstick) first_allowed_ = candidate.model;
    const double best = tuning_.kept ? ratios[*tuning_.kept] : 1;
    if (!is_yardstick && ratios.back() >= best * kClearlyFaster) return false;
    tuning_.kept = ratios.size() - 1;
    return true;
  }
  [[nodiscard]] Tuning tuning() const override { return tuning_; }

 private:
  const Job& job_;
  const runtime::NamedTensors& inputs_;
  std::optional<tensor::Model> first_allowed_;
  Tuning tuning_;
};

// Hands each candidate on, and keeps none.
class ByCaller : public Judge {
 public:
  ByCaller(std::size_t count, const std::function<bool(const Candidate&)>& accept)
      : wanted_(count), accept_(accept) {}

  bool prefers(const Candidate& candidate) override {
    wanted_ -= accept_(candidate) ? 1 : 0;
    return false;
  }
  [[nodiscard]] bool has_seen_enough() const override { return wanted_ == 0; }

 private:
  std::size_t wanted_;
  const std::function<bool(const Candidate&)>& accept_;
};

std::unique_ptr<Judge> judge_of(const Job& job) {
  if (job.options.tune_on) return std::make_unique<ByMeasurement>(job, *job.options.tune_on);
  if (job.options.objective == cost::Objective::memory) return std::make_unique<ByPeak>(job);
  return std::make_unique<ByCost>(job);
}

// The selection cannot foresee each of these. A model that is read back has lost equalities of
// sizes that its file declares, so the form that it came from has the last word.
bool has_new_failing_kernel(const Job& job, const tensor::Graph& form, const Candidate& candidate) {
  const int known = job.before.estimate.failing_kernels;
  return candidate.figures.estimate.failing_kernels > known &&
         cost::estimate(form, job.options.context).failing_kernels > known;
}

// What a model that must be rewritten cannot be asked to stay below.
std::int64_t size_of_own_form(const Job& job, Search& search) {
  const std::optional<tensor::Graph> form = search.realize(search.snapshot().original_choices());
  return form ? frontend::file_size(job.lowered(*form)) : 0;
}

// Shows the judge each selection of the queue, and then its rivals, unless the model has a damaged
// constant or is too large. If the search's own selection fails so, it selects again.
void try_candidates(const Proposal& proposal, Selections queue, Judge& judge) {
  const Job& job = proposal.job();
  Search& search = proposal.main();
  const auto enqueue = [&](const tensor::Choices& choices) {
    if (!std::ranges::contains(queue, choices)) queue.push_back(choices);
  };
  bool has_rivals = false;
  std::int64_t size_limit = job.size_limit;
  bool is_limit_settled = false;
  for (std::size_t next = 0; next < queue.size() && !judge.has_seen_enough(); ++next) {
    const std::optional<tensor::Graph> form = search.realize(queue[next]);
    auto model = form.transform([&](const tensor::Graph& graph) { return job.lowered(graph); });
    const std::int64_t bytes = model ? frontend::file_size(*model) : 0;
    if (bytes > size_limit && job.must_rewrite && !std::exchange(is_limit_settled, true))
      size_limit = std::max(size_limit, size_of_own_form(job, search));
    const std::int64_t excess = model ? bytes - size_limit : 0;
    if (form && model && excess <= 0) {
      Candidate candidate{queue[next], std::move(*model)};
      candidate.figures = job.figures(candidate.model);
      candidate.sample_costs = job.sample_costs(candidate.model);
      if (!has_new_failing_kernel(job, *form, candidate) && judge.prefers(candidate))
        judge.winner = std::move(candidate);
    } else if (queue[next] == search.selection().choices && next < kMostReselections) {
      search.select_again(excess);
      enqueue(search.selection().choices);
    }
    if (next + 1 == queue.size() && !std::exchange(has_rivals, true))
      std::ranges::for_each(judge.rivals(search), enqueue);
  }
}

}  // namespace

Candidate best_of(const Proposal& proposal) {
  const std::unique_ptr<Judge> judge = judge_of(proposal.job());
  try_candidates(proposal, {proposal.main().selection().choices}, *judge);
  Candidate best = judge->winner ? std::move(*judge->winner) : own_form(proposal);
  best.tuning = judge->tuning();
  proposal.main().adopt(best.choices);
  return best;
}

Candidate own_form(const Proposal& proposal) {
  const Job& job = proposal.job();
  Search& search = proposal.main();
  search.adopt(search.snapshot().original_choices());
  Candidate own{.model = job.must_rewrite ? job.lowered(search.best()) : job.input,
                .is_input = !job.must_rewrite};
  own.choices = search.selection().choices;
  own.figures = job.figures(own.model);
  own.sample_costs = job.sample_costs(own.model);
  return own;
}

void offer_runners_up(const Proposal& proposal, std::size_t count,
                      const std::function<bool(const Candidate&)>& accept) {
  Selections others = with_variants({}, proposal.main(), count + 1);
  std::erase(others, proposal.main().selection().choices);
  ByCaller judge(count, accept);
  try_candidates(proposal, std::move(others), judge);
}

}  // namespace onnxsat::optimizer
