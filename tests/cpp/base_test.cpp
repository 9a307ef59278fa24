#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <sstream>

#include "base/array_types.h"
#include "base/context.h"
#include "base/error.h"
#include "expect_throw.h"
#include "lisse/config.h"
#include "lisse/scalar.h"
#include "lisse/shape.h"
#include "lisse/tree_def.h"

namespace lisse {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int64_t>::max();

TEST(Dim, StaticArithmeticRoundsDown) {
  EXPECT_EQ((Dim(6) * 7 - 2 + 1).value(), 41);
  EXPECT_EQ((Dim(7) / 2).value(), 3);
  EXPECT_EQ((Dim(-7) / 2).value(), -4);
  EXPECT_EQ((Dim(7) / -2).value(), -4);
  EXPECT_EQ((Dim(-8) / -2).value(), 4);
  EXPECT_THROW_SAYING(Dim(7) / 0, ShapeError, "7 by 0");
}

TEST(Dim, OverflowIsAnError) {
  EXPECT_THROW_SAYING(Dim(kMaxInt) + 1, OverflowError, "9223372036854775807 + 1");
  EXPECT_THROW(Dim(kMaxInt) - -1, OverflowError);
  EXPECT_THROW(Dim(int64_t{1} << 32) * (int64_t{1} << 31), OverflowError);
  EXPECT_THROW(Dim(0) - kMaxInt, OverflowError);  // would pass for a symbolic size
  EXPECT_THROW(Dim::named("n") * kMaxInt * 2, OverflowError);
}

TEST(Dim, EqualPolynomialsAreEqual) {
  const Dim n = Dim::named("n"), m = Dim::named("m");
  EXPECT_EQ(n + n, 2 * n);
  EXPECT_NE(n, m);
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ((n + 3 - n).value(), 3);
  EXPECT_EQ((n * 0).value(), 0);
  EXPECT_THROW_SAYING((n + 1).value(), ShapeError, "n+1");
}

TEST(Dim, SymbolicDivisionIsExact) {
  const Dim n = Dim::named("n"), m = Dim::named("m");
  EXPECT_EQ((6 * n * m + 4 * n) / (2 * n), 3 * m + 2);
  EXPECT_EQ((n * n * n - m * m * m) / (n - m), n * n + n * m + m * m);
  EXPECT_EQ(0 / n, 0);
  EXPECT_THROW_SAYING((2 * n + 1) / 2, ShapeError, "2*n+1 is not a multiple of 2");
  EXPECT_THROW(n / m, ShapeError);
  EXPECT_THROW(4 / n, ShapeError);
}

TEST(Dim, SubstitutesNames) {
  const Dim size = Dim::parse("n*n+2*m*n+1");
  EXPECT_EQ(size.substitute("n", 3), Dim::parse("6*m+10"));
  EXPECT_EQ(size.substitute("n", 3).substitute("m", 5).value(), 40);
  EXPECT_EQ(size.substitute("m", Dim::named("n") + 1), Dim::parse("3*n*n+2*n+1"));
}

TEST(Dim, ReadsWhatItWrites) {
  for (const char* text : {"0", "-5", "n", "-n", "2*batch*n+3", "m*m-3*m*n+n-1", "9223372036854775807"}) {
    EXPECT_EQ(to_string(Dim::parse(text)), text);
  }
  EXPECT_EQ(to_string(Dim::parse(" 3 + n * 2 * batch ")), "2*batch*n+3");
  for (const char* text : {"", "n+", "2n", "n**2", "(n", "n m", "1.5", "99999999999999999999"}) {
    EXPECT_THROW(Dim::parse(text), ValueError) << text;
  }
  EXPECT_THROW_SAYING(Dim::named("2d"), ValueError, "2d");
}

TEST(Shape, BroadcastsAsNumPyDoes) {
  const Dim n = Dim::named("n");
  EXPECT_EQ(broadcast_shapes({8, 1, 6, 1}, {7, 1, 5}), (Shape{8, 7, 6, 5}));
  EXPECT_EQ(broadcast_shapes({1}, {n, 0}), (Shape{n, 0}));
  EXPECT_THROW_SAYING(broadcast_shapes({2, 3}, {4}), ShapeError, "[2,3] and [4]");
}

TEST(Shape, ByteCountsDoNotWrap) {
  const int64_t side = int64_t{1} << 31;
  EXPECT_EQ((ArrayType{complex64, {3, 5}}.nbytes()), 120);
  EXPECT_EQ((ArrayType{float32, {side, side, side, 0}}.nbytes()), 0);
  EXPECT_THROW_SAYING((ArrayType{float32, {side, side}}.nbytes()), MemoryError, "f32[2147483648,2147483648]");
}

std::vector<ElementType> read_elements(const char* row) {
  std::vector<ElementType> elements;
  std::istringstream words(row);
  for (std::string word; words >> word;) {
    const bool weak = word[0] == '~';
    elements.push_back({parse_dtype(word.substr(weak ? 1 : 0)).value(), weak});
  }
  return elements;
}

TEST(DType, PromotesAsJaxDoes) {
  // The types of jax.numpy.add in JAX 0.10, with 64 bits enabled. The first row and column are also the operands.
  const char* const rows[] = {
      "bool  u8    u16   u32   u64   i8    i16   i32   i64   bf16  f16   f32   f64   c64   c128  ~i64  ~f64  ~c128",
      "u8    u8    u16   u32   u64   i16   i16   i32   i64   bf16  f16   f32   f64   c64   c128  u8    ~f64  ~c128",
      "u16   u16   u16   u32   u64   i32   i32   i32   i64   bf16  f16   f32   f64   c64   c128  u16   ~f64  ~c128",
      "u32   u32   u32   u32   u64   i64   i64   i64   i64   bf16  f16   f32   f64   c64   c128  u32   ~f64  ~c128",
      "u64   u64   u64   u64   u64   ~f64  ~f64  ~f64  ~f64  bf16  f16   f32   f64   c64   c128  u64   ~f64  ~c128",
      "i8    i16   i32   i64   ~f64  i8    i16   i32   i64   bf16  f16   f32   f64   c64   c128  i8    ~f64  ~c128",
      "i16   i16   i32   i64   ~f64  i16   i16   i32   i64   bf16  f16   f32   f64   c64   c128  i16   ~f64  ~c128",
      "i32   i32   i32   i64   ~f64  i32   i32   i32   i64   bf16  f16   f32   f64   c64   c128  i32   ~f64  ~c128",
      "i64   i64   i64   i64   ~f64  i64   i64   i64   i64   bf16  f16   f32   f64   c64   c128  i64   ~f64  ~c128",
      "bf16  bf16  bf16  bf16  bf16  bf16  bf16  bf16  bf16  bf16  f32   f32   f64   c64   c128  bf16  bf16  c64",
      "f16   f16   f16   f16   f16   f16   f16   f16   f16   f32   f16   f32   f64   c64   c128  f16   f16   c64",
      "f32   f32   f32   f32   f32   f32   f32   f32   f32   f32   f32   f32   f64   c64   c128  f32   f32   c64",
      "f64   f64   f64   f64   f64   f64   f64   f64   f64   f64   f64   f64   f64   c128  c128  f64   f64   c128",
      "c64   c64   c64   c64   c64   c64   c64   c64   c64   c64   c64   c64   c128  c64   c128  c64   c64   c64",
      "c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128  c128",
      "~i64  u8    u16   u32   u64   i8    i16   i32   i64   bf16  f16   f32   f64   c64   c128  ~i64  ~f64  ~c128",
      "~f64  ~f64  ~f64  ~f64  ~f64  ~f64  ~f64  ~f64  ~f64  bf16  f16   f32   f64   c64   c128  ~f64  ~f64  ~c128",
      "~c128 ~c128 ~c128 ~c128 ~c128 ~c128 ~c128 ~c128 ~c128 c64   c64   c64   c128  c64   c128  ~c128 ~c128 ~c128"};
  const std::vector<ElementType> operands = read_elements(rows[0]);
  config::set_enable_x64(true);
  for (size_t a = 0; a < operands.size(); ++a) {
    const std::vector<ElementType> expected = read_elements(rows[a]);
    for (size_t b = 0; b < operands.size(); ++b) {
      EXPECT_EQ(promote(operands[a], operands[b]), expected[b]) << "row " << a << ", column " << b;
    }
  }
  config::set_enable_x64(false);
}

TEST(DType, WidensTo64BitsOnlyWhenAsked) {
  EXPECT_EQ(promote({uint32}, {int8}), ElementType{int32});
  EXPECT_EQ(promote({int32}, {float32, true}), (ElementType{float32, true}));
  EXPECT_EQ(promote({float64}, {float32}), ElementType{float64});
  EXPECT_EQ(promote({int64}, {int32, true}), ElementType{int64});
  EXPECT_THROW_SAYING(promote({DType::key}, {uint32}), DTypeError, "key and uint32");
}

TEST(DType, NamesReadBack) {
  for (int code = 0; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
    EXPECT_EQ(parse_dtype(short_name(dtype)), dtype);
  }
  EXPECT_FALSE(parse_dtype("float"));
}

uint16_t half_bits(DType dtype, double value) {
  uint16_t bits = 0;
  Scalar(value).store(dtype, &bits);
  return bits;
}
double half_value(DType dtype, uint16_t bits) { return Scalar::load(dtype, &bits).real(); }

TEST(Scalar, KnowsThe16BitFormats) {
  EXPECT_EQ(half_bits(float16, 1), 0x3c00);
  EXPECT_EQ(half_bits(float16, -0.0), 0x8000);
  EXPECT_EQ(half_bits(float16, 0x1p-24), 0x0001);
  EXPECT_EQ(half_bits(float16, 65519.99), 0x7bff);
  EXPECT_EQ(half_bits(float16, 65520), 0x7c00);
  EXPECT_EQ(half_bits(float16, -1e300), 0xfc00);
  EXPECT_EQ(half_bits(bfloat16, 3.14159), 0x4049);
  EXPECT_EQ(half_bits(bfloat16, 1e39), 0x7f80);
  EXPECT_TRUE(std::isnan(half_value(bfloat16, half_bits(bfloat16, std::nan("")))));
}

TEST(Scalar, RoundsEvery16BitTieToEven) {
  for (const DType dtype : {float16, bfloat16}) {
    for (uint16_t bits = 0; std::isfinite(half_value(dtype, bits + 1)); ++bits) {
      const double value = half_value(dtype, bits), tie = (value + half_value(dtype, bits + 1)) / 2;
      ASSERT_EQ(half_bits(dtype, value), bits);
      ASSERT_EQ(half_bits(dtype, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(half_bits(dtype, tie), bits + bits % 2);
      ASSERT_EQ(half_bits(dtype, std::nextafter(tie, 2 * tie)), bits + 1);
    }
  }
}

TEST(Scalar, IntegersNeverWrap) {
  EXPECT_TRUE(Scalar(-128).fits(int8));
  EXPECT_FALSE(Scalar(128).fits(int8));
  EXPECT_FALSE(Scalar(-1).fits(uint64));
  EXPECT_FALSE(Scalar(0x1p63).fits(int64));
  EXPECT_FALSE(Scalar(std::nan("")).fits(int32));
  EXPECT_EQ(Scalar(kMaxInt).to_int64(), kMaxInt);
  EXPECT_EQ(Scalar(~uint64_t{0}).to_uint64(), ~uint64_t{0});
  EXPECT_EQ(Scalar(-2.9).to_int64(), -2);
  uint8_t byte = 0;
  EXPECT_THROW_SAYING(Scalar(300).store(uint8, &byte), OverflowError, "300 doesn't fit in uint8");
}

TEST(Scalar, PrintsTheShortestText) {
  EXPECT_EQ(to_string(Scalar(0.1)), "0.1");
  EXPECT_EQ(to_string(Scalar(true)), "true");
  EXPECT_EQ(to_string(Scalar(-kMaxInt)), "-9223372036854775807");
  EXPECT_EQ(to_string(Scalar::complex(1.5, -2)), "1.5-2j");
}

class Tagged final : public detail::TreeNodeKind {
 public:
  explicit Tagged(char tag) : tag_(tag) {}
  bool equals(const TreeNodeKind& other) const override { return hash() == other.hash(); }
  size_t hash() const override { return tag_; }
  std::string describe(const std::vector<std::string>& children) const override {
    std::string text = {tag_, '('};
    for (const std::string& child : children) text += child;
    return text + ")";
  }
  std::string step(size_t child) const override { return "[" + std::to_string(child) + "]"; }

 private:
  char tag_;
};

// Parents before children: `*` is a leaf, and a letter is followed by its count of children.
TreeDef tree_of(std::string_view code) {
  TreeDef tree;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i] == '*') {
      tree.add_leaf();
    } else {
      tree.add_node(std::make_shared<Tagged>(code[i]), code[i + 1] - '0');
      ++i;
    }
  }
  return tree;
}

