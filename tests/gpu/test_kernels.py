"""Each family of kernel, beside NumPy, at sizes that leave blocks, tiles and warps partly filled."""

from functools import partial

import attention_samples
import ml_dtypes
import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import lax

RNG = np.random.default_rng(0)
CASES = {}


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def integers(high, *shape, dtype=np.int32):
    return RNG.integers(0, high, shape).astype(dtype)


def case(name, family, function, *arguments, reference=None, tolerance=2e-5):
    """`function` takes NumPy or lisse.numpy first. A tolerance is relative to the largest expected magnitude."""
    CASES[name] = family, function, arguments, reference or (lambda *xs: function(np, *xs)), tolerance


def softmax(xp, x):
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def scaled_rows_and_their_sum(xp, x):
    y = x / (x * x).sum(1, keepdims=True)
    return y, y.sum(0)


def added_at(x, where, updates):
    x = x.copy()
    np.add.at(x, where, updates)
    return x


def assigned_at(x, where, updates):
    x = x.copy()
    for place, update in zip(where, updates, strict=True):
        x[place] = update
    return x


def windows_added(x, starts, updates):
    return added_at(x, starts + np.arange(updates.shape[1]), updates)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (-2, -1))


def attention_case(name, q, k, v, dy, *bias, **options):
    """The output and every gradient."""

    def both_passes(xp, q, k, v, dy, *bias):
        output, pull_back = lisse.vjp(partial(lisse.nn.dot_product_attention, **options), q, k, v, *bias)
        return output, *pull_back(dy)

    case(name, "attention", both_passes, q, k, v, dy, *bias, reference=partial(attention_samples.reference, **options))


def rounded(x):
    return x.astype(ml_dtypes.bfloat16)


