#include "verify/numeric/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/error.h"
#include "verify/numeric/difference.h"
#include "verify/numeric/findings.h"
#include "verify/numeric/noise.h"
#include "verify/numeric/probes.h"
#include "verify/numeric/seeds.h"
#include "verify/numeric/walks.h"

namespace onnxsat::verify {
namespace {

using tensor::Tensor;

// A rounding on the edge tips in every other run.
constexpr int kMostNoiseRuns = 10;
// With fewer, an output may stay the same by chance.
constexpr std::size_t kEnoughToChange = 3;

double patience_after(const Trial& trial) { return 10 + 100 * trial.seconds; }

// The first model with noise, loaded when it is first needed.
class NoisyModel {
 public:
  NoisyModel(const tensor::Model& model, std::uint64_t seed, const runtime::Supervisor& supervisor)
      : model_(model),
        supervisor_(supervisor),
        random_(seed),
        is_random_(draws_random_numbers(model.graph)),
        shakes_weights_(any_node(
            model.graph, [](const tensor::Node& node) { return !node.op.domain.empty(); })) {}

  // Nothing if the noise makes the run fail.
  std::optional<Results> run(const Trial& trial, bool shakes_inputs, bool is_repeat) {
    runtime::NamedTensors inputs = trial.inputs;
    if (shakes_inputs) {
      for (auto& [name, data] : inputs) data = with_noise(data, random_);
    }
    try {
      const bool is_fixed = shakes_weights_ || standard_opset(model_) >= kFixedNoiseOpset;
      if (!runner_ || is_random_ || (is_fixed && is_repeat)) load();
      return runner_->run_on(inputs, patience_after(trial));
    } catch (const Error&) {
      return run_with_noisy_weights(inputs, patience_after(trial));
    }
  }

