#include <gtest/gtest.h>

#include "onnx/model.h"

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

}  // namespace
}  // namespace lisse::onnx
