// A failed proof shows nothing, and Z3's model of it may be spurious, since sums are unknowns
// there. So only sizes are taken from Z3. Both sides are computed on data at those sizes, the sizes
// are shrunk while the results still differ, and ONNX Runtime has the last word on values. On
// validity it has not: it accepts some things that ONNX forbids.

#include "verify/proof/counterexample.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "frontend/lower.h"
#include "io/error.h"
#include "io/wording.h"
#include "runtime/isolation.h"
#include "runtime/session.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::Model;
using tensor::Tensor;

constexpr double kTolerance = 1e-4;
// Where only single precision is to be had, a difference must be far beyond rounding.
constexpr double kRuntimeTolerance = 2e-2;
constexpr int kDraws = 8 * kDataStyles;
constexpr int kRandomSizes = 24;
constexpr int kOpset = 23;
constexpr int kIrVersion = 11;

struct Finding {
  Assignment sizes;
  Claim instance;
  std::vector<Tensor> inputs;
  Disagreement difference;
};

runtime::NamedTensors named(const tensor::Graph& graph, const std::vector<Tensor>& inputs) {
  runtime::NamedTensors tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    tensors.emplace(graph[graph.inputs[i]].name, inputs[i]);
  return tensors;
}

// Unable if the model does not load, as for want of a kernel; invalid if it then fails.
Run run_in_runtime(const std::optional<Model>& model, const runtime::NamedTensors& inputs) {
  Run::Status on_failure = Run::Status::unable;
  try {
    if (!model) return {on_failure, "ONNX cannot spell it"};
    runtime::Session session(*model, {.optimization = runtime::Optimization::none, .frugal = true});
    on_failure = Run::Status::invalid;
    return run_of(session.run(inputs));
  } catch (const Error& error) {
    return {on_failure, error.cause()};
  }
}

bool divides_integers(const tensor::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const tensor::Node& node) {
    const auto* strides = std::get_if<Terms>(node.op.find("strides"));
    if (strides != nullptr && std::ranges::contains(*strides, Term(0))) return true;
    const bool divides = node.op.type == "Div" || node.op.type == "Mod";
    return divides && std::ranges::any_of(node.inputs, [&](tensor::ValueId id) {
             return id != tensor::kAbsent && !is_float(graph[id].type.element);
           });
  });
}

// An integer division by zero ends the process. If the definitions rule that out, or a child
// process survives it, the model is run here. Only a graph with opaque nodes needs the child, and
// no rule has one, so it never starts beside other threads.
Run run_with_care(const std::optional<Model>& model, const tensor::Graph& graph,
                  const std::vector<Tensor>& inputs) {
  const runtime::NamedTensors feed = named(graph, inputs);
  if (!divides_integers(graph)) return run_in_runtime(model, feed);
  const Run reference = run_reference(graph, inputs);
  if (reference.status == Run::Status::done) return run_in_runtime(model, feed);
  const auto is_opaque = [](const tensor::Node& node) { return node.op.definition == nullptr; };
  if (std::ranges::none_of(graph.nodes, is_opaque)) return {Run::Status::unable};
  const auto trial =
      runtime::run_isolated([&](auto&) { return run_in_runtime(model, feed).complaint; });
  return trial.crash.empty() ? run_in_runtime(model, feed) : Run{Run::Status::invalid, trial.crash};
}

bool is_repeatable(const tensor::Graph& graph) {
  return std::ranges::all_of(graph.nodes,
                             [](const tensor::Node& node) { return node.op.deterministic; });
}

bool has_opaque_nodes(const Claim& claim) {
  const auto is_opaque = [](const tensor::Node& node) { return node.op.definition == nullptr; };
  return std::ranges::any_of(claim.before.nodes, is_opaque) ||
         std::ranges::any_of(claim.after.nodes, is_opaque);
}

class Search {
 public:
  Search(const Claim& claim, const ProveOptions& options) : setting_(claim, 0), options_(options) {}

  std::optional<Counterexample> run_briefly() {
    const auto sizes = find_values(tensor::all_of(setting_.facts), wishes(2));
    return sizes ? try_sizes(*sizes) : std::nullopt;
  }

