#pragma once

// A target profile, as read from its JSON. docs/targets.md describes each field.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cost/target/formula.h"
#include "cost/target/target.h"
#include "tensor/hard_limits.h"

namespace onnxsat::cost {

// Where a tensor can be: in one layout on one device. Inputs and outputs are in the first place.
using PlaceId = std::uint8_t;
constexpr PlaceId kHost = 0;
constexpr std::size_t kMostPlaces = 16;

// A position in Profile::rates.
using RateId = std::uint32_t;

// Microseconds for each unit of something. These are the numbers that calibration fits.
struct Rate {
  double microseconds = 0;
  // Where it stands in the JSON, as a JSON pointer.
  std::string pointer;
  // If above 0, the JSON holds a speed: this number over the microseconds.
  double speed_scale = 0;
};

struct TimeTerm {
  Formula amount;
  RateId rate = 0;
};
using Time = std::vector<TimeTerm>;

// Names of operators, of their classes, or of fused kernels.
class Names {
 public:
  Names() = default;
  explicit Names(std::vector<std::string> names);
  // True of everything if there are no names.
  [[nodiscard]] bool contains(std::string_view name) const;

 private:
  std::vector<std::string> sorted_;
};

struct Device {
  std::string name;
  RateId launch = 0;
  // The two speeds below, as calibration sees them.
  RateId step = 0, byte = 0;
  double steps_per_microsecond = 1;
  double bytes_per_microsecond = 1;
  // What each thread after the first adds to the speed, and the least microseconds of work for one.
  double thread_gain = 0;
  double thread_grain = 1;
  // A kernel that touches so many bytes finds none of them in the cache. 0 if that is not modelled.
  double cache_bytes = 0;
};

struct Place {
  std::string name;
  std::string layout;
  std::size_t device = 0;
};

struct ConversionRule {
  std::string name;
  PlaceId from = kHost;
  PlaceId to = kHost;
  Time time;
};

struct PlacementRule {
  Names operators;
  Formula when;
  PlaceId runs = kHost;
  PlaceId reads = kHost;
  PlaceId writes = kHost;
  // It applies only if all computed operands were written where it reads them.
  bool follows = false;
  // The runtime then fails on some inputs, so no rewrite may lead to it.
  bool fails = false;
};

struct KernelRule {
  Names operators;
  // Empty for all.
  std::vector<PlaceId> places;
  Formula when;
  // If absent, the device's roofline times `slowdown`.
  std::optional<Time> time;
  double slowdown = 1;
  double launches = 1;
  // Its result is its first operand's memory.
  bool view = false;
  bool serial = false;
};

// "Relu|Clip(c:Conv(x, ...))". Each part has a slot, which its name shares with its other uses.
struct Pattern {
  std::size_t slot = 0;
  // Absent for a variable.
  std::optional<Names> operators;
  std::vector<Pattern> operands;
  bool more_operands = false;
};

struct Fusion {
  Pattern pattern;
  std::size_t slots = 0;
  Formula when;
  // What later patterns see.
  std::string name;
  std::vector<std::size_t> operands;
  // The slot of the operator whose shapes and attributes decide the kernel's place and time.
  std::optional<std::size_t> main;
  // The name under which those are looked up, if it is not the main operator's.
  std::string kernel;
  std::vector<PlaceId> places;
  // Slots that must have been written where the kernel runs.
  std::vector<std::size_t> native;
  // Slots of operators whose results may have other readers.
  std::vector<std::size_t> shared;
  // The operands of Add and Mul must stand as in the pattern.
  bool ordered = false;
  // The runtime does it even where it is slower.
  bool forced = false;
  Time time;
};

struct Profile {
  std::string name;
  std::string runtime;
  // What calibrated it, unless that was the linked runtime.
  std::string runner;
  std::string text;
  bool folds_constants = true;
  // The fraction by which a kernel that the input does not have must win.
  double doubt = 0;
  // The same for all but the arithmetic of a kernel in the middle of a detour: one that reads and
  // writes no value that the input has.
  double detour_doubt = 0;
  // The built-in groups of rules that do not pay here.
  std::vector<std::string> skip_groups;
  // The built-in groups and rules whose forms suit one runtime's float32 kernels, and no others.
  std::vector<std::string> spellings;
  bool skips_spellings = false;
  std::vector<tensor::MissingKernel> missing_kernels;
  tensor::HardLimits limits;
  std::map<std::string, double> thresholds;

  RateId run_overhead = 0;
  std::vector<Rate> rates;
  std::vector<Device> devices;
  std::vector<Place> places;
  std::vector<ConversionRule> conversions;
  // By source and destination: the conversions on the shortest way, in order.
  std::vector<std::vector<std::vector<std::size_t>>> routes;
  std::vector<PlacementRule> placement;
  std::vector<KernelRule> kernels;
  std::vector<Fusion> fusions;

  [[nodiscard]] const Device& device_of(PlaceId place) const {
    return devices[places[place].device];
  }
  [[nodiscard]] double launch(PlaceId place) const {
    return rates[device_of(place).launch].microseconds;
  }
};

// In a kernel's formulas, its first operands are a, b, c, d and e, and its result is y.
constexpr std::size_t kNamedOperands = 5;

// Throws Error. `file` is for messages.
Profile parse_profile(std::string_view text, const std::string& file);
std::optional<std::string_view> builtin_profile_text(std::string_view name);
// The JSON that a profile's absent keys are taken from.
std::string_view profile_defaults_text();

}  // namespace onnxsat::cost
