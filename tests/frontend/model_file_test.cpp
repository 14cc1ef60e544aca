#include "frontend/model_file.h"

#include <gmock/gmock.h>

#include <random>

#include "fixtures/error_of.h"
#include "fixtures/scratch_folder.h"
#include "frontend/schema.h"
#include "io/file.h"

namespace onnxsat::frontend {
namespace {

namespace fs = std::filesystem;
using fixtures::error_of;
using fixtures::ScratchFolder;
using tensor::ElementType;
using tensor::Model;
using tensor::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string with_header(const std::string& graph, int opset = 17) {
  return R"(<ir_version: 8, opset_import: ["": )" + std::to_string(opset) + R"(, "local": 1]>)" +
         graph;
}
Model parse(const std::string& graph, int opset = 17) {
  return parse_model(with_header(graph, opset));
}
std::string refusal(const std::string& graph) {
  return error_of([&] { parse(graph); });
}

Tensor random_bits(ElementType element, std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes((count * bits_of(element) + 7) / 8, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return Tensor::from_bytes(element, {count}, bytes);
}

Model giving(const Tensor& data) {
  Model model{.opsets = {{"", 21}}};
  model.graph.add_output("y", model.graph.add_constant(data));
  return model;
}

Tensor given_by(const Model& model) {
  return model.graph[model.graph.outputs.at(0).value].data.value_or(Tensor());
}

constexpr const char* kNested = R"(g (bool c, float[N] x) => (float[N] y) {
  y = If(c) <then_branch = a () => (float[N] t) {
               t = If(c) <then_branch = p () => (float[N] u) { u = Neg(h) },
                          else_branch = q () => (float[N] u) { u = Abs(h) }> },
             else_branch = b () => (float[N] t) { t = Exp(x) }>
  h = Relu(x) })";

TEST(ReadModel, SortsNodesAndSharesCapturesBetweenBodies) {
  const Model model = parse(kNested);
  ASSERT_EQ(model.graph.nodes.size(), 2);
  const auto& branch = model.graph.nodes[1];
  ASSERT_EQ(branch.op.captures, 3);
  for (const auto& attribute : branch.op.attributes) {
    EXPECT_EQ(std::get<tensor::Body>(attribute.value)->captures.size(), 3);
  }
  EXPECT_THAT(to_text(model), testing::AllOf(HasSubstr("u = Neg(h)"), HasSubstr("u = Abs(h)"),
                                             HasSubstr("t = Exp(x)")));
  EXPECT_EQ(to_text(deserialize(serialize(model))), to_text(model));
}

TEST(ReadModel, TakesConstantNodesAsValuesAndNoShapeFromValueInfo) {
  const Model model = parse(R"(g (float[2] x) => (float[2] y) <float[7] h> {
    k = Constant<value_floats = [1.0, 2.0]>()  h = Add(x, k)  y = Relu(h) })");
  ASSERT_EQ(model.graph.nodes.size(), 2);
  EXPECT_EQ(to_string(model.graph[model.graph.nodes[0].inputs[1]].type), "float[2]");
  EXPECT_FALSE(model.graph[model.graph.nodes[0].outputs[0]].type.shape);
}

