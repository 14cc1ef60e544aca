// A result is first screened on the probe's data, and then given to the prover. Whatever inputs
// either finds must fail the numeric check too, whose tolerance knows how each model rounds.

#include "audit/judge.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "audit/guarded.h"
#include "frontend/model_file.h"
#include "io/error.h"
#include "runtime/npz.h"
#include "verify/numeric/check.h"
#include "verify/proof/instance.h"
#include "verify/proof/pair.h"

namespace onnxsat::audit {
namespace {

using runtime::NamedTensors;
using tensor::Graph;
using tensor::Model;

constexpr int kProofsOfAChange = 3;
constexpr double kRunSeconds = 5;
// Well below that, so that a slow original is never blamed on the result.
constexpr double kOriginalSeconds = 1;
constexpr double kProofSeconds = 1;

struct Pair {
  std::size_t position;
  Model before;
  Model after;
};

// By output name: equal if it is computed by the same nodes from the same constants.
std::map<std::string, std::uint64_t> fingerprints_of(const Graph& graph) {
  const std::hash<std::string_view> hash;
  std::vector<std::uint64_t> marks;
  for (const tensor::Value& value : graph.values)
    marks.push_back(value.data ? hash(value.data->bytes()) + value.data->hash()
                               : hash(value.name + to_string(value.type)));
  for (const tensor::Node& node : graph.nodes) {
    std::uint64_t mark = node.op.hash();
    for (const tensor::ValueId input : node.inputs)
      mark = (mark * 1000003) + (input == tensor::kAbsent ? 0 : marks[index_of(input)]);
    for (const tensor::ValueId output : node.outputs) {
      if (output != tensor::kAbsent) marks[index_of(output)] = mark = std::rotl(mark, 17) + 1;
    }
  }
  std::map<std::string, std::uint64_t> by_name;
  for (const tensor::Output& output : graph.outputs)
    by_name[output.name] = marks[index_of(output.value)];
  return by_name;
}

std::string change_in(const Pair& pair) {
  std::map<std::string, int> gained;
  for (const tensor::Node& node : pair.after.graph.nodes) ++gained[node.op.type];
  for (const tensor::Node& node : pair.before.graph.nodes) --gained[node.op.type];
  std::string text;
  for (const auto& [type, count] : gained) text += count == 0 ? "" : (count > 0 ? "+" : "-") + type;
  return text;
}

NamedTensors inputs_for(const Model& model, NamedTensors feed) {
  std::erase_if(feed, [&](const auto& given) {
    return std::ranges::none_of(model.graph.inputs, [&](tensor::ValueId id) {
      return model.graph[id].name == given.first;
    });
  });
  return feed;
}

// A tool may drop an input that nothing reads.
void add_dropped_inputs(Pair& pair) {
  Graph& after = pair.after.graph;
  for (const tensor::ValueId input : pair.before.graph.inputs) {
    const tensor::Value& wanted = pair.before.graph[input];
    if (std::ranges::none_of(after.inputs,
                             [&](tensor::ValueId id) { return after[id].name == wanted.name; }))
      after.add_input(wanted.name, wanted.type);
  }
}

// A line for each feed on which the results seem to differ: its position, and how they do.
// Throws Error if either model does not run.
std::string screen(const Pair& pair, std::span<const NamedTensors> feeds) {
  runtime::Session before(pair.before, kPlainSession);
  runtime::Session after(pair.after, kPlainSession);
  std::string differing;
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    verify::Run expected = verify::run_of(before.run(feeds[i]));
    // Results that are all rounding error have no scale of their own.
    expected.largest = 1e3;
    const auto difference = verify::compare_runs(pair.before.graph, expected,
                                                 verify::run_of(after.run(feeds[i])), 1e-5);
    if (difference) differing += fmt::format("{} {}\n", i, difference->reason);
  }
  return differing;
}

// Whether the screen ended, or else the result is to blame.
bool can_judge(const Pair& pair, std::span<const NamedTensors> feeds, const Answer& screened) {
  const auto run_original = [&](std::size_t) {
    runtime::Session original(pair.before, kPlainSession);
    for (const NamedTensors& feed : feeds) verify::run_of(original.run(feed));
    return std::string();
  };
  return screened.ended || run_guarded(1, kOriginalSeconds, run_original)[0].ended;
}

bool fails_check(const Pair& pair, const NamedTensors& feed) {
  try {
    const verify::CheckOptions options{
        .hints = {.inputs = feed}, .only_inputs = true, .time_limit = 60};
    return verify::check_numerically(pair.before, pair.after, options).status ==
           verify::CheckStatus::failed;
  } catch (const Error&) {
    return false;
  }
}

// Empty unless the result gives a number for an input's dynamic size.
std::string narrowed_input(const Pair& pair) {
  for (const tensor::ValueId old : pair.before.graph.inputs) {
    const tensor::Value& was = pair.before.graph[old];
    for (const tensor::ValueId id : pair.after.graph.inputs) {
      const tensor::Value& is = pair.after.graph[id];
      if (is.name == was.name && static_bytes(is.type) && !static_bytes(was.type))
        return fmt::format("its input '{}' is {}, and was {}", is.name, to_string(is.type),
                           to_string(was.type));
    }
  }
  return "";
}

std::optional<Fault> confirm(const Pair& pair, std::span<const NamedTensors> feeds,
                             const Answer& screened) {
  if (!screened.ended) {
    const std::string narrowed =
        screened.text.contains("invalid dimensions") ? narrowed_input(pair) : "";
    return Fault{.kind = Kind::invalid,
                 .message = "ONNX Runtime cannot run the result: " +
                            (narrowed.empty() ? screened.text : narrowed),
                 .inputs = feeds[0],
                 .narrows_input = !narrowed.empty()};
  }
  for (const auto part : std::views::split(screened.text, '\n')) {
    const std::string line(part.begin(), part.end());
    if (line.empty()) continue;
    const NamedTensors& feed = feeds[std::stoul(line)];
    if (fails_check(pair, feed)) return Fault{Kind::wrong, line.substr(line.find(' ') + 1), feed};
  }
  return std::nullopt;
}

// "proved", nothing, or the inputs of a counterexample on which the first model is finite, as an
// archive.
std::string try_to_prove(const Pair& pair) {
  const verify::PairProof proof = verify::prove_pair(pair.before, pair.after, {.suggest = false});
  if (!proof.counterexample) return proof.verdict == verify::Verdict::proved ? "proved" : "";
  const NamedTensors inputs = inputs_for(pair.before, proof.counterexample->inputs);
  if (!std::ranges::all_of(runtime::Session(pair.before, kPlainSession).run(inputs),
                           &tensor::Tensor::is_finite))
    return "";
  return runtime::to_npz(inputs, "counterexample");
}

void judge_by_proof(std::span<const Pair> pairs, std::vector<Verdict>& verdicts) {
  const auto proofs = run_guarded(pairs.size(), kProofSeconds,
                                  [&](std::size_t i) { return try_to_prove(pairs[i]); });
  for (const auto& [pair, proof] : std::views::zip(pairs, proofs)) {
    Verdict& verdict = verdicts[pair.position];
    verdict.proved = proof.ended && proof.text == "proved";
    if (!proof.ended || verdict.proved || proof.text.empty()) continue;
    const std::vector feeds = {runtime::parse_npz(proof.text, "counterexample")};
    const auto screened =
        run_guarded(1, kRunSeconds, [&](std::size_t) { return screen(pair, feeds); });
    if (!can_judge(pair, feeds, screened[0])) continue;
    verdict.fault = confirm(pair, feeds, screened[0]);
    if (verdict.fault) verdict.fault->by_proof = true;
  }
}

std::vector<Pair> changed_pairs(std::span<const Model> models, const Model& packed,
                                const Model& result, std::span<const Probe> probes,
                                std::vector<Verdict>& verdicts) {
  // As read, since a file spells some things otherwise.
  const auto before = fingerprints_of(frontend::deserialize(frontend::serialize(packed)).graph);
  auto after = fingerprints_of(result.graph);
  std::vector<Pair> pairs;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const std::string prefix = prefix_of(i, models.size());
    const auto is_same = [&](const tensor::Output& output) {
      return before.at(prefix + output.name) == after[prefix + output.name];
    };
    const bool is_changed = !std::ranges::all_of(models[i].graph.outputs, is_same);
    // A model may be broken in a way that belongs to no node, such as by its opset.
    if (!is_changed && i > 0) continue;
    try {
      add_dropped_inputs(pairs.emplace_back(i,
                                            frontend::deserialize(frontend::serialize(models[i])),
                                            unpack(result, models[i], prefix)));
      if (is_changed) verdicts[i].change = change_in(pairs.back());
    } catch (const Error& error) {
      verdicts[i].fault = {Kind::invalid, error.cause(), probes[i].feeds[0]};
    }
  }
  return pairs;
}

}  // namespace

