// Fusion and memory planning, by counts of kernels and bytes.

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/plan/memory.h"
#include "ir/stage.h"
#include "lisse/flat.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/operators.h"
#include "primitives/indexing.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Program program_of(const flat::Function& f, Span<Shape> shapes) {
  std::vector<ArrayType> types;
  for (const Shape& shape : shapes) types.push_back({float32, shape});
  Dump dump("test");
  return lower(*simplify(stage_closed(f, types), dump));
}

size_t kernels(const flat::Function& f, Span<Shape> shapes) { return program_of(f, shapes).launches.size(); }

Array row_mean(const Array& x) { return lax::expand_dims(lax::reduce_sum(x, {1}), {1}) / x.dim(1).value(); }

// f's result and the cotangents of its arguments. The last argument is the result's cotangent.
flat::Function with_backward(const flat::Function& f) {
  return [f](const Arrays& in) {
    const flat::Linearized forward = flat::vjp(f, {in.begin(), in.end() - 1});
    Arrays results = forward.linear({in.back()});
    results.push_back(forward.outputs[0]);
    return results;
  };
}

TEST(Fusion, BiasAndGeluAfterAMatmulAddNoKernel) {
  const auto layer = [](const Arrays& in) { return Arrays{nn::gelu(product(in[0], in[1]) + in[2])}; };
  const Program program = program_of(layer, {{64, 48}, {48, 40}, {40}});
  EXPECT_EQ(program.launches.size(), 1);
  EXPECT_EQ(plan_memory(program, {}).arena_bytes, 0);
}

TEST(Fusion, SoftmaxIsOneKernelAndSoIsItWithItsGradient) {
  const auto softmax = [](const Arrays& in) { return Arrays{nn::softmax(in[0])}; };
  EXPECT_EQ(kernels(softmax, {{33, 100}}), 1);
  EXPECT_EQ(kernels(softmax, {{2, 3, 33, 100}}), 1);
  EXPECT_EQ(kernels(with_backward(softmax), {{33, 100}, {33, 100}}), 1);
}

TEST(Fusion, LayerNormAndItsGradientsReadTheirInputsOnce) {
  const auto normalize = [](const Arrays& in) {
    const Array centred = in[0] - row_mean(in[0]);
    return Arrays{centred * lax::rsqrt(row_mean(lax::square(centred)) + 1e-5) * in[1] + in[2]};
  };
  EXPECT_EQ(kernels(normalize, {{512, 96}, {96}, {96}}), 1);
  // Two small kernels add up the partial gradients of the scale and the shift.
  const Program both = program_of(with_backward(normalize), {{512, 96}, {96}, {96}, {512, 96}});
  EXPECT_EQ(both.launches.size(), 3);
  EXPECT_LT(plan_memory(both, {}).arena_bytes, 512 * 96 * 4 / 8);
}

TEST(Fusion, ViewsCostNoKernel) {
  const auto chain = [](const Arrays& in) {
    const Array heads = lax::transpose(lax::reshape(in[0], {6, 4, 10}), {1, 0, 2});
    return Arrays{lax::exp(lax::rev(lax::slice_in_dim(heads, 1, 5, 2, 1), {2}))};
  };
  EXPECT_EQ(kernels(chain, {{6, 40}}), 1);
  EXPECT_EQ(kernels([](const Arrays& in) { return Arrays{lax::reshape(in[0], {240})}; }, {{6, 40}}), 0);
  const auto gram = [](const Arrays& in) { return Arrays{product(lax::transpose(in[0], {1, 0}), in[0])}; };
  EXPECT_EQ(kernels(gram, {{6, 40}}), 1);
}

TEST(Fusion, AdamIsOnePassAndUpdatesDonatedArraysInPlace) {
  const auto adam = [](const Arrays& in) {
    const Array mean = 0.9 * in[1] + 0.1 * in[3], variance = 0.999 * in[2] + 0.001 * lax::square(in[3]);
    return Arrays{in[0] - 1e-3 * mean / (lax::sqrt(variance) + 1e-8), mean, variance};
  };
  const Program program = program_of(adam, {{30, 20}, {30, 20}, {30, 20}, {30, 20}});
  EXPECT_EQ(program.launches.size(), 1);
  for (const Executable::Result& result : plan_memory(program, {true, true, true, false}).results)
    EXPECT_GE(result.donor, 0);
}

TEST(Fusion, AValueReadAtSeveralOffsetsIsNotRecomputed) {
  const auto smooth = [](const Arrays& in) {
    Array x = in[0];
    for (int step = 0; step < 40; ++step) x = lax::pad(x, 0, {{1, -1}}) + lax::pad(x, 0, {{-1, 1}});
    return Arrays{x};
  };
  EXPECT_EQ(kernels(smooth, {{1000}}), 40);
}

