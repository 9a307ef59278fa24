"""Bad input: the error has the values and the user's line, and the process goes on."""

import contextlib
import sys

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, lax, vmap

X = np.array([1, 2, 3], np.float32)


@contextlib.contextmanager
def fails(error, *values, lines_below=1):
    """Expects `error`, naming `values` and a line just below the `with`."""
    line = sys._getframe(2).f_lineno + lines_below
    with pytest.raises(error) as caught:
        yield
    for part in (*values, f"{__file__}:{line}"):
        assert part in str(caught.value)
    assert isinstance(caught.value, errors.Error)
    assert (jnp.asarray(X) + 1).tolist() == [2, 3, 4]


@pytest.mark.parametrize("stage", [lambda f: f, jit, vmap], ids=["eager", "jit", "vmap"])
@pytest.mark.parametrize("caught_as", [TypeError, ValueError, errors.ShapeError])
def test_mismatched_shapes(stage, caught_as):
    with fails(caught_as, "3]", "5]"):
        stage(lambda a, b: a + b)(jnp.ones((2, 3)), jnp.ones((2, 5)))


def test_the_line_is_the_innermost_one_and_the_transforms_are_named():
    with fails(errors.ShapeError, "inside grad, inside jit", lines_below=3):

        def loss(x):
            return (x + X[:2]).sum()

        jit(grad(loss))(X)


def test_mismatched_dtypes():
    with fails(TypeError, "f32[3]", "i32[3]"):
        lax.add(X, X.astype(np.int32))


def test_grad_of_a_vector():
    with fails(TypeError, "f32[3]", "scalar"):
        grad(jnp.sin)(X)


def test_inconsistent_vmap_sizes():
    with fails(ValueError, "batch['x']", "labels", "3", "2"):
        vmap(lambda batch, labels: labels)({"x": X}, labels=X[:2])


@pytest.mark.parametrize("transform", [jit, vmap])
def test_escaped_tracer(transform):
    kept = []
    transform(lambda x: kept.append(x * 2))(np.ones((2, 2), np.float32))
    with fails(errors.UnexpectedTracerError, "f32[2"):
        kept[0] + 1


@pytest.mark.parametrize("use", [bool, int, float, range, np.asarray, lisse.Array.item])
def test_value_of_a_traced_array(use):
    with fails(errors.ConcretizationTypeError, "i32[]"):
        jit(lambda x: use(x), fullgraph=True)(1)


@pytest.mark.parametrize("use", [np.asarray, jnp.sin, lisse.Array.tolist, jit(jnp.sin)])
def test_donated_array(use):
    x = jnp.asarray(X)
    jit(jnp.cos, donate_argnums=0)(x)
    with fails(RuntimeError, "donated", "f32[3]"):
        use(x)


def test_impossible_allocation():
    side = jnp.asarray(np.ones(1 << 23, np.float32))
    with fails(MemoryError, "8388608,8388608"):
        side[:, None] + side


def test_overflow():
    with fails(OverflowError, "300", "uint8"):
        jnp.uint8(1) + 300


def test_index_out_of_range_under_jit_names_the_traced_line():
    pick = jit(lambda x, i: x[i])
    assert pick(X, 1) == 2
    with fails(IndexError, "7", lines_below=-2):
        pick(X, 7)
