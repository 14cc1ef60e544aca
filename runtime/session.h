#pragma once

// Runs models, in ONNX's spelling, in ONNX Runtime on the CPU. Everything here throws Error, with
// the runtime's own cause.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::runtime {

using NamedTensors = std::map<std::string, tensor::Tensor>;

// How much the runtime may rewrite the graph itself.
enum class Optimization : std::uint8_t { none, basic, extended, all };

struct SessionOptions {
  Optimization optimization = Optimization::all;
  int threads = 1;
  // For a session that runs only a few times: it packs no weights and keeps no memory between runs.
  bool frugal = false;
  // If above 0, a run that takes longer is stopped after its current node, and throws.
  double timeout_seconds = 0;
};

class Session {
 public:
  // It shares the model's large constants, and need not be outlived by the model.
  explicit Session(const tensor::Model& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // The outputs in the graph's order; all must be tensors. An input with a default may be left out.
  std::vector<tensor::Tensor> run(const NamedTensors& inputs);
  // The same for outputs of any kind, each as the tensors that it holds: one for a tensor, any
  // number for a sequence, a map or an optional.
  std::vector<std::vector<tensor::Tensor>> run_flattened(const NamedTensors& inputs);
  // The mean seconds of so many runs: the thread's CPU time on one thread, else wall time.
  double time(const NamedTensors& inputs, int repeats);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The graph that the runtime will really run, after its own rewrites.
tensor::Model executed_model(const tensor::Model& model, const SessionOptions& options = {});

struct NodeTime {
  // As in executed_model(). The runtime invents a name for a node that has none.
  std::string name;
  std::string type;
  // The median over the runs.
  double microseconds = 0;
  std::vector<tensor::TensorType> inputs;
  std::vector<tensor::TensorType> outputs;
};
// What the runtime's profiler saw, in order of execution, leaving out two runs to warm up.
std::vector<NodeTime> profile(const tensor::Model& model, const NamedTensors& inputs, int runs,
                              const SessionOptions& options = {});

// "1.24.2".
std::string runtime_version();

}  // namespace onnxsat::runtime
