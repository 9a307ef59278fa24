#include "lisse/dtype.h"

#include <array>
#include <bit>

#include "base/format.h"
#include "lisse/config.h"

namespace lisse {
namespace {

struct DTypeRow {
  std::string_view name, short_name;
  size_t bytes;
};

constexpr DTypeRow kDTypes[kDTypeCount] = {
    {"bool", "bool", 1},   {"uint8", "u8", 1},      {"uint16", "u16", 2},       {"uint32", "u32", 4},
    {"uint64", "u64", 8},  {"int8", "i8", 1},       {"int16", "i16", 2},        {"int32", "i32", 4},
    {"int64", "i64", 8},   {"bfloat16", "bf16", 2}, {"float16", "f16", 2},      {"float32", "f32", 4},
    {"float64", "f64", 8}, {"complex64", "c64", 8}, {"complex128", "c128", 16}, {"key", "key", 8}};

constexpr int code(DType dtype) { return static_cast<int>(dtype); }

// The points of the promotion lattice are the dtypes and three weak kinds.
constexpr int kWeakInt = kDTypeCount, kWeakFloat = kWeakInt + 1, kWeakComplex = kWeakInt + 2, kPoints = kWeakInt + 3;

// For each point, the set of points at or above it.
constexpr std::array<uint32_t, kPoints> upper_bounds() {
  constexpr int kEdges[][2] = {
      {code(bool_), kWeakInt},           {kWeakInt, code(uint8)},         {kWeakInt, code(int8)},
      {code(uint8), code(uint16)},       {code(uint8), code(int16)},      {code(uint16), code(uint32)},
      {code(uint16), code(int32)},       {code(uint32), code(uint64)},    {code(uint32), code(int64)},
      {code(uint64), kWeakFloat},        {code(int8), code(int16)},       {code(int16), code(int32)},
      {code(int32), code(int64)},        {code(int64), kWeakFloat},       {kWeakFloat, code(bfloat16)},
      {kWeakFloat, code(float16)},       {kWeakFloat, kWeakComplex},      {code(bfloat16), code(float32)},
      {code(float16), code(float32)},    {code(float32), code(float64)},  {code(float32), code(complex64)},
      {code(float64), code(complex128)}, {kWeakComplex, code(complex64)}, {code(complex64), code(complex128)}};
  std::array<uint32_t, kPoints> above{};
  for (int point = 0; point < kPoints; ++point) above[point] = 1U << point;
  for (int round = 0; round < kPoints; ++round) {
    for (const auto& [from, to] : kEdges) above[from] |= above[to];
  }
  return above;
}

int lattice_point(ElementType element) {
  if (!element.weak || element.dtype == bool_) return code(element.dtype);
  return is_integer(element.dtype) ? kWeakInt : is_floating(element.dtype) ? kWeakFloat : kWeakComplex;
}

bool is_wide(DType dtype) { return itemsize(real_dtype(dtype)) == 8; }

}  // namespace

size_t itemsize(DType dtype) { return kDTypes[code(dtype)].bytes; }
std::string to_string(DType dtype) { return std::string(kDTypes[code(dtype)].name); }
std::string_view short_name(DType dtype) { return kDTypes[code(dtype)].short_name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name == kDTypes[i].name || name == kDTypes[i].short_name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType real_dtype(DType dtype) { return dtype == complex64 ? float32 : dtype == complex128 ? float64 : dtype; }
DType complex_dtype(DType dtype) { return is_wide(dtype) ? complex128 : complex64; }

DType inexact_dtype(DType dtype) {
  if (is_inexact(dtype) || dtype == DType::key) return dtype;
  return is_wide(dtype) ? float64 : float32;
}

DType unsigned_dtype(size_t bytes) { return static_cast<DType>(code(uint8) + std::countr_zero(bytes)); }
DType signed_dtype(size_t bytes) { return static_cast<DType>(code(int8) + std::countr_zero(bytes)); }

DType default_int() { return canonical_dtype(int64); }
DType default_uint() { return canonical_dtype(uint64); }
DType default_float() { return canonical_dtype(float64); }
DType default_complex() { return canonical_dtype(complex128); }

DType canonical_dtype(DType dtype) {
  if (config::enable_x64()) return dtype;
  switch (dtype) {
    case uint64: return uint32;
    case int64: return int32;
    case float64: return float32;
    case complex128: return complex64;
    default: return dtype;
  }
}

ElementType promote(ElementType a, ElementType b) {
  if (a == b) return a;
  static constexpr auto kAbove = upper_bounds();
  const uint32_t common = kAbove[lattice_point(a)] & kAbove[lattice_point(b)];
  if (common == 0) {
    throw DTypeError(fmt::format("{} and {} have no common type", a.dtype, b.dtype),
                     {.hint = "keys aren't numbers; random.key_data gives their words"});
  }
  int least = 0;
  while (kAbove[least] != common) ++least;
  if (least == kWeakInt) return {default_int(), true};
  const bool has_doubles = real_dtype(a.dtype) == float64 || real_dtype(b.dtype) == float64;
  if (least == kWeakFloat) {
    if (is_integer(a.dtype) && is_integer(b.dtype))
      return {float64, config::enable_x64()};  // uint64 with a signed type
    return {has_doubles ? float64 : default_float(), true};
  }
  if (least == kWeakComplex) return {has_doubles ? complex128 : default_complex(), true};
  // A 64-bit result appears only if an operand asked for one.
  const auto dtype = static_cast<DType>(least);
  return {is_wide(a.dtype) || is_wide(b.dtype) ? dtype : canonical_dtype(dtype), false};
}

}  // namespace lisse
