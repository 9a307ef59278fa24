"""Indices out of range, wide dtypes and shape errors, where Lisse departs from JAX on purpose."""

import re

import numpy as np
import pytest
from edge_checks import same, staged

import lisse
import lisse.numpy as jnp
from lisse import lax

TENS = np.array([10, 20, 30, 40, 50], np.float32)
INDEXERS = {  # each is applied to TENS; the second item is its value for i = 4 and for i = -1
    "getitem": (lambda x, i: x[i], 50),
    "take": (lambda x, i: jnp.take(x, i), 50),
    "take_along_axis": (lambda x, i: jnp.take_along_axis(x, i[None], axis=0)[0], 50),
    "at.get": (lambda x, i: x.at[i].get(), 50),
    "at.set": (lambda x, i: x.at[i].set(0.0).sum(), 100),
    "at.add": (lambda x, i: x.at[i].add(1.0).sum(), 151),
}


@staged
@pytest.mark.parametrize("indexer", INDEXERS)
def test_index_out_of_range_raises(indexer, stage):
    """Good and bad indices alternate, so an error must neither be cached nor linger."""
    index, want = INDEXERS[indexer]
    x, one, many = jnp.asarray(TENS), stage(index), stage(lisse.vmap(index, in_axes=(None, 0)))
    for bad in [5, -6, 2**31 - 1]:
        same(one(x, jnp.int32(4)), want)
        with pytest.raises(IndexError):
            np.asarray(one(x, jnp.int32(bad)))
        same(many(x, jnp.array([4, -1, 4])), [want] * 3)
        with pytest.raises(IndexError):
            np.asarray(many(x, jnp.array([4, bad, 4])))


@staged
def test_no_error_with_a_mode_or_in_an_untaken_branch(stage):
    x, i = jnp.asarray(TENS), jnp.array([1, 9])

    def with_modes(x, i):
        filled = x.at[i].get(mode="fill", fill_value=-1)
        return jnp.take(x, i, mode="clip"), jnp.take(x, i, mode="wrap"), filled, x.at[i].add(1.0, mode="drop")

    wants = [20, 50], [20, 50], [20, -1], [10, 21, 30, 40, 50]
    for got, want in zip(stage(with_modes)(x, i), wants, strict=True):
        same(got, want)

    def guarded(x, i, limit):
        return lax.cond(i < limit, lambda: x[i], lambda: jnp.float32(-1))

    one, many = stage(guarded), stage(lisse.vmap(guarded, in_axes=(None, 0, None)))
    same(one(x, jnp.int32(9), jnp.int32(5)), -1)
    same(many(x, i, jnp.int32(5)), [20, -1])
    with pytest.raises(IndexError):  # a guard that lets the bad index through
        np.asarray(many(x, i, jnp.int32(10)))


@staged
@pytest.mark.parametrize("part", ["float64", "int64", "overflow"])
def test_wide_types_on_request_and_no_wrapping_on_input(part, stage):
    if part == "float64":
        got = stage(lambda x: (x + 1e-12) - x)(jnp.ones(3, dtype=jnp.float64))
        same(got, np.full(3, (1 + 1e-12) - 1), dtype=np.float64)
        same(jnp.ones(3) * 2.0, [2, 2, 2], dtype=np.float32, note="the default stays float32")
    elif part == "int64":
        got = stage(lambda n: n * 3 + 1)(jnp.array([2**60 + 1, -(2**40)], dtype=jnp.int64))
        same(got, np.array([3 * 2**60 + 4, 1 - 3 * 2**40]), dtype=np.int64)
    else:
        for value, dtype in [(2**31, jnp.int32), (300, jnp.uint8), (-1, jnp.uint32), (2**63, jnp.int64)]:
            with pytest.raises(OverflowError):
                jnp.array([1, value], dtype=dtype)
        with pytest.raises(OverflowError):
            np.asarray(stage(lambda n: n + 300)(jnp.zeros(2, jnp.uint8)))


@staged
@pytest.mark.parametrize("operation", ["add", "matmul", "einsum", "concatenate", "reshape", "at.set"])
def test_shape_error_holds_both_shapes(operation, stage):
    """Whole shapes, as the user knows them: (13, 17), [13,17] and 13x17 all count."""
    f = {
        "add": lambda a, b: a + b,
        "matmul": lambda a, b: a @ b,
        "einsum": lambda a, b: jnp.einsum("ij,jk->ik", a, b),
        "concatenate": lambda a, b: jnp.concatenate([a, b]),
        "reshape": lambda a, b: a.reshape(b.shape),
        "at.set": lambda a, b: a.at[:].set(b),
    }[operation]
    with pytest.raises((TypeError, ValueError)) as caught:
        stage(f)(jnp.ones((13, 17)), jnp.ones((19, 23)))
    for shape in (r"13\s*[,x]\s*17", r"19\s*[,x]\s*23"):
        assert re.search(shape, str(caught.value)), f"a shape is missing from: {caught.value}"


@staged
def test_an_index_is_checked_even_if_it_selects_nothing(stage):
    rows = stage(lambda x, i: x[i])
    assert rows(jnp.ones((3, 0)), jnp.array([2, -3])).shape == (2, 0)
    with pytest.raises(IndexError, match="5"):
        rows(jnp.ones((3, 0)), jnp.array([5, 0]))