  std::optional<Counterexample> run(const Terms& suspects) {
    Terms places = suspects;
    places.push_back(tensor::truth(true));
    for (const std::int64_t least : {1, 2, 3}) {
      for (const Term place : places) {
        const auto sizes = find_values(tensor::all_of(setting_.facts) && place, wishes(least));
        if (auto found = sizes ? try_sizes(*sizes) : std::nullopt) return found;
      }
    }
    for (const Term symbol : setting_.free_symbols()) {
      if (symbol.sort() != Sort::integer || symbol.bounds().least > 0) continue;
      const auto sizes = find_values(tensor::all_of(setting_.facts) && equal(symbol, 0), wishes(1));
      if (auto found = sizes ? try_sizes(*sizes) : std::nullopt) return found;
    }
    Random random(0);
    for (int i = 0; i < kRandomSizes; ++i) {
      const auto sizes = draw_sizes(setting_, random);
      if (!sizes) break;
      if (auto found = try_sizes(*sizes)) return found;
    }
    return std::nullopt;
  }

 private:
  // Sizes of at least so much, and real attributes that are not special.
  [[nodiscard]] Terms wishes(std::int64_t least) const {
    Terms wanted;
    double number = 0.25;
    for (const Term symbol : setting_.free_symbols()) {
      if (symbol.sort() == Sort::integer) wanted.push_back(at_most(least, symbol));
      if (symbol.sort() != Sort::real) continue;
      wanted.push_back(equal(symbol, tensor::real(least == 3 ? -number : number)));
      number += 0.5;
    }
    return wanted;
  }

  std::optional<Counterexample> try_sizes(const Assignment& found) {
    Assignment sizes;
    for (const Term symbol : setting_.free_symbols()) {
      // No fact speaks of a symbol that has no value.
      tensor::Scalar fallback = true;
      if (symbol.sort() == Sort::integer)
        fallback = std::max<std::int64_t>(symbol.bounds().least, 1);
      sizes[symbol] = found.contains(symbol) ? found.at(symbol) : fallback;
    }
    if (std::ranges::contains(tried_, sizes)) return std::nullopt;
    tried_.push_back(sizes);
    const auto finding = difference_at(sizes);
    if (!finding) return std::nullopt;
    const auto smallest = confirm(shrunk(*finding));
    return smallest ? smallest : confirm(*finding);
  }

