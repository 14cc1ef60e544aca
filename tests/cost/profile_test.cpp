#include "cost/target/profile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "cost/examples.h"
#include "cost/measuring/fit.h"
#include "cost/measuring/runner_choice.h"
#include "cost/measuring/timer.h"
#include "cost/measuring/timing_cache.h"
#include "io/error.h"
#include "io/file.h"

namespace onnxsat::cost {
namespace {

using testing::HasSubstr;

std::string profile_with(const std::string& more) {
  return R"({"version": 1, "name": "mine", "devices": [
      {"name": "cpu", "launch": 0, "gigaflops": 2, "gigabytes_per_second": 1}])" +
         more + "}";
}

std::string complaint(const std::string& text) {
  try {
    parse_profile(text, "mine.json");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// The formula's value for a padded Conv of [1, 4, 8, 8] with [6, 4, 3, 3].
double value_of(const std::string& formula) {
  const auto profile = std::make_shared<const Profile>(
      parse_profile(profile_with(R"(, "let": {"twice": "2 * b[0]"}, "kernels": [{"time": {")" +
                                 formula + "\": 1}}]"),
                    ""));
  return estimate(graph_of("float[1,4,8,8] x, float[6,4,3,3] w", "y = Conv<pads=[1,1,1,1]>(x, w)"),
                  {profile})
      .total;
}

TEST(Formula, FollowsTheUsualPrecedence) {
  EXPECT_EQ(value_of("2 + 3 * 4 - 10 / 5 - 1"), 11);
  EXPECT_EQ(value_of("-2 * -3 + 7 % 4"), 9);
  EXPECT_EQ(value_of("not 1 == 2 and (0 or 3 > 2)"), 1);
  EXPECT_EQ(value_of("round_up(13, 8) + max(1, min(5, 2))"), 18);
}

TEST(Formula, ReadsSizesAttributesAndDefinitions) {
  EXPECT_EQ(value_of("a[1] + b[-1] * y.pads[0] + twice"), 19);
  EXPECT_EQ(value_of("inner(b, 0) + outer(y, -1)"), 36 + 48);
  EXPECT_EQ(value_of("(type(a) == 'float') + constant(a) + constant(b) + default(y.absent, 5)"), 7);
  EXPECT_EQ(value_of("steps"), 6 * 64 * 36);
  EXPECT_EQ(value_of("size(e) + 1"), 0);
}

TEST(Profile, OneOfVersion1KeepsItsMeaning) {
  const Profile own = parse_profile(profile_with(""), "");
  EXPECT_THAT(own.skip_groups, testing::IsEmpty());
  EXPECT_EQ(own.thresholds.at("winograd_channels"), 42);
  EXPECT_EQ(own.missing_kernels.size(), load_profile("ort-cpu")->missing_kernels.size());

  const std::string copy = io::read_text("tests/cost/stored/gpu-version-1.json");
  for (const std::string& text : {copy, " " + copy})
    EXPECT_THAT(parse_profile(text, "").skip_groups, testing::ElementsAre("matmul_as_conv"));
}

TEST(Profile, ItsOwnListsReplaceTheDefaultsAndItsThresholdsJoinThem) {
  const Profile profile = parse_profile(profile_with(R"(, "skip_groups": ["winograd"],
      "thresholds": {"narrow_conv": 7, "mine": 0.5},
      "missing_kernels": [{"operators": ["Erf"], "types": ["float"], "before_opset": 13}])"),
                                        "");
  EXPECT_THAT(profile.skip_groups, testing::ElementsAre("winograd"));
  EXPECT_THAT(thresholds_of(profile),
              testing::IsSupersetOf({testing::Pair("narrow_conv", 7.0), testing::Pair("mine", 0.5),
                                     testing::Pair("narrow_image", 16.0)}));
  EXPECT_THAT(missing_kernels_of(profile),
              testing::ElementsAre(testing::FieldsAre("Erf", tensor::ElementType::float32, 13)));
  EXPECT_THAT(complaint(profile_with(R"(, "thresholds": {"narow_conv": 1})")),
              HasSubstr("did you mean 'narrow_conv'"));
  EXPECT_THAT(complaint(profile_with(
                  R"(, "missing_kernels": [{"operators": ["Erf"], "types": ["real"]}])")),
              HasSubstr("/missing_kernels/0/types/0"));
}

TEST(Profile, EveryBuiltInOneLoads) {
  ASSERT_THAT(builtin_profiles(), testing::UnorderedElementsAre("ort-cpu", "generic", "gpu", "npu",
                                                                "openvino", "portable"));
  for (const std::string& name : builtin_profiles()) EXPECT_EQ(name_of(*load_profile(name)), name);
  EXPECT_THAT([] { load_profile("ort_cpu"); },
              testing::ThrowsMessage<Error>(HasSubstr("did you mean 'ort-cpu'")));
}

TEST(Profile, AMistakeIsNamedWithItsPlace) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {R"(, "kernals": [])", "did you mean 'kernels'"},
      {R"(, "kernels": [{"operators": ["Relu."]}])", "/kernels/0/operators/0: unknown operator"},
      {R"(, "kernels": [{"operators": ["Sigmiod"]}])", "/kernels/0/operators/0: unknown operator"},
      {R"(, "kernels": [{"in": ["cpuu"]}])", "did you mean 'cpu'"},
      {R"j(, "kernels": [{"when": "siez(y)"}])j", "did you mean 'size'"},
      {R"(, "kernels": [{"when": "1 +"}])", "expected a name, not the end"},
      {R"(, "kernels": [{"time": {"1": -1}}])", "expected a number from 0"},
      {R"(, "let": {"k": "k + 1"}, "kernels": [{"when": "k"}])", "defined by itself"},
      {R"j(, "fusions": [{"from": "Relu(x)", "to": "F(z)"}])j", "'from' has no 'z'"},
      {R"j(, "fusions": [{"from": "Relu(x)", "to": "F(x)", "main": "x"}])j",
       "must label an operator"},
      {",", "mine.json:2:"},
  };
  for (const auto& [more, expected] : mistakes)
    EXPECT_THAT(complaint(profile_with(more)), HasSubstr(expected));
  EXPECT_THAT(complaint(R"({"version": 3})"), HasSubstr("versions 1 and 2"));
  EXPECT_THAT(complaint(R"({"version": 1, "name": "", "devices": [{"name": "cpu", "launch": 0,
      "gigaflops": 1, "gigabytes_per_second": 1, "layouts": ["tiled"]}]})"),
              HasSubstr("no conversions lead from 'cpu' to 'tiled'"));
}

