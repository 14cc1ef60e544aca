// Starting a tool takes far longer than what it does to a small model, so probes go in packs. A
// wrong result shows which probe it belongs to; a crash does not, and the pack is then halved.
// Each new fault is shrunk and confirmed alone. Later faults of its kind, in probes that hold its
// operators joined in the same way, are put down to it. Probes that would crash a pack for a known
// cause are kept out, and a few of them go alone at the end, since they may show another fault.

#include "audit/campaign.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "audit/generator.h"
#include "audit/shrink.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::audit {
namespace {

// Probes go alone while they are no more than this.
constexpr std::int64_t kPacks = 60;
constexpr std::int64_t kLargestPack = 100;
// For halving, shrinking and confirming.
constexpr std::int64_t kFurtherRuns = 240;
constexpr std::size_t kMostKeptOut = 8;

struct Cause {
  std::set<std::string> structure;
  // It takes the tool down, with the whole pack.
  bool is_fatal;
  // The kinds of data on which it was seen.
  std::set<std::string> flavours;
  std::vector<Probe> kept_out;
};

std::string flavour_of(const Probe& probe) {
  const auto is_empty = [](const tensor::Value& value) { return static_bytes(value.type) == 0; };
  return to_string(probe.graph[probe.graph.inputs[0]].type.element) +
         (std::ranges::any_of(probe.graph.values, is_empty) ? ", empty" : "") +
         (probe.dynamic_size != 0 ? ", dynamic" : "");
}

Probe plainest_probe() {
  Probe probe;
  tensor::Graph& graph = probe.graph;
  graph.add_output(
      "Y", graph.add("Relu",
                     {graph.add_input("X", {tensor::ElementType::float32, tensor::Shape{2, 3}})}));
  specimen::Random random(0);
  probe.feeds = {specimen::draw_feed(graph, specimen::Numbers::mixed, random)};
  return probe;
}

// A command that fails on the plainest probe is mistyped, and no faulty optimizer.
void require_a_result(const Trial& plainest) {
  if (!plainest.failure) return;
  std::string printed;
  for (const auto line : std::views::split(plainest.run.log, '\n')) {
    if (!line.empty()) printed += "\n    " + io::printable(std::string_view(line));
  }
  const char* hint = plainest.run.crash.contains("did not end")
                         ? "If it is that slow, raise --timeout."
                         : "It must read {in} and write {out}. It runs without a shell: for > or "
                           "|, write sh -c '...'.";
  throw Error("--run", fmt::format("the command fails even on a single Relu: {}{}\n{}",
                                   io::printable(plainest.failure->message), printed, hint));
}

class Campaign {
 public:
  Campaign(std::span<const rules::Rule> rules, const Options& options)
      : options_(options),
        tool_(options.command, options.run_seconds),
        generator_(rules, options.seed),
        pack_size_(std::min((options.count + kPacks - 1) / kPacks, kLargestPack)) {}

  Outcome run() && {
    const Probe plainest = plainest_probe();
    require_a_result(judge_.try_out(std::span(&plainest, 1), false));
    for (std::int64_t made = 0; made < options_.count && can_go_on();) {
      std::vector<Probe> probes = generator_.next(std::min(pack_size_, options_.count - made));
      if (probes.empty()) outcome_.stopped = "these rules give no model that ONNX Runtime runs";
      made += std::ssize(probes);
      examine(std::move(probes), false);
      if (options_.progress) options_.progress(made);
    }
    try_those_kept_out();
    outcome_.runs = tool_.runs();
    return std::move(outcome_);
  }

 private:
  bool has_time() {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began_;
    if (!options_.seconds || elapsed.count() < *options_.seconds) return true;
    outcome_.stopped = "the time limit was reached";
    return false;
  }

  bool can_go_on() {
    if (tool_.runs() > (options_.count / pack_size_) + kFurtherRuns)
      outcome_.stopped = "following up the faults took all the runs that an audit has";
    return has_time() && outcome_.stopped.empty();
  }

