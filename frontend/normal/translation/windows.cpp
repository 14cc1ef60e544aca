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
    const Term needed = (ceil_div(size, strides[i]) - 1) * strides[i] + kernel[i] - size;
    // Runtimes shift the windows if two or more elements are to spare.
    const bool never_shifts = at_most(strides[i] - 1, max(kernel[i], 1)).is_true();
    if (needed.as_integer() ? needed.as_integer() < -1 : !node.for_proof() || !never_shifts) {
      node.exact = false;
      pads[i] = kernel[i] - 1;
      continue;
    }
    const Term total = max(needed, 0);
    const Term half = floor_div(total, 2);
    pads[i] = more_at_end ? half : total - half;
    pads[count + i] = total - pads[i];
  }
  return pads;
}

// ONNX Runtime also pools an input that is smaller than the window, to one element or none.
void allow_for_small_inputs(Source& node, ValueId result) {
  const Op op = node.draft.graph.nodes.back().op;
  const Shape shape = node.shape();
  const std::size_t count = shape.size() - 2;
  for (std::size_t i = 0; i < count; ++i) {
    // Only an empty batch may have empty images.
    if (node.is_at_least(shape[0], 1)) node.needs(at_most(1, shape[i + 2]));
    const Term span = (op.terms("kernel_shape")[i] - 1) * op.terms("dilations")[i] + 1;
    if (node.is_at_least(shape[i + 2] + op.terms("pads")[i] + op.terms("pads")[count + i], span))
      continue;
    node.exact = false;
    Term& size = node.draft.graph[result].type.shape.value()[i + 2];
    size = node.draft.shared.fresh_size(size);
  }
}

}  // namespace

Results windowed(Source& node) {
  Terms kernel;
  Term agrees = tensor::truth(true);
  if (node.op.type.starts_with("Conv")) {
    const Shape weights = node.shape(1);
    require(weights.size() > 2);
    kernel.assign(weights.begin() + 2, weights.end());
    if (node.op.find("kernel_shape") != nullptr) {
      agrees = all_equal(kernel, node.op.terms("kernel_shape"));
      require(!agrees.is_false());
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
  Results results = as_in_table(node);
  if (node.op.type.ends_with("Pool")) allow_for_small_inputs(node, results[0]);
  if (node.for_proof()) results[0] = node.checked(results[0], agrees);
  return results;
}

}  // namespace onnxsat::frontend::translation
