#include "lisse/nn/precision.h"

#include <cmath>

#include "jit/fused.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "nn/layers.h"
#include "numpy/common.h"

namespace lisse {
namespace detail {

Arrays floats_as(Arrays arrays, DType dtype) {
  if (!is_floating(dtype)) throw DTypeError(fmt::format("a Precision needs float dtypes, but has {}", dtype));
  for (Array& x : arrays) {
    if (is_floating(x.dtype())) x = cast(x, {dtype});
  }
  return arrays;
}

Array all_finite(const Arrays& arrays) {
  Array verdict = Array::scalar(true, {bool_});
  for (const Array& x : arrays) {
    if (is_inexact(x.dtype())) verdict = verdict & fuse(x, [](const Array& in) { return all(isfinite(in)); });
  }
  return verdict;
}

}  // namespace detail

namespace nn {

LossScale::LossScale(double value, int64_t period, double factor, Caller)
    : value(Array::scalar(value, {float32})), good_steps(Array::scalar(0, {int32})), period(period), factor(factor) {
  require_at_least(0, period, "LossScale", "period");
  if (!std::isnormal(static_cast<float>(value)) || value < 0 || !std::isfinite(factor) || factor <= 1) {
    throw ValueError(fmt::format(
        "LossScale needs a positive float32 value and a finite factor above 1, but got {} and {}", value, factor));
  }
}

Array LossScale::scale(const ArrayLike& loss) const { return loss * value; }

Arrays LossScale::unscale(Arrays gradients, Caller) const {
  for (Array& x : gradients) {
    if (!is_inexact(x.dtype())) continue;
    x = fuse(x, value, [](const Array& in, const Array& by) { return cast_like(in / by, in); });
  }
  return gradients;
}

LossScale LossScale::adjust(const ArrayLike& is_finite) const {
  if (is_finite.dtype() != bool_ || is_finite.ndim() != 0) {
    throw DTypeError(fmt::format("LossScale.adjust needs one bool, but got {}", is_finite.type()));
  }
  LossScale next = *this;
  if (period == 0) return next;
  const Arrays adjusted = fused_all({value, good_steps, is_finite}, [&](const Arrays& in) {
    const Array &now = in[0], &is_good = in[2];
    const Array count = in[1] + 1, is_due = count >= period, raised = now * factor;
    return Arrays{where(is_good, where(is_due & isfinite(raised), raised, now), maximum(now / factor, minimum(now, 1))),
                  where(is_good & ~is_due, count, 0)};
  });
  next.value = adjusted[0];
  next.good_steps = adjusted[1];
  return next;
}

}  // namespace nn
}  // namespace lisse
