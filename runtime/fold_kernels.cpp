#include "runtime/fold_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensor/float_format.h"

namespace onnxsat::runtime {
namespace {

using tensor::ElementType;
using tensor::Op;
using tensor::Tensor;
using Sizes = Tensor::Sizes;

// Where the elements of an array lie in a buffer, counted in elements.
struct Layout {
  Sizes strides;
  std::int64_t offset = 0;
};

Layout dense(const Sizes& sizes) {
  Layout layout{Sizes(sizes.size(), 1)};
  for (std::size_t axis = sizes.size(); axis-- > 1;) {
    layout.strides[axis - 1] = layout.strides[axis] * sizes[axis];
  }
  return layout;
}

Layout stretched(const Sizes& sizes, std::size_t rank) {
  Layout layout = dense(sizes);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) layout.strides[axis] = 0;
  }
  layout.strides.insert(layout.strides.begin(), rank - sizes.size(), 0);
  return layout;
}

std::int64_t count_of(const Sizes& sizes) {
  if (std::ranges::contains(sizes, 0)) return 0;
  return std::ranges::fold_left(sizes, std::int64_t{1}, std::multiplies());
}

// A run of elements along the innermost axis, in two layouts.
struct Row {
  std::int64_t length = 1;
  std::array<std::int64_t, 2> offsets{};
  std::array<std::int64_t, 2> steps{};
};

// Visits an array in row-major order, in rows as long as both layouts allow.
template <typename Visit>
void for_each_row(const Sizes& sizes, const Layout& a, const Layout& b, const Visit& visit) {
  if (count_of(sizes) == 0) return;
  Row row{1, {a.offset, b.offset}};
  std::size_t outer = sizes.size();
  for (; outer > 0; --outer) {
    const std::array strides = {a.strides[outer - 1], b.strides[outer - 1]};
    if (row.length == 1) row.steps = strides;
    const bool joins = strides == std::array{row.steps[0] * row.length, row.steps[1] * row.length};
    if (!joins && sizes[outer - 1] != 1) break;
    row.length *= sizes[outer - 1];
  }
  Sizes index(outer);
  for (bool more = true; more;) {
    visit(row);
    more = false;
    for (std::size_t axis = outer; axis-- > 0 && !more;) {
      more = ++index[axis] < sizes[axis];
      const std::int64_t change = more ? 1 : 1 - sizes[axis];
      if (!more) index[axis] = 0;
      row.offsets[0] += change * a.strides[axis];
      row.offsets[1] += change * b.strides[axis];
    }
  }
}

template <typename Number>
Number load(const char* bytes, std::int64_t position) {
  Number value{};
  std::memcpy(&value, bytes + position * std::int64_t{sizeof(Number)}, sizeof(Number));
  return value;
}

template <typename Number>
void store(char* bytes, std::int64_t position, Number value) {
  std::memcpy(bytes + position * std::int64_t{sizeof(Number)}, &value, sizeof(Number));
}

// A result that is being filled.
class Buffer {
 public:
  Buffer(ElementType element, Sizes sizes)
      : element_(element),
        sizes_(std::move(sizes)),
        bytes_(static_cast<std::size_t>(count_of(sizes_) * (bits_of(element) / 8)), '\0') {}

  char* bytes() { return bytes_.data(); }
  Tensor finish() && { return Tensor::from_bytes(element_, std::move(sizes_), std::move(bytes_)); }

  void copy(const Sizes& sizes, const Layout& to, const Tensor& source, const Layout& from) {
    switch (bits_of(element_)) {
      case 8:
        return copy_as<std::uint8_t>(sizes, to, source, from);
      case 16:
        return copy_as<std::uint16_t>(sizes, to, source, from);
      case 32:
        return copy_as<std::uint32_t>(sizes, to, source, from);
      default:
        return copy_as<std::uint64_t>(sizes, to, source, from);
    }
  }