TEST(Profile, ADamagedOneIsRefusedOrStillPrices) {
  const std::string sound = load_profile("npu")->text;
  const auto graph =
      graph_of("float[1,8,8,8] x, float[8,8,1,1] w", "a = Conv(x, w) b = Relu(a) y = Erf(b)");
  std::mt19937 random(2);
  int loaded = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = sound;
    text[random() % text.size()] = sound[random() % sound.size()];
    if (!complaint(text).empty()) continue;
    ++loaded;
    EXPECT_GT(estimate(graph, {std::make_shared<const Profile>(parse_profile(text, ""))}).total, 0);
  }
  EXPECT_GT(loaded, 10);
}

TEST(Fit, RecoversRatesDespiteAnOutlier) {
  const std::vector<double> truth = {3, 0.5, 20};
  std::vector<Observation> observations;
  std::mt19937 random(3);
  for (int row = 0; row < 40; ++row) {
    const Usage usage = {{0, random() % 10}, {1, 1 + random() % 60}, {2, random() % 2}};
    observations.push_back({usage, predict(usage, truth) * (row == 0 ? 3 : 1)});
  }
  const auto rates = fit_rates(observations, std::vector<double>{1, 1, 10, 7});
  for (std::size_t rate = 0; rate < truth.size(); ++rate)
    EXPECT_NEAR(rates[rate] / truth[rate], 1, 0.03);
  EXPECT_GT(rates[3], 0);
}

TEST(Calibration, EveryBenchmarkIsAValidModel) {
  for (const Benchmark& benchmark : benchmarks()) {
    const tensor::Graph graph = frontend::normalize(build_trial(benchmark).model);
    EXPECT_TRUE(estimate(graph, target("ort-cpu", benchmark.opset)).assumed_sizes.empty())
        << benchmark.nodes;
  }
}

class Cache : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }
  const std::string folder_ = testing::TempDir() + "onnxsat-cache-" + std::to_string(getpid());
};

TEST_F(Cache, KeepsSettingsApart) {
  TimingCache(folder_, "threads 1").store("Conv", 5);
  EXPECT_EQ(TimingCache(folder_, "threads 1").find("Conv"), 5);
  EXPECT_EQ(TimingCache(folder_, "threads 2").find("Conv"), std::nullopt);
}

TEST_F(Cache, SkipsTornAndForeignLines) {
  TimingCache cache(folder_, "s");
  cache.store("before", 1);
  std::ofstream(cache.path(), std::ios::app)
      << "\n{\"version\":2,\"kernel\":\"newer\",\"microseconds\":1}\n{\"version\":1,\"ker";
  cache.store("after", 2);
  const TimingCache reopened(folder_, "s");
  EXPECT_EQ(reopened.find("before"), 1);
  EXPECT_EQ(reopened.find("after"), 2);
  EXPECT_EQ(reopened.find("newer"), std::nullopt);
}

TEST_F(Cache, LosesNothingToASecondWriter) {
  const auto fill = [&](const std::string& prefix) {
    TimingCache cache(folder_, "s");
    for (int entry = 0; entry < 500; ++entry) cache.store(prefix + std::to_string(entry), entry);
  };
  std::thread other(fill, "a");
  fill("b");
  other.join();
  const TimingCache cache(folder_, "s");
  for (int entry = 0; entry < 1000; ++entry) {
    EXPECT_EQ(cache.find((entry % 2 == 0 ? "a" : "b") + std::to_string(entry / 2)), entry / 2);
  }
}

TEST_F(Cache, MeasuredCostsComeFromItTheSecondTime) {
  const auto graph = graph_of("float[1,32,80,80] x, float[32,32,1,1] w",
                              "a = Conv(x, w) b = Tanh(a) y = Mul(a, b)");
  Context context = target();
  context.runner = runtime::linked_runner();
  const auto measured = [&] {
    context.timer = open_timer(context, folder_);
    return estimate(graph, context).total;
  };
  const double first = measured();
  const std::string path = std::filesystem::directory_iterator(folder_)->path().string();
  const std::string stored = io::read_text(path);
  EXPECT_THAT(stored, HasSubstr("opset 17; Conv"));
  EXPECT_THAT(stored, HasSubstr("blocked; Tanh"));
  EXPECT_EQ(measured(), first);
  EXPECT_EQ(io::read_text(path), stored);
}

}  // namespace
}  // namespace onnxsat::cost
