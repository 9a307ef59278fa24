// Reductions and running totals: `sum(x)`, `max(x, {0, 2})`, `mean(x, -1, {.keepdims = true})`.
// 16-bit floats accumulate in float32.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

struct ReduceOptions {
  bool keepdims = false;
  OptionalDType dtype{};     // of the result
  ArrayLike where = none;    // the elements that count
  ArrayLike initial = none;  // one more element; means take none
};
// Sums and products of bools and narrow integers have the default integer's width.
Array sum(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array prod(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array max(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array min(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array all(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array any(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array mean(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array count_nonzero(const ArrayLike& x, const AxisSet& axis = {}, bool keepdims = false);
Array ptp(const ArrayLike& x, const AxisSet& axis = {}, bool keepdims = false);  // max - min

struct VarianceOptions {
  bool keepdims = false;
  OptionalDType dtype{};
  ArrayLike where = none;
  ArrayLike ddof = none;  // taken off the number of elements
  ArrayLike mean = none;  // if already known, with its axes kept
};
// The variance, and its square root.
Array var(const ArrayLike& x, const AxisSet& axis = {}, const VarianceOptions& options = {});
Array std(const ArrayLike& x, const AxisSet& axis = {}, const VarianceOptions& options = {});

// The first position of the extreme, or of a NaN. With no axis these work on the flattened array, as do the next.
Array argmax(const ArrayLike& x, OptionalAxis axis = {}, bool keepdims = false);
Array argmin(const ArrayLike& x, OptionalAxis axis = {}, bool keepdims = false);

Array cumsum(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {});
Array cumprod(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {});

// These leave NaNs out.
Array nansum(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array nanprod(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array nanmax(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array nanmin(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array nanmean(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {});
Array nanvar(const ArrayLike& x, const AxisSet& axis = {}, const VarianceOptions& options = {});
Array nanstd(const ArrayLike& x, const AxisSet& axis = {}, const VarianceOptions& options = {});
// -1 where all are NaN.
Array nanargmax(const ArrayLike& x, OptionalAxis axis = {}, bool keepdims = false);
Array nanargmin(const ArrayLike& x, OptionalAxis axis = {}, bool keepdims = false);
Array nancumsum(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {});
Array nancumprod(const ArrayLike& x, OptionalAxis axis = {}, OptionalDType dtype = {});

}  // namespace numpy
}  // namespace lisse
