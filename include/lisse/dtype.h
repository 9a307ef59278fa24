// Element types, and how they combine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lisse {

enum class DType : uint8_t {
  bool_,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  bfloat16,
  float16,
  float32,
  float64,
  complex64,
  complex128,
  key,  // a Threefry key: two 32-bit words
};
// So that a dtype reads as it does in Python. `key` stays qualified: it is too good a name for a variable.
inline constexpr DType bool_ = DType::bool_, uint8 = DType::uint8, uint16 = DType::uint16, uint32 = DType::uint32,
                       uint64 = DType::uint64, int8 = DType::int8, int16 = DType::int16, int32 = DType::int32,
                       int64 = DType::int64, bfloat16 = DType::bfloat16, float16 = DType::float16,
                       float32 = DType::float32, float64 = DType::float64, complex64 = DType::complex64,
                       complex128 = DType::complex128;

// The kinds of number. Bools and keys are of none.
constexpr bool is_unsigned(DType t) { return t >= uint8 && t <= uint64; }
constexpr bool is_signed(DType t) { return t >= int8 && t <= int64; }
constexpr bool is_integer(DType t) { return t >= uint8 && t <= int64; }
constexpr bool is_floating(DType t) { return t >= bfloat16 && t <= float64; }
constexpr bool is_complex(DType t) { return t == complex64 || t == complex128; }
constexpr bool is_inexact(DType t) { return is_floating(t) || is_complex(t); }

size_t itemsize(DType dtype);        // in bytes
std::string to_string(DType dtype);  // "float32"
// Takes "float32", or "f32" as messages spell it.
std::optional<DType> parse_dtype(std::string_view name);

// 32 bits wide, unless config::enable_x64() is set.
DType default_int();
DType default_uint();
DType default_float();
DType default_complex();
// What data of this dtype becomes when no dtype is asked for: 64-bit types narrow unless config::enable_x64() is set.
DType canonical_dtype(DType dtype);

// A weak element comes from a bare number. It keeps its kind in a promotion, but takes the other operand's width.
struct ElementType {
  DType dtype = float32;
  bool weak = false;
  friend bool operator==(ElementType, ElementType) = default;
};

// The least upper bound in JAX's promotion lattice. Throws DTypeError for a key with anything else.
ElementType promote(ElementType a, ElementType b);

}  // namespace lisse
