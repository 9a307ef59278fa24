// x[index], x.at[index], and the functions of lisse.numpy that take or make indices.
#include <algorithm>

#include "base/format.h"
#include "ir/concrete.h"
#include "numpy_arguments.h"
#include "sizes.h"

namespace lisse::python {
namespace {

// As in Python, a bound far out of range is only clipped.
std::optional<int64_t> slice_part(PyObject* part) {
  constexpr int64_t kFar = int64_t{1} << 61;
  if (part == Py_None) return std::nullopt;
  if (const Array* array = as_array(part)) {  // through `__index__`, the error would be Python's
    concrete_value(*array, "a slice's bound", "lax.dynamic_slice and lax.dynamic_update_slice take a traced start");
  }
  return std::clamp<int64_t>(PyLong_Check(part) ? PyNumber_AsSsize_t(part, nullptr) : to_int(part), -kFar, kFar);
}

std::optional<Dim> slice_bound(PyObject* bound) {
  if (const Dim* size = as_symbolic(bound)) return *size;
  return slice_part(bound);
}

Indexer to_indexer(nb::handle index) {
  if (!PyTuple_Check(index.ptr())) return Caster<Subscript>::load(index);
  return Caster<std::vector<Subscript>>::load(index);
}

// x.at, before it is indexed.
struct At {
  Array array;
};

using Update = Array (Selection::*)(const ArrayLike&, const IndexOptions&) const;

template <Update Method>
Array update(const Selection& selection, const ArrayLike& values, Ignored, Ignored, OutOfBounds mode, bool wrap) {
  return (selection.*Method)(values, {.mode = mode, .wrap_negative_indices = wrap});
}

void bind_at(Scope& core) {
  Scope selection(nb::class_<Selection>(core.object(), "Selection", "x.at[index]. Its updates return a new array."));
  selection.def("get",
                "(self, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: str | None = None, "
                "fill_value: ArrayLike | None = None, wrap_negative_indices: bool = True) -> Array",
                "x[index]. An index out of range is an error, unless `mode` is 'clip', 'fill' or 'wrap'.",
                [](const Selection& self, Ignored, Ignored, OutOfBounds mode, const ArrayOrNone& fill_value,
                   bool wrap) { return self.get({mode, fill_value, wrap}); });
  constexpr const char* kUpdate =
      "(self, values: ArrayLike, *, indices_are_sorted: bool = False, unique_indices: bool = False, "
      "mode: str | None = None, wrap_negative_indices: bool = True) -> Array";
  selection.def("set", kUpdate, "x after x[index] = values. Of repeated indices the last wins.",
                update<&Selection::set>);
  selection.def("add", kUpdate, "x after x[index] += values, once for each time an index occurs.",
                update<&Selection::add>);
  selection.def("subtract", kUpdate, "x after x[index] -= values.", update<&Selection::subtract>);
  selection.def("multiply", kUpdate, "x after x[index] *= values.", update<&Selection::multiply>);
  selection.def("divide", kUpdate, "x after x[index] /= values.", update<&Selection::divide>);
  selection.def("power", kUpdate, "x after x[index] **= values.", update<&Selection::power>);
  selection.def("min", kUpdate, "x after x[index] = minimum(x[index], values).", update<&Selection::min>);
  selection.def("max", kUpdate, "x after x[index] = maximum(x[index], values).", update<&Selection::max>);
  selection.alias("mul", "multiply");
  selection.def("apply",
                "(self, func: Callable[[Array], ArrayLike], *, indices_are_sorted: bool = False, "
                "unique_indices: bool = False, mode: str | None = None, wrap_negative_indices: bool = True) -> Array",
                "x after x[index] = func(x[index]), for an elementwise function.",
                [](const Selection& self, nb::handle function, Ignored, Ignored, OutOfBounds mode, bool wrap) {
                  return self.apply([&](const Array& x) { return to_array(function(python::wrap(x))); },
                                    {.mode = mode, .wrap_negative_indices = wrap});
                });

  Scope helper(nb::class_<At>(core.object(), "At", "x.at, to be indexed."));
  helper.def("__getitem__", "(self, index: Any, /) -> Selection", "",
             [](const At& self, nb::handle index) { return at(self.array, to_indexer(index)); });
  Scope array = Scope::array();
  array.def_property("at", "(self) -> At", "Updates that return a new array: x.at[index].set(values), and so on.",
                     [](const Array& x) { return At{x}; });
  array.def("__getitem__", "(self, index: Any, /) -> Array", "",
            [](const Array& x, nb::handle index) { return x[to_indexer(index)]; });
}

void require_copy(bool inplace, const char* function) {
  if (inplace) {
    throw ValueError(fmt::format("{} cannot change an array in place", function),
                     {.hint = "pass inplace=False, and use the array that it returns"});
  }
}

void bind_taking(Scope& m) {
  m.def("take",
        "(a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: None = None, mode: str | None = None, "
        "unique_indices: bool = False, indices_are_sorted: bool = False, fill_value: ArrayLike | None = None) -> Array",
        "The slices at `indices` along an axis. One out of range is an error, unless `mode` says otherwise.",
        [](const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis, OnlyNone, OutOfBounds mode, Ignored,
           Ignored, const ArrayOrNone& fill_value) { return take(x, indices, axis, {mode, fill_value}); });
  m.def("take_along_axis",
        "(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1, mode: str | None = None, "
        "fill_value: ArrayLike | None = None, *, wrap_negative_indices: bool | None = None) -> Array",
        "From each line along an axis, the elements at that line's own indices.",
        [](const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis, OutOfBounds mode,
           const ArrayOrNone& fill_value,
           std::optional<bool> wrap) { return take_along_axis(x, indices, axis, {mode, fill_value, wrap != false}); });
  m.def("choose", "(a: ArrayLike, choices: Iterable[ArrayLike], out: None = None, mode: str = 'raise') -> Array",
        "Each element from the choice that `a` names there.",
        [](const ArrayLike& indices, const Arrays& choices, OnlyNone, OutOfBounds mode) {
          return choose(indices, choices, mode);
        });
  m.def("put_along_axis",
        "(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None, inplace: bool = True, *, "
        "mode: str | None = None) -> Array",
        "A copy with `values` where take_along_axis would read. Needs inplace=False.",
        [](const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values, OptionalAxis axis, bool inplace,
           OutOfBounds mode) {
          require_copy(inplace, "put_along_axis");
          return put_along_axis(x, indices, values, axis, {mode});
        });
  m.def("put",
        "(a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str | None = None, *, inplace: bool = True) -> Array",
        "A copy with `v` at the flat positions `ind`. Needs inplace=False.",
        [](const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values, OutOfBounds mode, bool inplace) {
          require_copy(inplace, "put");
          return put(x, indices, values, mode);
        });
  m.def("place", "(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike, *, inplace: bool = True) -> Array",
        "A copy with `vals`, in turn, where the mask holds. Needs inplace=False.",
        [](const ArrayLike& x, const ArrayLike& mask, const ArrayLike& values, bool inplace) {
          require_copy(inplace, "place");
          return place(x, mask, values);
        });
  m.def("fill_diagonal", "(a: ArrayLike, val: ArrayLike, wrap: bool = False, *, inplace: bool = True) -> Array",
        "A copy with `val` on the diagonal. Needs inplace=False.",
        [](const ArrayLike& x, const ArrayLike& values, bool wrap, bool inplace) {
          require_copy(inplace, "fill_diagonal");
          return fill_diagonal(x, values, wrap);
        });
  m.def("delete",
        "(arr: ArrayLike, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False) -> Array",
        "The array without the slices that `obj` selects.", delete_);
  m.def("insert", "(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array",
        "The array with `values` before the slices at `obj`.", insert);
  define_methods(m, {"take", "choose"});
}

int64_t side_of_square(const ArrayLike& x) {
  if (x.ndim() < 2 || x.shape() != Shape(x.ndim(), x.dim(0))) {
    throw ShapeError(fmt::format("diag_indices_from needs two or more axes of one size, but got {}", x.type()));
  }
  return x.dim(0).value();
}

template <auto Indices>
nb::object triangle_of(const ArrayLike& x, int64_t k) {
  if (x.ndim() != 2) throw ShapeError(fmt::format("only a matrix has triangles, but got {}", x.type()));
  return to_tuple(Indices(x.dim(0).value(), k, x.dim(1).value(), {}));
}

template <auto Indices>
nb::object triangle(int64_t rows, int64_t k, std::optional<int64_t> columns) {
  return to_tuple(Indices(rows, k, columns, {}));
}

void bind_making(Scope& m) {
  m.def("diag_indices", "(n: int, ndim: int = 2) -> tuple[Array, ...]", "The index of a main diagonal.",
        [](int64_t size, int64_t ndim) { return to_tuple(diag_indices(size, ndim)); });
  m.def("diag_indices_from", "(arr: ArrayLike) -> tuple[Array, ...]", "The index of an array's main diagonal.",
        [](const ArrayLike& x) { return to_tuple(diag_indices(side_of_square(x), x.ndim())); });
  constexpr const char* kTriangle = "(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]";
  m.def("tril_indices", kTriangle, "The index of the elements on and below diagonal k.", triangle<tril_indices>);
  m.def("triu_indices", kTriangle, "The index of the elements on and above diagonal k.", triangle<triu_indices>);
  constexpr const char* kTriangleOf = "(arr: ArrayLike, k: int = 0) -> tuple[Array, Array]";
  m.def("tril_indices_from", kTriangleOf, "tril_indices for a matrix's shape.", triangle_of<tril_indices>);
  m.def("triu_indices_from", kTriangleOf, "triu_indices for a matrix's shape.", triangle_of<triu_indices>);
  m.def("ix_", "(*args: ArrayLike) -> tuple[Array, ...]", "An index that selects every combination of the vectors.",
        [](const Arrays& vectors) { return to_tuple(ix_(vectors)); });
  m.def("unravel_index", "(indices: ArrayLike, shape: Shape) -> tuple[Array, ...]",
        "Flat offsets as a position along each axis. Offsets out of range are clipped.",
        [](const ArrayLike& offsets, const Shape& shape) { return to_tuple(unravel_index(offsets, shape)); });
  m.def("ravel_multi_index",
        "(multi_index: Iterable[ArrayLike], dims: Shape, mode: str = 'raise', order: str = 'C', *, "
        "dtype: DTypeLike | None = None) -> Array",
        "Positions along each axis as flat offsets.",
        [](Arrays coordinates, Shape shape, OutOfBounds mode, nb::handle order, OptionalDType dtype) {
          if (choice_among(order, "order", {"C", "F"}) == 1) {
            std::reverse(coordinates.begin(), coordinates.end());
            std::reverse(shape.begin(), shape.end());
          }
          return ravel_multi_index(coordinates, shape, mode, dtype);
        });
}

const Registration at_registration("", bind_at);
const Registration numpy_indexing_names("numpy", [](Scope& m) {
  bind_taking(m);
  bind_making(m);
});

}  // namespace

ArrayOrNone Caster<ArrayOrNone>::load(nb::handle object) { return {object.is_none() ? none : to_array_like(object)}; }

AxisSet Caster<AxisSet>::load(nb::handle object) { return object.is_none() ? AxisSet() : AxisSet(to_ints(object)); }

Subscript Caster<Subscript>::load(nb::handle object) {
  PyObject* item = object.ptr();
  if (const Array* array = as_array(object)) return *array;
  if (item == Py_None) return newaxis;
  if (item == Py_Ellipsis) return ellipsis;
  if (PySlice_Check(item)) {
    const auto* slice = reinterpret_cast<PySliceObject*>(item);
    return Slice{slice_bound(slice->start), slice_bound(slice->stop), slice_part(slice->step).value_or(1)};
  }
  if (PyLong_Check(item) && !PyBool_Check(item)) return PyNumber_AsSsize_t(item, nullptr);
  if (PyUnicode_Check(item)) throw WrongType("an integer, a slice, an array, None or ... as an index", object);
  if (!is_array_like(object) && PyIndex_Check(item) != 0) return to_int(object);
  const Array array = to_array(object);
  if (array.ndim() == 0 && is_integer(array.dtype()) && !array.is_tracer()) return to_int(object);
  return array.size() == 0 && !is_numpy(object) ? astype(array, default_int()) : array;
}

OutOfBounds Caster<OutOfBounds>::load(nb::handle object) {
  using enum OutOfBounds;
  if (object.is_none()) return kDefault;
  constexpr OutOfBounds kModes[] = {kDefault, kClip, kFill, kDrop, kWrap, kPromiseInBounds};
  return kModes[choice_among(object, "mode", {"raise", "clip", "fill", "drop", "wrap", "promise_in_bounds"})];
}

size_t choice_among(nb::handle given, const char* parameter, Span<const char*> choices) {
  for (size_t i = 0; i < choices.size() && PyUnicode_Check(given.ptr()); ++i) {
    if (PyUnicode_CompareWithASCIIString(given.ptr(), choices[i]) == 0) return i;
  }
  const std::string names = join(choices, ", ", [](const char* name) { return fmt::format("'{}'", name); });
  throw ValueError(fmt::format("{} must be one of {}, but got {}", parameter, names, describe(given)));
}

void define_methods(const Scope& m, std::initializer_list<const char*> names) {
  for (const char* name : names) nb::setattr(Scope::array().object(), name, nb::getattr(m.object(), name));
}

}  // namespace lisse::python
