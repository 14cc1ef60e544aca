#include "runtime/session.h"

#include <core/session/onnxruntime_cxx_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <thread>

#include "frontend/model_file.h"
#include "io/error.h"
#include "io/file.h"
#include "io/temporary_folder.h"
#include "io/wording.h"
#include "runtime/trace.h"

namespace onnxsat::runtime {
namespace {

using tensor::ElementType;
using tensor::Tensor;

constexpr const char* kPlace = "ONNX Runtime";
constexpr std::int64_t kManyNodes = 1000;

// The runtime's message on one line, without the places in its own source.
std::string plain_cause(std::string message) {
  for (std::size_t end = 0; (end = message.find(" was false. ")) != std::string::npos;) {
    const std::size_t file = message.rfind(" /", end);
    const std::size_t start = file == std::string::npos ? 0 : file + 1;
    message.erase(start, end + 12 - start);
  }
  for (std::size_t end = 0; (end = message.rfind("/onnxruntime/")) != std::string::npos;) {
    const std::size_t start = message.rfind(' ', end) + 1;
    message.erase(start, message.rfind('/', message.find(' ', end)) + 1 - start);
  }
  std::ranges::replace(message, '\n', ' ');
  while (message.ends_with(' ')) message.pop_back();
  return io::printable(message);
}

template <typename Step>
auto translating_errors(const Step& step) {
  try {
    return step();
  } catch (const Ort::Exception& failure) {
    throw Error(kPlace, plain_cause(failure.what()));
  }
}

Ort::Env& environment() {
  // Never destroyed: tensors and sessions may outlive static destructors.
  static Ort::Env* const instance = [] {
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "onnxsat");
    created->DisableTelemetryEvents();
    return created;
  }();
  return *instance;
}

Ort::SessionOptions settings_for(const SessionOptions& options) {
  constexpr std::array kLevels{ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED,
                               ORT_ENABLE_ALL};
  environment();
  Ort::SessionOptions settings;
  settings.SetGraphOptimizationLevel(kLevels.at(static_cast<std::size_t>(options.optimization)));
  settings.SetIntraOpNumThreads(options.threads);
  settings.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  // An idle session's spinning workers would take cores from one that is being timed.
  settings.AddConfigEntry("session.force_spinning_stop", "1");
  if (options.frugal) {
    settings.AddConfigEntry("session.disable_prepacking", "1");
    settings.DisableCpuMemArena();
    settings.DisableMemPattern();
  }
  return settings;
}

// Planning which tensors share memory takes time that is quadratic in the nodes, and is left out
// for parallel execution. A graph on the CPU is still run as one sequence.
void skip_memory_planning(Ort::SessionOptions& settings) {
  settings.SetExecutionMode(ORT_PARALLEL);
  // With one thread, the runtime would go back to its default.
  settings.SetInterOpNumThreads(2);
  settings.AddConfigEntry("session.inter_op.allow_spinning", "0");
}

// Tensors as the runtime's values, which share their data where they can.
class Values {
 public:
  void add(const std::string& name, Tensor data) {
    names.push_back(name);
    const auto element = static_cast<ONNXTensorElementDataType>(data.element());
    const auto sizes = data.sizes();
    if (data.element() == ElementType::string || data.bytes().empty()) {
      auto& value = values.emplace_back(Ort::Value::CreateTensor(
          Ort::AllocatorWithDefaultOptions(), sizes.data(), sizes.size(), element));
      for (std::size_t i = 0;
           element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && i < data.strings().size(); ++i) {
        const std::string& text = data.strings()[i];
        std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(i, text.size()));
      }
      return;
    }
    // Kernels may assume that each element is aligned, which it need not be within a model file.
    const std::size_t width = std::clamp(bits_of(data.element()) / 8, 1, 8);
    if (reinterpret_cast<std::uintptr_t>(data.bytes().data()) % width != 0) {
      data = Tensor::from_bytes(data.element(), sizes, std::string(data.bytes()));
    }
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
    values.push_back(Ort::Value::CreateTensor(memory, const_cast<char*>(data.bytes().data()),
                                              data.bytes().size(), sizes.data(), sizes.size(),
                                              element));
    shared_.push_back(std::move(data));
  }

  [[nodiscard]] bool shares(const char* bytes) const {
    return std::ranges::any_of(shared_,
                               [&](const Tensor& data) { return data.bytes().data() == bytes; });
  }

  std::vector<std::string> names;
  std::vector<Ort::Value> values;

 private:
  std::vector<Tensor> shared_;
};

Values to_values(const NamedTensors& tensors) {
  Values values;
  for (const auto& [name, data] : tensors) values.add(name, data);
  return values;
}

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

// Stops a run that is still going after so many seconds.
std::jthread start_watchdog(Ort::RunOptions& run, double seconds) {
  if (seconds <= 0) return {};
  return std::jthread([&run, seconds](const std::stop_token& done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, std::chrono::duration<double>(seconds),
                                           [] { return false; });
    if (!done.stop_requested()) run.SetTerminate();
  });
}

