import numpy as np
import scipy.special
from optable import EVERY, FLOAT, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, Call, Ints, Mask, X

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-20, 1e20, np.inf, -np.inf, np.nan]
COLUMN, ROW = X(12, 1, among=SPECIAL), X(12, among=SPECIAL)
MISMATCH = (ValueError, r"\[3,4\].*\[5\]", Call(X(3, 4), X(5)))


def unary(**domain):
    return Call(X(3, 7, **domain)), Call(X(**domain)), Call(X(0, 3)), Call(ROW).rough()


def binary(left=None, right=None, special=True):
    left, right = left or {}, right or {}
    calls = [Call(X(3, 7, **left), X(7, **right)), Call(X(**left), X(0, 3)), Call(X(5, **left), 2)]
    return (*calls, Call(COLUMN, ROW).rough()) if special else calls


def floats(dtype):
    return dtype if dtype in INEXACT else "float32"


def add_unary(table):
    table.add("negative positive abs sign square real imag conj", *unary(), dtypes=NUMBERS)
    table.add("floor ceil trunc", *unary(), dtypes=REALS)
    table.add("fabs cbrt deg2rad rad2deg", *unary(), dtypes=(*FLOATS, "int32"))
    table.add("rint exp exp2 expm1 sin cos atan sinh cosh tanh asinh", *unary(), dtypes=(*INEXACT, "int32"))
    table.add("sqrt log log2 log10 log1p", *unary(low=0.2), dtypes=(*INEXACT, "int32"))
    table.add("tan asin acos atanh", *unary(low=-0.9, high=0.9), dtypes=INEXACT)
    table.add("acosh", *unary(low=1.1), dtypes=INEXACT)
    table.add("reciprocal", *unary(low=0.5), dtypes=(*INEXACT, "int32"), reference=lambda x: 1 / x)
    table.add("sinc", *unary()[:3], Call(X(3, among=[0.0, 1e-4, -0.15])), dtypes=INEXACT)
    table.add(
        "i0",
        Call(X(40, low=-30, high=30)),
        Call(X()),
        Call(X(0)),
        dtypes=FLOATS[:2],
        reference=scipy.special.i0,
        bad=[(TypeError, "real", Call(X(2, dtype="complex64")))],
    )
    table.add("angle", *unary(), Call(X(5, dtype="complex64"), deg=True), dtypes=INEXACT)
    table.add("isfinite isinf isnan isreal iscomplex logical_not", *unary(), dtypes=EVERY, differentiable=False)
    table.add("isposinf isneginf signbit", *unary(), dtypes=REALS, differentiable=False)
    table.add("spacing", *unary()[:3], dtypes=FLOATS[:2], differentiable=False, slack=0)
    table.add("modf frexp", *unary(), dtypes=FLOATS)
    table.add(
        "bitwise_not bitwise_count",
        *unary()[:3],
        dtypes=(*INTEGERS, "bool"),
        bad=[(TypeError, "f32|float32", Call(X(2, dtype="float32")))],
    )
    table.add(
        "round",
        Call(X(3, 7, low=-50, high=50), -1),
        *unary(),
        Call(X(9), 2),
        Call(X(4, among=[0.5, 1.5, 2.5, -0.5])).rough(),
        Call(X(6, among=[15, 25, -15, -25, 26, -14], dtype="int32"), -1),
        dtypes=("float32", "float64", "int32", "complex64"),
    )
    table.add("nan_to_num", *unary(), Call(ROW, nan=1.0, posinf=2.0, neginf=-3.0).rough(), dtypes=NUMBERS)


