#include "frontend/proto/external_data.h"

#include <fmt/format.h>

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHashDigits = 16;
constexpr std::string_view kSuffix = ".data";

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
  const io::SharedBytes*& file = by_location_[location];
  if (file == nullptr) {
    const std::string real = resolve(location);
    if (!files_.contains(real)) files_[real] = io::map_file(real);
    file = &files_[real];
  }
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

DataWriter::DataWriter(const fs::path& model) : model_(model), file_(model) {}

std::uint64_t DataWriter::append(std::string_view bytes) {
  // A runtime can map a tensor that starts on a page.
  const std::uint64_t alignment = bytes.size() >= (1U << 20) ? 4096 : 64;
  const std::uint64_t offset = (size_ + alignment - 1) / alignment * alignment;
  file_.append(std::string(offset - size_, '\0'));
  file_.append(bytes);
  hash_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash_);
  size_ = offset + bytes.size();
  return offset;
}

std::string DataWriter::location() const {
  return fmt::format("{}.{:0{}x}{}", model_.filename().string(), hash_, kHashDigits, kSuffix);
}

void DataWriter::commit(io::AtomicFile& model) {
  const fs::path path = folder_of(model_) / location();
  std::error_code ignored;
  const bool existed = fs::exists(path, ignored);
  file_.commit_as(path);
  try {
    model.commit();
  } catch (const Error&) {
    if (!existed) fs::remove(path, ignored);
    throw;
  }
}

}  // namespace onnxsat::frontend::proto
