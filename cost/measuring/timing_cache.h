#pragma once

#include <map>
#include <optional>
#include <string>

namespace onnxsat::cost {

// Measured times on disk, a line of JSON each. A line is appended by one write, so processes can
// share the file, and a line that a kill cut short is skipped.
class TimingCache {
 public:
  // `setting` names all that the times depend on; each setting has its own file in `folder`.
  // Throws Error if that cannot be opened.
  TimingCache(const std::string& folder, const std::string& setting);
  TimingCache(const TimingCache&) = delete;
  TimingCache& operator=(const TimingCache&) = delete;
  ~TimingCache();

  [[nodiscard]] std::optional<double> find(const std::string& kernel) const;
  void store(const std::string& kernel, double microseconds);
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  int descriptor_ = -1;
  std::map<std::string, double> times_;
};

// $ONNXSAT_CACHE, or onnxsat in the user's cache folder. Throws Error if there is none.
std::string default_cache_folder();

}  // namespace onnxsat::cost
