// Operators that slide a window over the axes after the second: convolutions and pools.

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

struct Window {
  // Whether a tap of the window at `output` falls on the input, and where.
  struct Tap {
    Term inside;
    Index position;
  };

  Window(Call& call, Terms kernel_sizes)
      : input(part(call[0].shape, 2)),
        kernel(std::move(kernel_sizes)),
        strides(call.op.terms("strides")),
        dilations(call.op.terms("dilations")),
        before(part(call.op.terms("pads"), 0, static_cast<int>(input.size()))),
        after(part(call.op.terms("pads"), static_cast<int>(input.size()))) {
    for (std::size_t i = 0; i < input.size(); ++i) {
      call.require(at_most(1, kernel[i]) && at_most(1, strides[i]) && at_most(1, dilations[i]),
                   "a kernel size, stride or dilation is 0");
    }
  }

  [[nodiscard]] Term span(std::size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  Shape output_sizes(Call& call, bool round_up) {
    overhangs = round_up;
    Shape result;
    for (std::size_t i = 0; i < input.size(); ++i) {
      const Term padded = input[i] + before[i] + after[i];
      call.require(at_most(span(i), padded), "a window of {} is larger than its padded input of {}",
                   {span(i), padded});
      Term last = floor_div_nonzero(padded - span(i) + (round_up ? strides[i] - 1 : 0), strides[i]);
      // A last window that would start after the input is dropped.
      if (round_up) last = ite(at_most(input[i] + before[i], last * strides[i]), last - 1, last);
      result.push_back(last + 1);
    }
    return result;
  }

  // With `padding_counts`, the pads are inside too.
  [[nodiscard]] Tap tap(const Index& output, const Terms& offset,
                        bool padding_counts = false) const {
    Tap result{truth(true), {}};
    for (std::size_t i = 0; i < input.size(); ++i) {
      const Term position = output[i + 2] * strides[i] + offset[i] * dilations[i] - before[i];
      result.position.push_back(position);
      if (!padding_counts && before[i] != Term(0))
        result.inside = result.inside && at_most(0, position);
      if (overhangs || (!padding_counts && after[i] != Term(0))) {
        result.inside = result.inside && less(position, input[i] + (padding_counts ? after[i] : 0));
      }
    }
    return result;
  }

  Shape input;
  Terms kernel, strides, dilations, before, after;
  // Whether a last window may reach past the padding.
  bool overhangs = false;
};

void require_image(Call& call) {
  call.require_floats();
  call.require(call[0].rank() >= 3, "the input has rank {}, with no axis to slide over",
               {call[0].rank()});
}

Window filter_window(Call& call) {
  require_image(call);
  call.require(call[1].rank() == call[0].rank(), "weights of rank {} meet an input of rank {}",
               {call[1].rank(), call[0].rank()});
  const Term groups = call.op.term("group");
  call.require(at_most(1, groups) && equal(modulo(call[1].shape[0], groups), 0),
               "{} filters do not divide into {} groups", {call[1].shape[0], groups});
  return {call, part(call[1].shape, 2)};
}

SymbolicTensor define_conv(Call& call) {
  Window window = filter_window(call);
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& w = call[1];
  const Term groups = call.op.term("group");
  const Term filters = w.shape[0];
  const Term depth = w.shape[1];
  call.require(equal(x.shape[1], depth * groups),
               "the input has {} channels and the weights read {}", {x.shape[1], depth * groups});
  call.require_per_channel(2, filters);
  const Shape shape = joined({x.shape[0], filters}, window.output_sizes(call, false));
  return {x.element, shape, [=, bias = call[2]](const Index& index) {
            const Term group =
                groups == Term(1) ? 0
                                  : floor_div_nonzero(index[1], floor_div_nonzero(filters, groups));
            return bias({index[1]}) + sum(part(w.shape, 1), [&](const Terms& k) {
                     const auto [inside, position] = window.tap(index, part(k, 1));
                     const Term pixel = x(joined({index[0], group * depth + k[0]}, position));
                     return ite(inside, pixel * w(joined({index[1]}, k)), tensor::real(0));
                   });
          }};
}

SymbolicTensor define_conv_transpose(Call& call) {
  const Window window = filter_window(call);
  const SymbolicTensor& x = call[0];
  const SymbolicTensor& w = call[1];
  const Term groups = call.op.term("group");
  const Term width = w.shape[1];
  call.require(equal(x.shape[1], w.shape[0]), "the input has {} channels and the weights read {}",
               {x.shape[1], w.shape[0]});
  call.require_per_channel(2, width * groups);
  Shape shape = {x.shape[0], width * groups};
  for (std::size_t i = 0; i < window.input.size(); ++i) {
    const Term full = (window.input[i] - 1) * window.strides[i] + window.span(i);
    const Term extra = call.op.terms("output_padding")[i];
    call.require(less(extra, window.strides[i]), "an output padding of {} reaches the stride",
                 {extra});
    shape.push_back(full + extra - window.before[i] - window.after[i]);
    call.require(at_most(1, shape.back()), "the pads leave a size of {}", {shape.back()});
  }
  return {x.element, shape, [=, bias = call[2]](const Index& index) {
            const Term group = groups == Term(1) ? 0 : floor_div_nonzero(index[1], width);
            const Term depth = floor_div_nonzero(w.shape[0], groups);
            return bias({index[1]}) + sum(joined({depth}, window.kernel), [&](const Terms& k) {
                     const Term channel = group * depth + k[0];
                     Index source = {index[0], channel};
                     Term lands = truth(true);
                     for (std::size_t i = 0; i < window.input.size(); ++i) {
                       const Term spread =
                           index[i + 2] + window.before[i] - k[i + 1] * window.dilations[i];
                       source.push_back(floor_div_nonzero(spread, window.strides[i]));
                       lands = lands && equal(modulo_nonzero(spread, window.strides[i]), 0) &&
                               within(source.back(), window.input[i]);
                     }
                     const Term weight = w(joined({channel, index[1] - group * width}, part(k, 1)));
                     return ite(lands, x(source) * weight, tensor::real(0));
                   });
          }};
}

std::pair<Window, Shape> pool_window(Call& call) {
  require_image(call);
  Window window(call, call.op.terms("kernel_shape"));
  const Shape spatial_sizes = window.output_sizes(call, call.op.integer("ceil_mode") != 0);
  return {window, joined(part(call[0].shape, 0, 2), spatial_sizes)};
}

SymbolicTensor define_max_pool(Call& call) {
  const auto [window, shape] = pool_window(call);
  return {call[0].element, shape, [window, x = call[0]](const Index& index) {
            return maximum(window.kernel, [&](const Terms& k) {
              const auto [inside, position] = window.tap(index, k);
              const Term value = x(joined(part(index, 0, 2), position));
              // A Pad with minus infinity is like the pool's own.
              const bool is_padded = value.kind() == TermKind::ite &&
                                     value.args()[2] == real(-HUGE_VAL) &&
                                     speaks_of_sizes_alone(value.args()[0]);
              if (is_padded) return GuardedCell{inside && value.args()[0], value.args()[1]};
              return GuardedCell{inside, value};
            });
          }};
}

SymbolicTensor define_average_pool(Call& call) {
  const auto [window, shape] = pool_window(call);
  const bool padding_counts = call.op.integer("count_include_pad") != 0;
  return {call[0].element, shape, [window, padding_counts, x = call[0]](const Index& index) {
            const Term total = sum(window.kernel, [&](const Terms& k) {
              const auto [inside, position] = window.tap(index, k);
              return ite(inside, x(joined(part(index, 0, 2), position)), tensor::real(0));
            });
            return total / sum(window.kernel, [&](const Terms& k) {
                     return to_real(window.tap(index, k, padding_counts).inside);
                   });
          }};
}

SymbolicTensor define_global_average_pool(Call& call) {
  require_image(call);
  const Shape image = part(call[0].shape, 2);
  const Shape shape = joined(part(call[0].shape, 0, 2), Shape(image.size(), 1));
  return {call[0].element, shape, [image, x = call[0]](const Index& index) {
            return sum(image, [&](const Terms& k) { return x(joined(part(index, 0, 2), k)); }) /
                   product(image);
          }};
}

std::vector<AttributeSpec> sliding(std::vector<AttributeSpec> own) {
  using enum AttributeKind;
  own.insert(own.end(), {{"strides", spatial, Term(1)},
                         {"pads", spatial_pads, Term(0)},
                         {"dilations", spatial, Term(1)}});
  return own;
}

}  // namespace

