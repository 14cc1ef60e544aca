// A few of the rule's cases are made small and computed on each plan of hard data. Where the right
// side does badly, the left side is put in an e-graph with that very data, and the rule is run on
// it as the optimizer would. If it fires, its guards have failed. `prefer` is set aside, since it
// promises nothing.

#include "verify/proof/rounding_trials.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "rules/saturation/saturator.h"
#include "verify/proof/accuracy.h"
#include "verify/proof/guarded_names.h"
#include "verify/proof/hard_data.h"
#include "verify/proof/roomy_sizes.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;
using tensor::ElementType;
using tensor::Graph;
using tensor::Tensor;
using tensor::ValueId;

constexpr int kNearbyTrials = 8;

// Of the first float that the left side reads.
ElementType float_type_of(const Graph& graph) {
  for (const ValueId id : graph.inputs) {
    if (is_float(graph[id].type.element)) return graph[id].type.element;
  }
  return ElementType::undefined;
}

// Least for few operands of rank 2, which broadcast little and have rows to sum.
int oddness(const Claim& claim) {
  int total = 0;
  for (const ValueId id : claim.before.inputs) {
    const int rank = static_cast<int>(claim.before[id].type.shape.value_or(Terms{}).size());
    total += 1 + std::abs(rank - 2);
  }
  return total;
}

// A rule that never asks for a type has cases for float32 only.
Claim in_float16(Claim claim) {
  const auto code = [](ElementType type) { return Term(static_cast<int>(type)); };
  for (Graph* graph : {&claim.before, &claim.after}) {
    for (tensor::Value& value : graph->values) {
      if (value.type.element == ElementType::float32) value.type.element = ElementType::float16;
    }
    for (tensor::Node& node : graph->nodes) {
      for (const char* name : {"type", "to"}) {
        if (node.op.find(name) != nullptr && node.op.term(name) == code(ElementType::float32))
          node.op.set(name, code(ElementType::float16));
      }
    }
  }
  return claim;
}

bool fires_on(rules::Rule rule, Graph graph, const std::vector<Tensor>& inputs,
              const std::vector<bool>& constant, const Assignment& values) {
  rule.prefer.clear();
  rules::Surroundings around{.outputs = std::vector<rules::Demand>(graph.outputs.size())};
  const std::vector<ValueId> ids = std::exchange(graph.inputs, {});
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (constant[index_of(ids[i])]) {
      graph[ids[i]].data = inputs[i];
      continue;
    }
    // As a capture it is no constant, and yet its range is known.
    graph.captures.push_back(ids[i]);
    around.captures.push_back(rules::contents_of(inputs[i]));
    around.captures.back().constant = around.captures.back().irregular = false;
  }
  rules::Circumstances circumstances{std::move(around)};
  for (const auto& [symbol, value] : values) {
    if (const auto name = argument_of("threshold", symbol))
      circumstances.thresholds[*name] = tensor::to_double(value);
  }
  rules::TensorEGraph egraph(graph, constant_values(graph), egraph::Recording::kOff,
                             std::move(circumstances));
  rules::Saturator saturator(egraph, std::vector{&std::as_const(rule)});
  saturator.run({.max_iterations = 1});
  const auto reaches_output = [&](const rules::Application& application) {
    return std::ranges::any_of(application.results, [&](const auto& result) {
      return egraph.engine().class_of(result.first) == egraph.class_of(graph.outputs[0].value);
    });
  };
  return std::ranges::any_of(saturator.applications(), reaches_output);
}

// One case of a rule, at one set of sizes.
class CaseTrials {
 public:
  CaseTrials(const rules::Rule& rule, const Setting& setting, Assignment sizes)
      : rule_(rule),
        setting_(setting),
        sizes_(std::move(sizes)),
        instance_(instantiate(setting.claim, all_values(setting, sizes_))),
        element_(float_type_of(instance_.before)),
        constant_(instance_.before.values.size()) {
    find_operands();
  }

