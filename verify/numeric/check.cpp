// The check has three steps, each with one session open at a time.
//
// 1. Find inputs that the first model accepts, and keep its results.
// 2. Run the second model on them. A result within the floor for its type agrees.
// 3. For the rest, ask how far the first model itself moves when its inputs and weights change in
//    their last bits. A quantized model moves a lot, and one that sorts or thresholds may jump.
//
// All of it happens in a child process. If the runtime crashes on guessed inputs, the check starts
// again without them.

#include "verify/numeric/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "io/error.h"
#include "io/wording.h"
#include "runtime/isolation.h"
#include "verify/numeric/difference.h"
#include "verify/numeric/probes.h"
#include "verify/numeric/search.h"

namespace onnxsat::verify {
namespace {

using runtime::NamedTensors;
using runtime::Session;
using tensor::Graph;
using tensor::Model;
using tensor::Tensor;
using Results = std::vector<std::vector<Tensor>>;

struct NoiseRun {
  // In representable numbers.
  int steps;
  // The tolerance is this many times the spread.
  double multiple;
};
// A reordered sum is off by more than its last bit, and so tips roundings and comparisons that
// last-bit noise does not. The larger noise, 1e-5 of a float32, finds those.
constexpr std::array<NoiseRun, 5> kNoiseRuns{{{1, 4}, {1, 4}, {128, 2}, {128, 2}, {128, 2}}};
// A float that moves by this share of its tensor's scale has jumped, as has any integer that moves.
constexpr double kJumpShare = 0.1;
constexpr std::int64_t kUnstableOneIn = 10;
constexpr int kMostCrashes = 8;
constexpr std::size_t kMostListed = 4;
// Progress is the number of an attempt on the first model, or one of these.
constexpr int kLoadingFirst = 0;
constexpr int kRunningSecond = -1;
constexpr int kExplaining = -2;
constexpr const char* kAdvice =
    "pass real inputs with --inputs FILE.npz, or sizes with --dim NAME=N";

std::string in_quotes(const std::string& name) { return fmt::format("'{}'", io::printable(name)); }

std::string listed(std::span<const std::string> items) {
  if (items.size() <= kMostListed) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", listed(items.first(kMostListed)),
                     items.size() - kMostListed);
}

std::map<std::string, const tensor::Value*> inputs_by_name(const Graph& graph) {
  std::map<std::string, const tensor::Value*> inputs;
  for (const auto id : graph.inputs) inputs[graph[id].name] = &graph[id];
  return inputs;
}

std::map<std::string, std::size_t> outputs_by_name(const Graph& graph) {
  std::map<std::string, std::size_t> outputs;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) outputs[graph.outputs[i].name] = i;
  return outputs;
}

// What one graph takes or gives and the other does not. A default may have become a constant.
std::optional<std::string> lacking(const Graph& has, const Graph& other) {
  const auto inputs = inputs_by_name(other);
  for (const auto& [name, value] : inputs_by_name(has)) {
    if (!value->data && !inputs.contains(name)) return "input " + in_quotes(name);
  }
  const auto outputs = outputs_by_name(other);
  for (const auto& output : has.outputs) {
    if (!outputs.contains(output.name)) return "output " + in_quotes(output.name);
  }
  return std::nullopt;
}

void narrow(Input& input, const tensor::TensorType& other) {
  auto& shape = input.type.shape;
  if (!other.shape || (shape && shape->size() != other.shape->size())) return;
  if (!shape && tensor::to_integers(*other.shape)) shape = other.shape;
  for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
    if ((*other.shape)[axis].as_integer() && !(*shape)[axis].as_integer())
      (*shape)[axis] = (*other.shape)[axis];
  }
}

// The inputs that can be fed to both.
std::vector<Input> shared_inputs(const Model& before, const Model& after, const InputHints& hints) {
  const auto others = inputs_by_name(after.graph);
  // Before IR version 4, the runtime takes every default as a constant.
  const bool can_override = std::min(before.ir_version, after.ir_version) >= 4;
  std::vector<Input> inputs = describe_inputs(before.graph, hints.inputs);
  std::erase_if(inputs, [&](const Input& input) {
    return !others.contains(input.name) || (input.fallback && !can_override);
  });
  for (Input& input : inputs) narrow(input, others.at(input.name)->type);
  return inputs;
}

struct Trial {
  Plan plan;
  NamedTensors inputs;
  Results expected;
};

