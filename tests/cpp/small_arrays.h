// Short ways to write down and to compare arrays in tests.
#pragma once

#include <vector>

#include "lisse/lax.h"
#include "lisse/numpy.h"

namespace lisse {

using Floats = std::vector<float>;

inline Array number(float value) { return Array::scalar(value, {float32}); }
inline Array vector_of(const Floats& values) { return Array::from_vector(values); }
inline Floats floats(const Array& x) { return x.to_vector<float>(); }
inline Array product(const Array& a, const Array& b) { return lax::dot_general(a, b, {{1}, {0}}); }
inline double distance(const Array& a, const Array& b) { return max(abs(a - b)).item<double>(); }

}  // namespace lisse
