// Custom derivatives, Jacobians, checkpoints, named axes, callbacks and users' operations, through the C++ API.

#include <gtest/gtest.h>

#include "compiler/compile.h"
#include "ir/stage.h"
#include "lisse/callbacks.h"
#include "lisse/checkpoint.h"
#include "lisse/collectives.h"
#include "lisse/custom_derivatives.h"
#include "lisse/jacobians.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operation.h"
#include "lisse/operators.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Array sum_of_cubes(const Array& x) { return lax::reduce_sum(x * x * x, {0}); }

TEST(CustomDerivatives, JvpRuleReplacesTheDerivative) {
  const auto f = custom_jvp([](const Array& x) { return lax::floor(x); },
                            [](const Array& x, const Array& dx) { return std::pair{lax::floor(x), 2 * x * dx}; });
  EXPECT_EQ(floats(vmap(f)(vector_of({1.5, 3}))), Floats({1, 3}));
  EXPECT_EQ(floats(vmap(grad(jit(f)))(vector_of({1.5, 3}))), Floats({3, 6}));
}

TEST(CustomDerivatives, BackwardPassClosesOverATracedValue) {
  const auto loss = [](const Array& x, const Array& limit) {
    const auto clip = custom_vjp([](const Array& v) { return v; }, [](const Array& v) { return std::pair{v, 0}; },
                                 [limit](int /*saved*/, const Array& dy) { return lax::min(dy, limit); });
    return sum_of_cubes(clip(x));
  };
  EXPECT_EQ(floats(grad(jit(loss))(vector_of({1, 2}), vector_of({5, 5}))), Floats({3, 5}));
}

TEST(Jacobians, MatchTheAlgebra) {
  const Array x = vector_of({1, 2});
  EXPECT_EQ(floats(hessian(sum_of_cubes)(x)), Floats({6, 0, 0, 12}));
  const auto both = jacfwd([](const Array& v) { return std::pair{v * v, sum_of_cubes(v)}; })(x);
  EXPECT_EQ(floats(both.second), Floats({3, 12}));
  EXPECT_EQ(floats(linear_transpose([](const Array& v) { return lax::cumsum(v); }, x)(x)), Floats({3, 2}));
}

TEST(Checkpoint, KeepsTheGradient) {
  const auto f = checkpoint(sum_of_cubes, {.policy = checkpoint_policies::dots_saveable});
  EXPECT_EQ(floats(jit(grad(f))(vector_of({1, 2}))), Floats({3, 12}));
}

// The temporary memory of the compiled gradient of 8 layers, each of 6 steps.
size_t bytes_for_gradient(bool multiplies, bool checkpointed) {
  const auto layer = [&](const Arrays& in) {
    Array x = in[1];
    for (int step = 0; step < 6; ++step) {
      x += lax::sin(multiplies ? lax::dot_general(x, in[0], {{1}, {0}}) : x * lax::slice_in_dim(in[0], 0, 1));
    }
    return Arrays{in[0], x};
  };
  const auto loss = [&](Arrays state) {
    for (int i = 0; i < 8; ++i) state = checkpointed ? flat::checkpoint(layer, state) : layer(state);
    return Arrays{lax::reduce_sum(state[1], {0, 1})};
  };
  const auto step = [&](const Arrays& in) {
    const flat::ValueAndGrad result = flat::value_and_grad(loss, in);
    return Arrays{result.outputs[0], result.gradients[0]};
  };
  return compile(stage_closed(step, {{float32, {16, 16}}, {float32, {512, 16}}}), {}, "step").arena_bytes;
}

// Of the 48 steps' values, only the layers' inputs and one layer's steps are alive at once.
TEST(Checkpoint, NeedsLessMemory) {
  for (const bool multiplies : {true, false}) {
    EXPECT_LT(bytes_for_gradient(multiplies, true), bytes_for_gradient(multiplies, false) * 2 / 5);
  }
}

TEST(NamedAxes, ReachThroughJit) {
  const auto share = jit([](const Array& x) { return x / lax::psum(x, "all") + lax::axis_index("all"); });
  EXPECT_EQ(floats(vmap(share, {.axis_name = "all"})(vector_of({1, 3}))), Floats({0.25, 1.75}));
}

TEST(Callbacks, PrintAndComputeUnderJit) {
  const auto f = jit([](const Array& x) {
    const Array index = lax::convert_element_type(x, int32);
    debug::print("{} and {}", {index, lax::reshape(index, {2, 1})});
    const auto swap = [](const Arrays& in) { return Arrays{vector_of({floats(in[0])[1], floats(in[0])[0]})}; };
    return pure_callback(swap, {x.type()}, {x})[0];
  });
  testing::internal::CaptureStdout();
  const Array result = f(vector_of({1, 2}));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "[1 2] and [[1] [2]]\n");
  EXPECT_EQ(floats(result), Floats({2, 1}));
}

TEST(Operation, ReportsWhatItLacks) {
  EXPECT_THROW(Operation({.name = "empty", .result_types = {}, .kernel = {}}), ValueError);
  const Operation first(
      {.name = "first",
       .result_types = [](const std::vector<ArrayType>&) { return std::vector<ArrayType>(1); },
       .kernel = [](const std::vector<KernelInput>& in,
                    const std::vector<KernelOutput>& out) { *out[0].data<float>() = *in[0].data<float>(); }});
  const auto f = [&](const Array& x) { return first({x})[0]; };
  EXPECT_EQ(f(vector_of({7, 8})).item<float>(), 7);
  EXPECT_THROW(grad(f)(vector_of({7, 8})), ValueError);
  EXPECT_THROW(f(Array::from_vector<int>({7})), DTypeError);
}

}  // namespace
}  // namespace lisse
