// The functions of lisse.numpy on sorted data, sets, sampled sequences and polynomials.
#include "numpy/sets.h"
#include "numpy_arguments.h"

namespace lisse::python {
namespace {

using OptionalSize = std::optional<int64_t>;

void bind_sorting(Scope& m) {
  m.def("sort",
        "(a: ArrayLike, axis: int | None = -1, *, kind: None = None, order: None = None, stable: bool = True, "
        "descending: bool = False) -> Array",
        "The elements in order along an axis. NaN counts as the greatest.",
        [](const ArrayLike& x, OptionalAxis axis, OnlyNone, OnlyNone, Ignored, bool descending) {
          return sort(x, axis, descending);
        });
  m.def("argsort",
        "(a: ArrayLike, axis: int | None = -1, *, kind: None = None, order: None = None, stable: bool = True, "
        "descending: bool = False, dtype: DTypeLike | None = None) -> Array",
        "The positions that would sort the elements. Equal ones keep their order.",
        [](const ArrayLike& x, OptionalAxis axis, OnlyNone, OnlyNone, Ignored, bool descending, OptionalDType dtype) {
          return asarray(argsort(x, axis, descending), dtype);
        });
  m.def("lexsort", "(keys: Iterable[ArrayLike], axis: int = -1) -> Array",
        "The positions that sort by all the keys. The last key counts most.", lexsort);
  m.def("sort_complex", "(a: ArrayLike) -> Array", "The elements as complex numbers, by real and then imaginary part.",
        sort_complex);
  constexpr const char* kPartition = "(a: ArrayLike, kth: int, axis: int = -1) -> Array";
  m.def("partition", kPartition, "Puts element `kth` where a sort would, with the lesser ones before it.", partition);
  m.def("argpartition", kPartition, "The positions that would partition the elements.", argpartition);
  m.def("searchsorted",
        "(a: ArrayLike, v: ArrayLike, side: str = 'left', sorter: ArrayLike | None = None, *, method: str = 'scan') -> "
        "Array",
        "Where each of `v` would go in the sorted vector `a`.",
        [](const ArrayLike& sorted, const ArrayLike& values, nb::handle side, const ArrayOrNone& sorter, Ignored) {
          return searchsorted(sorter.is_null() ? sorted : ArrayLike(take(sorted, sorter, 0)), values,
                              static_cast<Side>(choice_among(side, "side", {"left", "right"})));
        });
  m.def("digitize", "(x: ArrayLike, bins: ArrayLike, right: bool = False, *, method: str | None = None) -> Array",
        "The bin that each element falls in.",
        [](const ArrayLike& x, const ArrayLike& bins, bool right, Ignored) { return digitize(x, bins, right); });
  define_methods(m, {"sort", "argsort", "argpartition", "searchsorted"});
}

template <auto Find>
Array found(const ArrayLike& x, OptionalSize size, const ArrayOrNone& fill_value) {
  return Find(x, {size, fill_value});
}

template <auto Combine>
Array set_of(const ArrayLike& a, const ArrayLike& b, Ignored, OptionalSize size, const ArrayOrNone& fill_value) {
  return Combine(a, b, {size, fill_value});
}

nb::object unique_with(const ArrayLike& x, bool index, bool inverse, bool counts, OptionalAxis axis, bool equal_nan,
                       OptionalSize size, const ArrayOrNone& fill_value, Ignored) {
  const UniqueOptions options{axis, equal_nan, {size, fill_value}};
  if (!index && !inverse && !counts) return wrap(unique(x, options));
  const UniqueAll all = unique_all(x, options);
  Arrays results{all.values};
  if (index) results.push_back(all.indices);
  if (inverse) results.push_back(all.inverse_indices);
  if (counts) results.push_back(all.counts);
  return to_tuple(results);
}

void bind_sets(Scope& m) {
  m.def("nonzero", "(a: ArrayLike, *, size: int | None = None, fill_value: Any = None) -> tuple[Array, ...]",
        "The index of the elements that aren't 0. A traced array needs a `size`, to cut or pad the result to.",
        [](const ArrayLike& x, OptionalSize size, const ArrayOrNone& fill_value) {
          return to_tuple(nonzero(x, {size, fill_value}));
        });
  constexpr const char* kFind = "(a: ArrayLike, *, size: int | None = None, fill_value: Any = None) -> Array";
  m.def("flatnonzero", kFind, "`nonzero` of the flattened array.", found<flatnonzero>);
  m.def("argwhere", kFind, "A row of coordinates for each element that isn't 0.", found<argwhere>);
  m.def("compress",
        "(condition: ArrayLike, a: ArrayLike, axis: int | None = None, *, size: int | None = None, fill_value: "
        "ArrayLike = 0) -> Array",
        "The slices whose condition holds.",
        [](const ArrayLike& condition, const ArrayLike& x, OptionalAxis axis, OptionalSize size,
           const ArrayLike& fill_value) { return compress(condition, x, axis, {size, fill_value}); });
  Scope::array().def("compress",
                     "(self, condition: ArrayLike, axis: int | None = None, *, size: int | None = None, fill_value: "
                     "ArrayLike = 0) -> Array",
                     "The slices whose condition holds.",
                     [](const ArrayLike& x, const ArrayLike& condition, OptionalAxis axis, OptionalSize size,
                        const ArrayLike& fill_value) { return compress(condition, x, axis, {size, fill_value}); });
  m.def("extract",
        "(condition: ArrayLike, arr: ArrayLike, *, size: int | None = None, fill_value: ArrayLike = 0) -> Array",
        "The elements whose condition holds.",
        [](const ArrayLike& condition, const ArrayLike& x, OptionalSize size, const ArrayLike& fill_value) {
          return extract(condition, x, {size, fill_value});
        });
  m.def("trim_zeros", "(filt: ArrayLike, trim: str = 'fb', axis: Axis = None) -> Array",
        "Drops the zeros at the front, the back or both.",
        [](const ArrayLike& x, nb::handle trim, const AxisSet& axis) {
          const size_t ends = choice_among(trim, "trim", {"f", "b", "fb", "bf"});
          return trim_zeros(x, axis, ends != 1, ends != 0);
        });
  m.def("unique",
        "(ar: ArrayLike, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, "
        "axis: int | None = None, *, equal_nan: bool = True, size: int | None = None, "
        "fill_value: ArrayLike | None = None, sorted: bool = True) -> Any",
        "The distinct elements, sorted. A traced array needs a `size`, to cut or pad the result to.", unique_with);
  m.def("isin",
        "(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False, *, "
        "method: str = 'auto') -> Array",
        "Whether each element is among `test_elements`.",
        [](const ArrayLike& x, const ArrayLike& members, Ignored, bool invert, Ignored) {
          return invert ? ~isin(x, members) : isin(x, members);
        });
  m.def("union1d",
        "(ar1: ArrayLike, ar2: ArrayLike, *, size: int | None = None, fill_value: ArrayLike | None = None) -> Array",
        "The distinct elements that are in either array.",
        [](const ArrayLike& a, const ArrayLike& b, OptionalSize size, const ArrayOrNone& fill_value) {
          return union1d(a, b, {size, fill_value});
        });
  constexpr const char* kSets =
      "(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, *, size: int | None = None, "
      "fill_value: ArrayLike | None = None) -> Array";
  m.def("setdiff1d", kSets, "The distinct elements of ar1 that aren't in ar2.", set_of<setdiff1d>);
  m.def("setxor1d", kSets, "The distinct elements that are in just one of the arrays.", set_of<setxor1d>);
  m.def("intersect1d",
        "(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False, *, "
        "size: int | None = None, fill_value: ArrayLike | None = None) -> Any",
        "The distinct elements that are in both arrays; perhaps with where each first occurs in them.",
        [](const ArrayLike& a, const ArrayLike& b, Ignored, bool indices, OptionalSize size,
           const ArrayOrNone& fill_value) {
          const Array common = intersect1d(a, b, {size, fill_value});
          return indices ? to_tuple({common, first_positions(a, common), first_positions(b, common)}) : wrap(common);
        });
  define_methods(m, {"nonzero"});
}

// One end of `interp`: a value, None or "extrapolate".
std::pair<ArrayLike, bool> beyond_end(nb::handle given) {
  if (!PyUnicode_Check(given.ptr())) return {Caster<ArrayOrNone>::load(given), false};
  choice_among(given, "a string for left or right", {"extrapolate"});
  return {none, true};
}

void bind_sequences(Scope& m) {
  m.def("diff",
        "(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None) "
        "-> Array",
        "The differences of neighbours, taken n times.",
        [](const ArrayLike& x, int64_t n, int64_t axis, const ArrayOrNone& first, const ArrayOrNone& last) {
          return diff(x, n, axis, first, last);
        });
  m.def("ediff1d", "(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Array",
        "The differences of the flattened array, with values joined on.",
        [](const ArrayLike& x, const ArrayOrNone& last, const ArrayOrNone& first) { return ediff1d(x, last, first); });
  m.def("_gradient", "(f: ArrayLike, axis: int, spacing: ArrayLike, edge_order: int) -> Array",
        "gradient along one axis.", gradient);
  m.def("trapezoid", "(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array",
        "The integral by the trapezoid rule.",
        [](const ArrayLike& y, const ArrayOrNone& x, const ArrayLike& dx, int64_t axis) {
          return trapezoid(y, x, dx, axis);
        });
  m.def("interp",
        "(x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike | str | None = None, "
        "right: ArrayLike | str | None = None, period: ArrayLike | None = None) -> Array",
        "The piecewise linear function through (xp, fp), at x. `left` and `right` may be 'extrapolate'.",
        [](const ArrayLike& x, const ArrayLike& xp, const ArrayLike& fp, nb::handle left, nb::handle right,
           const ArrayOrNone& period) {
          const auto low = beyond_end(left), high = beyond_end(right);
          return interp(x, xp, fp, {low.first, high.first, low.second, high.second, period});
        });
  m.def("unwrap",
        "(p: ArrayLike, discont: ArrayLike | None = None, axis: int = -1, period: ArrayLike = 6.283185307179586) -> "
        "Array",
        "Removes jumps by adding multiples of the period.",
        [](const ArrayLike& x, const ArrayOrNone& discont, int64_t axis, const ArrayLike& period) {
          return unwrap(x, discont, axis, period);
        });
  m.def("bartlett", "(M: int) -> Array", "A triangular window.", bartlett);
  m.def("blackman", "(M: int) -> Array", "Blackman's window.", blackman);
  m.def("hamming", "(M: int) -> Array", "Hamming's window.", hamming);
  m.def("hanning", "(M: int) -> Array", "Hann's window.", hanning);
  m.def("kaiser", "(M: int, beta: ArrayLike) -> Array", "Kaiser's window.", kaiser);
}

Array trimmed_if(bool trim, const Array& p) {
  const Array rest = trim ? trim_zeros(p, {}, true, false) : p;
  return rest.size() == 0 ? zeros({1}, p.dtype()) : rest;
}

void bind_polynomials(Scope& m) {
  m.def("polyval", "(p: ArrayLike, x: ArrayLike, *, unroll: int = 16) -> Array",
        "A polynomial at x. The highest power's coefficient comes first.",
        [](const ArrayLike& p, const ArrayLike& x, Ignored) { return polyval(p, x); });
  m.def("polyadd", "(a1: ArrayLike, a2: ArrayLike) -> Array", "The sum of two polynomials.", polyadd);
  m.def("polysub", "(a1: ArrayLike, a2: ArrayLike) -> Array", "The difference of two polynomials.", polysub);
  m.def("polymul", "(a1: ArrayLike, a2: ArrayLike, *, trim_leading_zeros: bool = False) -> Array",
        "The product of two polynomials.",
        [](const ArrayLike& p, const ArrayLike& q, bool trim) { return trimmed_if(trim, polymul(p, q)); });
  m.def("polydiv", "(u: ArrayLike, v: ArrayLike, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]",
        "The quotient and the remainder of two polynomials.", [](const ArrayLike& p, const ArrayLike& q, bool trim) {
          const auto [quotient, rest] = polydiv(p, q);
          return std::pair(quotient, trimmed_if(trim, rest));
        });
  m.def("polyder", "(p: ArrayLike, m: int = 1) -> Array", "A polynomial's mth derivative.", polyder);
  m.def("polyint", "(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array",
        "A polynomial's mth integral, with constants k.",
        [](const ArrayLike& p, int64_t order, const ArrayOrNone& constants) { return polyint(p, order, constants); });
  m.def("poly", "(seq_of_zeros: ArrayLike) -> Array",
        "The polynomial with these roots, or a matrix's characteristic one.", poly);
  m.def("vander", "(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array",
        "A column for each power of x.", vander);
}

const Registration numpy_sorting_names("numpy", [](Scope& m) {
  bind_sorting(m);
  bind_sets(m);
  bind_sequences(m);
  bind_polynomials(m);
});

}  // namespace
}  // namespace lisse::python