// An output of a trial that differs by more than the floor.
struct Suspect {
  const Trial* trial;
  std::size_t output;
  Difference found;
  // What noise does to the first model's result, times the multiple: how far it drifts, and how
  // many of its elements jump how far.
  double tolerance = 0;
  double jumping = 0;
  double reach = 0;
  // Noise changes its shape, or makes much of it jump, so that the trial shows nothing.
  bool is_unstable = false;

  void learn(const Difference& spread, double multiple) {
    const bool jumps =
        spread.largest_above_floor > (spread.is_float ? kJumpShare * spread.scale : 0);
    if (jumps) {
      jumping = std::max(jumping, multiple * static_cast<double>(spread.differing + 1));
      reach = std::max(reach, 4 * (spread.scale + spread.largest));
    } else {
      tolerance = std::max(tolerance, multiple * spread.largest);
    }
    const bool is_upset = jumps && spread.differing * kUnstableOneIn > spread.count;
    is_unstable = !spread.mismatch.empty() || (is_upset && found.largest_above_floor <= reach);
  }

  [[nodiscard]] bool is_excused() const {
    const double error = found.largest_above_floor;
    const bool has_few_jumps = error <= reach && static_cast<double>(found.differing) <= jumping;
    return is_unstable || (found.mismatch.empty() && (error <= tolerance || has_few_jumps));
  }
};

class Check {
 public:
  Check(const Model& before, const Model& after, const CheckOptions& options, const Sizes& typical,
        const std::set<int>& banned, std::atomic<int>& progress)
      : before_(before),
        after_(after),
        options_(options),
        typical_(typical),
        banned_(banned),
        progress_(progress),
        inputs_(shared_inputs(before, after, options.hints)),
        is_random_(random_outputs(before.graph)),
        compared_(is_random_.size()) {}

  CheckResult run() && {
    if (run_first() && run_second()) {
      measure_spread();
      judge();
    }
    return std::move(result_);
  }

 private:
  // Returns false, for the step that ends with it.
  bool end(CheckStatus status, std::string message) {
    result_.status = status;
    result_.message = std::move(message);
    return false;
  }

  void note(std::string_view what, std::span<const std::string> items) {
    if (!items.empty()) result_.notes.push_back(fmt::format("{}: {}", what, listed(items)));
  }

  bool run_first() {
    for (const Input& input : inputs_) {
      if (input.type.other.empty()) continue;
      return end(CheckStatus::skipped,
                 fmt::format("the input {} is not a tensor", in_quotes(input.name)));
    }
    std::optional<Session> session;
    try {
      Model watched = before_;
      untaken_ = watch_branches(watched);
      session.emplace(watched, plain_session(before_.graph));
    } catch (const Error& error) {
      return end(CheckStatus::skipped,
                 "ONNX Runtime cannot load the first model: " + error.cause());
    }
    TrialSearch search(inputs_, typical_,
                       [&](const Plan& plan) { return attempt(*session, plan); });
    if (!search.find_first()) {
      const std::string why = complaint_.empty() ? "they would be too large" : complaint_;
      return end(
          CheckStatus::skipped,
          fmt::format("found no inputs that the first model accepts ({}); {}", why, kAdvice));
    }
    search.find_others();
    search.find_unusual(
        [&] { return std::ranges::any_of(untaken_, [](auto& name) { return !name.empty(); }); });
    std::erase(untaken_, "");
    note("branches never taken", untaken_);
    std::vector<std::string> unvaried;
    for (const Symbol& symbol : search.unvaried()) {
      unvaried.push_back(fmt::format("{}={}", io::printable(symbol.spelling()),
                                     trials_[0].plan.sizes.at(symbol.name)));
    }
    note("checked at one size only", unvaried);
    return true;
  }

  bool attempt(Session& session, const Plan& plan) {
    const int number = progress_ = ++attempts_;
    if (timeouts_ >= 2) return false;
    try {
      if (banned_.contains(number)) throw Error("", "ONNX Runtime crashed");
      Trial trial{plan, draw_inputs(inputs_, plan, options_.seed * 1000 + number)};
      trial.expected = session.run_flattened(trial.inputs);
      if (trials_.empty()) find_hidden_randomness(session, trial);
      for (std::size_t i = 0; i < untaken_.size(); ++i) {
        if (tensor::to_double(trial.expected.back()[0].at(static_cast<std::int64_t>(i))) != 0)
          untaken_[i].clear();
      }
      trials_.push_back(std::move(trial));
      return true;
    } catch (const Error& error) {
      const bool timed_out = error.cause().contains("terminate flag");
      timeouts_ += timed_out ? 1 : 0;
      if (complaint_.empty()) complaint_ = timed_out ? "a loop did not end" : error.cause();
      if (number == 1 && !options_.hints.inputs.empty()) {
        result_.notes.push_back(std::string(kRejectsInputs) + complaint_);
      }
      ++result_.discarded;
      return false;
    }
  }

