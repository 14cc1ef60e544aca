#include "frontend/normal/sizes.h"
#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

constexpr double kLargestScale = 1024;

// Whether a Resize by whole factors repeats each element.
bool repeats_elements(const Source& node) {
  if (node.text("mode", "nearest") != "nearest") return false;
  if (node.opset() < 11) return true;
  const std::string origin = node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.text("nearest_mode", "round_prefer_floor");
  if (origin == "asymmetric" || origin == "tf_half_pixel_for_nn") return rounding == "floor";
  const bool centred = origin == "half_pixel" || origin == "pytorch_half_pixel";
  return centred && rounding.starts_with("round_") && node.integer("antialias", 0) == 0;
}

// Only where each scale is the ratio of the sizes, since positions are computed from the scales.
Shape exactly_scaled_shape(const Source& node) {
  const std::vector<double> scales = given_scales(node);
  const auto axes = resized_axes(node);
  require(scales.size() == axes.size());
  Shape shape = node.shape();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Term& size = shape[axes[i]];
    const bool is_whole = scales[i] == std::floor(scales[i]);
    const double scaled =
        is_whole ? scales[i] : scales[i] * static_cast<double>(required(size.as_integer()));
    require(scales[i] > 0 && scales[i] <= kLargestScale && scaled == std::floor(scaled) &&
            scaled <= INT32_MAX);
    size = static_cast<std::int64_t>(scaled) * (is_whole ? size : Term(1));
  }
  return shape;
}

}  // namespace

Results resize(Source& node) {
  require(node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
  const Shape after = node.has(3) ? resized_shape(node) : exactly_scaled_shape(node);
  const auto factors = whole_factors(node.shape(), after);
  if (factors && repeats_elements(node))
    return {node.add("Upsample", {node.input(0)}, {{"scales", *factors}})};

  require(node.integer("antialias", 0) == 0 && node.integer("exclude_outside", 0) == 0);
  for (const char* idle : {"antialias", "exclude_outside", "extrapolation_value", "axes", "scales",
                           "keep_aspect_ratio_policy"}) {
    node.drop_attribute(idle);
  }
  if (node.opset() < 11) {
    require(node.text("mode", "") == "linear");
    node.op.set("coordinate_transformation_mode", std::string("asymmetric"));
  }
  node.op.type = "Resize";
  node.op.set("shape", after);
  node.inputs = node.inputs.first(1);
  return as_in_table(node);
}

std::vector<std::size_t> resized_axes(const Source& node) {
  const bool given = node.op.find("axes") != nullptr;
  // ONNX Runtime gets these wrong, and the result must do as the original does.
  const auto is_negative = [](Term axis) { return axis.as_integer() < 0; };
  require(!given || node.for_proof() || std::ranges::none_of(node.op.terms("axes"), is_negative));
  return axes_in(given ? node.op.terms("axes") : first_axes(node.rank()), node.rank());
}

std::vector<double> given_scales(const Source& node) {
  if (const auto* attribute = node.op.find("scales")) {
    const auto* floats = std::get_if<std::vector<float>>(attribute);
    require(floats != nullptr);
    return {floats->begin(), floats->end()};
  }
  const Tensor data = node.data(node.opset() < 11 ? 1 : 2);
  require(is_float(data.element()) && data.count() <= node.rank());
  std::vector<double> scales;
  for (std::int64_t i = 0; i < data.count(); ++i) scales.push_back(tensor::to_double(data.at(i)));
  return scales;
}

Shape resized_shape(const Source& node) {
  require(node.text("keep_aspect_ratio_policy", "stretch") == "stretch");
  const Terms sizes = required(node.draft.elements(node.input(3)));
  const auto axes = resized_axes(node);
  require(sizes.size() == axes.size());
  Shape shape = node.shape();
  for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  return shape;
}

}  // namespace onnxsat::frontend::translation
