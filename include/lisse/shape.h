// Sizes, shapes and the type of an array.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lisse/containers.h"
#include "lisse/dtype.h"

namespace lisse {

// The size of one axis: an integer, or a polynomial with integer coefficients over named sizes.
// Equality is structural, so `2 * n` equals `n + n` and differs from `m`.
class Dim {
 public:
  constexpr Dim() = default;
  constexpr Dim(int64_t size) : code_(size) {
    if (!is_static()) throw_out_of_range(size);
  }
  static Dim named(std::string_view name);
  // Reads what to_string writes, such as "2*batch*n+3".
  static Dim parse(std::string_view text);

  constexpr bool is_static() const { return code_ >= kLeastStatic; }
  // Throws ShapeError if the size is symbolic.
  int64_t value() const {
    if (!is_static()) throw_symbolic();
    return code_;
  }
  // This size with `name` replaced by `size`.
  Dim substitute(std::string_view name, Dim size) const;
  size_t hash() const { return static_cast<size_t>(code_); }

  friend constexpr bool operator==(Dim a, Dim b) { return a.code_ == b.code_; }
  // These throw OverflowError when a result doesn't fit in 64 bits.
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  // Rounds integers down. Symbolic sizes must divide exactly, or this throws ShapeError.
  friend Dim operator/(Dim a, Dim b);
  friend std::string to_string(Dim dim);

 private:
  friend class Polynomial;
  // Codes below this one number the interned polynomials, which keeps a Dim a plain 64-bit value.
  static constexpr int64_t kLeastStatic = -(int64_t{1} << 62);
  [[noreturn]] static void throw_out_of_range(int64_t size);
  [[noreturn]] void throw_symbolic() const;

  int64_t code_ = 0;
};

// Short lists, with the usual members of a std::vector, and `contains` and `index_of`.
using Shape = detail::vectors::SmallVector<Dim>;
using Ints = detail::vectors::SmallVector<int64_t>;
using Axes = Ints;

namespace detail {
Dim element_count(const Shape& shape);
}  // namespace detail

// The shape that NumPy's rule broadcasts both to. Throws ShapeError if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);
std::string to_string(const Shape& shape);  // "[32,784]"
std::string to_string(const Ints& values);

struct ArrayType {
  DType dtype = float32;
  Shape shape{};
  bool weak = false;

  int64_t ndim() const { return static_cast<int64_t>(shape.size()); }
  ElementType element() const { return {dtype, weak}; }
  // Throws MemoryError if the count doesn't fit in 63 bits.
  int64_t nbytes() const;
  size_t hash() const;
  friend bool operator==(const ArrayType&, const ArrayType&) = default;
};

std::string to_string(const ArrayType& type);  // "f32[32,784]"; weakness isn't shown

}  // namespace lisse
