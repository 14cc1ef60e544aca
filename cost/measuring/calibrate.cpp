// A benchmark's time is linear in the profile's rates, conversions and launches included, so all
// rates are fitted at once. A roofline is linear only on one side of its ridge, so the fit repeats.

#include "cost/measuring/calibrate.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cost/measuring/benchmarks.h"
#include "cost/measuring/fit.h"
#include "cost/measuring/layout_probes.h"
#include "cost/model/schedule.h"
#include "frontend/normalize.h"
#include "io/error.h"
#include "runtime/timing.h"

namespace onnxsat::cost {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kPasses = 6;
constexpr int kSamples = 5;
constexpr int kFits = 3;
// A device's speeds also price what no benchmark shows, so a few stray kernels must not move them.
constexpr std::ptrdiff_t kLeastUsesOfASpeed = 20;
constexpr std::string_view kCalibrated = ", calibrated";

// Whether there were any.
bool take_layout_rules(Json& profile, runtime::Runner& runner) {
  if (!profile.contains("let")) return false;
  const auto rules = probe_layouts(runner);
  for (const auto& [name, value] : rules) {
    if (profile["let"].contains(name)) profile["let"][name] = value;
  }
  return !rules.empty();
}

struct Timing {
  Benchmark benchmark;
  double microseconds = INFINITY;
};

Usage usage_of(const Benchmark& benchmark, const std::shared_ptr<const Profile>& profile) {
  const tensor::Graph graph = frontend::normalize(build_trial(benchmark).model);
  const SingleWays single = single_ways(graph, true);
  const Context context{profile, benchmark.opset};
  const Workload workload(single.alternatives, context);
  Usage usage = {{profile->run_overhead, 1}};
  for (const Step& step : schedule(workload, single.results).steps) {
    usage.append_range(step.price.usage);
  }
  return usage;
}

double microseconds_of(const Benchmark& benchmark, runtime::Runner& runner) {
  const Trial trial = build_trial(benchmark);
  return 1e6 * runtime::median_seconds(*runner.load(trial.model, trial.inputs, 1), kSamples);
}

// Kernels are compared by their best pass, since a disturbance lasts longer than one benchmark. All
// are then slowed by as much as a usual pass is, for that is the machine that a model will meet.
std::vector<Timing> time_benchmarks(runtime::Runner& runner, const CalibrationOptions& options,
                                    std::vector<std::string>& refusals) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(options.seconds);
  const std::vector<Benchmark> all = benchmarks();
  std::vector<Timing> timings;
  std::vector<double> times;
  const auto report = [&] {
    if (options.progress) options.progress(times.size(), kPasses * all.size());
  };
  for (const Benchmark& benchmark : all) {
    report();
    try {
      timings.push_back({benchmark, times.emplace_back(microseconds_of(benchmark, runner))});
    } catch (const runtime::RunnerFailure&) {
      throw;
    } catch (const Error& refusal) {
      refusals.emplace_back(refusal.what());
    }
  }
  if (timings.size() < all.size() / 4) {
    throw Error("", fmt::format("only {} of {} benchmarks ran; of the first that did not, {}",
                                timings.size(), all.size(), refusals.front()));
  }
  while (times.size() < kPasses * timings.size() && std::chrono::steady_clock::now() < deadline) {
    report();
    Timing& timing = timings[times.size() % timings.size()];
    timing.microseconds = std::min(timing.microseconds,
                                   times.emplace_back(microseconds_of(timing.benchmark, runner)));
  }
  for (std::size_t done = 0; done < times.size(); ++done) {
    times[done] /= timings[done % timings.size()].microseconds;
  }
  std::ranges::sort(times);
  for (Timing& timing : timings) timing.microseconds *= times[times.size() / 2];
  return timings;
}

struct Fit {
  double median_error = 0;
  bool moved_a_ridge = false;
};

Fit fit_profile(Json& json, const std::vector<Timing>& timings) {
  const auto profile = std::make_shared<const Profile>(parse_profile(json.dump(), "calibration"));
  std::vector<Observation> observations;
  for (const Timing& timing : timings)
    observations.push_back({usage_of(timing.benchmark, profile), timing.microseconds});
  std::vector<double> prior;
  for (const Rate& rate : profile->rates) prior.push_back(rate.microseconds);
  const std::vector<double> rates = fit_rates(observations, prior);
  Fit fit;
  for (const auto& [id, rate] : std::views::enumerate(profile->rates)) {
    const auto uses_it = [&](const Observation& observation) {
      return std::ranges::contains(std::views::keys(observation.usage), id);
    };
    if (rate.speed_scale == 0) {
      json[Json::json_pointer(rate.pointer)] = rates[id];
    } else if (std::ranges::count_if(observations, uses_it) >= kLeastUsesOfASpeed) {
      json[Json::json_pointer(rate.pointer)] = rate.speed_scale / rates[id];
      fit.moved_a_ridge = true;
    }
  }
  std::vector<double> errors;
  for (const auto& [usage, measured] : observations)
    errors.push_back(std::abs(predict(usage, rates) / measured - 1));
  std::ranges::sort(errors);
  fit.median_error = errors[errors.size() / 2];
  return fit;
}

