// The contraction of two arrays whose axes carry labels, which matmul and einsum come down to.
#pragma once

#include "lisse/lax.h"
#include "lisse/numpy/arguments.h"

namespace lisse {

// lax::dot_general with NumPy's promotion. `dtype` is the type of the result, and the least to accumulate in.
Array promoted_dot(const ArrayLike& a, const ArrayLike& b, const lax::DotDimensions& dimensions, OptionalDType dtype);

struct Labelled {
  Array array;
  Ints labels;  // one for each axis, all different
};

// Sums over the labels that aren't `wanted`, each of which both operands must have. The order of the result's axes is
// that of `wanted` if that takes no transpose, and otherwise any. An axis of size 1 broadcasts, unless it is summed.
Labelled contract(Labelled a, Labelled b, const Ints& wanted, OptionalDType dtype);

// The array with its axes in the order of `labels`.
Array arranged(const Labelled& x, const Ints& labels);

}  // namespace lisse
