#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

Terms same_pads(Source& node, const Terms& kernel, bool more_at_end) {
  const Shape shape = node.shape();
  const std::size_t count = kernel.size();
  const auto each = [&](std::string_view name) {
    return node.op.find(name) != nullptr ? node.op.terms(name) : Terms(count, 1);
  };
  const Terms strides = each("strides");
  require(each("dilations") == Terms(count, 1) && strides.size() == count);
  require(shape.size() == count + 2 && node.op.type != "ConvTranspose");
  Terms pads(2 * count, 0);
  for (std::size_t i = 0; i < count; ++i) {
    require(strides[i].bounds().least >= 1);
    const Term size = shape[i + 2];
    const auto total =
        ((ceil_div(size, strides[i]) - 1) * strides[i] + kernel[i] - size).as_integer();
    // Runtimes shift the windows if two or more elements are to spare.
    if (!total || *total < -1) {
      node.exact = false;
      pads[i] = kernel[i] - 1;
    } else if (*total > 0) {
      pads[i] = more_at_end ? *total / 2 : *total - *total / 2;
      pads[count + i] = Term(*total) - pads[i];
    }
  }
  return pads;
}

}  // namespace

Results windowed(Source& node) {
  Terms kernel;
  if (node.op.type.starts_with("Conv")) {
    const Shape weights = node.shape(1);
    require(weights.size() > 2);
    kernel.assign(weights.begin() + 2, weights.end());
    if (node.op.find("kernel_shape") != nullptr) {
      const Term agrees = all_equal(kernel, node.op.terms("kernel_shape"));
      require(node.for_proof() ? agrees.is_true() : !agrees.is_false());
      node.drop_attribute("kernel_shape");
    }
  } else {
    kernel = node.op.terms("kernel_shape");
  }
  const std::string mode = node.text("auto_pad", "NOTSET");
  node.drop_attribute("auto_pad");
  if (mode != "NOTSET" && !mode.empty()) {
    require(node.integer("ceil_mode", 0) == 0);
    require(mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER");
    node.drop_attribute("pads");
    if (mode != "VALID") node.op.set("pads", same_pads(node, kernel, mode == "SAME_UPPER"));
  }
  return as_in_table(node);
}

}  // namespace onnxsat::frontend::translation