case("broadcast", "map", lambda xp, x, y: xp.tanh(x) * y[:, None] + 3, normal(7, 37), normal(7))
case("vectors", "map", lambda xp, x, y: x * y + x[::-1], normal(129, 256), normal(256), tolerance=0)
case("pad", "map", lambda xp, x: xp.pad(x, ((1, 2), (0, 3))).reshape(-1)[::3], normal(5, 6), tolerance=0)
case("gather", "map", lambda xp, x, i: x[i], normal(50, 9), integers(50, 4, 5), tolerance=0)
case("transpose", "transpose", lambda xp, x, y: x.transpose(0, 2, 1) + y, normal(2, 45, 70), normal(2, 70, 45))
case("softmax", "rows", softmax, normal(11, 150))
case("softmax_of_vectors", "rows", softmax, normal(9, 3700))
case("short_rows", "rows", lambda xp, x: xp.argmax(x, 1), normal(300, 3), tolerance=0)
case("long_row", "rows", lambda xp, x: x.sum(), integers(1000, 33001), tolerance=0)
case("many_totals", "rows", lambda xp, x: sum((x * k).max(1) for k in range(3, 9)), normal(3, 200))
case("columns", "columns", lambda xp, x: x.sum(1), normal(3, 100, 37))
case("rows_then_columns", "columns", scaled_rows_and_their_sum, normal(40, 50))
case("running", "running", lambda xp, x: xp.cumsum(x, 1), integers(100, 3, 2500), tolerance=0)
case(
    "running_down",
    "running",
    lambda xp, x: lax.cummax(x, 0, reverse=True),
    normal(150, 5),
    reference=lambda x: np.maximum.accumulate(x[::-1])[::-1],
    tolerance=0,
)
case("stable_sort", "merge", lambda xp, x: xp.argsort(x, stable=True), integers(40, 2, 300), tolerance=0)
case("two_keys", "sort", lambda xp, x, y: xp.lexsort((x, y)), integers(4, 150), integers(4, 150), tolerance=0)
# Updates are made in order, so even sums of floats have NumPy's bits.
UPDATES = normal(9, 5), integers(9, 200), normal(200, 5)
case("scatter_add", "scatter", lambda xp, x, i, u: x.at[i].add(u), *UPDATES, reference=added_at, tolerance=0)
case("last_write_wins", "scatter", lambda xp, x, i, u: x.at[i].set(u), *UPDATES, reference=assigned_at, tolerance=0)
case(
    "overlapping_windows",
    "scatter",
    lambda xp, x, i, u: lax.scatter_add(x, i, u, lax.ScatterDimensionNumbers((1,), (), (0,))),
    *(normal(20), integers(17, 30, 1), normal(30, 4)),
    reference=windows_added,
    tolerance=0,
)
case("small_products", "products", lambda xp, a, b: xp.einsum("bij,bkj->bik", a, b), normal(5, 4, 9), normal(5, 3, 9))
case("tiles", "tiles", lambda xp, a, b, c: xp.maximum(a @ b + c, 0), normal(70, 201), normal(201, 75), normal(75))
case(
    "bfloat16",
    "products",
    lambda xp, a, b: a.T @ b,
    *(rounded(normal(12, 8)), rounded(normal(12, 6))),
    reference=lambda a, b: rounded(a.T.astype(np.float32) @ b.astype(np.float32)),
    tolerance=2**-8,
)
case(
    "convolution",
    "products",
    lambda xp, x, w: lax.conv(x, w, (1, 1), "VALID"),
    *(normal(2, 3, 8, 7), normal(4, 3, 3, 3)),
    reference=lambda x, w: np.einsum("nchwij,ocij->nohw", windows(x, 3), w),
)
case(
    "pooling",
    "columns",
    lambda xp, x: lax.reduce_window(x, -np.inf, lax.max, (3, 3), (2, 2), "VALID"),
    normal(9, 11),
    reference=lambda x: windows(x, 3)[::2, ::2].max((-2, -1)),
    tolerance=0,
)
# Two tiles each way, heads that share their keys, and queries that see nothing.
attention_case(
    "attention",
    *attention_samples.operands(70, 67, heads=2, key_heads=1, features=5, batch=1),
    normal(1, 2, 1, 67),
    is_causal=True,
    mask=attention_samples.holes(70, 67, share=0.2),
    key_value_seq_lengths=np.int32([66]),
)
case("float16", "map", lambda xp, x: x * x + x, normal(40, dtype=np.float16), tolerance=0)
case("complex", "map", lambda xp, x: x * x.conj() + x, normal(40).view(np.complex64))
case("int8_wraps", "map", lambda xp, x: (x * x - x) >> 1, integers(128, 40, dtype=np.int8), tolerance=0)
case(
    "undefined_in_c",
    "map",
    lambda xp, x, y, z: (lax.div(x, y), lax.rem(x, y), lax.shift_left(x, y), z.astype(np.int32)),
    *(np.int32([7, -(2**31), 5]), np.int32([0, -1, 32]), np.float32([np.nan, 3e9, -np.inf])),
    reference=lambda *_: tuple(np.int32([[-1, -(2**31), 0], [7, 0, 5], [7, 0, 0], [0, 2**31 - 1, -(2**31)]])),
    tolerance=0,
)
# Threefry's published answer for a key and a counter of zeros is the two words below, and a sample is their xor.
case(
    "random_bits",
    "map",
    lambda xp, words: lisse.random.bits(lisse.random.wrap_key_data(words), (3,))[0],
    np.uint32([0, 0]),
    reference=lambda _: np.uint32(0x6B200159 ^ 0x99BA4EFE),
    tolerance=0,
)


@pytest.fixture(scope="module")
def results():
    """One program has them all, since a driver's compiler is slow to start."""
    run = lisse.jit(lambda arguments: {name: CASES[name][1](lnp, *each) for name, each in arguments.items()})
    return run({name: row[2] for name, row in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_result(name, results, gpu):
    _, _, arguments, reference, tolerance = CASES[name]
    for got, expected in zip(*map(lisse.tree.leaves, (results[name], reference(*arguments))), strict=True):
        assert got.devices() == {gpu}
        wide = np.asarray(expected).astype(np.complex128)
        np.testing.assert_allclose(np.asarray(got).astype(np.complex128), wide, 0, tolerance * np.abs(wide).max())


@pytest.mark.parametrize("name", CASES)
def test_schedule(name, tmp_path):
    family, function, arguments, _, _ = CASES[name]
    lisse.explain(lambda *xs: function(lnp, *xs))(*arguments).html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert f"KERNEL {family}_" in page or (family in ("products", "tiles") and "by library" in page)
    assert ("f32x4" in page) == name.endswith("vectors")
    assert " on the host<" not in page
