// Reductions by any function, and choosing among elements, as in jax.lax.
#pragma once

#include <functional>
#include <utility>

#include "lisse/array.h"

namespace lisse::lax {

// The reductions that have kernels of their own.
enum class Monoid : uint8_t { kAdd, kMul, kMax, kMin, kAnd, kOr, kXor };
// An associative function on scalars, one from each operand: it combines earlier elements with later ones.
using Combiner = std::function<Arrays(const Arrays& earlier, const Arrays& later)>;

// Combines `init` and the elements along `axes`, which are dropped.
Array reduce(const ArrayLike& x, const ArrayLike& init, Monoid monoid, const Axes& axes);
Arrays reduce(Span<Array> operands, Span<Array> inits, const Combiner& combine, const Axes& axes, Caller = {});

// The running log of the sum of exp(x).
Array cumlogsumexp(const ArrayLike& x, int64_t axis = 0, bool reverse = false);

// The k greatest along `axis`, in falling order, and their int32 positions. Of equal ones the first comes first.
std::pair<Array, Array> top_k(const ArrayLike& x, int64_t k, int64_t axis = -1);

// For each element, that of cases[which]. `which` is clamped into range.
Array select_n(const ArrayLike& which, Span<Array> cases);

}  // namespace lisse::lax
