// Each family varies the sizes that the terms of its kernel's time depend on. Sizes are those of
// everyday networks, small enough for a run to take about a millisecond.

#include "cost/measuring/benchmarks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "frontend/model_file.h"

namespace onnxsat::cost {
namespace {

using fmt::format;
using List = std::vector<Benchmark>;

constexpr std::int64_t kIndexLimit = 64;

// `step` reads {0}, writes {1}, and may use its position {2} in other names.
std::string chain(int length, std::string_view step) {
  std::string text;
  for (int link = 0; link < length; ++link) {
    const std::string from = link == 0 ? "x" : format("t{}", link - 1);
    text += format(fmt::runtime(step), from, format("t{}", link), link) + "\n";
  }
  return text;
}

// So many of a step, each with weights of its own, so that they do not stay in the caches.
Benchmark with_cold_weights(std::string_view input, std::string_view weights, int count,
                            std::string_view step) {
  Benchmark benchmark{format("float[{}] x", input), chain(count, step)};
  for (int link = 0; link < count; ++link)
    benchmark.inputs += format(", float[{}] w{}", weights, link);
  return benchmark;
}

struct ConvSizes {
  int channels;
  int filters;
  int side;
  int kernel;
  int stride = 1;
  int groups = 1;
};

Benchmark conv(const ConvSizes& c, int opset = 17) {
  const int pad = c.kernel / 2;
  return {format("float[1,{0},{1},{1}] x, float[{2},{3},{4},{4}] w, float[{2}] wb", c.channels,
                 c.side, c.filters, c.channels / c.groups, c.kernel),
          format("y = Conv<pads=[{0},{0},{0},{0}], strides=[{1},{1}], group={2}>(x, w, wb)", pad,
                 c.stride, c.groups),
          opset};
}

void add_convolutions(List& list) {
  const std::vector<ConvSizes> dense = {
      {16, 16, 80, 3},      {32, 32, 40, 3},      {64, 64, 40, 3},         {64, 64, 20, 3},
      {128, 128, 14, 3},    {256, 256, 7, 3},     {256, 256, 4, 3},        {128, 32, 28, 3},
      {16, 64, 56, 3},      {128, 16, 28, 3},     {96, 96, 28, 3},         {48, 48, 28, 3},
      {32, 64, 56, 3, 2},   {128, 256, 20, 3, 2}, {32, 96, 14, 5},         {16, 32, 28, 5},
      {256, 256, 14, 3},    {64, 4, 40, 3},       {128, 128, 14, 3, 1, 2}, {3, 64, 112, 7, 2},
      {3, 16, 224, 3, 2},   {3, 32, 160, 3, 2},   {3, 64, 112, 3, 2},      {3, 96, 112, 4, 4},
      {1, 32, 64, 5},       {4, 64, 56, 1},       {3, 128, 128, 16, 16},   {64, 256, 40, 1},
      {256, 64, 40, 1},     {512, 128, 20, 1},    {128, 512, 20, 1},       {1024, 256, 7, 1},
      {256, 1024, 7, 1},    {16, 64, 80, 1},      {64, 16, 80, 1},         {32, 32, 80, 1},
      {16, 16, 80, 1},      {96, 96, 56, 1},      {160, 960, 7, 1},        {240, 80, 14, 1},
      {512, 128, 1, 1},     {128, 512, 1, 1},     {32, 32, 1, 1},          {128, 256, 28, 1, 2},
      {256, 512, 14, 1, 2}, {48, 48, 56, 1, 2},   {128, 8, 40, 1}};
  for (const ConvSizes& sizes : dense) list.push_back(conv(sizes));
  const std::vector<ConvSizes> plain = {
      {30, 64, 28, 3},         {66, 66, 14, 3},        {130, 130, 7, 3},
      {30, 64, 56, 3, 2},      {130, 130, 28, 1},      {258, 66, 14, 1},
      {18, 18, 56, 1},         {18, 6, 40, 3},         {120, 120, 28, 1, 1, 4},
      {300, 300, 14, 1, 1, 3}, {600, 600, 7, 1, 1, 4}, {128, 128, 28, 3, 1, 32},
      {58, 58, 28, 3, 1, 58},  {58, 58, 56, 3, 2, 58}, {234, 234, 7, 3, 1, 234},
      {18, 18, 2, 3}};
  for (const ConvSizes& sizes : plain) list.push_back(conv(sizes));
  for (const int stride : {1, 2}) {
    for (const auto& [channels, side, kernel] : {std::array{32, 80, 3},
                                                 {128, 28, 3},
                                                 {512, 14, 3},
                                                 {512, 7, 5},
                                                 {128, 28, 5},
                                                 {96, 40, 7}}) {
      list.push_back(conv({channels, channels, side, kernel, stride, channels}));
    }
  }
  for (const auto& [channels, side, kernel] :
       {std::array{32, 56, 1}, {512, 14, 1}, {64, 40, 3}, {512, 7, 3}, {384, 14, 7}, {768, 7, 7}}) {
    Benchmark repeated = conv({channels, channels, side, kernel, 1, channels});
    repeated.nodes =
        chain(4, format("{{1}} = Conv<pads=[{0},{0},{0},{0}], group={1}>({{0}}, w, wb)", kernel / 2,
                        channels));
    list.push_back(repeated);
  }
  list.push_back(
      with_cold_weights("1,256,7,7", "256,256,3,3", 20, "{1} = Conv<pads=[1,1,1,1]>({0}, w{2})"));
  for (const std::string_view image : {"1,1024,1,1", "1,1024,6,6"})
    list.push_back(with_cold_weights(image, "1024,1024,1,1", 32, "{1} = Conv({0}, w{2})"));
  list.push_back({"float[1,64,1000] x, float[64,64,3] w", "y = Conv<pads=[1,1]>(x, w)"});
  for (const std::string_view sizes :
       {"float[1,64,28,28] x, float[64,32,2,2] w", "float[1,256,14,14] x, float[256,64,4,4] w",
        "float[1,16,56,56] x, float[16,16,4,4] w"}) {
    list.push_back({std::string(sizes), "y = ConvTranspose<strides=[2,2]>(x, w)"});
  }
}

// What follows a Conv, in the blocked layout where the runtime keeps it there.
void add_epilogues(List& list) {
  for (const std::string_view sizes : {"1,32,56,56", "1,32,20,20"}) {
    const std::string inputs = format("float[{}] x, float[32,1,1,1] w, float[32] wb", sizes);
    for (const std::string_view step :
         {"{1} = Relu(c{2})", "{1} = Sigmoid(c{2})", "{1} = HardSigmoid(c{2})",
          "{1} = HardSwish(c{2})", "{1} = Add(c{2}, {0})",
          "a{2} = Add(c{2}, {0}) {1} = Sigmoid(a{2})", "s{2} = Sigmoid(c{2}) {1} = Mul(c{2}, s{2})",
          "{1} = Sub(c{2}, {0})",
          "r{2} = Relu(c{2}) {1} = BatchNormalization(r{2}, wb, wb, wb, wb)"}) {
      list.push_back(
          {inputs, chain(4, format("c{{2}} = Conv<group=32>({{0}}, w, wb) {}", step)), 14});
    }
    list.push_back({inputs, chain(4, "c{2} = Conv<group=32>({0}, w, wb) {1} = Gelu(c{2})"), 20});
    list.push_back({inputs, "c = Conv<group=32>(x, w) y = Transpose<perm=[0,2,3,1]>(c)"});
    list.push_back({inputs, "c = Conv<group=32>(x, w) y = GlobalAveragePool(c)"});
    list.push_back({inputs, R"(c = Conv<group=32>(x, w) s = Constant<value=float[4]{1,1,2,2}>()
        u = Resize<mode="nearest", coordinate_transformation_mode="asymmetric",
                   nearest_mode="floor">(c, , s) y = GlobalAveragePool(u))"});
  }
  for (const std::string_view step :
       {"{1} = Sum(c{2}, {0})", "{1} = Add(c{2}, {0})", "a{2} = Add(c{2}, {0}) {1} = Relu(a{2})"}) {
    list.push_back({"float[1,18,56,56] x, float[18,18,1,1] w, float[18] wb",
                    chain(6, format("c{{2}} = Conv({{0}}, w, wb) {}", step))});
  }
  list.push_back({"float[1,1024,7,7] x, float[1024,1,1,1] w",
                  "c = Conv<group=1024>(x, w) y = GlobalAveragePool(c)"});
}

// Movements in the layout that a Conv leaves, and the Convs of Winograd's rows.
void add_image_movements(List& list) {
  for (const auto& [channels, side] : {std::pair{32, 56}, {192, 28}}) {
    const std::string inputs = format("float[1,{0},{1},{1}] x, float[{0},1,1,1] w", channels, side);
    for (const std::string_view nodes :
         {"b = Tanh(a)", "n = Neg(a) b = Concat<axis=1>(a, n, a)",
          "n = Neg(a) b = Concat<axis=3>(a, n, a)", "p, q = Split<axis=1>(a) b = Mul(p, q)",
          "p, q = Split<axis=2>(a) b = Mul(p, q)",
          "n = Abs(a) p = Add(a, n) q = Mul(p, a) b = Sub(q, n)",
          "b = DepthToSpace<blocksize=2>(a)"}) {
      list.push_back(
          {inputs,
           format("a = Conv<group={}>(x, w) {} y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)",
                  channels, nodes)});
    }
    // The Reshapes add nothing but changes of layout.
    const std::string scale = format("Conv<group={}>", channels);
    list.push_back({inputs, chain(8, format("{{1}} = {}({{0}}, w)", scale))});
    list.push_back(
        {inputs, format("wide = Constant<value=int64[4]{{0,0,{},-1}}>() s = Shape(x) ", side / 2) +
                     chain(4, format("a{{2}} = {0}({{0}}, w) b{{2}} = Reshape(a{{2}}, wide) "
                                     "c{{2}} = {0}(b{{2}}, w) {{1}} = Reshape(c{{2}}, s)",
                                     scale))});
    std::string rows;
    for (int row = 0; row < 4; ++row) {
      rows +=
          format("r{0} = Conv<group={1}, strides=[4,1], pads=[0,0,3,0]>(x, w{0}) ", row, channels);
    }
    list.push_back({format("{0}, float[{1}] w0, float[{1}] w1, float[{1}] w2, float[{1}] w3",
                           inputs, format("{},1,4,1", channels)),
                    rows + "y = Sum(r0, r1, r2, r3)"});
    list.push_back(
        {format("float[1,{0},{1},{2}] x, float[{0},{0},1,3] w", channels, side / 4, side),
         chain(3, "{1} = Conv<pads=[0,1,0,1]>({0}, w)")});
  }
}

void add_products(List& list) {
  for (const auto& [m, k, n] :
       {std::array{1, 512, 256}, {1, 512, 64},     {1, 768, 768},    {1, 64, 64},
        {2, 512, 512},           {4, 512, 512},    {8, 512, 256},    {8, 768, 768},
        {16, 256, 256},          {32, 512, 512},   {64, 256, 256},   {64, 512, 64},
        {128, 768, 768},         {128, 384, 1536}, {128, 1536, 384}, {128, 384, 16},
        {128, 16, 384},          {128, 768, 2},    {2048, 96, 96},   {1024, 32, 256},
        {256, 512, 16},          {256, 512, 48},   {32, 512, 16},    {32, 512, 48}}) {
    const std::string inputs = format("float[{0},{1}] x, float[{1},{2}] w, float[{2}] wb", m, k, n);
    list.push_back({inputs, "y = MatMul(x, w)"});
    if (m * k % 3 != 0) list.push_back({inputs, "y = Gemm(x, w, wb)"});
    if (k <= 32) list.push_back({inputs, "p = MatMul(x, w) y = Add(p, wb)"});
    if (k <= 32) list.push_back({inputs, "p = Gemm(x, w, wb) y = Relu(p)"});
  }
  list.push_back(
      {"float[1,1024,32] x, float[32,256] w, float[256] wb", "p = MatMul(x, w) y = Add(p, wb)"});
  for (const auto& [batch, m, k, n] : {std::array{12, 128, 64, 128},
                                       {12, 128, 128, 64},
                                       {12, 1, 64, 128},
                                       {12, 1, 128, 64},
                                       {12, 1, 64, 768},
                                       {256, 4, 16, 4},
                                       {64, 49, 32, 49},
                                       {1, 64, 256, 256},
                                       {1, 12, 768, 128},
                                       {16, 4, 256, 256},
                                       {1, 36, 36, 4096},
                                       {1, 6, 6, 32768}}) {
    list.push_back(
        {format("float[{0},{1},{2}] x, float[{0},{2},{3}] z", batch, m, k, n), "y = MatMul(x, z)"});
  }
  for (const std::string_view inputs :
       {"float[36,49,128] x, float[36,128,128] w", "float[36,196,32] x, float[36,32,96] w"})
    list.push_back({std::string(inputs), "y = MatMul(x, w)"});
  for (const std::string_view inputs :
       {"float[6,6] w, float[6,6,8192] x", "float[4,6] w, float[6,65536] x"})
    list.push_back({std::string(inputs), "y = MatMul(w, x)"});
  list.push_back({"float[4096,2] x, float[2,2] w, float[2] wb", "y = Gemm(x, w, wb)"});
  for (const int other : {8, 128}) {
    const std::string inputs = format("float[12,{},64] x, float[12,128,64] z", other);
    list.push_back({inputs, "t = Transpose<perm=[0,2,1]>(z) y = MatMul(x, t)"});
    list.push_back({format("float[12,64,128] x, float[12,64,{}] z", other),
                    "t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, z)"});
  }
  for (const int rows : {1, 6, 36}) {
    list.push_back(
        with_cold_weights(format("{},1024", rows), "1024,1024", 32, "{1} = MatMul({0}, w{2})"));
  }
}

void add_elementwise(List& list) {
  for (const std::string_view sizes : {"128,256", "128,1536"}) {
    const std::string x = format("float[{}] x", sizes);
    for (const std::string_view type :
         {"Relu", "Neg", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid", "Tanh", "Gelu", "Erf",
          "Sqrt", "Reciprocal", "Exp", "Log", "Elu", "Softplus", "IsNaN", "Floor", "Cast<to=6>",
          "Gelu<approximate=\"tanh\">"}) {
      list.push_back({x, format("y = {}(x)", type), 20});
    }
    list.push_back({x, "s = Sigmoid(x) y = Mul(x, s)"});
    for (const double exponent : {2.0, 0.75}) {
      list.push_back({x, format("e = Constant<value=float{{{}}}>() y = Pow(x, e)", exponent)});
    }
    for (const std::string_view type : {"Add", "Mul", "Div", "Sum", "Max", "Less"}) {
      list.push_back({format("{}, float[{}] z", x, sizes), format("y = {}(x, z)", type)});
    }
    list.push_back({x + ", float w", "y = Mul(x, w)"});
    list.push_back({x + ", float w", "c = IsNaN(x) y = Where(c, w, x)"});
  }
  list.push_back({"float[128,1536] x, float[1536] w", "a = Add(x, w) y = Gelu(a)", 20});
  for (const std::string_view type : {"Add", "Mul", "Div", "Sum", "Less"}) {
    for (const std::string_view inputs :
         {"float[16384,4] x, float[4] w", "float[1024,7,7] x, float[1024,1,1] w",
          "float[128,768] x, float[768] w"}) {
      list.push_back({std::string(inputs), format("y = {}(x, w)", type)});
    }
  }
  list.push_back({"float[4096,8] x, float[8] z, float w", "c = IsNaN(z) y = Where(c, w, x)"});
  for (const std::string_view step :
       {"{1} = Neg({0})", "{1} = Add({0}, x)", "{1} = Div({0}, x)", "{1} = Sum({0}, x)",
        "{1} = ReduceSum({0})", "{1} = Concat<axis=0>({0}, x)", "{1} = MatMul({0}, x)",
        "c{2} = IsNaN({0}) {1} = Where(c{2}, x, {0})"}) {
    for (const int length : {1, 24}) list.push_back({"float[4,4] x", chain(length, step)});
  }
}

void add_reductions(List& list) {
  for (const std::string_view sizes : {"1,64,56,56", "1,512,14,14", "1,30,56,56", "1,510,14,14"}) {
    const std::string x = format("float[{}] x", sizes);
    for (const std::string_view pool : {"MaxPool<kernel_shape=[3,3], strides=[2,2]>",
                                        "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>",
                                        "AveragePool<kernel_shape=[2,2], strides=[2,2]>",
                                        "MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>",
                                        "ReduceMean<axes=[2,3]>", "ReduceMean<axes=[1]>"}) {
      list.push_back({x, format("y = {}(x)", pool)});
    }
    list.push_back({x, chain(4, "{1} = MaxPool<kernel_shape=[2,2]>({0})")});
    list.push_back({x, "n = Neg(x) y = GlobalAveragePool(n)"});
  }
  for (const int kernel : {2, 3}) {
    list.push_back(
        {"float[1,32,28,28] x", format("y = AveragePool<kernel_shape=[{0},{0}]>(x)", kernel), 19});
  }
  for (const auto& [rows, width] : {std::pair{128, 768}, {1024, 96}, {4096, 2}, {2048, 16}}) {
    const std::string inputs = format("float[{0},{1}] x, float[{1}] w", rows, width);
    for (const std::string_view node :
         {"Softmax(x)", "Softmax<axis=0>(x)", "LayerNormalization(x, w, w)",
          "ReduceMean<axes=[1]>(x)", "ReduceMean<axes=[0]>(x)"}) {
      list.push_back({inputs, format("y = {}", node)});
    }
  }
  list.push_back({"float[1,2,4096] x", "y = Softmax<axis=1>(x)"});
  list.push_back({"float[128,768] x, float[768] w", "y = RMSNormalization(x, w)", 23});
  for (const auto& [channels, side] : {std::pair{32, 56}, {1024, 7}, {4, 2}}) {
    const std::string inputs = format("float[1,{0},{1},{1}] x, float[{0}] w", channels, side);
    list.push_back({inputs, "y = BatchNormalization(x, w, w, w, w)"});
    list.push_back({inputs, "y = InstanceNormalization(x, w, w)"});
  }
  list.push_back({"float[1,64,28,28] x", "y = LRN<size=5>(x)"});
}

std::string integers(std::string_view name, const std::vector<int>& values) {
  return format("{} = Constant<value=int64[{}]{{{}}}>() ", name, values.size(),
                fmt::join(values, ","));
}

void add_movements(List& list) {
  for (const auto& [sizes, permutation] : {std::pair{"1,128,12,64", "0,2,1,3"},
                                           {"1,512,12,8", "0,2,1,3"},
                                           {"4,32,784", "1,0,2"},
                                           {"1,128,12,64", "0,2,3,1"},
                                           {"1,96,28,28", "0,2,3,1"},
                                           {"12,128,64", "0,2,1"},
                                           {"1,9,20,16,16", "0,3,4,1,2"},
                                           {"16,16,16,16", "3,2,1,0"},
                                           {"128,1,768", "1,0,2"},
                                           {"6,6,64,64", "2,3,0,1"},
                                           {"8,8,8,8,32", "0,3,2,1,4"}}) {
    list.push_back(
        {format("float[{}] x", sizes), format("y = Transpose<perm=[{}]>(x)", permutation)});
  }
  for (const std::string_view sizes : {"2,65536", "128,512", "4096,16", "4,8"}) {
    const std::string x = format("float[{}] x", sizes);
    list.push_back({format("{}, float[{}] z", x, sizes), "y = Concat<axis=1>(x, z)"});
    list.push_back({x, "y, z = Split<axis=1>(x)"});
    list.push_back({x, integers("p", {0, 1, 0, 1}) + "y = Pad(x, p)"});
    for (const int step : {1, 2}) {
      list.push_back({x, integers("one", {1}) + integers("end", {1 << 20}) +
                             integers("step", {step}) + "y = Slice(x, one, end, one, step)"});
    }
  }
  for (const auto& [sizes, count] :
       {std::pair{"1,64,768", 128}, {"64,64,16", 128}, {"256,256,1", 576}, {"1,64,4", 4}}) {
    list.push_back({format("float[{}] x, int64[{}] i", sizes, count), "y = Gather<axis=1>(x, i)"});
  }
  list.push_back({"float[2,1,128,64] x", integers("s", {2, 8, 128, 64}) + "y = Expand(x, s)"});
  for (const std::string_view mode : {"nearest", "linear"}) {
    list.push_back({"float[1,64,20,20] x",
                    format(R"(s = Constant<value=float[4]{{1,1,2,2}}>() y = Resize<mode="{}",
                        coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s))",
                           mode)});
  }
  list.push_back({"float[64,1024] x, int64[64,1024] i", "y = GatherElements(x, i)"});
  list.push_back({"float[64,32,7,7] x, int64[64,32,7,7] i", "y = ScatterElements(x, i, x)"});
  list.push_back({"float[64,64,7,7] x, int64[64,1] i", "y = ScatterND(x, i, x)"});
  list.push_back({"float[1,256,10,10] x, float[8,4] r",
                  integers("b", std::vector(8, 0)) +
                      "y = RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, r, b)"});
}

// Weights need seeds of their own, since equal constants are stored once.
tensor::Tensor sample_floats(const tensor::Tensor::Sizes& sizes, float scale, std::size_t seed) {
  constexpr std::size_t kPeriod = 4099;
  std::size_t count = 1;
  for (const std::int64_t size : sizes) count *= static_cast<std::size_t>(size);
  std::minstd_rand random(seed + 1);
  std::vector<float> period(std::min(count, kPeriod));
  for (float& number : period) number = scale * (0.5F + static_cast<float>(random() % 1024) / 1024);
  std::string bytes(count * sizeof(float), '\0');
  for (std::size_t done = 0; done < count; done += kPeriod) {
    std::memcpy(&bytes[done * sizeof(float)], period.data(),
                std::min(kPeriod, count - done) * sizeof(float));
  }
  return tensor::Tensor::from_bytes(tensor::ElementType::float32, sizes, std::move(bytes));
}

}  // namespace

