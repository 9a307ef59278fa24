// lisse.lax
#include "lisse/lax.h"

#include "base/axes.h"
#include "base/format.h"
#include "base/symbolic.h"
#include "bind.h"
#include "lisse/numpy/creation.h"
#include "lisse/operators.h"
#include "lisse/shorthand.h"
#include "primitives/assemble.h"
#include "primitives/sizes.h"
#include "primitives/views.h"
#include "sizes.h"

namespace lisse::python {

namespace {

// The amounts may be symbolic, which those of lax::pad can't.
Array pad(const ArrayLike& x, const ArrayLike& value, nb::handle config) {
  Shape low, high;
  Ints interior;
  for (const nb::handle triple : to_tuple(config)) {
    const Shape sizes = to_shape(triple);
    if (sizes.size() != 3) throw WrongType("a (low, high, interior) triple for each axis", triple);
    low.push_back(sizes[0]);
    high.push_back(sizes[1]);
    interior.push_back(sizes[2].value());
  }
  return pad_any_size(x, value, low, high, interior);
}

void bind_elementwise(Scope& m) {
  const auto unary = [&](const char* name, const char* doc, Array (*function)(const ArrayLike&)) {
    m.def(name, "(x: ArrayLike) -> Array", doc, function);
  };
  unary("neg", "-x.", lax::neg);
  unary("abs", "The absolute value.", lax::abs);
  unary("sign", "-1, 0 or 1; x / abs(x) for a complex number.", lax::sign);
  unary("square", "x * x.", lax::square);
  unary("reciprocal", "1 / x.", [](const ArrayLike& x) { return lax::integer_pow(x, -1); });
  unary("floor", "Rounds down.", lax::floor);
  unary("ceil", "Rounds up.", lax::ceil);
  unary("sqrt", "The square root.", lax::sqrt);
  unary("rsqrt", "1 / sqrt(x).", lax::rsqrt);
  unary("cbrt", "The cube root.", lax::cbrt);
  unary("exp", "e ** x.", lax::exp);
  unary("expm1", "exp(x) - 1, accurate near 0.", lax::expm1);
  unary("log", "The natural logarithm.", lax::log);
  unary("log1p", "log(1 + x), accurate near 0.", lax::log1p);
  unary("logistic", "1 / (1 + exp(-x)).", lax::logistic);
  unary("sin", "The sine.", lax::sin);
  unary("cos", "The cosine.", lax::cos);
  unary("tan", "The tangent.", lax::tan);
  unary("asin", "The inverse sine.", lax::asin);
  unary("acos", "The inverse cosine.", lax::acos);
  unary("atan", "The inverse tangent.", lax::atan);
  unary("sinh", "The hyperbolic sine.", lax::sinh);
  unary("cosh", "The hyperbolic cosine.", lax::cosh);
  unary("tanh", "The hyperbolic tangent.", lax::tanh);
  unary("asinh", "The inverse hyperbolic sine.", lax::asinh);
  unary("acosh", "The inverse hyperbolic cosine.", lax::acosh);
  unary("atanh", "The inverse hyperbolic tangent.", lax::atanh);
  unary("erf", "The error function.", lax::erf);
  unary("erfc", "1 - erf(x), accurate for large x.", lax::erfc);
  unary("erf_inv", "The inverse of erf.", lax::erf_inv);
  unary("is_finite", "Whether x is neither infinite nor NaN.", lax::is_finite);
  unary("bitwise_not", "Flips every bit.", lax::bitwise_not);
  unary("population_count", "The number of bits that are set.", lax::population_count);
  unary("clz", "The number of leading zero bits.", lax::clz);
  unary("real", "The real part of a complex array.", lax::real);
  unary("imag", "The imaginary part of a complex array.", lax::imag);
  unary("conj", "The complex conjugate.", lax::conj);
  unary("_stop_gradient", "stop_gradient of one array.", lax::stop_gradient);
  m.def("_optimization_barrier", "(x: Array) -> Array", "optimization_barrier of one array.",
        [](const Array& x) { return make_op<Barrier>()->bind_one({x}); });

  const auto binary = [&](const char* name, const char* doc, BinaryFunction function) {
    m.def(name, "(x: ArrayLike, y: ArrayLike) -> Array", doc, function);
  };
  binary("add", "x + y.", lax::add);
  binary("sub", "x - y.", lax::sub);
  binary("mul", "x * y.", lax::mul);
  binary("div", "x / y. Integers round toward zero.", lax::div);
  binary("rem", "The remainder of div, with the sign of x.", lax::rem);
  binary("pow", "x ** y, for floats and complex numbers.", [](const ArrayLike& x, const ArrayLike& y) {
    const bool integer_exponent = !y.number() && is_integer(y.dtype()) && is_inexact(x.dtype());
    return integer_exponent ? lax::pow(x, cast(y, x.type().element())) : lax::pow(x, y);
  });
  binary("atan2", "The angle of the point (y, x).", lax::atan2);
  binary("logaddexp", "log(exp(x) + exp(y)), without overflow.", lax::logaddexp);
  binary("max", "The greater of the two, or NaN if either is.", lax::max);
  binary("min", "The lesser of the two, or NaN if either is.", lax::min);
  binary("bitwise_and", "x & y.", lax::bitwise_and);
  binary("bitwise_or", "x | y.", lax::bitwise_or);
  binary("bitwise_xor", "x ^ y.", lax::bitwise_xor);
  binary("shift_left", "x << y.", lax::shift_left);
  binary("shift_right_logical", "Shifts right, filling with zeros.", lax::shift_right_logical);
  binary("shift_right_arithmetic", "Shifts right, filling with the top bit.", lax::shift_right_arithmetic);
  binary("eq", "x == y.", lax::eq);
  binary("ne", "x != y.", lax::ne);
  binary("lt", "x < y.", lax::lt);
  binary("le", "x <= y.", lax::le);
  binary("gt", "x > y.", lax::gt);
  binary("ge", "x >= y.", lax::ge);
  binary("complex", "x + 1j * y.", lax::complex);

  m.def("round", "(x: ArrayLike, rounding_method: int = 0) -> Array",
        "Rounds to the nearest integer. A RoundingMethod says where halves go.",
        [](const ArrayLike& x, int64_t method) {
          if (method != 0 && method != 1) throw ValueError(fmt::format("{} is not a RoundingMethod", method));
          return lax::round(x, method == 0 ? lax::RoundingMethod::kAwayFromZero : lax::RoundingMethod::kToNearestEven);
        });
  m.def("integer_pow", "(x: ArrayLike, y: int) -> Array", "x ** y, by multiplication.", lax::integer_pow);
  m.def("select", "(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array",
        "on_true where pred holds, and on_false elsewhere.", lax::select);
  m.def("clamp", "(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array", "x, limited to [min, max].", lax::clamp);
  constexpr const char* kConversion = "(operand: ArrayLike, new_dtype: DTypeLike) -> Array";
  m.def("convert_element_type", kConversion,
        "The same values in another dtype. Floats become integers by truncation, saturating; NaN becomes 0.",
        lax::convert_element_type);
  m.def("bitcast_convert_type", kConversion, "The same bits as another real dtype of the same width.",
        lax::bitcast_convert_type);
}

void bind_lax_creation(Scope& m) {
  m.def("full", "(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> Array",
        "An array with fill_value everywhere.",
        [](const Shape& shape, const ArrayLike& value, std::optional<DType> dtype) {
          return dtype ? lax::full(shape, value, *dtype) : lax::broadcast(value, shape);
        });
  m.def("full_like",
        "(x: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, shape: Shape | None = None) -> Array",
        "An array of x's shape and dtype with fill_value everywhere.",
        [](nb::handle x, const ArrayLike& value, std::optional<DType> dtype, const std::optional<Shape>& shape) {
          if (const Array* model = as_array(x)) return numpy::full_like(*model, value, dtype, shape);
          const ArrayType type = to_array_type(x);
          return lax::broadcast(cast(value, dtype ? ElementType{*dtype} : type.element()), shape.value_or(type.shape));
        });
  m.def("iota", "(dtype: DTypeLike, size: int) -> Array", "0, 1, ..., size - 1.",
        [](DType dtype, Size size) { return lax::iota(dtype, size); });
  m.def("broadcasted_iota", "(dtype: DTypeLike, shape: Shape, dimension: int) -> Array",
        "Each element's position along one axis.", lax::broadcasted_iota);
}

// `axes` of an array with `ndim` axes, counted from 0. Those out of range are left for the operation to report.
Axes from_start(Axes axes, int64_t ndim) {
  for (int64_t& axis : axes) axis += axis < 0 && axis >= -ndim ? ndim : 0;
  return axes;
}

void bind_movement(Scope& m) {
  m.def("broadcast_in_dim", "(operand: ArrayLike, shape: Shape, broadcast_dimensions: Sequence[int]) -> Array",
        "Axis i of the operand becomes axis broadcast_dimensions[i] of the result.", lax::broadcast_in_dim);
  m.def("broadcast", "(operand: ArrayLike, sizes: Sequence[int]) -> Array", "Adds leading axes.", lax::broadcast);
  m.def("reshape", "(operand: ArrayLike, new_sizes: Shape, dimensions: Sequence[int] | None = None) -> Array",
        "The same elements in a new shape, after transposing by `dimensions` if it is given.",
        [](const ArrayLike& x, const Shape& shape, const std::optional<Axes>& order) {
          return order ? lax::reshape(lax::transpose(x, *order), shape) : lax::reshape(x, shape);
        });
  m.def("expand_dims", "(array: ArrayLike, dimensions: Sequence[int]) -> Array",
        "Inserts axes of size 1 at these positions of the result.", [](const ArrayLike& x, const Axes& axes) {
          return lax::expand_dims(x, from_start(axes, x.ndim() + static_cast<int64_t>(axes.size())));
        });
  m.def("squeeze", "(array: ArrayLike, dimensions: Sequence[int]) -> Array", "Drops axes of size 1.",
        [](const ArrayLike& x, const Axes& axes) { return lax::squeeze(x, from_start(axes, x.ndim())); });
  m.def("transpose", "(operand: ArrayLike, permutation: Sequence[int]) -> Array", "Reorders the axes.", lax::transpose);
  m.def("slice",
        "(operand: ArrayLike, start_indices: Sequence[int], limit_indices: Sequence[int], "
        "strides: Sequence[int] | None = None) -> Array",
        "A window with fixed bounds.",
        [](const ArrayLike& x, const Shape& starts, const Shape& limits, const std::optional<Ints>& strides) {
          return lax::slice(x, starts, limits, strides.value_or(Ints()));
        });
  m.def("slice_in_dim",
        "(operand: ArrayLike, start_index: int | None, limit_index: int | None, stride: int = 1, axis: int = 0) "
        "-> Array",
        "slice along one axis. Negative bounds count from the end.",
        [](const ArrayLike& x, std::optional<Size> start, std::optional<Size> limit, int64_t stride, int64_t axis) {
          axis = normalize_axis(axis, x.type(), "slice_in_dim");
          const Dim size = x.dim(axis);
          const auto bound = [&](Dim index) { return is_at_least(index, 0) == false ? size + index : index; };
          return lax::slice_in_dim(x, start ? bound(*start) : 0, limit ? bound(*limit) : size, stride, axis);
        });
  m.def("rev", "(operand: ArrayLike, dimensions: Sequence[int]) -> Array", "Reverses along some axes.", lax::rev);
  m.def("pad",
        "(operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[tuple[int, int, int]]) -> Array",
        "Pads each axis before, after and between its elements. Negative padding crops.", pad);
  m.def("concatenate", "(operands: Array | Sequence[ArrayLike], dimension: int) -> Array",
        "Joins arrays along an axis.", lax::concatenate);
  m.def(
      "dynamic_slice", "(operand: ArrayLike, start_indices: Array | Sequence[ArrayLike], slice_sizes: Shape) -> Array",
      "A window whose starts may be traced. They are clamped so that it lies inside the operand.", lax::dynamic_slice);
  m.def("dynamic_update_slice",
        "(operand: ArrayLike, update: ArrayLike, start_indices: Array | Sequence[ArrayLike]) -> Array",
        "The operand with one window replaced. The starts are clamped as in dynamic_slice.", lax::dynamic_update_slice);
  m.def("dynamic_slice_in_dim", "(operand: ArrayLike, start_index: ArrayLike, slice_size: int, axis: int = 0) -> Array",
        "dynamic_slice along one axis.", [](const ArrayLike& x, const ArrayLike& start, Size size, int64_t axis) {
          return lax::dynamic_slice_in_dim(x, start, size, axis);
        });
  m.def("dynamic_index_in_dim", "(operand: ArrayLike, index: ArrayLike, axis: int = 0, keepdims: bool = True) -> Array",
        "One position along an axis, clamped.", lax::dynamic_index_in_dim);
  m.def("dynamic_update_slice_in_dim",
        "(operand: ArrayLike, update: ArrayLike, start_index: ArrayLike, axis: int) -> Array",
        "dynamic_update_slice along one axis.", lax::dynamic_update_slice_in_dim);
  m.def("dynamic_update_index_in_dim", "(operand: ArrayLike, update: ArrayLike, index: ArrayLike, axis: int) -> Array",
        "The operand with one position along an axis replaced.", lax::dynamic_update_index_in_dim);
  m.def("index_in_dim", "(operand: ArrayLike, index: int, axis: int = 0, keepdims: bool = True) -> Array",
        "One position along an axis, which must be in range.", lax::index_in_dim);
  m.def("split", "(operand: ArrayLike, sizes: Sequence[int], axis: int = 0) -> list[Array]",
        "Pieces of these sizes along an axis.", lax::split);
  m.def("collapse", "(operand: ArrayLike, start_dimension: int, stop_dimension: int | None = None) -> Array",
        "Merges a range of axes into one.", lax::collapse);
  m.def("broadcast_to_rank", "(x: ArrayLike, rank: int) -> Array", "Adds leading axes of size 1.",
        lax::broadcast_to_rank);
}

using AxesPair = std::pair<Axes, Axes>;

Array dot_general(const ArrayLike& lhs, const ArrayLike& rhs, const std::pair<AxesPair, AxesPair>& numbers,
                  Ignored /*precision*/, std::optional<DType> result) {
  const auto& [contracting, batch] = numbers;
  const lax::DotDimensions dimensions{contracting.first, contracting.second, batch.first, batch.second};
  if (!result) return lax::dot_general(lhs, rhs, dimensions);
  const ElementType wide = promote(promote(lhs.type().element(), rhs.type().element()), ElementType{*result});
  return cast(lax::dot_general(cast(lhs, wide), cast(rhs, wide), dimensions), {*result});
}

void bind_lax_reductions(Scope& m) {
  constexpr const char* kReduction = "(operand: ArrayLike, axes: Sequence[int]) -> Array";
  m.def("reduce_sum", kReduction, "The sum over some axes.", lax::reduce_sum);
  m.def("reduce_prod", kReduction, "The product over some axes.", lax::reduce_prod);
  m.def("reduce_max", kReduction, "The maximum over some axes.", lax::reduce_max);
  m.def("reduce_min", kReduction, "The minimum over some axes.", lax::reduce_min);
  m.def("reduce_and", kReduction, "The bitwise and over some axes.", lax::reduce_and);
  m.def("reduce_or", kReduction, "The bitwise or over some axes.", lax::reduce_or);
  m.def("reduce_xor", kReduction, "The bitwise exclusive or over some axes.", lax::reduce_xor);

  constexpr const char* kSearch = "(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array";
  m.def("argmax", kSearch, "The first position of the maximum, or of a NaN.", lax::argmax);
  m.def("argmin", kSearch, "The first position of the minimum, or of a NaN.", lax::argmin);

  constexpr const char* kCumulative = "(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array";
  m.def("cumsum", kCumulative, "The running sum.", lax::cumsum);
  m.def("cumprod", kCumulative, "The running product.", lax::cumprod);
  m.def("cummax", kCumulative, "The running maximum.", lax::cummax);
  m.def("cummin", kCumulative, "The running minimum.", lax::cummin);

  m.def("sort",
        "(operand: ArrayLike | Sequence[ArrayLike], dimension: int = -1, is_stable: bool = True, num_keys: int = 1) "
        "-> Any",
        "Sorts an array, or a sequence of arrays by its first num_keys. Always stable; NaNs go last.",
        [](nb::handle operand, int64_t axis, Ignored, int64_t num_keys) {
          if (is_array_like(operand)) return wrap(lax::sort({to_array(operand)}, axis, num_keys)[0]);
          return to_tuple(lax::sort(to_arrays(operand), axis, num_keys));
        });
  m.def("sort_key_val",
        "(keys: ArrayLike, values: ArrayLike, dimension: int = -1, is_stable: bool = True) -> tuple[Array, Array]",
        "Sorts keys, and moves values with them.", [](const Array& keys, const Array& values, int64_t axis, Ignored) {
          return to_tuple(lax::sort({keys, values}, axis));
        });

  m.def("batch_matmul", "(lhs: ArrayLike, rhs: ArrayLike, precision: Any = None) -> Array",
        "The products of the matrices in the last two axes. The axes before those don't broadcast.",
        [](const ArrayLike& lhs, const ArrayLike& rhs, Ignored) { return lax::batch_matmul(lhs, rhs); });
  m.def("dot_general",
        "(lhs: ArrayLike, rhs: ArrayLike, dimension_numbers: Sequence[Sequence[Sequence[int]]], precision: Any = None, "
        "preferred_element_type: DTypeLike | None = None) -> Array",
        "A general contraction. dimension_numbers is ((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch)). "
        "The result's axes are the batch ones, then the rest of lhs, then the rest of rhs.",
        dot_general);
}

const Registration lax_names("lax", [](Scope& m) {
  bind_elementwise(m);
  bind_lax_creation(m);
  bind_movement(m);
  bind_lax_reductions(m);
});

}  // namespace
}  // namespace lisse::python
