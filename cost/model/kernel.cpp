#include "cost/model/kernel.h"

#include <algorithm>
#include <cmath>

#include "tensor/operator.h"

namespace onnxsat::cost {

bool Kernel::computes(std::uint32_t value) const {
  return std::ranges::contains(ways, value, &WayId::value);
}

Kernel kernel_of(WayId way, const Workload& workload) {
  const Way& source = workload.way(way);
  const tensor::Op& op = *source.op;
  const bool is_runtimes = op.definition != nullptr && op.definition->in_class("Runtime");
  const std::string domain = is_runtimes ? "com.microsoft" : op.domain;
  const std::string name = domain.empty() ? op.type : domain + "." + op.type;
  return {.name = name,
          .operands = source.operands,
          .ways = {way},
          .site = {.name = name, .op = &op, .operands = source.operands, .way = way}};
}

std::vector<std::uint32_t> inputs_of(const Kernel& kernel, const Workload& workload) {
  std::vector<std::uint32_t> inputs;
  for (const WayId way : kernel.ways) {
    for (const std::uint32_t operand : workload.way(way).operands) {
      if (operand != kNoValue && !kernel.computes(operand)) inputs.push_back(operand);
    }
  }
  std::ranges::sort(inputs);
  inputs.erase(std::ranges::unique(inputs).begin(), inputs.end());
  return inputs;
}

Facts model_facts(const Workload& workload) {
  return {.opset = static_cast<double>(workload.context().opset),
          .threads = static_cast<double>(workload.context().threads),
          .model_bytes = workload.weight_bytes()};
}

void add_usage(const Time& time, const Scope& scope, Usage& usage) {
  constexpr double kLargestAmount = 1e30;
  for (const TimeTerm& term : time) {
    // Whatever is undefined, such as a division by an empty tensor's size, is no work.
    const double amount = term.amount(scope);
    if (amount > 0 && std::isfinite(amount)) {
      usage.emplace_back(term.rate, std::min(amount, kLargestAmount));
    }
  }
}

}  // namespace onnxsat::cost
