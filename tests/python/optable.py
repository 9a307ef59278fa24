"""Tables of operations: rows of sample calls and a reference, crossed with the transforms.

    table = Table(lisse.numpy, numpy)
    table.add("sum prod", Call(X(3, 5)), Call(X(0, 3), axis=0), bad=[(ValueError, "axis 2", Call(X(3), 2))])

    class TestNumpy(TableTests):
        table = table

Each row is run eagerly, under jit and under vmap against its reference; if it is differentiable, its first and second
derivatives are compared with finite differences in float64. Every call runs in the row's first dtype, and the first
call in the other dtypes too. A public function of the module that has no row fails the suite.
One row in six also runs under random shardings; all of them do if LISSE_TEST_ALL_SHARDINGS is set.
"""

import functools
import operator
import os
import random
import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import shardings

import lisse
import lisse.numpy as lnp

FLOAT = ("float32",)
FLOATS = ("float32", "float64", "bfloat16")
INEXACT = (*FLOATS, "complex64")
INTEGERS = ("int32", "uint8")
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*REALS, "complex64")
EVERY = (*NUMBERS, "bool")
# For operations that only move elements: one dtype of each width that matters.
MOVED = ("float32", "bool", "complex64")

TOLERANCES = {
    "bfloat16": 2**-6,
    "float16": 2**-9,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-11,
    "complex128": 1e-11,
}
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
BATCH = 3


class X:
    """An array argument, drawn at random. It is traced; any other argument is a constant.

    Its values lie between `low` and `high`, which integers exclude, or come from `among`. `then` reworks the draw.
    """

    def __init__(self, *shape, low=None, high=None, among=None, dtype=None, then=None):
        self.shape, self.low, self.high, self.among, self.dtype, self.then = shape, low, high, among, dtype, then

    def __repr__(self):
        return f"X{list(self.shape)}"

    def draw(self, rng, row_dtype):
        dtype = np.dtype(self.dtype or row_dtype)
        if self.among is not None:
            values = np.resize(rng.permutation(self.among), self.shape)
        elif dtype.kind == "b":
            values = rng.random(self.shape) < 0.5
        elif dtype.kind in "iu":
            low = -4 if self.low is None else int(np.ceil(self.low))
            high = 6 if self.high is None else int(np.ceil(self.high))
            values = rng.integers(max(low, 0) if dtype.kind == "u" else low, high, self.shape)
        else:
            bounds = (-2 if self.low is None else self.low, 2 if self.high is None else self.high)
            values = rng.uniform(*bounds, self.shape)
            if dtype.kind == "c":
                values = values + 1j * rng.uniform(*bounds, self.shape)
        return np.asarray(self.then(values) if self.then else values).astype(dtype)


def Ints(*shape, low=0, high, dtype="int32", then=None):
    return X(*shape, low=low, high=high, dtype=dtype, then=then)


def Mask(*shape):
    return X(*shape, dtype="bool")


class Call:
    """The arguments of one sample. An X may stand anywhere in them, inside lists and tuples too."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.arrays = []
        self._substitute(self.arrays.append)
        self.is_traceable = self.is_smooth = True

    def __repr__(self):
        return f"({', '.join([*map(repr, self.args), *(f'{key}={value!r}' for key, value in self.kwargs.items())])})"

    def eager(self):
        """Marks a call that needs its values, and so runs under neither jit nor vmap."""
        self.is_traceable = self.is_smooth = False
        return self

    def rough(self):
        """Marks a call at which finite differences mean nothing."""
        self.is_smooth = False
        return self

    def draw(self, rng, dtype):
        return [array.draw(rng, dtype) for array in self.arrays]

    def apply(self, function, *arrays):
        remaining = iter(arrays)
        args, kwargs = self._substitute(lambda _: next(remaining))
        return function(*args, **kwargs)

    def _substitute(self, replace):
        def visit(item):
            if type(item) in (list, tuple):
                return type(item)(map(visit, item))
            return replace(item) if isinstance(item, X) else item

        return visit(self.args), {key: visit(value) for key, value in self.kwargs.items()}


@dataclass
class Row:
    name: str
    function: Any
    reference: Any
    calls: tuple
    dtypes: tuple = FLOAT
    result: Any = None  # maps the row's dtype to the result's, where that isn't the reference's narrowed to 32 bits
    differentiable: bool = True
    slack: float = 1  # multiplies the tolerance, for a formula that is ill-conditioned
    bad: tuple = ()  # of (exception, pattern of its message, Call)

    def rng(self):
        return np.random.default_rng(zlib.crc32(self.name.encode()))


class Table:
    def __init__(self, module, reference_module=None):
        self.module, self.reference_module = module, reference_module
        self.rows = []
        self.tested_elsewhere = set()

    def add(self, names, *calls, reference=None, **options):
        """A row for each of the module's functions in `names`. By default the reference has the same name."""
        for name in names.split():
            find = operator.attrgetter(name)
            self.rows.append(Row(name, find(self.module), reference or find(self.reference_module), calls, **options))

    def expression(self, name, function, *calls, reference=None, **options):
        """A row for `function(module, ...)`, which by default is its own reference, given the reference module."""
        reference = reference or functools.partial(function, self.reference_module)
        self.rows.append(Row(name, functools.partial(function, self.module), reference, calls, **options))

    def exempt(self, names):
        """Functions that don't fit a table, and have tests of their own."""
        self.tested_elsewhere.update(names.split())

    def missing(self):
        public = {name: value for name, value in vars(self.module).items() if not name.startswith("_")}
        covered = [public.get(name) for name in (*(row.name for row in self.rows), *self.tested_elsewhere)]
        functions = {name: value for name, value in public.items() if callable(value) and not isinstance(value, type)}
        return sorted(name for name, value in functions.items() if not any(value is each for each in covered))


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, list | tuple) else [result]


