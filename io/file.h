#pragma once

#include <string>
#include <string_view>

namespace onnxsat::io {

// A whole text file as UTF-8, without a byte-order mark. Throws Error.
std::string read_text(const std::string& path);

// A file that appears under its name whole or not at all. Throws Error.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace onnxsat::io
