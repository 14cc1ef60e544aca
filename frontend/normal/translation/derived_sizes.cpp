// The sizes of unmodelled nodes' results, where we know more than ONNX's inference, or know better.

#include <map>
#include <numeric>
#include <ranges>

#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {
namespace {

// A scale that is a whole number of these gives a product that no runtime has to round.
constexpr std::int64_t kScaleParts = 64;

Shape opaque_reshape_shape(const Source& node) {
  const std::int64_t rank = required(static_count(node.draft.graph[node.input(1)].type));
  require(rank <= 64);
  Shape shape =
      node.draft.elements(node.input(1)).value_or(Shape(static_cast<std::size_t>(rank), -1));
  const Shape before = node.draft.graph[node.input(0)].type.shape.value_or(Shape{});
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const bool is_kept = i < before.size() && shape[i] == before[i];
    if (is_kept || node.draft.known.is_positive(shape[i])) continue;
    shape[i] = node.draft.shared.fresh_size(shape[i].as_integer() ? std::nullopt
                                                                  : std::optional(shape[i]));
  }
  return shape;
}

// ONNX multiplies in double and ONNX Runtime in float, so that 10 times 0.7 is 6 or 7.
Term scaled_size(const Source& node, Term size, double scale) {
  require(scale > 0 && scale <= 1024);
  if (const auto number = size.as_integer()) {
    const double in_float = std::floor(static_cast<float>(*number) * static_cast<float>(scale));
    require(in_float < tensor::kSizeBound);
    const Term scaled = static_cast<std::int64_t>(in_float);
    const bool agree = in_float == std::floor(static_cast<double>(*number) * scale);
    return agree ? scaled : node.draft.shared.fresh_size(scaled);
  }
  const double parts = scale * kScaleParts;
  if (parts == std::floor(parts)) {
    const std::int64_t common = std::gcd(static_cast<std::int64_t>(parts), kScaleParts);
    return floor_div(size * (static_cast<std::int64_t>(parts) / common), kScaleParts / common);
  }
  constexpr std::int64_t kFine = 1 << 16;
  return node.draft.shared.fresh_size(
      floor_div(size * static_cast<std::int64_t>(std::ceil(scale * kFine)), kFine));
}

Shape opaque_resize_shape(const Source& node) {
  if (node.has(3)) return resized_shape(node);
  require(node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
  const std::vector<double> scales = given_scales(node);
  const auto axes = resized_axes(node);
  require(scales.size() == axes.size());
  Shape shape = node.shape();
  for (std::size_t i = 0; i < axes.size(); ++i)
    shape[axes[i]] = scaled_size(node, shape[axes[i]], scales[i]);
  return shape;
}

// ONNX Runtime ignores the other sizes of an empty piece.
Shape opaque_concat_shape(const Source& node) {
  const std::size_t along = axis_in(node.op.integer("axis"), node.rank());
  const auto is_positive = [&](Term size) { return node.draft.known.is_positive(size); };
  std::vector<Shape> pieces;
  Term total = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    require(std::ssize(pieces.emplace_back(node.shape(i))) == node.rank());
    total = total + pieces.back()[along];
  }
  const auto full = std::ranges::find_if(
      pieces, [&](const Shape& piece) { return std::ranges::all_of(piece, is_positive); });
  Shape shape = full != pieces.end() ? *full : pieces.back();
  for (std::size_t axis = 0; axis < shape.size() && full == pieces.end(); ++axis) {
    const auto agrees = [&](const Shape& piece) { return piece[axis] == shape[axis]; };
    if (axis != along && !std::ranges::all_of(pieces, agrees))
      shape[axis] = node.draft.shared.fresh_size(shape[axis]);
  }
  shape[along] = total;
  return shape;
}

// ONNX takes a label's first size, though runtimes broadcast it.
Shape einsum_shape(const Source& node) {
  const std::vector<Integers> labels = einsum_labels(node);
  std::map<std::int64_t, Term> sizes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    for (const auto& [label, given] : std::views::zip(labels[i], node.shape(i))) {
      Term& size = sizes.try_emplace(label, 1).first->second;
      size = broadcast(size, given);
    }
  }
  Shape shape;
  for (const std::int64_t label : labels.back()) {
    require(sizes.contains(label));
    shape.push_back(sizes.at(label));
  }
  return shape;
}

// ONNX gives not even the rank for a signal of unknown length.
Shape stft_shape(const Source& node) {
  require(node.rank() >= 2);
  const auto only = [&](std::size_t i) {
    const Terms elements = required(node.draft.elements(node.input(i)));
    require(elements.size() == 1 && elements[0].as_integer() > 0);
    return elements[0];
  };
  require(node.has(3) || node.shape(2).size() == 1);
  const Term frame = node.has(3) ? only(3) : node.shape(2)[0];
  const Term frames = floor_div(node.shape()[1] - frame, only(1)) + 1;
  const Term bins = node.integer("onesided", 1) != 0 ? floor_div(frame, 2) + 1 : frame;
  // They disagree on the default, and ONNX Runtime counts the frames in floats.
  Normalization& shared = node.draft.shared;
  return {node.shape()[0], shared.fresh_size(frames),
          node.op.find("onesided") != nullptr ? bins : shared.fresh_size(bins), 2};
}

}  // namespace

std::optional<Shape> derived_shape(const Source& node) {
  const Op& op = node.op;
  if (op.is_opaque("Resize") || op.is_opaque("Upsample")) return opaque_resize_shape(node);
  if (op.is_opaque("ConstantOfShape")) return node.draft.elements(node.input(0));
  if (op.is_opaque("Reshape")) return opaque_reshape_shape(node);
  if (op.is_opaque("Concat")) return opaque_concat_shape(node);
  if (op.is_opaque("Einsum")) return einsum_shape(node);
  if (op.is_opaque("STFT")) return stft_shape(node);
  return std::nullopt;
}

}  // namespace onnxsat::frontend::translation
