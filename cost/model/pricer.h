#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "cost/model/kernel.h"

namespace onnxsat::cost {

struct Placement {
  PlaceId runs = kHost;
  PlaceId reads = kHost;
  PlaceId writes = kHost;
  bool follows = false;
  bool fails = false;
};

struct Price {
  // A multiple of a small power of two, so that a sum does not depend on its order.
  double time = 0;
  // The part of the time that is linear in the profile's rates, on one thread.
  Usage usage;
  // The part of the time that arithmetic and reading the weights account for, at the peak rates.
  double arithmetic = 0;
  bool view = false;
};

// The name of the overhead of computing dynamic sizes.
constexpr std::string_view kSizeNodes = "(dynamic sizes)";

// A cost that is paid once for all the kernels that name its key.
struct Overhead {
  std::string key;
  std::string name;
  double time = 0;
};

// What single kernels and conversions cost. Both the true cost and the search ask here.
class Pricer {
 public:
  explicit Pricer(const Workload& workload);

  // The runtime takes the first that applies; only the last does not depend on the inputs' places.
  [[nodiscard]] std::vector<Placement> placements(const Site& site) const;
  // Without its overhead.
  Price price(const Kernel& kernel, const Placement& placement);
  [[nodiscard]] std::optional<Overhead> overhead(const Kernel& kernel, PlaceId place) const;
  [[nodiscard]] Price price(const ConversionRule& conversion, std::uint32_t value) const;

 private:
  [[nodiscard]] std::vector<Subject> subjects_of(const Site& site) const;
  [[nodiscard]] std::string signature(const Site& site, PlaceId place) const;
  [[nodiscard]] Facts kernel_facts(const Site& site) const;
  [[nodiscard]] Price model(const Site& site, PlaceId place) const;
  [[nodiscard]] double bodies_time(const Site& site) const;
  [[nodiscard]] double time_of(const Usage& usage) const;
  [[nodiscard]] double on_threads(double time, PlaceId place) const;
  [[nodiscard]] bool is_part_of_split(const Site& site) const;

  const Workload* workload_;
  const Profile* profile_;
  std::unordered_map<std::string, Price> known_;
  // By value and axis: how many elements its Slices take in all.
  std::map<std::pair<std::uint32_t, std::int64_t>, double> sliced_;
};

}  // namespace onnxsat::cost
