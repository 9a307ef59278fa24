// The functions of lisse.numpy that make, rearrange, join and split arrays.
#include "base/format.h"
#include "base/symbolic.h"
#include "lisse/lax.h"
#include "numpy_arguments.h"
#include "place.h"
#include "primitives/sizes.h"
#include "sizes.h"

namespace lisse::python {

template <>
struct Caster<Sections> {
  static Sections load(nb::handle object) {
    const Ints values = to_ints(object);
    return to_array_type(object).ndim() == 0 ? Sections(values[0]) : Sections(values);
  }
};

namespace {

using OptionalShape = std::optional<Shape>;

// Arrays never change, but a copy outlives the donation of its original.
Array copy_of(const Array& x) { return to_array(wrap(x).attr("__copy__")()); }

Array converted(nb::handle object, OptionalDType dtype, std::optional<bool> copy) {
  const Array* original = as_array(object);
  if (copy == false && original == nullptr)
    throw ValueError(fmt::format("{} can't become an array without a copy", describe(object)));
  const Array result = to_array(object, dtype);
  return copy == true && original != nullptr ? copy_of(result) : result;
}

template <auto Make>
Array of_shape(const Shape& shape, OptionalDType dtype, const Place& place) {
  return place.made([&] { return Make(shape, dtype, {}); });
}

template <auto Make>
Array like(const ArrayLike& x, OptionalDType dtype, const OptionalShape& shape, const Place& place) {
  return place.made([&] { return Make(x, dtype, shape); });
}

void bind_creation(Scope& m) {
  m.def(
      "array",
      "(object: Any, dtype: DTypeLike | None = None, *, copy: bool | None = True, order: str | None = 'K', "
      "ndmin: int = 0, device: Any = None) -> Array",
      "A new array from an array, a number or nested sequences of them.",
      [](nb::handle object, OptionalDType dtype, std::optional<bool> copy, Ignored, int64_t ndmin, const Place& place) {
        Array result = converted(object, dtype, copy == true ? copy : std::nullopt);
        while (result.ndim() < ndmin) result = expand_dims(result, 0);
        return place.moved(result);
      });
  m.def("asarray",
        "(a: Any, dtype: DTypeLike | None = None, order: str | None = None, *, copy: bool | None = None, "
        "device: Any = None) -> Array",
        "As `array`, but an Array that needs no conversion is returned as it is.",
        [](nb::handle object, OptionalDType dtype, Ignored, std::optional<bool> copy, const Place& place) {
          return place.moved(converted(object, dtype, copy));
        });
  m.def("astype", "(x: ArrayLike, dtype: DTypeLike | None, /, *, copy: bool = False, device: Any = None) -> Array",
        "The elements converted to another dtype.",
        [](nb::handle x, OptionalDType dtype, bool copy, const Place& place) {
          return place.moved(converted(x, dtype.value_or(default_float()), copy ? std::optional(true) : std::nullopt));
        });
  m.def("copy", "(a: ArrayLike, order: str | None = None) -> Array",
        "An equal array that outlives the donation of this one.", [](const Array& x, Ignored) { return copy_of(x); });

  constexpr const char* kOfShape = "(shape: Shape, dtype: DTypeLike | None = None, *, device: Any = None) -> Array";
  m.def("zeros", kOfShape, "An array of zeros.", of_shape<zeros>);
  m.def("ones", kOfShape, "An array of ones.", of_shape<ones>);
  m.def("empty", kOfShape, "An array of zeros: no memory is left unset.", of_shape<numpy::empty>);
  m.def("full", "(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None = None, *, device: Any = None) -> Array",
        "An array that holds `fill_value` everywhere.",
        [](const Shape& shape, const ArrayLike& value, OptionalDType dtype, const Place& place) {
          return place.made([&] { return full(shape, value, dtype); });
        });
  constexpr const char* kLike =
      "(a: ArrayLike, dtype: DTypeLike | None = None, shape: Shape | None = None, *, device: Any = None) -> Array";
  m.def("zeros_like", kLike, "Zeros, with the shape and dtype of `a`.", like<zeros_like>);
  m.def("ones_like", kLike, "Ones, with the shape and dtype of `a`.", like<ones_like>);
  m.def("empty_like", kLike, "Zeros, with the shape and dtype of `a`.", like<empty_like>);
  m.def("full_like",
        "(a: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, shape: Shape | None = None, *, "
        "device: Any = None) -> Array",
        "`fill_value`, with the shape and dtype of `a`.",
        [](const ArrayLike& x, const ArrayLike& value, OptionalDType dtype, const OptionalShape& shape,
           const Place& place) { return place.made([&] { return full_like(x, value, dtype, shape); }); });
  m.def("eye",
        "(N: int, M: int | None = None, k: ArrayLike = 0, dtype: DTypeLike | None = None, *, device: Any = None) -> "
        "Array",
        "A matrix with ones on diagonal k.",
        [](Size rows, std::optional<Size> columns, const ArrayLike& k, OptionalDType dtype, const Place& place) {
          return place.made([&] { return eye(rows, columns, k, dtype); });
        });
  m.def("identity", "(n: int, dtype: DTypeLike | None = None) -> Array", "The identity matrix.",
        [](Size size, OptionalDType dtype) { return identity(size, dtype); });
  m.def("tri", "(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None) -> Array",
        "A matrix with ones on and below diagonal k.",
        [](Size rows, std::optional<Size> columns, int64_t k, OptionalDType dtype) {
          return tri(rows, columns, k, dtype);
        });
  m.def("tril", "(m: ArrayLike, k: int = 0) -> Array", "Zeroes the elements above diagonal k.", tril);
  m.def("triu", "(m: ArrayLike, k: int = 0) -> Array", "Zeroes the elements below diagonal k.", triu);
  m.def("diag", "(v: ArrayLike, k: int = 0) -> Array", "A vector as a diagonal matrix, or a matrix's diagonal.", diag);
  m.def("diagflat", "(v: ArrayLike, k: int = 0) -> Array", "The flattened elements as a diagonal matrix.", diagflat);
  m.def("diagonal", "(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array",
        "A diagonal of two axes, as the last axis.", diagonal);
}

nb::object linspace_and_step(const ArrayLike& start, const ArrayLike& stop, int64_t num, bool endpoint, bool retstep,
                             OptionalDType dtype, int64_t axis, const Place& place) {
  nb::object values = wrap(place.moved(linspace(start, stop, num, {endpoint, dtype, axis})));
  if (!retstep) return values;
  const int64_t steps = endpoint ? num - 1 : num;
  return nb::make_tuple(values, wrap((stop - start) / (steps > 0 ? static_cast<double>(steps) : NAN)));
}

Array range_of(nb::handle start, nb::handle stop, const std::optional<Scalar>& step, OptionalDType dtype) {
  const nb::int_ zero(0);
  if (stop.is_none()) stop = std::exchange(start, zero);
  if (as_symbolic(start) == nullptr && as_symbolic(stop) == nullptr)
    return arange(to_scalar(start), to_scalar(stop), step.value_or(1), dtype);
  if (step && (step->kind() != Scalar::Kind::kInt || !step->is_nonzero()))
    throw ValueError(fmt::format("arange cannot count over a symbolic size in steps of {}", *step));
  const int64_t stride = step ? step->to_int64() : 1;
  const Dim first = to_size(start), count = 0 - floor_div(first - to_size(stop), stride);
  const Array steps = lax::iota(default_int(), is_at_least(count, 0) == false ? 0 : count);
  return astype(first == 0 && stride == 1 ? steps : steps * stride + size_operand(first),
                dtype.value_or(default_int()));
}

void bind_ranges(Scope& m) {
  m.def("arange",
        "(start: ArrayLike, stop: ArrayLike | None = None, step: ArrayLike | None = None, "
        "dtype: DTypeLike | None = None, *, device: Any = None) -> Array",
        "Values `step` apart, from `start` up to but not including `stop`. One argument is the stop.",
        [](nb::handle start, nb::handle stop, const std::optional<Scalar>& step, OptionalDType dtype,
           const Place& place) { return place.moved(range_of(start, stop, step, dtype)); });
  m.def("linspace",
        "(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, retstep: bool = False, "
        "dtype: DTypeLike | None = None, axis: int = 0, *, device: Any = None) -> Any",
        "`num` evenly spaced values; with `retstep`, their spacing too.", linspace_and_step);
  m.def("logspace",
        "(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, base: ArrayLike = 10.0, "
        "dtype: DTypeLike | None = None, axis: int = 0) -> Array",
        "base ** linspace(start, stop).",
        [](const ArrayLike& start, const ArrayLike& stop, int64_t num, bool endpoint, const ArrayLike& base,
           OptionalDType dtype, int64_t axis) { return logspace(start, stop, num, base, {endpoint, dtype, axis}); });
  m.def("geomspace",
        "(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, "
        "axis: int = 0) -> Array",
        "`num` values with a constant ratio.",
        [](const ArrayLike& start, const ArrayLike& stop, int64_t num, bool endpoint, OptionalDType dtype,
           int64_t axis) { return geomspace(start, stop, num, {endpoint, dtype, axis}); });
  m.def("meshgrid", "(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = 'xy') -> list[Array]",
        "The coordinates of every point of a grid.",
        [](const Arrays& vectors, Ignored, bool sparse, nb::handle indexing) {
          return meshgrid(vectors, {choice_among(indexing, "indexing", {"xy", "ij"}) == 0, sparse});
        });
  m.def("indices", "(dimensions: Shape, dtype: DTypeLike | None = None, sparse: bool = False) -> Any",
        "The index along each axis of every element of a shape.",
        [](const Shape& shape, OptionalDType dtype, bool sparse) {
          if (!sparse) return wrap(indices(shape, dtype));
          Arrays ranges;
          for (const Dim size : shape) ranges.push_back(lax::iota(dtype.value_or(default_int()), size));
          return to_tuple(meshgrid(ranges, {.cartesian = false, .sparse = true}));
        });
}

Array reshape_in_order(const ArrayLike& x, const Shape& shape, nb::handle order) {
  if (choice_among(order, "order", {"C", "F"}) == 0) return reshape(x, shape);
  const Shape reversed(std::make_reverse_iterator(shape.end()), std::make_reverse_iterator(shape.begin()));
  return transpose(reshape(transpose(x), reversed));
}

// A method's `*args`, which may also be one sequence.
nb::handle unpacked(const nb::tuple& args) { return args.size() == 1 ? nb::handle(args[0]) : nb::handle(args); }

template <auto Raise>
nb::object at_least(const Arrays& arrays) {
  Arrays results;
  for (const Array& x : arrays) results.push_back(Raise(x));
  return results.size() == 1 ? wrap(results[0]) : to_list(results);
}

void bind_rearranging(Scope& m) {
  m.def("reshape", "(a: ArrayLike, shape: Shape, order: str = 'C', *, copy: bool | None = None) -> Array",
        "The same elements in another shape. One size may be -1, for whatever is left.",
        [](const ArrayLike& x, const Shape& shape, nb::handle order, Ignored) {
          return reshape_in_order(x, shape, order);
        });
  m.def("ravel", "(a: ArrayLike, order: str = 'C') -> Array", "The elements in one axis.",
        [](const ArrayLike& x, nb::handle order) { return reshape_in_order(x, {x.size()}, order); });
  m.def("transpose", "(a: ArrayLike, axes: Axis = None) -> Array", "The axes in another order; by default reversed.",
        transpose);
  m.def("permute_dims", "(a: ArrayLike, /, axes: Axis) -> Array", "The axes in another order.", transpose);
  m.def("matrix_transpose", "(x: ArrayLike, /) -> Array", "The last two axes swapped.", matrix_transpose);
  m.def("swapaxes", "(a: ArrayLike, axis1: int, axis2: int) -> Array", "Two axes swapped.", swapaxes);
  m.def("moveaxis", "(a: ArrayLike, source: Axis, destination: Axis) -> Array",
        "Moves some axes; the rest keep their order.", moveaxis);
  m.def("rollaxis", "(a: ArrayLike, axis: int, start: int = 0) -> Array", "Moves an axis to just before `start`.",
        rollaxis);
  m.def("expand_dims", "(a: ArrayLike, axis: Axis) -> Array", "Adds axes of size 1.", expand_dims);
  m.def("squeeze", "(a: ArrayLike, axis: Axis = None) -> Array", "Drops axes of size 1.", squeeze);
  m.def("atleast_1d", "(*arys: ArrayLike) -> Any", "Each array with one axis or more.", at_least<atleast_1d>);
  m.def("atleast_2d", "(*arys: ArrayLike) -> Any", "Each array with two axes or more.", at_least<atleast_2d>);
  m.def("atleast_3d", "(*arys: ArrayLike) -> Any", "Each array with three axes or more.", at_least<atleast_3d>);
  m.def("broadcast_to", "(array: ArrayLike, shape: Shape) -> Array", "The array, repeated to fill a shape.",
        broadcast_to);
  m.def("broadcast_arrays", "(*args: ArrayLike) -> list[Array]", "The arrays in their common shape.", broadcast_arrays);
  m.def("broadcast_shapes", "(*shapes: Shape) -> tuple[int, ...]", "The shape that all of these broadcast to.",
        [](const nb::tuple& shapes) {
          Shape common;
          for (const nb::handle shape : shapes) common = broadcast_shapes(common, to_shape(shape));
          return common;
        });
  m.def("shape", "(a: Any) -> tuple[int, ...]", "The size of each axis.",
        [](nb::handle x) { return to_array_type(x).shape; });
  m.def("flip", "(m: ArrayLike, axis: Axis = None) -> Array", "Reverses the elements along some axes, or all.", flip);
  m.def("fliplr", "(m: ArrayLike) -> Array", "Reverses axis 1.", fliplr);
  m.def("flipud", "(m: ArrayLike) -> Array", "Reverses axis 0.", flipud);
  m.def("rot90", "(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array",
        "Makes k quarter turns, from the first axis toward the second.", rot90);
  m.def("roll", "(a: ArrayLike, shift: ArrayLike | Sequence[int], axis: Axis = None) -> Array",
        "Shifts the elements; those that leave one end enter at the other.", roll);

  Scope array = Scope::array();
  array.def("reshape", "(self, *shape: Any, order: str = 'C') -> Array", "The same elements in another shape.",
            [](const ArrayLike& x, const nb::tuple& shape, nb::handle order) {
              return reshape_in_order(x, to_shape(unpacked(shape)), order);
            });
  array.def("transpose", "(self, *axes: Any) -> Array", "The axes in another order; by default reversed.",
            [](const ArrayLike& x, const nb::tuple& axes) {
              return transpose(x, axes.size() == 0 ? AxisSet() : Caster<AxisSet>::load(unpacked(axes)));
            });
  array.def("astype", "(self, dtype: DTypeLike | None, copy: bool = False) -> Array",
            "The elements converted to another dtype.", [](const Array& x, OptionalDType dtype, bool copy) {
              const Array result = astype(x, dtype.value_or(default_float()));
              return copy ? copy_of(result) : result;
            });
  array.def("view", "(self, dtype: DTypeLike | None = None) -> Array", "The same bytes as another dtype.",
            [](const ArrayLike& x, OptionalDType dtype) { return view(x, dtype.value_or(x.dtype())); });
  array.def_property("T", "(self) -> Array", "The axes reversed.", [](const ArrayLike& x) { return transpose(x); });
  array.def_property("mT", "(self) -> Array", "The last two axes swapped.", matrix_transpose);
  define_methods(m, {"copy", "diagonal", "ravel", "squeeze", "swapaxes"});
  array.alias("flatten", "ravel");
}

// One number, one pair, or one of either for each axis.
std::vector<PadWidth> to_pad_widths(nb::handle object) {
  const Array given = to_array(object);
  const Dim columns = given.ndim() == 0 ? 1 : given.dim(-1);
  if (given.size() == 0) return {};
  if (!is_integer(given.dtype()) || given.ndim() > 2 || (columns != 1 && columns != 2)) {
    throw WrongType("an integer, a (before, after) pair or a pair for each axis", object);
  }
  const std::vector<int64_t> values = given.to_vector<int64_t>();
  std::vector<PadWidth> widths;
  for (size_t i = 0; i < values.size(); i += columns.value())
    widths.push_back({values[i], values[i + columns.value() - 1]});
  return widths;
}

Array pad_by_name(const ArrayLike& x, nb::handle widths, nb::handle name, const ArrayOrNone& constant_values,
                  const ArrayOrNone& end_values, const ArrayOrNone& stat_length, nb::handle reflect_type) {
  using enum PadMode;
  constexpr PadMode kModes[] = {kConstant,   kConstant, kEdge,    kReflect, kSymmetric, kWrap,
                                kLinearRamp, kMaximum,  kMinimum, kMean,    kMedian};
  const PadMode mode = kModes[choice_among(name, "mode",
                                           {"constant", "empty", "edge", "reflect", "symmetric", "wrap", "linear_ramp",
                                            "maximum", "minimum", "mean", "median"})];
  const bool odd = choice_among(reflect_type, "reflect_type", {"even", "odd"}) == 1;
  const char* unused = !constant_values.is_null() && mode != kConstant ? "constant_values"
                       : !end_values.is_null() && mode != kLinearRamp  ? "end_values"
                       : !stat_length.is_null() && mode < kMaximum     ? "stat_length"
                       : odd && mode != kReflect && mode != kSymmetric ? "reflect_type"
                                                                       : nullptr;
  if (unused != nullptr) throw ValueError(fmt::format("pad's mode '{}' takes no {}", to_text(name), unused));
  return pad(x, to_pad_widths(widths), {mode, mode == kConstant ? constant_values : end_values, stat_length, odd});
}

BlockList to_blocks(nb::handle blocks, int depth = 0) {
  constexpr int kDeepest = 64;
  if (PyTuple_Check(blocks.ptr())) throw ValueError("block needs lists, but got " + describe(blocks));
  if (!PyList_Check(blocks.ptr())) return to_array(blocks);
  if (depth == kDeepest) throw ValueError(fmt::format("block takes lists that are nested at most {} deep", kDeepest));
  std::vector<BlockList> items;
  for (const nb::handle item : blocks) items.push_back(to_blocks(item, depth + 1));
  return BlockList(std::move(items));
}

Array piecewise_of(nb::handle x, nb::handle condlist, nb::handle funclist, const nb::tuple& args,
                   const nb::dict& keywords) {
  const Array input = to_array(x), conditions = to_array(condlist, bool_);
  std::vector<PiecewisePart> parts;
  for (const nb::handle part : to_tuple(funclist)) {
    if (PyCallable_Check(part.ptr()) == 0) {
      parts.emplace_back(to_array_like(part));
    } else {
      parts.emplace_back([&, f = nb::borrow(part)](const Array& v) { return to_array(f(wrap(v), *args, **keywords)); });
    }
  }
  return piecewise(input, conditions.ndim() > input.ndim() ? unstack(conditions) : Arrays{conditions}, parts);
}

void bind_joining(Scope& m) {
  m.def("block", "(arrays: Any) -> Array",
        "Joins nested lists of arrays: the innermost lists along the last axis, the next along the one before.",
        [](nb::handle arrays) { return block(to_blocks(arrays)); });
  m.def("piecewise", "(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array",
        "At each element, the function or value of the last condition that holds. One more serves where none does.",
        piecewise_of);
  m.def("concatenate", "(arrays: Iterable[ArrayLike], axis: int | None = 0, dtype: DTypeLike | None = None) -> Array",
        "Joins arrays along an axis.", concatenate);
  m.alias("concat", "concatenate");
  m.def("stack",
        "(arrays: Iterable[ArrayLike], axis: int = 0, out: None = None, dtype: DTypeLike | None = None) -> Array",
        "Joins arrays along a new axis.",
        [](const Arrays& arrays, int64_t axis, OnlyNone, OptionalDType dtype) { return stack(arrays, axis, dtype); });
  constexpr const char* kStack = "(tup: Iterable[ArrayLike], dtype: DTypeLike | None = None) -> Array";
  m.def("hstack", kStack, "Joins along axis 1, or vectors end to end.", hstack);
  m.def("vstack", kStack, "Joins along axis 0; a vector is a row.", vstack);
  m.def("dstack", kStack, "Joins along axis 2.", dstack);
  m.def("column_stack", "(tup: Iterable[ArrayLike]) -> Array", "Joins along axis 1; a vector is a column.",
        column_stack);
  m.def("append", "(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array",
        "Joins two arrays; flattened, if no axis is given.", numpy::append);
  constexpr const char* kSplit =
      "(ary: ArrayLike, indices_or_sections: ArrayLike | Sequence[int], axis: int = 0) -> list[Array]";
  m.def("split", kSplit, "Cuts an axis into equal parts, or at positions.", split);
  m.def("array_split", kSplit, "As `split`, but the first parts may be longer by one.", array_split);
  constexpr const char* kFixedSplit = "(ary: ArrayLike, indices_or_sections: ArrayLike | Sequence[int]) -> list[Array]";
  m.def("hsplit", kFixedSplit, "Splits axis 1, or a vector.", hsplit);
  m.def("vsplit", kFixedSplit, "Splits axis 0.", vsplit);
  m.def("dsplit", kFixedSplit, "Splits axis 2.", dsplit);
  m.def("unstack", "(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]", "The slices along an axis.",
        [](const ArrayLike& x, int64_t axis) { return to_tuple(unstack(x, axis)); });
  m.def("tile", "(A: ArrayLike, reps: Shape) -> Array", "Repeats the whole array along each axis.", tile);
  m.def(
      "repeat",
      "(a: ArrayLike, repeats: ArrayLike, axis: int | None = None, *, total_repeat_length: int | None = None) -> Array",
      "Repeats each element. Traced counts need `total_repeat_length`.", repeat);
  m.def("resize", "(a: ArrayLike, new_shape: Shape) -> Array",
        "Repeats the flattened elements until they fill a shape.", resize);
  m.def("pad",
        "(array: ArrayLike, pad_width: Any, mode: str = 'constant', *, constant_values: Any = None, "
        "end_values: Any = None, stat_length: Any = None, reflect_type: str = 'even') -> Array",
        "Adds elements at both ends of each axis, in any of NumPy's modes.", pad_by_name);
  define_methods(m, {"repeat"});
}

const Registration numpy_shapes_names("numpy", [](Scope& m) {
  bind_creation(m);
  bind_ranges(m);
  bind_rearranging(m);
  bind_joining(m);
});

}  // namespace
}  // namespace lisse::python
