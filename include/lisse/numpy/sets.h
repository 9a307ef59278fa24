// Functions whose result has a size that depends on the values: selections by a mask, and sets.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// Without a `size` these functions read their input on the host. With one they work under any transform: the result is
// cut to that size, or padded with `fill_value`.
struct Sized {
  std::optional<int64_t> size{};
  ArrayLike fill_value = none;
};

// Where the elements that aren't zero are. These pad with 0 by default; `fill_value` may have an element for each axis.
Arrays nonzero(const ArrayLike& x, const Sized& sized = {});
Array flatnonzero(const ArrayLike& x, const Sized& sized = {});
Array argwhere(const ArrayLike& x, const Sized& sized = {});
// The slices of x whose condition holds.
Array compress(const ArrayLike& condition, const ArrayLike& x, OptionalAxis axis = {}, const Sized& sized = {});
Array extract(const ArrayLike& condition, const ArrayLike& x, const Sized& sized = {});
// Drops the slices at the ends that are all zeros.
Array trim_zeros(const ArrayLike& x, const AxisSet& axis = {}, bool front = true, bool back = true);

// The functions below give sorted results, and pad with the least element by default.

struct UniqueOptions {
  OptionalAxis axis{};  // compares whole slices along this axis
  bool equal_nan = true;
  Sized sized{};
};
// The distinct elements.
Array unique(const ArrayLike& x, const UniqueOptions& options = {});
struct UniqueAll {
  Array values;
  Array indices;          // where in x each value first occurs
  Array inverse_indices;  // where in `values` each element of x is
  Array counts;
};
// The same, with where they are and how often they occur.
UniqueAll unique_all(const ArrayLike& x, const UniqueOptions& options = {});

// Whether each element of x is among `members`.
Array isin(const ArrayLike& x, const ArrayLike& members);
// The elements that are in either, in both, in a alone, and in just one.
Array union1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized = {});
Array intersect1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized = {});
Array setdiff1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized = {});
Array setxor1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized = {});

}  // namespace numpy
}  // namespace lisse
