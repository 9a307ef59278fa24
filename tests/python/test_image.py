import numpy as np
import pytest
from fixtures import cases_from_jax as cases
from numpy.testing import assert_allclose, assert_array_equal

import lisse
from lisse import image
from lisse.errors import ShapeError


@pytest.mark.parametrize("name", cases.IMAGES)
def test_pixels_are_those_of_jax(name):
    got, want = cases.IMAGES[name](lisse, None), cases.recorded(name)
    assert (got.dtype.name, list(got.shape)) == (want["dtype"], want["shape"])
    assert_allclose(cases.as_numbers(got), want["values"], atol=2e-6)


def test_whole_factors():
    x = np.arange(24, dtype=np.uint8).reshape(4, 6)
    assert_array_equal(image.resize(x, (8, 6), image.ResizeMethod.NEAREST), x.repeat(2, 0), strict=True)
    assert_allclose(image.resize(x, (2, 2), "area"), x.reshape(2, 2, 2, 3).mean((1, 3)), rtol=1e-6)


def test_gradient_by_the_translation_is_the_slope():
    def middle(shift):
        return image.scale_and_translate(3 * np.arange(9), (9,), (0,), np.ones(1), shift, "cubic")[4]

    assert_allclose(lisse.grad(middle)(np.array([0.3])), [-3], rtol=1e-5)


def test_bad_arguments():
    with pytest.raises(ShapeError, match=r"f32\[2,4,4\] the shape \[8,8\]"):
        image.resize(np.ones((2, 4, 4)), (8, 8), "linear")
    with pytest.raises(ShapeError, match="axis 0 isn't spatial"):
        image.scale_and_translate(np.ones((2, 4)), (3, 4), (1,), np.ones(1), np.ones(1), "linear")
    with pytest.raises(ValueError, match="'bilinear'"):
        image.resize(np.ones(4), (8,), "smooth")
