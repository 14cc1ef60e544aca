#include "frontend/proto/external_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "io/error.h"
#include "io/file_guard.h"
#include "io/hash.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_location(const std::string& location, std::string_view cause) {
  throw Error("", fmt::format("its data file '{}' {}", io::printable(location), cause));
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

fs::path DataReader::resolve(const std::string& location) const {
  if (location.empty() || location.contains('\0')) refuse_location(location, "has no valid name");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") {
    refuse_location(location, "lies outside the model's folder");
  }
  std::error_code failure;
  fs::path real = fs::canonical(folder_of(model_) / relative, failure);
  if (failure) refuse_location(location, "cannot be read: " + failure.message());
  // In a Hugging Face cache, the model and its data are both links into one other folder.
  if (!is_within(real, fs::canonical(folder_of(model_), failure)) &&
      real.parent_path() != fs::canonical(model_, failure).parent_path()) {
    refuse_location(location, "is a link that leads outside the model's folder");
  }
  if (!fs::is_regular_file(real, failure)) refuse_location(location, "is not a regular file");
  return real;
}

io::SharedBytes DataReader::read(const std::string& location, std::uint64_t offset,
                                 std::optional<std::uint64_t> length) {
  std::string& real = real_paths_[location];
  if (real.empty()) real = resolve(location);
  if (!files_.contains(real)) files_[real] = io::map_file(real);
  const io::SharedBytes* file = &files_[real];
  const std::size_t size = file->bytes.size();
  if (size < 1024 && file->bytes.starts_with("version https://git-lfs")) {
    refuse_location(location, "is a Git LFS pointer; fetch the data with 'git lfs pull'");
  }
  if (offset > size || length.value_or(0) > size - offset) {
    refuse_location(
        location, fmt::format("is too short: it has {} bytes, but {} are needed at offset {}", size,
                              length.value_or(0), offset));
  }
  return {file->bytes.substr(offset, length.value_or(size)), file->owner};
}

std::vector<std::string> DataReader::real_paths() const {
  return std::views::values(real_paths_) | std::ranges::to<std::vector>();
}

std::uint64_t DataWriter::append(std::string_view bytes) {
  // A runtime can map a tensor that starts on a page.
  const std::uint64_t alignment = bytes.size() >= (1U << 20) ? 4096 : 64;
  const std::uint64_t offset = (size_ + alignment - 1) / alignment * alignment;
  pieces_.push_back({offset, bytes});
  hash_ = io::stable_hash(bytes, hash_);
  size_ = offset + bytes.size();
  return offset;
}

bool DataWriter::is_content_of(const fs::path& path) const {
  std::error_code ignored;
  if (!fs::is_regular_file(fs::symlink_status(path, ignored))) return false;
  const io::FileGuard no_input_of_the_run;
  const io::SharedBytes file = io::map_file(path);
  return file.bytes.size() == size_ && std::ranges::all_of(pieces_, [&](const Piece& piece) {
           return file.bytes.substr(piece.offset, piece.bytes.size()) == piece.bytes;
         });
}

fs::path DataWriter::choose_path() const {
  // A file that was edited keeps the name of its old content.
  for (std::uint64_t hash = hash_;; ++hash) {
    fs::path path = fmt::format("{}.{:016x}.data", model_.native(), hash);
    std::error_code ignored;
    if (!fs::exists(fs::symlink_status(path, ignored)) || is_content_of(path)) return path;
  }
}

void DataWriter::write(const fs::path& path) const {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return;
  // It gets the model's permissions.
  io::AtomicFile file(model_);
  std::uint64_t end = 0;
  for (const Piece& piece : pieces_) {
    file.append(std::string(piece.offset - end, '\0'));
    file.append(piece.bytes);
    end = piece.offset + piece.bytes.size();
  }
  file.commit_as(path);
}

}  // namespace onnxsat::frontend::proto
