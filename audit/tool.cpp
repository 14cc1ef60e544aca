#include "audit/tool.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <utility>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/process.h"
#include "io/temporary_folder.h"

namespace onnxsat::audit {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kFirstSeconds = 60;
constexpr double kLeastSeconds = 10;
constexpr double kSlowdown = 20;
constexpr double kSecondsPerNode = 0.1;

std::string with_paths(std::string_view word, const std::string& in, const std::string& out) {
  std::string text;
  while (!word.empty()) {
    const std::size_t length = word.starts_with("{in}") ? 4 : (word.starts_with("{out}") ? 5 : 1);
    text += length == 1 ? word.substr(0, 1) : std::string_view(length == 4 ? in : out);
    word.remove_prefix(length);
  }
  return text;
}

}  // namespace

Tool::Tool(std::string_view command, std::optional<double> seconds)
    : words_(io::split_command(command, "--run")), seconds_(seconds) {
  for (const char* mark : {"{in}", "{out}"}) {
    if (std::ranges::none_of(words_, [&](const std::string& word) { return word.contains(mark); }))
      throw Error("--run",
                  fmt::format("the command has no {}; write it as 'COMMAND {{in}} {{out}}'", mark));
  }
}

ToolRun Tool::run(const tensor::Model& model) {
  // These files are no inputs or outputs of the audit.
  const io::FileGuard apart;
  const io::TemporaryFolder folder;
  const std::string in = folder.file("in.onnx");
  const std::string out = folder.file("out.onnx");
  io::write_file(in, frontend::serialize(model));
  std::vector<std::string> words;
  for (const std::string& word : words_) words.push_back(with_paths(word, in, out));
  ++runs_;
  const double limit =
      seconds_.value_or(usual_seconds_.value_or(kFirstSeconds) +
                        (kSecondsPerNode * static_cast<double>(model.graph.nodes.size())));
  const auto began = Clock::now();
  io::Process process(std::move(words), folder.file("log"), io::Process::Streams::log_only,
                      "--run");
  ToolRun run{.crash = process.finish(limit), .log = process.log_tail()};
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  if (!usual_seconds_) usual_seconds_ = std::max(kLeastSeconds, kSlowdown * seconds);
  std::error_code ignored;
  if (run.crash.empty() && !std::filesystem::is_regular_file(out, ignored))
    run.crash = "it wrote no model";
  if (!run.crash.empty()) return run;
  try {
    run.bytes = io::map_file(out).bytes;
    run.result = frontend::read_model(out);
  } catch (const Error& error) {
    run.unreadable = error.cause();
  }
  return run;
}

}  // namespace onnxsat::audit
