#include "lisse/numpy/reductions.h"

#include <cmath>

#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

enum class Nans : bool { kKeep, kSkip };

struct Reducer {
  std::string_view name;
  Array (*reduce)(const ArrayLike&, const Axes&);
  Array (*combine)(const ArrayLike&, const ArrayLike&);
  Scalar (*identity)(DType);
  bool accumulates = false;  // whether the result may outgrow the elements
  bool picks = false;        // whether the result is one of the elements, so that there must be one
};

Scalar zero(DType) { return 0; }
Scalar one(DType) { return 1; }

constexpr Reducer kSum{"sum", lax::reduce_sum, add, zero, true};
constexpr Reducer kProd{"prod", lax::reduce_prod, multiply, one, true};
constexpr Reducer kMax{"max", lax::reduce_max, maximum, Scalar::lowest, false, true};
constexpr Reducer kMin{"min", lax::reduce_min, minimum, Scalar::highest, false, true};
constexpr Reducer kAll{"all", lax::reduce_and, logical_and, one};
constexpr Reducer kAny{"any", lax::reduce_or, logical_or, zero};

Axes reduced_axes(const Array& x, const AxisSet& axis, std::string_view operation) {
  return sorted(resolve_axes(axis, x.type(), operation));
}

void require_elements(const Array& x, const Axes& axes, std::string_view operation, const char* hint) {
  if (pick(x.shape(), axes).contains(0)) {
    throw ValueError(fmt::format("{} has no elements to choose from along axes {} of {}", operation, axes, x.type()),
                     {.hint = hint});
  }
}

void require_mask(const Array& x, const Array& mask, std::string_view operation) {
  if (mask.is_null()) return;
  if (mask.dtype() != bool_) {
    throw DTypeError(fmt::format("{} needs booleans for `where`, but got {}", operation, mask.type()));
  }
  if (!broadcasts_to(mask.shape(), x.shape())) {
    throw ShapeError(fmt::format("{} cannot broadcast `where`, {}, to {}", operation, mask.type(), x.type()));
  }
}

// The elements that count, or null for all of them.
Array counted(const Array& x, const Array& mask, Nans nans) {
  if (nans == Nans::kKeep || !is_inexact(x.dtype())) return mask;
  return mask.is_null() ? x == x : mask & (x == x);
}

Array masked(const Array& x, const Array& mask, const Scalar& otherwise) {
  return mask.is_null() ? x : lax::select(mask, x, cast_like(otherwise, x));
}

Array keeping(const Array& result, const Array& x, const Axes& axes, bool keepdims) {
  return keepdims ? reshape(result, collapsed(x.shape(), axes)) : result;
}

Array reduce(const Reducer& reducer, const Array& x, const AxisSet& axis, const ReduceOptions& options,
             Nans nans = Nans::kKeep) {
  const Axes axes = reduced_axes(x, axis, reducer.name);
  const DType dtype = options.dtype.value_or(reducer.accumulates ? total_dtype(x.dtype()) : x.dtype());
  if (dtype == bool_ && reducer.accumulates) return reduce(&reducer == &kSum ? kAny : kAll, x, axis, options);
  require_mask(x, options.where, reducer.name);
  const bool has_initial = !options.initial.is_null();
  if (has_initial) require_ndim(options.initial, 0, fmt::format("{}'s `initial`", reducer.name));
  if (reducer.picks && !has_initial) {
    require_elements(x, axes, reducer.name, "`initial` gives a result for no elements");
    if (!options.where.is_null()) throw ValueError(fmt::format("{} needs `initial` with `where`", reducer.name));
  }
  const ElementType work{reducer.accumulates ? working_dtype(dtype) : dtype};
  if (x.type().element() == work && work.dtype == dtype && options.where.is_null() && !has_initial &&
      nans == Nans::kKeep) {
    return keeping(reducer.reduce(x, axes), x, axes, options.keepdims);
  }
  const Array initial = has_initial ? cast(options.initial, work) : Array();
  return fuse(x, options.where, initial, [&](const Array& x, const Array& where, const Array& initial) {
    const Array mask = counted(x, where, nans);
    Array result = pick(x.shape(), axes).contains(0)
                       ? filled(pick(x.shape(), other_axes(axes, x.ndim())), reducer.identity(dtype), work)
                       : reducer.reduce(masked(cast(x, work), mask, reducer.identity(dtype)), axes);
    if (has_initial) {
      result = reducer.combine(result, initial);
    } else if (reducer.picks && !mask.is_null()) {
      result = masked(result, lax::reduce_or(mask, axes), std::nan(""));
    }
    return keeping(astype(result, dtype), x, axes, options.keepdims);
  });
}

