#include "verify/numeric/reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "io/error.h"
#include "io/wording.h"
#include "verify/numeric/assumed_sizes.h"
#include "verify/numeric/branches.h"
#include "verify/numeric/findings.h"
#include "verify/numeric/footprint.h"
#include "verify/numeric/search.h"
#include "verify/numeric/seeds.h"
#include "verify/numeric/work.h"

namespace onnxsat::verify {
namespace {

// The trials together may take so many times the work of the first, and so much more. Each is run
// again by the second model, and once or twice with noise.
constexpr double kTimesTheFirst = 2;
constexpr double kFreeWork = 4e10;
// A rejected run is taken to have come this far.
constexpr double kRejectedShare = 0.2;
// Of the time limit.
constexpr double kSearchShare = 0.2;

constexpr std::string_view kRejectsMixture =
    "the first model rejects the first guess at the missing inputs, beside the given ones: ";

class ReferenceFinder {
 public:
  ReferenceFinder(const Subjects& subjects, const CheckOptions& options,
                  const Casualties& casualties, const runtime::Supervisor& supervisor,
                  CheckResult& result)
      : subjects_(subjects),
        options_(options),
        casualties_(casualties),
        supervisor_(supervisor),
        result_(result),
        watched_(subjects.before),
        meter_(watched_),
        footprint_(subjects.before, subjects.sizes),
        untaken_(watch_branches(watched_)) {}

  Reference find() && {
    try {
      runner_.emplace(watched_, supervisor_);
    } catch (const Error& error) {
      end_with(result_, CheckStatus::skipped,
               "ONNX Runtime cannot load the first model: " + error.cause());
      return {};
    }
    TrialSearch search(
        subjects_.inputs, subjects_.sizes, [&](const Plan& plan) { return attempt(plan); },
        options_.assumed);
    if (!find_first(search)) return {};
    if (!options_.only_inputs) {
      search.find_others();
      search.find_hard();
      search.find_unusual(
          [&] { return std::ranges::any_of(untaken_, [](auto& name) { return !name.empty(); }); });
    }
    note_gaps(search);
    return std::move(found_);
  }

 private:
  bool find_first(TrialSearch& search) {
    const bool has_given = !options_.hints.inputs.empty();
    if ((has_given || options_.only_inputs) && search.try_given()) return true;
    const bool has_all = is_given(subjects_.inputs, {.keeps_all_given = true});
    const std::string rejection =
        std::string(has_all ? kRejectsInputs : kRejectsMixture) + complaint_;
    if (options_.only_inputs) return end_with(result_, CheckStatus::skipped, rejection);
    if (has_given && !complaint_.empty()) result_.notes.push_back(rejection);
    if (search.find_first()) return true;
    return end_with(
        result_, CheckStatus::skipped,
        fmt::format("found no inputs that the first model accepts ({}); {}",
                    complaint_.empty() ? "they would be too large" : complaint_, kAdvice));
  }

  bool attempt(const Plan& plan) {
    const int number = supervisor_.progress = ++attempts_;
    const bool is_first = found_.trials.empty();
    const double factor = is_first ? 1 : growth(subjects_.inputs, found_.trials[0].plan, plan);
    is_exhausted_ = !is_first && !can_afford(factor * first_work_);
    if (is_exhausted_ || std::ssize(spun_) == kMostOverruns) return false;
    if (footprint_.is_excessive(plan.sizes)) return false;
    try {
      if (const auto casualty = casualties_.find(number); casualty != casualties_.end()) {
        if (casualty->second.overrun == runtime::Overrun::none)
          throw Error("", "ONNX Runtime crashed");
        spun_.push_back(describe(subjects_.inputs, plan));
        throw Error("", casualty->second.crash);
      }
      supervisor_.tell(
          fmt::format("checking: the first model on input {}", found_.trials.size() + 1));
      auto inputs = draw_inputs(subjects_.inputs, plan, options_.seed * 1000 + number);
      if (!meets(options_.assumed, subjects_.before.graph, inputs))
        throw Error("", "their sizes do not meet --assume");
      run(plan, std::move(inputs), factor);
      return true;
    } catch (const Error& error) {
      if (complaint_.empty()) complaint_ = error.cause();
      spent_ += kRejectedShare * factor * first_work_;
      ++result_.discarded;
      return false;
    }
  }