 private:
  template <typename Bits>
  void copy_as(const Sizes& sizes, const Layout& to, const Tensor& source, const Layout& from) {
    char* target = bytes();
    const char* origin = source.bytes().data();
    for_each_row(sizes, to, from, [&](const Row row) {
      for (std::int64_t i = 0; i < row.length; ++i) {
        store(target, row.offsets[0] + i * row.steps[0],
              load<Bits>(origin, row.offsets[1] + i * row.steps[1]));
      }
    });
  }

  ElementType element_;
  Sizes sizes_;
  std::string bytes_;
};

std::size_t axis_of(const Op& op) { return static_cast<std::size_t>(op.integer("axis")); }

// For an operator whose result is its operand under other strides.
Layout view_of(const Op& op, const Tensor& source, std::size_t rank) {
  if (op.is("Expand")) return stretched(source.sizes(), rank);
  Layout layout = dense(source.sizes());
  if (op.is("Slice")) {
    layout.offset = op.integer("start") * layout.strides[axis_of(op)];
    layout.strides[axis_of(op)] *= op.integer("step");
    return layout;
  }
  Layout permuted;
  for (const std::int64_t axis : op.integers("perm")) {
    permuted.strides.push_back(layout.strides[static_cast<std::size_t>(axis)]);
  }
  return permuted;
}

void concatenate(const Op& op, std::span<const Tensor> pieces, const Sizes& sizes, Buffer& result) {
  Layout place = dense(sizes);
  for (const Tensor& piece : pieces) {
    result.copy(piece.sizes(), place, piece, dense(piece.sizes()));
    place.offset += piece.sizes()[axis_of(op)] * place.strides[axis_of(op)];
  }
}

void pad(const Op& op, const Tensor& source, const Sizes& sizes, Buffer& result) {
  const Tensor fill = Tensor::scalar(source.element(), evaluate(op.term("value")).value());
  Layout to = dense(sizes);
  result.copy(sizes, to, fill, stretched({}, sizes.size()));
  Layout from = dense(source.sizes());
  Sizes kept = source.sizes();
  const auto pads = op.integers("pads");
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::int64_t cropped = std::max<std::int64_t>(-pads[axis], 0);
    to.offset += (pads[axis] + cropped) * to.strides[axis];
    from.offset += cropped * from.strides[axis];
    kept[axis] -= cropped + std::max<std::int64_t>(-pads[axis + sizes.size()], 0);
  }
  result.copy(kept, to, source, from);
}

bool gather(const Op& op, const Tensor& source, const Tensor& indices, Buffer& result) {
  const auto along = source.sizes().begin() + op.integer("axis");
  const std::int64_t outer = count_of({source.sizes().begin(), along});
  const std::int64_t block =
      count_of({along + 1, source.sizes().end()}) * (bits_of(source.element()) / 8);
  Sizes picked;
  for (std::int64_t i = 0; i < indices.count(); ++i) {
    const auto index = std::get<std::int64_t>(indices.at(i));
    if (index < -*along || index >= *along) return false;
    picked.push_back(index < 0 ? index + *along : index);
  }
  char* target = result.bytes();
  for (std::int64_t row = 0; row < outer && block > 0; ++row) {
    for (const std::int64_t index : picked) {
      target = std::copy_n(source.bytes().data() + (row * *along + index) * block, block, target);
    }
  }
  return true;
}

