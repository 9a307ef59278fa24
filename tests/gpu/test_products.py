"""The forms of product that go to a vendor's library. With LISSE_GPU_LIBRARIES=1 they do so at these small sizes."""

import os

import ml_dtypes
import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import lax, nn

USES_LIBRARIES = os.environ.get("LISSE_GPU_LIBRARIES") == "1"
every_float = pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16], ids=lambda t: t.__name__
)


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


@every_float
def test_products(dtype, gpu):
    # Small whole numbers, so that every dtype and every order of summing is exact.
    rng = np.random.default_rng(0)
    arguments = [rng.integers(-3, 4, shape) for shape in [(5, 8), (8, 7), (7,), (2, 6, 3, 4)]]
    before = gpu.stats()
    results = lisse.jit(lambda *xs: products(lnp, *xs))(*(lnp.asarray(x, dtype) for x in arguments))
    for got, expected in zip(results, products(np, *arguments), strict=True):
        assert got.dtype == dtype
        np.testing.assert_array_equal(np.asarray(got).astype(np.float64), expected)
    has_library = USES_LIBRARIES and (gpu.backend == "cuda" or np.dtype(dtype).itemsize > 2)
    assert (gpu.stats() - before).library_calls == len(results) * has_library


def relu(x):
    return np.maximum(x, 0)


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


# What follows a product, in terms of an activation; and whether cuBLASLt does it all in float32, and in bfloat16.
EPILOGUES = {
    "bias": (lambda f, y, bias, residual: y + bias, None, True, True),
    "residual": (lambda f, y, bias, residual: residual + (y + bias), None, True, True),
    "relu": (lambda f, y, bias, residual: f(y + bias + residual), relu, True, True),
    "gelu": (lambda f, y, bias, residual: f(y + bias), gelu, False, True),
    "gelu_and_its_operand": (lambda f, y, bias, residual: (y + bias, f(y + bias)), gelu, False, True),
    "the_product_too": (lambda f, y, bias, residual: (y, y * residual), None, False, False),
    "residual_after_relu": (lambda f, y, bias, residual: f(y) + residual, relu, False, False),
    "bias_down_columns": (lambda f, y, bias, residual: y + bias[:, None], None, False, False),
    "transposed_residual": (lambda f, y, bias, residual: y + residual.swapaxes(1, 2), None, False, False),
}


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16], ids=lambda t: t.__name__)
def test_epilogues(dtype, gpu):
    rng = np.random.default_rng(0)
    a, b, *terms = (rng.integers(-3, 4, shape) / 2 for shape in [(2, 16, 8), (2, 8, 16), (16,), (2, 16, 16)])
    for name, (finish, activation, *is_fused) in EPILOGUES.items():
        ours = activation and getattr(nn, activation.__name__)
        compiled = lisse.jit(lambda a, b, *terms, finish=finish, ours=ours: finish(ours, a @ b, *terms))
        arguments = [lisse.device_put(x.astype(dtype), gpu) for x in (a, b, *terms)]
        before = gpu.stats()
        got = compiled(*arguments)
        spent = gpu.stats() - before
        tolerance = 0 if activation is not gelu else 1e-6 if dtype is np.float32 else 2**-8
        expected = finish(activation, a @ b, *terms)
        np.testing.assert_allclose(np.asarray(got).astype(np.float64), expected, tolerance, tolerance, err_msg=name)
        # Whether the library's ReLU keeps NaN, and so may be used, depends on its kernel.
        if USES_LIBRARIES and gpu.backend == "cuda" and (name != "relu" or gpu.device_kind == "Fake GPU"):
            assert (spent.library_calls, spent.kernels_launched) == (1, not is_fused[dtype is not np.float32]), name


@pytest.mark.parametrize("dtype", [np.float32, np.float16], ids=lambda t: t.__name__)
def test_relu_keeps_nan(dtype):
    a, b = np.ones((8, 8), dtype), -np.ones((8, 8), dtype)
    a[5, 2] = np.nan
    np.testing.assert_array_equal(lisse.jit(lambda a, b: nn.relu(a @ b))(a, b), relu(a @ b))


@every_float
def test_convolutions(dtype, gpu):
    def convolutions(x, w):
        return (
            lax.conv_general_dilated(x, w, (2, 1), ((1, 2), (1, 1)), rhs_dilation=(1, 2), feature_group_count=2),
            lax.conv_general_dilated(x[:, :2, 0], w[:, :, 0], (1,), ((-1, 2),)),
        )

    def correlated(x, w):
        return np.einsum("nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3)), w)

    rng = np.random.default_rng(0)
    x, w = rng.integers(-3, 4, (4, 4, 9, 8)), rng.integers(-3, 4, (12, 2, 3, 2))
    padded, spread = np.pad(x, ((0, 0), (0, 0), (1, 2), (1, 1))), np.insert(w, 1, 0, axis=3)
    groups = [correlated(padded[:, 2 * g : 2 * g + 2], spread[6 * g : 6 * g + 6])[:, :, ::2] for g in range(2)]
    line = correlated(np.pad(x[:, :2, :1, 1:], ((0, 0), (0, 0), (0, 0), (0, 2))), w[:, :, :1])[:, :, 0]

    arguments = lnp.asarray(x, dtype), lnp.asarray(w, dtype)
    for got, expected in zip(lisse.jit(convolutions)(*arguments), (np.concatenate(groups, 1), line), strict=True):
        assert got.dtype == dtype
        np.testing.assert_array_equal(np.asarray(got).astype(np.float64), expected)
    uses_cudnn = gpu.backend == "cuda" and USES_LIBRARIES
    assert str(lisse.explain(convolutions)(*arguments)).partition("Largest")[0].count("library_conv") >= 2 * uses_cudnn