  [[nodiscard]] bool can_afford(double work) const {
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start_;
    if (options_.time_limit && passed.count() > kSearchShare * *options_.time_limit) return false;
    return spent_ + work <= kFreeWork + kTimesTheFirst * first_work_;
  }

  void run(const Plan& plan, runtime::NamedTensors inputs, double factor) {
    const bool is_first = found_.trials.empty();
    const double seconds = is_first ? patience(watched_, inputs, is_given(subjects_.inputs, plan))
                                    : 2 + 30 * std::max(factor, 1.0) * found_.trials[0].seconds;
    std::optional<MemoryCap> cap;
    if (!is_given(subjects_.inputs, plan)) cap.emplace(watched_, inputs);
    Results results = runner_->run(inputs, seconds);
    cap.reset();
    const double work = meter_.count(results) + (runner_->reloads() ? meter_.loading() : 0);
    spent_ += work;
    for (std::int64_t i = 0; i < std::ssize(untaken_); ++i) {
      if (tensor::to_double(results.back()[0].at(i)) != 0) untaken_[i].clear();
    }
    results.resize(subjects_.before.graph.outputs.size());
    if (is_first) {
      first_work_ = work;
      find_hidden_randomness(inputs, results, seconds);
    }
    found_.trials.push_back({plan, std::move(inputs), std::move(results),
                             plan.keeps_all_given && !options_.hints.inputs.empty(),
                             runner_->seconds()});
  }

  // Only running it twice tells whether a function or an unknown operator is random.
  void find_hidden_randomness(const runtime::NamedTensors& inputs, const Results& results,
                              double seconds) {
    found_.is_random = unseeded_outputs(subjects_.before.graph);
    if (!std::ranges::contains(found_.is_random, true)) return;
    const Results again = runner_->run_on(inputs, seconds);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (again[i] == results[i]) found_.is_random[i] = false;
    }
  }

  void note_gaps(const TrialSearch& search) {
    std::erase(untaken_, "");
    add_note(result_, "branches never taken: ", untaken_);
    std::vector<std::string> unvaried;
    for (const Symbol& symbol : search.unvaried()) {
      unvaried.push_back(fmt::format("{}={}", io::printable(symbol.spelling()),
                                     found_.trials[0].plan.sizes.at(symbol.name)));
    }
    if (!options_.only_inputs) add_note(result_, "checked at one size only: ", unvaried);
    add_note(result_, "the first model was stopped, as it did not end on ", spun_);
    if (is_exhausted_)
      result_.notes.emplace_back("some trials were left out, as the model is slow to run");
  }

  const Subjects& subjects_;
  const CheckOptions& options_;
  const Casualties& casualties_;
  const runtime::Supervisor& supervisor_;
  CheckResult& result_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  tensor::Model watched_;
  WorkMeter meter_;
  Footprint footprint_;
  // By branch: its name, until it is taken.
  std::vector<std::string> untaken_;
  std::optional<Runner> runner_;
  Reference found_;
  int attempts_ = 0;
  double first_work_ = 0;
  double spent_ = 0;
  // The budget refused the last attempt.
  bool is_exhausted_ = false;
  // The inputs on which it did not end.
  std::vector<std::string> spun_;
  // Why the first discarded trial was.
  std::string complaint_;
};

}  // namespace

Reference find_reference(const Subjects& subjects, const CheckOptions& options,
                         const Casualties& casualties, const runtime::Supervisor& supervisor,
                         CheckResult& result) {
  return ReferenceFinder(subjects, options, casualties, supervisor, result).find();
}

}  // namespace onnxsat::verify
