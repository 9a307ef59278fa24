// Functions of sampled sequences: differences, integrals, interpolation, windows and polynomials.
#pragma once

#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// The array API's cumsum and cumprod: narrow integers widen, and the axis may be left out only for a vector.
Array cumulative_sum(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {},
                     bool include_initial = false);
Array cumulative_prod(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {},
                      bool include_initial = false);
// Differences of neighbours, taken n times, after `prepend` and `append` have been joined on.
Array diff(const ArrayLike& x, int64_t n = 1, int64_t axis = -1, const ArrayLike& prepend = none,
           const ArrayLike& append = none);
// Differences of the flattened x, with values joined on afterwards.
Array ediff1d(const ArrayLike& x, const ArrayLike& to_end = none, const ArrayLike& to_begin = none);
// Central differences along one axis, and one-sided ones of `edge_order` at its ends. `spacing` is the distance between
// samples, or a vector of their coordinates.
Array gradient(const ArrayLike& samples, int64_t axis, const ArrayLike& spacing = {1, nullptr}, int64_t edge_order = 1);
// The integral of y over the coordinates x, or over steps of dx.
Array trapezoid(const ArrayLike& y, const ArrayLike& x = none, const ArrayLike& dx = {1, nullptr}, int64_t axis = -1);

struct InterpOptions {
  ArrayLike left = none, right = none;  // the values outside the points; by default those at the ends
  bool extrapolate_left = false, extrapolate_right = false;
  ArrayLike period = none;
};
// The piecewise linear function through the points (xp, fp), at x. xp must not decrease.
Array interp(const ArrayLike& x, const ArrayLike& xp, const ArrayLike& fp, const InterpOptions& options = {});
// Adds multiples of `period`, 2 pi by default, to remove each jump of more than `discont`, half a period by default.
Array unwrap(const ArrayLike& x, const ArrayLike& discont = none, int64_t axis = -1, const ArrayLike& period = none);

// Symmetric windows that taper a signal.
Array bartlett(int64_t size, Caller = {});
Array blackman(int64_t size, Caller = {});
Array hamming(int64_t size, Caller = {});
Array hanning(int64_t size, Caller = {});
Array kaiser(int64_t size, const ArrayLike& beta);

// A polynomial is a vector of coefficients, the highest power's first.
Array polyval(const ArrayLike& p, const ArrayLike& x);
Array polyadd(const ArrayLike& p, const ArrayLike& q);
Array polysub(const ArrayLike& p, const ArrayLike& q);
Array polymul(const ArrayLike& p, const ArrayLike& q);
// The quotient, and the remainder with as many coefficients as p.
std::pair<Array, Array> polydiv(const ArrayLike& p, const ArrayLike& q);
// The derivative, and the integral.
Array polyder(const ArrayLike& p, int64_t order = 1);
Array polyint(const ArrayLike& p, int64_t order = 1, const ArrayLike& constants = none);
// The polynomial with a vector of roots, or a square matrix's characteristic one.
Array poly(const ArrayLike& roots);
// A column for each power of x, the highest first unless `increasing`.
Array vander(const ArrayLike& x, std::optional<int64_t> columns = {}, bool increasing = false);

}  // namespace numpy
}  // namespace lisse
