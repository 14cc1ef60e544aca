// A run first looks at every model, to learn which files it consists of now. That tells whether a
// result would replace any of them, and which results are still current. Then it does the rest.
// Both steps take a process for each model, so that a bad one stops no other.

#include "cli/folder_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "cli/folder_record.h"
#include "cli/limits_output.h"
#include "frontend/model_file.h"
#include "io/destination.h"
#include "io/error.h"
#include "io/file_guard.h"
#include "io/wording.h"
#include "runtime/isolation.h"

namespace onnxsat::cli {
namespace {

namespace fs = std::filesystem;

struct FolderEntry {
  ModelFiles files;
  std::vector<std::string> data_files;
  // The stamps are taken before the work, so that a file that changes meanwhile is done again.
  RecordEntry state;
  // As the JSON has it: a status, and then figures or an error.
  Json outcome;
};

void make_folder(const fs::path& folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) throw Error(folder, "cannot make the folder: " + problem.message());
}

// What a job answers. File names may hold any other byte.
std::string join_fields(const std::vector<std::string>& fields) {
  return fmt::to_string(fmt::join(fields, std::string_view("\0", 1)));
}

std::vector<std::string> split_fields(const std::string& answer) {
  return std::views::split(answer, '\0') | std::ranges::to<std::vector<std::string>>();
}

std::string model_stamp(const std::string& path) {
  return stamp_of(path, frontend::data_files_at(path));
}

Json outcome_of_crash(const FolderEntry& entry, const std::string& crash) {
  const std::string path = io::printable(entry.files.input);
  return {{"status", "error"}, {"error", crash.starts_with(path) ? crash : path + ": " + crash}};
}

std::vector<FolderEntry> survey(const FolderRun& run, bool with_stamps) {
  // Builds between two releases share a version.
  std::string options = fmt::format("{} {}", program_version(), content_stamp("/proc/self/exe"));
  for (const auto& [name, value] : run.options)
    options += io::printable(fmt::format(" {}={} {}", name, value, stamp_of(value)));
  const auto look = [&](std::size_t job) {
    const ModelFiles& files = run.models[job];
    const std::vector<std::string> data = frontend::data_files_at(files.input);
    std::vector<std::string> fields(3);
    if (with_stamps)
      fields = {stamp_of(files.sample), stamp_of(files.input, data), model_stamp(files.output)};
    fields.append_range(data);
    return join_fields(fields);
  };
  std::vector<FolderEntry> entries(run.models.size());
  runtime::run_each_isolated(entries.size(), run.jobs, look,
                             [&](std::size_t job, const runtime::IsolatedResult& result) {
                               FolderEntry& entry = entries[job];
                               entry.files = run.models[job];
                               if (!result.crash.empty()) {
                                 entry.outcome = outcome_of_crash(entry, result.crash);
                                 return;
                               }
                               const std::vector<std::string> fields = split_fields(result.answer);
                               entry.state = {io::printable(io::entry_path(entry.files.input)),
                                              options + " " + fields[0], fields[1], fields[2]};
                               entry.data_files.assign(fields.begin() + 3, fields.end());
                             });
  return entries;
}

void require_distinct_outputs(const FolderRun& run, const Console& console) {
  std::set<std::string> taken = {io::entry_path(FolderRecord::path_in(run.output))};
  for (const ModelFiles& files : run.models) {
    if (!taken.insert(io::entry_path(files.output)).second)
      throw Error(files.input, "another result also goes to " + io::printable(files.output));
  }
  if (taken.contains(io::entry_path(console.json_path)))
    throw Error("--json", "another result also goes to " + io::printable(console.json_path));
}

void require_no_overlap(const std::vector<FolderEntry>& entries) {
  for (const FolderEntry& entry : entries) {
    io::FileGuard::before_reading(entry.files.input);
    io::FileGuard::before_reading(entry.files.sample);
    for (const std::string& file : entry.data_files) io::FileGuard::before_reading(file);
  }
  std::error_code ignored;
  for (const FolderEntry& entry : entries) {
    const ModelFiles& files = entry.files;
    if (fs::equivalent(files.input, files.output, ignored)) {
      io::FileGuard::allow_replacing(files.output);
    } else if (const auto other = io::FileGuard::read_as(files.output)) {
      throw Error(files.input, "its result would replace another input, " + io::printable(*other));
    }
  }
}

bool is_current(const RecordEntry& recorded, const RecordEntry& now) {
  return recorded.options_stamp == now.options_stamp && recorded.source_stamp == now.source_stamp &&
         recorded.result_stamp == now.result_stamp;
}

// A model has failed, and the file in its result's place must not pass for its result.
void disown_old_result(const FolderEntry& entry, const FolderRecord& record, Console& console) {
  const ModelFiles& files = entry.files;
  std::error_code problem;
  if (files.is_in_place() || !fs::is_regular_file(files.output, problem)) return;
  const std::string path = io::printable(files.output);
  const RecordEntry* recorded = record.find(files.name);
  if (recorded == nullptr || !recorded->made(files.output)) {
    console.warn(path + " is no result of this run, and is left as it is");
    return;
  }
  if (!recorded->source_stamp.empty() && recorded->source_stamp == entry.state.source_stamp) {
    console.warn(path + " was made from the same model by an earlier run, and is left as it is");
    return;
  }
  std::string aside = files.output + ".stale";
  for (int number = 2; fs::exists(fs::symlink_status(aside, problem)); ++number)
    aside = fmt::format("{}.{}.stale", files.output, number);
  fs::rename(files.output, aside, problem);
  console.warn(
      path + " is the result of an older model, and " +
      (problem ? "cannot be moved: " + problem.message() : "is now " + io::printable(aside)));
}

// Gives the figures, and the stamps of the result and the model as they are to be recorded. Or only
// the outcome, of a model that is beyond the limits.
std::string optimize_entry(const FolderRun& run, const FolderEntry& entry, Console& console) try {
  const ModelFiles& files = entry.files;
  console.subject = io::printable(files.input) + ": ";
  make_folder(fs::path(files.output).parent_path());
  const bool is_in_place = files.is_in_place();
  const Json figures = run.optimize(files, console);
  const std::string result = model_stamp(files.output);
  const std::string source = is_in_place ? model_stamp(files.input) : entry.state.source_stamp;
  // A run beside this one may have written there since.
  const bool is_ours = io::FileGuard::holds_what_was_written(files.output);
  return join_fields({figures.dump(-1, ' ', false, Json::error_handler_t::replace),
                      is_ours ? result : "", source});
} catch (const optimizer::BeyondLimits& refusal) {
  Json outcome = refusal_json(refusal);
  outcome["error"] = fmt::format("{}: {}", io::printable(entry.files.input), refusal.what());
  return outcome.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Gives the names of the dimensions that those models have.
std::set<std::string> optimize_entries(const FolderRun& run,
                                       const std::vector<FolderEntry*>& pending,
                                       FolderRecord& record, Console& console) {
  std::set<std::string> dims;
  std::size_t ended = 0;
  const auto show_progress = [&] {
    console.progress(fmt::format("{} of {} models done", ended++, pending.size()));
  };
  const auto take = [&](std::size_t job, const runtime::IsolatedResult& result) {
    FolderEntry& entry = *pending[job];
    console.subject.clear();
    const std::vector<std::string> fields = split_fields(result.answer);
    if (result.crash.empty() && fields.size() > 1) {
      Json figures = Json::parse(fields[0]);
      for (const Json& dim : figures["dims"]) dims.insert(dim.get<std::string>());
      figures.erase("dims");
      entry.state = {entry.state.source, entry.state.options_stamp, fields[2], fields[1],
                     figures.dump()};
      if (!entry.state.result_stamp.empty()) record.store(entry.files.name, entry.state);
      entry.outcome = {{"status", "optimized"}};
      entry.outcome.update(figures);
    } else {
      entry.outcome =
          result.crash.empty() ? Json::parse(result.answer) : outcome_of_crash(entry, result.crash);
      console.error(entry.outcome["error"].get<std::string>());
    }
    show_progress();
  };
  show_progress();
  runtime::run_each_isolated(
      pending.size(), run.jobs,
      [&](std::size_t job) { return optimize_entry(run, *pending[job], console); }, take);
  return dims;
}

void name_orphans(const FolderRun& run, const FolderRecord& record, Console& console) {
  std::set<std::string> names;
  for (const ModelFiles& files : run.models) names.insert(io::printable(files.name));
  std::error_code ignored;
  for (const auto& [name, entry] : record.entries()) {
    const std::string path = fs::path(run.output) / name;
    if (!names.contains(name) && !entry.source.empty() && !fs::exists(entry.source, ignored) &&
        fs::exists(path, ignored))
      console.warn(fmt::format("{} is the result of {}, which is gone", io::printable(path),
                               io::printable(entry.source)));
  }
}

std::vector<std::string> row_of(const FolderEntry& entry) {
  const Json& outcome = entry.outcome;
  const std::string status = outcome["status"];
  if (outcome.contains("error"))
    return {io::printable(entry.files.name), Console::styled(status, Tone::bad)};
  const auto ratio = [&](const char* key) {
    const double before = outcome[key]["before"];
    return before > 0 ? fmt::format("{:.2f}x", outcome[key]["after"].get<double>() / before) : "";
  };
  const bool fell_back = outcome.contains("fallbacks") && !outcome["fallbacks"].empty();
  return {
      io::printable(entry.files.name),
      status,
      fmt::format("{} -> {}", outcome["nodes"]["before"].dump(), outcome["nodes"]["after"].dump()),
      ratio("bytes"),
      ratio("cost"),
      io::printable(outcome["check"]["status"].get<std::string>()) +
          (fell_back ? ", after falling back" : "")};
}

ExitCode report(const std::vector<FolderEntry>& entries, Console& console) {
  std::vector<std::vector<std::string>> rows = {
      {"model", "status", "operators", "size", "modelled cost", "check"}};
  std::map<std::string, int> counts;
  Json models = Json::array();
  for (const FolderEntry& entry : entries) {
    rows.push_back(row_of(entry));
    ++counts[entry.outcome["status"]];
    models.push_back({{"model", entry.files.name}});
    models.back().update(entry.outcome);
  }
  console.summarize(table(rows, "llrrrl") +
                    fmt::format("\n{} optimized, {} skipped as already done, {} failed\n",
                                counts["optimized"], counts["skipped"], counts["error"]));
  console.write_json({{"models", models}});
  const auto is_beyond_limits = [](const Json& model) { return model.contains("obstacles"); };
  if (counts["error"] > std::ranges::count_if(models, is_beyond_limits)) return kBadInput;
  return counts["error"] > 0 ? kUndecided : kDone;
}

}  // namespace

void check_folder_run(const FolderRun& run, const Console& console) {
  require_distinct_outputs(run, console);
  std::error_code ignored;
  if (fs::exists(run.output, ignored)) require_no_overlap(survey(run, false));
}

ExitCode run_over_folder(const FolderRun& run, Console& console) {
  require_distinct_outputs(run, console);
  console.progress("reading");
  std::vector<FolderEntry> entries = survey(run, true);
  require_no_overlap(entries);
  make_folder(run.output);
  FolderRecord record(run.output);
  std::vector<FolderEntry*> pending;
  for (FolderEntry& entry : entries) {
    const RecordEntry* recorded = record.find(entry.files.name);
    if (entry.outcome.contains("error")) {
      console.error(entry.outcome["error"].get<std::string>());
    } else if (run.may_skip && recorded != nullptr && is_current(*recorded, entry.state)) {
      entry.outcome = {{"status", "skipped"}};
      entry.outcome.update(Json::parse(recorded->figures));
    } else {
      pending.push_back(&entry);
    }
  }
  const std::set<std::string> dims = optimize_entries(run, pending, record, console);
  for (const FolderEntry& entry : entries) {
    if (entry.outcome.contains("error")) disown_old_result(entry, record, console);
  }
  if (!run.is_partial) name_orphans(run, record, console);
  for (const std::string& dim : run.dims) {
    if (!run.is_partial && pending.size() == entries.size() && !dims.contains(dim))
      console.warn(fmt::format("--dim: no model has a dynamic dimension '{}'", io::printable(dim)));
  }
  return report(entries, console);
}

}  // namespace onnxsat::cli
