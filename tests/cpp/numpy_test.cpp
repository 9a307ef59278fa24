// The C++ spellings of the array library. The table in tests/python checks the values of each function.
#include "lisse/numpy.h"

#include <gtest/gtest.h>

#include "expect_throw.h"
#include "lisse/error.h"

namespace lisse {
namespace {

using Values = std::vector<int>;

Values values_of(const Array& x) { return x.to_vector<int>(); }

// 0 1 2  3
// 4 5 6  7
// 8 9 10 11
Array grid() { return reshape(arange(12), {3, -1}); }

TEST(Numpy, LiteralsTakeTheDefaultDTypes) {
  EXPECT_EQ(array({1, 2}).type(), (ArrayType{int32, {2}}));
  EXPECT_EQ(array({{1, 2.5}, {3, 4}}).type(), (ArrayType{float32, {2, 2}}));
  EXPECT_EQ(array({0.1}, float64).item<double>(), 0.1);
  EXPECT_THROW_SAYING(array({{1, 2}, {3}}), ShapeError, "rows of 2 and of 1");
  EXPECT_THROW_SAYING(array({300}, uint8), OverflowError, "300");
}

TEST(Numpy, AxesAreOneSeveralOrAll) {
  EXPECT_EQ(sum(grid()).item<int>(), 66);
  EXPECT_EQ(values_of(sum(grid(), 0)), (Values{12, 15, 18, 21}));
  EXPECT_EQ(max(grid(), {0, 1}).item<int>(), 11);
  EXPECT_EQ(mean(grid(), {}, {.keepdims = true}).type(), (ArrayType{float32, {1, 1}}));
  EXPECT_EQ(values_of(min(grid(), -1, {.where = grid() > 5, .initial = 99})), (Values{99, 6, 8}));
  EXPECT_FLOAT_EQ(numpy::std(array({1, 3, 5}), {}, {.ddof = 1}).item<float>(), 2);
}

TEST(Numpy, BlocksAreNestedInBraces) {
  const Array corner = block({{ones({2, 1}, int32), zeros({2, 2}, int32)}, {7, array({8, 9})}});
  EXPECT_EQ(corner.type(), (ArrayType{int32, {3, 3}}));
  EXPECT_EQ(values_of(corner), (Values{1, 0, 0, 1, 0, 0, 7, 8, 9}));
  EXPECT_EQ(block({{1}, {2}}).shape(), (Shape{2, 1}));
  EXPECT_THROW_SAYING(block({{1, 2}, 3}), ValueError, "one depth");
}

TEST(Numpy, PiecesAreValuesOrFunctions) {
  const Array x = arange(5);
  const auto twice = [](const Array& v) { return 2 * v; };
  EXPECT_EQ(values_of(piecewise(x, {x > 1, x > 3}, {twice, -1})), (Values{0, 0, 4, 6, -1}));
  EXPECT_EQ(values_of(piecewise(x, {x > 1}, {twice, x + 7})), (Values{7, 8, 4, 6, 8}));
  EXPECT_THROW_SAYING(piecewise(x, {x > 1}, {1, 2, 3}), ValueError, "1 conditions and 3 functions");
}

TEST(Numpy, OptionalArgumentsReadAsInPython) {
  EXPECT_EQ(values_of(clip(arange(4), none, 2)), (Values{0, 1, 2, 2}));
  EXPECT_EQ(values_of(pad(arange(3), {{2, 1}}, {.mode = PadMode::kReflect})), (Values{2, 1, 0, 1, 2, 1}));
  EXPECT_EQ(split(grid(), 2, 1)[1].shape(), (Shape{3, 2}));
  EXPECT_EQ(split(grid(), {2})[1].shape(), (Shape{1, 4}));
  EXPECT_EQ(values_of(einsum("ij,j->i", {grid(), ones({4}, int32)})), (Values{6, 22, 38}));
  EXPECT_EQ(values_of(unique(array({3, 1, 3}), {.sized = {.size = 3, .fill_value = -1}})), (Values{1, 3, -1}));
  EXPECT_EQ(values_of(array({7, -7}) % 3), (Values{1, 2}));
}

TEST(Indexing, ReadsAsNumPyDoes) {
  const Array x = grid(), rows = array({2, 0});
  EXPECT_EQ(values_of(x[0]), (Values{0, 1, 2, 3}));
  EXPECT_EQ((x[{1, -1}].item<int>()), 7);
  EXPECT_EQ(values_of(x[{Slice{}, 0}]), (Values{0, 4, 8}));
  EXPECT_EQ(values_of(x[{1, ellipsis, Slice{.step = -2}}]), (Values{7, 5}));
  EXPECT_EQ((x[{rows, newaxis, Slice{1, 4}}].shape()), (Shape{2, 1, 3}));
  EXPECT_EQ(values_of(x[{rows, rows}]), (Values{10, 0}));
  EXPECT_EQ(values_of(x[x > 9]), (Values{10, 11}));
}

TEST(Indexing, UpdatesGiveANewArray) {
  const Array x = arange(4);
  EXPECT_EQ(values_of(at(x, array({1, 1})).add(10)), (Values{0, 21, 2, 3}));
  EXPECT_EQ(values_of(at(x, Slice{.start = 1, .step = 2}).set(array({7, 8}))), (Values{0, 7, 2, 8}));
  EXPECT_EQ(values_of(at(x, 9).set(1, {.mode = OutOfBounds::kDrop})), values_of(x));
  EXPECT_EQ(at(x, 9).get({.fill_value = -1}).item<int>(), -1);
}

TEST(Indexing, ErrorsNameTheIndexAndTheLine) {
  const Array x = grid(), rows = array({1, 3});
  EXPECT_THROW_SAYING(x[rows], IndexError, "index 3 is out of range for axis 0 of i32[3,4]");
  EXPECT_THROW_SAYING(x[3], IndexError, "numpy_test.cpp:" + std::to_string(__LINE__));
}

}  // namespace
}  // namespace lisse
