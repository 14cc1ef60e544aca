#pragma once

#include <string>
#include <string_view>

namespace onnxsat::io {

// An empty folder for files that a library insists on writing. It is removed with its files at the
// end, or on a signal, as an AtomicFile is. Throws Error.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] std::string file(std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace onnxsat::io
