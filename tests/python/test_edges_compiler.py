"""Fusion, simplification and buffer reuse must not change what a program means."""

import numpy as np
import pytest
import scipy.special
from edge_checks import close, normal, same, staged

import lisse
import lisse.numpy as jnp
from lisse import lax


@staged
def test_simplification_keeps_nan_and_infinity(stage):
    """x * 0, x - x and x / x are constants only for ordinary x."""
    x = np.array([1.5, 0.0, np.nan, np.inf, -np.inf] * 7, np.float32)

    def f(xp, x):
        return [x * 0.0, x - x, x / x, 2.0 + 0.0 * x.sum(), x * xp.zeros_like(x), xp.equal(x, x)]

    with np.errstate(invalid="ignore"):
        want = f(np, x.astype(np.float64))
    for n, got in enumerate(stage(lambda x: f(jnp, x))(jnp.asarray(x))):
        same(got, want[n], note=f"output {n}")


@staged
def test_sign_of_zero_survives(stage):
    """-0 + 0 is +0, and 0 - x is not -x. A division turns the difference into the sign of an infinity."""
    x = np.array([0.0, -0.0] * 9, np.float32)

    def f(xp, x):
        return [1 / -x, 1 / (0.0 - x), 1 / xp.abs(x), 1 / (x * -2.0), 1 / (x + 0.0)]

    with np.errstate(divide="ignore"):
        want = f(np, x.astype(np.float64))
    for n, got in enumerate(stage(lambda x: f(jnp, x))(jnp.asarray(x))):
        same(got, want[n], note=f"output {n}")


@staged
def test_value_used_twice_is_rounded_once(stage):
    """Softmax needs y - max(y) to be exactly 0 at the top, so both uses of y = x * c must round alike.

    Fused multiply-add is welcome, but not in only one of two copies of the same product.
    """
    x = normal(16, 37) * np.float32(1e11)
    got = stage(lambda x: lisse.nn.softmax(x * 0.3, axis=-1))(jnp.asarray(x))
    close(got, scipy.special.softmax(x.astype(np.float64) * 0.3, axis=-1), atol=1e-6)


@staged
def test_integers_wrap_at_their_own_width_inside_a_kernel(stage):
    """An intermediate must not stay in a wider register, nor may the compiler assume it never overflows."""

    def f(xp, byte, short, word):
        return [
            (byte + byte).astype(xp.int32),
            -byte > 100,
            (byte * byte) // 3,
            (short * short).astype(xp.float32),
            word + 1 > word,
            (word * 2) // 2,
            xp.abs(word) < 0,
        ]

    args = (
        np.arange(256).astype(np.uint8),
        np.arange(-32768, 32768, 257).astype(np.int16),
        np.array([2**31 - 1, -(2**31), 2**30, 5, -5] * 5, np.int32),
    )
    want = f(np, *args)
    for n, got in enumerate(stage(lambda *a: f(jnp, *a))(*map(jnp.asarray, args))):
        same(got, want[n], dtype=want[n].dtype, note=f"output {n}")


