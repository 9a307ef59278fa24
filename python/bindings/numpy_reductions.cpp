// The reductions, statistics and products of lisse.numpy.
#include "base/format.h"
#include "numpy_arguments.h"

namespace lisse::python {

template <>
struct Caster<QuantileMethod> {
  static QuantileMethod load(nb::handle object) {
    return static_cast<QuantileMethod>(
        choice_among(object, "method", {"linear", "lower", "higher", "midpoint", "nearest", "inverted_cdf"}));
  }
};

namespace {

template <auto Reduce>
Array total(const ArrayLike& x, const AxisSet& axis, OptionalDType dtype, OnlyNone, bool keepdims,
            const ArrayOrNone& initial, const ArrayOrNone& where, bool promote_integers) {
  if (!dtype && !promote_integers && is_integer(x.dtype())) dtype = x.dtype();
  return Reduce(x, axis, {keepdims, dtype, where, initial});
}

template <auto Reduce>
Array extreme(const ArrayLike& x, const AxisSet& axis, OnlyNone, bool keepdims, const ArrayOrNone& initial,
              const ArrayOrNone& where) {
  return Reduce(x, axis, {keepdims, {}, where, initial});
}

template <auto Reduce>
Array truth(const ArrayLike& x, const AxisSet& axis, OnlyNone, bool keepdims, const ArrayOrNone& where) {
  return Reduce(x, axis, {keepdims, {}, where});
}

template <auto Reduce>
Array center(const ArrayLike& x, const AxisSet& axis, OptionalDType dtype, OnlyNone, bool keepdims,
             const ArrayOrNone& where) {
  return Reduce(x, axis, {keepdims, dtype, where});
}

template <auto Reduce>
Array spread(const ArrayLike& x, const AxisSet& axis, OptionalDType dtype, OnlyNone, const ArrayLike& ddof,
             bool keepdims, const ArrayOrNone& where, const ArrayOrNone& mean, const ArrayOrNone& correction) {
  const bool has_ddof = !ddof.number() || ddof.number()->is_nonzero();
  if (has_ddof && !correction.is_null()) throw ValueError("ddof and correction are two names for one argument");
  return Reduce(x, axis, {keepdims, dtype, where, has_ddof ? ddof : correction, mean});
}

template <auto Find>
Array position(const ArrayLike& x, OptionalAxis axis, OnlyNone, bool keepdims) {
  return Find(x, axis, keepdims);
}

template <auto Accumulate>
Array running(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype, OnlyNone) {
  return Accumulate(x, axis, dtype);
}

void bind_reductions(Scope& m) {
  constexpr const char* kTotal =
      "(a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None, keepdims: bool = False, "
      "initial: ArrayLike | None = None, where: ArrayLike | None = None, promote_integers: bool = True) -> Array";
  m.def("sum", kTotal, "The sum over some axes, or all.", total<sum>);
  m.def("prod", kTotal, "The product over some axes, or all.", total<prod>);
  m.def("nansum", kTotal, "The sum of the elements that aren't NaN.", total<nansum>);
  m.def("nanprod", kTotal, "The product of the elements that aren't NaN.", total<nanprod>);
  constexpr const char* kExtreme =
      "(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False, initial: ArrayLike | None = None, "
      "where: ArrayLike | None = None) -> Array";
  m.def("max", kExtreme, "The greatest element; NaN wins.", extreme<max>);
  m.def("min", kExtreme, "The least element; NaN wins.", extreme<min>);
  m.def("nanmax", kExtreme, "The greatest element that isn't NaN.", extreme<nanmax>);
  m.def("nanmin", kExtreme, "The least element that isn't NaN.", extreme<nanmin>);
  m.alias("amax", "max");
  m.alias("amin", "min");
  constexpr const char* kTruth =
      "(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False, *, where: ArrayLike | None = None) "
      "-> Array";
  m.def("all", kTruth, "Whether no element is 0.", truth<all>);
  m.def("any", kTruth, "Whether some element isn't 0.", truth<any>);
  constexpr const char* kCenter =
      "(a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None, keepdims: bool = False, "
      "where: ArrayLike | None = None) -> Array";
  m.def("mean", kCenter, "The arithmetic mean.", center<mean>);
  m.def("nanmean", kCenter, "The mean of the elements that aren't NaN.", center<nanmean>);
  constexpr const char* kSpread =
      "(a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None, ddof: ArrayLike = 0, "
      "keepdims: bool = False, where: ArrayLike | None = None, mean: ArrayLike | None = None, "
      "correction: ArrayLike | None = None) -> Array";
  m.def("var", kSpread, "The sum of squared distances from the mean, over the count less `ddof`.", spread<var>);
  m.def("std", kSpread, "The square root of `var`.", spread<numpy::std>);
  m.def("nanvar", kSpread, "The variance of the elements that aren't NaN.", spread<nanvar>);
  m.def("nanstd", kSpread, "The square root of `nanvar`.", spread<nanstd>);
  m.def("count_nonzero", "(a: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array",
        "The number of elements that aren't 0.", count_nonzero);
  m.def("ptp", "(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array", "max - min.",
        [](const ArrayLike& x, const AxisSet& axis, OnlyNone, bool keepdims) { return ptp(x, axis, keepdims); });
  constexpr const char* kPosition =
      "(a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None) -> Array";
  m.def("argmax", kPosition, "The first position of the greatest element, or of a NaN.", position<argmax>);
  m.def("argmin", kPosition, "The first position of the least element, or of a NaN.", position<argmin>);
  m.def("nanargmax", kPosition, "argmax among the elements that aren't NaN, or -1.", position<nanargmax>);
  m.def("nanargmin", kPosition, "argmin among the elements that aren't NaN, or -1.", position<nanargmin>);
  constexpr const char* kRunning =
      "(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None) -> Array";
  m.def("cumsum", kRunning, "The running sum.", running<cumsum>);
  m.def("cumprod", kRunning, "The running product.", running<cumprod>);
  m.def("nancumsum", kRunning, "The running sum, with NaN taken as 0.", running<nancumsum>);
  m.def("nancumprod", kRunning, "The running product, with NaN taken as 1.", running<nancumprod>);
  constexpr const char* kCumulative =
      "(x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False) -> "
      "Array";
  m.def("cumulative_sum", kCumulative, "The running sum, perhaps starting with 0.", cumulative_sum);
  m.def("cumulative_prod", kCumulative, "The running product, perhaps starting with 1.", cumulative_prod);
  define_methods(m, {"sum", "prod", "max", "min", "all", "any", "mean", "var", "std", "ptp", "argmax", "argmin",
                     "cumsum", "cumprod"});
}

template <auto Quantile>
Array quantiles(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis, OnlyNone, Ignored, QuantileMethod method,
                bool keepdims, const ArrayOrNone& weights) {
  return Quantile(x, q, axis, {keepdims, method, weights});
}

template <auto Median>
Array middle(const ArrayLike& x, const AxisSet& axis, OnlyNone, Ignored, bool keepdims) {
  return Median(x, axis, keepdims);
}

std::pair<Array, Arrays> histogram_of_points(const ArrayLike& points, const nb::tuple& bins, const nb::tuple& ranges,
                                             const ArrayOrNone& weights, bool density) {
  std::vector<Bins> all_bins;
  for (size_t i = 0; i < bins.size(); ++i)
    all_bins.push_back({to_array_like(bins[i]), Caster<ArrayOrNone>::load(ranges[i])});
  return histogramdd(points, all_bins, weights, density);
}

void bind_statistics(Scope& m) {
  constexpr const char* kQuantile =
      "(a: ArrayLike, q: ArrayLike, axis: Axis = None, out: None = None, overwrite_input: bool = False, "
      "method: str = 'linear', keepdims: bool = False, *, weights: ArrayLike | None = None) -> Array";
  m.def("quantile", kQuantile, "The value below which a share q of the elements lie.", quantiles<quantile>);
  m.def("percentile", kQuantile, "quantile, with q from 0 to 100.", quantiles<percentile>);
  m.def("nanquantile", kQuantile, "quantile of the elements that aren't NaN.", quantiles<nanquantile>);
  m.def("nanpercentile", kQuantile, "percentile of the elements that aren't NaN.", quantiles<nanpercentile>);
  constexpr const char* kMedian =
      "(a: ArrayLike, axis: Axis = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False) -> "
      "Array";
  m.def("median", kMedian, "The middle element, or the mean of the middle two.", middle<median>);
  m.def("nanmedian", kMedian, "The median of the elements that aren't NaN.", middle<nanmedian>);
  m.def("average",
        "(a: ArrayLike, axis: Axis = None, weights: ArrayLike | None = None, returned: bool = False, keepdims: bool = "
        "False) -> Any",
        "The weighted mean; if `returned`, the total of the weights too.",
        [](const ArrayLike& x, const AxisSet& axis, const ArrayOrNone& weights, bool returned, bool keepdims) {
          const auto [result, total] = average(x, axis, weights, keepdims);
          return returned ? to_tuple({result, total}) : wrap(result);
        });
  m.def(
      "cov",
      "(m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, "
      "fweights: ArrayLike | None = None, aweights: ArrayLike | None = None, dtype: DTypeLike | None = None) -> Array",
      "The matrix of covariances between variables.",
      [](const ArrayLike& x, const ArrayOrNone& y, bool rowvar, bool bias, std::optional<int64_t> ddof,
         const ArrayOrNone& fweights, const ArrayOrNone& aweights,
         OptionalDType dtype) { return cov(x, y, {rowvar, ddof.value_or(bias ? 0 : 1), fweights, aweights, dtype}); });
  m.def("corrcoef",
        "(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None) -> Array",
        "The matrix of Pearson correlations between variables.",
        [](const ArrayLike& x, const ArrayOrNone& y, bool rowvar, OptionalDType dtype) {
          return corrcoef(x, y, {.rowvar = rowvar, .dtype = dtype});
        });
  m.def("bincount",
        "(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, length: int | None = None) -> Array",
        "How often each of 0, 1, ... occurs. Traced values need a `length`; those out of range are dropped.",
        [](const ArrayLike& x, const ArrayOrNone& weights, int64_t minlength, std::optional<int64_t> length) {
          return bincount(x, weights, minlength, length);
        });
  m.def("histogram_bin_edges",
        "(a: ArrayLike, bins: ArrayLike = 10, range: Any = None, weights: ArrayLike | None = None) -> Array",
        "The edges that `histogram` would use.",
        [](const ArrayLike& x, const ArrayLike& bins, const ArrayOrNone& range, Ignored) {
          return histogram_bin_edges(x, {bins, range});
        });
  m.def("histogram",
        "(a: ArrayLike, bins: ArrayLike = 10, range: Any = None, weights: ArrayLike | None = None, "
        "density: bool | None = None) -> tuple[Array, Array]",
        "The count in each bin, and the edges. `bins` is a number of bins or their edges.",
        [](const ArrayLike& x, const ArrayLike& bins, const ArrayOrNone& range, const ArrayOrNone& weights,
           bool density) { return histogram(x, {bins, range}, weights, density); });
  m.def("_histogramdd",
        "(sample: ArrayLike, bins: tuple[Any, ...], ranges: tuple[Any, ...], weights: ArrayLike | None, "
        "density: bool | None) -> tuple[Array, list[Array]]",
        "histogramdd, with bins and a range for each dimension.", histogram_of_points);
}

template <auto Multiply>
Array product(const ArrayLike& a, const ArrayLike& b, Ignored, OptionalDType dtype) {
  return Multiply(a, b, dtype);
}

Array tensordot_by(const ArrayLike& a, const ArrayLike& b, nb::handle axes, Ignored, OptionalDType dtype) {
  if (!nb::iterable::check_(axes)) return tensordot(a, b, to_int(axes), dtype);
  const auto [a_axes, b_axes] = Caster<std::pair<Ints, Ints>>::load(axes);
  return tensordot(a, b, a_axes, b_axes, dtype);
}

// The subscripts and the operands, from either "ij,jk", a, b or a, [0, 1], b, [1, 2].
std::pair<std::string, Arrays> einsum_arguments(const nb::tuple& args) {
  Arrays operands;
  if (args.size() > 0 && PyUnicode_Check(args[0].ptr())) {
    for (size_t i = 1; i < args.size(); ++i) operands.push_back(to_array(args[i]));
    return {to_text(args[0]), operands};
  }
  std::string subscripts;
  for (size_t i = 0; i < args.size(); i += 2) {
    const bool is_output = i + 1 == args.size();
    if (!is_output) operands.push_back(to_array(args[i]));
    subscripts += is_output ? "->" : i > 0 ? "," : "";
    for (const nb::handle label : to_tuple(nb::handle(args[is_output ? i : i + 1]))) {
      const int64_t number = label.is(Py_Ellipsis) ? 0 : to_int(label);
      if (number < 0 || number >= 52)
        throw ValueError(fmt::format("einsum's labels go from 0 to 51, but got {}", number));
      subscripts += label.is(Py_Ellipsis)
                        ? "..."
                        : std::string(1, static_cast<char>(number < 26 ? 'A' + number : 'a' + number - 26));
    }
  }
  return {subscripts, operands};
}

void bind_products(Scope& m) {
  constexpr const char* kProduct =
      "(a: ArrayLike, b: ArrayLike, *, precision: Any = None, preferred_element_type: DTypeLike | None = None) -> "
      "Array";
  m.def("matmul", kProduct, "a @ b, broadcast over the axes before the last two.", product<matmul>);
  m.def("dot", kProduct, "Sums products over the last axis of a and the last but one of b.", product<dot>);
  m.def("inner", kProduct, "Sums products over the last axis of each.", product<inner>);
  m.def("vdot", kProduct, "The dot product of the flattened arrays, with a conjugated.", product<vdot>);
  m.def("vecdot",
        "(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, precision: Any = None, "
        "preferred_element_type: DTypeLike | None = None) -> Array",
        "Dot products along an axis, with x1 conjugated.",
        [](const ArrayLike& a, const ArrayLike& b, int64_t axis, Ignored, OptionalDType dtype) {
          return vecdot(a, b, axis, dtype);
        });
  m.def("matvec", "(x1: ArrayLike, x2: ArrayLike, /) -> Array", "Matrices times vectors.", matvec);
  m.def("vecmat", "(x1: ArrayLike, x2: ArrayLike, /) -> Array", "Conjugated vectors times matrices.", vecmat);
  m.def("outer", "(a: ArrayLike, b: ArrayLike) -> Array", "Every element of a times every element of b.", outer);
  m.def("kron", "(a: ArrayLike, b: ArrayLike) -> Array", "The Kronecker product.", kron);
  m.def("tensordot",
        "(a: ArrayLike, b: ArrayLike, axes: Any = 2, *, precision: Any = None, "
        "preferred_element_type: DTypeLike | None = None) -> Array",
        "Sums products over a number of axes, or over a list of axes of each.", tensordot_by);
  m.def("einsum",
        "(*operands: Any, out: None = None, optimize: Any = 'auto', precision: Any = None, "
        "preferred_element_type: DTypeLike | None = None) -> Array",
        "Einstein summation, as in einsum('ij,jk->ik', a, b). A cheap order of contraction is always chosen.",
        [](const nb::tuple& args, OnlyNone, Ignored, Ignored, OptionalDType dtype) {
          const auto [subscripts, operands] = einsum_arguments(args);
          return einsum(subscripts, operands, dtype);
        });
  m.def("einsum_path", "(*operands: Any, optimize: Any = 'auto') -> tuple[list[tuple[int, int]], str]",
        "The pairs of operands that einsum contracts, in order, and the subscripts.",
        [](const nb::tuple& args, Ignored) -> nb::object {
          const auto [subscripts, operands] = einsum_arguments(args);
          nb::list path;
          for (const auto& [first, second] : einsum_path(subscripts, operands))
            path.append(nb::make_tuple(first, second));
          return nb::make_tuple(path, to_python(subscripts));
        });
  m.def("cross",
        "(a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> "
        "Array",
        "The cross product of vectors of 2 or 3 elements.",
        [](const ArrayLike& a, const ArrayLike& b, int64_t axisa, int64_t axisb, int64_t axisc, OptionalAxis axis) {
          return cross(a, b, {axis.value_or(axisa), axis.value_or(axisb), axis.value_or(axisc)});
        });
  m.def("trace",
        "(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array",
        "The sum of a diagonal.", trace);
  define_methods(m, {"dot", "trace"});
  Scope::array().def_operator("matmul", [](const ArrayLike& a, const ArrayLike& b) { return matmul(a, b); });
}

const Registration numpy_reductions_names("numpy", [](Scope& m) {
  bind_reductions(m);
  bind_statistics(m);
  bind_products(m);
});

}  // namespace
}  // namespace lisse::python
