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


def test_operands_are_computed_as_they_are_packed():
    def f(a, weights, scales):
        return (a * 2) @ (weights.astype(np.float32) * scales), (a - 1).T @ a

    for m, k, n in [(7, 9, 17), (100, 800, 70), (50, 40, 600)]:
        a, scales = whole(m, k), whole(n)
        for weights, view in [(whole(k, n, dtype=np.int8), lambda w: w), (whole(n, k, dtype=np.int8), lambda w: w.T)]:
            before = lisse.stats()
            results = lisse.jit(lambda a, w, s, view=view: f(a, view(w), s))(a, weights, scales)
            assert (lisse.stats() - before).kernels_launched == 2
            for got, wanted in zip(results, f(a, view(weights), scales), strict=True):
                np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_halves_are_widened_by_blocks(dtype):
    a, b = whole(3, 60, 500), whole(3, 500, 70)
    operands = jnp.asarray(a, dtype), jnp.asarray(b, dtype)
    before = lisse.stats()
    product = lisse.jit(jnp.matmul)(*operands)
    assert (lisse.stats() - before).kernels_launched == 1
    np.testing.assert_array_equal(product, (a @ b).astype(dtype))


@pytest.mark.parametrize("shape", [(8192,), (5003,), (37, 131), (1, 3, 2000)])
def test_deep_products_are_split(shape):
    a, b = whole(*shape, 9), whole(*shape, 20)
    axes = (range(len(shape)),) * 2
    np.testing.assert_array_equal(jnp.tensordot(a, b, tuple(map(tuple, axes))), np.tensordot(a, b, axes))


def test_many_rows_share_one_packed_rhs():
    a, b = whole(2, 1700, 400), whole(2, 400, 45)
    np.testing.assert_array_equal(jnp.matmul(a, b), a @ b)


class TestPackedCopies:
    x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(20, 500), (500, 100)])
    padded_bytes = range(w.nbytes, w.nbytes * 3 // 2)

    def test_a_copy_comes_with_the_second_use_and_goes_with_its_array(self):
        before, w = lisse.packed_bytes(), jnp.asarray(self.w)
        first = self.x @ w
        assert lisse.packed_bytes() == before
        for rows in (20, 20, 7):
            np.testing.assert_array_equal(self.x[:rows] @ w, first[:rows])
            assert lisse.packed_bytes() - before in self.padded_bytes
        del w
        assert lisse.packed_bytes() == before

    def test_a_donated_array_loses_its_copy(self):
        w, double = jnp.asarray(self.w), lisse.jit(lambda w: (w * 2, self.x @ w), donate_argnums=0)
        for factor in (1, 2, 4):
            for _ in range(3):
                product = self.x @ w
            w, again = double(w)
            np.testing.assert_allclose(product, self.x @ self.w * factor, rtol=1e-3, atol=1e-3)
            np.testing.assert_array_equal(again, product)

    def test_a_loop_packs_what_it_does_not_change(self):
        def f(x, w):
            def inner(w, _):
                return w + 1, lisse.lax.scan(lambda h, _: (h @ w % 3, None), x, length=3)[0]

            return lisse.lax.scan(inner, w, length=2)[1]

        x, w, before = whole(8, 128), whole(128, 128), lisse.packed_bytes()
        wanted = [x @ v % 3 @ v % 3 @ v % 3 for v in (w, w + 1)]
        np.testing.assert_array_equal(lisse.jit(f)(x, w), wanted)
        assert lisse.packed_bytes() == before

    def test_the_limit_holds(self):
        limit, before = lisse.config.packed_bytes_limit, lisse.packed_bytes()
        lisse.config.update("packed_bytes_limit", before + self.padded_bytes.stop)
        try:
            weights = [jnp.asarray(self.w) for _ in range(3)]
            products = [self.x @ w for w in weights * 3]
            assert lisse.packed_bytes() - before in self.padded_bytes
            np.testing.assert_array_equal(products, [products[0]] * 9)
            with pytest.raises(ValueError, match="-1"):
                lisse.config.update("packed_bytes_limit", -1)
        finally:
            lisse.config.update("packed_bytes_limit", limit)


@pytest.mark.parametrize("shape", [(1024, 512), (1027, 515), (65, 9001)])
def test_large_matrices_by_vectors(shape):
    """These are read in several streams, which needn't divide the rows."""

    def f(a, x, y):
        return 2 * (a @ x) + y, y @ a, (a + 9).min(0), a.max(1)

    inputs = whole(*shape), whole(shape[1]), whole(shape[0])
    for number, wanted in enumerate(f(*inputs)):
        arrays = [jnp.asarray(x) for x in inputs]
        got = lisse.jit(lambda *a, number=number: f(*a)[number], donate_argnums=2)(*arrays)
        np.testing.assert_array_equal(got, wanted)
