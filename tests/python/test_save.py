"""save and load, on sound files. test_damaged_files.py has the others."""

import collections
import fcntl
import io
import os
import re
import resource
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from tensor_files import read_safetensors, safetensors_bytes

import lisse
import lisse.numpy as jnp
from lisse import errors, random

FIXTURES = Path(__file__).parent / "fixtures"
DTYPES = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
Point = collections.namedtuple("Point", "x y")


class Layer(lisse.Module):
    weight: lisse.Array
    activation: object = jnp.tanh
    rate: float = 0.5


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.safetensors"


def plain(tree):
    """All that there is to each leaf, in a form that == compares."""

    def describe(x):
        if not lisse.is_array(x):
            return type(x), repr(x)
        data = random.key_data(x) if x.dtype == lisse.dtypes.key_dtype else x
        return type(x), str(x.dtype), x.shape, getattr(x, "weak_type", None), np.asarray(data).tobytes()

    return lisse.tree.structure(tree), [describe(x) for x in lisse.tree.leaves(tree)]


def everything():
    return {
        "arrays": [jnp.asarray(np.arange(6).reshape(2, 3), dtype) for dtype in DTYPES],
        "odd": (jnp.zeros((0, 3)), jnp.asarray(1.5), random.split(random.key(7), 3), random.key(1), None, (), {}),
        "numpy": [np.arange(3.0), np.int16(4), np.eye(2, 3).T],
        "values": [1, -(2**80), True, 0.1, float("inf"), 2 - 1j, "né\n", b"\x00\xff"],
        "keys": [{1: 1, 2: 2}, {(1, "a"): jnp.ones(1)}, {"a.b": jnp.ones(1), "a": {"b": jnp.zeros(1)}}],
        "__metadata__": jnp.ones(2),
    }


@pytest.mark.parametrize("tree", [everything, lambda: jnp.ones(3), lambda: None, lambda: 3, dict, list])
def test_a_tree_comes_back(path, tree):
    lisse.save(path, tree())
    assert plain(lisse.load(path)) == plain(lisse.load(path, tree())) == plain(tree())


def test_the_first_version_still_opens():
    assert plain(lisse.load(FIXTURES / "version1.safetensors")) == plain(everything())


def test_a_later_version_is_refused(path):
    path.write_bytes(safetensors_bytes({"__metadata__": {"lisse.version": "2"}}))
    with pytest.raises(errors.FileError, match="version '2' of Lisse's format"):
        lisse.load(path)


def test_tensors_are_named_by_their_paths_and_aligned(path):
    tree = {"layers": [Layer(jnp.arange(3, dtype="uint8"))], "p": Point(jnp.ones(1), np.full(2, 3.0))}
    lisse.save(path, tree, {"author": "é"})
    header, data = read_safetensors(path)
    assert header.pop("__metadata__")["author"] == "é"
    assert header == {
        "p.y": {"dtype": "F64", "shape": [2], "data_offsets": [0, 16]},
        "p.x": {"dtype": "F32", "shape": [1], "data_offsets": [16, 20]},
        "layers.0.weight": {"dtype": "U8", "shape": [3], "data_offsets": [20, 23]},
    }
    assert data == np.full(2, 3.0).tobytes() + np.float32(1).tobytes() + b"\0\1\2"
    file = lisse.io.TensorFile(path)
    assert (file.format, file.metadata, list(file)) == (
        "safetensors",
        {"author": "é"},
        ["p.y", "p.x", "layers.0.weight"],
    )
    assert file.type("p.y") == lisse.ShapeDtypeStruct((2,), "float64") and file["p.x"] == 1 and file.get("q") is None


def test_classes_and_functions_come_from_like(path):
    lisse.save(path, Layer(jnp.ones(2), rate=0.25))
    assert plain(lisse.load(path)) == plain({"weight": jnp.ones(2), "activation": None, "rate": 0.25})
    for weight in (jnp.zeros(2), lisse.ShapeDtypeStruct((2,), "float32")):
        assert lisse.load(path, Layer(weight)) == Layer(jnp.ones(2), rate=0.25)


def test_a_deep_tree(path):
    tree = jnp.ones(1)
    for _ in range(3000):
        tree = [tree]
    lisse.save(path, tree)
    assert lisse.tree.structure(lisse.load(path)) == lisse.tree.structure(tree)