  // Gives whether a probe among these is known to be fatal. If `is_fatal`, one is taken to be.
  bool examine(std::vector<Probe> probes, bool is_fatal) {
    const bool had_fatal =
        std::erase_if(probes, [&](const Probe& probe) { return keep_out(probe); }) > 0;
    if (probes.empty() || !can_go_on()) return had_fatal;
    if (!is_fatal || had_fatal || probes.size() == 1) {
      if (try_together(probes)) return had_fatal;
      if (probes.size() == 1) return true;
    }
    const auto middle = probes.begin() + std::ssize(probes) / 2;
    const bool is_in_first = examine({probes.begin(), middle}, false);
    return examine({middle, probes.end()}, !is_in_first) || is_in_first;
  }

  void note(std::span<const Probe> probes, std::span<const Verdict> verdicts) {
    for (std::size_t i = 0; i < probes.size(); ++i) {
      ++(verdicts[i].judged ? outcome_.tried : outcome_.unjudged);
      if (!verdicts[i].judged) continue;
      outcome_.faulty += verdicts[i].change && verdicts[i].fault ? 1 : 0;
      outcome_.proved += verdicts[i].proved ? 1 : 0;
      outcome_.changed += verdicts[i].change ? 1 : 0;
      if (verdicts[i].change) generator_.note_change(probes[i], *verdicts[i].change);
      if (verdicts[i].fault) follow_up(probes[i], *verdicts[i].fault, false);
    }
  }

  bool keep_out(const Probe& probe) {
    if (std::ranges::none_of(causes_, &Cause::is_fatal)) return false;
    const std::set<std::string> structure = structure_of(model_of(probe));
    const auto known = std::ranges::find_if(causes_, [&](const Cause& cause) {
      return cause.is_fatal && std::ranges::includes(structure, cause.structure) &&
             cause.flavours.contains(flavour_of(probe));
    });
    if (known == causes_.end()) return false;
    if (known->kept_out.size() < kMostKeptOut) known->kept_out.push_back(probe);
    return true;
  }

  void try_those_kept_out() {
    std::vector<Probe> probes;
    for (Cause& cause : causes_) probes.append_range(std::exchange(cause.kept_out, {}));
    for (const Probe& probe : probes) {
      if (can_go_on()) try_together(std::span(&probe, 1));
    }
  }

  // False if the tool gives no model.
  bool try_together(std::span<const Probe> probes) {
    const Trial trial = judge_.try_out(probes, false);
    note(probes.first(trial.verdicts.size()), trial.verdicts);
    if (trial.failure && probes.size() == 1) {
      ++outcome_.tried;
      follow_up(probes[0], *trial.failure, true);
    }
    return !trial.failure;
  }

  bool put_down_to_known(const Probe& probe, const Fault& fault) {
    const std::set<std::string> structure = structure_of(model_of(probe));
    for (std::size_t i = 0; i < causes_.size(); ++i) {
      const Fault& known = outcome_.findings[i].fault;
      if (known.kind != fault.kind || known.narrows_input != fault.narrows_input) continue;
      if (!fault.narrows_input && !std::ranges::includes(structure, causes_[i].structure)) continue;
      ++outcome_.findings[i].seen;
      causes_[i].flavours.insert(flavour_of(probe));
      return true;
    }
    return false;
  }

  void follow_up(const Probe& probe, const Fault& fault, bool is_fatal) {
    if (put_down_to_known(probe, fault) || !can_go_on()) return;
    const Probe least = shrink(probe, fault, judge_, [&] { return has_time(); });
    Trial alone = judge_.try_out(std::span(&least, 1), true);
    if (!alone.fault()) {
      ++outcome_.unconfirmed;
    } else if (!put_down_to_known(least, *alone.fault())) {
      record(least, std::move(alone), generator_.rule_of(probe));
      if (is_fatal) causes_.back().flavours.insert(flavour_of(probe));
    }
  }

  void record(const Probe& probe, Trial trial, const std::string& rule) {
    const Fault fault = trial.fault().value();
    const Finding& finding =
        outcome_.findings.emplace_back(model_of(probe), fault, std::move(trial.run), rule);
    causes_.emplace_back(structure_of(finding.before), trial.failure.has_value(),
                         std::set{flavour_of(probe)});
    if (options_.found) options_.found(finding);
  }

  const Options& options_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  Tool tool_;
  Judge judge_{tool_};
  Generator generator_;
  std::int64_t pack_size_;
  Outcome outcome_;
  // One for each finding.
  std::vector<Cause> causes_;
};

}  // namespace

Outcome run_audit(std::span<const rules::Rule> rules, const Options& options) {
  return Campaign(rules, options).run();
}

}  // namespace onnxsat::audit
