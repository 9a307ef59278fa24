"""lisse.Array as a Python object."""

import copy
import inspect
import operator
import pickle
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, lax

A, B = np.array([[6, -3, 2], [1, 8, 5]], np.int32), np.array([2, 1, 3], np.int32)
BINARY = "add sub mul truediv and_ or_ xor lshift rshift eq ne lt le gt ge".split()  # noqa: SIM905


@pytest.mark.parametrize("name", BINARY)
def test_operators_take_every_kind_of_operand_on_either_side(name):
    apply = getattr(operator, name)
    a, b = jnp.asarray(A), jnp.asarray(B)
    for left, right in [(a, b), (a, B), (A, b), (a, 2), (2, b), (a, np.int32(2)), (np.int32(2), b)]:
        got, want = apply(left, right), apply(np.asarray(left), np.asarray(right))
        assert isinstance(got, lisse.Array)
        assert got.dtype.kind == want.dtype.kind
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_unary_operators():
    for apply in (operator.neg, operator.pos, operator.invert):
        assert_array_equal(apply(jnp.asarray(A)), apply(A))


def test_bare_numbers_are_weak_and_numpy_scalars_are_not():
    half = jnp.asarray([1, 2], jnp.float16)
    assert (half * 2.0).dtype == np.float16
    assert (half * np.float64(2)).dtype == np.float32
    assert jnp.asarray(1.0).weak_type
    assert not jnp.float32(1).weak_type
    assert not jnp.asarray([1.0]).weak_type
    assert (jnp.float64(1) * 0.1).item() == 0.1


def test_other_operands_are_left_to_the_other_side():
    class Other:
        def __radd__(self, array):
            return "mine"

    x = jnp.asarray(B)
    assert x + Other() == "mine"
    assert (x == None) is False  # noqa: E711
    assert (x != "text") is True
    for refused in (lambda: x + "text", lambda: operator.add(x, [1, 2, 3]), lambda: x == [2, 1, 3]):
        with pytest.raises(TypeError):
            refused()


def test_attributes():
    x = jnp.asarray(A, jnp.bfloat16)
    assert (x.shape, x.ndim, x.size, x.itemsize, x.nbytes, len(x)) == ((2, 3), 2, 6, 2, 12, 2)
    assert x.dtype == ml_dtypes.bfloat16
    assert x.dtype == jnp.bfloat16
    assert [row.tolist() for row in x] == A.tolist()
    for needs_axis in (len, iter):
        with pytest.raises(TypeError, match=r"f32\[\]"):
            needs_axis(jnp.float32(1))


def test_conversion_to_python_numbers():
    assert (bool(jnp.float32(0.5)), int(jnp.float32(-2.75)), float(jnp.int32(3))) == (True, -2, 3.0)
    assert complex(jnp.complex64(1 + 2j)) == 1 + 2j
    assert "abc"[jnp.int32(1)] == "b"
    assert jnp.uint64(2**64 - 1).item() == 2**64 - 1
    assert jnp.asarray(A).item(1, 2) == 5
    assert f"{jnp.float32(0.25):.3f} {jnp.int32(7):03d} {jnp.asarray(B)}" == "0.250 007 [2 1 3]"
    with pytest.raises(ValueError, match=r"i32\[3\]"):
        bool(jnp.asarray(B))
    with pytest.raises(TypeError):
        operator.index(jnp.float32(1))
    with pytest.raises(TypeError, match="complex"):
        float(jnp.complex64(1j))


def test_text():
    assert repr(jnp.asarray([1.0, 2.5])) == "Array([1. , 2.5], dtype=float32)"
    assert repr(jnp.asarray(1)) == "Array(1, dtype=int32, weak_type=True)"
    assert repr(jnp.asarray(A)) == "Array([[ 6, -3,  2],\n       [ 1,  8,  5]], dtype=int32)"
    assert repr(jnp.asarray(np.zeros((0, 3)))) == "Array([], shape=(0, 3), dtype=float32)"
    assert str(jnp.asarray(A)) == str(A)
    assert repr(lisse.random.key(1)) == "Array((), dtype=key<fry>) overlaying:\n[0 1]"


