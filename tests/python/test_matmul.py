"""Matrix products at the edges of tiles and blocks, in every layout. Small whole numbers make them exact."""

import itertools

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


LAYOUTS = {
    "plain": (lambda r, c: (r, c), lambda x: x),
    "transposed": (lambda r, c: (c, r), lambda x: x.T),
    "strided": (lambda r, c: (2 * r, 3 * c), lambda x: x[::-2, 1::3]),
}
SIZES = [(2, 2, 2), (5, 7, 15), (6, 8, 16), (7, 9, 17), (49, 257, 33), (13, 600, 10), (530, 20, 290), (1, 70, 35)]


@pytest.mark.parametrize(("left", "right"), list(itertools.product(LAYOUTS, repeat=2)))
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_every_layout_with_and_without_an_epilogue(left, right, dtype):
    def f(a, b, bias):
        a, b = LAYOUTS[left][1](a), LAYOUTS[right][1](b)
        return a @ b, (-a) @ b * 2 + bias

    for m, k, n in SIZES:
        inputs = [whole(*shape, dtype=dtype) for shape in (LAYOUTS[left][0](m, k), LAYOUTS[right][0](k, n), (n,))]
        results = lisse.jit(f)(*(jnp.asarray(x, dtype=dtype) for x in inputs))
        for got, wanted in zip(results, f(*inputs), strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=f"{m} x {k} x {n}", strict=True)


def test_batches_through_views():
    def scores(xp, x, keys):
        heads = xp.transpose(x.reshape(3, 19, 4, 8), (0, 2, 1, 3))
        mixed = xp.matmul(heads, xp.swapaxes(heads, 2, 3)) + xp.arange(4, dtype=np.float32)[:, None, None]
        return mixed, xp.transpose(mixed @ heads, (0, 2, 1, 3)).reshape(57, 32) @ keys, heads @ keys[:8]

    x, keys = whole(3, 19, 32), whole(32, 21)
    for got, wanted in zip(lisse.jit(lambda *a: scores(jnp, *a))(x, keys), scores(np, x, keys), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_padding_of_tiles_spreads_no_nan():
    a, b = whole(7, 9), whole(9, 17)
    a[3, 4], b[2, 16] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(jnp.matmul(a, b), (a[:, :, None] * b).sum(1))
