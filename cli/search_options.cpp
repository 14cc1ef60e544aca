#include "cli/search_options.h"

#include <fmt/format.h>

#include <climits>
#include <utility>

#include "cli/option_text.h"
#include "frontend/model_file.h"
#include "frontend/operator_list.h"
#include "io/wording.h"
#include "verify/numeric/assumed_sizes.h"
#include "verify/proof/rule_proof.h"

namespace onnxsat::cli {
namespace {

constexpr const char* kInputShapeForm =
    "NAME:1,3,224,224, with -1 or its own name for an axis that stays dynamic";

std::optional<std::string> axis_name(const tensor::Graph& graph, const std::string& input,
                                     std::size_t axis) {
  for (const tensor::ValueId id : graph.inputs) {
    const auto& shape = graph[id].type.shape;
    if (graph[id].name == input && shape && axis < shape->size() && !(*shape)[axis].as_integer())
      return (*shape)[axis].name();
  }
  return std::nullopt;
}

}  // namespace

void SearchOptions::declare(Parser& parser) {
  parser.section("The result");
  parser.choice("--objective", {"latency", "memory"}, objective_,
                "What to lower (default latency)");
  parser.number("--max-growth", "FACTOR", 1, max_growth_,
                "How much larger the file may become (default 1.25)");
  parser.count("--opset", 1, opset_, "Write this opset, and use its operators");
  parser.flag("--runtime-ops", runtime_ops_, "Allow ONNX Runtime's own operators too");
  parser.texts("--operators", "FILE", operator_files_, "Write only the operators in this list");
  parser.count("--max-rank", 1, max_rank_, "Write no tensor of a higher rank");
  parser.texts("--input-shape", "NAME:batch,3,224,224", input_shapes_,
               "Fix an input's sizes; a name or -1 keeps an axis dynamic");
  parser.texts("--assume", "CONDITION", assumptions_,
               "A fact about sizes, as 'batch >= 1'; a name alone makes its axes equal");
  parser.texts("--outputs", "NAME,...", outputs_,
               "Keep only these outputs, or cut the model at these tensors");
  parser.choice("--initializers", {"auto", "constant", "overridable"}, initializers_,
                "What becomes of initializers that are also inputs (default auto)");
  parser.section("Rules");
  parser.texts("--rules", "FILE", rule_files_, "Add these rules, which are proved first");
  parser.texts("--disable", "GROUP", switches_.disable, "Leave out a group, a rule, or all");
  parser.texts("--enable", "GROUP", switches_.enable, "Use a group or a rule, even if disabled");
  parser.flag("--fast-math", switches_.fast_math, "Allow rules that hide a NaN or an infinity");
  parser.flag("--proved-only", switches_.proved_only, "Leave out rules that are only tested");
  parser.section("Limits (reaching one still gives the best model found)");
  parser.choice("--extractor", {"exact", "greedy"}, extractor_, "Default exact");
  parser.count("--node-limit", 0, node_limit_,
               "E-nodes (default 20,000, and 20 for each of the model's)");
  parser.count("--iter-limit", 0, iteration_limit_, "Iterations of saturation (default 100)");
  parser.number("--time-limit", "SECONDS", 0, time_limit_,
                "For saturation and extraction (default none)");
}

tensor::Model SearchOptions::read(const std::string& path) const {
  tensor::Model model = frontend::read_model(path);
  if (input_shapes_.empty()) return model;
  const tensor::Graph declared = model.graph;
  for (const std::string& shape : input_shapes_) {
    const std::size_t colon = shape.rfind(':');
    const std::string input = shape.substr(0, colon);
    const std::string listed = colon == std::string::npos ? "?" : shape.substr(colon + 1);
    std::vector<std::int64_t> sizes;
    for (const std::string& size : split_at_commas({listed})) {
      const bool is_kept = size == "-1" || size == axis_name(declared, input, sizes.size());
      sizes.push_back(is_kept ? -1 : parse_size(size, "--input-shape", shape, kInputShapeForm));
    }
    frontend::fix_input_shape(model, input, sizes);
  }
  return model;
}

void SearchOptions::cut(tensor::Model& model, verify::InputHints& hints,
                        optimizer::Options& options) const {
  if (outputs_.empty()) return;
  options.initializers = frontend::decide_initializers(model, options.initializers);
  // A mistyped hint is still an error.
  verify::typical_sizes(model.graph, hints);
  frontend::keep_outputs(model, split_at_commas(outputs_));
  hints = verify::applicable_hints(model.graph, std::move(hints));
}

void SearchOptions::assume(const tensor::Graph& graph, verify::InputHints& hints) const {
  if (assumptions_.empty()) return;
  // To --dim, an unnamed dimension goes without its mark.
  std::map<std::string, std::int64_t> given = hints.dims;
  for (const auto& [name, size] : hints.dims) given.emplace("?" + name, size);
  for (const std::string& text : assumptions_) {
    const tensor::Terms assumed = verify::read_assumptions(graph, std::span(&text, 1));
    const auto fail = [&](std::string_view source) {
      throw Error("--assume", fmt::format("'{}' is false for {}", io::printable(text), source));
    };
    if (!verify::meets(assumed, graph, {})) fail("the inputs' defaults");
    if (!verify::meets(assumed, graph, hints.inputs)) fail("the sizes of --inputs");
    for (const runtime::NamedTensors& sample : hints.further_inputs) {
      if (!verify::meets(assumed, graph, sample)) fail("the sizes of --inputs");
    }
    if (!verify::meets(assumed, graph, {}, given)) fail("the sizes of --dim");
  }
  const auto typical = verify::typical_sizes(graph, hints).sizes;
  auto fitted = typical;
  verify::fit_sizes(verify::read_assumptions(graph, assumptions_), fitted);
  for (const auto& [name, size] : fitted) {
    if (size != typical.at(name))
      hints.dims.emplace(name.substr(name.starts_with('?') ? 1 : 0), size);
  }
}

optimizer::Options SearchOptions::options(Console& console) {
  switches_.enable = split_at_commas(switches_.enable);
  switches_.disable = split_at_commas(switches_.disable);
  optimizer::Options options;
  for (const std::string& path : std::exchange(rule_files_, {})) {
    std::vector<rules::Rule> read = rules::read_rules(path);
    console.progress("proving " + io::printable(path));
    verify::require_proved(read);
    std::ranges::move(read, std::back_inserter(own_rules_));
  }
  options.rules = optimizer::select_rules(switches_, own_rules_);
  options.ways_out = optimizer::select_ways_out(switches_, own_rules_);
  options.assumptions = assumptions_;
  options.enabled = switches_.enable;
  options.oracle = &oracle_;
  options.dialect = {static_cast<int>(opset_.value_or(0)), runtime_ops_};
  for (const std::string& path : operator_files_) {
    if (path.empty()) throw Error("--operators", "the file's name is empty");
    options.dialect.limits.tighten({std::make_shared<const tensor::HardLimits::Operators>(
        frontend::read_operator_list(path))});
  }
  if (max_rank_)
    options.dialect.limits.max_rank = static_cast<int>(std::min<std::int64_t>(*max_rank_, INT_MAX));
  if (initializers_ == "constant") options.initializers = frontend::Initializers::constant;
  if (initializers_ == "overridable") options.initializers = frontend::Initializers::overridable;
  if (objective_ == "memory") options.objective = cost::Objective::memory;
  options.exact = extractor_ == "exact";
  options.max_growth = max_growth_.value_or(options.max_growth);
  options.limits = {node_limit_, iteration_limit_.value_or(options.limits.iterations), time_limit_};
  options.progress = [&console](const std::string& stage) { console.progress(stage); };
  return options;
}

}  // namespace onnxsat::cli