  void run(RoundingReport& report) {
    auto inputs = draw_inputs(instance_, DataStyle::positive, random_);
    if (!inputs) return;
    usual_ = *inputs;
    std::vector<bool> is_parameter;
    for (const FloatOperand& operand : operands_) is_parameter.push_back(operand.is_parameter);
    AccuracyJudge judge(element_, constant_, !names_asked_about(rule_, {"tolerant"}).empty());
    bool differed = false;
    for (const DataPlan& plan : plan_hard_data(is_parameter, element_)) {
      // Most rules only move data.
      if (!differed && !plan.treats_all_alike()) return;
      draw(plan, *inputs);
      const Accuracy accuracy = judge.judge(instance_, *inputs);
      if (accuracy.kind == Accuracy::Kind::not_computed) continue;
      ++report.trials;
      differed |= accuracy.kind != Accuracy::Kind::same_bits;
      if (accuracy.kind != Accuracy::Kind::lost ||
          !fires_on(rule_, instance_.before, *inputs, constant_, sizes_)) {
        continue;
      }
      std::string loss = fmt::format("it loses accuracy in {}: {}\n{}{}", to_string(element_),
                                     accuracy.worst, describe_data(plan, *inputs), advice(plan));
      if (!loses_nearby(plan, judge)) continue;
      report.loss = std::move(loss);
      return;
    }
  }

 private:
  struct FloatOperand {
    std::string name;
    bool is_parameter;
    // An input's position, or the symbol for a constant's value().
    std::variant<std::size_t, Term> place;
  };

  void find_operands() {
    const auto constants = names_asked_about(rule_, {"const", "all"});
    const Graph& graph = instance_.before;
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const tensor::Value& input = graph[graph.inputs[i]];
      const bool is_constant = is_among(input.name, constants);
      constant_[index_of(graph.inputs[i])] = is_constant;
      if (!is_float(input.type.element)) continue;
      operands_.emplace_back(input.name, is_constant || is_declared_scalar(rule_, input.name), i);
    }
    for (const Term symbol : setting_.free_symbols()) {
      const auto name = argument_of("value", symbol);
      if (name && symbol.sort() == Sort::real) operands_.emplace_back(*name, true, symbol);
    }
  }

  // Where a number breaks the rule's conditions with either sign, the one before it stays.
  void draw_value(Term symbol, double number) {
    const tensor::Scalar earlier = sizes_[symbol];
    for (const double tried : {number, -number}) {
      sizes_[symbol] = convert(tried, element_);
      if (meets_facts(setting_, sizes_)) return;
    }
    sizes_[symbol] = earlier;
  }

  Tensor draw_tensor(std::size_t input, Texture texture, double magnitude) {
    const Tensor& usual = usual_[input];
    std::vector<tensor::Scalar> values;
    for (const double number : draw_hard_data(texture, magnitude, usual.count(), random_)) {
      const double tried = allows(instance_, input, number) ? number : -number;
      values.push_back(allows(instance_, input, tried) ? tried : usual.at(std::ssize(values)));
    }
    return Tensor::from_scalars(usual.element(), usual.sizes(), values);
  }

  void draw(const DataPlan& plan, std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (const auto* input = std::get_if<std::size_t>(&operands_[i].place)) {
        inputs[*input] = draw_tensor(*input, plan.textures[i], plan.magnitude);
      } else {
        // The same few numbers each time, since each new attribute takes a new kernel. They are
        // positive, as an epsilon must be.
        Random repeating(i);
        const double number = draw_hard_data(plan.textures[i], plan.magnitude, 1, repeating)[0];
        draw_value(std::get<Term>(operands_[i].place),
                   plan.textures[i] == Texture::below ? number : std::abs(number));
      }
    }
    if (std::holds_alternative<Term>(operands_.back().place))
      instance_ = instantiate(setting_.claim, all_values(setting_, sizes_));
  }

  // A left side that is just as bad can be exact by luck, but not on all data nearby.
  bool loses_nearby(DataPlan plan, AccuracyJudge& judge) {
    std::vector<Tensor> inputs = usual_;
    int losses = 0;
    for (int tries = 0; tries < kNearbyTrials; ++tries) {
      plan.magnitude *= 1.0137;
      draw(plan, inputs);
      losses += judge.judge(instance_, inputs).kind == Accuracy::Kind::lost ? 1 : 0;
    }
    return 2 * losses > kNearbyTrials;
  }

  [[nodiscard]] std::string describe_data(const DataPlan& plan,
                                          const std::vector<Tensor>& inputs) const {
    constexpr std::int64_t kShown = 4;
    std::string text;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const auto* input = std::get_if<std::size_t>(&operands_[i].place);
      const Tensor data =
          input != nullptr
              ? inputs[*input]
              : Tensor::scalar(element_, sizes_.at(std::get<Term>(operands_[i].place)));
      std::vector<double> first;
      while (std::ssize(first) < std::min(kShown, data.count()))
        first.push_back(tensor::to_double(data.at(std::ssize(first))));
      text += fmt::format("{} is {}: {:.7g}{}\n", operands_[i].name,
                          describe(plan.textures[i], plan.magnitude), fmt::join(first, ", "),
                          data.count() > kShown ? ", ..." : "");
    }
    return text;
  }

  // A large mean is the likeliest cause, and a bound on a constant the likeliest to be known.
  [[nodiscard]] std::string advice(const DataPlan& plan) const {
    const auto guilt = [&](std::size_t i) {
      const Texture texture = plan.textures[i];
      const bool has_mean = texture == Texture::above || texture == Texture::below;
      return std::tuple(texture != Texture::ordinary, has_mean, operands_[i].is_parameter);
    };
    const std::size_t blamed = std::ranges::max(std::views::iota(0UZ, operands_.size()), {}, guilt);
    if (plan.textures[blamed] == Texture::ordinary)
      return "the data is ordinary, so the right side needs another spelling";
    const std::string& name = operands_[blamed].name;
    const bool is_half = element_ == ElementType::float16;
    const std::string size = fmt::format(
        "{}({})", plan.textures[blamed] == Texture::tiny ? "1 / least" : "largest", name);
    std::string guard =
        plan.magnitude > (is_half ? 16 : 2048) ? "modest(" + size + ")" : size + " <= 2";
    if (is_half) guard = fmt::format("type({}) != float16 or {}", name, guard);
    return fmt::format("add a condition that excludes such data, such as: safe {}{}", guard,
                       rule_.migrated ? " (in a file of version 2)" : "");
  }

  const rules::Rule& rule_;
  const Setting& setting_;
  Assignment sizes_;
  Claim instance_;
  ElementType element_;
  // By value.
  std::vector<bool> constant_;
  std::vector<FloatOperand> operands_;
  std::vector<Tensor> usual_;
  Random random_{0};
};