  // Only running it twice tells whether a function or an unknown operator is random.
  void find_hidden_randomness(Session& session, const Trial& trial) {
    if (std::ranges::all_of(before_.graph.nodes,
                            [](const auto& node) { return node.op.deterministic; }))
      return;
    const Results again = session.run_flattened(trial.inputs);
    for (std::size_t i = 0; i < is_random_.size(); ++i) {
      if (again[i] != trial.expected[i]) is_random_[i] = true;
    }
  }

  bool run_second() {
    progress_ = kRunningSecond;
    std::string doing = "load the second model";
    try {
      Session session(after_, plain_session(after_.graph));
      for (const Trial& trial : trials_) {
        doing = "run the second model on " + describe(inputs_, trial.plan);
        compare(trial, session.run_flattened(trial.inputs));
        ++result_.trials;
      }
      return true;
    } catch (const Error& error) {
      const bool is_too_new = error.cause().contains("under development") ||
                              error.cause().contains("Unsupported model IR version");
      return end(is_too_new ? CheckStatus::skipped : CheckStatus::failed,
                 fmt::format("ONNX Runtime cannot {}: {}", doing, error.cause()));
    }
  }

  void compare(const Trial& trial, const Results& actual) {
    const auto positions = outputs_by_name(after_.graph);
    for (std::size_t i = 0; i < is_random_.size(); ++i) {
      if (is_random_[i]) continue;
      const auto& got = actual[positions.at(before_.graph.outputs[i].name)];
      const Difference found = difference(trial.expected[i], got, options_.fast_math);
      if (!found.within_floor()) {
        suspects_.push_back({&trial, i, found});
        continue;
      }
      result_.max_abs_error = std::max(result_.max_abs_error, found.largest);
      if (!found.is_void) compared_[i] = true;
    }
  }

  void measure_spread() {
    progress_ = kExplaining;
    Random random(options_.seed);
    for (const NoiseRun& noise : kNoiseRuns) {
      if (std::ranges::all_of(suspects_, &Suspect::is_excused)) return;
      Session session(with_noise(before_, noise.steps, random), plain_session(before_.graph));
      for (const Trial& trial : trials_) run_with_noise(session, trial, noise, random);
    }
  }

  void run_with_noise(Session& session, const Trial& trial, const NoiseRun& noise, Random& random) {
    std::vector<Suspect*> open;
    for (Suspect& suspect : suspects_) {
      if (suspect.trial == &trial && !suspect.is_excused()) open.push_back(&suspect);
    }
    if (open.empty()) return;
    NamedTensors inputs = trial.inputs;
    for (auto& [name, data] : inputs) data = with_noise(data, noise.steps, random);
    Results moved;
    try {
      moved = session.run_flattened(inputs);
    } catch (const Error&) {
      return;
    }
    for (Suspect* suspect : open) {
      const std::size_t i = suspect->output;
      suspect->learn(difference(trial.expected[i], moved[i], false), noise.multiple);
    }
  }

  [[nodiscard]] std::string explain(const Suspect& suspect) const {
    const Difference& found = suspect.found;
    std::string how = found.mismatch;
    if (how.empty()) {
      how = found.is_float
                ? fmt::format("differs by {:.3g} (tolerance {:.3g})", found.largest_above_floor,
                              std::max(found.floor, suspect.tolerance))
                : fmt::format("differs in {} of {} elements", found.differing, found.count);
    }
    const double share = found.scale > 0 ? suspect.tolerance / found.scale : 0;
    const auto earlier =
        first_difference(before_, after_, suspect.output, suspect.trial->inputs, share);
    return fmt::format("the output {} {} on {}{}{}",
                       in_quotes(before_.graph.outputs[suspect.output].name), how,
                       describe(inputs_, suspect.trial->plan),
                       earlier ? "; the first tensor that differs is " : "", earlier.value_or(""));
  }

