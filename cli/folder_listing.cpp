#include "cli/folder_listing.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "cli/folder_record.h"
#include "io/destination.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"

namespace onnxsat::cli {
namespace {

namespace fs = std::filesystem;

bool is_model(const fs::path& path) {
  // macOS keeps a file's attributes in a twin with that prefix.
  return !path.filename().native().starts_with("._") &&
         (io::has_extension(path.native(), ".onnx") ||
          io::has_extension(path.native(), ".onnxtxt"));
}

ModelFiles files_of(const fs::path& input, const fs::path& name, const fs::path& outputs) {
  const fs::path sample = fs::path(input).replace_extension(".inputs.npz");
  std::error_code ignored;
  return {name, input, outputs / name, fs::exists(sample, ignored) ? sample : ""};
}

}  // namespace

bool ModelFiles::is_in_place() const {
  std::error_code ignored;
  const std::string replaced = io::entry_path(output);
  return replaced == io::entry_path(input) || replaced == fs::canonical(input, ignored);
}

std::vector<ModelFiles> find_models(const std::string& folder, const std::string& outputs,
                                    Console& console) {
  std::vector<ModelFiles> models;
  std::error_code ignored;
  for (std::vector<fs::path> pending = {folder}; !pending.empty();) {
    const fs::path listed = std::move(pending.back());
    pending.pop_back();
    std::error_code problem;
    for (fs::directory_iterator at(listed, problem), end; !problem && at != end;
         at.increment(problem)) {
      const fs::path& path = at->path();
      if (!fs::is_directory(path, ignored)) {
        if (is_model(path))
          models.push_back(files_of(path, path.lexically_relative(folder), outputs));
      } else if (fs::is_symlink(path, ignored)) {
        console.note(io::printable(path.native()) + " is a link to a folder, and is left out");
      } else if (!FolderRecord::exists_in(path)) {
        pending.push_back(path);
      } else if (!fs::equivalent(path, outputs, ignored)) {
        console.note(io::printable(path.native()) + " holds the results of a run, and is left out");
      }
    }
    if (problem) throw Error(listed, "cannot list the folder: " + problem.message());
  }
  std::ranges::sort(models, {}, &ModelFiles::name);
  return models;
}

std::vector<ModelFiles> read_model_list(const std::string& list, const std::string& folder,
                                        const std::string& outputs) {
  const std::string text = io::read_text(list);
  const char separator = text.contains('\0') ? '\0' : '\n';
  std::vector<ModelFiles> models;
  for (const auto part : std::views::split(text, separator)) {
    std::string_view line(part);
    if (separator == '\n' && line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) continue;
    const fs::path path(line);
    const fs::path name = path.is_absolute() ? path.filename() : path.lexically_normal();
    if (!name.has_filename() || *name.begin() == "..")
      throw Error(list, "'" + io::printable(line) + "' is no file within " + io::printable(folder));
    models.push_back(files_of(folder / path, name, outputs));
  }
  return models;
}

void write_model_list(const std::string& list, const std::vector<ModelFiles>& models) {
  const bool breaks_lines = std::ranges::any_of(
      models, [](const ModelFiles& model) { return model.name.contains('\n'); });
  std::string text;
  for (const ModelFiles& model : models) text += model.name + (breaks_lines ? '\0' : '\n');
  io::write_file(list, text);
}

}  // namespace onnxsat::cli
