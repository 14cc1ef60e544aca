#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/commands.h"
#include "cli/input_options.h"
#include "cli/placement.h"
#include "cli/target_options.h"
#include "frontend/model_file.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

using optimizer::Figures;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kOperatorsShown = 15;

std::string operator_table(const cost::Estimate& estimate) {
  std::vector<cost::OperatorCost> shown = estimate.operators;
  if (shown.size() > kOperatorsShown + 1) {
    cost::OperatorCost rest{fmt::format("({} more)", shown.size() - kOperatorsShown)};
    for (; shown.size() > kOperatorsShown; shown.pop_back()) {
      rest.kernels += shown.back().kernels;
      rest.time += shown.back().time;
    }
    shown.push_back(rest);
  }
  Rows rows(1);
  for (const char* title : {"operator", "kernels", "time", "share"}) {
    rows[0].push_back(Console::styled(title, Tone::heading));
  }
  for (const cost::OperatorCost& entry : shown) {
    const double share = estimate.total > 0 ? entry.time / estimate.total : 0;
    rows.push_back({io::printable(entry.name),
                    entry.kernels > 0 ? fmt::to_string(entry.kernels) : "",
                    microseconds(entry.time), fmt::format("{:.1f}%", 100 * share)});
  }
  return table(rows, "lrrr");
}

std::string node_table(const Figures& figures) {
  Rows rows(1);
  for (const char* title : {"node", "operator", "device", "layout", "time"}) {
    rows[0].push_back(Console::styled(title, Tone::heading));
  }
  for (std::size_t position = 0; position < figures.graph.nodes.size(); ++position) {
    const cost::NodeCost& cost = figures.estimate.nodes[position];
    if (cost.device.empty()) continue;
    rows.push_back({io::printable(node_name(figures.graph, position)),
                    io::printable(figures.graph.nodes[position].op.type),
                    io::printable(cost.device), io::printable(cost.layout),
                    cost.kernel == position ? microseconds(cost.time) : "fused"});
  }
  return table(rows, "llllr");
}

class Cost : public Command {
 public:
  void declare(Parser& parser) override {
    parser.argument("MODEL", path_, "The model: .onnx or .onnxtxt");
    parser.flag("--nodes", by_node_, "Also list each node, with its device and layout");
    inputs_.declare(parser);
    target_.declare(parser);
  }

  ExitCode run(Console& console) override {
    tensor::Model model = frontend::read_model(path_);
    // Before IR version 4 a runtime takes every initializer for a constant.
    if (model.ir_version < 4)
      frontend::settle_initializers(model, frontend::Initializers::constant);
    const verify::InputHints hints = inputs_.hints(model.graph);
    const optimizer::TypicalRun run = optimizer::typical_run(model, hints);
    const cost::Context context = target_.context(run, console);
    const Figures figures = optimizer::figures_of(model, context, run.inputs);
    const cost::Estimate& estimate = figures.estimate;
    if (!estimate.assumed_sizes.empty()) {
      console.note(fmt::format("costs guess {} size{} that only a run can tell; --inputs gives one",
                               estimate.assumed_sizes.size(),
                               estimate.assumed_sizes.size() == 1 ? "" : "s"));
    }
    if (by_node_) console.print(node_table(figures) + "\n");
    console.print(operator_table(estimate) + "\n");
    console.print(fmt::format("{}: {}\nmodelled peak memory: {}\n", cost_label(context),
                              microseconds(estimate.total), io::byte_size(estimate.peak_memory)));
    console.print(placement_line(figures));
    Json result = to_json(figures, context);
    for (const auto& [position, sample] : std::views::enumerate(hints.further_inputs)) {
      cost::Context further = context;
      further.sizes = optimizer::typical_run(model, {.inputs = sample}).sizes;
      const double total = optimizer::figures_of(model, further, sample).estimate.total;
      console.print(
          fmt::format("with --inputs number {}: {}\n", position + 2, microseconds(total)));
      result["further_costs"].push_back(total);
    }
    console.write_json(result);
    return kDone;
  }

 private:
  static Json to_json(const Figures& figures, const cost::Context& context) {
    const cost::Estimate& estimate = figures.estimate;
    Json operators = Json::array();
    for (const cost::OperatorCost& entry : estimate.operators) {
      operators.push_back({{"name", entry.name}, {"kernels", entry.kernels}, {"cost", entry.time}});
    }
    return {{"target", cost::name_of(*context.profile)}, {"cost", estimate.total},
            {"peak_memory", estimate.peak_memory},       {"sizes", context.sizes},
            {"guessed_sizes", estimate.assumed_sizes},   {"operators", operators},
            {"placement", placement_json(figures)}};
  }

  std::string path_;
  bool by_node_ = false;
  InputOptions inputs_;
  TargetOptions target_;
};

}  // namespace

std::unique_ptr<Command> cost_command() { return std::make_unique<Cost>(); }

}  // namespace onnxsat::cli