// How many elements go into each result, as a float like those of x.
Array count_of(const Array& x, const Array& mask, const Axes& axes) {
  const Dim count = element_count(pick(x.shape(), axes));
  const ElementType element{real_dtype(x.dtype())};
  if (mask.is_null()) return cast(size_operand(count), element);
  return cast(lax::reduce_sum(astype(broadcast_to(mask, x.shape()), index_dtype(count)), axes), element);
}

// The dtype that means of x are worked out in.
DType averaging_dtype(const Array& x, DType result) {
  return working_dtype(promote(ElementType{inexact_dtype(x.dtype())}, ElementType{inexact_dtype(result)}).dtype);
}

Array masked_mean(const Array& x, const Array& mask, const Axes& axes) {
  return lax::reduce_sum(masked(x, mask, 0), axes) / count_of(x, mask, axes);
}

Array mean_of(const Array& x, const AxisSet& axis, const ReduceOptions& options, Nans nans) {
  const Axes axes = reduced_axes(x, axis, "mean");
  require_mask(x, options.where, "mean");
  if (!options.initial.is_null()) throw ValueError("mean takes no `initial`");
  const DType dtype = options.dtype.value_or(inexact_dtype(x.dtype()));
  return fuse(x, options.where, [&](const Array& x, const Array& where) {
    const Array result = masked_mean(astype(x, averaging_dtype(x, dtype)), counted(x, where, nans), axes);
    return keeping(astype(result, dtype), x, axes, options.keepdims);
  });
}

// Takes the mean first: mean(x * x) - mean(x) ** 2 has no correct digit when the mean is large.
Array spread(const Array& x, const AxisSet& axis, const VarianceOptions& options, Nans nans, bool root) {
  const std::string_view name = root ? "std" : "var";
  const Axes axes = reduced_axes(x, axis, name);
  require_mask(x, options.where, name);
  const DType dtype = options.dtype.value_or(real_dtype(inexact_dtype(x.dtype())));
  if (!is_inexact(dtype)) throw DTypeError(fmt::format("{} cannot give its result as {}", name, dtype));
  if (!options.mean.is_null() && !broadcasts_to(options.mean.shape(), x.shape())) {
    throw ShapeError(fmt::format("{} cannot broadcast `mean`, {}, to {}", name, options.mean.type(), x.type()));
  }
  return fuse_list({x, options.where, options.ddof, options.mean}, [&](const Arrays& in) {
    const Array values = astype(in[0], averaging_dtype(x, dtype)), mask = counted(values, in[1], nans);
    const Array center = in[3].is_null() ? keeping(masked_mean(values, mask, axes), x, axes, true) : in[3];
    const Array apart = masked(values - center, mask, 0);
    const Array squares = is_complex(apart.dtype()) ? square(real(apart)) + square(imag(apart)) : square(apart);
    Array count = count_of(values, mask, axes);
    if (!in[2].is_null()) count = masked(count - in[2], count > in[2], std::nan(""));
    const Array variance = lax::reduce_sum(squares, axes) / count;
    return keeping(astype(root ? sqrt(variance) : variance, dtype), x, axes, options.keepdims);
  });
}

Array position_of_extreme(const Array& x, OptionalAxis axis, bool keepdims, bool greatest, Nans nans) {
  const std::string_view name = greatest ? "argmax" : "argmin";
  const Axes axes = reduced_axes(x, axis ? AxisSet(*axis) : AxisSet(), name);
  require_real(x, name);
  require_elements(x, axes, name, "");
  const auto [values, along] = flatten_unless(x, axis, name);
  const DType dtype = index_dtype(values.dim(along));
  if (nans == Nans::kKeep || !is_floating(x.dtype())) {
    return keeping((greatest ? lax::argmax : lax::argmin)(values, along, dtype), x, axes, keepdims);
  }
  const Array position = fuse(values, [&, along = along](const Array& values) {
    const Array extreme = reduce(greatest ? kMax : kMin, values, along, {.keepdims = true}, Nans::kSkip);
    return where(isnan(squeeze(extreme, along)), -1, lax::argmax(astype(values == extreme, uint8), along, dtype));
  });
  return keeping(position, x, axes, keepdims);
}

