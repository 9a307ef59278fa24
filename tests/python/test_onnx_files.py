"""Reading ONNX files: where their weights lie, and what is refused."""

import os

import numpy as np
import pytest
from onnx_files import external_tensor, field, function, graph, header, model, node, tensor, varint

import lisse
from lisse.errors import FileError

WEIGHTS = np.arange(6, dtype=np.float32)


def giving(weights):
    return model(graph([], [], ["w"], w=weights))


def value_of(contents):
    function, params = lisse.onnx.parse(contents)
    return np.asarray(function(params))


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (header("w", "float32", [2]) + field(4, 1.5, -2.0), np.float32([1.5, -2])),
        (header("w", "float32", [2]) + field(4, np.float32([1.5, -2]).tobytes()), np.float32([1.5, -2])),
        (header("w", "int8", [2]) + field(5, varint(-3) + varint(4)), np.int8([-3, 4])),
        (header("w", "int64", [1]) + field(7, -(2**40)), np.int64([-(2**40)])),
        (header("w", "bool", [2]) + field(9, b"\0\7"), np.array([False, True])),
        (header("w", "float32", [0, 3]), np.zeros((0, 3), np.float32)),
    ],
)
def test_elements_may_lie_in_any_field(weights, expected):
    found = value_of(giving(weights))
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found.tobytes() == expected.tobytes()


def test_weights_of_four_bits_are_dequantized():
    packed = header("w", "int4", [3]) + field(9, b"\x8f\x07")
    found = value_of(model(graph([], ["y = DequantizeLinear w s"], ["y"], w=packed, s=np.float32(0.5)), opset=21))
    np.testing.assert_array_equal(found, [-0.5, -4, 3.5])
    with pytest.raises(ValueError, match="Add of INT4"):
        lisse.onnx.parse(model(graph([], ["y = Add w w"], ["y"], w=packed)))


def sparse(indices, *shape):
    return model(
        graph([], [], ["w"])
        + field(15, field(1, tensor("w", np.float32([5, 6]))) + field(2, tensor("", indices)) + field(3, *shape))
    )


@pytest.mark.parametrize("indices", [[1, 3], [[0, 1], [1, 0]]])
def test_sparse_weights(indices):
    np.testing.assert_array_equal(value_of(sparse(indices, 2, 3)), [[0, 5, 0], [6, 0, 0]])


def test_all_that_is_unsupported_is_listed_at_once():
    branch = graph([], ["z = RegexFullMatch x"], ["z"])
    nodes = [
        "a = StringSplit x",
        "b = StringSplit x",
        "c = com.example.Warp x",
        node("d = If x", then_branch=branch, else_branch=branch),
        "e = local.Wrapper x",
        node("f = Cast x", to=17),
    ]
    wrapper = function("Wrapper", ["x"], ["y = ImageDecoder x"], ["y"])
    with pytest.raises(ValueError, match="doesn't support") as caught:
        lisse.onnx.parse(model(graph(["x: string 2"], nodes, ["a"]), wrapper))
    for name in [
        "StringSplit (2 times)",
        "com.example.Warp",
        "RegexFullMatch",
        "ImageDecoder",
        "FLOAT8E4M3FN",
        "STRING",
    ]:
        assert name in str(caught.value)


@pytest.mark.parametrize(("opset", "words"), [(6, "Add of opset 6"), (99, "opset 99")])
def test_opsets_of_unknown_meaning_are_refused(opset, words):
    with pytest.raises(ValueError, match=words):
        lisse.onnx.parse(model(graph(["x: float32"], ["y = Add x x"], ["y"]), opset=opset))


def nested(depth):
    body = graph([], [], ["x"])
    for _ in range(depth):
        body = graph([], [node("y = If c", then_branch=body, else_branch=graph([], [], ["x"]))], ["y"])
    return model(body + graph(["c: bool", "x: float32"], [], []))


def calling(*bodies):
    functions = [function(f"f{i}", ["x"], nodes, ["y"]) for i, nodes in enumerate(bodies)]
    return model(graph(["x: float32"], ["y = local.f0 x"], ["y"]), *functions)


