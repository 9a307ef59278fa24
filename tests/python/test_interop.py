"""Data on its way between Lisse and Python, NumPy or DLPack."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors

BASE = np.arange(24, dtype=np.float32).reshape(4, 6)
NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 bfloat16 float16 float32 float64 complex64 complex128"
LAYOUTS = {
    "plain": BASE,
    "stepped": BASE[::2, ::-3],
    "column-major": np.asfortranarray(BASE),
    "broadcast": np.broadcast_to(BASE[1], (3, 6)),
    "unaligned": np.frombuffer(b"-" + BASE.tobytes(), np.float32, offset=1),
    "big-endian": BASE.astype(">f4"),
    "empty": BASE[:0],
    "0-d": BASE[1, 1, ...],
}


@pytest.fixture
def x64():
    lisse.config.update("jax_enable_x64", True)
    yield
    lisse.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("name", NAMES.split())
def test_every_dtype_goes_in_and_out(name):
    data = BASE.astype(name)
    assert_array_equal(np.asarray(jnp.asarray(data, name)), data, strict=True)
    assert_array_equal(np.asarray(jnp.asarray(BASE.tolist(), name)), data, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(layout):
    data = LAYOUTS[layout]
    assert_array_equal(np.asarray(jnp.asarray(data)), data.astype(np.float32), strict=True)


def test_input_is_copied():
    data = BASE.copy()
    made = [jnp.asarray(data), lisse.device_put(data), lisse.jit(lambda x: x)(data), jnp.from_dlpack(data)]
    data[:] = -1
    for x in made:
        assert_array_equal(x, BASE)


def test_any_nonzero_byte_is_true():
    flags = jnp.asarray(np.array([0, 2, 255], np.uint8).view(bool))
    assert (flags == True).tolist() == [False, True, True]  # noqa: E712


def test_wide_data_narrows_unless_asked_for():
    assert jnp.asarray(np.zeros(1)).dtype == np.float32
    assert jnp.asarray(np.int64(1)).dtype == np.int32
    assert jnp.asarray([1], float).dtype == np.float32
    assert jnp.asarray(np.array([2**40]), jnp.int64).item() == 2**40


def test_x64_widens_the_defaults(x64):
    assert lisse.config.jax_enable_x64
    assert jnp.asarray(np.zeros(1)).dtype == np.float64
    assert lisse.jit(lambda x: x + 1)(2**40).item() == 2**40 + 1


def test_an_unknown_setting_or_value_is_refused():
    with pytest.raises(AttributeError, match="jax_enable_x46"):
        lisse.config.update("jax_enable_x46", True)
    with pytest.raises(ValueError, match="'clip'"):
        lisse.config.update("index_mode", "clip")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**31, None),
        ([1, 300], "uint8"),
        ([-1], "uint32"),
        (2**70, "int64"),
        (np.array([0, 2**40]), None),
        (np.int16(-1), "uint8"),
    ],
)
def test_an_integer_that_does_not_fit_is_refused(value, dtype):
    with pytest.raises(OverflowError, match="doesn't fit"):
        jnp.asarray(value, dtype)


def test_nested_sequences():
    assert (
        repr(jnp.asarray([[1, 2.5], (True, np.float16(4))])) == "Array([[1. , 2.5],\n       [1. , 4. ]], dtype=float16)"
    )
    assert_array_equal(jnp.asarray([BASE[0], jnp.asarray(BASE[1]), BASE[2].tolist(), range(18, 24)]), BASE)
    assert jnp.asarray([[], []]).shape == (2, 0)
    assert jnp.asarray([10**30], jnp.float64).item() == 1e30
    assert_array_equal(lisse.jit(lambda x: jnp.asarray([[x, 1], [0, 2 * x]]))(3.0), [[3, 1], [0, 6]])
    stored = jnp.int32(2)
    assert_array_equal(lisse.jit(lambda: jnp.asarray([stored, 0.5]))(), [2, 0.5])


def test_what_is_not_an_array_is_refused():
    endless = []
    endless.append(endless)
    for ragged in ([[1, 2], [3]], [1, [2]], [[1], 2], [BASE, BASE[1:]], endless):
        with pytest.raises(errors.ShapeError):
            jnp.asarray(ragged)
    for wrong in ("12", None, [1, None], {"a": 1}, np.array(["a"]), np.ma.array([1, 2], mask=[0, 1])):
        with pytest.raises(TypeError):
            jnp.asarray(wrong)
    with pytest.raises(TypeError, match="complex"):
        jnp.asarray([1j], jnp.float32)


def test_numpy_gets_a_read_only_view_that_donation_leaves_alone():
    x = jnp.asarray(BASE)
    view = np.asarray(x)
    assert np.shares_memory(view, np.asarray(x))
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    assert np.array(x).flags.writeable
    assert np.asarray(x, np.int8).dtype == np.int8
    assert_array_equal(lisse.jit(lambda x: x + 1, donate_argnums=0)(x), BASE + 1)
    del x
    assert_array_equal(view, BASE)


def test_dlpack():
    x = jnp.asarray(BASE)
    view, private = np.from_dlpack(x), np.from_dlpack(x, copy=True)
    assert np.shares_memory(view, np.asarray(x))
    assert not view.flags.writeable
    private[:] = 0
    x.delete()
    assert_array_equal(view, BASE)
    for layout in ("stepped", "column-major", "empty", "0-d"):
        assert_array_equal(lisse.dlpack.from_dlpack(LAYOUTS[layout]), LAYOUTS[layout])
    assert jnp.from_dlpack(jnp.bfloat16([1.5]).__dlpack__()).dtype == ml_dtypes.bfloat16
    with pytest.raises(TypeError, match="DLPack"):
        jnp.from_dlpack([1, 2])


def test_device_put_and_get_take_trees():
    placed = lisse.block_until_ready(lisse.device_put({"w": BASE, "rate": 0.5, "name": "dense"}))
    assert isinstance(placed["w"], lisse.Array)
    assert placed["rate"].weak_type
    fetched = lisse.device_get(placed)
    assert type(fetched["w"]) is np.ndarray
    assert fetched["name"] == "dense"
    assert_array_equal(fetched["w"], BASE)


def test_the_device_of_an_array_is_accepted_back():
    x = jnp.arange(3)
    assert x.device == jnp.__array_namespace_info__().default_device()
    assert (x.to_device(x.device) + jnp.ones(3, int, device=x.device)).tolist() == [1, 2, 3]