@pytest.mark.parametrize(
    ("like", "complaint"),
    [
        ({"a": np.ones(3, "f4"), "b": np.ones(1, "f4")}, r"tensor 'a' .* is f32\[2\], but the tree has f32\[3\]"),
        ({"a": np.ones(2, "f4"), "b": np.ones(1, "i4")}, r"tensor 'b' .* is f32\[1\], but the tree has i32\[1\]"),
        ({"a": np.ones(2, "f4"), "c": np.ones(1, "f4")}, "the file lacks 'c'; the tree lacks 'b'"),
    ],
)
def test_a_mismatch_names_the_tensor(path, like, complaint):
    lisse.save(path, {"a": jnp.ones(2), "b": jnp.ones(1)})
    with pytest.raises(errors.FileError, match=complaint):
        lisse.load(path, like)


def test_a_loose_load_takes_what_both_have(path):
    lisse.save(path, {"a": jnp.ones(2), "b": jnp.ones(1)})
    loaded = lisse.load(path, {"a": jnp.zeros(2), "c": jnp.zeros(1)}, strict=False)
    assert plain(loaded) == plain({"a": jnp.ones(2), "c": jnp.zeros(1)})


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (lambda p: lisse.save(p, {"when": {1, 2}}), r"cannot save the set at \['when'\]"),
        (lambda p: lisse.save(p, {"s": np.array(["a"])}), "cannot save 's'"),
        (lambda p: lisse.save(p, 1, {"lisse.tree": ""}), "Lisse's own"),
        (lambda p: lisse.save(p, 1, {"epoch": 3}), "string"),
        (lambda p: lisse.save(p.with_suffix(".npz"), 1), "would be a safetensors file"),
        (lambda p: lisse.save(p / "x", 1), "No such file or directory"),
        (lambda p: lisse.save(p.parent, 1), "it is a folder"),
        (lambda p: lisse.vmap(lambda x: lisse.save(p, x))(jnp.ones(2)), "save needs the value"),
    ],
)
def test_what_cannot_be_saved_leaves_no_file(path, action, complaint):
    with pytest.raises(errors.Error, match=complaint):
        action(path)
    assert os.listdir(path.parent) == []