DAMAGED = {
    "it is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "has only 3 left": varint(7 << 3 | 2) + varint(2**62) + b"abc",
    "impossible size": giving(header("w", "float32", [2**40, 2**40])),
    r"shape \[-1\]": giving(header("w", "float32", [-1])),
    "needs 4000000000000 bytes and has 4": giving(header("w", "float32", [10**12]) + field(4, 1.0)),
    "more than 64 axes": giving(header("w", "float32", [1] * 65)),
    "once dense": sparse([1, 3], 2**20, 2**20),
    "index out of range": sparse([1, 6], 2, 3),
    "nest over 32 deep": nested(500),
    "would take over 256 MiB": model(field(1, b"") * 2_000_000),
    "used before": model(graph([], ["a = Relu b", "b = Relu a"], ["b"])),
    "call themselves": calling(["y = local.f1 x"], ["y = local.f0 x"]),
    "expand to over": calling(*[[f"a = local.f{i + 1} x", f"y = local.f{i + 1} a"] for i in range(60)], ["y = Relu x"]),
    "load the model from its file": giving(external_tensor("w", [6], location="w.bin")),
}


@pytest.mark.parametrize("words", DAMAGED)
def test_damage_and_absurdity_are_refused(words):
    with pytest.raises(FileError, match=words):
        lisse.onnx.parse(DAMAGED[words])


def test_nesting_within_the_limit_runs():
    function, params = lisse.onnx.parse(nested(32))
    assert function(params, True, 3.0) == 3


def test_a_file_cut_anywhere_is_refused():
    whole = field(8, field(2, 18)) + field(7, graph(["x: float32 6"], ["y = Add x w"], ["y"], w=WEIGHTS))
    for size in range(len(whole)):
        with pytest.raises(FileError):
            lisse.onnx.parse(whole[:size])


@pytest.fixture
def folder(tmp_path):
    """A model's folder, with weights inside it and outside."""
    folder = tmp_path / "mon modèle"
    (folder / "data").mkdir(parents=True)
    for path in (folder / "data/w.bin", tmp_path / "outside.bin", tmp_path / "mon modèle 2"):
        path.write_bytes(bytes(3) + WEIGHTS.tobytes())
    (folder / "inner link").symlink_to("data/w.bin")
    (folder / "outer link").symlink_to("../outside.bin")
    (folder / "parent").symlink_to("..")
    (folder / "namesake").symlink_to("../mon modèle 2")
    os.mkfifo(folder / "pipe")
    return folder


def load_external(folder, **entries):
    (folder / "model.onnx").write_bytes(giving(external_tensor("w", [6], **{"offset": 3} | entries)))
    return lisse.onnx.load(folder / "model.onnx")[1]["w"]


@pytest.mark.parametrize("location", ["data/w.bin", "./data/../data/w.bin", "inner link"])
def test_external_data_in_the_folder(folder, location, monkeypatch):
    np.testing.assert_array_equal(load_external(folder, location=location, length=24), WEIGHTS)
    monkeypatch.chdir(folder)
    np.testing.assert_array_equal(lisse.onnx.load("model.onnx")[1]["w"], WEIGHTS)


@pytest.mark.parametrize(
    "location", ["../outside.bin", "data/../../outside.bin", "outer link", "parent/outside.bin", "namesake", "", None]
)
def test_external_data_elsewhere_is_refused(folder, location):
    with pytest.raises(FileError, match="not in the model's folder"):
        load_external(folder, location=folder.parent / "outside.bin" if location is None else location)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "missing"}, "No such file"),
        ({"location": "pipe"}, "a pipe"),
        ({"location": "data"}, "a folder"),
        ({"location": "data/w.bin", "offset": 4}, "which has 27"),
        ({"location": "data/w.bin", "offset": 2**63 - 1}, "which has 27"),
        ({"location": "data/w.bin", "offset": -1}, "the offset"),
        ({"location": "data/w.bin", "length": 20}, "a length of 20"),
    ],
)
def test_unsound_external_data_is_refused(folder, entries, words):
    with pytest.raises(FileError, match=words):
        load_external(folder, **entries)


def test_a_small_file_cannot_fill_the_memory(folder):
    copies = {f"w{i}": external_tensor(f"w{i}", [6], location="data/w.bin") for i in range(9)}
    (folder / "model.onnx").write_bytes(model(graph([], [], ["w0"], **copies)))
    with pytest.raises(FileError, match="times the size"):
        lisse.onnx.load(folder / "model.onnx")


def test_the_cache_of_a_hub_links_both_files_into_another_folder(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    for name, contents in {
        "model": giving(external_tensor("w", [6], location="data")),
        "data": WEIGHTS.tobytes(),
    }.items():
        (tmp_path / "blobs" / f"{name}-digest").write_bytes(contents)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}-digest")
    np.testing.assert_array_equal(lisse.onnx.load(tmp_path / "snapshot/model")[1]["w"], WEIGHTS)
