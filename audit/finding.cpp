#include "audit/finding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"
#include "runtime/npz.h"

namespace onnxsat::audit {
namespace {

// Indented, so that no text can end the block.
std::string section(std::string_view title, std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  if (text.empty()) return "";
  std::string block = fmt::format("\n{}:\n\n", title);
  for (const auto line : std::views::split(text, '\n'))
    block += fmt::format("    {}\n", io::printable(std::string_view(line)));
  return block;
}

// The shortest that reads back as the same number.
std::string exact_text(const tensor::Scalar& number, tensor::ElementType element) {
  if (const auto* whole = std::get_if<std::int64_t>(&number)) {
    return element == tensor::ElementType::uint64
               ? fmt::to_string(static_cast<std::uint64_t>(*whole))
               : fmt::to_string(*whole);
  }
  const double real = tensor::to_double(number);
  return element == tensor::ElementType::float64 ? fmt::to_string(real)
                                                 : fmt::to_string(static_cast<float>(real));
}

std::string inputs_text(const runtime::NamedTensors& inputs) {
  std::string text;
  for (const auto& [name, data] : inputs) {
    std::vector<std::string> elements;
    for (std::int64_t i = 0; i < data.count(); ++i)
      elements.push_back(exact_text(data.at(i), data.element()));
    text +=
        fmt::format("{} {} = {{{}}}\n", to_string(data.type()), name, fmt::join(elements, ", "));
  }
  return text;
}

std::string result_text(const ToolRun& run) {
  try {
    return run.result ? frontend::to_text(*run.result) : "";
  } catch (const Error& error) {
    return "It cannot be shown as text: " + error.cause();
  }
}

std::string report_of(const Finding& finding, const std::string& command) {
  std::string text = fmt::format("# {}: {}\n", to_string(finding.fault.kind), finding.operators());
  text += section("The command", command);
  text += section("What is wrong", finding.fault.message);
  text += section("The model, before.onnx", frontend::to_text(finding.before));
  text += section("The result, after.onnx", result_text(finding.run));
  if (finding.fault.kind == Kind::crash)
    return text + section("The end of what it printed", finding.run.log);
  return text + section("The inputs, inputs.npz", inputs_text(finding.fault.inputs)) +
         fmt::format("\nBoth models ran in ONNX Runtime {}, with its optimizations off.\n",
                     runtime::runtime_version());
}

}  // namespace

std::string Finding::operators() const {
  const auto types = before.graph.nodes |
                     std::views::transform([](const tensor::Node& node) { return node.op.type; });
  return fmt::to_string(fmt::join(types, ", "));
}

std::string write_finding(const Finding& finding, const std::string& command,
                          const std::string& folder) {
  std::string name = to_string(finding.fault.kind);
  for (const tensor::Node& node : finding.before.graph.nodes | std::views::take(4))
    name += "_" + node.op.type;
  // An earlier audit's findings stay.
  std::filesystem::path path = std::filesystem::path(folder) / name;
  std::error_code failure;
  for (int number = 2; std::filesystem::exists(path, failure); ++number)
    path.replace_filename(fmt::format("{}_{}", name, number));
  std::filesystem::create_directories(path, failure);
  if (failure) throw Error(path, "cannot make the folder: " + failure.message());
  io::write_file(path / "before.onnx", frontend::serialize(finding.before));
  if (!finding.run.bytes.empty()) io::write_file(path / "after.onnx", finding.run.bytes);
  runtime::write_npz(finding.fault.inputs, path / "inputs.npz");
  io::write_file(path / "report.md", report_of(finding, command));
  return path;
}

}  // namespace onnxsat::audit
