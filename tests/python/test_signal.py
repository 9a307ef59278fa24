"""scipy.ndimage against SciPy, and what the table of operations doesn't show of scipy.signal."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import lisse
from lisse.errors import ShapeError
from lisse.scipy import integrate, ndimage, signal


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("mode", ["constant", "nearest", "wrap", "mirror", "reflect"])
def test_map_coordinates(order, mode):
    x, at = normal(4, 3), 6 * normal(2, 50)
    their_mode = {"constant": "grid-constant", "wrap": "grid-wrap"}.get(mode, mode)
    want = scipy.ndimage.map_coordinates(x, at, order=order, mode=their_mode, cval=2)
    assert_allclose(ndimage.map_coordinates(x, at, order, mode, 2), want, atol=1e-5)


def test_map_coordinates_under_transforms():
    def sample(x, t):
        return ndimage.map_coordinates(x, [t], 1)

    x, at = np.array([1, 4, 9], np.float32), np.array([0.25, 1.5], np.float32)
    by_input, by_position = lisse.jit(lisse.vmap(lisse.grad(sample, (0, 1)), (None, 0)))(x, at)
    assert_allclose(by_input, [[0.75, 0.25, 0], [0, 0.5, 0.5]])
    assert_allclose(by_position, [3, 5])
    assert_array_equal(sample(x.astype(np.int32), at), [2, 7])


def test_trapezoid():
    assert integrate.trapezoid(np.array([1.0, 3, 2]), dx=2) == 9


def test_refusals():
    with pytest.raises(ShapeError, match="take matrices"):
        signal.convolve2d(normal(3), normal(3))
    with pytest.raises(ValueError, match="boundary='fill'"):
        signal.convolve2d(normal(3, 3), normal(3, 3), boundary="wrap")
    with pytest.raises(ValueError, match="orders 0 and 1"):
        ndimage.map_coordinates(normal(3), [0.5], 3)
    with pytest.raises(ShapeError, match="each of its axes"):
        ndimage.map_coordinates(normal(3, 3), [0.5], 1)
