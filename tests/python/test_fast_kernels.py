"""Running sums, sorts, transposes and rewritten sums, at sizes that reach each of their paths."""

import ml_dtypes
import numpy as np
import pytest
from edge_checks import close, normal, same

import lisse
import lisse.numpy as jnp
from lisse import lax

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, ml_dtypes.bfloat16, np.bool_, np.complex64])
def test_transposes(dtype):
    for shape, order in [((37, 531), (1, 0)), ((531, 3), (1, 0)), ((3, 531), (1, 0)), ((19, 5, 300), (2, 1, 0))]:
        x = RNG.integers(0, 100, shape).astype(dtype)
        same(jnp.transpose(jnp.asarray(x, dtype), order), x.transpose(order))


def test_many_transposed_operands():
    xs = [normal(45, 45, seed=seed) for seed in range(5)]
    f = lambda a, b, c, d, e: a.T + b[::-1].T * c.T - d.T[:, ::-1] + e.T + e  # noqa: E731
    close(lisse.jit(f)(*xs), f(*xs), atol=1e-6)


@pytest.mark.parametrize("shape", [(70_001,), (3, 1031), (1031, 3), (5, 40, 2100), (9000, 2, 3)])
def test_running_sums(shape):
    x = RNG.integers(-9, 10, shape).astype(np.float32)
    for axis in range(x.ndim):
        same(lax.cumsum(x, axis), x.cumsum(axis))
        same(lax.cummin(x, axis, reverse=True), np.flip(np.minimum.accumulate(np.flip(x, axis), axis), axis))


def test_running_values_keep_special_numbers():
    assert np.signbit(np.asarray(jnp.cumsum(jnp.full(21, -0.0)))).all()
    same(jnp.cumprod(jnp.array([0.0] + [1e30] * 20)), np.zeros(21))
    x = np.array([1, 3, 2, np.inf, 1, -np.inf, *range(20)], np.float32)
    with np.errstate(invalid="ignore"):
        same(jnp.cumsum(x), x.cumsum())
    x[5] = np.nan
    same(lax.cummax(x), np.maximum.accumulate(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint32, np.float16])
def test_sorts_are_stable(dtype):
    for shape in [(9, 1), (9, 7), (9, 64), (9, 65), (3, 1000), (70_001,)]:
        x = (RNG.standard_normal(shape) * 30).astype(dtype if np.dtype(dtype).kind == "f" else np.int64).astype(dtype)
        if x.dtype.kind == "f":
            x.flat[::5] = RNG.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1], x.flat[::5].size)
        same(jnp.argsort(jnp.asarray(x, dtype)), np.argsort(x, stable=True))


def test_sorts_by_several_keys():
    for length in (30, 500):
        keys = RNG.integers(-2, 3, (3, length)).astype(np.int32)
        same(jnp.lexsort(keys), np.lexsort(keys))


@pytest.mark.parametrize("rows", [16_384, 16_385, 20_011])
def test_long_narrow_columns(rows):
    x = RNG.integers(-9, 10, (rows, 3)).astype(np.float32)
    x[-1, 0] = 50
    same(jnp.sum(x, 0), x.sum(0))
    same(jnp.max(x, 0), x.max(0))


def test_scatters_shared_among_tasks():
    rows, updates = RNG.integers(0, 11, 200), RNG.integers(-9, 10, (200, 1100)).astype(np.float32)
    added, replaced = np.zeros((2, 11, 1100))
    np.add.at(added, rows, updates)
    replaced[rows] = updates
    same(jnp.zeros((11, 1100)).at[rows].add(updates), added)
    same(jnp.zeros((11, 1100)).at[rows].set(updates), replaced)
    bins = RNG.integers(0, 11, updates.shape)
    got = lisse.vmap(lambda i, u: jnp.zeros(11).at[i].add(u))(bins, updates)
    same(got, np.stack([np.bincount(i, u, 11) for i, u in zip(bins, updates, strict=True)]))


PICKS = [
    lambda x, labels: jnp.take_along_axis(x, labels[:, None], -1)[:, 0],
    lambda x, labels: x[jnp.arange(len(x)), labels],
    lisse.vmap(lambda row, label: row[label]),
]


@pytest.mark.parametrize("pick", PICKS)
def test_cross_entropy_is_one_pass_and_keeps_infinities(pick):
    logits, labels = normal(33, 1001), RNG.integers(-1001, 1001, 33).astype(np.int32)
    logits[0, labels[0] - 1] = logits[1, labels[1]] = -np.inf
    probabilities = np.exp(logits.astype(np.float64))
    probabilities /= probabilities.sum(1, keepdims=True)

    def loss(logits, labels):
        losses = -pick(lisse.nn.log_softmax(logits), labels)
        return losses.sum(), losses

    step = lisse.jit(lisse.grad(loss, has_aux=True))
    with lisse.profile() as taken:
        gradient, losses = step(logits, labels)
    with np.errstate(divide="ignore"):
        close(losses, -np.log(probabilities[np.arange(33), labels]))
    close(gradient, probabilities - np.eye(1001)[labels], atol=1e-6)
    assert sum("1001]" in line for line in str(taken).splitlines()) == 1
    with pytest.raises(IndexError):
        step(logits, labels + 2002)


def test_the_gradient_of_a_split_has_no_negative_zero():
    gradient = lisse.jit(lisse.grad(lambda x, y: sum((piece * y).sum() for piece in jnp.split(x, 2))))
    assert not np.signbit(np.asarray(gradient(jnp.ones(40), jnp.full(20, -0.0)))).any()


@pytest.mark.parametrize("special", [1.0, np.nan, np.inf, 1e25])
def test_sums_of_outer_products_keep_nan_and_infinity(special):
    def summaries(xp, u, v, w):
        outer = u[:, :, None] * v[:, None, :]
        return xp.square(outer).sum((1, 2)), xp.tensordot(w, outer, 1), (outer / w[:, None, None]).sum(0).T

    u, v, w = normal(5, 19), normal(5, 23, seed=1), normal(5, seed=2)
    u[2, 3], v[2, 4] = special, 0
    if special == 1e25:
        v[2] *= 1e-25
    with np.errstate(invalid="ignore"):
        wanted = summaries(np, u, v, w)
    for got, one in zip(lisse.jit(lambda *xs: summaries(jnp, *xs))(u, v, w), wanted, strict=True):
        close(got, one, rtol=1e-4, atol=1e-5)
