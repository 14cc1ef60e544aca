#include "runtime/runner.h"

namespace onnxsat::runtime {
namespace {

class LinkedModel final : public TimedModel {
 public:
  LinkedModel(const tensor::Model& model, const NamedTensors& inputs, int threads)
      : session_(model, {.threads = threads}), inputs_(inputs) {}

  double time(int runs) override { return session_.time(inputs_, runs); }

 private:
  Session session_;
  const NamedTensors& inputs_;
};

class LinkedRunner final : public Runner {
 public:
  [[nodiscard]] const RunnerIdentity& identity() const override { return identity_; }
  [[nodiscard]] bool is_linked() const override { return true; }
  std::unique_ptr<TimedModel> load(const tensor::Model& model, const NamedTensors& inputs,
                                   int threads) override {
    return std::make_unique<LinkedModel>(model, inputs, threads);
  }
  std::optional<tensor::Model> executed(const tensor::Model& model) override {
    return executed_model(model);
  }

 private:
  RunnerIdentity identity_{"onnxruntime", "cpu", "ONNX Runtime " + runtime_version(),
                           "onnxruntime " + runtime_version()};
};

}  // namespace

std::shared_ptr<Runner> linked_runner() { return std::make_shared<LinkedRunner>(); }

}  // namespace onnxsat::runtime