def test_tracers_and_deleted_arrays_print():
    seen = []
    lisse.jit(lambda x: seen.extend([f"{x}", x]), fullgraph=True)(B)
    lisse.grad(lambda x: seen.append(repr(x)) or x)(np.float32(2))
    assert seen[0] == "Tracer(i32[3])"
    assert "i32[3]" in repr(seen[1])
    assert seen[2] == "Tracer(Array(2., dtype=float32))"
    x = jnp.asarray(B)
    x.delete()
    assert x.is_deleted()
    assert str(x) == "Array(i32[3], donated or deleted)"


def test_arrays_are_immutable_unhashable_and_weakly_referable():
    x = jnp.asarray(B)
    with pytest.raises(TypeError, match=r"\.at\[index\]\.set"):
        x[0] = 1
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    reference = weakref.ref(x)
    assert reference() is x
    del x
    assert reference() is None


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_same_type_and_outlives_the_original(clone):
    for x in (jnp.asarray(A), jnp.asarray(2.5), jnp.float64([0.1]), jnp.bfloat16([]), lisse.random.key(3)):
        text, other = repr(x), clone(x)
        x.delete()
        assert repr(other) == text


def test_pickles_of_the_first_version_load():
    array, structure = pickle.loads((Path(__file__).parent / "fixtures" / "version1.pickle").read_bytes())
    assert repr(array) == "Array([[1.5, -2]], dtype=bfloat16)"
    assert structure == lisse.tree.structure({"a": [0, None], "b": (0,)})


def test_a_damaged_or_newer_pickle_is_refused():
    restore, (version, dtype, _, weak, data) = jnp.asarray(B).__reduce__()
    with pytest.raises(errors.FileError, match="12 bytes"):
        restore(version, dtype, (4,), weak, data)
    with pytest.raises(errors.FileError, match="version 2"):
        restore(version + 1, dtype, (3,), weak, data)


def test_scalar_types_are_dtypes():
    assert np.dtype(jnp.float32) == np.float32
    assert np.zeros(1, jnp.bfloat16).dtype == ml_dtypes.bfloat16
    assert jnp.float32 == np.float32
    assert pickle.loads(pickle.dumps(jnp.int8)) is jnp.int8
    assert jnp.finfo(jnp.bfloat16).eps == 2**-7
    assert jnp.iinfo(jnp.int8).min == -128
    assert jnp.issubdtype(jnp.bfloat16, jnp.floating)
    assert not jnp.issubdtype(jnp.int32, jnp.inexact)
    key = lisse.random.key(0)
    assert jnp.issubdtype(key.dtype, lisse.dtypes.prng_key)
    assert not jnp.issubdtype(key.dtype, jnp.number)


def test_promotion():
    assert jnp.promote_types(jnp.uint8, jnp.int8) == np.int16
    assert jnp.promote_types(jnp.bfloat16, jnp.float16) == np.float32
    assert jnp.result_type(jnp.asarray(B), 1.0) == np.float32
    assert jnp.result_type(np.zeros(1, np.float16), float, 2) == np.float16


def test_bound_functions_behave_as_python_functions_do():
    assert list(inspect.signature(lax.cumsum).parameters) == ["operand", "axis", "reverse"]
    assert_array_equal(lax.cumsum(reverse=True, operand=B), [6, 4, 3])
    assert pickle.loads(pickle.dumps(lax.cumsum)) is lax.cumsum
    with pytest.raises(TypeError, match="unexpected keyword argument 'axes'"):
        lax.cumsum(B, axes=0)
    with pytest.raises(TypeError, match="missing 1 required"):
        lax.cumsum()
    with pytest.raises(TypeError, match=r"cumsum needs an integer for `axis`, but got float 0\.5"):
        lax.cumsum(B, 0.5)
