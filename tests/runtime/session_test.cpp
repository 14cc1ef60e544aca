#include "runtime/session.h"

#include <gmock/gmock.h>

#include <csignal>

#include "fixtures/error_of.h"
#include "fixtures/scratch_folder.h"
#include "frontend/model_file.h"
#include "io/file.h"
#include "runtime/isolation.h"
#include "runtime/npz.h"

namespace onnxsat::runtime {
namespace {

using fixtures::error_of;
using tensor::ElementType;
using tensor::Tensor;
using testing::HasSubstr;

tensor::Model parse(const std::string& graph) {
  return frontend::parse_model(R"(<ir_version: 10, opset_import: ["": 21]>)" + graph);
}

Tensor counting(ElementType element, const Tensor::Sizes& sizes, double step = 1) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  std::vector<tensor::Scalar> values;
  for (std::int64_t i = 0; i < count; ++i) values.emplace_back(step * static_cast<double>(i));
  return Tensor::from_scalars(element, sizes, values);
}

TEST(Session, ReadsLargeConstantsUnderEveryOption) {
  auto model = parse(
      "g (float[4096] x) => (float[4096] y, float[4096] w) <float w = {0}> { n = Neg(w) y = Sub(x, "
      "n) }");
  const Tensor weight = counting(ElementType::float32, {4096});
  model.graph.values[1].data = weight;
  for (const SessionOptions& options :
       {SessionOptions{}, {.optimization = Optimization::none, .frugal = true}}) {
    const auto results =
        Session(frontend::deserialize(frontend::serialize(model)), options).run({{"x", weight}});
    EXPECT_TRUE(results.at(0) == counting(ElementType::float32, {4096}, 2));
    EXPECT_TRUE(results.at(1) == weight);
  }
}

TEST(Session, UsesALargeDefaultUnlessItIsFed) {
  auto model = parse("g (float[4096] w) => (float[4096] y) { y = Add(w, w) }");
  model.graph.values[0].data = counting(ElementType::float32, {4096});
  for (const SessionOptions& options :
       {SessionOptions{}, {.optimization = Optimization::none, .frugal = true}}) {
    Session session(model, options);
    EXPECT_TRUE(session.run({}).at(0) == counting(ElementType::float32, {4096}, 2));
    EXPECT_TRUE(session.run({{"w", counting(ElementType::float32, {4096}, 3)}}).at(0) ==
                counting(ElementType::float32, {4096}, 6));
  }
}

TEST(Session, CarriesStringsPackedTypesAndEmptyTensors) {
  const NamedTensors inputs{
      {"a", Tensor::from_strings({2}, {"", "größe"})},
      {"b", Tensor::from_bytes(static_cast<ElementType>(22), {3}, "\x21\x03")},
      {"c", counting(ElementType::float32, {0, 2})}};
  const auto results =
      Session(
          parse(
              R"(g (string[2] a, int4[3] b, float[0, 2] c) => (string[2] x, int4[3] y, float[0, 2] z) {
    x = Identity(a) y = Transpose(b) z = Neg(c) })"))
          .run(inputs);
  EXPECT_TRUE(results == (std::vector{inputs.at("a"), inputs.at("b"), inputs.at("c")}));
}

TEST(Session, FlattensASequence) {
  Session session(parse("g (float[3] x) => (seq(float[]) y) { y = SplitToSequence(x) }"));
  const NamedTensors inputs{{"x", counting(ElementType::float32, {3})}};
  EXPECT_EQ(session.run_flattened(inputs).at(0).size(), 3);
  EXPECT_THAT(error_of([&] { session.run(inputs); }), HasSubstr("'y' is not a tensor"));
}

TEST(Session, GivesTheRuntimesCause) {
  EXPECT_THAT(error_of([] { Session(parse("g (float x) => (float y) { y = other.Odd(x) }")); }),
              HasSubstr("Odd"));
}

TEST(Session, StopsALoopThatNeverEnds) {
  Session session(parse(R"(g () => (float y) <bool on = {1}, float x = {0}> {
    y = Loop(, on, x) <body = b (int64 i, bool c, float v) => (bool c, float w) { w = Neg(v) }> })"),
                  {.timeout_seconds = 0.01});
  EXPECT_THAT(error_of([&] { session.run({}); }), HasSubstr("terminate flag"));
}