TEST(Fusion, ARunningSumTakesInWhatFeedsIt) {
  for (const int64_t axis : {0, 1}) {
    const auto running = [=](const Arrays& in) { return Arrays{lax::cumsum(lax::exp(in[0]), axis, true)}; };
    const Program program = program_of(running, {{700, 900}});
    ASSERT_EQ(program.launches.size(), 1);
    EXPECT_GT(std::get<LoopLaunch>(program.launches[0].work).grid.tasks(), 2);
  }
}

TEST(Fusion, TheGradientOfASplitIsOneKernelWithNoGuard) {
  const auto gate = [](const Arrays& in) {
    const Array left = lax::slice_in_dim(in[0], 0, 50, 1, 1), right = lax::slice_in_dim(in[0], 50, 100, 1, 1);
    return Arrays{lax::tanh(left) * lax::logistic(right)};
  };
  const Program program = program_of(with_backward(gate), {{33, 100}, {33, 50}});
  ASSERT_EQ(program.launches.size(), 1);
  for (const ExprNode& node : std::get<LoopLaunch>(program.launches[0].work).kernel.exprs)
    EXPECT_FALSE(node.kind == ExprKind::kLoad && node.operands.size() > 1);
}

TEST(Fusion, ATransposeReadsBands) {
  const auto permute = [](const Arrays& in) { return Arrays{lax::transpose(in[0], {2, 1, 0})}; };
  EXPECT_TRUE(std::get<LoopLaunch>(program_of(permute, {{30, 5, 41}}).launches.at(0).work).kernel.in_bands);
}

TEST(Fusion, ACrossEntropyAndItsGradientStoreNothingAsLargeAsTheLogits) {
  const auto loss = [](const Arrays& in) {
    const Array labels = lax::convert_element_type(in[1], int32);
    return Arrays{lax::reshape(gather(nn::log_softmax(in[0]), {labels}, {{1}, {1}, 1}), {300})};
  };
  const Program program = program_of(with_backward(loss), {{300, 1000}, {300}, {300}});
  const auto is_large = [](const Tensor& tensor) { return tensor.type.nbytes() >= int64_t{300} * 1000; };
  EXPECT_EQ(std::count_if(program.tensors.begin(), program.tensors.end(), is_large), 2);
}

TEST(Fusion, AnEmbeddingsGradientIsAddedUpInPlaceByManyTasks) {
  const auto embed = [](const Arrays& in) {
    return Arrays{gather(in[0], {lax::convert_element_type(in[1], int32)}, {{0}, {1}})};
  };
  const Program program = program_of(with_backward(embed), {{5000, 768}, {2000}, {2000, 1, 768}});
  EXPECT_LT(plan_memory(program, {}).arena_bytes, 2000 * 16);
  const auto is_shared_scatter = [](const Launch& launch) {
    const auto* loops = std::get_if<LoopLaunch>(&launch.work);
    return loops != nullptr && loops->kernel.ordered && loops->grid.tasks() > 1;
  };
  EXPECT_TRUE(std::any_of(program.launches.begin(), program.launches.end(), is_shared_scatter));
}

TEST(Fusion, OuterProductsThatAreOnlySummedAreNeverStored) {
  const auto clip = [](const Arrays& in) {
    const Array outer = lax::dot_general(in[0], in[1], {{}, {}, {0}, {0}});
    const Array weights = lax::rsqrt(lax::reduce_sum(lax::square(outer), {1, 2}));
    return Arrays{lax::dot_general(weights, outer, {{0}, {0}})};
  };
  const Program program = program_of(clip, {{33, 101}, {33, 77}});
  EXPECT_LT(plan_memory(program, {}).arena_bytes, 2 * 33 * (101 + 77) * 4);
  EXPECT_TRUE(std::holds_alternative<MatmulLaunch>(program.launches.back().work));
}

TEST(MemoryPlan, TemporariesThatAreNeverAliveTogetherShareMemory) {
  const auto deep = [](const Arrays& in) {
    Array x = in[0];
    for (int layer = 0; layer < 20; ++layer) x = lax::tanh(product(x, in[1]));
    return Arrays{x};
  };
  constexpr size_t kActivationBytes = size_t{128} * 64 * 4;
  EXPECT_LT(plan_memory(program_of(deep, {{128, 64}, {64, 64}}), {}).arena_bytes, 3 * kActivationBytes);
}

TEST(MemoryPlan, AnArgumentReadAtAnotherPositionIsNotOverwritten) {
  const Program program = program_of([](const Arrays& in) { return Arrays{in[0] + lax::rev(in[0], {0})}; }, {{100}});
  EXPECT_EQ(plan_memory(program, {true}).results[0].donor, -1);
}

}  // namespace
}  // namespace lisse