def to_lisse(arrays):
    return [lnp.asarray(array, dtype=array.dtype) for array in arrays]


def expected(row, call, arrays, dtype):
    """The reference's results, in the dtypes that Lisse should give."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        wide = [array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array for array in arrays]
        results = [np.asarray(leaf) for leaf in leaves(call.apply(row.reference, *wide))]
    if row.result is not None:
        return [result.astype(row.result(dtype)) for result in results]
    asked = [
        *(array.dtype.name for array in arrays),
        *(str(value) for value in call.kwargs.values() if isinstance(value, str)),
    ]
    wide_kinds = {np.dtype(name).kind.replace("c", "f").replace("u", "i") for name in asked if name in NARROWED}

    def lisse_dtype(name):
        if name == "float16" and name not in asked:
            return "float32"
        if name in NARROWED and np.dtype(name).kind.replace("c", "f").replace("u", "i") not in wide_kinds:
            name = NARROWED[name]
        return "bfloat16" if name == "float32" and dtype == "bfloat16" and name not in asked else name

    return [result.astype(lisse_dtype(result.dtype.name)) for result in results]


def assert_matches(got, wanted, row, note):
    got = [np.asarray(leaf) for leaf in leaves(got)]
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in wanted], note
    for actual, desired in zip(got, wanted, strict=True):
        if desired.dtype.name not in TOLERANCES:
            np.testing.assert_array_equal(actual, desired, err_msg=note)
            continue
        tolerance = TOLERANCES[desired.dtype.name] * row.slack
        wide = np.complex128 if desired.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), desired.astype(wide), tolerance, tolerance / 2, err_msg=note)


def check_derivatives(function, arrays, rng, note):
    """Compares jvp, grad and the jvp of grad with central differences, along one random direction."""
    varied = [n for n, array in enumerate(arrays) if array.dtype == np.float64]
    point = [arrays[n] for n in varied]
    direction = [rng.normal(size=x.shape) for x in point]
    seed = rng.integers(1 << 30)

    def score(xs):
        given = dict(zip(varied, xs, strict=True))
        results = leaves(function(*(given.get(n, array) for n, array in enumerate(to_lisse(arrays)))))
        weights = np.random.default_rng(seed)
        total = lnp.zeros((), "float64")
        for result in results:
            if lnp.issubdtype(result.dtype, lnp.inexact):
                parts = result.real + 2 * result.imag if result.dtype.kind == "c" else result
                total += (parts * lnp.asarray(weights.normal(size=result.shape), "float64")).sum()
        return total

    @lisse.jit
    def derivatives(xs, directions):
        return lisse.jvp(lisse.value_and_grad(score), (xs,), (directions,))

    def at(step):
        moved = to_lisse([np.asarray(x + step * d) for x, d in zip(point, direction, strict=True)])
        return lisse.tree.map(np.asarray, derivatives(moved, to_lisse(direction)))

    step = 1e-6
    (_, gradient), (slope, curvature) = at(0)
    (high, high_gradient), (low, low_gradient) = at(step)[0], at(-step)[0]
    close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6, equal_nan=False)
    close(slope, (high - low) / (2 * step), err_msg=f"jvp of {note}")
    close(sum(np.vdot(g, d) for g, d in zip(gradient, direction, strict=True)), slope, err_msg=f"grad of {note}")
    for second, above, below in zip(curvature, high_gradient, low_gradient, strict=True):
        close(second, (above - below) / (2 * step), err_msg=f"second derivative of {note}")


def traceable_calls(row):
    return [call for call in row.calls if call.is_traceable]


def batchable_calls(row):
    return [call for call in traceable_calls(row) if call.arrays]


def sharded_calls(row):
    is_sampled = "LISSE_TEST_ALL_SHARDINGS" in os.environ or zlib.crc32(row.name.encode()) % 6 == 0
    return [call for call in row.calls if is_sampled and call.arrays]


def smooth_calls(row):
    is_smooth = row.differentiable and row.dtypes[0].startswith("float")
    return [call for call in row.calls if is_smooth and call.is_smooth and any(x.dtype is None for x in call.arrays)]


class TableTests:
    """The tests of the table that a subclass names."""

    table: Table

    def pytest_generate_tests(self, metafunc):
        applies = {
            "test_eager": lambda row: row.calls,
            "test_jit": traceable_calls,
            "test_vmap": batchable_calls,
            "test_sharded": sharded_calls,
            "test_derivatives": smooth_calls,
            "test_bad_input": lambda row: row.bad,
        }.get(metafunc.function.__name__)
        if applies is not None:
            metafunc.parametrize("row", [row for row in self.table.rows if applies(row)], ids=lambda row: row.name)

    def test_every_function_has_a_row(self):
        assert self.table.missing() == []

    def test_eager(self, row):
        rng = row.rng()
        cases = [(call, row.dtypes[0]) for call in row.calls] + [(row.calls[0], dtype) for dtype in row.dtypes[1:]]
        for call, dtype in cases:
            arrays = call.draw(rng, dtype)
            got = call.apply(row.function, *to_lisse(arrays))
            assert_matches(got, expected(row, call, arrays, dtype), row, f"{row.name}{call} in {dtype}")

    def test_jit(self, row):
        rng, dtype = row.rng(), row.dtypes[0]
        for call in traceable_calls(row):
            arrays = call.draw(rng, dtype)
            got = lisse.jit(functools.partial(call.apply, row.function))(*to_lisse(arrays))
            assert_matches(got, expected(row, call, arrays, dtype), row, f"{row.name}{call}")

    def test_vmap(self, row):
        """From call to call, the batch goes first or last, and all the arguments have one or just one of them."""
        rng, dtype = row.rng(), row.dtypes[0]
        for turn, call in enumerate(batchable_calls(row)):
            count, axis = len(call.arrays), -(turn % 2)
            in_axes = tuple(axis if turn % 3 == 0 or n == turn % count else None for n in range(count))
            shared = call.draw(rng, dtype)
            examples = [
                [
                    old if axis is None else new
                    for old, new, axis in zip(shared, call.draw(rng, dtype), in_axes, strict=True)
                ]
                for _ in range(BATCH)
            ]
            columns = zip(zip(*examples, strict=True), in_axes, strict=True)
            batch = [column[0] if axis is None else np.stack(column, axis) for column, axis in columns]
            got = lisse.jit(lisse.vmap(functools.partial(call.apply, row.function), in_axes))(*to_lisse(batch))
            each = [expected(row, call, arrays, dtype) for arrays in examples]
            wanted = [np.stack(results) for results in zip(*each, strict=True)]
            assert_matches(got, wanted, row, f"{row.name}{call} over axes {in_axes}")

    def test_sharded(self, row):
        """From call to call, under jit or eagerly."""
        rng, layouts, dtype = row.rng(), random.Random(row.name), row.dtypes[0]
        for turn, call in enumerate(sharded_calls(row)):
            arrays = call.draw(rng, dtype)
            spread = shardings.scattered(layouts, to_lisse(arrays))
            function = functools.partial(call.apply, row.function)
            got = (lisse.jit(function) if call.is_traceable and turn % 3 < 2 else function)(*spread)
            note = f"{row.name}{call} with {[x.sharding for x in spread]}"
            assert_matches(got, expected(row, call, arrays, dtype), row, note)

    def test_derivatives(self, row):
        rng = row.rng()
        for call in smooth_calls(row):
            function = functools.partial(call.apply, row.function)
            check_derivatives(function, call.draw(rng, "float64"), rng, f"{row.name}{call}")

    def test_bad_input(self, row):
        for exception, pattern, call in row.bad:
            arrays = to_lisse(call.draw(row.rng(), row.dtypes[0]))
            function = functools.partial(call.apply, row.function)
            for staged in (function, lisse.jit(function)) if call.is_traceable else (function,):
                with pytest.raises(exception, match=pattern):
                    lisse.block_until_ready(staged(*arrays))  # a GPU reports a bad index only then
