// Each mistake gives an error that names the values and the user's line, and Lisse works on afterwards.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>

#include "expect_error.h"
#include "lisse/lisse.h"

namespace lisse {
namespace {

Array twice(const Array& x) { return x + x; }
Array sum_of_two(const Array& x, const Array& y) { return x + y; }

struct Batch {
  Array images, labels;
  LISSE_FIELDS(images, labels);
};

class BadInput : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(jit(grad(twice))(asarray(1.0)).item<float>(), 2); }

  const Array two_ = ones({2}), three_ = ones({3});
};

TEST_F(BadInput, MismatchedShapes) {
  const Array left = ones({32, 784}), right = ones({128, 784});
  std::string message = ERROR_HERE(ShapeError, matmul(left, right));
  expect_mentions(message, {"f32[32,784]", "f32[128,784]"});
  message = ERROR_HERE(ShapeError, two_ + three_);
  expect_mentions(message, {"[2]", "[3]"});
}

TEST_F(BadInput, MismatchedShapesInsideTransforms) {
  const int line = __LINE__ + 1;
  const auto f = [](const Array& x, const Array& y) { return sum(x * y); };
  const std::string message = error_at<ShapeError>(__FILE__, line, [&] { jit(grad(f))(two_, three_); });
  expect_mentions(message, {"[2]", "[3]", "inside grad, inside jit"});
}

TEST_F(BadInput, ALibraryFunctionPassedToATransform) {
  const Array integers = ones({2}, int32);
  std::string message = ERROR_HERE(DTypeError, jit(vmap(lax::sin))(integers));
  expect_mentions(message, {"sin", "inside vmap, inside jit"});
  message = ERROR_HERE(ShapeError, tree::map(lax::add, two_, three_));
  expect_mentions(message, {"[2]", "[3]"});
}

TEST_F(BadInput, MismatchedDTypes) {
  const Array integers = ones({2}, int32);
  const std::string message = ERROR_HERE(DTypeError, lax::add(two_, integers));
  expect_mentions(message, {"f32[2]", "i32[2]"});
}

TEST_F(BadInput, GradOfANonScalar) {
  const std::string message = ERROR_HERE(ShapeError, jit(grad(twice))(three_));
  expect_mentions(message, {"scalar", "f32[3]"});
}

TEST_F(BadInput, GradByAnInteger) {
  const Array integer = ones({}, int32);
  const std::string message = ERROR_HERE(DTypeError, grad(sin)(integer));
  expect_mentions(message, {"grad", "i32"});
}

TEST_F(BadInput, GradOfANullArray) {
  const auto f = [](const Array& x) { return std::pair{Array(), sum(x)}; };
  const std::string message = ERROR_HERE(ValueError, grad(f, has_aux)(two_));
  expect_mentions(message, {"null"});
}

TEST_F(BadInput, TangentsThatDoNotFit) {
  std::string message = ERROR_HERE(ShapeError, jvp(twice, two_, three_));
  expect_mentions(message, {"f32[2]", "f32[3]"});
  const auto pull = vjp([](const Array& x) { return Arrays{x, x}; }, two_).second;
  const Arrays one{two_};
  message = ERROR_HERE(TreeError, pull(one));
  expect_mentions(message, {"vjp", "[*, *]", "[*]"});
}

TEST_F(BadInput, InconsistentVmapSizes) {
  const Batch batch{ones({5, 2}), ones({7})};
  const auto f = vmap([](const Batch& example) { return example.images * example.labels; });
  const std::string message = ERROR_HERE(ShapeError, f(batch));
  expect_mentions(message, {"argument 0.images", "f32[5,2]", "argument 0.labels", "f32[7]"});
}

TEST_F(BadInput, VmapAxesThatDoNotFit) {
  std::string message = ERROR_HERE(TreeError, vmap(sum_of_two, {.in_axes = {0}})(two_, two_));
  expect_mentions(message, {"in_axes", "list of 1", "group of 2"});
  message = ERROR_HERE(TreeError, vmap(sum_of_two, {.out_axes = {0, 0}})(two_, two_));
  expect_mentions(message, {"out_axes", "list of 2", "an array"});
  message = ERROR_HERE(ShapeError, vmap(sum_of_two, {.in_axes = 1})(two_, two_));
  expect_mentions(message, {"axis 1", "f32[2]"});
}

TEST_F(BadInput, AnEscapedTracer) {
  Array escaped;
  jit([&](const Array& x) { return escaped = x * x; })(three_);
  const std::string message = ERROR_HERE(EscapedTracerError, escaped + 1);
  expect_mentions(message, {"f32[3]", "jit"});
}

TEST_F(BadInput, TheValueOfABatchedArray) {
  const auto read = [](const Array& x) { return ERROR_HERE(ConcretizationError, x.item<float>()); };
  expect_mentions(vmap(read)(three_), {"inside vmap"});
}

TEST_F(BadInput, ADonatedArray) {
  const auto consume = jit(twice, {.donate_argnums = {0}});
  consume(three_);
  std::string message = ERROR_HERE(DonatedError, three_ + 1);
  expect_mentions(message, {"f32[3]", "donated"});
  message = ERROR_HERE(DonatedError, consume(three_));
  expect_mentions(message, {"f32[3]", "donated"});
  message = ERROR_HERE(ValueError, jit(twice, {.donate_argnums = {1}})(two_));
  expect_mentions(message, {"donate argument 1"});
}

TEST_F(BadInput, AnImpossibleAllocation) {
  const std::string message = ERROR_HERE(MemoryError, arange(int64_t{1} << 46, float32));
  expect_mentions(message, {"f32[70368744177664]"});
}

TEST_F(BadInput, ATruncatedDataFile) {
  const std::string path = testing::TempDir() + "lisse-truncated-" + std::to_string(getpid()) + ".idx";
  const uint8_t bytes[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4};
  std::FILE* file = std::fopen(path.c_str(), "wb");
  ASSERT_NE(file, nullptr);
  std::fwrite(bytes, 1, sizeof bytes, file);
  std::fclose(file);
  const std::string message = ERROR_HERE(FileError, io::read_idx(path));
  std::remove(path.c_str());
  expect_mentions(message, {path, "truncated", "u8[2,3]", "6 bytes", "only 4"});
}

}  // namespace
}  // namespace lisse
