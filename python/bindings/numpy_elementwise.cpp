// The elementwise functions of lisse.numpy, and the operators of Array that stand on them.
#include "numpy_arguments.h"

namespace lisse::python {
namespace {

template <class Function>
struct Row {
  const char* name;
  Function function;
  const char* doc;
};

constexpr Row<Array (*)(const ArrayLike&)> kUnary[] = {
    {"negative", negative, "-x."},
    {"positive", positive, "+x."},
    {"abs", numpy::abs, "The absolute value."},
    {"fabs", numpy::fabs, "The absolute value of a real number, as a float."},
    {"sign", sign, "-1, 0 or 1; x / abs(x) for a complex number."},
    {"square", square, "x * x."},
    {"reciprocal", reciprocal, "1 / x."},
    {"floor", numpy::floor, "Rounds down."},
    {"ceil", numpy::ceil, "Rounds up."},
    {"trunc", numpy::trunc, "Rounds toward zero."},
    {"rint", numpy::rint, "Rounds to the nearest whole float; halves go to the even one."},
    {"sqrt", numpy::sqrt, "The square root."},
    {"cbrt", numpy::cbrt, "The cube root."},
    {"exp", numpy::exp, "e ** x."},
    {"exp2", numpy::exp2, "2 ** x."},
    {"expm1", numpy::expm1, "exp(x) - 1, accurate near 0."},
    {"log", numpy::log, "The natural logarithm."},
    {"log2", numpy::log2, "The logarithm to base 2."},
    {"log10", numpy::log10, "The logarithm to base 10."},
    {"log1p", numpy::log1p, "log(1 + x), accurate near 0."},
    {"sin", numpy::sin, "The sine."},
    {"cos", numpy::cos, "The cosine."},
    {"tan", numpy::tan, "The tangent."},
    {"asin", numpy::asin, "The inverse sine."},
    {"acos", numpy::acos, "The inverse cosine."},
    {"atan", numpy::atan, "The inverse tangent."},
    {"sinh", numpy::sinh, "The hyperbolic sine."},
    {"cosh", numpy::cosh, "The hyperbolic cosine."},
    {"tanh", numpy::tanh, "The hyperbolic tangent."},
    {"asinh", numpy::asinh, "The inverse hyperbolic sine."},
    {"acosh", numpy::acosh, "The inverse hyperbolic cosine."},
    {"atanh", numpy::atanh, "The inverse hyperbolic tangent."},
    {"sinc", sinc, "sin(pi x) / (pi x), and 1 at 0."},
    {"i0", i0, "The modified Bessel function of the first kind, of order 0."},
    {"deg2rad", deg2rad, "Degrees as radians."},
    {"rad2deg", rad2deg, "Radians as degrees."},
    {"isfinite", numpy::isfinite, "Whether x is neither infinite nor NaN."},
    {"isinf", numpy::isinf, "Whether x is infinite."},
    {"isposinf", isposinf, "Whether x is +infinity."},
    {"isneginf", isneginf, "Whether x is -infinity."},
    {"isnan", numpy::isnan, "Whether x is NaN."},
    {"signbit", numpy::signbit, "Whether the sign bit is set, as it is in -0.0."},
    {"spacing", spacing, "The step from x to the next float away from zero."},
    {"real", real, "The real part."},
    {"imag", imag, "The imaginary part."},
    {"conj", conj, "The complex conjugate."},
    {"isreal", isreal, "Whether the imaginary part is 0."},
    {"iscomplex", iscomplex, "Whether the imaginary part isn't 0."},
    {"logical_not", logical_not, "Whether x is 0."},
    {"bitwise_not", bitwise_not, "~x."},
    {"bitwise_count", bitwise_count, "The number of bits set in abs(x)."},
};

constexpr Row<BinaryFunction> kBinary[] = {
    {"add", add, "x1 + x2."},
    {"subtract", subtract, "x1 - x2."},
    {"multiply", multiply, "x1 * x2."},
    {"divide", divide, "x1 / x2."},
    {"floor_divide", floor_divide, "x1 // x2, which rounds down. An integer divided by 0 gives 0."},
    {"remainder", numpy::remainder, "x1 % x2, which has the sign of x2. An integer divided by 0 leaves 0."},
    {"fmod", numpy::fmod, "The remainder that has the sign of x1."},
    {"power", power, "x1 ** x2."},
    {"float_power", float_power, "x1 ** x2, as floats."},
    {"gcd", gcd, "The greatest common divisor."},
    {"lcm", lcm, "The least common multiple."},
    {"maximum", maximum, "The greater; NaN wins."},
    {"minimum", minimum, "The lesser; NaN wins."},
    {"fmax", numpy::fmax, "The greater; NaN loses."},
    {"fmin", numpy::fmin, "The lesser; NaN loses."},
    {"atan2", numpy::atan2, "The angle of the point (x2, x1)."},
    {"hypot", numpy::hypot, "sqrt(x1**2 + x2**2), without overflow."},
    {"logaddexp", logaddexp, "log(exp(x1) + exp(x2)), without overflow."},
    {"logaddexp2", logaddexp2, "log2(2**x1 + 2**x2), without overflow."},
    {"heaviside", heaviside, "0 where x1 is negative, 1 where it is positive, and x2 where it is 0."},
    {"copysign", numpy::copysign, "x1 with the sign of x2."},
    {"nextafter", numpy::nextafter, "The float next to x1 in the direction of x2."},
    {"ldexp", numpy::ldexp, "x1 * 2**x2, for integers x2."},
    {"equal", equal, "x1 == x2."},
    {"not_equal", not_equal, "x1 != x2."},
    {"less", less, "x1 < x2."},
    {"less_equal", less_equal, "x1 <= x2."},
    {"greater", greater, "x1 > x2."},
    {"greater_equal", greater_equal, "x1 >= x2."},
    {"logical_and", logical_and, "Whether neither is 0."},
    {"logical_or", logical_or, "Whether either isn't 0."},
    {"logical_xor", logical_xor, "Whether exactly one is 0."},
    {"bitwise_and", bitwise_and, "x1 & x2."},
    {"bitwise_or", bitwise_or, "x1 | x2."},
    {"bitwise_xor", bitwise_xor, "x1 ^ x2."},
    {"left_shift", left_shift, "x1 << x2."},
    {"right_shift", right_shift, "x1 >> x2."},
};

constexpr std::pair<const char*, const char*> kAliases[] = {{"absolute", "abs"},
                                                            {"arcsin", "asin"},
                                                            {"arccos", "acos"},
                                                            {"arctan", "atan"},
                                                            {"arctan2", "atan2"},
                                                            {"arcsinh", "asinh"},
                                                            {"arccosh", "acosh"},
                                                            {"arctanh", "atanh"},
                                                            {"radians", "deg2rad"},
                                                            {"degrees", "rad2deg"},
                                                            {"conjugate", "conj"},
                                                            {"invert", "bitwise_not"},
                                                            {"bitwise_invert", "bitwise_not"},
                                                            {"true_divide", "divide"},
                                                            {"mod", "remainder"},
                                                            {"pow", "power"},
                                                            {"bitwise_left_shift", "left_shift"},
                                                            {"bitwise_right_shift", "right_shift"},
                                                            {"around", "round"}};

template <auto Compare>
Array within(const ArrayLike& a, const ArrayLike& b, const ArrayLike& rtol, const ArrayLike& atol, bool equal_nan) {
  return Compare(a, b, {rtol, atol, equal_nan});
}

nb::object where_or_nonzero(const ArrayLike& condition, const ArrayOrNone& x, const ArrayOrNone& y,
                            std::optional<int64_t> size, const ArrayOrNone& fill_value) {
  if (x.is_null() && y.is_null()) return to_tuple(nonzero(condition, {size, fill_value}));
  if (x.is_null() || y.is_null()) throw ValueError("where needs both x and y, or neither");
  if (size || !fill_value.is_null()) throw ValueError("where takes size and fill_value only without x and y");
  return wrap(where(condition, x, y));
}

void bind_others(Scope& m) {
  m.def("divmod", "(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]", "x1 // x2 and x1 % x2.", divmod);
  m.def("modf", "(x: ArrayLike, /) -> tuple[Array, Array]", "The fraction and the whole part.", numpy::modf);
  m.def("frexp", "(x: ArrayLike, /) -> tuple[Array, Array]", "m and e such that x is m * 2**e, and 0.5 <= abs(m) < 1.",
        numpy::frexp);
  m.def("angle", "(z: ArrayLike, deg: bool = False) -> Array", "The angle of a complex number.", angle);
  m.def("round", "(a: ArrayLike, decimals: int = 0, out: None = None) -> Array",
        "Rounds to a number of decimal places; halves go to the even digit.",
        [](const ArrayLike& x, int64_t decimals, OnlyNone) { return round(x, decimals); });
  m.def("clip", "(arr: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array",
        "Each element, moved into the range from min to max.",
        [](const ArrayLike& x, const ArrayOrNone& low, const ArrayOrNone& high) { return clip(x, low, high); });
  m.def("where",
        "(condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None, /, *, size: int | None = None, "
        "fill_value: Any = None) -> Any",
        "x where the condition holds, and y elsewhere. With neither, nonzero(condition).", where_or_nonzero);
  m.def("select", "(condlist: Iterable[ArrayLike], choicelist: Iterable[ArrayLike], default: ArrayLike = 0) -> Array",
        "The choice that goes with the first condition that holds.", numpy::select);
  m.def("nan_to_num",
        "(x: ArrayLike, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None, "
        "neginf: ArrayLike | None = None) -> Array",
        "Replaces NaN and the infinities; the latter by the largest finite numbers unless told otherwise.",
        [](const ArrayLike& x, Ignored, const ArrayLike& nan, const ArrayOrNone& posinf, const ArrayOrNone& neginf) {
          return nan_to_num(x, nan, posinf, neginf);
        });
  constexpr const char* kClose =
      "(a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False) -> "
      "Array";
  m.def("isclose", kClose, "abs(a - b) <= atol + rtol * abs(b).", within<isclose>);
  m.def("allclose", kClose, "Whether isclose holds everywhere.", within<allclose>);
  m.def("array_equal", "(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array",
        "Whether the shapes and all the elements are equal.", array_equal);
  m.def("array_equiv", "(a1: ArrayLike, a2: ArrayLike) -> Array",
        "Whether the shapes broadcast and all the elements are equal.", array_equiv);
  m.def("packbits", "(a: ArrayLike, axis: int | None = None, bitorder: str = 'big') -> Array",
        "Eight truth values to a byte.", [](const ArrayLike& x, OptionalAxis axis, nb::handle order) {
          return packbits(x, axis, choice_among(order, "bitorder", {"big", "little"}) == 1);
        });
  m.def("unpackbits",
        "(a: ArrayLike, axis: int | None = None, count: int | None = None, bitorder: str = 'big') -> Array",
        "Each byte as eight zeros and ones.",
        [](const ArrayLike& x, OptionalAxis axis, std::optional<int64_t> count, nb::handle order) {
          return unpackbits(x, axis, count, choice_among(order, "bitorder", {"big", "little"}) == 1);
        });
}

void bind_operators(const Scope& m) {
  define_methods(m, {"clip", "conj", "conjugate", "round"});
  Scope array = Scope::array();
  array.def_operator("floordiv", floor_divide);
  array.def_operator("mod", numpy::remainder);
  array.def_operator("pow", power);
  constexpr const char* kDivmod = "(self, other: ArrayLike, /) -> tuple[Array, Array]";
  array.def("__divmod__", kDivmod, "", divmod);
  array.def("__rdivmod__", kDivmod, "", [](const ArrayLike& y, const ArrayLike& x) { return divmod(x, y); });
  array.def("__abs__", "(self) -> Array", "", numpy::abs);
  array.def("__round__", "(self, ndigits: int | None = None, /) -> Array", "",
            [](const ArrayLike& x, std::optional<int64_t> digits) {
              return digits ? round(x, *digits) : astype(round(x), default_int());
            });
  array.def_property("real", "(self) -> Array", "The real part.", real);
  array.def_property("imag", "(self) -> Array", "The imaginary part.", imag);
}

const Registration numpy_elementwise_names("numpy", [](Scope& m) {
  for (const auto& row : kUnary) m.def(row.name, "(x: ArrayLike) -> Array", row.doc, row.function);
  for (const auto& row : kBinary) m.def(row.name, "(x1: ArrayLike, x2: ArrayLike) -> Array", row.doc, row.function);
  bind_others(m);
  for (const auto& [name, existing] : kAliases) m.alias(name, existing);
  bind_operators(m);
});

}  // namespace
}  // namespace lisse::python
