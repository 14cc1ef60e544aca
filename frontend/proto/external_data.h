#pragma once

// The files beside a model that hold its weights.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace onnxsat::frontend::proto {

class DataReader {
 public:
  explicit DataReader(std::filesystem::path model) : model_(std::move(model)) {}

  // To the end of the file if there is no length. Throws Error if the location lies outside the
  // model's folder, or the file is missing or too short.
  io::SharedBytes read(const std::string& location, std::uint64_t offset,
                       std::optional<std::uint64_t> length);

  // Those read so far, by their real paths.
  [[nodiscard]] const std::map<std::string, io::SharedBytes>& files() const { return files_; }
  // The real path of each location, in the order of the locations.
  [[nodiscard]] std::vector<std::string> real_paths() const;

 private:
  [[nodiscard]] std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path model_;
  std::map<std::string, io::SharedBytes> files_;
  std::map<std::string, std::string> real_paths_;
};

// Writes "<model>.<hash of the content>.data". So the same weights always get the same name, and
// other weights never overwrite those of the old model, of a copy of it, or of a run beside this
// one.
class DataWriter {
 public:
  explicit DataWriter(std::filesystem::path model) : model_(std::move(model)) {}

  // Returns the offset. The bytes must stay valid until they are written.
  std::uint64_t append(std::string_view bytes);
  // Once everything is appended: a name that is free, or that has this very content.
  [[nodiscard]] std::filesystem::path choose_path() const;
  // Leaves a file that is there already.
  void write(const std::filesystem::path& path) const;

 private:
  struct Piece {
    std::uint64_t offset;
    std::string_view bytes;
  };

  [[nodiscard]] bool is_content_of(const std::filesystem::path& path) const;

  std::filesystem::path model_;
  std::vector<Piece> pieces_;
  std::uint64_t size_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace onnxsat::frontend::proto