def add_binary(table):
    apart = {"low": 0.5}
    table.add("add multiply", *binary(), dtypes=EVERY, bad=[MISMATCH])
    table.add("subtract", *binary(), dtypes=NUMBERS, bad=[MISMATCH])
    table.add("divide", *binary(right=apart), dtypes=NUMBERS)
    table.add(
        "floor_divide remainder fmod divmod",
        *binary(),
        dtypes=("float32", "float64", *INTEGERS),
        bad=[MISMATCH, (TypeError, "real", Call(X(2, dtype="complex64"), 2))],
    )
    exponents = [Call(X(5, **apart), exponent) for exponent in (0, 1, 3, -2, 70, 0.5, 2.0, 1.7)]
    whole = Call(Ints(9, 1, low=-4, high=5), Ints(30, high=70))
    table.add(
        "power",
        *binary(apart, {"low": 0}),
        *exponents,
        whole,
        Call(X(5), Ints(5, high=4)),
        Call(2, X(5)),
        dtypes=NUMBERS,
        bad=[(TypeError, "negative power -1", Call(Ints(3, high=4), -1))],
    )
    table.add("float_power", *binary(apart, apart, special=False), dtypes=NUMBERS, result=floats)
    table.add("maximum minimum fmax fmin", *binary(), dtypes=(*REALS, "bool"))
    table.add("atan2 hypot logaddexp logaddexp2 copysign", *binary(), dtypes=(*FLOATS, "int32"))
    table.add("heaviside", *binary(), dtypes=FLOATS)
    table.add("nextafter", *binary(), dtypes=("float32", "float64", "float16"), differentiable=False, slack=0)
    table.add(
        "ldexp",
        Call(X(3, 7), Ints(7, low=-5, high=5)),
        Call(X(4, low=1), Ints(4, low=100, high=200)).rough(),
        Call(X(0), 3),
        dtypes=FLOATS,
        bad=[(TypeError, "integers for the exponent", Call(X(2), 1.5))],
    )
    table.add("equal not_equal", *binary(), dtypes=EVERY, differentiable=False)
    table.add("less less_equal greater greater_equal", *binary(), dtypes=REALS, differentiable=False)
    table.add("logical_and logical_or logical_xor", *binary(special=False), dtypes=("bool", "int32", "float32"))
    table.add("bitwise_and bitwise_or bitwise_xor", *binary(special=False), dtypes=(*INTEGERS, "bool"))
    table.add("left_shift right_shift", *binary(right={"low": 0}, special=False), dtypes=INTEGERS)
    # Neighbours among the Fibonacci and Pell numbers take the most steps.
    slowest = Call(X(2, 1, among=[1836311903, 1311738121]), X(2, among=[1134903170, 543339720]))
    table.add(
        "gcd",
        Call(X(30, low=-99, high=99), X(30, low=-99, high=99)),
        slowest,
        dtypes=INTEGERS,
        bad=[(TypeError, "integers", Call(1.5, 2))],
    )
    table.add("lcm", Call(X(30, low=-12, high=12), X(30, low=-12, high=12)), dtypes=INTEGERS)


def add_choices(table):
    table.add(
        "where",
        Call(Mask(3, 1), X(3, 7), X(7)),
        Call(Mask(), X(), 2),
        Call(Ints(5, high=2), 1, X(5)),
        Call(Mask(0), X(0), X(1)),
        Call(Mask(3, 4)).eager(),
        dtypes=EVERY,
        bad=[(ValueError, "both x and y", Call(Mask(2), X(2)))],
    )
    table.add(
        "select",
        Call([Mask(3, 7), Mask(7)], [X(3, 7), X(3, 1)], X()),
        Call([Mask(0)], [X(0)]),
        dtypes=("float32", "int32"),
        bad=[(ValueError, "1 conditions but 2 choices", Call([Mask(2)], [X(2), X(2)]))],
    )
    table.add(
        "clip",
        Call(X(3, 7), X(7, high=1), X(low=1)),
        Call(X(5), None, 1),
        Call(X(), -1, None),
        Call(X(0), 0, 1),
        Call(ROW, -1, 1).rough(),
        Call(X(5, dtype="uint8"), -7, 300),
        dtypes=REALS,
    )
    near = X(9, among=[1.0, 1 + 1e-6, 1.001])
    table.add(
        "isclose allclose",
        Call(X(3, 7), X(7), atol=1.0),
        Call(near, near),
        Call(COLUMN, ROW),
        Call(ROW, ROW, equal_nan=True),
        Call(X(0), X()),
        dtypes=("float32", "int32", "complex64"),
        differentiable=False,
    )
    ones, nans = X(2, 3, among=[1.0]), X(2, among=[np.nan])
    pairs = Call(ones, ones), Call(X(2, 3), X(2, 3)), Call(ones, X(3, among=[1.0])), Call(ones, X(2)), Call(nans, nans)
    table.add("array_equal", *pairs, Call(nans, nans, equal_nan=True), dtypes=FLOAT, differentiable=False)
    table.add("array_equiv", *pairs, differentiable=False)
    table.add(
        "packbits",
        Call(X(3, 11)),
        Call(X(3, 11), 1, "little"),
        Call(X(9, 2), axis=0),
        Call(X(0)),
        dtypes=("bool", "int32"),
    )
    octets = X(2, 3, high=256)
    table.add(
        "unpackbits",
        Call(octets),
        Call(octets, 0, 11),
        Call(octets, 1, -3, "little"),
        Call(octets, 1, 30),
        dtypes=("uint8",),
        bad=[(TypeError, "uint8", Call(Ints(2, high=3)))],
    )


def add_operators(table):
    def forward_and_reflected(xp, x, y):
        return x // y, x % y, x**y, divmod(x, y), 7 // y, 7 % y, 2**y, divmod(7, y), abs(x - 3), x @ y

    table.expression("operators", forward_and_reflected, Call(X(3, 4, low=1), X(4, low=1)), dtypes=("float32", "int32"))

    def methods(xp, x):
        return x.clip(0, 1), x.round(1), x.conj(), x.conjugate(), x.real, x.imag

    table.expression("elementwise methods", methods, Call(X(3, 4)))


def add_rows(table):
    for add in (add_unary, add_binary, add_choices, add_operators):
        add(table)
