"""Files pass both ways between Lisse and the libraries that own their formats."""

import equinox as eqx
import jax.numpy
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import lisse
import lisse.numpy as jnp

DTYPES = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64"]


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.asarray(actual).tobytes() == np.asarray(expected).tobytes()


def test_safetensors_both_ways(tmp_path):
    tensors = {f"é.{dtype}": np.arange(6).reshape(3, 2).astype(dtype) for dtype in DTYPES}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2), "float32")}
    safetensors.numpy.save_file(tensors, tmp_path / "theirs", {"format": "np"})
    loaded = lisse.load(tmp_path / "theirs")
    assert lisse.io.TensorFile(tmp_path / "theirs").metadata == {"format": "np"}
    lisse.save(tmp_path / "ours", {**loaded, "key": lisse.random.key(5), "wide": jnp.array(1 + 2j, "complex128")})
    again = safetensors.numpy.load_file(tmp_path / "ours")
    assert again.pop("key").tolist() == [0, 5] and again.pop("wide").tolist() == [1, 2]
    assert loaded.keys() == again.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert_same(loaded[name], tensor)
        assert_same(again[name], tensor)


def test_a_file_that_the_library_edited_opens_whole(tmp_path):
    lisse.save(tmp_path / "a", {"layers": [jnp.ones(2)]})
    with safetensors.safe_open(tmp_path / "a", "np") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file({"layers.0": np.ones(2), "new": np.ones(1)}, tmp_path / "b", metadata)
    assert lisse.load(tmp_path / "b").keys() == {"layers.0", "new"}


def test_equinox_leaves_both_ways(tmp_path):
    def tree(xp, n):
        return {"w": xp.full((2, 3), n, "float32"), "h": xp.full(2, n, "bfloat16"), "n": [n, n / 2, np.full(2, n), "s"]}

    eqx.tree_serialise_leaves(tmp_path / "theirs", tree(jax.numpy, 3))
    lisse.tree_serialise_leaves(tmp_path / "ours", tree(jnp, 3))
    assert (tmp_path / "ours.eqx").read_bytes() == (tmp_path / "theirs.eqx").read_bytes()
    assert lisse.tree_equal(
        lisse.tree_deserialise_leaves(tmp_path / "theirs", tree(jnp, 0)), tree(jnp, 3), typematch=True
    )


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
def test_pillow_reads_a_png(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    lisse.io.write_png(tmp_path / "a.png", pixels)
    with Image.open(tmp_path / "a.png") as image:
        assert_same(np.asarray(image), pixels)