template <typename Number, typename Formula>
Computed combine(const Tensor& a, const Tensor& b, const Sizes& sizes, bool scales,
                 const Formula& formula) {
  Buffer result(a.element(), sizes);
  char* target = result.bytes();
  const std::array origins = {a.bytes().data(), b.bytes().data()};
  std::int64_t position = 0;
  bool underflowed = false;
  const auto visit = [&](const Row row) {
    for (std::int64_t i = 0; i < row.length; ++i) {
      const auto x = load<Number>(origins[0], row.offsets[0] + i * row.steps[0]);
      const auto y = load<Number>(origins[1], row.offsets[1] + i * row.steps[1]);
      const Number value = formula(x, y);
      store(target, position + i, value);
      if (std::abs(value) < std::numeric_limits<Number>::min()) {
        underflowed |= scales && std::isnormal(x) && std::isnormal(y);
      }
    }
    position += row.length;
  };
  for_each_row(sizes, stretched(a.sizes(), sizes.size()), stretched(b.sizes(), sizes.size()),
               visit);
  return {std::move(result).finish(), underflowed};
}

template <typename Number>
std::optional<Computed> calculate_as(const Op& op, const Tensor& a, const Tensor& b,
                                     const Sizes& sizes) {
  if (op.is("Add")) return combine<Number>(a, b, sizes, false, std::plus());
  if (op.is("Sub")) return combine<Number>(a, b, sizes, false, std::minus());
  if (op.is("Mul")) return combine<Number>(a, b, sizes, true, std::multiplies());
  if (op.is("Div")) return combine<Number>(a, b, sizes, true, std::divides());
  if (op.is("Neg")) return combine<Number>(a, a, sizes, false, [](Number x, Number) { return -x; });
  if (op.is("Reciprocal")) {
    return combine<Number>(a, a, sizes, true, [](Number x, Number) { return 1 / x; });
  }
  if (!op.is("Sqrt")) return std::nullopt;
  return combine<Number>(a, a, sizes, false, [](Number x, Number) { return std::sqrt(x); });
}

}  // namespace

bool only_moves(const Op& op) {
  constexpr std::array kMovers = {"Identity", "Reshape", "Transpose", "Slice",
                                  "Expand",   "Concat",  "Gather",    "Pad"};
  return op.definition != nullptr && std::ranges::contains(kMovers, op.type);
}

std::optional<Tensor> move_elements(const Op& op, std::span<const Tensor> operands,
                                    const Sizes& sizes) {
  const Tensor& source = operands[0];
  if (op.is("Identity") || op.is("Reshape")) return source.reshaped(sizes);
  Buffer result(source.element(), sizes);
  if (op.is("Gather")) {
    if (!gather(op, source, operands[1], result)) return std::nullopt;
  } else if (op.is("Concat")) {
    concatenate(op, operands, sizes, result);
  } else if (op.is("Pad")) {
    pad(op, source, sizes, result);
  } else if (count_of(sizes) > 0) {
    result.copy(sizes, dense(sizes), source, view_of(op, source, sizes.size()));
  }
  return std::move(result).finish();
}

std::optional<Computed> calculate(const Op& op, std::span<const Tensor> operands,
                                  const Sizes& sizes) {
  if (operands.empty()) return std::nullopt;
  const Tensor& a = operands.front();
  const Tensor& b = operands.back();
  if (a.element() == ElementType::float32) return calculate_as<float>(op, a, b, sizes);
  if (a.element() == ElementType::float64) return calculate_as<double>(op, a, b, sizes);
  return std::nullopt;
}

Computed convert_floats(const Tensor& data, ElementType element) {
  if (data.element() == element) return {data};
  Buffer result(element, data.sizes());
  const tensor::FloatFormat format = tensor::float_format(element);
  const double least_normal = format.least_normal();
  const std::int64_t count = data.count();
  bool underflowed = false;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto value = std::get<double>(data.at(i));
    if (element == ElementType::float64) {
      store(result.bytes(), i, value);
    } else if (element == ElementType::float32) {
      store(result.bytes(), i, static_cast<float>(value));
    } else {
      store(result.bytes(), i, format.encode(value));
    }
    if (value != 0 && std::abs(value) < least_normal && !underflowed) {
      underflowed = tensor::to_double(convert(value, element)) != value;
    }
  }
  return {std::move(result).finish(), underflowed};
}

}  // namespace onnxsat::runtime