Array running(const Array& x, OptionalAxis axis, OptionalDType dtype, bool product, Nans nans) {
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, product ? "cumprod" : "cumsum");
  const DType result = dtype.value_or(x.dtype() == bool_ ? default_int() : x.dtype());
  const DType work = result == bool_ ? default_int() : working_dtype(result);
  return fuse(line.first, [&](const Array& x) {
    const Array terms = masked(astype(x, work), counted(x, Array(), nans), product ? 1 : 0);
    return astype((product ? lax::cumprod : lax::cumsum)(terms, line.second, false), result);
  });
}

}  // namespace

Array sum(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kSum, x, axis, options);
}

Array prod(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kProd, x, axis, options);
}

Array max(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kMax, x, axis, options);
}

Array min(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kMin, x, axis, options);
}

Array all(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kAll, as_bool(x), axis, options);
}

Array any(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kAny, as_bool(x), axis, options);
}

Array count_nonzero(const ArrayLike& x, const AxisSet& axis, bool keepdims) {
  return fuse(x, [&](const Array& x) { return sum(as_bool(x), axis, {.keepdims = keepdims}); });
}

Array ptp(const ArrayLike& x, const AxisSet& axis, bool keepdims) {
  return max(x, axis, {.keepdims = keepdims}) - min(x, axis, {.keepdims = keepdims});
}

Array mean(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return mean_of(x, axis, options, Nans::kKeep);
}

Array var(const ArrayLike& x, const AxisSet& axis, const VarianceOptions& options) {
  return spread(x, axis, options, Nans::kKeep, /*root=*/false);
}

Array std(const ArrayLike& x, const AxisSet& axis, const VarianceOptions& options) {
  return spread(x, axis, options, Nans::kKeep, /*root=*/true);
}

Array argmax(const ArrayLike& x, OptionalAxis axis, bool keepdims) {
  return position_of_extreme(x, axis, keepdims, /*greatest=*/true, Nans::kKeep);
}

Array argmin(const ArrayLike& x, OptionalAxis axis, bool keepdims) {
  return position_of_extreme(x, axis, keepdims, /*greatest=*/false, Nans::kKeep);
}

Array cumsum(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype) {
  return running(x, axis, dtype, /*product=*/false, Nans::kKeep);
}

Array cumprod(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype) {
  return running(x, axis, dtype, /*product=*/true, Nans::kKeep);
}

Array nansum(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kSum, x, axis, options, Nans::kSkip);
}

Array nanprod(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kProd, x, axis, options, Nans::kSkip);
}

Array nanmax(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kMax, x, axis, options, Nans::kSkip);
}

Array nanmin(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return reduce(kMin, x, axis, options, Nans::kSkip);
}

Array nanmean(const ArrayLike& x, const AxisSet& axis, const ReduceOptions& options) {
  return mean_of(x, axis, options, Nans::kSkip);
}

Array nanvar(const ArrayLike& x, const AxisSet& axis, const VarianceOptions& options) {
  return spread(x, axis, options, Nans::kSkip, /*root=*/false);
}

Array nanstd(const ArrayLike& x, const AxisSet& axis, const VarianceOptions& options) {
  return spread(x, axis, options, Nans::kSkip, /*root=*/true);
}

Array nanargmax(const ArrayLike& x, OptionalAxis axis, bool keepdims) {
  return position_of_extreme(x, axis, keepdims, /*greatest=*/true, Nans::kSkip);
}

Array nanargmin(const ArrayLike& x, OptionalAxis axis, bool keepdims) {
  return position_of_extreme(x, axis, keepdims, /*greatest=*/false, Nans::kSkip);
}

Array nancumsum(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype) {
  return running(x, axis, dtype, /*product=*/false, Nans::kSkip);
}

Array nancumprod(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype) {
  return running(x, axis, dtype, /*product=*/true, Nans::kSkip);
}

}  // namespace numpy
}  // namespace lisse