TEST(ReadModel, NamesWhatMakesAGraphInvalid) {
  const std::string head = "g (float[2] x) => (float[2] y) ";
  EXPECT_THAT(refusal(head + "{ y = Add(x, h) h = Relu(y) }"), HasSubstr("cycle"));
  EXPECT_THAT(refusal(head + "{ [n] y = Relu(z) }"),
              HasSubstr("node 'n' (Relu): nothing defines 'z'"));
  EXPECT_THAT(refusal(head + "{ y = Relu(x) y = Neg(x) }"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(refusal(head + "{ h = Relu(x) }"), HasSubstr("nothing defines the output 'y'"));
  EXPECT_THAT(refusal(head + "{ y = Add(x) }"), HasSubstr("not a valid Add in opset 17"));
  EXPECT_THAT(refusal(head + "<float[3] w = {1}> { y = Add(x, w) }"), HasSubstr("holds 4 bytes"));
  EXPECT_THAT(refusal(head + "<float[9999999, 9999999] w = {1}> { y = Add(x, w) }"),
              HasSubstr("limit"));
  EXPECT_THAT(refusal(head + "{\n y = Relu(x }"), HasSubstr("<text>:2:13"));
  EXPECT_THAT(refusal(head + std::string(9999, '(')), HasSubstr("nested deeper"));
  EXPECT_THAT(
      refusal(head + R"({ y = local.F(x) } <domain: "local"> F (a) => (b) { b = local.F(a) })"),
      HasSubstr("'F' calls itself"));
}

TEST(ReadModel, KnowsWhichNodesAreDeterministic) {
  const Model model = parse(R"(g (float[2] x, bool mode) => (float[2] a) <bool off = {0}> {
    a = Dropout(x, , off)  b = Dropout(x, , mode)  c = RandomUniformLike(x)  d = other.Op(x)
    e = local.Noisy(x)  f = local.Plain(x)
    i = If(mode) <then_branch = t () => (float[2] u) { u = Bernoulli(x) },
                  else_branch = e () => (float[2] u) { u = Neg(x) }> }
    <domain: "local", opset_import: ["": 17]> Noisy (p) => (q) { q = RandomNormalLike(p) }
    <domain: "local", opset_import: ["": 17]> Plain (p) => (q) { q = Neg(p) })");
  std::vector<bool> found;
  for (const auto& node : model.graph.nodes) found.push_back(node.op.deterministic);
  EXPECT_THAT(found, ElementsAre(true, false, false, false, false, true, false));
}

TEST(ReadModel, CallsOtherFilesWhatTheyAre) {
  const auto message = [](const std::string& bytes) {
    return error_of([&] { deserialize(bytes, "m"); });
  };
  EXPECT_EQ(message(""), "m: it is empty");
  EXPECT_THAT(message("version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("Git LFS pointer"));
  EXPECT_THAT(message("\n<!DOCTYPE html>"), HasSubstr("web page"));
  EXPECT_THAT(message(with_header(kNested)), HasSubstr(".onnxtxt"));
  const std::string whole = serialize(giving(random_bits(ElementType::float32, 300, 1)));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    ASSERT_THAT(message(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(ReadModel, TakesTextAsPeopleSaveIt) {
  const ScratchFolder folder;
  io::write_file(
      folder / "M.ONNXTXT",
      "\xEF\xBB\xBF" +
          with_header("\r\ng (float[2] \"größe\") => (float[2] y) {\r\n\ty = Neg(\"größe\")}"));
  EXPECT_EQ(read_model(folder / "M.ONNXTXT").graph.values[0].name, "größe");
}

TEST(WriteModel, CopiesAliasedOutputsAndMakesNamesUnique) {
  Model model = parse(
      "g (float[2] x) => (float[2] y, float[2] x) { [n] h = Relu(x) [n] i = Neg(h) y = Abs(i) }");
  auto& graph = model.graph;
  graph[graph.nodes[1].outputs[0]].name = "h";
  graph.add_output("same", graph.outputs[0].value);
  graph.add_output("passed", graph.inputs[0]);
  EXPECT_THAT(to_text(model), HasSubstr("[n] h = Relu(x)\n  [n_1] h_1 = Neg(h)\n  y = Abs(h_1)\n"
                                        "  same = Identity(y)\n  passed = Identity(x)\n"));
}

TEST(WriteModel, RenamesABodysValueThatWouldHideAnOuterOne) {
  Model model = parse(kNested);
  model.graph[model.graph.nodes[0].outputs[0]].name = "u";
  EXPECT_THAT(to_text(model), HasSubstr("u_1 = Neg(u)"));
}

TEST(WriteModel, KeepsDeclarationsMetadataAndCalledFunctions) {
  const Model model =
      parse_model(R"(<ir_version: 8, opset_import: ["": 17, "local": 1], doc_string: "doc",
      metadata_props: ["k": "v"]> g (float[-1, ?, N] x, seq(int64[M]) unused) => (float[] y) { y = local.A(x) }
    <domain: "local", opset_import: ["local": 1]> A (p) => (q) { q = local.B<k = 2.0>(p) }
    <domain: "local", opset_import: ["": 17]> B <k> (p) => (q) { q = Elu<alpha: float = @k>(p) }
    <domain: "local", opset_import: ["": 17]> Idle (p) => (q) { q = Neg(p) })");
  const std::string text = to_text(deserialize(serialize(model)));
  for (const char* part : {"(float[-1, ?, N] x, seq(int64[M]) unused) => (float[] y)",
                           R"("k": "v")", R"(doc_string: "doc")", "alpha: float = @k"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
  EXPECT_THAT(text, Not(HasSubstr("Idle")));
  EXPECT_EQ(to_text(parse_model(text)), text);
}

TEST(WriteModel, PrintsAnAttributeReferenceThatStatesNoType) {
  const std::string text = to_text(parse(R"(g (float x) => (float y) { y = local.F<k = 1>(x) }
    <domain: "local", opset_import: ["other": 1]> F <k> (p) => (q) { q = other.Op<a = @k>(p) })"));
  EXPECT_EQ(to_text(parse_model(text)), text);
}

TEST(WriteModel, RaisesTheIrVersionOnlyWhereItMust) {
  Model model = parse_model(
      R"(<ir_version: 3, opset_import: ["": 9]> g (float w = {1}) => (float y) { y = Neg(w) })");
  EXPECT_EQ(deserialize(serialize(model)).ir_version, 3);
  model.graph.inputs.clear();
  EXPECT_EQ(deserialize(serialize(model)).ir_version, 4);
  model.opsets[""] = 21;
  model.graph.nodes[0].op.domain = "com.microsoft";
  EXPECT_EQ(deserialize(serialize(model)).ir_version, 10);
  EXPECT_EQ(deserialize(serialize(model)).opsets.at("com.microsoft"), 1);
}

TEST(WriteModel, EveryElementTypeReadsBackBitForBit) {
  for (int number = 1; number <= 26; ++number) {
    const auto element = static_cast<ElementType>(number);
    if (element == ElementType::string) continue;
    for (const int count : {0, 5, 3001}) {
      const Tensor data = random_bits(element, count, number);
      EXPECT_TRUE(given_by(parse_model(to_text(giving(data)))) == data) << number;
      EXPECT_TRUE(given_by(deserialize(serialize(giving(data)))) == data) << number;
      EXPECT_EQ(file_size(giving(data)), serialize(giving(data)).size());
    }
  }
}

TEST(WriteModel, TextKeepsAwkwardValuesInStandardSyntax) {
  const std::vector<tensor::Scalar> values{-0.0,    1e-45,    1e-39,     5e-324,
                                           1.0 / 3, HUGE_VAL, -HUGE_VAL, double{NAN}};
  for (const Tensor& data : {Tensor::from_scalars(ElementType::float32, {8}, values),
                             Tensor::from_scalars(ElementType::float64, {8}, values),
                             Tensor::from_strings({2}, {"a\"\\\n#", std::string("\0x", 2)})}) {
    EXPECT_THAT(to_text(giving(data)), Not(HasSubstr("hex")));
    EXPECT_TRUE(given_by(parse_model(to_text(giving(data)))) == data);
  }
  EXPECT_THAT(
      to_text(
          parse(R"(g (float["a b"] x) => (float y) { y = o.Op<a = -0.0, b = -inf, c = nan>(x) })")),
      testing::AllOf(HasSubstr("-0.0, b: float = -inf, c: float = nan"), HasSubstr(R"(["a b"])")));
}

class ExternalData : public testing::Test {
 protected:
  std::string model_at(const std::string& location, const std::string& name = "m.onnxtxt") {
    io::write_file(folder / name,
                   with_header(R"(g () => (float[512] y) <float[512] y = ["location": ")" +
                               location + R"("]> {})"));
    return folder / name;
  }
  std::string refusal_of(const std::string& location) {
    fs::create_directory(folder / "in");
    return error_of([&] { read_model(model_at(location, "in/m.onnxtxt")); });
  }

  ScratchFolder folder;
  Tensor weight = random_bits(ElementType::float32, 512, 1);
};

TEST_F(ExternalData, IsWrittenAgainUnderANewNameWhenItChanges) {
  io::write_file(folder / "w", weight.bytes());
  Model model = read_model(model_at("w"));
  EXPECT_EQ(size_on_disk(model), fs::file_size(folder / "m.onnxtxt") + 2048);
  write_model(model, folder / "out.onnx");
  const auto first = folder.names();
  ASSERT_EQ(first.size(), 4);
  write_model(read_model(folder / "out.onnx"), folder / "out.onnx");
  EXPECT_EQ(folder.names(), first);
  EXPECT_TRUE(given_by(read_model(folder / "out.onnx")) == weight);

  model.graph.values[0].data = random_bits(ElementType::float32, 512, 2);
  EXPECT_THAT(write_model(model, folder / "out.onnx").notes,
              ElementsAre(HasSubstr(".data is no longer used")));
  EXPECT_EQ(folder.names().size(), 5);
  EXPECT_THAT(folder.names(), testing::IsSupersetOf(first));
  EXPECT_TRUE(given_by(read_model(folder / "out.onnx")) == given_by(model));
}

TEST_F(ExternalData, OfTheInputSurvivesEvenUnderTheOutputsName) {
  io::write_file(folder / "w", weight.bytes());
  write_model(read_model(model_at("w")), folder / "out.onnx");
  fs::rename(folder / "out.onnx", folder / "in.onnx");
  Model model = read_model(folder / "in.onnx");
  model.graph.values[0].data = random_bits(ElementType::float32, 512, 2);
  write_model(model, folder / "out.onnx");
  EXPECT_TRUE(given_by(read_model(folder / "in.onnx")) == weight);
}

TEST_F(ExternalData, ThatWasEditedIsNotOverwrittenUnderItsOldHash) {
  io::write_file(folder / "w", weight.bytes());
  const Model model = read_model(model_at("w"));
  const auto first = write_model(model, folder / "out.onnx").data_file;
  fs::copy_file(folder / "out.onnx", folder / "tuned.onnx");
  const Tensor tuned = random_bits(ElementType::float32, 512, 2);
  io::write_file(first.value_or(""), tuned.bytes());
  EXPECT_NE(write_model(model, folder / "out.onnx").data_file, first);
  EXPECT_TRUE(given_by(read_model(folder / "out.onnx")) == weight);
  EXPECT_TRUE(given_by(read_model(folder / "tuned.onnx")) == tuned);
}

TEST_F(ExternalData, IsNoPlaceForTheModelUnderAnyName) {
  io::write_file(folder / "w", weight.bytes());
  fs::create_directory_symlink(folder / ".", folder / "again");
  const Model model = read_model(model_at("w"));
  for (const char* name : {"w", "again/w"}) {
    EXPECT_THAT(error_of([&] { check_destination(model, folder / name); }), HasSubstr("weights"));
    EXPECT_THAT(error_of([&] { write_model(model, folder / name); }), HasSubstr("weights"));
  }
  EXPECT_EQ(io::map_file(folder / "w").bytes, weight.bytes());
}

TEST_F(ExternalData, MustBeWholeAndInTheModelsFolder) {
  io::write_file(folder / "w", weight.bytes());
  EXPECT_THAT(refusal_of("../w"), HasSubstr("outside"));
  EXPECT_THAT(refusal_of(folder / "w"), HasSubstr("outside"));
  fs::create_symlink(folder / "w", folder / "in/link");
  EXPECT_THAT(refusal_of("link"), HasSubstr("outside"));
  EXPECT_THAT(refusal_of("absent"), HasSubstr("'absent' cannot be read"));
  io::write_file(folder / "in/short", "1234");
  EXPECT_THAT(refusal_of("short"), HasSubstr("'short' is too short"));
}

TEST_F(ExternalData, MayBeALinkIntoTheFolderThatTheModelLinksTo) {
  fs::create_directory(folder / "blobs");
  fs::create_directory(folder / "snapshot");
  io::write_file(folder / "blobs/2", weight.bytes());
  fs::create_symlink(model_at("w", "blobs/1"), folder / "snapshot/m.onnxtxt");
  fs::create_symlink("../blobs/2", folder / "snapshot/w");
  EXPECT_TRUE(given_by(read_model(folder / "snapshot/m.onnxtxt")) == weight);
}

Operand floats(const tensor::Shape& shape) { return {.type = {ElementType::float32, shape}}; }
Operand list(const std::vector<std::int64_t>& values) {
  return {.type = Tensor::list(values).type(), .data = Tensor::list(values)};
}

TEST(TypeInference, MapsTermsBackAndLeavesTheRestUnknown) {
  const TypeInference inference(parse("g () => () {}"));
  const tensor::Term odd = tensor::dimension("n") * 2 + 1;
  const auto top = inference.infer({.type = "TopK"}, std::vector{floats({odd, 9}), list({4})}, 2);
  EXPECT_EQ(top[1].element, ElementType::int64);
  EXPECT_THAT(top[1].shape, testing::Optional(ElementsAre(odd, tensor::Term(4))));
  const auto found = inference.infer({.type = "NonZero"}, std::vector{floats({odd})}, 1);
  EXPECT_THAT(found[0].shape, testing::Optional(ElementsAre(tensor::Term(1), std::nullopt)));
}

TEST(TypeInference, GivesTheElementTypeWhereShapesClash) {
  const auto types = TypeInference(parse("g () => () {}"))
                         .infer({.type = "Add"}, std::vector{floats({2}), floats({3})}, 1);
  EXPECT_EQ(types[0].element, ElementType::float32);
  EXPECT_FALSE(types[0].shape);
}

TEST(TypeInference, LooksIntoLocalFunctions) {
  const Model model = parse(R"(g (float[2] x) => (float y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 17]> F (p) => (q) { q = Transpose(p) })");
  const auto types =
      TypeInference(model).infer(model.graph.nodes[0].op, std::vector{floats({2, 3})}, 1);
  EXPECT_THAT(types[0].shape, testing::Optional(ElementsAre(tensor::Term(3), tensor::Term(2))));
}

TEST(Schema, KnowsVersionsAndElementTypes) {
  EXPECT_EQ(since_version("Softmax", 12), 11);
  EXPECT_EQ(since_version("Gelu", 19), 0);
  EXPECT_FALSE(accepts_element("Relu", 13, 0, ElementType::int32));
  EXPECT_TRUE(accepts_element("Relu", 14, 0, ElementType::int32));
  EXPECT_TRUE(accepts_element("Concat", 13, 5, ElementType::string));
}

TEST(ConvertNode, KeepsAWidenedOperatorAndAdaptsOrRefusesAChangedOne) {
  const auto operand_count = [](const tensor::Op& op, const Operand& operand, int from, int to) {
    const auto graph = convert_node(op, std::vector{operand}, 1, from, to);
    return graph ? std::ssize(graph->nodes.back().inputs) : -1;
  };
  EXPECT_EQ(operand_count({.type = "Relu"}, floats({2}), 14, 7), 1);
  EXPECT_EQ(operand_count({.type = "Relu"}, list({2}), 14, 13), -1);
  EXPECT_EQ(operand_count({.type = "ReduceL1", .attributes = {{"axes", tensor::Terms{0}}}},
                          floats({2}), 13, 18),
            2);
  EXPECT_EQ(operand_count({.type = "Hardmax"}, floats({2, 3, 4}), 11, 13), -1);
  EXPECT_EQ(operand_count({.type = "Mish"}, floats({2}), 18, 17), -1);
}

}  // namespace
}  // namespace onnxsat::frontend
