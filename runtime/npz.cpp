// An .npz is a zip archive of .npy files.

#include "runtime/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <array>
#include <deque>
#include <memory>

#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"
#include "runtime/npy.h"

namespace onnxsat::runtime {
namespace {

using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

ZipSource source_of(std::string_view bytes) {
  ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                   zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

// Null if the source holds no sound archive.
ZipArchive open_archive(const ZipSource& source, int flags) {
  ZipArchive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  // An archive frees its source.
  if (archive) zip_source_keep(source.get());
  return archive;
}

ZipArchive open_for_reading(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) throw Error(name, "it is empty");
  if (bytes.starts_with("version https://git-lfs"))
    throw Error(name, "it is a Git LFS pointer, not an .npz archive");
  if (!bytes.starts_with("PK")) throw Error(name, "it is not an .npz archive");
  ZipArchive archive = open_archive(source_of(bytes), ZIP_RDONLY);
  if (!archive) throw Error(name, "it is truncated or damaged");
  return archive;
}

// The result grows with what really comes out, whatever size the archive claims.
std::string unpack_member(zip_t* archive, std::uint64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!file) throw Error("", fmt::format("it cannot be unpacked ({})", zip_strerror(archive)));
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (const auto count = zip_fread(file.get(), buffer.data(), buffer.size())) {
    if (count < 0)
      throw Error("", fmt::format("it is damaged ({})", zip_file_strerror(file.get())));
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

// The content must outlive the archive.
bool add_member(zip_t* archive, const std::string& name, std::string_view content) {
  // A fixed date, so that the same arrays give the same file.
  constexpr std::uint16_t kFirstDayOf1980 = 0x21;
  const ZipSource source = source_of(content);
  const auto index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_ENC_UTF_8);
  if (index < 0) return false;
  zip_source_keep(source.get());
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDayOf1980, 0) == 0;
}

std::string bytes_in(const ZipSource& source) {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  if (zip_source_open(source.get()) != 0) throw std::bad_alloc();
  for (std::int64_t count = 0;
       (count = zip_source_read(source.get(), buffer.data(), buffer.size())) > 0;) {
    bytes.append(buffer.data(), count);
  }
  zip_source_close(source.get());
  return bytes;
}

template <typename Step>
auto at_place(const std::string& place, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw Error(place, error.cause());
  }
}

}  // namespace

NamedTensors parse_npz(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with(kNpyMagic))
    return {{"arr_0", at_place(name, [&] { return parse_npy(std::string(bytes)); })}};
  const ZipArchive archive = open_for_reading(bytes, name);
  NamedTensors tensors;
  std::uint64_t unclaimed = bytes.size();
  for (std::int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member{};
    // Members that overlap could unpack to far more than the file holds.
    if (zip_stat_index(archive.get(), i, 0, &member) != 0 || member.comp_size > unclaimed)
      throw Error(name, "its directory is damaged");
    unclaimed -= member.comp_size;
    std::string key = member.name;
    if (key.ends_with(".npy")) key.resize(key.size() - 4);
    tensors[key] = at_place(fmt::format("{}: array '{}'", name, io::printable(key)),
                            [&] { return parse_npy(unpack_member(archive.get(), i)); });
  }
  return tensors;
}

NamedTensors read_npz(const std::string& path) { return parse_npz(io::map_file(path).bytes, path); }

std::string to_npz(const NamedTensors& tensors, const std::string& name) {
  std::deque<std::string> contents;
  const ZipSource target = source_of({});
  ZipArchive archive = open_archive(target, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  bool is_whole = true;
  for (const auto& [key, data] : tensors) {
    contents.push_back(at_place(name, [&] { return to_npy(data); }));
    is_whole = is_whole && add_member(archive.get(), key + ".npy", contents.back());
  }
  if (!is_whole || zip_close(archive.get()) != 0)
    throw Error(name, fmt::format("cannot write it: {}", zip_strerror(archive.get())));
  std::ignore = archive.release();
  return bytes_in(target);
}

void write_npz(const NamedTensors& tensors, const std::string& path) {
  io::write_file(path, to_npz(tensors, path));
}

}  // namespace onnxsat::runtime
