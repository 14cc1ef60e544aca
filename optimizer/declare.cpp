#include "optimizer/declare.h"

#include "frontend/model_file.h"
#include "frontend/value_info.h"
#include "runtime/isolation.h"
#include "verify/numeric/assumed_sizes.h"

namespace onnxsat::optimizer {

Inspection declare_and_inspect(const Job& job, Candidate& candidate) {
  const auto shield = [&](const std::function<std::string()>& work) -> std::optional<std::string> {
    if (!job.options.may_fork) return work();
    auto run = runtime::run_isolated([&](std::atomic<int>& /*progress*/) { return work(); });
    return run.crash.empty() ? std::optional(std::move(run.answer)) : std::nullopt;
  };
  const tensor::Terms assumed =
      verify::read_assumptions(candidate.model.graph, job.options.assumptions);
  std::optional<tensor::Model> declared =
      frontend::with_value_info(candidate.model, assumed, shield);
  const std::int64_t bytes = declared ? frontend::file_size(*declared) : 0;
  if (declared && (bytes <= job.size_limit || candidate.figures.bytes > job.size_limit)) {
    Inspection inspection = inspect(job, *declared);
    if (!inspection.failed()) {
      candidate.model = std::move(*declared);
      candidate.figures.bytes = bytes;
      return inspection;
    }
  }
  return inspect(job, candidate.model);
}

}  // namespace onnxsat::optimizer