@staged
def test_integer_division_rounds_down(stage):
    """// and % follow Python for every sign, for divisors known early or late, and beyond float32's 24 bits."""
    top = np.array([-(2**31) + 1, -16_777_219, -9, -8, -1, 0, 1, 8, 9, 16_777_219, 2**31 - 1], np.int32)
    divisors = [-8, -7, -1, 1, 2, 7, 8, 2**31 - 1]
    bottom = np.array(divisors, np.int32)[:, None]

    def f(top, bottom):
        known = jnp.stack([top // d for d in divisors]), jnp.stack([top % d for d in divisors])
        return known, (top // bottom, top % bottom)

    for quotient, remainder in stage(f)(jnp.asarray(top), jnp.asarray(bottom)):
        same(quotient, top // bottom, dtype=np.int32)
        same(remainder, top % bottom, dtype=np.int32)


def test_integer_division_never_traps():
    """x86 kills a process for n / 0 and for INT_MIN / -1. Any value will do for n // 0; `where` discards it."""
    top = np.array([17, -17, 0, -(2**31), 40] * 7, np.int32)
    bottom = np.array([0, 0, 0, -1, 6] * 7, np.int32)
    with np.errstate(all="ignore"):
        want = np.where(bottom == 0, 99, top // bottom + top % bottom)

    def f(top, bottom):
        return jnp.where(bottom == 0, 99, top // bottom + top % bottom)

    same(f(jnp.asarray(top), jnp.asarray(bottom)), want)
    same(lisse.jit(f)(top, bottom), want)
    same(lisse.jit(lambda: f(jnp.asarray(top), jnp.asarray(bottom)))(), want, note="as constants")


@pytest.mark.parametrize("dtype", ["float32", "int32", "int8"])
def test_idle_vector_lanes_stay_out_of_reductions(dtype):
    """At each length the answer is in the last element, and a lane filled with 0 would beat it."""

    @lisse.jit
    def f(x):
        return x.min(-1), (-x).max(-1), x.argmin(-1), (x + 1).sum(-1), (x > 0).all(-1), x.min(0)

    for length in [1, 3, 7, 8, 9, 15, 17, 31, 33, 63, 65, 129]:
        x = np.random.default_rng(length).integers(10, 100, (3, length)).astype(dtype)
        x[:, -1] = [4, 5, 6]
        want = x.min(-1), (-x).max(-1), x.argmin(-1), (x + 1).sum(-1), (x > 0).all(-1), x.min(0)
        for n, got in enumerate(f(x)):
            same(got, want[n], note=f"length {length}, output {n}")


@staged
def test_nan_wins_max_min_and_argmax(stage):
    """Row i has its NaN in column i, so every lane and the tail get a turn. The last row has none."""
    x = normal(38, 37)
    np.fill_diagonal(x, np.nan)

    def f(xp, x):
        return [x.max(1), x.min(1), x.max(), x.argmax(1), x.argmin(1), xp.maximum(x, 0.0), xp.minimum(0.0, x)]

    want = f(np, x)
    for n, got in enumerate(stage(lambda x: f(jnp, x))(jnp.asarray(x))):
        same(got, want[n], note=f"output {n}")


@staged
def test_update_in_place_reads_the_old_values(stage):
    """An array is overwritten with a moved copy of itself. Reusing its buffer must not smear the values."""
    x = np.arange(12 * 20, dtype=np.int32).reshape(12, 20)

    def delay(x):
        line = x * 3
        return line.at[2:].set(line[:-2]).reshape(1, 12, 20)

    def mirror(x):
        return lax.fori_loop(0, 3, lambda _, a: a.at[:, 1:].add(a[::-1, :-1]), x)

    same(stage(delay)(jnp.asarray(x)), 3 * np.concatenate([x[:2], x[:-2]])[None])
    want = x.copy()
    for _ in range(3):
        want[:, 1:] += want[::-1, :-1].copy()
    same(stage(mirror)(jnp.asarray(x)), want)


def test_constants_reach_the_kernel_with_every_bit():
    """Some floats need nine digits, and some have no literal at all in generated source."""
    floats = [1 / 7, 2**-0.5, 1 + 2**-23, 16_777_215.0, 3.4028234e38, 1.1754944e-38, np.inf, -np.inf, np.nan]
    ints = [-(2**31), 2**31 - 1, 16_777_217]
    pick = np.arange(19) % 2 == 0
    got = lisse.jit(lambda pick: [jnp.where(pick, c, 2) for c in floats + ints])(pick)
    for result, c in zip(got, [*map(np.float32, floats), *map(np.int32, ints)], strict=True):
        same(result, np.where(pick, c, 2), dtype=c.dtype, note=f"constant {c}")


@staged
def test_cast_down_and_up_still_rounds(stage):
    """Code that simulates low precision relies on a narrowing cast that is undone at once."""
    x = normal(1001) * 50
    bits = x.view(np.uint32)
    nearest_bfloat16 = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    got = stage(lambda x: [x.astype(t).astype(jnp.float32) - x for t in (jnp.bfloat16, jnp.float16, jnp.int32)])(
        jnp.asarray(x)
    )
    for result, rounded in zip(got, [nearest_bfloat16, x.astype(np.float16), np.trunc(x)], strict=True):
        same(result, rounded.astype(np.float64) - x)


@staged
def test_narrow_index_types_reach_the_whole_array(stage):
    """Offsets must be worked out in a wide type, whatever type the indices came in."""
    table = np.arange(400 * 300, dtype=np.int32).reshape(400, 300)
    unsigned = (np.arange(400) % 256).astype(np.uint8)
    signed = unsigned.view(np.int8)

    def f(table, i):
        each_row = lisse.vmap(lambda row, k: row[k])(table, i)
        return table[i, i], table[333, i], each_row, jnp.take_along_axis(table, i[:, None], 1)[:, 0]

    for i in (unsigned, signed):
        want = table[i, i], table[333, i], table[np.arange(400), i], table[np.arange(400), i]
        for n, got in enumerate(stage(f)(jnp.asarray(table), jnp.asarray(i))):
            same(got, want[n], note=f"{i.dtype}, output {n}")


def test_unrolled_stencil_compiles_in_reasonable_time():
    """Each step reads the last one at three offsets. Inlining every producer costs 3 ** steps."""

    def diffuse(xp, x):
        for _ in range(80):
            x = 0.5 * x + 0.25 * (xp.roll(x, 1) + xp.roll(x, -1))
        return x

    x = normal(257)
    close(lisse.jit(lambda x: diffuse(jnp, x))(x), diffuse(np, x.astype(np.float64)), atol=1e-5)


def test_empty_and_zero_dimensional_arrays():
    """A length of 0 is a divisor somewhere in most kernels, and an empty product must still write its zeros."""

    def f(xp, none, scalar):
        return [
            none.sum(0),
            none.prod(0),
            none.max(1),
            (none > 0).all(),
            none.T @ none,
            xp.cumsum(none, 0),
            xp.sort(none, 0),
            xp.concatenate([none, xp.ones((2, 3), xp.float32), none]),
            xp.exp(none) + scalar,
            scalar.sum(),
            scalar[None, ..., None],
            xp.ones(4, xp.float32)[xp.zeros(0, xp.int32)],
        ]

    none, scalar = np.zeros((0, 3), np.float32), np.array(2.5, np.float32)
    want = f(np, none, scalar)
    for stage in (lambda g: g, lisse.jit):
        for n, got in enumerate(stage(lambda *a: f(jnp, *a))(jnp.asarray(none), jnp.asarray(scalar))):
            same(got, want[n], note=f"output {n}")
        carry, rows = stage(lambda s, xs: lax.scan(lambda c, row: (c + row.sum(), row * c), s, xs))(scalar, none)
        same(carry, 2.5)
        same(rows, none)
        same(stage(lisse.vmap(jnp.sum))(none), np.zeros(0))
        same(stage(lisse.grad(lambda s, xs: (s * xs).sum()))(scalar, none), 0.0)


@pytest.mark.parametrize(("how", "steps"), [("eager", 100_000), ("grad", 3_000), ("jit", 3_000)])
def test_very_long_chain_of_operations(how, steps):
    """Building, walking and freeing a graph must not recurse once per node. Each step is three operations."""
    h = 2.0 ** -round(np.log2(steps))

    def drift(x):
        for _ in range(steps):
            x = x + h * jnp.sin(x)
        return x

    start = np.array([0.5, 1.0, -0.25], np.float32)
    end, slope = start.astype(np.float64), np.ones(3)
    for _ in range(steps):
        end, slope = end + h * np.sin(end), slope * (1 + h * np.cos(end))
    if how == "grad":
        close(lisse.grad(lambda x: drift(x).sum())(jnp.asarray(start)), slope, rtol=2e-3)
    else:
        close((lisse.jit(drift) if how == "jit" else drift)(jnp.asarray(start)), end, rtol=2e-3)
