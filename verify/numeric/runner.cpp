#include "verify/numeric/runner.h"

#include <ctime>

#include "io/error.h"
#include "verify/numeric/seeds.h"

namespace onnxsat::verify {

double patience(const tensor::Model& model, const runtime::NamedTensors& inputs, bool are_given) {
  double seconds = 5;
  for (const tensor::Value& value : model.graph.values) {
    if (value.data) seconds += static_cast<double>(value.data->bytes().size()) / 5e6;
  }
  for (const auto& [name, data] : inputs) seconds += static_cast<double>(data.count()) / 5e4;
  return are_given ? 4 * seconds : seconds;
}

Runner::Runner(tensor::Model model, const runtime::Supervisor& supervisor)
    : model_(std::move(model)),
      supervisor_(supervisor),
      is_random_(draws_random_numbers(model_.graph)),
      session_(std::in_place, model_, kAsItStands) {}

Results Runner::run(const runtime::NamedTensors& inputs, double most_seconds) {
  if (is_random_ && has_run_) session_.emplace(model_, kAsItStands);
  return run_on(inputs, most_seconds);
}

Results Runner::run_on(const runtime::NamedTensors& inputs, double most_seconds) {
  if (!session_) throw Error("", "the model no longer loads");
  has_run_ = true;
  const std::clock_t start = std::clock();
  supervisor_.allow(most_seconds);
  try {
    Results results = session_->run_flattened(inputs);
    supervisor_.allow(0);
    seconds_ = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return results;
  } catch (const Error&) {
    supervisor_.allow(0);
    throw;
  }
}

}  // namespace onnxsat::verify
