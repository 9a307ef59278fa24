// One number on the host, at full precision, before it has been given a dtype.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "lisse/dtype.h"

namespace lisse {

class Scalar {
 public:
  enum class Kind : uint8_t { kBool, kInt, kFloat, kComplex };

  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      kind_ = std::is_same_v<T, bool> ? Kind::kBool : Kind::kInt;
      bits_ = static_cast<uint64_t>(value);
    }
  }
  static Scalar complex(double real, double imag);
  // Reads one element of `dtype`. A key reads as an unsigned 64-bit integer.
  static Scalar load(DType dtype, const void* source);
  // The least and greatest values of a real dtype: the infinities, for a float.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  Kind kind() const { return kind_; }
  double real() const { return real_; }
  double imag() const { return imag_; }
  bool is_nonzero() const { return real_ != 0 || imag_ != 0; }
  // Floats are truncated. Both throw OverflowError if the number doesn't fit.
  int64_t to_int64() const;
  uint64_t to_uint64() const;

  // The type of this number written bare: weak and of the default width, except that bool is never weak.
  ElementType element() const;
  bool fits(DType dtype) const;
  // Writes one element of `dtype`, rounding floats to nearest. Throws OverflowError unless it fits.
  void store(DType dtype, void* destination) const;

 private:
  Kind kind_ = Kind::kFloat;
  uint64_t bits_ = 0;  // of an integer, in two's complement; real_ gives its sign
  double real_ = 0;
  double imag_ = 0;
};

// The shortest text that reads back as the same number.
std::string to_string(const Scalar& scalar);

}  // namespace lisse