std::vector<Benchmark> benchmarks() {
  List list;
  add_convolutions(list);
  add_epilogues(list);
  add_image_movements(list);
  add_products(list);
  add_elementwise(list);
  add_reductions(list);
  add_movements(list);
  return list;
}

tensor::Tensor sample_tensor(tensor::ElementType element, const tensor::Tensor::Sizes& sizes,
                             std::int64_t limit) {
  if (element == tensor::ElementType::float32) return sample_floats(sizes, 1, 0);
  std::size_t count = 1;
  for (const std::int64_t size : sizes) count *= static_cast<std::size_t>(size);
  std::vector<tensor::Scalar> values;
  for (std::size_t position = 0; position < count; ++position) {
    const auto index = static_cast<std::int64_t>(position) % std::max<std::int64_t>(limit, 1);
    values.emplace_back(tensor::is_float(element) ? std::int64_t{1} : index);
  }
  return tensor::Tensor::from_scalars(element, sizes, values);
}

Trial build_trial(const Benchmark& benchmark) {
  Trial trial{frontend::parse_model(
      format("<ir_version: 9, opset_import: [\"\": {}]> trial ({}) => () {{ {} }}", benchmark.opset,
             benchmark.inputs, benchmark.nodes))};
  tensor::Graph& graph = trial.model.graph;
  for (const tensor::ValueId input : std::exchange(graph.inputs, {})) {
    tensor::Value& value = graph[input];
    const auto sizes = tensor::to_integers(value.type.shape.value_or(tensor::Shape{}))
                           .value_or(tensor::Tensor::Sizes{});
    if (value.name.starts_with('w')) {
      float fan_in = 1;
      for (std::size_t axis = 1; axis < sizes.size(); ++axis)
        fan_in *= static_cast<float>(sizes[axis]);
      // So that a chain of products neither grows nor vanishes.
      value.data = sample_floats(sizes, 1 / fan_in, index_of(input));
    } else {
      graph.inputs.push_back(input);
      trial.inputs.emplace(value.name, sample_tensor(value.type.element, sizes, kIndexLimit));
    }
  }
  const auto readers = tensor::consumers(graph);
  for (const tensor::Node& node : graph.nodes) {
    for (const tensor::ValueId output : node.outputs) {
      if (readers[index_of(output)].empty()) graph.add_output(graph[output].name, output);
    }
  }
  return trial;
}

}  // namespace onnxsat::cost
