#include "cost/model/pricer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cost/model/estimate.h"
#include "cost/model/measured.h"
#include "cost/target/work.h"
#include "frontend/lower.h"
#include "tensor/bodies.h"
#include "tensor/operator.h"

namespace onnxsat::cost {
namespace {

constexpr double kAssumedTrips = 10;
constexpr double kMostTrips = 1e6;
// Shape, Gather and Concat.
constexpr double kNodesForSizes = 3;

double rounded(double time) {
  constexpr double kStepsPerMicrosecond = 1024;
  return std::round(time * kStepsPerMicrosecond) / kStepsPerMicrosecond;
}

bool is_plain_slice(const tensor::Op* op) {
  return op != nullptr && op->is("Slice") && op->term("step") == tensor::Term(1);
}

// Reshape and Expand can say "as before" without knowing it, and Reshape also "the rest".
bool needs_size_nodes(const Site& site, const Workload& workload) {
  const tensor::Op* op = site.op;
  if (op == nullptr || op->definition == nullptr || tensor::sizes_needed(*op).empty()) return false;
  const bool reshapes = op->is("Reshape");
  if (!reshapes && !op->is("Expand")) return true;
  const tensor::Terms& after = op->terms("shape");
  tensor::Shape before = workload[site.operands[0]].type->shape.value_or(tensor::Shape{});
  if (!reshapes && before.size() < after.size())
    before.insert(before.begin(), after.size() - before.size(), 1);
  int unknown = 0;
  for (std::size_t axis = 0; axis < after.size(); ++axis) {
    const bool is_kept = axis < before.size() && before[axis] == after[axis];
    unknown += after[axis].as_integer() || is_kept ? 0 : 1;
  }
  return unknown > (reshapes ? 1 : 0);
}

// The least time in which activations can be moved. A line is fetched before it is written.
double memory_floor(const Device& device, double read, double written) {
  if (device.cache_bytes <= 0) return 0;
  const double missed = std::min((read + written) / device.cache_bytes, 1.0);
  return missed * (read + 2 * written) / device.bytes_per_microsecond;
}

bool is_copying_reshape(const Site& site, const Workload& workload) {
  return site.op != nullptr && site.op->is("Reshape") && !workload.way(site.way).original &&
         frontend::reshape_needs_copy(workload[site.operands[0]].type->shape.value(),
                                      site.op->terms("shape"), workload.context().opset);
}

}  // namespace

Pricer::Pricer(const Workload& workload)
    : workload_(&workload), profile_(workload.context().profile.get()) {
  for (std::uint32_t value = 0; value < workload.size(); ++value) {
    for (const Way& way : workload.alternatives().values[value].ways) {
      if (is_plain_slice(way.op) && workload[value].count < workload[way.operands[0]].count) {
        sliced_[{way.operands[0], way.op->integer("axis")}] += workload[value].count;
      }
    }
  }
}

std::vector<Subject> Pricer::subjects_of(const Site& site) const {
  std::vector<Subject> subjects(kNamedOperands + 1);
  for (std::size_t index = 0; index < std::min(kNamedOperands, site.operands.size()); ++index) {
    const std::uint32_t operand = site.operands[index];
    if (operand != kNoValue) subjects[index].tensor = &(*workload_)[operand];
  }
  subjects.back() = {&(*workload_)[site.way.value], site.op};
  return subjects;
}

std::vector<Placement> Pricer::placements(const Site& site) const {
  const std::vector<Subject> subjects = subjects_of(site);
  const Scope scope{*workload_, model_facts(*workload_), subjects};
  std::vector<Placement> result;
  for (const PlacementRule& rule : profile_->placement) {
    if (!rule.operators.contains(site.name) || !rule.when.holds(scope)) continue;
    result.push_back({rule.runs, rule.reads, rule.writes, rule.follows, rule.fails});
    if (!rule.follows) return result;
  }
  result.emplace_back();
  return result;
}

std::string Pricer::signature(const Site& site, PlaceId place) const {
  std::string text = fmt::format("{} {} {}", site.name, place, site.op ? site.op->hash() : 0);
  const auto describe = [&](std::uint32_t value) {
    text += '|';
    if (value == kNoValue) return;
    const SizedTensor& tensor = (*workload_)[value];
    fmt::format_to(std::back_inserter(text), "{} {} {} {} {}",
                   std::to_underlying(tensor.type->element), fmt::join(tensor.sizes, ","),
                   tensor.bytes, tensor.constant, tensor.uniform.value_or(NAN));
    if (!tensor.type->shape) return;
    for (const tensor::Term size : *tensor.type->shape) {
      if (!size.as_integer()) text += fmt::format(" {}", size.hash());
    }
  };
  std::ranges::for_each(site.operands, describe);
  describe(site.way.value);
  return text;
}

Facts Pricer::kernel_facts(const Site& site) const {
  Facts facts = model_facts(*workload_);
  const SizedTensor& result = (*workload_)[site.way.value];
  std::vector<const SizedTensor*> operands;
  for (const std::uint32_t value : site.operands) {
    operands.push_back(value == kNoValue ? nullptr : &(*workload_)[value]);
    if (value == kNoValue) continue;
    facts.operands += 1;
    (operands.back()->constant ? facts.weights : facts.read) += operands.back()->bytes;
  }
  facts.steps = site.op != nullptr
                    ? count_steps(at_typical_sizes(*site.op, *workload_), operands, result)
                    : result.count;
  facts.run = contiguous_run(site.op, operands, result);
  return facts;
}

double Pricer::time_of(const Usage& usage) const {
  double time = 0;
  for (const auto& [rate, amount] : usage) time += profile_->rates[rate].microseconds * amount;
  return time;
}

double Pricer::on_threads(double time, PlaceId place) const {
  const Device& device = profile_->device_of(place);
  const double threads = std::max(workload_->context().threads, 1);
  const double busy = std::clamp(time / device.thread_grain, 1.0, threads);
  return time / (1 + (busy - 1) * device.thread_gain);
}

// An If costs its dearer branch. A loop runs as often as its constant count says, if it has one.
double Pricer::bodies_time(const Site& site) const {
  if (site.op == nullptr) return 0;
  double dearest = 0;
  const auto visit = [&](const tensor::Body& body) {
    if (!body) return;
    Context context = workload_->context();
    context.sizes.insert_range(workload_->assumed_sizes());
    const double overhead = profile_->rates[profile_->run_overhead].microseconds;
    dearest = std::max(dearest, estimate(*body, context).total - overhead);
  };
  for_each_body(*site.op, visit);
  if (dearest == 0 || site.op->is_opaque("If")) return dearest;
  const bool counted =
      site.op->is_opaque("Loop") && !site.operands.empty() && site.operands[0] != kNoValue;
  const double trips = counted ? (*workload_)[site.operands[0]].uniform.value_or(-1) : -1;
  return dearest * (trips >= 0 && trips <= kMostTrips ? trips : kAssumedTrips);
}

Price Pricer::model(const Site& site, PlaceId place) const {
  const std::vector<Subject> subjects = subjects_of(site);
  const Scope scope{*workload_, kernel_facts(site), subjects};
  const auto found = std::ranges::find_if(profile_->kernels, [&](const KernelRule& rule) {
    return rule.operators.contains(site.name) &&
           (rule.places.empty() || std::ranges::contains(rule.places, place)) &&
           rule.when.holds(scope);
  });
  const KernelRule roofline;
  const KernelRule& rule = found != profile_->kernels.end() ? *found : roofline;
  const Device& device = profile_->device_of(place);
  const double at_peak = scope.facts.steps / device.steps_per_microsecond;
  Price price{.view = rule.view};
  // A kernel that picks from a table does not read all of it.
  const double written = subjects.back().tensor->bytes;
  const double most_read = scope.facts.operands * scope.facts.steps * sizeof(double);
  if (rule.time) {
    add_usage(*rule.time, scope, price.usage);
    price.time = time_of(price.usage);
  } else {
    const double read = std::min(scope.facts.read + scope.facts.weights, most_read);
    const double moving = (read + written) / device.bytes_per_microsecond;
    price.time = rule.slowdown * std::max(at_peak, moving);
    price.usage.emplace_back(
        at_peak > moving ? device.step : device.byte,
        rule.slowdown * (at_peak > moving ? scope.facts.steps : read + written));
  }
  if (price.time > 0 && !rule.view) {
    price.time =
        std::max(price.time, memory_floor(device, std::min(scope.facts.read, most_read), written));
  }
  const double unavoidable = at_peak + scope.facts.weights / device.bytes_per_microsecond;
  const double share = price.time > 0 ? std::min(unavoidable / price.time, 1.0) : 0;
  if (!rule.serial) price.time = on_threads(price.time, place);
  price.arithmetic = share * price.time;
  price.time += rule.launches * profile_->launch(place) + bodies_time(site);
  price.usage.emplace_back(device.launch, rule.launches);
  return price;
}

Price Pricer::price(const Kernel& kernel, const Placement& placement) {
  const PlaceId place = placement.runs;
  const std::string key = signature(kernel.site, place);
  auto known = known_.find(key);
  if (known == known_.end()) {
    Price price = model(kernel.site, place);
    if (const auto& timer = workload_->context().timer; timer && !price.view) {
      price.time = timer->time(kernel, placement, *workload_, price.time);
    }
    known = known_.emplace(key, std::move(price)).first;
  }
  Price price = known->second;
  price.time += on_threads(time_of(kernel.extra), place);
  price.usage.append_range(kernel.extra);
  if (is_copying_reshape(kernel.site, *workload_)) {
    price.time += kNodesForSizes * profile_->launch(place) +
                  (*workload_)[kernel.site.way.value].bytes /
                      profile_->device_of(place).bytes_per_microsecond;
  }
  if (is_part_of_split(kernel.site))
    price.time = std::max(price.time - profile_->launch(place), 0.0);
  price.time = rounded(price.time);
  return price;
}

bool Pricer::is_part_of_split(const Site& site) const {
  if (!is_plain_slice(site.op)) return false;
  const auto found = sliced_.find({site.operands[0], site.op->integer("axis")});
  return found != sliced_.end() && found->second >= (*workload_)[site.operands[0]].count;
}

std::optional<Overhead> Pricer::overhead(const Kernel& kernel, PlaceId place) const {
  const Site& site = kernel.site;
  if (is_part_of_split(site)) {
    return Overhead{
        fmt::format("split {} {} {}", site.operands[0], site.op->integer("axis"), place), site.name,
        rounded(profile_->launch(place))};
  }
  if (needs_size_nodes(site, *workload_)) {
    return Overhead{fmt::format("sizes {}", site.op->hash()), std::string(kSizeNodes),
                    rounded(kNodesForSizes * profile_->launch(kHost))};
  }
  return std::nullopt;
}

Price Pricer::price(const ConversionRule& conversion, std::uint32_t value) const {
  const Subject subject{.tensor = &(*workload_)[value]};
  Price price;
  add_usage(conversion.time, {*workload_, model_facts(*workload_), {&subject, 1}}, price.usage);
  price.time = time_of(price.usage);
  if (const double bytes = subject.tensor->bytes; price.time > 0)
    price.time =
        std::max(price.time, memory_floor(profile_->device_of(conversion.to), bytes, bytes));
  price.time = rounded(on_threads(price.time, conversion.to));
  return price;
}

}  // namespace onnxsat::cost
