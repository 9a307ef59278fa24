"""lax.custom_root, against roots in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lisse
import lisse.numpy as lnp
from lisse import lax
from lisse.errors import ShapeError


def divide(g, y):
    return y / g(1.0)


def cube_root(a):
    def bisect(f, high):  # its own derivative is zero
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            return lax.cond(f(middle) > 0, lambda: (ends[0], middle), lambda: (middle, ends[1]))

        return lax.fori_loop(0, 30, halve, (0 * high, high))[0]

    return lax.custom_root(lambda x: x**3 - a, 10.0, bisect, divide)


@pytest.mark.parametrize("stage", [lambda f: f, lisse.jit])
def test_derivatives_come_from_the_equation(stage):
    a = np.array([2, 8], np.float32)
    assert_allclose(stage(cube_root)(8.0), 2, rtol=1e-5)
    assert_allclose(stage(lisse.vmap(lisse.grad(cube_root)))(a), a ** (-2 / 3) / 3, rtol=1e-5)
    assert_allclose(lisse.grad(lisse.grad(stage(cube_root)))(8.0), -2 / 9 / 32, rtol=1e-5)


def test_trees_and_aux():
    def fixed_point(a):
        def iterate(f, start):
            return lax.fori_loop(0, 60, lambda _, x: {"x": x["x"] + f(x)["x"]}, start), 60

        def solve_dense(g, y):
            return {"x": lnp.linalg.solve(lisse.jacobian(g)(y)["x"]["x"], y["x"])}

        root, steps = lax.custom_root(
            lambda x: {"x": a * x["x"] + 1 - x["x"]}, {"x": lnp.zeros(2)}, iterate, solve_dense, has_aux=True
        )
        return root["x"].sum(), steps

    slope, steps = lisse.grad(fixed_point, has_aux=True)(lnp.array([0.5, -0.25]))
    assert_allclose(slope, [4, 0.64], rtol=1e-5)
    assert steps == 60


def test_a_root_must_be_like_its_guess():
    with pytest.raises(ShapeError, match=r"solver of custom_root must return .*f32\[3\]"):
        lax.custom_root(lambda x: x, lnp.zeros(2), lambda f, x: lnp.zeros(3), divide)
