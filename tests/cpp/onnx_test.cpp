#include <gtest/gtest.h>

#include "../fuzz/read_onnx.h"
#include "lisse/lax.h"
#include "lisse/onnx.h"
#include "lisse/transforms.h"
#include "onnx/model.h"
#include "sandbox.h"

namespace lisse::onnx {
namespace {

using proto::DataType;

// y = leaky_relu(x @ weight), for x of shape [batch, 2].
proto::Model small_model() {
  const std::vector<proto::Dimension> shape{{.name = "batch"}, {.size = 2}};
  return {.ir_version = 8,
          .opsets = {{"", 17}},
          .graph = {
              .name = "small",
              .nodes = {{"MatMul", {"x", "weight"}, {"product"}}, {"LeakyRelu", {"product"}, {"y"}, {{"alpha", 0.5F}}}},
              .initializers = {proto::Tensor::of("weight", Array::from_vector<float>({1, 2, 3, -4}, Shape{2, 2}))},
              .inputs = {{"x", {DataType::kFloat, shape}}},
              .outputs = {{"y", {DataType::kFloat, shape}}}}};
}

TEST(Onnx, DecodesWhatItEncodes) {
  const std::string bytes = proto::encode(small_model());
  const proto::Model model = proto::decode(proto::Bytes::holding(bytes), "the model");
  EXPECT_EQ(model.graph.nodes.at(1).op_type, "LeakyRelu");
  EXPECT_EQ(std::get<float>(model.graph.nodes.at(1).attributes.at(0).value), 0.5F);
  EXPECT_EQ(proto::encode(model), bytes);
}

TEST(Onnx, AModelIsAFunctionOfItsParameters) {
  const Model model = parse(proto::encode(small_model()));
  EXPECT_EQ(model.function.inputs().at(0).shape, (Shape{Dim::named("batch"), 2}));
  const Array x = Array::from_vector<float>({1, 1}, Shape{1, 2});
  EXPECT_EQ(model.function(model.parameters, {x})[0].to_vector<float>(), (std::vector<float>{4, -1}));

  const auto total = [&](const Parameters& parameters) {
    return lax::reduce_sum(model.function(parameters, {x})[0], {0, 1});
  };
  EXPECT_EQ(grad(total)(model.parameters).at("weight").to_vector<float>(), (std::vector<float>{1, 0.5, 1, 0.5}));
}

TEST(Onnx, TheFuzzersCorpusIsReadOrRefused) {
  const sandbox::TemporaryFolder folder;
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(LISSE_TESTS "/fuzz/onnx_corpus")) {
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    EXPECT_EQ(fuzz::read_onnx(bytes.str(), folder.path()), entry.path().filename().string().starts_with("sound"))
        << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace lisse::onnx
