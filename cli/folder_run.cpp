#include "cli/folder_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "cli/folder_record.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"
#include "optimizer/optimize.h"
#include "runtime/isolation.h"

namespace onnxsat::cli {
namespace {

namespace fs = std::filesystem;

struct FolderEntry {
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

bool is_model(const fs::path& path) {
  // macOS keeps a file's attributes in a twin with that prefix.
  return !path.filename().native().starts_with("._") &&
         (io::has_extension(path.native(), ".onnx") ||
          io::has_extension(path.native(), ".onnxtxt"));
}

// The models below a folder, without those of earlier runs' results.
std::vector<fs::path> list_models(const fs::path& top, const fs::path& outputs, Console& console) {
  std::vector<fs::path> models;
  std::error_code ignored;
  for (std::vector<fs::path> pending = {top}; !pending.empty();) {
    const fs::path folder = std::move(pending.back());
    pending.pop_back();
    std::error_code problem;
    for (fs::directory_iterator at(folder, problem), end; !problem && at != end;
         at.increment(problem)) {
      const fs::path& path = at->path();
      if (!fs::is_directory(path, ignored)) {
        if (is_model(path)) models.push_back(path);
      } else if (fs::is_symlink(path, ignored)) {
        console.note(io::printable(path.native()) + " is a link to a folder, and is left out");
      } else if (!FolderRecord::exists_in(path)) {
        pending.push_back(path);
      } else if (!fs::equivalent(path, outputs, ignored)) {
        console.note(io::printable(path.native()) + " holds the results of a run, and is left out");
      }
    }
    if (problem) throw Error(folder, "cannot list the folder: " + problem.message());
  }
  return models;
}

std::vector<FolderEntry> find_models(const fs::path& folder, const fs::path& outputs,
                                     Console& console) {
  std::vector<FolderEntry> entries;
  std::error_code ignored;
  for (const fs::path& path : list_models(folder, outputs, console)) {
    const fs::path name = path.lexically_relative(folder);
    const fs::path sample = fs::path(path).replace_extension(".inputs.npz");
    entries.push_back({name, {path, outputs / name, fs::exists(sample, ignored) ? sample : ""}});
  }
  if (entries.empty()) throw Error(folder, "the folder has no .onnx or .onnxtxt file");
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void require_no_overlap(const std::vector<FolderEntry>& entries) {
  std::error_code ignored;
  std::map<fs::path, const FolderEntry*> inputs;
  for (const FolderEntry& entry : entries)
    inputs[fs::weakly_canonical(entry.files.input, ignored)] = &entry;
  for (const FolderEntry& entry : entries) {
    const fs::path output = fs::weakly_canonical(entry.files.output, ignored);
    const auto found = inputs.find(output);
    if (found != inputs.end() && output != fs::weakly_canonical(entry.files.input, ignored)) {
      throw Error(entry.files.input, "its result would replace another input, " +
                                         io::printable(found->second->files.input));
    }
  }
}

std::string options_stamp(const std::vector<GivenOption>& options) {
  // Builds between two releases share a version.
  std::string stamp = fmt::format("{} {}", program_version(), stamp_of("/proc/self/exe"));
  for (const auto& [name, value] : options)
    stamp += fmt::format(" {}={}{}", name, value, stamp_of(value));
  return stamp;
}

std::string source_stamp(const ModelFiles& files) {
  // A model that is replaced by its result is known by the output's stamp.
  return fmt::format("{} {}", files.is_in_place() ? "" : stamp_of(files.input),
                     stamp_of(files.sample));
}

Json outcome_of_crash(const FolderEntry& entry, const std::string& crash) {
  const std::string path = io::printable(entry.files.input);
  return {{"status", "error"}, {"error", crash.starts_with(path) ? crash : path + ": " + crash}};
}

Json outcome_of_answer(const FolderEntry& entry, const Json& whole) {
  if (whole["check"]["status"] == "failed") {
    return {{"status", "different"},
            {"error", optimizer::difference_message(entry.files.input, whole["check"]["message"])}};
  }
  Json outcome = {{"status", "optimized"}};
  for (const char* key : {"nodes", "bytes", "cost", "check", "tuning"}) {
    if (whole.contains(key)) outcome[key] = whole[key];
  }
  return outcome;
}

std::vector<std::string> row_of(const FolderEntry& entry) {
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

ExitCode report(const std::vector<FolderEntry>& entries, Console& console) {
  std::vector<std::vector<std::string>> rows = {
      {"model", "status", "operators", "size", "modelled cost", "check"}};
  std::map<std::string, int> counts;
  Json models = Json::array();
  for (const FolderEntry& entry : entries) {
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

bool ModelFiles::is_in_place() const {
  std::error_code ignored;
  return fs::equivalent(input, output, ignored);
}

ExitCode run_over_folder(const FolderRun& run, Console& console) {
  std::vector<FolderEntry> entries = find_models(run.input, run.output, console);
  require_no_overlap(entries);
  make_folder(run.output);
  FolderRecord record(run.output);
  std::set<std::string> unused_dims(run.dims.begin(), run.dims.end());
  const std::string options = options_stamp(run.options);
  const auto stamp = [&](const FolderEntry& entry) {
    return fmt::format("{} {} {}", options, entry.source_stamp, stamp_of(entry.files.output));
  };
  std::vector<FolderEntry*> pending;
  for (FolderEntry& entry : entries) {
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
    if (files.is_in_place()) io::FileGuard::allow_replacing(files.output);
    make_folder(fs::path(files.output).parent_path());
    return run.optimize(files, console).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::size_t ended = 0;
  const auto show_progress = [&] {
    console.subject.clear();
    console.progress(fmt::format("{} of {} models done", ended, pending.size()));
  };
  show_progress();
  runtime::run_each_isolated(
      pending.size(), run.jobs, work, [&](std::size_t job, const runtime::IsolatedResult& result) {
        FolderEntry& entry = *pending[job];
        if (result.crash.empty()) {
          const Json whole = Json::parse(result.answer);
          for (const Json& dim : whole["dims"]) unused_dims.erase(dim.get<std::string>());
          entry.outcome = outcome_of_answer(entry, whole);
          if (!entry.outcome.contains("error"))
            record.store(entry.name, stamp(entry), whole["data"], entry.outcome);
        } else {
          entry.outcome = outcome_of_crash(entry, result.crash);
        }
        if (entry.outcome.contains("error"))
          console.error(entry.outcome["error"].get<std::string>());
        ++ended;
        show_progress();
      });
  if (pending.size() == entries.size()) {
    for (const std::string& dim : unused_dims)
      console.warn(fmt::format("--dim: no model has a dynamic dimension '{}'", io::printable(dim)));
  }
  return report(entries, console);
}

}  // namespace onnxsat::cli