std::string one_line(const Json& json) {
  if (json.is_number_float()) return fmt::format("{:.3g}", json.get<double>());
  if (!json.is_structured()) return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string text;
  for (const auto& [key, item] : json.items()) {
    if (!text.empty()) text += ", ";
    text += (json.is_object() ? Json(key).dump() + ": " : "") + one_line(item);
  }
  return json.is_object() ? "{" + text + "}" : "[" + text + "]";
}

// One rule a line.
std::string profile_text(const Json& profile) {
  std::string text;
  for (const auto& [key, section] : profile.items()) {
    text += fmt::format("{}\n  {}: ", text.empty() ? "{" : ",", Json(key).dump());
    if (!section.is_structured() || section.empty()) {
      text += one_line(section);
      continue;
    }
    std::string_view separator = section.is_object() ? "{" : "[";
    for (const auto& [name, item] : section.items()) {
      text += fmt::format("{}\n    {}{}", std::exchange(separator, ","),
                          section.is_object() ? Json(name).dump() + ": " : "", one_line(item));
    }
    text += section.is_object() ? "\n  }" : "\n  ]";
  }
  return text + "\n}\n";
}

}  // namespace

std::string processor_name() {
  std::string name = "unknown processor";
  std::string vectors;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::string value = line.substr(std::min(line.find(':') + 2, line.size()));
    if (line.starts_with("model name") || line.starts_with("CPU part")) name = value;
    if (!line.starts_with("flags") && !line.starts_with("Features")) continue;
    for (const char* feature : {"asimd", "sve", "avx", "avx2", "avx512f"}) {
      if ((" " + value + " ").contains(fmt::format(" {} ", feature))) vectors = feature;
    }
  }
  return vectors.empty() ? name : fmt::format("{} ({})", name, vectors);
}

std::shared_ptr<const Profile> for_trying_out(const Profile& profile, runtime::Runner& runner,
                                              double layout_time) {
  Json json = Json::parse(profile.text);
  json["doubt"] = 0;
  json["detour_doubt"] = 0;
  take_layout_rules(json, runner);
  Profile bold = parse_profile(json.dump(), profile.name);
  const auto is_layout = [&](PlaceId place) { return !bold.places[place].layout.empty(); };
  for (const KernelRule& rule : bold.kernels) {
    if (!rule.time || rule.places.empty() || !std::ranges::all_of(rule.places, is_layout)) continue;
    for (const auto& term : *rule.time) bold.rates[term.rate].microseconds *= layout_time;
  }
  return std::make_shared<const Profile>(std::move(bold));
}

Calibration calibrate(const Profile& start, runtime::Runner& runner,
                      const CalibrationOptions& options) {
  const runtime::RunnerIdentity& identity = runner.identity();
  Calibration calibration{.setting = identity.description};
  if (runner.is_linked()) calibration.setting += " on " + processor_name();
  Json json = Json::parse(start.text);
  json["version"] = 2;
  json["name"] =
      start.name.ends_with(kCalibrated) ? start.name : start.name + std::string(kCalibrated);
  json["runtime"] = identity.runtime;
  json.erase("runner");
  if (!runner.is_linked())
    json["runner"] = identity.builtin_name.empty() ? "a command" : identity.builtin_name;
  json["source"] = fmt::format("Fitted by onnxsat calibrate to {}.", calibration.setting);
  // The groups that pay in some releases alone are now left to the cost.
  json["skip_groups"] = take_layout_rules(json, runner) ? Json::array() : Json(start.skip_groups);
  // A rate of 0 could not be fitted.
  json.emplace("run_overhead", 1);

  const std::vector<Timing> timings = time_benchmarks(runner, options, calibration.refusals);
  for (int round = 0; round < kFits; ++round) {
    const Fit fit = fit_profile(json, timings);
    calibration.median_error = fit.median_error;
    if (!fit.moved_a_ridge) break;
  }
  calibration.benchmarks = timings.size();
  calibration.profile = profile_text(json);
  return calibration;
}

}  // namespace onnxsat::cost
