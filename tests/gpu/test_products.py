"""The forms of product that go to a vendor's library. With LISSE_GPU_LIBRARIES=1 they do so at these small sizes."""

import os

import ml_dtypes
import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import lax


def products(xp, a, b, bias, heads):
    return (
        a @ b,
        a.T @ a,
        b.T @ a.T + 1,
        a[1:, 1:] @ b[1:] + bias,
        xp.maximum(a[::-1, ::2] @ b[::2], 0),
        xp.einsum("bqd,bkd->bqk", heads[0], heads[1]),
        xp.einsum("bqhd,bkhd->bhqk", heads, heads),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16], ids=lambda t: t.__name__)
def test_products(dtype, gpu):
    # Small whole numbers, so that every dtype and every order of summing is exact.
    rng = np.random.default_rng(0)
    arguments = [rng.integers(-3, 4, shape) for shape in [(5, 8), (8, 7), (7,), (2, 6, 3, 4)]]
    before = gpu.stats()
    results = lisse.jit(lambda *xs: products(lnp, *xs))(*(lnp.asarray(x, dtype) for x in arguments))
    for got, expected in zip(results, products(np, *arguments), strict=True):
        assert got.dtype == dtype
        np.testing.assert_array_equal(np.asarray(got).astype(np.float64), expected)
    assert (gpu.stats() - before).library_calls == (len(results) if os.environ.get("LISSE_GPU_LIBRARIES") == "1" else 0)


def test_convolutions(gpu):
    def convolutions(x, w):
        return (
            lax.conv_general_dilated(x, w, (2, 1), ((1, 2), (1, 1)), rhs_dilation=(1, 2), feature_group_count=2),
            lax.conv_general_dilated(x[:, :2, 0], w[:, :, 0], (1,), ((-1, 2),)),
        )

    def correlated(x, w):
        return np.einsum("nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3)), w)

    rng = np.random.default_rng(0)
    x, w = rng.integers(-3, 4, (2, 4, 9, 8)), rng.integers(-3, 4, (6, 2, 3, 2))
    padded, spread = np.pad(x, ((0, 0), (0, 0), (1, 2), (1, 1))), np.insert(w, 1, 0, axis=3)
    groups = [correlated(padded[:, 2 * g : 2 * g + 2], spread[3 * g : 3 * g + 3])[:, :, ::2] for g in range(2)]
    line = correlated(np.pad(x[:, :2, :1, 1:], ((0, 0), (0, 0), (0, 0), (0, 2))), w[:, :, :1])[:, :, 0]

    arguments = x.astype(np.float32), w.astype(np.float32)
    for got, expected in zip(lisse.jit(convolutions)(*arguments), (np.concatenate(groups, 1), line), strict=True):
        np.testing.assert_array_equal(got, expected)
    uses_cudnn = gpu.backend == "cuda" and os.environ.get("LISSE_GPU_LIBRARIES") == "1"
    assert str(lisse.explain(convolutions)(*arguments)).partition("Largest")[0].count("library_conv") >= 2 * uses_cudnn
