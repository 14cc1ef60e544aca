// Calibration has two steps. It asks the runtime for the graph that it makes of some probes, which
// settles the profile's named facts. Then it times the benchmarks; each time is linear in the
// profile's rates, conversions and launches included, so all rates are fitted at once.

#include "cost/measuring/calibrate.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cost/measuring/benchmarks.h"
#include "cost/measuring/fit.h"
#include "cost/model/schedule.h"
#include "frontend/normalize.h"
#include "frontend/schema.h"
#include "io/error.h"

namespace onnxsat::cost {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kPasses = 6;
constexpr int kSamples = 5;
// The built-in profile also allows for machines whose arithmetic is faster beside their memory.
constexpr double kCalibratedDetourDoubt = 0.4;
constexpr double kSampleSeconds = 1e-3;
// From here on, the probes' spelling is valid.
constexpr int kOldestProbedOpset = 13;
constexpr std::string_view kBlockedDomain = "com.microsoft.nchwc";

// How many channels the runtime pads one filter to.
std::int64_t probe_block() {
  const tensor::Model model = runtime::executed_model(
      build_trial({"float[1,32,8,8] x, float[1,32,1,1] w", "y = Conv(x, w)"}).model);
  for (const tensor::Node& node : model.graph.nodes) {
    if (node.op.domain != kBlockedDomain || node.op.type != "Conv") continue;
    if (const auto& filters = model.graph[node.inputs[1]].data) return filters->sizes()[0];
  }
  return 1;
}

// Whether nodes that make b from a Conv's activated result, a, stay in the blocked layout.
bool stays_blocked(std::string_view nodes, int opset) {
  const Trial trial =
      build_trial({"float[1,32,8,8] x, float[32,32,1,1] w, float[32] wb",
                   fmt::format("c = Conv(x, w) a = Relu(c) {} y = Conv(b, w)", nodes), opset});
  const auto leaves = [](const tensor::Node& node) { return node.op.type == "ReorderOutput"; };
  return std::ranges::count_if(runtime::executed_model(trial.model).graph.nodes, leaves) == 1;
}

int last_blocked_opset(std::string_view nodes) {
  int opset = kOldestProbedOpset;
  try {
    while (opset < frontend::newest_opset() && stays_blocked(nodes, opset + 1)) ++opset;
  } catch (const Error&) {
    // The runtime knows no later opset, so there is no limit to record.
    return frontend::newest_opset();
  }
  return opset;
}

void probe_runtime(Json& facts) {
  const std::int64_t block = probe_block();
  facts["block"] = block;
  if (block == 1) return;
  facts["keeps_activations"] =
      stays_blocked("s = Sigmoid(a) b = Mul(a, s)", kOldestProbedOpset) ? 1 : 0;
  facts["last_conv_opset"] = last_blocked_opset("b = Tanh(a)");
  facts["last_normalization_opset"] =
      last_blocked_opset("b = BatchNormalization(a, wb, wb, wb, wb)");
  facts["last_average_opset"] = last_blocked_opset("b = AveragePool<kernel_shape=[2,2]>(a)");
  facts["last_resize_opset"] = last_blocked_opset(
      "s = Constant<value=float[4]{1,1,2,2}>() b = Resize<mode=\"linear\">(a, , s)");
}

Usage usage_of(const Trial& trial, const Context& context) {
  const tensor::Graph graph = frontend::normalize(trial.model);
  const SingleWays single = single_ways(graph, true);
  const Workload workload(single.alternatives, context);
  Usage usage = {{context.profile->run_overhead, 1}};
  for (const Step& step : schedule(workload, single.results).steps) {
    usage.append_range(step.price.usage);
  }
  return usage;
}

// By the thread's CPU time, which other processes disturb only through the caches.
double median_microseconds(const Trial& trial) {
  runtime::Session session(trial.model);
  session.time(trial.inputs, 1);
  const double first = std::max(session.time(trial.inputs, 1), 1e-6);
  const int repeats = static_cast<int>(kSampleSeconds / first) + 1;
  std::array<double, kSamples> samples{};
  for (double& sample : samples) sample = session.time(trial.inputs, repeats);
  std::ranges::sort(samples);
  return std::max(samples[kSamples / 2] * 1e6, 1e-3);
}

// Kernels are compared by their best pass, since a disturbance lasts longer than one benchmark. All
// are then slowed by as much as a usual pass is, for that is the machine that a model will meet.
std::vector<Observation> observe(const std::vector<Benchmark>& list,
                                 const std::shared_ptr<const Profile>& profile,
                                 const CalibrationOptions& options) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(options.seconds);
  std::vector<Observation> observations;
  std::vector<double> times;
  for (std::size_t done = 0; done < kPasses * list.size(); ++done) {
    if (done >= list.size() && std::chrono::steady_clock::now() > deadline) break;
    if (options.progress) options.progress(done, kPasses * list.size());
    const Benchmark& benchmark = list[done % list.size()];
    const Trial trial = build_trial(benchmark);
    if (done < list.size()) {
      observations.push_back({usage_of(trial, {profile, benchmark.opset}), INFINITY});
    }
    double& least = observations[done % list.size()].microseconds;
    least = std::min(least, times.emplace_back(median_microseconds(trial)));
  }
  for (std::size_t done = 0; done < times.size(); ++done) {
    times[done] /= observations[done % list.size()].microseconds;
  }
  std::ranges::sort(times);
  for (Observation& observation : observations) observation.microseconds *= times[times.size() / 2];
  return observations;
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

std::shared_ptr<const Profile> for_trying_out(const Profile& profile, double layout_time) {
  Json json = Json::parse(profile.text);
  json["doubt"] = 0;
  json["detour_doubt"] = 0;
  if (profile.name == "ort-cpu" && json.contains("let")) probe_runtime(json["let"]);
  Profile bold = parse_profile(json.dump(), profile.name);
  const auto is_layout = [&](PlaceId place) { return !bold.places[place].layout.empty(); };
  for (const KernelRule& rule : bold.kernels) {
    if (!rule.time || rule.places.empty() || !std::ranges::all_of(rule.places, is_layout)) continue;
    for (const auto& term : *rule.time) bold.rates[term.rate].microseconds *= layout_time;
  }
  return std::make_shared<const Profile>(std::move(bold));
}

Calibration calibrate(const CalibrationOptions& options) {
  Json json = Json::parse(load_profile("ort-cpu")->text);
  json["name"] = "ort-cpu, calibrated";
  json["detour_doubt"] = kCalibratedDetourDoubt;
  // Fitted rates can tell whether these pay on this processor.
  json["skip_groups"] = Json::array();
  json["source"] = fmt::format("Fitted by onnxsat calibrate to ONNX Runtime {} on {}.",
                               runtime::runtime_version(), processor_name());
  probe_runtime(json["let"]);
  const auto profile = std::make_shared<const Profile>(parse_profile(json.dump(), "ort-cpu"));

  const std::vector<Benchmark> list = benchmarks();
  const std::vector<Observation> observations = observe(list, profile, options);
  std::vector<double> prior;
  for (const Rate& rate : profile->rates) prior.push_back(rate.microseconds);
  const std::vector<double> rates = fit_rates(observations, prior);
  for (std::size_t rate = 0; rate < rates.size(); ++rate) {
    if (profile->rates[rate].speed_scale > 0) continue;
    json[Json::json_pointer(profile->rates[rate].pointer)] = rates[rate];
  }

  Calibration calibration{.profile = profile_text(json)};
  std::vector<double> errors;
  for (std::size_t index = 0; index < list.size(); ++index) {
    const auto& [usage, measured] = observations[index];
    const double modelled = predict(usage, rates);
    calibration.results.push_back(
        {list[index].inputs + ": " + list[index].nodes, measured, modelled});
    errors.push_back(std::abs(modelled / measured - 1));
  }
  std::ranges::sort(errors);
  calibration.median_error = errors[errors.size() / 2];
  return calibration;
}

}  // namespace onnxsat::cost
