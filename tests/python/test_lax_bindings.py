"""lisse.lax takes JAX's arguments. The operations themselves are tested in test_lax_table.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lisse
from lisse import lax

M = np.array([[2.5, -1.5, 0.5], [4.0, 3.0, -2.0]], np.float32)
ORDER = np.array([2, 0, 1], np.int32)

CASES = {
    "round": (lambda m: lax.round(m), [[3, -2, 1], [4, 3, -2]]),
    "round to even": (lambda m: lax.round(m, lax.RoundingMethod.TO_NEAREST_EVEN), np.rint(M)),
    "reciprocal": (lax.reciprocal, 1 / M),
    "pow": (lambda m: lax.pow(m, np.int32(2)), M**2),
    "clamp": (lambda m: lax.clamp(min=0.0, x=m, max=3.0), M.clip(0, 3)),
    "full": (lambda m: lax.full((2,), 1.5), [1.5, 1.5]),
    "full_like": (lambda m: lax.full_like(m, 2, np.int8, shape=(1,)), [2]),
    "iota": (lambda m: lax.broadcasted_iota(np.int32, m.shape, 1), [[0, 1, 2]] * 2),
    "broadcast_in_dim": (lambda m: lax.broadcast_in_dim(m, (2, 1, 3), (0, 2)), M[:, None]),
    "reshape": (lambda m: lax.reshape(m, (6,), dimensions=(1, 0)), M.T.ravel()),
    "expand and squeeze": (lambda m: lax.squeeze(lax.expand_dims(m, (0, -1)), [-4]), M[..., None]),
    "slice": (lambda m: lax.slice(m, (0, 0), (1, 3), strides=(1, 2)), M[:1, ::2]),
    "slice_in_dim": (lambda m: lax.slice_in_dim(m, -2, None, axis=-1), M[:, -2:]),
    "pad": (lambda m: lax.pad(m, 0.0, [(0, -1, 0), (1, 0, 1)]), [[0, 2.5, 0, -1.5, 0, 0.5]]),
    "concatenate": (lambda m: lax.concatenate([m, M], dimension=1), np.hstack([M, M])),
    "dynamic_slice": (lambda m: lax.dynamic_slice(m, (1, 9), (1, 2)), M[1:, 1:]),
    "dynamic_slice of an array": (lambda m: lax.dynamic_slice(m, ORDER[1:], (1, 2)), M[:1, 1:]),
    "dynamic_index_in_dim": (lambda m: lax.dynamic_index_in_dim(m, 2, axis=-1, keepdims=False), M[:, 2]),
    "dynamic_update_index_in_dim": (lambda m: lax.dynamic_update_index_in_dim(m, M[0], 1, 0), M[[0, 0]]),
    "reduce_max": (lambda m: lax.reduce_max(m, axes=(1,)), M.max(1)),
    "argmin": (lambda m: lax.argmin(m, 1, np.int32), M.argmin(1)),
    "sort": (lambda m: lax.sort(m), np.sort(M)),
    "sort by key": (lambda m: lax.sort((ORDER, m[0]))[1], M[0, ORDER.argsort()]),
    "sort_key_val": (lambda m: lax.sort_key_val(ORDER, m[0])[1], M[0, ORDER.argsort()]),
    "dot_general": (lambda m: lax.dot_general(m, m, (((1,), (1,)), ((), ())), lax.Precision.HIGHEST), M @ M.T),
}


@pytest.mark.parametrize("stage", [lambda f: f, lisse.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", CASES)
def test_arguments(name, stage):
    f, want = CASES[name]
    got = stage(f)(M)
    assert got.shape == np.shape(want)
    assert_allclose(got, want, rtol=1e-6)


def test_preferred_element_type_widens_the_sum():
    x = np.full(3, 100, np.int8)
    total = lax.dot_general(x, x, (([0], [0]), ([], [])), preferred_element_type=np.int32)
    assert repr(total) == "Array(30000, dtype=int32)"


def test_stop_gradient_takes_a_tree():
    assert lisse.grad(lambda x: x * lax.stop_gradient({"x": x, "name": "kept"})["x"])(3.0) == 3


def test_approximate_top_k_is_exact():
    x = lisse.numpy.array([[3.0, 0], [1, 5], [2, 4]])
    assert [part.tolist() for part in lax.approx_max_k(x, 2, 0)] == [[[3, 5], [2, 4]], [[0, 1], [2, 2]]]
    assert [part.tolist() for part in lax.approx_min_k(x, 1)] == [[[0], [1], [2]], [[1], [0], [0]]]
    unsigned = np.array([3, 0, 255, 1], np.uint8)
    assert [part.tolist() for part in lax.approx_min_k(unsigned, 2)] == [[0, 1], [1, 3]]


def test_broadcast_shapes():
    assert lax.broadcast_shapes((3, 1), (4,)) == (3, 4)
