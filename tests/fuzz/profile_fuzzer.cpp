// Any text is refused with an Error, or is a profile that gives a model a finite cost.

#include "cost/target/profile.h"

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "cost/model/estimate.h"
#include "frontend/model_file.h"
#include "frontend/normalize.h"
#include "io/error.h"

namespace {

constexpr std::string_view kModel = R"(<ir_version: 8, opset_import: ["": 17]>
  m (float[1,16,8,8] x, float[16,16,3,3] w, float[4,16] g) => (float[4,1] y) {
    c = Conv(x, w)
    r = Relu(c)
    p = GlobalAveragePool(r)
    f = Flatten(p)
    t = Transpose(f)
    y = MatMul(g, t)
  })";

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnxsat;
  static const tensor::Graph graph = frontend::normalize(frontend::parse_model(kModel));
  try {
    const cost::Context context{std::make_shared<const cost::Profile>(
        cost::parse_profile({reinterpret_cast<const char*>(data), size}, "fuzz.json"))};
    if (!std::isfinite(cost::estimate(graph, context).total)) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
