#include "cli/folder_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "cli/folder_record.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"
#include "runtime/isolation.h"

namespace onnxsat::cli {
namespace {

namespace fs = std::filesystem;

struct Entry {
  // Its path within the folder.
  std::string name;
  ModelFiles files;
  // Taken before the work, so that a file that changes meanwhile is done again.
  std::string source_stamp;
  // As the JSON has it: a status, and then figures or an error.
  Json outcome;
};

void make_folder(const fs::path& folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) throw Error(folder, "cannot make the folder: " + problem.message());
}

std::vector<Entry> find_models(const fs::path& folder, const fs::path& outputs) {
  std::vector<Entry> entries;
  std::error_code problem;
  std::error_code ignored;
  for (fs::recursive_directory_iterator at(folder, problem), end; !problem && at != end;
       at.increment(problem)) {
    const fs::path& path = at->path();
    if (fs::is_directory(path, ignored)) {
      if (fs::equivalent(path, outputs, ignored)) at.disable_recursion_pending();
    } else if (io::has_extension(path.native(), ".onnx") ||
               io::has_extension(path.native(), ".onnxtxt")) {
      const fs::path name = path.lexically_relative(folder);
      const fs::path sample = fs::path(path).replace_extension(".inputs.npz");
      entries.push_back({name, {path, outputs / name, fs::exists(sample, ignored) ? sample : ""}});
    }
  }
  if (problem) throw Error(folder, "cannot list all of the folder: " + problem.message());
  if (entries.empty()) throw Error(folder, "the folder has no .onnx or .onnxtxt file");
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

std::string options_stamp(const std::vector<GivenOption>& options) {
  // Builds between two releases share a version.
  std::string stamp = fmt::format("{} {}", program_version(), stamp_of("/proc/self/exe"));
  for (const auto& [name, value] : options)
    stamp += fmt::format(" {}={}{}", name, value, stamp_of(value));
  return stamp;
}

std::string source_stamp(const ModelFiles& files) {
  std::error_code ignored;
  // A model that is replaced by its result is known by the output's stamp.
  const bool in_place = fs::equivalent(files.input, files.output, ignored);
  return fmt::format("{} {}", in_place ? "" : stamp_of(files.input), stamp_of(files.sample));
}

Json outcome_of(const Entry& entry, const runtime::IsolatedResult& result) {
  if (!result.crash.empty()) {
    const std::string path = io::printable(entry.files.input);
    return {{"status", "error"},
            {"error", result.crash.starts_with(path) ? result.crash : path + ": " + result.crash}};
  }
  const Json whole = Json::parse(result.answer);
  if (whole["check"]["status"] == "failed") {
    return {{"status", "different"},
            {"error", difference_message(entry.files.input, whole["check"]["message"])}};
  }
  Json outcome = {{"status", "optimized"}};
  for (const char* key : {"nodes", "bytes", "cost", "check"}) outcome[key] = whole[key];
  return outcome;
}

std::vector<std::string> row_of(const Entry& entry) {
  const Json& outcome = entry.outcome;
  const std::string status = outcome["status"];
  if (outcome.contains("error"))
    return {io::printable(entry.name), Console::styled(status, Tone::bad)};
  const auto ratio = [&](const char* key) {
    const double before = outcome[key]["before"];
    return before > 0 ? fmt::format("{:.2f}x", outcome[key]["after"].get<double>() / before) : "";
  };
  return {
      io::printable(entry.name),
      status,
      fmt::format("{} -> {}", outcome["nodes"]["before"].dump(), outcome["nodes"]["after"].dump()),
      ratio("bytes"),
      ratio("cost"),
      io::printable(outcome["check"]["status"].get<std::string>())};
}

ExitCode report(const std::vector<Entry>& entries, Console& console) {
  std::vector<std::vector<std::string>> rows = {
      {"model", "status", "operators", "size", "modelled cost", "check"}};
  std::map<std::string, int> counts;
  Json models = Json::array();
  for (const Entry& entry : entries) {
    rows.push_back(row_of(entry));
    ++counts[entry.outcome["status"]];
    models.push_back({{"model", entry.name}});
    models.back().update(entry.outcome);
  }
  console.summarize(table(rows, "llrrrl") +
                    fmt::format("\n{} optimized, {} skipped as already done, {} failed\n",
                                counts["optimized"], counts["skipped"],
                                counts["error"] + counts["different"]));
  console.write_json({{"models", models}});
  if (counts["error"] > 0) return kBadInput;
  return counts["different"] > 0 ? kDifferent : kDone;
}

}  // namespace

std::string difference_message(const std::string& model, const std::string& difference) {
  return fmt::format("{}: the result differs, so nothing was written: {}", io::printable(model),
                     difference);
}

ExitCode run_over_folder(const FolderRun& run, Console& console) {
  std::vector<Entry> entries = find_models(run.input, run.output);
  make_folder(run.output);
  FolderRecord record(run.output);
  const std::string options = options_stamp(run.options);
  const auto stamp = [&](const Entry& entry) {
    return fmt::format("{} {} {}", options, entry.source_stamp, stamp_of(entry.files.output));
  };
  std::vector<Entry*> pending;
  for (Entry& entry : entries) {
    entry.source_stamp = source_stamp(entry.files);
    if (const auto figures = record.find(entry.name, stamp(entry))) {
      entry.outcome = *figures;
      entry.outcome["status"] = "skipped";
    } else {
      pending.push_back(&entry);
    }
  }

  const auto work = [&](std::size_t job) {
    const ModelFiles& files = pending[job]->files;
    console.subject = io::printable(files.input) + ": ";
    make_folder(fs::path(files.output).parent_path());
    return run.optimize(files, console).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::size_t ended = 0;
  const auto show_progress = [&] {
    console.subject.clear();
    console.progress(fmt::format("{} of {} models done", ended, pending.size()));
  };
  show_progress();
  runtime::run_each_isolated(pending.size(), run.jobs, work,
                             [&](std::size_t job, const runtime::IsolatedResult& result) {
                               Entry& entry = *pending[job];
                               entry.outcome = outcome_of(entry, result);
                               if (entry.outcome.contains("error")) {
                                 console.error(entry.outcome["error"].get<std::string>());
                               } else {
                                 record.store(entry.name, stamp(entry), entry.outcome);
                               }
                               ++ended;
                               show_progress();
                             });
  return report(entries, console);
}

}  // namespace onnxsat::cli
