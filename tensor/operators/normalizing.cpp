// Reductions, and the operators that scale a tensor by one.
// Classes: Reduce, Soft (Softmax and LogSoftmax).

#include <algorithm>

#include "tensor/operators/call.h"

namespace onnxsat::tensor {
namespace {

using Reduction = Term (*)(const Shape& extents, const SymbolicTensor::Formula& element);

Term mean(const Shape& extents, const SymbolicTensor::Formula& element) {
  return sum(extents, element) / product(extents);
}

Term largest(const Shape& extents, const SymbolicTensor::Formula& element) {
  return maximum(extents, [&](const Terms& k) { return GuardedCell{truth(true), element(k)}; });
}

Term smallest(const Shape& extents, const SymbolicTensor::Formula& element) {
  return -largest(extents, [&](const Terms& k) { return -element(k); });
}

Term sum_of_magnitudes(const Shape& extents, const SymbolicTensor::Formula& element) {
  return sum(extents, [&](const Terms& k) { return max(element(k), -element(k)); });
}

Term sum_of_squares(const Shape& extents, const SymbolicTensor::Formula& element) {
  return sum(extents, [&](const Terms& k) { return element(k) * element(k); });
}

Term euclidean_length(const Shape& extents, const SymbolicTensor::Formula& element) {
  return function("sqrt", sum_of_squares(extents, element));
}

Term log_of_sum(const Shape& extents, const SymbolicTensor::Formula& element) {
  return function("log", sum(extents, element));
}

Term log_of_exponentials(const Shape& extents, const SymbolicTensor::Formula& element) {
  return log_of_sum(extents, [&](const Terms& k) { return function("exp", element(k)); });
}

Operator reduction(std::string name, Reduction reduce, bool on_integers, Traits traits) {
  const auto define = [=](Call& call) -> SymbolicTensor {
    on_integers ? call.require_numbers() : call.require_floats();
    const SymbolicTensor& x = call[0];
    const auto reduced = call.op.integers("axes");
    const bool keep = call.op.integer("keepdims") != 0;
    Shape shape;
    Shape extents;
    for (int i = 0; i < x.rank(); ++i) {
      const bool goes = std::ranges::contains(reduced, i);
      (goes ? extents : shape).push_back(x.shape[i]);
      if (goes && keep) shape.emplace_back(1);
    }
    return {x.element, shape, [=](const Index& index) {
              return reduce(extents, [&](const Terms& k) {
                Index source = index;
                for (std::size_t i = 0; i < reduced.size(); ++i) {
                  if (!keep) source.insert(source.begin() + reduced[i], k[i]);
                  source[reduced[i]] = k[i];
                }
                return x(source);
              });
            }};
  };
  return {std::move(name),
          {Role::data},
          {{"axes", AttributeKind::axes}, {"keepdims", AttributeKind::flag, Term(1)}},
          {"Reduce"},
          define,
          traits};
}

SymbolicTensor define_softmax(Call& call) {
  call.require_floats();
  const SymbolicTensor& x = call[0];
  return {x.element, x.shape,
          [x, along = call.axis(), logarithm = call.op.is("LogSoftmax")](const Index& index) {
            const Term total = sum({x.shape[along]}, [&](const Terms& k) {
              return function("exp", x(with(index, along, k[0])));
            });
            return logarithm ? x(index) - function("log", total)
                             : function("exp", x(index)) / total;
          }};
}

// The element at `index`, standardized over the axes from `first` on.
Term standardized(const SymbolicTensor& x, const Index& index, int first, Term epsilon,
                  bool centre) {
  const Shape extents = part(x.shape, first);
  const auto element = [&](const Terms& k) { return x(joined(part(index, 0, first), k)); };
  const Term middle = centre ? mean(extents, element) : tensor::real(0);
  const Term variance =
      mean(extents, [&](const Terms& k) { return (element(k) - middle) * (element(k) - middle); });
  return (x(index) - middle) / function("sqrt", variance + epsilon);
}

// LayerNormalization, and RMSNormalization, which has no mean and no bias.
SymbolicTensor define_layer_normalization(Call& call) {
  call.require_floats();
  const std::vector operands(call.operands.begin(), call.operands.end());
  for (const SymbolicTensor& affine : call.operands.subspan(1))
    call.require_stretches(affine.shape, call[0].shape);
  return {call[0].element, call[0].shape,
          [operands, first = call.axis(), epsilon = call.op.term("epsilon")](const Index& index) {
            const auto affine = [&](int i) {
              return operands[i](broadcast_index(operands[i].shape, operands[0].shape, index));
            };
            const bool centre = operands.size() == 3;
            const Term scaled =
                standardized(operands[0], index, first, epsilon, centre) * affine(1);
            return centre ? scaled + affine(2) : scaled;
          }};
}

std::vector<SymbolicTensor> channel_operands(Call& call, int least_rank) {
  call.require_floats();
  call.require(call[0].rank() >= least_rank, "the input has rank {}, below {}",
               {call[0].rank(), least_rank});
  for (std::size_t i = 1; i < call.operands.size(); ++i)
    call.require_per_channel(i, call[0].shape[1]);
  return {call.operands.begin(), call.operands.end()};
}

SymbolicTensor define_batch_normalization(Call& call) {
  const auto in = channel_operands(call, 2);
  return {in[0].element, in[0].shape, [in, epsilon = call.op.term("epsilon")](const Index& index) {
            const Index channel = {index[1]};
            const Term deviation = function("sqrt", in[4](channel) + epsilon);
            return (in[0](index) - in[3](channel)) / deviation * in[1](channel) + in[2](channel);
          }};
}

SymbolicTensor define_instance_normalization(Call& call) {
  const auto in = channel_operands(call, 3);
  return {in[0].element, in[0].shape, [in, epsilon = call.op.term("epsilon")](const Index& index) {
            return standardized(in[0], index, 2, epsilon, true) * in[1]({index[1]}) +
                   in[2]({index[1]});
          }};
}

SymbolicTensor define_group_normalization(Call& call) {
  const auto in = channel_operands(call, 3);
  const SymbolicTensor& x = in[0];
  const Term groups = call.op.term("num_groups");
  call.require(at_most(1, groups), "there are no groups");
  const Term width = floor_div_nonzero(x.shape[1], groups);
  call.require(equal(width * groups, x.shape[1]), "{} channels do not make {} groups",
               {x.shape[1], groups});
  const SymbolicTensor grouped(
      x.element, joined({x.shape[0], groups, width}, part(x.shape, 2)),
      [x, width](const Index& i) { return x(joined({i[0], i[1] * width + i[2]}, part(i, 3))); });
  return {x.element, x.shape, [=, epsilon = call.op.term("epsilon")](const Index& index) {
            const Index place = {index[0], floor_div_nonzero(index[1], width),
                                 modulo_nonzero(index[1], width)};
            return standardized(grouped, joined(place, part(index, 2)), 2, epsilon, true) *
                       in[1]({index[1]}) +
                   in[2]({index[1]});
          }};
}

SymbolicTensor define_lrn(Call& call) {
  const SymbolicTensor x = channel_operands(call, 3)[0];
  const Term width = call.op.term("size");
  call.require(at_most(1, width), "the size is 0");
  return {x.element, x.shape, [x, width, op = call.op](const Index& index) {
            const Term squares = sum({width}, [&](const Terms& k) {
              const Term channel = index[1] + k[0] - floor_div(width - 1, 2);
              const Term neighbour = x(with(index, 1, channel));
              return ite(within(channel, x.shape[1]), neighbour * neighbour, tensor::real(0));
            });
            const Term base = op.term("bias") + op.term("alpha") / width * squares;
            return x(index) / apply("pow", Sort::real, {base, op.term("beta")});
          }};
}

double batch_normalization_gain(const Op& op, Traits::Operands x) {
  const double variance = x[4].least + op.term("epsilon").as_real().value_or(0);
  return variance > 0 ? x[1].magnitude() / std::sqrt(variance) : HUGE_VAL;
}

}  // namespace

void add_normalizing_operators(Table& table) {
  using enum AttributeKind;
  using enum Effect;
  // A row may be flat or all zero, and only `epsilon` then stands in its divisor.
  const Traits by_row = {.effect = normalizes, .edge = 0};
  const auto data = [](int count) { return std::vector(count, Role::data); };
  const AttributeSpec last_axis{"axis", axis, Term(-1)};
  const AttributeSpec epsilon = real_attribute("epsilon", 1e-5F);
  table.push_back(reduction("ReduceSum", sum, true, {adds, keeps_sign}));
  table.push_back(reduction("ReduceMean", mean, false, {adds, within_operands}));
  table.push_back(reduction("ReduceMax", largest, false, {selects, within_operands}));
  table.push_back(reduction("ReduceMin", smallest, false, {selects, within_operands}));
  const Traits norm = {curves, not_negative, Zeros::at_zero};
  table.push_back(reduction("ReduceL1", sum_of_magnitudes, false, norm));
  table.push_back(reduction("ReduceL2", euclidean_length, false, norm));
  table.push_back(reduction("ReduceSumSquare", sum_of_squares, false, norm));
  table.push_back(reduction("ReduceLogSum", log_of_sum, false, {}));
  table.push_back(reduction("ReduceLogSumExp", log_of_exponentials, false, {}));
  table.push_back({"Softmax",
                   data(1),
                   {last_axis},
                   {"Soft"},
                   define_softmax,
                   {curves, zero_to_one, Zeros::nowhere}});
  table.push_back({"LogSoftmax", data(1), {last_axis}, {"Soft"}, define_softmax, {curves}});
  table.push_back({"BatchNormalization",
                   data(5),
                   {epsilon},
                   {},
                   define_batch_normalization,
                   {.effect = weighs, .gain = batch_normalization_gain}});
  table.push_back({"InstanceNormalization",
                   data(3),
                   {epsilon},
                   {},
                   define_instance_normalization,
                   {normalizes}});
  table.push_back({"GroupNormalization",
                   data(3),
                   {epsilon, {"num_groups", size}},
                   {},
                   define_group_normalization,
                   {normalizes}});
  table.push_back(
      {.name = "LayerNormalization",
       .operands = data(3),
       .attributes = {last_axis, epsilon},
       .define = define_layer_normalization,
       .traits = by_row,
       .zero_bias = [](const Op&, std::span<const Shape> shapes) { return shapes[1]; }});
  table.push_back(
      {"RMSNormalization", data(2), {last_axis, epsilon}, {}, define_layer_normalization, by_row});
  table.push_back({"LRN",
                   data(1),
                   {real_attribute("alpha", 1e-4F),
                    real_attribute("beta", 0.75F),
                    real_attribute("bias", 1),
                    {"size", size}},
                   {},
                   define_lrn,
                   {.effect = curves, .zeros = Zeros::at_zero}});
}

}  // namespace onnxsat::tensor
