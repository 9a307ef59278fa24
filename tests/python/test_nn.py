"""What the table of operations doesn't cover: edges, masks, attention, initializers and errors."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lisse
import lisse.numpy as lnp
from lisse import nn, random
from lisse.errors import DTypeError, ShapeError


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def slopes(function, points):
    return np.asarray(lisse.vmap(lisse.grad(function))(lnp.asarray(points, "float32")))


def test_slopes_at_corners():
    assert_array_equal(slopes(nn.relu, [-1, 0, 1]), [0, 0, 1])
    assert_array_equal(slopes(nn.relu6, [0, 3, 6]), [0, 1, 0])
    assert_array_equal(slopes(nn.hard_tanh, [-2, -1, 1, 2]), [0, 1, 1, 0])
    assert_array_equal(slopes(nn.sparse_plus, [-1, 0, 1]), [0, 0.5, 1])
    for function, slope in (nn.leaky_relu, 1), (nn.elu, 1), (nn.celu, 1), (nn.softplus, 0.5), (nn.squareplus, 0.5):
        assert slopes(function, [0]) == slope


RECTIFIERS = ["relu", "elu", "celu", "gelu", "silu", "softplus", "mish", "squareplus", "sparse_plus", "hard_silu"]


@pytest.mark.parametrize("name", RECTIFIERS)
def test_rectifiers_far_from_zero(name):
    function = getattr(nn, name)
    assert_allclose(slopes(function, [-1e12, -1e4, 1e4, 1e12]), [0, 0, 1, 1], atol=1e-6)
    assert np.isnan(function(np.nan))


def test_lower_tails_keep_their_digits():
    x = np.array([-3.0, -6.0, -9.0])
    assert_allclose(nn.gelu(x, approximate=False), x * special.ndtr(x), rtol=2e-5)
    assert_allclose(nn.gelu(x), x * special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)), rtol=2e-5)
    assert_allclose(nn.squareplus(-1e6), 1e-6, rtol=1e-6)
    assert_allclose(nn.log1mexp(np.array([1e-20, 50])), [np.log(1e-20), -np.exp(-50)], rtol=1e-6)


def test_result_dtypes():
    whole, half = lnp.arange(3), lnp.ones(3, "bfloat16")
    assert nn.relu(whole).dtype == nn.hard_tanh(whole).dtype == np.int32
    for function in nn.sigmoid, nn.gelu, nn.leaky_relu, nn.softmax, nn.logsumexp, nn.standardize:
        assert (function(whole).dtype, function(half).dtype) == (np.float32, half.dtype)


@pytest.mark.parametrize("function", [nn.softmax, nn.log_softmax, nn.logsumexp, nn.logmeanexp])
def test_masked_elements_take_no_part(function):
    x, keep = normal(2, 5), np.array([[True, False, True, True, False], [False] * 5])
    poisoned = np.where(keep, x, np.nan)

    def first(x, where=None):
        return function(x, axis=-1, where=where).ravel()[0]

    assert_allclose(first(poisoned, keep), first(x[keep]), rtol=1e-6)
    want = np.zeros_like(x)
    want[keep] = lisse.grad(first)(x[keep])
    assert_allclose(lisse.grad(first)(poisoned, keep), want, rtol=1e-5)


def test_rows_with_nothing_in_them():
    x, keep = normal(2), np.zeros(2, bool)
    assert_array_equal(nn.softmax(x, where=keep), [0, 0])
    assert_array_equal(nn.log_softmax(x, where=keep), [-np.inf, -np.inf])
    assert nn.logsumexp(x, where=keep) == nn.logsumexp(x[:0]) == nn.logsumexp(x - np.inf) == -np.inf
    assert_array_equal(lisse.grad(nn.logsumexp)(x - np.inf), [0, 0])
    assert nn.softmax(np.zeros((3, 0))).shape == (3, 0)


def test_logsumexp_with_weights():
    a, b = np.array([[1, 2, 500], [3, 2, 1]], np.float32), np.array([2, -3, 0], np.float32)
    assert_allclose(nn.logsumexp(a, 1, b, return_sign=True), special.logsumexp(a, 1, b, return_sign=True), rtol=1e-6)
    assert np.isnan(nn.logsumexp(a[0], b=b))
    assert_allclose(lisse.grad(lambda b: nn.logsumexp(a[1], b=b))(b), np.exp(a[1]) / (b @ np.exp(a[1])), rtol=1e-5)


def test_standardize_with_a_large_mean():
    x = 5000 + normal(3, 100)
    wide = x.astype(np.float64)
    assert_allclose(nn.standardize(x), (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True), atol=5e-3)


def test_one_hot_out_of_range_and_in_a_narrow_dtype():
    assert_array_equal(nn.one_hot(np.array([-1, 1, 3]), 3, axis=0, dtype=bool), np.diag([False, True, False]))
    assert_array_equal(np.flatnonzero(nn.one_hot(np.int8(5), 600)), [5])


QUERIES, KEYS = np.arange(5)[:, None], np.arange(6)


@pytest.mark.parametrize("key_heads", [4, 2, 1])
@pytest.mark.parametrize(
    ("options", "visible"),
    [
        ({}, True),
        ({"is_causal": True, "scale": 0.7}, KEYS <= QUERIES),
        ({"local_window_size": (1, 2)}, (KEYS >= QUERIES - 1) & (KEYS <= QUERIES + 2)),
        ({"mask": KEYS != QUERIES, "bias": normal(4, 1, 6)}, KEYS != QUERIES),
        ({"key_value_seq_lengths": np.array([2, 6])}, np.array([2, 6]).reshape(2, 1, 1, 1) > KEYS),
    ],
)
def test_attention(key_heads, options, visible):
    query, (key, value) = normal(2, 5, 4, 3), normal(2, 2, 6, key_heads, 3)
    keys, values = (np.repeat(x, 4 // key_heads, axis=2).astype(np.float64) for x in (key, value))
    scores = np.einsum("btnh,bsnh->bnts", query, keys) * options.get("scale", 3**-0.5) + options.get("bias", 0)
    scores = np.where(visible, scores, -np.inf)
    output, residual = nn.dot_product_attention(query, key, value, return_residual=True, **options)
    assert_allclose(output, np.einsum("bnts,bsnh->btnh", special.softmax(scores, -1), values), atol=2e-6)
    assert_allclose(residual, special.logsumexp(scores, -1).transpose(0, 2, 1), atol=2e-6)


def test_attention_gives_zeros_past_a_querys_length():
    x = normal(2, 3, 1, 2)
    output = nn.dot_product_attention(x, x, x, query_seq_lengths=np.array([1, 3]))
    assert_allclose(output[1], nn.dot_product_attention(x[1], x[1], x[1]), rtol=1e-6)
    assert_array_equal(output[0, 1:], 0)


@pytest.mark.parametrize("distribution", ["truncated_normal", "normal", "uniform"])
@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 360), ("fan_out", 810), ("fan_avg", 585), ("fan_geo_avg", 540)])
def test_variance_scaling(distribution, mode, fan):
    weights = nn.initializers.variance_scaling(3, mode, distribution)(random.key(0), (3, 3, 40, 90))
    assert_allclose(np.var(np.asarray(weights)), 3 / fan, rtol=0.03)


def test_constant_initializers_and_dtypes():
    key, initializers = random.key(0), nn.initializers
    assert_array_equal(initializers.zeros(None, (2,)), np.zeros(2, np.float32), strict=True)
    assert_array_equal(initializers.ones(key, (2,), "int8"), np.ones(2, np.int8), strict=True)
    assert_array_equal(initializers.constant(np.arange(2))(key, (2, 2)), [[0, 1], [0, 1]])
    initializer = copy.deepcopy(initializers.he_normal(dtype="float16"))
    assert (initializer(key, (2, 0)).dtype, initializer(key, (2, 2), "float64").dtype) == (np.float16, np.float64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.softmax(normal(2, 3), axis=2), ShapeError, r"softmax.*\[2,3\]"),
        (lambda: nn.softmax(normal(3), where=np.ones((2, 3), bool)), ShapeError, r"\[2,3\], to f32\[3\]"),
        (lambda: nn.logsumexp(normal(3), where=normal(3)), DTypeError, "boolean"),
        (lambda: nn.gelu(random.key(0)), DTypeError, "gelu needs numbers"),
        (lambda: nn.glu(normal(2, 3)), ShapeError, "odd"),
        (lambda: nn.one_hot(0, -1), ValueError, "-1"),
        (lambda: nn.dot_product_attention(normal(4, 3, 2), *normal(2, 4, 2, 2)), ShapeError, "multiple"),
        (lambda: nn.dot_product_attention(*normal(3, 4, 1, 2), mask=normal(4, 4)), DTypeError, "bias"),
        (lambda: nn.dot_product_attention(*normal(3, 4, 1, 2), bias=normal(3, 4)), ShapeError, r"\[1,1,4,4\]"),
        (lambda: nn.initializers.he_normal()(random.key(0), (3,)), ShapeError, r"shape \[3\]"),
        (lambda: nn.initializers.variance_scaling(1, "fan", "normal"), ValueError, "'fan_in'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_squareplus_of_a_number_whose_square_overflows():
    assert_allclose(nn.squareplus(lnp.array([1e20, -1e20])), [1e20, 1e-20], rtol=1e-6)
    assert lisse.grad(nn.squareplus)(1e20) == 1
