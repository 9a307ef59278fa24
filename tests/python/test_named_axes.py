"""Collectives over the named axes of vmap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, lax, vmap
from lisse.test_util import check_grads

X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
stages = pytest.mark.parametrize("stage", [lambda f: f, jit, lambda f: jit(jit(f)), lisse.checkpoint])


@stages
def test_each_collective(stage):
    def f(x):
        reduced = [reduce(x, "i") for reduce in (lax.psum, lax.pmean, lax.pmax, lax.pmin)]
        return reduced, lax.psum(x > 0, "i"), lax.all_gather(x, "i", axis=1), lax.all_gather(x, "i", tiled=True)

    reduced, count, stacked, tiled = vmap(stage(f), out_axes=None, axis_name="i")(X)
    assert_array_equal(reduced, [X.sum(0), X.mean(0), X.max(0), X.min(0)])
    assert_array_equal(count, np.array([2, 1, 1], np.int32), strict=True)
    assert_array_equal(stacked, X.T)
    assert_array_equal(tiled, X.ravel())


@stages
def test_operands_that_are_not_mapped_and_a_new_size(stage):
    f = stage(lambda y: lax.psum(y, "i") + lax.axis_index("i") + jnp.ones(lax.psum(1, "i")).sum() * lax.axis_size("i"))
    for size in [2, 3]:
        assert_array_equal(vmap(f, None, axis_name="i", axis_size=size)(10.0), 10 * size + np.arange(size) + size**2)


@stages
def test_nested_axes(stage):
    def f(x):
        both = ("rows", 0)
        return lax.psum(x, "rows"), lax.pmax(x, 0), lax.psum(x, both), lax.axis_index(both), lax.all_gather(x, both)

    columns, rows, total, index, everything = vmap(stage(vmap(stage(f), axis_name=0)), axis_name="rows")(X)
    assert_array_equal(columns, np.broadcast_to(X.sum(0), X.shape))
    assert_array_equal(rows, np.broadcast_to(X.max(1, keepdims=True), X.shape))
    assert_array_equal(total, np.full(X.shape, X.sum()))
    assert_array_equal(index, np.arange(6).reshape(2, 3))
    assert_array_equal(everything[1, 2], X.ravel())


@stages
def test_the_innermost_of_a_name_is_meant_and_unnamed_axes_are_left_alone(stage):
    f = stage(lambda x: lax.psum(x, "i"))
    assert_array_equal(vmap(vmap(f, axis_name="i", out_axes=None), axis_name="i")(X), X.sum(1))
    assert_array_equal(vmap(vmap(f), axis_name="i", out_axes=None)(X), X.sum(0))


def coupled(x):
    centred = x - lax.pmean(x, "i")
    return jnp.sin(centred * lax.pmax(x, "i") + lax.all_gather(x, "i")[1] * lax.axis_index("i")).sum()


@stages
def test_derivatives_outside_and_inside(stage):
    x = jnp.asarray(X / 4, jnp.float64)
    check_grads(vmap(stage(coupled), axis_name="i"), (x,), order=2)
    # Inside, each example gets the gradient of the sum of all the examples' results.
    of_sum = grad(lambda x: vmap(coupled, axis_name="i")(x).sum())(x)
    assert_allclose(vmap(grad(stage(coupled)), axis_name="i")(x), of_sum)


@stages
def test_a_custom_rule_uses_the_axis_after_vmap_has_returned(stage):
    share = lisse.custom_vjp(lambda x: x)
    share.defvjp(lambda x: (x, None), lambda _, g: (lax.pmean(g, "i"),))
    gradient = grad(lambda x: (vmap(stage(share), axis_name="i")(x) * X).sum())(X)
    assert_array_equal(gradient, np.broadcast_to(X.mean(0), X.shape))


def test_an_unknown_name_is_an_error_even_after_a_trace_that_knew_it():
    f = jit(lambda x: lax.psum(x, "i"))
    vmap(f, axis_name="i")(X)
    with pytest.raises(errors.ValueError, match="axis_name `i`"):
        f(X[0])
    with pytest.raises(errors.ValueError, match="in scope are `j`"):
        vmap(f, axis_name="j")(X)
