// What Lisse's own sources ask of dtypes and shapes, beyond the public API.
#pragma once

#include "lisse/shape.h"

namespace lisse {

inline constexpr int kDTypeCount = static_cast<int>(DType::key) + 1;

constexpr bool is_half(DType t) { return t == bfloat16 || t == float16; }
std::string_view short_name(DType dtype);  // "f32"

DType real_dtype(DType dtype);     // complex64 -> float32; others unchanged
DType complex_dtype(DType dtype);  // the narrowest complex type that holds it
DType inexact_dtype(DType dtype);  // integers and bool -> float32, or float64 from 64 bits; others unchanged
DType unsigned_dtype(size_t bytes);
DType signed_dtype(size_t bytes);

using detail::element_count;
using detail::vectors::SmallVector;

// Throws ShapeError if a size is symbolic.
Ints static_sizes(const Shape& shape);

}  // namespace lisse
