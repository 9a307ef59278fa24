// Paths, raveling, gradient checks, and the C++ spellings of convolution and of lax's short forms.

#include <gtest/gtest.h>

#include <numeric>
#include <sstream>

#include "expect_throw.h"
#include "lisse/convolution.h"
#include "lisse/lax.h"
#include "lisse/numpy/aliases.h"
#include "lisse/operators.h"
#include "lisse/print.h"
#include "lisse/shorthand.h"
#include "lisse/test_util.h"
#include "lisse/transforms.h"
#include "lisse/tree_util.h"
#include "small_arrays.h"

namespace lisse {
namespace {

struct Network {
  std::vector<Array> weights;
  Array steps;
  LISSE_FIELDS(weights, steps);
};

Network model() {
  return {{Array::from_vector(Floats{1, 2, 3, 4}, Shape{2, 2}), Array::from_vector(Floats{5})},
          Array::scalar(6, {int32})};
}

TEST(TreeUtil, PathsNameTheFields) {
  const auto doubled_if_first = [](const std::string& path, const Array& x) {
    return path == ".weights[0]" ? 2 * x : x;
  };
  const auto leaves = tree::leaves_with_path(tree::map_with_path(doubled_if_first, model()));
  EXPECT_EQ(leaves[0].second.to_vector<float>(), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(leaves[1].second.to_vector<float>(), Floats{5});
  EXPECT_EQ(leaves[2].first, ".steps");
}

TEST(TreeUtil, RavelsAndRestoresShapesAndDtypes) {
  const auto [vector, unravel] = flatten_util::ravel_pytree(model());
  EXPECT_EQ(vector.to_vector<float>(), (Floats{1, 2, 3, 4, 5, 6}));
  const Network moved = unravel(vector + 1);
  EXPECT_EQ(moved.weights[0].shape(), (Shape{2, 2}));
  EXPECT_EQ(moved.steps.dtype(), int32);
  EXPECT_EQ(moved.steps.item<int>(), 7);
  EXPECT_THROW_SAYING(unravel(moved.weights[1]), ShapeError, "6 elements, but got f32[1]");
}

TEST(CheckGrads, FindsAWrongDerivativeAtItsOrder) {
  const Arrays at{Array::from_vector(std::vector<double>{0.3, -0.7})};
  EXPECT_NO_THROW(test_util::check_grads([](const Arrays& x) { return Arrays{arctan(x[0]) * x[0]}; }, at, 3));
  // x squared, with the right slope but no curvature.
  const auto flattened = [](const Arrays& x) {
    const Array fixed = lax::stop_gradient(x[0]);
    return Arrays{fixed * (2 * x[0] - fixed)};
  };
  EXPECT_NO_THROW(test_util::check_grads(flattened, at, 1));
  EXPECT_THROW_SAYING(test_util::check_grads(flattened, at, 2), ValueError, "the jvp of the jvp of f");
}

TEST(Lax, ConvolvesAndPools) {
  const Array signal = lax::broadcast_to_rank(Array::from_vector(Floats{1, 2, 4, 8, 16}), 3);
  const Array difference = lax::broadcast_to_rank(Array::from_vector(Floats{-1, 1}), 3);
  const Array steps = lax::conv_general_dilated(signal, difference, {.padding = lax::PaddingType::kSame});
  EXPECT_EQ(steps.to_vector<float>(), (Floats{1, 2, 4, 8, -16}));
  const Array pooled =
      lax::reduce_window(lax::collapse(steps, 0), 0, lax::Monoid::kMax, {.window = {2}, .strides = {2}});
  EXPECT_EQ(pooled.to_vector<float>(), (Floats{2, 8}));
}

TEST(Print, ShowsTheElementsOrElseTheType) {
  const Array x = Array::from_vector(Floats{0.1F, 2, 3, -4}, Shape{2, 2});
  std::ostringstream stream;
  stream << x << ' ' << Array() << ' ' << Array::from_vector(Floats{});
  EXPECT_EQ(stream.str(), "[[0.1 2] [3 -4]] null []");

  std::vector<int32_t> many(2000);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_EQ(to_string(Array::from_vector(many, Shape{2, 1000})),
            "[[0 1 2 ... 997 998 999] [1000 1001 1002 ... 1997 1998 1999]]");
  vmap([](const Array& row) {
    EXPECT_EQ(to_string(row), "traced f32[2]");
    return row;
  })(x);
}

}  // namespace
}  // namespace lisse