void add_window_operators(Table& table) {
  using enum AttributeKind;
  const std::vector three(3, Role::data);
  const AttributeSpec group{"group", size, Term(1)};
  const AttributeSpec kernel{"kernel_shape", spatial};
  const AttributeSpec ceil_mode{"ceil_mode", flag, Term(0)};
  table.push_back({.name = "Conv",
                   .operands = three,
                   .attributes = sliding({group}),
                   .define = define_conv,
                   .traits = {.effect = Effect::weighs, .work = Work::convolution},
                   .zero_bias = [](const Op&, std::span<const Shape> shapes) {
                     return shapes[1].empty() ? Shape() : Shape{shapes[1][0]};
                   }});
  table.push_back({.name = "ConvTranspose",
                   .operands = three,
                   .attributes = sliding({group, {"output_padding", spatial, Term(0)}}),
                   .define = define_conv_transpose,
                   // Its formula visits the taps that its strides skip.
                   .traits = {.effect = Effect::weighs, .work = Work::transposed_convolution},
                   .zero_bias = [](const Op& op, std::span<const Shape> shapes) {
                     return shapes[1].size() < 2 ? Shape() : Shape{shapes[1][1] * op.term("group")};
                   }});
  table.push_back({"MaxPool",
                   {Role::data},
                   sliding({kernel, ceil_mode}),
                   {},
                   define_max_pool,
                   {Effect::selects, within_operands}});
  table.push_back({"AveragePool",
                   {Role::data},
                   sliding({kernel, ceil_mode, {"count_include_pad", flag, Term(0)}}),
                   {},
                   define_average_pool,
                   {Effect::adds, keeps_sign}});
  table.push_back({"GlobalAveragePool",
                   {Role::data},
                   {},
                   {},
                   define_global_average_pool,
                   {Effect::adds, within_operands}});
}

}  // namespace onnxsat::tensor