TEST(TreeDef, DescribesItselfAndItsPaths) {
  const TreeDef tree = tree_of("a3*b2c0**");
  EXPECT_EQ(to_string(tree), "a(*b(c()*)*)");
  EXPECT_EQ(tree.num_leaves(), 3U);
  EXPECT_EQ(tree.subtree_end(2), 5U);
  EXPECT_EQ(tree.path_to_leaf(1), "[1][1]");
  EXPECT_EQ(tree.path_to_leaf(2), "[2]");
}

TEST(TreeDef, ComparesByStructure) {
  const TreeDef tree = tree_of("a2*b1*");
  EXPECT_TRUE(tree == tree_of("a2*b1*"));
  EXPECT_EQ(tree.hash(), tree_of("a2*b1*").hash());
  EXPECT_FALSE(tree == tree_of("a2b1**"));
  EXPECT_FALSE(tree == tree_of("a2*c1*"));
  EXPECT_THROW_SAYING(detail::require_same_structure(tree, tree_of("a2*b2**"), "map"), TreeError,
                      "differ at [1]\n  one has b(*), the other b(**)");
}

TEST(Error, SaysWhatWhereAndWhatToTry) {
  const LocationScope where({"mlp.cpp", 41});
  const TransformScope outer("jit"), inner("grad");
  EXPECT_STREQ(ShapeError("no fit", {.detail = "3 is not 4", .hint = "transpose it"}).what(),
               "no fit\n  3 is not 4\n  at mlp.cpp:41, inside grad, inside jit\n  hint: transpose it");
  EXPECT_TRUE(mentions(ValueError("bad", {.where = {"other.py", 7}}).what(), "at other.py:7"));
}

TEST(Error, IsThrownAsItsKind) {
  EXPECT_THROW(throw_error(ErrorKind::kIndex, "out of range"), IndexError);
  EXPECT_EQ(DonatedError("gone").kind(), ErrorKind::kDonated);
  EXPECT_STREQ(name_of(ErrorKind::kInternal), "InternalError");
  EXPECT_THROW_SAYING(ensure(false, "pigs fly"), InternalError, "pigs fly");
}

}  // namespace
}  // namespace lisse
