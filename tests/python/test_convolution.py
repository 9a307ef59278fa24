"""Each way that the compiler writes a convolution, and the layouts between them. Whole numbers make them exact."""

import lax_references as reference
import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import lax


def whole(*shape):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float32)


# The input, the kernel, the strides, the padding, and the rest.
CASES = {
    "wide": ((2, 50, 9, 8), (21, 50, 3, 3), (1, 1), "SAME", {}),
    "strided": ((3, 5, 11, 10), (7, 5, 3, 3), (2, 2), "SAME", {}),
    "stride past the kernel": ((2, 3, 11, 12), (4, 3, 1, 2), (2, 3), "VALID", {}),
    "transposed": ((2, 3, 5, 4), (6, 3, 4, 3), (1, 1), ((2, 1), (-1, 3)), {"lhs_dilation": (2, 3)}),
    "dilated": ((1, 4, 20), (5, 4, 3), (1,), "SAME", {"rhs_dilation": (3,)}),
    "grouped": ((2, 12, 6, 7), (9, 4, 3, 2), (1, 2), "SAME", {"feature_group_count": 3}),
    "depthwise": ((2, 19, 8, 7), (19, 1, 3, 3), (1, 1), "SAME", {"feature_group_count": 19}),
    "depthwise strided": ((2, 9, 9, 8), (9, 1, 3, 2), (2, 2), "SAME", {"feature_group_count": 9}),
    "smaller than the kernel": ((3, 6, 2, 2), (5, 6, 3, 3), (1, 1), "SAME", {}),
    "volume": ((1, 2, 5, 6, 4), (3, 2, 2, 3, 2), (1, 2, 1), "VALID", {}),
    "many pixels": ((7, 1, 30, 28), (5, 1, 3, 3), (1, 1), "SAME", {}),
    "many channels": ((1, 64, 9, 14), (80, 64, 3, 3), (1, 1), ((1, 1), (0, 2)), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_results_and_both_gradients(name):
    input_shape, kernel_shape, strides, padding, options = CASES[name]
    x, w = whole(*input_shape), whole(*kernel_shape)
    wanted = reference.conv(x, w, strides, padding, **options)
    dy = whole(*wanted.shape)

    @lisse.jit
    def f(x, w):
        y, pull_back = lisse.vjp(lambda x, w: lax.conv_general_dilated(x, w, strides, padding, **options), x, w)
        return y, *pull_back(dy)

    y, dx, dw = f(x, w)
    np.testing.assert_array_equal(y, wanted)
    # It is linear in each operand, so a gradient is right if it gives the right change along any direction.
    rng = np.random.default_rng(0)
    u, v = (rng.integers(-99, 99, a.shape).astype(np.float64) for a in (x, w))
    assert np.vdot(dx, u) == np.vdot(dy, reference.conv(u, w, strides, padding, **options))
    assert np.vdot(dw, v) == np.vdot(dy, reference.conv(x.astype(np.float64), v, strides, padding, **options))


def test_a_nan_reaches_only_its_windows():
    x, w = whole(1, 64, 12, 12), whole(64, 64, 3, 3)
    x[0, 3, 4, 7] = np.nan
    np.testing.assert_array_equal(lax.conv(x, w, (1, 1), "SAME"), reference.conv(x, w, (1, 1), "SAME"))


def conv(x, w):
    """One image, channels first."""
    return lax.conv(x[None], w, (1, 1), "SAME")[0]


BETWEEN = {
    "bias and relu": lambda x: jnp.maximum(x + jnp.arange(8.0)[:, None, None], 0),
    "max pool": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2), (1, 2, 2), "SAME"),
    "sum pool": lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 2, 2), (1, 2, 2), "VALID"),
    "pool by reshape": lambda x: x.reshape(8, 3, 2, 5, 2).sum((2, 4)),
    "groups": lambda x: (x.reshape(2, -1) - x.reshape(2, -1).sum(1, keepdims=True)).reshape(x.shape) % 5,
    "upsample": lambda x: jnp.repeat(jnp.repeat(x, 2, 1), 2, 2),
    "skip": lambda x: jnp.concatenate([x[:3, ::-1], jnp.pad(x[3:, 1:], ((0, 0), (1, 0), (0, 0)))]),
    "shuffle": lambda x: x.reshape(2, 4, 6, 10).transpose(1, 0, 3, 2).reshape(8, 10, 6),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_layouts_change_no_result(name):
    """Outside jit each operation is alone, and no layout is carried from one to the next."""

    def loss(weights, images):
        y = lisse.vmap(lambda x: conv(BETWEEN[name](conv(x, weights[0])), weights[1]))(images)
        return (y * whole(*y.shape)).sum()

    arguments = [whole(8, 2, 3, 3), whole(4, 8, 3, 3)], whole(3, 2, 6, 10)
    both = lisse.value_and_grad(loss, (0, 1))
    for got, wanted in zip(*(lisse.tree.leaves(f(*arguments)) for f in (lisse.jit(both), both)), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_channels_first_costs_no_kernel():
    def count(f, *arguments):
        arguments = [jnp.asarray(a) for a in arguments]
        before = lisse.stats()
        lisse.jit(f)(*arguments)
        return (lisse.stats() - before).kernels_launched

    def first(x, w):
        y = jnp.maximum(conv(x, w), 0)
        return (conv(conv(y, w) + 1, w) + y).sum((1, 2))

    def last(x, w):
        def layer(x):
            return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

        y = jnp.maximum(layer(x), 0)
        return (layer(layer(y) + 1) + y).sum((1, 2))

    mapped = lisse.vmap(first, (0, None))
    assert count(mapped, whole(4, 16, 6, 6), whole(16, 16, 3, 3)) == count(
        last, whole(4, 6, 6, 16), whole(3, 3, 16, 16)
    )
