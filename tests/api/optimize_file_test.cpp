#include <gmock/gmock.h>

#include <filesystem>
#include <stdexcept>

#include "fixtures/scratch_folder.h"
#include "onnxsat/onnxsat.h"

namespace onnxsat {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kExample = "examples/branches.onnxtxt";

TEST(OptimizeFile, WritesACheckedResult) {
  const fixtures::ScratchFolder folder;
  const OptimizeResult result =
      optimize_file(kExample, folder / "out.onnx", {.dims = {{"batch", 2}}});
  EXPECT_EQ(result.nodes_before, 10);
  EXPECT_EQ(result.nodes_after, 5);
  EXPECT_LT(result.cost_after, result.cost_before);
  EXPECT_TRUE(result.checked);
  EXPECT_TRUE(result.fallbacks.empty());
  EXPECT_TRUE(result.rules_used.contains("batchnorm_into_conv"));

  const OptimizeResult again =
      optimize_file(folder / "out.onnx", folder / "again.onnx", {.check = false});
  EXPECT_EQ(again.nodes_before, 5);
  EXPECT_FALSE(again.checked);
}

TEST(OptimizeFile, ThrowsForBadInputAndWritesNothing) {
  const fixtures::ScratchFolder folder;
  const std::string out = folder / "out.onnx";
  const auto says = [](const char* text) {
    return ThrowsMessage<std::runtime_error>(HasSubstr(text));
  };
  EXPECT_THAT([&] { optimize_file("missing.onnx", out); }, says("missing.onnx"));
  EXPECT_THAT([&] { optimize_file(kExample, out, {.dims = {{"bach", 2}}}); }, says("'batch'"));
  EXPECT_THAT([&] { optimize_file(kExample, out, {.threads = 0}); }, says("threads"));
  EXPECT_THAT([&] { optimize_file(kExample, out, {.opset = -1}); }, says("opset"));
  EXPECT_THAT([&] { optimize_file(kExample, out, {.max_growth = 0.5}); }, says("max_growth"));
  EXPECT_FALSE(std::filesystem::exists(out));
}

TEST(OptimizeFile, WritesNothingBeyondItsLimits) {
  const fixtures::ScratchFolder folder;
  const std::string out = folder / "out.onnx";
  EXPECT_THAT([&] { optimize_file(kExample, out, {.operators = {"Relu"}}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("is not allowed")));
  EXPECT_THAT([&] { optimize_file(kExample, out, {.max_rank = 3}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("rank 4")));
  EXPECT_FALSE(std::filesystem::exists(out));
  EXPECT_TRUE(optimize_file(kExample, out, {.max_rank = 4}).checked);
}

TEST(OptimizeFile, ReplacesItsModelButNoOtherFileThatItReads) {
  const fixtures::ScratchFolder folder;
  const std::string model = folder / "model.onnx";
  const std::string profile = folder / "target.json";
  std::filesystem::copy_file("cost/profiles/generic.json", profile);
  optimize_file(kExample, model, {.check = false});
  EXPECT_NO_THROW(optimize_file(model, model, {.check = false}));
  EXPECT_THROW(optimize_file(model, profile, {.target = profile}), std::runtime_error);
  EXPECT_EQ(std::filesystem::file_size(profile),
            std::filesystem::file_size("cost/profiles/generic.json"));
}

}  // namespace
}  // namespace onnxsat