void try_case(const rules::Rule& rule, const Claim& claim, RoundingReport& report) {
  if (!report.loss.empty()) return;
  const Setting setting(claim, 0);
  if (auto sizes = draw_roomy_sizes(setting))
    CaseTrials(rule, setting, std::move(*sizes)).run(report);
}

}  // namespace

void RoundingTrials::offer(const Claim& claim) {
  const ElementType element = float_type_of(claim.before);
  if (element != ElementType::float32 && element != ElementType::float16) return;
  std::set<std::string_view> operators;
  bool rounds = false;
  for (const Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Node& node : graph->nodes) {
      if (node.inputs.empty() || node.op.definition->in_class("Movement")) continue;
      operators.insert(node.op.type);
      rounds |= traits_of(node.op).rounds();
    }
  }
  if (!rounds) return;
  Kept& kept = kept_[{element, fmt::to_string(fmt::join(operators, " "))}];
  if (kept.offered == 0 || oddness(claim) < oddness(kept.plainest)) kept.plainest = claim;
  // Plans grow with the square of the operands, and further members of a group add nothing new.
  if (claim.before.inputs.size() > kept.plainest.before.inputs.size()) return;
  if (random_() % ++kept.offered == 0) kept.drawn = claim;
}

RoundingReport RoundingTrials::run() const {
  RoundingReport report;
  std::vector<Claim> halves;
  for (const auto& [key, kept] : kept_) {
    for (const Claim* claim : {&kept.plainest, &kept.drawn}) {
      try_case(rule_, *claim, report);
      if (!kept_.contains({ElementType::float16, key.second})) halves.push_back(in_float16(*claim));
      if (kept.offered == 1) break;
    }
  }
  for (const Claim& claim : halves) try_case(rule_, claim, report);
  report.untried = !kept_.empty() && report.trials == 0;
  return report;
}

}  // namespace onnxsat::verify