 private:
  // More nodes change how the runtime shares buffers, which a wrongly inferred size may not bear.
  std::optional<Results> run_with_noisy_weights(const runtime::NamedTensors& inputs,
                                                double seconds) {
    runner_.reset();
    try {
      return Runner(with_noisy_weights(model_, random_), supervisor_).run(inputs, seconds);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void load() {
    runner_.reset();
    const tensor::Model model = shakes_weights_ ? with_noisy_weights(model_, random_) : model_;
    try {
      runner_.emplace(with_noisy_nodes(model, random_), supervisor_);
    } catch (const Error&) {
      runner_.emplace(shakes_weights_ ? model : with_noisy_weights(model, random_), supervisor_);
      shakes_weights_ = true;
    }
  }

  const tensor::Model& model_;
  const runtime::Supervisor& supervisor_;
  Random random_;
  bool is_random_;
  // For what happens within functions and unknown operators, where no node can be added.
  bool shakes_weights_;
  std::optional<Runner> runner_;
};

// A tensor of an output, or the number of those.
struct Part {
  std::size_t output;
  std::optional<std::size_t> position;

  [[nodiscard]] std::optional<Tensor> in(const Results& results) const {
    const auto& tensors = results[output];
    if (!position)
      return Tensor::scalar(tensor::ElementType::int64, std::int64_t{std::ssize(tensors)});
    return *position < tensors.size() ? std::optional(tensors[*position]) : std::nullopt;
  }
};

struct Finding {
  Part part;
  Difference difference;
};

// What the trials showed of an output.
struct Coverage {
  bool is_wanted = false;
  bool is_empty = false;
  bool is_fixed = false;
  bool was_compared = false;
  bool was_unstable = false;
  bool holds_floats = false;
  // In some trial it had no finite element.
  bool was_void = false;
};

// By value: whether the elements of an input reach it.
std::vector<bool> driven_values(const tensor::Graph& graph) {
  std::vector<bool> driven(graph.values.size());
  for (const auto id : graph.inputs) driven[index_of(id)] = !graph[id].data;
  for (const tensor::Node& node : graph.nodes) {
    if (node.op.type != "Shape" && node.op.type != "Size" && any_marked(node.inputs, driven))
      mark_all(node.outputs, driven);
  }
  return driven;
}

class Comparison {
 public:
  Comparison(const Subjects& subjects, const Reference& reference, const CheckOptions& options,
             const runtime::Supervisor& supervisor, CheckResult result)
      : subjects_(subjects),
        graph_(subjects.before.graph),
        reference_(reference),
        options_(options),
        supervisor_(supervisor),
        result_(std::move(result)),
        coverage_(graph_.outputs.size()),
        noisy_(subjects.before, options.seed, supervisor) {}

  CheckResult run(const std::function<void(const CheckResult&)>& so_far) {
    choose_outputs();
    supervisor_.progress = kRunningSecond;
    std::string doing = "load the second model";
    try {
      Runner second(subjects_.after, supervisor_);
      for (const Trial& trial : reference_.trials) {
        supervisor_.progress = kRunningSecond;
        supervisor_.tell(fmt::format("checking: the second model on input {} of {}",
                                     result_.trials + 1, reference_.trials.size()));
        doing = "run the second model on " + describe(subjects_.inputs, trial.plan);
        if (!judge(trial, second.run(trial.inputs, patience_after(trial)))) return result_;
        so_far(verdict());
      }
      return verdict();
    } catch (const Error& error) {
      const bool is_too_new = error.cause().contains("under development") ||
                              error.cause().contains("Unsupported model IR version");
      end_with(result_, is_too_new ? CheckStatus::skipped : CheckStatus::failed,
               fmt::format("ONNX Runtime cannot {}: {}", doing, error.cause()));
      return result_;
    }
  }

 private:
  // An inner tensor is compared only if it leads to an output that showed nothing.
  void choose_outputs() {
    const std::vector<bool> driven = driven_values(graph_);
    const auto& trials = reference_.trials;
    for (std::size_t i = 0; i < subjects_.own_outputs; ++i) {
      Coverage& own = coverage_[i];
      own.is_wanted = !reference_.is_random[i];
      if (!own.is_wanted || !driven[index_of(graph_.outputs[i].value)]) continue;
      own.is_empty = std::ranges::all_of(trials, [&](const Trial& trial) {
        return std::ranges::all_of(trial.expected[i],
                                   [](const Tensor& data) { return data.count() == 0; });
      });
      own.is_fixed = !own.is_empty && trials.size() >= kEnoughToChange &&
                     std::ranges::all_of(trials, [&](const Trial& trial) {
                       return trial.expected[i] == trials[0].expected[i];
                     });
      if (!own.is_empty && !own.is_fixed) continue;
      const std::vector<bool> needed = ancestors_of(graph_, graph_.outputs[i].value);
      for (std::size_t inner = subjects_.own_outputs; inner < coverage_.size(); ++inner) {
        if (needed[index_of(shown_by(inner))] && !reference_.is_random[inner])
          coverage_[inner].is_wanted = true;
      }
    }
  }

  // The inner tensor of which an added output is a copy.
  [[nodiscard]] tensor::ValueId shown_by(std::size_t output) const {
    return graph_.nodes[producers(graph_)[index_of(graph_.outputs[output].value)]].inputs[0];
  }

  [[nodiscard]] const std::string& name_of(std::size_t output) const {
    return output < subjects_.own_outputs ? graph_.outputs[output].name
                                          : graph_[shown_by(output)].name;
  }

  [[nodiscard]] std::vector<Finding> differences(const Trial& trial, const Results& actual) const {
    const Leeway leeway{options_.fast_math, trial.is_given, options_.tolerance};
    const auto overflows = [](const Tensor& data) {
      return is_float(data.element()) && !data.is_finite();
    };
    std::vector<Finding> findings;
    for (std::size_t i = 0; i < coverage_.size(); ++i) {
      const auto& expected = trial.expected[i];
      // Hard data may be more than the model is made for.
      if (!coverage_[i].is_wanted ||
          (is_hard(trial.plan.floats) && std::ranges::any_of(expected, overflows)))
        continue;
      if (expected.size() != actual[i].size() || expected.empty()) {
        const Part count{i};
        findings.push_back(
            {count, {count.in(trial.expected).value(), count.in(actual).value(), leeway}});
        continue;
      }
      for (std::size_t k = 0; k < expected.size(); ++k)
        findings.push_back({{i, k}, {expected[k], actual[i][k], leeway}});
    }
    return findings;
  }

  // The user's inputs are exact, so noise in them excuses little: a model may subtract their mean
  // without any loss.
  void excuse_by_noise(const Trial& trial, std::vector<Finding>& findings) {
    const auto is_excused = [](const Finding& finding) { return finding.difference.is_excused(); };
    for (int run = 0; run < kMostNoiseRuns && !std::ranges::all_of(findings, is_excused); ++run) {
      const bool shakes_inputs = !trial.is_given || run % 2 == 1;
      const auto moved = noisy_.run(trial, shakes_inputs, run > 0);
      for (Finding& finding : findings) {
        const auto data = moved && !is_excused(finding) ? finding.part.in(*moved) : std::nullopt;
        if (data) finding.difference.learn(*data, trial.is_given && shakes_inputs);
      }
    }
    for (Finding& finding : findings) finding.difference.conclude();
  }

  bool judge(const Trial& trial, const Results& actual) {
    supervisor_.progress = kExplaining;
    ++result_.trials;
    std::vector<Finding> findings = differences(trial, actual);
    if (!options_.tolerance) excuse_by_noise(trial, findings);
    for (const auto& [part, found] : findings) {
      Coverage& coverage = coverage_[part.output];
      coverage.holds_floats |=
          part.position && is_float(trial.expected[part.output][*part.position].element());
      coverage.was_void |= found.is_void();
      coverage.was_unstable |= found.is_unstable();
      coverage.was_compared |= !found.is_unstable() && !found.is_void();
      const bool counts =
          !found.is_excused() || (!is_hard(trial.plan.floats) && !found.is_unstable() &&
                                  part.output < subjects_.own_outputs);
      if (counts && found.largest().error > result_.max_abs_error) {
        result_.max_abs_error = found.largest().error;
        result_.tolerance = found.largest().tolerance;
        result_.output = name_of(part.output);
      }
      if (!found.is_excused()) return blame(trial, part, found);
    }
    return true;
  }

  bool blame(const Trial& trial, const Part& part, const Difference& found) {
    supervisor_.tell("checking: looking for the first difference");
    supervisor_.allow(10 * patience_after(trial));
    const auto earlier = first_difference(subjects_.before, subjects_.after, part.output,
                                          trial.inputs, found.tolerated_share());
    supervisor_.allow(0);
    const std::string& name = name_of(part.output);
    result_.first_difference = earlier ? earlier->name : name;
    return end_with(
        result_, CheckStatus::failed,
        fmt::format(
            "the {} {} {} on {}{}", part.output < subjects_.own_outputs ? "output" : "inner tensor",
            in_quotes(name),
            part.position ? found.describe(true) : "holds another number of tensors",
            describe(subjects_.inputs, trial.plan),
            result_.first_difference != name ? "; the first tensor that differs is " + earlier->text
                                             : ""));
  }

  // If no trial has failed.
  [[nodiscard]] CheckResult verdict() const {
    CheckResult result = result_;
    const auto own = std::span(coverage_).first(subjects_.own_outputs);
    const auto note = [&](std::string_view what, const auto& holds) {
      std::vector<std::string> names;
      for (std::size_t i = 0; i < own.size(); ++i) {
        if (std::invoke(holds, own[i])) names.push_back(in_quotes(name_of(i)));
      }
      add_note(result, what, names);
    };
    note("random outputs, not compared: ", std::not_fn(&Coverage::is_wanted));
    note("outputs that were empty in every trial: ", &Coverage::is_empty);
    note("outputs that were the same in every trial: ", &Coverage::is_fixed);
    note("outputs that rounding noise alone upsets, compared only in trials where it does not: ",
         &Coverage::was_unstable);
    note("outputs that no trial could compare: ",
         [](const Coverage& one) { return one.is_wanted && !one.was_compared; });
    // Labels and flags that were derived from NaNs agree whatever the models compute.
    const auto shows_floats = [](const Coverage& one) {
      return one.holds_floats && one.was_compared;
    };
    const bool lacks_floats =
        std::ranges::any_of(own, &Coverage::was_void) && std::ranges::none_of(own, shows_floats);
    const bool has_compared = std::ranges::any_of(own, &Coverage::was_compared);
    if (has_compared && !lacks_floats) {
      result.status = CheckStatus::passed;
    } else if (std::ranges::none_of(own, &Coverage::is_wanted)) {
      result.message = "every output is random";
    } else {
      result.message = fmt::format("no {}output was finite and stable on the inputs tried; {}",
                                   has_compared ? "float " : "", kAdvice);
    }
    return result;
  }

  const Subjects& subjects_;
  const tensor::Graph& graph_;
  const Reference& reference_;
  const CheckOptions& options_;
  const runtime::Supervisor& supervisor_;
  CheckResult result_;
  // By output, the added ones too.
  std::vector<Coverage> coverage_;
  NoisyModel noisy_;
};

}  // namespace

CheckResult compare_with_reference(const Subjects& subjects, const Reference& reference,
                                   const CheckOptions& options,
                                   const runtime::Supervisor& supervisor, CheckResult result,
                                   const std::function<void(const CheckResult&)>& so_far) {
  return Comparison(subjects, reference, options, supervisor, std::move(result)).run(so_far);
}

}  // namespace onnxsat::verify
