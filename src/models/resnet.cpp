// ResNet: stages of residual blocks of convolutions, each stage at half the resolution of the last.
#include "lisse/lax.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "models/family.h"
#include "numpy/common.h"

namespace lisse::models {
namespace {

constexpr int64_t kBottleneck = 4, kMostStages = 64;

Ints read_per_stage(const Json& list, const Ints& otherwise, int64_t (*read)(const Json&)) {
  if (list.is_null()) return otherwise;
  Ints values;
  for (const Json& item : list.items()) values.push_back(read(item));
  if (values.empty() || values.size() > kMostStages) list.fail("but must have from 1 to 64 stages");
  return values;
}

void configure_resnet(const Json& json, Settings& s) {
  ResNetSettings& net = s.resnet;
  s.num_channels = json["num_channels"].size(3);
  net.stem_width = json["embedding_size"].size(64);
  net.widths = read_per_stage(json["hidden_sizes"], {256, 512, 1024, 2048}, [](const Json& x) { return x.size(); });
  net.depths = read_per_stage(json["depths"], {3, 4, 6, 3}, [](const Json& x) { return read_depth(x, 1); });
  if (net.depths.size() != net.widths.size()) json["depths"].fail("but must be as long as hidden_sizes");
  const std::string type = json["layer_type"].text("bottleneck");
  if (type != "bottleneck" && type != "basic") json["layer_type"].unimplemented("the types are basic and bottleneck");
  net.is_bottleneck = type == "bottleneck";
  net.first_stage_downsamples = json["downsample_in_first_stage"].flag(false);
  net.bottleneck_downsamples = json["downsample_in_bottleneck"].flag(false);
  s.activation = read_activation(json["hidden_act"], "relu");
  s.hidden_size = net.widths.back();
  s.eps = 1e-5;
}

void describe_layer(ConvNorm& layer, const Tensors& tensors, int64_t in, int64_t out, int64_t kernel, int64_t stride) {
  tensors["convolution"].conv(layer.conv, in, out, {kernel, kernel}, {stride, stride}, kernel / 2, false);
  const Tensors norm = tensors["normalization"];
  norm.array(layer.weight, {.name = "weight", .shape = {out}, .mean = 1});
  norm.array(layer.bias, {.name = "bias", .shape = {out}});
  norm.array(layer.running_mean, {.name = "running_mean", .shape = {out}});
  norm.array(layer.running_var, {.name = "running_var", .shape = {out}, .mean = 1});
  norm.spare("num_batches_tracked", Array::scalar(0, {int64}));
}

void describe_resnet_block(ResNetBlock& block, const ResNetSettings& net, const Tensors& tensors, int64_t in,
                           int64_t out, int64_t stride) {
  const Tensors layers = tensors["layer"], shortcut = tensors["shortcut"];
  if (in != out || stride != 1) describe_layer(shortcut.present(block.shortcut), shortcut, in, out, 1, stride);
  layers.repeat(block.layers, net.is_bottleneck ? 3 : 2);
  if (net.is_bottleneck) {
    const int64_t narrow = out / kBottleneck, first_stride = net.bottleneck_downsamples ? stride : 1;
    describe_layer(block.layers[0], layers["0"], in, narrow, 1, first_stride);
    describe_layer(block.layers[1], layers["1"], narrow, narrow, 3, stride / first_stride);
    describe_layer(block.layers[2], layers["2"], narrow, out, 1, 1);
  } else {
    describe_layer(block.layers[0], layers["0"], in, out, 3, stride);
    describe_layer(block.layers[1], layers["1"], out, out, 3, 1);
  }
}

void describe_resnet(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& resnet = base_of<ResNet>(model, base);
  const ResNetSettings& net = s.resnet;
  describe_layer(resnet.stem, base["embedder.embedder"], s.num_channels, net.stem_width, 7, 2);
  base["encoder.stages"].repeat(resnet.stages, std::ssize(net.depths));
  int64_t width = net.stem_width;
  for (size_t stage = 0; stage < resnet.stages.size(); ++stage) {
    const Tensors blocks = base["encoder.stages"][stage]["layers"];
    blocks.repeat(resnet.stages[stage], net.depths[stage]);
    for (size_t i = 0; i < resnet.stages[stage].size(); ++i) {
      const int64_t stride = i == 0 && (stage > 0 || net.first_stage_downsamples) ? 2 : 1;
      describe_resnet_block(resnet.stages[stage][i], net, blocks[i], width, net.widths[stage], stride);
      width = net.widths[stage];
    }
  }
  if (s.task == Task::kImage) describe_classifier(model.head, s, top["classifier.1"]);
}

Array convolve(const ConvNorm& layer, const Settings& s, const Array& x) {
  const Array y = layer.conv(x);
  const Array scale = widened(layer.weight) * lax::rsqrt(widened(lax::stop_gradient(layer.running_var)) + s.eps);
  const Array shift = widened(layer.bias) - widened(lax::stop_gradient(layer.running_mean)) * scale;
  return cast_like(widened(y) * expand_dims(scale, {1, 2}) + expand_dims(shift, {1, 2}), y);
}

// As in transformers, the config's activation follows the stem and each block, and ReLU serves inside a block.
Array resnet_forward(const Base& base, const Settings& s, const Inputs& inputs, Pass& /*pass*/) {
  const auto& resnet = base_as<ResNet>(base, s);
  Array x = nn::MaxPool2d(3, {.stride = 2, .padding = 1})(s.activation(convolve(resnet.stem, s, inputs.values)));
  for (const std::vector<ResNetBlock>& stage : resnet.stages) {
    for (const ResNetBlock& block : stage) {
      Array y = x;
      for (size_t i = 0; i < block.layers.size(); ++i) y = convolve(block.layers[i], s, i == 0 ? y : nn::relu(y));
      x = s.activation(y + (block.shortcut ? convolve(*block.shortcut, s, x) : x));
    }
  }
  return x;
}

}  // namespace

const Family kResNet{.name = "ResNet",
                     .model_type = "resnet",
                     .base_prefix = "resnet",
                     .tasks = {Task::kBare, Task::kImage},
                     .configure = configure_resnet,
                     .describe = describe_resnet,
                     .forward = resnet_forward};

}  // namespace lisse::models
