// Arithmetic on arrays, with NumPy's broadcasting and JAX's type promotion.
#pragma once

#include <utility>

#include "lisse/array.h"

namespace lisse {

// `x` with another element type. A bare number that doesn't fit is an OverflowError.
Array cast(const ArrayLike& x, ElementType element);
// Both operands in their common type.
std::pair<Array, Array> promote(const ArrayLike& a, const ArrayLike& b);

Array operator-(const ArrayLike& x);
Array operator~(const ArrayLike& x);
Array operator+(const ArrayLike& a, const ArrayLike& b);
Array operator-(const ArrayLike& a, const ArrayLike& b);
Array operator*(const ArrayLike& a, const ArrayLike& b);
// True division: integers give floats.
Array operator/(const ArrayLike& a, const ArrayLike& b);
Array operator&(const ArrayLike& a, const ArrayLike& b);
Array operator|(const ArrayLike& a, const ArrayLike& b);
Array operator^(const ArrayLike& a, const ArrayLike& b);
Array operator<<(const ArrayLike& a, const ArrayLike& b);
// Arithmetic for signed integers, logical for unsigned ones.
Array operator>>(const ArrayLike& a, const ArrayLike& b);
Array operator==(const ArrayLike& a, const ArrayLike& b);
Array operator!=(const ArrayLike& a, const ArrayLike& b);
Array operator<(const ArrayLike& a, const ArrayLike& b);
Array operator<=(const ArrayLike& a, const ArrayLike& b);
Array operator>(const ArrayLike& a, const ArrayLike& b);
Array operator>=(const ArrayLike& a, const ArrayLike& b);

// Arrays are immutable: these make the handle name a new one.
inline Array& operator+=(Array& a, const ArrayLike& b) { return a = ArrayLike(a, nullptr) + b; }
inline Array& operator-=(Array& a, const ArrayLike& b) { return a = ArrayLike(a, nullptr) - b; }
inline Array& operator*=(Array& a, const ArrayLike& b) { return a = ArrayLike(a, nullptr) * b; }
inline Array& operator/=(Array& a, const ArrayLike& b) { return a = ArrayLike(a, nullptr) / b; }

}  // namespace lisse
