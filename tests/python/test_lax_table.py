"""The table of operations for lisse.lax and lisse.scipy.signal."""

import functools

import lax_references as loops
import numpy as np
import pytest
import scipy.signal
import scipy.special
from optable import FLOATS, INEXACT, INTEGERS, MOVED, NUMBERS, REALS, Call, Ints, Mask, Table, TableTests, X

import lisse
import lisse.numpy as jnp
import lisse.scipy.signal
from lisse import lax

table = Table(lax, np)
add = table.add


def elementwise(operands=1, **bounds):
    return [Call(*[X(*shape, **bounds) for _ in range(operands)]) for shape in [(3, 7), (), (0, 2)]]


def each(references, *calls, **options):
    for name, reference in references.items():
        add(name, *calls, reference=reference, **options)


add("sin cos tan sinh cosh tanh exp expm1 square", *elementwise(low=-1.3, high=1.3), dtypes=INEXACT)
add("sqrt log log1p reciprocal", *elementwise(low=0.1), dtypes=INEXACT)
add("floor ceil cbrt exp2", *elementwise(), dtypes=FLOATS)
add("abs sign", *elementwise(), dtypes=NUMBERS)
add("real imag conj", *elementwise(), dtypes=("complex64",))
each(
    {"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "asinh": np.arcsinh, "atanh": np.arctanh},
    *elementwise(low=-0.9, high=0.9),
    dtypes=INEXACT,
)
each({"acosh": np.arccosh, "rsqrt": lambda x: 1 / np.sqrt(x)}, *elementwise(low=1.1, high=4), dtypes=INEXACT)
each(
    {
        "erf": scipy.special.erf,
        "erfc": scipy.special.erfc,
        "erf_inv": scipy.special.erfinv,
        "logistic": scipy.special.expit,
    },
    *elementwise(low=-0.9, high=0.9),
    dtypes=FLOATS,
)
add("neg", *elementwise(), reference=np.negative, dtypes=NUMBERS)
add(
    "round",
    Call(X(9, among=[-2.5, -0.5, 0.5, 1.5, 0.49, 2.51])).rough(),
    reference=lambda x: np.trunc(x + np.copysign(0.5, x)),
)
add("is_finite", Call(X(5, among=[0, np.inf, -np.inf, np.nan, 3])), reference=np.isfinite, differentiable=False)
add("integer_pow", Call(X(5), 3), Call(X(5, low=1), -2), Call(X(2), 0), reference=lambda x, n: x**n, dtypes=INEXACT)
add("stop_gradient", *elementwise(), reference=lambda x: x, differentiable=False)
each(
    {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum},
    *elementwise(2),
    dtypes=NUMBERS,
)
each({"div": np.divide, "pow": np.power}, *elementwise(2, low=0.3), dtypes=INEXACT)
each({"atan2": np.arctan2, "logaddexp": np.logaddexp}, *elementwise(2), dtypes=FLOATS)
add("rem", Call(X(9), X(9, low=1)), reference=np.fmod, dtypes=REALS)
add("nextafter", *elementwise(2), differentiable=False)
add("complex", *elementwise(2), reference=lambda x, y: x + 1j * y)
each(
    {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    *elementwise(2),
    dtypes=NUMBERS,
    differentiable=False,
)
add("bitwise_and bitwise_or bitwise_xor", *elementwise(2), dtypes=(*INTEGERS, "bool"))
add("bitwise_not", *elementwise(), dtypes=(*INTEGERS, "bool"))
each(
    {
        "shift_left": np.left_shift,
        "shift_right_arithmetic": np.right_shift,
        "shift_right_logical": lambda x, n: (x.view(np.uint32) >> n.view(np.uint32)).view(np.int32),
    },
    Call(X(40, low=-99, high=99), X(40, low=0, high=40)),
    dtypes=("int32",),
)
each(
    {"population_count": lambda x: np.bitwise_count(x), "clz": lambda x: np.uint8(8 - np.frexp(x)[1])},
    Call(X(40, low=0, high=256)),
    dtypes=("uint8",),
)
add("select", Call(Mask(2, 5), X(2, 5), X(2, 5)), reference=np.where, dtypes=MOVED)
add("select_n", Call(Ints(9, high=3), X(9), X(9), X(9)), reference=lambda which, *cases: np.choose(which, cases))
add("clamp", Call(X(low=-1, high=0), X(9), X(9, low=0.5)), reference=lambda low, x, high: np.clip(x, low, high))
add("convert_element_type", Call(X(9), "int16"), Call(X(9), "complex64").rough(), reference=np.ndarray.astype)
add("bitcast_convert_type", Call(X(9), "int32"), reference=np.ndarray.view, differentiable=False)

add("full", Call((2, 3), X()), Call((0,), X()))
add("full_like", Call(X(2, 3), X()))
add("iota", Call("int32", 5), Call("float32", 0), reference=lambda dtype, size: np.arange(size, dtype=dtype))
add("broadcasted_iota", Call("int32", (2, 3), 0), reference=lambda dtype, shape, axis: np.indices(shape)[axis])
add("broadcast", Call(X(3), (2, 1)), reference=lambda x, sizes: np.broadcast_to(x, (*sizes, *x.shape)))
add(
    "broadcast_in_dim",
    Call(X(3, 1), (3, 2, 4), (0, 2)),
    reference=lambda x, shape, _: np.broadcast_to(x[:, None], shape),
)
add("broadcast_to_rank", Call(X(3), 3), reference=lambda x, rank: np.array(x, ndmin=rank))
add("reshape", Call(X(2, 9), (3, 6)), Call(X(0, 2), (2, 0)), dtypes=MOVED)
add("collapse", Call(X(2, 3, 5), 1), reference=lambda x, _: x.reshape(2, 15))
add("expand_dims", Call(X(3), (0, 2)))
add("squeeze", Call(X(1, 3, 1), (0, 2)))
add("transpose", Call(X(2, 3, 5), (2, 0, 1)), dtypes=MOVED)
add("rev", Call(X(2, 3, 9), (0, 2)), reference=np.flip, dtypes=MOVED)
add("concatenate", Call([X(2, 3), X(2, 0), X(2, 9)], 1), Call([X(3) for _ in range(9)], 0), dtypes=MOVED)
add("split", Call(X(2, 9), (2, 0, 7), 1), reference=lambda x, sizes, axis: np.split(x, np.cumsum(sizes[:-1]), axis))
add("slice", Call(X(4, 9), (1, 2), (4, 9), (1, 3)), reference=lambda x, *bounds: x[tuple(map(slice, *bounds))])
add("slice_in_dim", Call(X(9, 2), 1, -1, 2), reference=lambda x, *bounds: x[slice(*bounds)])
add("index_in_dim", Call(X(4, 3), -1, 1), reference=lambda x, i, axis: np.take(x, [i], axis))
add(
    "pad", Call(X(3, 5), X(), [(1, -1, 0), (-2, 3, 2)]), Call(X(0), X(), [(1, 2, 3)]), reference=loops.pad, dtypes=MOVED
)


def overwritten(x, update, start):
    result = x.copy()
    start = min(start, len(x) - len(update))
    result[start : start + len(update)] = update
    return result


START = Ints(high=9)
add("dynamic_slice", Call(X(9), [START], (4,)), reference=lambda x, starts, _: x[min(starts[0], 5) :][:4])
add("dynamic_slice_in_dim", Call(X(9, 2), START, 4), reference=lambda x, start, _: x[min(start, 5) :][:4])
add("dynamic_index_in_dim", Call(X(9, 2), START), reference=lambda x, i: x[i][None])
add("dynamic_update_slice", Call(X(9), X(4), [START]), reference=lambda x, u, starts: overwritten(x, u, starts[0]))
add("dynamic_update_slice_in_dim", Call(X(9, 2), X(4, 2), START, 0), reference=lambda *a: overwritten(*a[:3]))
add(
    "dynamic_update_index_in_dim",
    Call(X(9, 2), X(2), START, 0),
    reference=lambda x, u, i, _: overwritten(x, u[None], i),
)

ROWS = lax.GatherDimensionNumbers((0, 3), (1,), (1, 2))
BATCHED = lax.GatherDimensionNumbers((2,), (), (0,), (1,), (0,))
add(
    "gather",
    Call(X(3, 5, 7), Ints(2, 4, 2, low=-2, high=8), ROWS, (2, 1, 3)),
    Call(X(3, 5, 7), Ints(2, 4, 2, low=-1, high=6), ROWS, (3, 1, 3), mode="fill", fill_value=9),
    Call(X(6, 3), Ints(3, 4, 1, high=6), BATCHED, (2, 1)),
    reference=loops.gather,
    dtypes=MOVED,
    bad=[(ValueError, r"f32\[3,5,7\].*i32\[4,3\]", Call(X(3, 5, 7), Ints(4, 3, high=2), ROWS, (2, 1, 3)))],
)
COMBINED = {
    "": lambda _, new: new,
    "_add": np.add,
    "_sub": np.subtract,
    "_mul": np.multiply,
    "_min": np.minimum,
    "_max": np.maximum,
}
each(
    {"scatter" + suffix: functools.partial(loops.scatter, combine) for suffix, combine in COMBINED.items()},
    Call(X(3, 5, 7), Ints(2, 4, 2, low=-1, high=6), X(2, 2, 4, 3), lax.ScatterDimensionNumbers(*ROWS)),
    Call(X(6, 3), Ints(3, 4, 1, low=-2, high=8), X(3, 4, 2), lax.ScatterDimensionNumbers(*BATCHED), mode="clip"),
    dtypes=("float32", "int32"),
)

REDUCED = Call(X(3, 4, 9), (0, 2)), Call(X(5, 0), (0,)), Call(X(), ())
for name, ufunc in {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}.items():
    add(f"reduce_{name}", *REDUCED, reference=ufunc.reduce, dtypes=("float32", "complex64"))
for name, ufunc in {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}.items():
    add(f"reduce_{name}", *REDUCED, reference=ufunc.reduce, dtypes=("int32", "bool"))
for name, ufunc in {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "logsumexp": np.logaddexp,
}.items():
    add(
        f"cum{name}",
        Call(X(3, 9), 1, False),
        Call(X(5, 2), 0, True),
        Call(X(0), 0, False),
        reference=lambda x, axis, back, f=ufunc: (
            np.flip(f.accumulate(np.flip(x, axis), axis), axis) if back else f.accumulate(x, axis)
        ),
        dtypes=FLOATS,
    )
each(
    {"argmax": lambda x, axis, _: x.argmax(axis), "argmin": lambda x, axis, _: x.argmin(axis)},
    Call(X(3, 9), 1, "int32"),
    dtypes=REALS,
    differentiable=False,
)
add("sort", Call(X(3, 9)), Call(X(0)), dtypes=NUMBERS)
add("sort_key_val", Call(Ints(9, high=3), X(9)), reference=lambda k, v: (np.sort(k), v[np.argsort(k, kind="stable")]))
add(
    "top_k",
    Call(X(3, 9), 4),
    Call(X(5), 0),
    reference=lambda x, k: (-np.sort(-x)[..., :k], np.argsort(-x, kind="stable")[..., :k]),
    dtypes=("float32", "int32"),
    bad=[(ValueError, r"7 elements.*f32\[5\]", Call(X(5), 7))],
)


def operation(xp, name):
    """lax's own function, which has a kernel, or one that lax can't recognise."""
    known = {
        "add": (lax.add, np.add),
        "max": (lax.max, np.maximum),
        "min": (lambda a, b: jnp.minimum(a, b), np.minimum),
    }
    return known[name][xp is np]


def reduced(xp, x, init, name, axes):
    combine = operation(xp, name)
    return combine.reduce(x, axes, initial=init) if xp is np else lax.reduce(x, init, combine, axes)


def pooled(xp, x, init, name, *geometry):
    return (loops if xp is np else lax).reduce_window(x, init, operation(xp, name), *geometry)


table.expression(
    "reduce",
    reduced,
    Call(X(3, 4, 9), 1.5, "add", (0, 2)),
    Call(X(3, 7), 0.5, "min", (1,)),
    Call(X(0, 2), 0.5, "max", (0,)),
)
table.expression(
    "reduce_window",
    pooled,
    Call(X(2, 7, 9), -np.inf, "max", (1, 3, 2), (1, 2, 2), "SAME"),
    Call(X(7, 9), 0.0, "add", (2, 3), (1, 2), [(1, -1), (0, 2)], (2, 1), (1, 2)),
    Call(X(7, 5), 0.5, "min", (3, 2), (2, 1), "SAME_LOWER"),
    Call(X(2), 0.0, "add", (3,), (1,)),
    dtypes=FLOATS,
)

add("dot", Call(X(3, 5), X(5, 7)), Call(X(5), X(5)), Call(X(2, 0), X(0, 3)), dtypes=NUMBERS)
add("batch_matmul", Call(X(2, 3, 5), X(2, 5, 7)), reference=np.matmul)
add(
    "dot_general",
    Call(X(5, 2, 3, 4), X(4, 7, 5, 2), (((3, 0), (0, 2)), ((1,), (3,)))),
    reference=lambda a, b, _: np.einsum("kbil,ljkb->bij", a, b),
)
LAST = ("NHWC", "HWIO", "NHWC")
add(
    "conv_general_dilated",
    Call(X(2, 3, 7, 9), X(4, 3, 3, 2), (2, 1), "SAME"),
    Call(X(2, 7, 6, 4), X(2, 3, 2, 6), (1, 2), [(2, -1), (0, 3)], (2, 1), (1, 2), LAST, feature_group_count=2),
    Call(X(1, 3, 11), X(3, 1, 4), (3,), "SAME_LOWER", feature_group_count=3),
    Call(X(4, 2, 5), X(6, 2, 2), (2,), "VALID", batch_group_count=2),
    Call(X(1, 2, 4, 3, 5), X(2, 2, 2, 2, 3), (1, 2, 1), "VALID"),
    Call(X(2, 3, 2), X(4, 3, 5), (1,), "VALID"),
    Call(X(0, 3, 6), X(4, 3, 5), (1,), "SAME"),
    reference=loops.conv,
    dtypes=(*INEXACT, "int32"),
    bad=[
        (ValueError, r"f32\[2,3,7\] with the kernel f32\[4,5,3\]", Call(X(2, 3, 7), X(4, 5, 3), (1,), "SAME")),
        (ValueError, r"strides.*\[0\]", Call(X(2, 3, 7), X(4, 3, 3), (0,), "SAME")),
        (ValueError, "FULL", Call(X(2, 3, 7), X(4, 3, 3), (1,), "FULL")),
    ],
)
add("conv", Call(X(2, 3, 7), X(4, 3, 3), (2,), "VALID"), reference=loops.conv)
add("conv_with_general_padding", Call(X(2, 3, 7), X(4, 3, 3), (1,), [(1, 2)], (2,), (2,)), reference=loops.conv)
add(
    "conv_transpose",
    Call(X(2, 5, 3), X(3, 4, 3), (2,), "SAME", transpose_kernel=True),
    Call(X(2, 5, 3), X(4, 3, 2), (3,), "VALID", transpose_kernel=False),
    Call(X(1, 4, 2), X(2, 2, 2), (3,), "SAME", transpose_kernel=True),
    reference=loops.conv_gradient,
)
add(
    "conv_general_dilated_patches",
    Call(X(2, 3, 7), (3,), (1,), "VALID"),
    reference=lambda x, *_: np.lib.stride_tricks.sliding_window_view(x, 3, -1).swapaxes(2, 3).reshape(2, 9, 5),
)
table.exempt("reduce reduce_window conv_dimension_numbers padtype_to_pads")
table.exempt("cond switch while_loop fori_loop scan map associative_scan")  # test_control_flow.py
table.exempt("psum pmean pmax pmin all_gather axis_index axis_size fft")
table.exempt("all_to_all pcast ppermute pshuffle psum_scatter pswapaxes pvary")  # test_shard_map.py
table.exempt("optimization_barrier")  # test_from_jax.py
table.exempt("with_sharding_constraint")  # test_sharding.py
table.exempt("approx_max_k approx_min_k broadcast_shapes")  # test_lax_bindings.py
table.exempt("custom_root custom_linear_solve")  # test_root.py, test_iterative.py
table.exempt("lgamma digamma polygamma zeta igamma igammac betainc bessel_i0e bessel_i1e")  # test_scipy_table.py

signal = Table(lisse.scipy.signal, scipy.signal)
SIGNALS = [Call(X(5, 8), X(2, 3), mode) for mode in ("full", "same", "valid")]
signal.add(
    "convolve correlate",
    *SIGNALS,
    Call(X(4), X(7), "same"),
    Call(X(3), X(6), "same"),
    Call(X(3), X(6), "valid"),
    dtypes=("float32", "complex64"),
)
signal.add(
    "convolve2d correlate2d",
    *SIGNALS,
    Call(X(2, 3), X(4, 5), "same"),
    Call(X(2, 3), X(4, 5), "valid"),
    dtypes=("float32", "complex64"),
)


class TestLax(TableTests):
    table = table


class TestSignal(TableTests):
    table = signal


def test_the_first_of_equal_maxima_in_a_window_has_the_gradient():
    pool = lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2)).sum()  # noqa: E731
    x = np.array([[0, 1, 3, 3], [1, 1, 3, 3]], np.float32)
    np.testing.assert_array_equal(lisse.grad(pool)(x), [[0, 1, 1, 0], [0, 0, 0, 0]])


def test_reduce_keeps_the_order_of_a_tree_of_operands():
    def later_if_greater(a, b):
        return lisse.tree.map(lambda x, y: jnp.where(b["key"] > a["key"], y, x), a, b)

    keys = np.array([3, 9, 1, 9, 4, 9, 2], np.int32)
    best = lax.reduce({"key": keys, "at": jnp.arange(7)}, {"key": -1, "at": -1}, later_if_greater, (0,))
    assert (best["key"], best["at"]) == (9, 1)


def test_layouts_and_padding_as_numbers():
    assert lax.conv_dimension_numbers((1,) * 4, (1,) * 4, LAST) == ((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))
    assert lax.padtype_to_pads((7, 8), (4, 3), (2, 2), "SAME") == [(1, 2), (0, 1)]
    with pytest.raises(ValueError, match="NHWX"):
        lax.conv_dimension_numbers((1,) * 4, (1,) * 4, ("NHWX", "HWIO", "NHWC"))
