#include "verify/numeric/footprint.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "frontend/normalize.h"
#include "io/error.h"
#include "tensor/likely_size.h"

namespace onnxsat::verify {
namespace {

// Up to here a size is not worth inferring shapes for.
constexpr std::int64_t kHarmlessSize = 256;
constexpr double kMostElementsInOne = 0x1p26;
constexpr double kMostElementsInAll = 0x1p31;
constexpr double kTimesTheTypical = 4;

constexpr rlim_t kFreeBytes = rlim_t{2} << 30;
constexpr rlim_t kBytesPerWeightByte = 4;
constexpr rlim_t kBytesPerInputByte = 256;
#ifdef __SANITIZE_ADDRESS__
// AddressSanitizer holds freed memory back, and aborts where an allocation fails.
constexpr bool kCanCapMemory = false;
#else
constexpr bool kCanCapMemory = true;
#endif

std::vector<tensor::Shape> result_shapes(const tensor::Model& model) {
  std::vector<tensor::Shape> shapes;
  try {
    const tensor::Graph graph = frontend::normalize(model);
    for (const tensor::Node& node : graph.nodes) {
      for (const tensor::ValueId id : node.outputs) {
        if (id == tensor::kAbsent) continue;
        if (const auto& shape = graph[id].type.shape) shapes.push_back(*shape);
      }
    }
  } catch (const Error&) {
    return {};
  }
  return shapes;
}

struct ElementCounts {
  double largest = 0;
  double all = 0;
};

// A size that cannot be told counts as 1.
ElementCounts element_counts(const std::vector<tensor::Shape>& shapes, const Sizes& sizes) {
  const tensor::Valuation named{[&](tensor::Term symbol) {
    const auto found = sizes.find(tensor::likely(symbol).name());
    return found != sizes.end() ? std::optional<tensor::Scalar>(found->second) : std::nullopt;
  }};
  ElementCounts counts;
  for (const tensor::Shape& shape : shapes) {
    double count = 1;
    for (const tensor::Term size : shape) {
      if (const auto number = evaluate(tensor::likely(size), named))
        count *= std::max(tensor::to_double(*number), 0.0);
    }
    counts = {std::max(counts.largest, count), counts.all + count};
  }
  return counts;
}

}  // namespace

bool Footprint::is_excessive(const Sizes& sizes) {
  const auto is_harmless = [&](const auto& entry) {
    return entry.second <= std::max(kHarmlessSize, typical_.at(entry.first));
  };
  if (std::ranges::all_of(sizes, is_harmless)) return false;
  if (!shapes_) shapes_ = result_shapes(model_);
  const ElementCounts usual = element_counts(*shapes_, typical_);
  const ElementCounts counts = element_counts(*shapes_, sizes);
  return counts.largest > std::max(kMostElementsInOne, kTimesTheTypical * usual.largest) ||
         counts.all > std::max(kMostElementsInAll, kTimesTheTypical * usual.all);
}

MemoryCap::MemoryCap(const tensor::Model& model, const runtime::NamedTensors& inputs) {
  getrlimit(RLIMIT_AS, &earlier_);
  rlim_t pages = 0;
  if (!kCanCapMemory || !(std::ifstream("/proc/self/statm") >> pages)) return;
  rlim_t bytes = pages * static_cast<rlim_t>(getpagesize()) + kFreeBytes;
  for (const tensor::Value& value : model.graph.values) {
    if (value.data) bytes += kBytesPerWeightByte * value.data->bytes().size();
  }
  for (const auto& [name, data] : inputs) bytes += kBytesPerInputByte * data.bytes().size();
  const rlimit capped{std::min(bytes, earlier_.rlim_cur), earlier_.rlim_max};
  setrlimit(RLIMIT_AS, &capped);
}

MemoryCap::~MemoryCap() { setrlimit(RLIMIT_AS, &earlier_); }

}  // namespace onnxsat::verify
