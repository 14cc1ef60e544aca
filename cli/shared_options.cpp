#include "cli/shared_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "cost/measuring/timer.h"
#include "frontend/model_file.h"
#include "io/wording.h"
#include "runtime/npz.h"
#include "verify/proof/rule_proof.h"

namespace onnxsat::cli {
namespace {

std::int64_t parse_size(std::string_view text, const std::string& option, const std::string& whole,
                        std::string_view form) {
  std::int64_t size = -1;
  const char* last = std::to_address(text.end());
  const auto [end, problem] = std::from_chars(std::to_address(text.begin()), last, size);
  if (problem == std::errc() && end == last && size >= 0 && size <= INT32_MAX) return size;
  throw Error(option, fmt::format("'{}' is not of the form {}", io::printable(whole), form));
}

// "a,b" counts as both.
std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const auto item : std::views::split(list, ','))
      items.emplace_back(item.begin(), item.end());
  }
  return items;
}

}  // namespace

void InputOptions::declare(Parser& parser) {
  parser.section("Typical inputs");
  parser.texts("--dim", "NAME=N", dims_,
               "The typical size of a dynamic dimension, which stays dynamic");
  parser.text("--inputs", "FILE.npz", inputs_, "Real inputs, and with them the typical sizes");
}

verify::InputHints InputOptions::hints() const {
  verify::InputHints hints;
  for (const std::string& dim : dims_) {
    const std::size_t sign = dim.rfind('=');
    const std::string size = sign == std::string::npos ? "" : dim.substr(sign + 1);
    hints.dims[dim.substr(0, sign)] = parse_size(size, "--dim", dim, "NAME=N, such as batch=8");
  }
  if (!inputs_.empty()) hints.inputs = runtime::read_npz(inputs_);
  return hints;
}

void TargetOptions::declare(Parser& parser) {
  parser.section("Target");
  parser.text("--target", "NAME|FILE", target_,
              "ort-cpu (default), generic, gpu, npu, or a profile file");
  parser.choice("--cost", {"analytic", "measured"}, cost_,
                "Model the kernels (default), or time them on this machine");
  parser.count("--threads", 1, threads_, "How many threads the model will run on (default 1)");
}

void TargetOptions::check() const { cost::load_profile(target_); }

cost::Context TargetOptions::context(const tensor::Model& model, const verify::InputHints& hints,
                                     Console& console) const {
  cost::Context context{.profile = cost::load_profile(target_),
                        .threads = static_cast<int>(threads_.value_or(1))};
  if (is_measured()) context.timer = cost::open_timer(context);
  verify::TypicalSizes typical = verify::typical_sizes(model.graph, hints);
  context.sizes = std::move(typical.sizes);
  if (!typical.assumed.empty()) {
    console.note(fmt::format("costs assume {}; pass --dim or --inputs for your sizes",
                             io::printable(fmt::to_string(fmt::join(typical.assumed, ", ")))));
  }
  return context;
}

void SearchOptions::declare(Parser& parser) {
  parser.section("The result");
  parser.choice("--objective", {"latency", "memory"}, objective_,
                "What to lower (default latency)");
  parser.number("--max-growth", "FACTOR", 1, max_growth_,
                "How much larger the file may become (default 1.25)");
  parser.count("--opset", 1, opset_, "Write this opset, and use its operators");
  parser.flag("--runtime-ops", runtime_ops_, "Allow ONNX Runtime's own operators too");
  parser.texts("--input-shape", "NAME:1,3,224,224", input_shapes_, "Make an input's shape static");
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
  for (const std::string& shape : input_shapes_) {
    const std::size_t colon = shape.rfind(':');
    const std::string listed = colon == std::string::npos ? "?" : shape.substr(colon + 1);
    std::vector<std::int64_t> sizes;
    for (const std::string& size : split_at_commas({listed})) {
      sizes.push_back(parse_size(size, "--input-shape", shape, "NAME:1,3,224,224"));
    }
    frontend::fix_input_shape(model, shape.substr(0, colon), sizes);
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
  options.enabled = switches_.enable;
  options.oracle = &oracle_;
  options.dialect = {static_cast<int>(opset_.value_or(0)), runtime_ops_};
  if (initializers_ == "constant") options.initializers = frontend::Initializers::constant;
  if (initializers_ == "overridable") options.initializers = frontend::Initializers::overridable;
  if (objective_ == "memory") options.objective = cost::Objective::memory;
  options.exact = extractor_ == "exact";
  options.max_growth = max_growth_.value_or(options.max_growth);
  options.limits = {node_limit_, iteration_limit_.value_or(options.limits.iterations), time_limit_};
  options.progress = [&console](const std::string& stage) { console.progress(stage); };
  return options;
}

std::string describe(const verify::CheckResult& check) {
  if (check.status == verify::CheckStatus::passed) {
    return fmt::format("{} on {} input{}; the largest difference is {:.2g}",
                       Console::styled("passed", Tone::good), check.trials,
                       check.trials == 1 ? "" : "s", check.max_abs_error);
  }
  const Tone tone = check.status == verify::CheckStatus::failed ? Tone::bad : Tone::warning;
  return fmt::format("{}: {}", Console::styled(to_string(check.status), tone), check.message);
}

void show_notes(const verify::CheckResult& check, Console& console) {
  for (const std::string& note : check.notes) {
    note.starts_with(verify::kRejectsInputs) ? console.warn(note) : console.note(note);
  }
}

Json to_json(const verify::CheckResult& check) {
  return {{"status", to_string(check.status)},
          {"max_abs_error", check.max_abs_error},
          {"trials", check.trials},
          {"message", check.message},
          {"notes", check.notes}};
}

}  // namespace onnxsat::cli
