// The results that docs/numerics.md promises where C++ leaves them undefined.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "lisse/error.h"
#include "lisse/lax.h"

namespace lisse {
namespace {

using Integers = std::vector<int64_t>;

Array array_of(DType dtype, const Integers& values) {
  return lax::convert_element_type(Array::from_vector(values), dtype);
}
Integers integers_of(const Array& array) { return array.to_vector<int64_t>(); }

TEST(Numerics, IntegerEdgesHaveStatedResults) {
  for (const DType dtype : {int8, int32, int64}) {
    SCOPED_TRACE(to_string(dtype));
    const int64_t least = Scalar::lowest(dtype).to_int64(), most = Scalar::highest(dtype).to_int64();
    const auto width = static_cast<int64_t>(8 * itemsize(dtype));
    const Array x = array_of(dtype, {-7, 7, least, most}), divisor = array_of(dtype, {2, 0, -1, 1});
    const Array amount = array_of(dtype, {width, -1, width + 1, 0});
    EXPECT_EQ(integers_of(lax::add(x, 1)), (Integers{-6, 8, least + 1, least}));
    EXPECT_EQ(integers_of(lax::abs(x)), (Integers{7, 7, least, most}));
    EXPECT_EQ(integers_of(lax::div(x, divisor)), (Integers{-3, -1, least, most}));
    EXPECT_EQ(integers_of(lax::rem(x, divisor)), (Integers{-1, 7, 0, 0}));
    EXPECT_EQ(integers_of(lax::shift_left(x, amount)), (Integers{0, 0, 0, most}));
    EXPECT_EQ(integers_of(lax::shift_right_logical(x, amount)), (Integers{0, 0, 0, most}));
    EXPECT_EQ(integers_of(lax::shift_right_arithmetic(x, amount)), (Integers{-1, 0, -1, most}));
  }
  EXPECT_EQ(integers_of(lax::div(array_of(uint8, {7, 0}), 0)), (Integers{255, 255}));
}

TEST(Numerics, FloatsSaturateAndIntegersWrap) {
  const Array floats =
      Array::from_vector<float>({-2.9, 2.9, 1e30, -std::numeric_limits<float>::infinity(), std::nanf("")});
  EXPECT_EQ(integers_of(lax::convert_element_type(floats, int32)), (Integers{-2, 2, 2147483647, -2147483648, 0}));
  EXPECT_EQ(integers_of(lax::convert_element_type(floats, uint8)), (Integers{0, 2, 255, 0, 0}));
  EXPECT_EQ(integers_of(array_of(uint8, {300, -1})), (Integers{44, 255}));
  EXPECT_THROW(lax::add(array_of(uint8, {1}), 300), OverflowError);
}

TEST(Numerics, OnlyKernelsFlushSubnormals) {
  EXPECT_EQ(lax::mul(Array::from_vector<float>({1e-30}), 1e-10).item<float>(), 0);
  volatile float tiny = 1e-30F;
  EXPECT_GT(tiny * 1e-10F, 0);
}

}  // namespace
}  // namespace lisse