class LoadedModel {
 public:
  LoadedModel(const tensor::Model& model, const SessionOptions& given, Ort::SessionOptions settings)
      : options(given) {
    const frontend::Skeleton skeleton = frontend::serialize_apart(model);
    for (const auto& weight : skeleton.weights) weights_.add(weight.name, weight.data);
    // The runtime copies external initializers, but only those can be read by its rewrites.
    if (options.optimization == Optimization::none && options.frugal) {
      for (std::size_t i = 0; i < weights_.names.size(); ++i) {
        settings.AddInitializer(weights_.names[i].c_str(), weights_.values[i]);
      }
    } else if (!weights_.names.empty()) {
      settings.AddExternalInitializers(weights_.names, weights_.values);
    }
    if (options.frugal && count_nodes(model.graph) > kManyNodes) skip_memory_planning(settings);
    session = Ort::Session(environment(), skeleton.bytes.data(), skeleton.bytes.size(), settings);
    output_names = session.GetOutputNames();
  }

  std::vector<Ort::Value> run(const Values& inputs) {
    Ort::RunOptions control;
    const std::jthread watchdog = start_watchdog(control, options.timeout_seconds);
    return session.Run(control, pointers_to(inputs.names).data(), inputs.values.data(),
                       inputs.values.size(), pointers_to(output_names).data(), output_names.size());
  }

  // Appends the tensors within a result.
  void flatten(Ort::Value value, const Values& inputs, std::vector<Tensor>& parts) const {
    if (value == nullptr || !value.HasValue()) return;
    if (value.IsTensor()) {
      parts.push_back(to_tensor(std::move(value), inputs));
      return;
    }
    for (std::size_t i = 0; i < value.GetCount(); ++i) {
      flatten(value.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions()), inputs,
              parts);
    }
  }

  SessionOptions options;
  std::vector<std::string> output_names;

 private:
  [[nodiscard]] Tensor to_tensor(Ort::Value value, const Values& inputs) const {
    const auto info = value.GetTensorTypeAndShapeInfo();
    const auto element = static_cast<ElementType>(info.GetElementType());
    if (element == ElementType::string) {
      std::vector<std::string> strings(info.GetElementCount());
      for (std::size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
      return Tensor::from_strings(info.GetShape(), std::move(strings));
    }
    const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()),
                                 value.GetTensorSizeInBytes());
    // A result would keep a whole arena alive, or be only a view of what we lent.
    if (!options.frugal || bytes.empty() || inputs.shares(bytes.data()) ||
        weights_.shares(bytes.data())) {
      return Tensor::from_bytes(element, info.GetShape(), std::string(bytes));
    }
    return {element, info.GetShape(), bytes, std::make_shared<Ort::Value>(std::move(value))};
  }

  Values weights_;

 public:
  // Last, so that it ends before the weights that it reads.
  Ort::Session session{nullptr};
};

double now(int threads) {
  timespec time{};
  clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

struct Session::State {
  LoadedModel model;
};

Session::Session(const tensor::Model& model, const SessionOptions& options)
    : state_(translating_errors([&] {
        return std::make_unique<State>(LoadedModel(model, options, settings_for(options)));
      })) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<std::vector<Tensor>> Session::run_flattened(const NamedTensors& inputs) {
  return translating_errors([&] {
    const Values values = to_values(inputs);
    std::vector<std::vector<Tensor>> results;
    for (Ort::Value& value : state_->model.run(values)) {
      state_->model.flatten(std::move(value), values, results.emplace_back());
    }
    return results;
  });
}

std::vector<Tensor> Session::run(const NamedTensors& inputs) {
  return translating_errors([&] {
    const Values values = to_values(inputs);
    std::vector<Tensor> results;
    for (Ort::Value& value : state_->model.run(values)) {
      if (value == nullptr || !value.HasValue() || !value.IsTensor()) {
        throw Error(kPlace, fmt::format("the output '{}' is not a tensor",
                                        io::printable(state_->model.output_names[results.size()])));
      }
      state_->model.flatten(std::move(value), values, results);
    }
    return results;
  });
}

double Session::time(const NamedTensors& inputs, int repeats) {
  return translating_errors([&] {
    const Values values = to_values(inputs);
    const int threads = state_->model.options.threads;
    const double start = now(threads);
    for (int i = 0; i < repeats; ++i) state_->model.run(values);
    return (now(threads) - start) / std::max(repeats, 1);
  });
}

tensor::Model executed_model(const tensor::Model& model, const SessionOptions& options) {
  const io::TemporaryFolder folder;
  const std::string path = folder.file("executed.onnx");
  translating_errors([&] {
    Ort::SessionOptions settings = settings_for(options);
    settings.SetOptimizedModelFilePath(path.c_str());
    settings.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
    const LoadedModel loaded(model, options, std::move(settings));
  });
  return frontend::read_model(path);
}

std::vector<NodeTime> profile(const tensor::Model& model, const NamedTensors& inputs, int runs,
                              const SessionOptions& options) {
  constexpr int kWarmUps = 2;
  const io::TemporaryFolder folder;
  const std::string path = translating_errors([&] {
    Ort::SessionOptions settings = settings_for(options);
    settings.EnableProfiling(folder.file("profile").c_str());
    LoadedModel loaded(model, options, std::move(settings));
    const Values values = to_values(inputs);
    for (int i = 0; i < kWarmUps + runs; ++i) loaded.run(values);
    return std::string(
        loaded.session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get());
  });
  return parse_trace(io::map_file(path).bytes, kWarmUps);
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace onnxsat::runtime
