#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace onnxsat::io {

// A whole text file as UTF-8, without a byte-order mark. Throws Error.
std::string read_text(const std::string& path);

// Bytes that stay valid as long as `owner` lives.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};
SharedBytes share(std::string bytes);
// A whole file, mapped if it can be, and else read. Throws Error.
SharedBytes map_file(const std::string& path);
// If these bytes are of a mapped file, they leave the process's memory until they are next read.
void release_if_mapped(std::string_view bytes);

// Whether the name ends in that lower-case extension, such as ".onnx", in any case.
bool has_extension(std::string_view path, std::string_view extension);

// A file that appears under its name whole or not at all. While one is open, SIGINT, SIGTERM and
// SIGHUP remove what was written before they do what they did otherwise. Throws Error.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes);
  void commit();
  // Under another name in the same folder.
  void commit_as(std::string path);

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  // Empty for a device or a pipe, which is written in place.
  std::string temporary_;
  int descriptor_ = -1;
};

// Throws the Error that writing there would, so that it can come before the work.
void check_writable(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);

}  // namespace onnxsat::io