TEST(Profile, TimesTheNodesThatTheRuntimeReallyRuns) {
  const auto model = parse("g (float[8] x) => (float[8] y) { h = Identity(x) [n] y = Exp(h) }");
  EXPECT_EQ(executed_model(model).graph.nodes.size(), 1);
  const auto times = profile(model, {{"x", counting(ElementType::float32, {8})}}, 3);
  ASSERT_EQ(times.size(), 1);
  EXPECT_EQ(times[0].name + " " + times[0].type + " " + to_string(times[0].inputs.at(0)),
            "n Exp float[8]");
}

TEST(Isolation, ReportsAnAnswerOrHowFarACrashCame) {
  EXPECT_EQ(run_isolated([](auto&) { return std::string(100'000, 'x'); }).answer.size(), 100'000);
  const auto crashed = run_isolated([](std::atomic<int>& progress) {
    progress = 7;
    return std::to_string(std::raise(SIGTERM));
  });
  EXPECT_NE(crashed.crash, "");
  EXPECT_EQ(crashed.progress, 7);
}

TEST(Isolation, PassesMessagesOnAndEndsWorkThatSpins) {
  std::vector<std::string> heard;
  const auto run = run_supervised(
      [](const Supervisor& supervisor) {
        supervisor.tell("one");
        supervisor.tell("");
        supervisor.allow(0.01);
        while (supervisor.progress == 0) {
        }
        return std::string();
      },
      [&](std::string_view message) { heard.emplace_back(message); });
  EXPECT_EQ(run.overrun, Overrun::allowance);
  EXPECT_THAT(heard, testing::ElementsAre("one", ""));
}

TEST(Npz, ReadsBackWhatItWrites) {
  const fixtures::ScratchFolder folder;
  const NamedTensors tensors{{"a/b", counting(ElementType::float16, {2, 3})},
                             {"empty", counting(ElementType::int64, {0})},
                             {"flag", Tensor::scalar(ElementType::boolean, true)},
                             {"words", Tensor::from_strings({2}, {"", "größe"})}};
  write_npz(tensors, folder / "t.npz");
  EXPECT_TRUE(read_npz(folder / "t.npz") == tensors);
  write_npz({}, folder / "none.npz");
  EXPECT_TRUE(read_npz(folder / "none.npz").empty());
}

// From numpy.savez_compressed(f=asfortranarray(arange(6, dtype=">i2").reshape(2, 3)), u=["ö€"]).
constexpr const char* kFromNumpy = "tests/runtime/compressed.npz";

TEST(Npz, ReadsDeflatedFortranBigEndianAndUnicodeArrays) {
  const NamedTensors tensors = read_npz(kFromNumpy);
  EXPECT_TRUE(tensors.at("f") == counting(ElementType::int16, {2, 3}));
  EXPECT_TRUE(tensors.at("u") == Tensor::from_strings({1}, {"ö€"}));
}

TEST(Npz, RefusesTruncatedAndDamagedArchives) {
  std::string bytes(io::map_file(kFromNumpy).bytes);
  EXPECT_THAT(error_of([&] { parse_npz(bytes.substr(0, 200), "t"); }),
              HasSubstr("t: it is truncated"));
  bytes[80] ^= 1;
  EXPECT_THAT(error_of([&] { parse_npz(bytes, "t"); }),
              testing::ContainsRegex("array 'f'.*damaged"));
}

}  // namespace
}  // namespace onnxsat::runtime
