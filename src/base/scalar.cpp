#include "lisse/scalar.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/format.h"

namespace lisse {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
T read(const void* source, size_t element = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(source) + element * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void write(void* destination, T value, size_t element = 0) {
  std::memcpy(static_cast<char*>(destination) + element * sizeof(T), &value, sizeof(T));
}

// The two 16-bit float formats differ only in where the exponent ends.
struct HalfFormat {
  explicit HalfFormat(DType dtype) : fraction_bits(dtype == float16 ? 10 : 7), bias(dtype == float16 ? 15 : 127) {}

  uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity() | 1 << (fraction_bits - 1);
    if (std::isinf(value)) return sign | infinity();
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    // The significand's leading bit adds one to the exponent field, as does a carry from rounding.
    const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min(((exponent + bias - 1) << fraction_bits) + significand, infinity());
  }

  double decode(uint16_t bits) const {
    const int magnitude = bits & 0x7fff, field = magnitude >> fraction_bits;
    const int significand = (magnitude & ((1 << fraction_bits) - 1)) | (field == 0 ? 0 : 1 << fraction_bits);
    double value = std::ldexp(significand, std::max(field, 1) - bias - fraction_bits);
    if (magnitude >= infinity()) value = magnitude == infinity() ? kInfinity : std::nan("");
    return (bits & 0x8000) != 0 ? -value : value;
  }

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  int fraction_bits, bias;
};

int value_bits(DType dtype) { return static_cast<int>(8 * itemsize(dtype)) - (is_signed(dtype) ? 1 : 0); }

}  // namespace

Scalar Scalar::complex(double real, double imag) {
  Scalar number(real);
  number.kind_ = Kind::kComplex;
  number.imag_ = imag;
  return number;
}

Scalar Scalar::load(DType dtype, const void* source) {
  switch (dtype) {
    case bool_: return read<uint8_t>(source) != 0;
    case uint8: return read<uint8_t>(source);
    case uint16: return read<uint16_t>(source);
    case uint32: return read<uint32_t>(source);
    case int8: return read<int8_t>(source);
    case int16: return read<int16_t>(source);
    case int32: return read<int32_t>(source);
    case int64: return read<int64_t>(source);
    case bfloat16:
    case float16: return HalfFormat(dtype).decode(read<uint16_t>(source));
    case float32: return read<float>(source);
    case float64: return read<double>(source);
    case complex64: return complex(read<float>(source), read<float>(source, 1));
    case complex128: return complex(read<double>(source), read<double>(source, 1));
    case uint64:
    case DType::key: break;
  }
  return read<uint64_t>(source);
}

Scalar Scalar::lowest(DType dtype) {
  if (is_inexact(dtype)) return -kInfinity;
  return is_signed(dtype) ? static_cast<int64_t>(~uint64_t{0} << value_bits(dtype)) : 0;
}

Scalar Scalar::highest(DType dtype) {
  if (is_inexact(dtype)) return kInfinity;
  return dtype == bool_ ? 1 : ~uint64_t{0} >> (64 - value_bits(dtype));
}

int64_t Scalar::to_int64() const {
  int64_t value = 0;
  store(int64, &value);
  return value;
}

uint64_t Scalar::to_uint64() const {
  uint64_t value = 0;
  store(uint64, &value);
  return value;
}

ElementType Scalar::element() const {
  if (kind_ == Kind::kBool) return {bool_, false};
  return {kind_ == Kind::kInt ? default_int() : kind_ == Kind::kFloat ? default_float() : default_complex(), true};
}

bool Scalar::fits(DType dtype) const {
  if (!is_integer(dtype)) return true;
  if (kind_ >= Kind::kFloat) {
    const double whole = std::trunc(real_);
    return whole >= lowest(dtype).real_ && whole < std::ldexp(1.0, value_bits(dtype));
  }
  if (real_ >= 0) return bits_ <= highest(dtype).bits_;
  return is_signed(dtype) && bits_ >= lowest(dtype).bits_;
}

void Scalar::store(DType dtype, void* destination) const {
  if (!fits(dtype)) {
    throw OverflowError(fmt::format("{} doesn't fit in {}", *this, dtype),
                        {.detail = fmt::format("{} holds {} to {}", dtype, lowest(dtype), highest(dtype))});
  }
  switch (dtype) {
    case bool_: return write<uint8_t>(destination, is_nonzero() ? 1 : 0);
    case bfloat16:
    case float16: return write(destination, HalfFormat(dtype).encode(real_));
    case complex64: write(destination, static_cast<float>(imag_), 1); [[fallthrough]];
    case float32: return write(destination, static_cast<float>(real_));
    case complex128: write(destination, imag_, 1); [[fallthrough]];
    case float64: return write(destination, real_);
    default: break;
  }
  uint64_t bits = bits_;
  if (kind_ >= Kind::kFloat) bits = real_ < 0 ? static_cast<int64_t>(real_) : static_cast<uint64_t>(real_);
  std::memcpy(destination, &bits, itemsize(dtype));  // the build accepts little-endian hosts only
}

std::string to_string(const Scalar& scalar) {
  switch (scalar.kind()) {
    case Scalar::Kind::kBool: return scalar.is_nonzero() ? "true" : "false";
    case Scalar::Kind::kInt:
      return scalar.real() < 0 ? std::to_string(scalar.to_int64()) : std::to_string(scalar.to_uint64());
    case Scalar::Kind::kFloat: return fmt::format("{}", scalar.real());
    case Scalar::Kind::kComplex: break;
  }
  return fmt::format("{}{:+}j", scalar.real(), scalar.imag());
}

}  // namespace lisse