def test_a_failed_write_keeps_the_old_file(path):
    lisse.save(path, [jnp.ones(2)])
    large, limits = jnp.zeros(10_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(errors.FileError, match="File too large"):
            lisse.save(path, large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(path.parent) == [path.name] and plain(lisse.load(path)) == plain([jnp.ones(2)])


def test_saving_keeps_links_and_permissions(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    lisse.save(link, 1)
    path.chmod(0o600)
    lisse.save(link, 2)
    assert link.is_symlink() and lisse.load(path) == 2 and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_files(tmp_path, dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    forms = {"plain": x, "fortran": np.asfortranarray(x), "scalar": x[1, 1, 1], "empty": x[:, :0], "a/é": x.T}
    if dtype != "bfloat16":
        forms["swapped"] = x.astype(x.dtype.newbyteorder(">"))
    expected = {name: jnp.asarray(form.astype(dtype), dtype) for name, form in forms.items()}
    for write in (np.savez, np.savez_compressed):
        write(tmp_path / "all.npz", **forms)
        assert plain(lisse.load(tmp_path / "all.npz")) == plain(expected)
    for (name, form), version in zip(forms.items(), [(1, 0), (2, 0), (3, 0)] * 2, strict=False):
        with open(tmp_path / "one.npy", "wb") as file:
            np.lib.format.write_array(file, np.asarray(form), version)
        assert plain(lisse.load(tmp_path / "one.npy")) == plain(expected[name])


def test_an_npz_with_a_zip64_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 10)
    np.savez(tmp_path / "wide.npz", a=np.arange(3), b=np.ones(2))
    assert b"PK\6\6" in (tmp_path / "wide.npz").read_bytes()
    assert {k: v.tolist() for k, v in lisse.load(tmp_path / "wide.npz").items()} == {"a": [0, 1, 2], "b": [1, 1]}


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.fixture
def large(tmp_path):
    """A file that is mapped by default, and its array."""
    path, expected = tmp_path / "large.npy", np.arange(5 << 20, dtype="int32")
    np.save(path, expected)
    return path, expected


def test_a_large_file_is_mapped_where_there_are_leases(large):
    path, expected = large
    with open(path, "rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            pytest.skip("this file system has no leases")
    x = lisse.load(path)
    assert is_mapped(path) and x[-1] == expected[-1]


def test_numpy_leaves_are_copies_unless_mapping_is_asked_for(path):
    lisse.save(path, np.ones(2000))
    assert lisse.load(path).flags.writeable and not is_mapped(path)
    view = lisse.load(path, mmap=True)
    assert is_mapped(path) and not view.flags.writeable and view.sum() == 2000


def test_a_mapping_lasts_as_long_as_its_arrays_and_is_never_written(large):
    path, expected = large
    assert lisse.load(path, mmap=False)[-1] == expected[-1] and not is_mapped(path)
    x = lisse.load(path, mmap=True)
    assert is_mapped(path)
    y = lisse.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert not is_mapped(path) and np.array_equal(y, expected + 1) and np.array_equal(np.load(path), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: np.save(path, np.zeros(3)),
        lambda path: np.load(path, mmap_mode="r+").fill(0),
        lambda path: subprocess.run(
            [sys.executable, "-c", "import os, sys; os.truncate(sys.argv[1], 0)", path], check=True
        ),
        lambda path: path.unlink(),
    ],
    ids=["rewritten", "changed in place", "truncated by another process", "removed"],
)
def test_a_loaded_array_outlives_a_change_of_its_file(large, change):
    path, expected = large
    first, second = lisse.load(path), lisse.load(path)
    change(path)
    assert np.array_equal(first, expected) and np.array_equal(second, expected)


def test_a_file_that_is_open_for_writing_is_copied(large):
    path, expected = large
    with open(path, "r+b") as file:
        x = lisse.load(path)
        file.truncate(0)
    assert np.array_equal(x, expected)


def test_a_change_between_two_reads_is_an_error(path):
    lisse.save(path, {"a": jnp.ones(2)})
    file = lisse.io.TensorFile(path)
    os.utime(path, (0, 0))
    with pytest.raises(errors.FileError, match="was changed while it was being read"):
        file["a"]


def test_leaves_in_equinoxs_format(tmp_path):
    tree = [Layer(jnp.ones(2, "bfloat16"), rate=0.25), np.arange(3), random.key(3), True, "text"]
    like = [Layer(jnp.zeros(2, "bfloat16")), np.zeros(3, int), random.key(0), False, "text"]
    stream = io.BytesIO()
    stream.write(b"a line first\n")
    lisse.tree_serialise_leaves(stream, tree)
    stream.seek(0)
    stream.readline()
    lisse.tree_serialise_leaves(tmp_path / "model", tree)
    for source in (stream, tmp_path / "model", str(tmp_path / "model.eqx")):
        assert plain(lisse.tree_deserialise_leaves(source, like)) == plain(tree)
    for wrong, complaint in [
        (like[:2], "has more leaves"),
        ([*like, 1], "cannot read the leaf at [5]"),
        ([Layer(jnp.zeros(2))], "[0].weight is bfloat16[2] in"),
    ]:
        with pytest.raises(errors.FileError, match=re.escape(complaint)):
            lisse.tree_deserialise_leaves(tmp_path / "model", wrong)
    with pytest.raises(errors.FileError, match="cannot read the leaf"):
        lisse.tree_deserialise_leaves(io.BytesIO((tmp_path / "model.eqx").read_bytes().replace(b"}", b"(")), like)


def test_a_png_holds_its_pixels(tmp_path):
    lisse.io.write_png(tmp_path / "a.png", jnp.array([[-1, 0.5, 2], [0, 0.2, 1]]))
    data = (tmp_path / "a.png").read_bytes()
    assert data[:26] == b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\3\0\0\0\2\x08\0"
    assert list(zlib.decompress(data[41:-16])) == [0, 0, 128, 255, 0, 0, 51, 255]
    for bad in (jnp.ones(3), jnp.ones((2, 2, 2)), jnp.ones((0, 2)), jnp.ones((2, 2), int), jnp.full((2, 2), jnp.nan)):
        with pytest.raises(errors.Error, match="write_png"):
            lisse.io.write_png(tmp_path / "a.png", bad)


def test_misplaced_arguments_are_named(tmp_path):
    with pytest.raises(TypeError, match="save takes the path first"):
        lisse.save({"x": 1}, tmp_path / "file")
    with pytest.raises(TypeError, match=r"strings to strings, but it has \{'step': 3\}"):
        lisse.save(tmp_path / "file", {"x": 1}, {"step": 3})