std::string to_string(Kind kind) {
  return kind == Kind::wrong ? "wrong" : (kind == Kind::invalid ? "invalid" : "crash");
}

Trial Judge::try_out(std::span<const Probe> probes, bool thorough) {
  const auto models = probes | std::views::transform(model_of) | std::ranges::to<std::vector>();
  const Model packed = pack(models);
  Trial trial{tool_.run(packed)};
  if (!trial.run.result) {
    const bool crashed = !trial.run.crash.empty();
    trial.failure = {
        crashed ? Kind::crash : Kind::invalid,
        crashed ? trial.run.crash : "the result is no valid model: " + trial.run.unreadable,
        probes[0].feeds[0]};
    return trial;
  }
  trial.verdicts.resize(probes.size());
  std::vector<Pair> pairs =
      changed_pairs(models, packed, *trial.run.result, probes, trial.verdicts);
  const auto feeds_of = [&](const Pair& pair) { return std::span(probes[pair.position].feeds); };
  const auto screened = run_guarded(pairs.size(), kRunSeconds, [&](std::size_t i) {
    return screen(pairs[i], feeds_of(pairs[i]));
  });
  std::vector<Pair> unproved;
  for (const auto& [pair, answer] : std::views::zip(pairs, screened)) {
    Verdict& verdict = trial.verdicts[pair.position];
    verdict.judged = can_judge(pair, feeds_of(pair), answer);
    if (!verdict.judged) continue;
    verdict.fault = confirm(pair, feeds_of(pair), answer);
    if (verdict.fault || !verdict.change) continue;
    // Data has only one size, so the prover has most to add where a size is dynamic.
    const std::string kind = *verdict.change + (probes[pair.position].dynamic_size != 0 ? "?" : "");
    if (thorough || ++proofs_[kind] <= kProofsOfAChange) unproved.push_back(std::move(pair));
  }
  judge_by_proof(unproved, trial.verdicts);
  return trial;
}

}  // namespace onnxsat::audit
