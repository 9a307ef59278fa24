"""The file of an exported function: the fixture of each version, damage, and limits."""

import struct
import time
from pathlib import Path

import export_programs
import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import errors, export, lax

FIXTURE = Path(__file__).parent / "fixtures" / "function1.lisse"


def test_version_1_computes_what_it_did():
    x = export_programs.sample(5)
    got, wanted = export.load(FIXTURE).call(x), lisse.jit(export_programs.everything)(x)
    assert got.keys() == wanted.keys()
    for name in wanted:
        for a, b in zip(got[name], wanted[name], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, err_msg=name, strict=True)


def test_every_damaged_byte_and_every_cut_is_noticed():
    data = export.export(lambda x: x * np.float32([1, 2]))(np.zeros(2, np.float32)).serialize()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(errors.FileError, match="cannot read these bytes as an exported function"):
                export.deserialize(damaged)
    with pytest.raises(errors.FileError, match="bytes should follow its header"):
        export.deserialize(data + b"\0")


def test_a_later_version_is_named():
    data = FIXTURE.read_bytes()
    with pytest.raises(errors.FileError, match=r"(?s)its version is 2, and this Lisse reads version 1.*upgrade"):
        export.deserialize(bytearray(data[:8] + struct.pack("<Q", 2) + data[16:]))


def test_other_files_are_refused_without_reading_them(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(1 << 40)
    start = time.process_time()
    for name, message in (("large", "doesn't begin like one"), ("missing", "missing"), (".", "a folder")):
        with pytest.raises(errors.FileError, match=message):
            export.load(tmp_path / name)
    assert time.process_time() - start < 1
    with pytest.raises(TypeError, match="bytes"):
        export.deserialize("model.lisse")


def test_a_weight_is_stored_once():
    weight = lnp.ones((100, 100))
    twice = export.export(lambda x: lax.cond(x[0] > 0, lambda: weight @ x, lambda: x @ weight))(lnp.ones(100))
    assert weight.nbytes < len(twice.serialize()) < weight.nbytes + 1000


def test_what_could_not_be_read_is_not_written(tmp_path):
    def nested(depth, x):
        return x if depth == 0 else lax.cond(x > 0, lambda x: nested(depth - 1, x), lambda x: x, x)

    assert export.deserialize(export.export(lambda x: nested(64, x))(1.0).serialize()).in_names == ("x",)
    with pytest.raises(errors.ValueError, match="nested only 64 deep"):
        export.export(lambda x: nested(65, x))(1.0).save(tmp_path / "deep")
    with pytest.raises(errors.ValueError, match="only 4096 branches"):
        export.export(lambda i: lax.switch(i, [lambda: 1.0] * 4097))(0).save(tmp_path / "wide")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(errors.ShapeError, match="too large: the limit is 1099511627776 elements"):
        export.export(lnp.sin)(lisse.ShapeDtypeStruct((1 << 21, 1 << 20), "float32"))


def test_other_formats_name_what_they_lack(tmp_path):
    exported = export.export(export_programs.eigenvalues)(export_programs.SPEC)
    with pytest.raises(errors.ValueError, match="eig cannot be written as ONNX"):
        exported.save_onnx(tmp_path / "model.onnx")
    with pytest.raises(errors.ValueError, match="eig cannot be written as StableHLO"):
        exported.mlir_module(sizes={"n": 4})
    with pytest.raises(errors.ValueError, match="the size n of eigenvalues needs a value"):
        exported.mlir_module()
    with pytest.raises(errors.ShapeError, match="exported for n >= 4"):
        exported.mlir_module(sizes={"n": 3})