  void judge() {
    std::vector<bool> is_unstable(compared_.size());
    for (const Suspect& suspect : suspects_) {
      if (suspect.is_unstable) {
        is_unstable[suspect.output] = true;
        continue;
      }
      compared_[suspect.output] = true;
      result_.max_abs_error = std::max(result_.max_abs_error, suspect.found.largest);
    }
    const auto guilty = std::ranges::find_if_not(suspects_, &Suspect::is_excused);
    if (guilty != suspects_.end()) {
      end(CheckStatus::failed, explain(*guilty));
      return;
    }
    const auto note_outputs = [&](std::string_view what, const auto& holds) {
      std::vector<std::string> names;
      for (std::size_t i = 0; i < compared_.size(); ++i) {
        if (holds(i)) names.push_back(in_quotes(before_.graph.outputs[i].name));
      }
      note(what, names);
    };
    note_outputs("random outputs, not compared", [&](std::size_t i) { return is_random_[i]; });
    note_outputs(
        "outputs that rounding noise alone upsets, compared only in trials where it does not",
        [&](std::size_t i) { return is_unstable[i]; });
    note_outputs("outputs that no trial could compare",
                 [&](std::size_t i) { return !compared_[i] && !is_random_[i]; });
    if (std::ranges::contains(compared_, true)) {
      result_.status = CheckStatus::passed;
    } else if (!std::ranges::contains(is_random_, false)) {
      end(CheckStatus::skipped, "every output is random");
    } else {
      end(CheckStatus::skipped,
          fmt::format("no output was finite and stable on the inputs tried; {}", kAdvice));
    }
  }

  const Model& before_;
  const Model& after_;
  const CheckOptions& options_;
  const Sizes& typical_;
  const std::set<int>& banned_;
  std::atomic<int>& progress_;
  std::vector<Input> inputs_;
  // By output of the first model.
  std::vector<bool> is_random_;
  std::vector<bool> compared_;
  // By branch: its name, until it is taken.
  std::vector<std::string> untaken_;
  std::vector<Trial> trials_;
  std::vector<Suspect> suspects_;
  int attempts_ = 0;
  int timeouts_ = 0;
  // Why the first discarded trial was.
  std::string complaint_;
  CheckResult result_;
};

// A line for each field, to cross the pipe. No message holds a line break.
std::string to_lines(const CheckResult& result) {
  std::string text =
      fmt::format("{}\n{:a}\n{}\n{}\n{}\n", static_cast<int>(result.status), result.max_abs_error,
                  result.trials, result.discarded, result.message);
  for (const std::string& note : result.notes) text += note + "\n";
  return text;
}

CheckResult from_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    lines.emplace_back(text.substr(0, end));
  }
  return {static_cast<CheckStatus>(std::stoi(lines.at(0))),
          std::strtod(lines.at(1).c_str(), nullptr),
          std::stoi(lines.at(2)),
          std::stoi(lines.at(3)),
          lines.at(4),
          {lines.begin() + 5, lines.end()}};
}

CheckResult after_crash(const runtime::IsolatedResult& run) {
  const std::string cause = io::printable(run.crash);
  if (run.progress == kRunningSecond) {
    return {.status = CheckStatus::failed,
            .message = fmt::format("only the second model stops ONNX Runtime ({})", cause)};
  }
  if (run.progress == kExplaining) {
    return {.status = CheckStatus::failed,
            .message = fmt::format(
                "the outputs differ, and ONNX Runtime stopped on finding out why ({})", cause)};
  }
  return {.message = fmt::format("the first model stops ONNX Runtime ({}); {}", cause, kAdvice)};
}

}  // namespace

std::string to_string(CheckStatus status) {
  if (status == CheckStatus::skipped) return "skipped";
  return status == CheckStatus::passed ? "passed" : "failed";
}

CheckResult check_numerically(const Model& before, const Model& after,
                              const CheckOptions& options) {
  const Sizes typical = typical_sizes(before.graph, options.hints).sizes;
  if (const auto missing = lacking(before.graph, after.graph)) {
    return {.status = CheckStatus::failed, .message = "the second model has no " + *missing};
  }
  if (const auto missing = lacking(after.graph, before.graph)) {
    return {.status = CheckStatus::failed, .message = "the first model has no " + *missing};
  }
  std::set<int> banned;
  while (true) {
    const auto run = runtime::run_isolated([&](std::atomic<int>& progress) {
      return to_lines(Check(before, after, options, typical, banned, progress).run());
    });
    if (run.crash.empty()) return from_lines(run.answer);
    if (run.progress <= kLoadingFirst || banned.size() == kMostCrashes) return after_crash(run);
    banned.insert(run.progress);
  }
}

}  // namespace onnxsat::verify