  [[nodiscard]] static std::optional<Model> model_of(const Model* given,
                                                     const tensor::Graph& graph) {
    try {
      return given != nullptr ? *given : as_model(graph);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<Disagreement> difference_on(const Claim& instance,
                                                          const std::vector<Tensor>& inputs) const {
    const Run before = run_reference(instance.before, inputs);
    if (before.status == Run::Status::invalid || (before.undefined && instance.fast_math))
      return std::nullopt;
    const Run after = run_reference(instance.after, inputs);
    if (before.status == Run::Status::done && after.status != Run::Status::unable) {
      return compare_runs(instance.before, before, after, kTolerance);
    }
    const Run first =
        run_with_care(model_of(options_.before, instance.before), instance.before, inputs);
    if (first.status != Run::Status::done ||
        !std::ranges::all_of(first.outputs, &Tensor::is_finite))
      return std::nullopt;
    if (after.status == Run::Status::invalid)
      return Disagreement{Obligation::validity, after.complaint};
    Run second = run_with_care(model_of(options_.after, instance.after), instance.after, inputs);
    if (second.status == Run::Status::unable) return std::nullopt;
    // Outputs that are all rounding error have no scale of their own; the inputs' is about 1.
    second.largest = 1e6;
    auto difference = compare_runs(instance.before, first, second, kRuntimeTolerance);
    const bool is_chance = difference && difference->obligation == Obligation::value &&
                           !(is_repeatable(instance.before) && is_repeatable(instance.after));
    return is_chance ? std::nullopt : difference;
  }

  [[nodiscard]] std::optional<Finding> difference_at(const Assignment& sizes) const {
    const Claim instance = instantiate(setting_.claim, all_values(setting_, sizes));
    Random random(0);
    for (int draw = 0; draw < kDraws; ++draw) {
      Deadline::check();
      const auto style = static_cast<DataStyle>(draw % kDataStyles);
      // An unmodelled node may take a huge integer for a count.
      if (style == DataStyle::wrapping && has_opaque_nodes(instance)) continue;
      auto inputs = draw_inputs(instance, style, random);
      if (!inputs) return std::nullopt;
      if (auto difference = difference_on(instance, *inputs)) {
        return Finding{sizes, instance, std::move(*inputs), std::move(*difference)};
      }
      // Larger tensors hold more kinds of element at once.
      const auto is_large = [&](const Tensor& input) {
        return input.count() > (draw < 3 * kDataStyles ? 200 : 2);
      };
      if (draw + 1 >= kDataStyles && std::ranges::any_of(*inputs, is_large)) break;
    }
    return std::nullopt;
  }

  [[nodiscard]] Finding shrunk(Finding best) const {
    for (bool shrank = true; shrank;) {
      shrank = false;
      for (const Term symbol : setting_.free_symbols()) shrank |= shrink(best, symbol);
    }
    return best;
  }

  bool shrink(Finding& best, Term symbol) const {
    const auto* now = std::get_if<std::int64_t>(&best.sizes.at(symbol));
    if (now == nullptr) return false;
    for (const std::int64_t value :
         std::set<std::int64_t>{1, 2, 3, *now / 2, *now - *now / 8, *now - 2, *now - 1}) {
      if (value >= *now || value < std::max<std::int64_t>(symbol.bounds().least, 1)) continue;
      Assignment sizes = best.sizes;
      sizes[symbol] = value;
      if (auto smaller = meets_facts(setting_, sizes) ? difference_at(sizes) : std::nullopt) {
        best = std::move(*smaller);
        return true;
      }
    }
    return false;
  }

  static void fix_inputs(std::optional<Model>& model, const runtime::NamedTensors& inputs) {
    if (!model) return;
    for (const tensor::ValueId id : model->graph.inputs) {
      tensor::Value& input = model->graph[id];
      if (inputs.contains(input.name)) input.type = inputs.at(input.name).type();
    }
  }

  [[nodiscard]] std::optional<Counterexample> confirm(const Finding& finding) const {
    const auto& [sizes, instance, inputs, difference] = finding;
    Counterexample result{.obligation = to_string(difference.obligation),
                          .reason = difference.reason,
                          .before = model_of(options_.before, instance.before),
                          .after = model_of(options_.after, instance.after),
                          .inputs = named(instance.before, inputs)};
    const Run before = run_with_care(result.before, instance.before, inputs);
    const Run after = run_with_care(result.after, instance.after, inputs);
    const bool is_invalid = difference.obligation == Obligation::validity;
    if (before.status == Run::Status::invalid) return std::nullopt;
    if (before.status == Run::Status::unable ||
        (after.status == Run::Status::unable && !is_invalid)) {
      result.confirmation = "computed from the operators' definitions; ONNX Runtime cannot run it";
    } else if (after.status != Run::Status::done) {
      result.confirmation = after.status == Run::Status::unable && after.complaint.empty()
                                ? "ONNX Runtime runs the first; the second could crash it"
                                : "ONNX Runtime runs the first and not the second";
    } else if (compare_runs(instance.before, before, after, kTolerance / 2)) {
      result.confirmation = "ONNX Runtime gives different results";
    } else if (is_invalid) {
      result.confirmation = "ONNX Runtime runs both, though ONNX does not allow the second";
    } else {
      return std::nullopt;
    }
    const Assignment values = all_values(setting_, sizes);
    for (const Term symbol : setting_.symbols()) {
      if (values.contains(symbol) && symbol.sort() != Sort::boolean)
        result.values.emplace_back(symbol, values.at(symbol));
    }
    fix_inputs(result.before, result.inputs);
    fix_inputs(result.after, result.inputs);
    return result;
  }

  Setting setting_;
  const ProveOptions& options_;
  std::vector<Assignment> tried_;
};

}  // namespace

std::optional<Counterexample> find_counterexample(const Claim& claim, const Terms& suspects,
                                                  const ProveOptions& options, bool briefly) {
  try {
    Search search(claim, options);
    return briefly ? search.run_briefly() : search.run(suspects);
  } catch (const TooHard&) {
    return std::nullopt;
  }
}

std::optional<bool> differs_at(const Setting& setting, const Assignment& sizes) {
  const Claim instance = instantiate(setting.claim, all_values(setting, sizes));
  Random random(0);
  std::optional<bool> differs;
  for (const DataStyle style : {DataStyle::ordinary, DataStyle::positive, DataStyle::small}) {
    const auto inputs = draw_inputs(instance, style, random);
    if (!inputs) break;
    const Run before = run_reference(instance.before, *inputs);
    if (before.status != Run::Status::done || before.undefined) continue;
    const Run after = run_reference(instance.after, *inputs);
    if (after.status == Run::Status::unable) break;
    if (compare_runs(instance.before, before, after, kTolerance)) return true;
    differs = false;
  }
  return differs;
}

Model as_model(const tensor::Graph& graph) {
  return frontend::lower(graph, {.ir_version = kIrVersion, .opsets = {{"", kOpset}}},
                         {.runtime_ops = true});
}

}  // namespace onnxsat::verify
