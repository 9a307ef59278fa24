"""Each fault of a safetensors, .npy or .npz file is an error that says where it lies."""

import io
import os
import pickle
import re
import struct
import zipfile

import numpy as np
import pytest
from tensor_files import safetensors_bytes

import lisse
from lisse import errors


def entry(start, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def written(write, *args, **kwargs):
    stream = io.BytesIO()
    write(stream, *args, **kwargs)
    return stream.getvalue()


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def archive(stream, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(stream, "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)


def outlined(text):
    return safetensors_bytes({"__metadata__": {"lisse.tree": text}})


def overlapping_npz():
    content = bytearray(written(np.savez, a=np.ones(2), b=np.ones(2)))
    struct.pack_into("<I", content, content.rfind(b"PK\1\2") + 42, 1)
    return bytes(content)


ONE = written(np.save, np.ones(2))
FAULTS = {
    "it is empty": b"",
    "never unpickles": pickle.dumps({"a": list(range(9))}),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "it starts with '<html>": b"<html><body>404",
    "'b' in '@' is truncated: it ends 1 bytes": safetensors_bytes({"a": entry(0, 8), "b": entry(8, 16)}, bytes(15)),
    "'b' in '@' overlaps 'a' by 4": safetensors_bytes({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12)),
    "'a' in '@' comes after a gap": safetensors_bytes({"a": entry(4, 12)}, bytes(12)),
    "other data after its last tensor, 'a'": safetensors_bytes({"a": entry(0, 8)}, bytes(9)),
    "'a' in '@' is f32[3], which takes 12 bytes": safetensors_bytes({"a": entry(0, 8, [3])}, bytes(8)),
    "'a' in '@' is too large": safetensors_bytes({"a": entry(0, 0, [2**40, 2**40, 0])}),
    "'a' in '@' is truncated": safetensors_bytes({"a": entry(0, 2**52, [2**50])}),
    "'a' in '@' has 65 axes": safetensors_bytes({"a": entry(0, 4, [1] * 65)}, bytes(4)),
    "'a' in '@' has '-1' in its shape": safetensors_bytes({"a": entry(0, 0, [-1])}),
    "'a' in '@' has data_offsets that aren't": safetensors_bytes({"a": entry(8, 0)}, bytes(8)),
    "'a' in '@' has the dtype 'F8_E4M3'": safetensors_bytes({"a": entry(0, 2, dtype="F8_E4M3")}, bytes(2)),
    "'\\x1b' in '@' has no dtype": safetensors_bytes({"\x1b": 1}),
    "'a' appears twice": safetensors_bytes(b'{"a":{},"a":{}}'),
    "nested over 8": safetensors_bytes(b'{"a":' + b"[" * 100_000),
    "isn't JSON": safetensors_bytes(b'{"\xff":1}'),
    "metadata 'n' isn't text": safetensors_bytes({"__metadata__": {"n": 1}}),
    "the limit is 100000000": struct.pack("<Q", 2**62) + b"{}",
    "damaged metadata 'lisse.tree': IndexError": outlined('[["list",1000000000000]]'),
    "damaged metadata 'lisse.tree': RecursionError": outlined("[" * 100_000),
    "damaged metadata 'lisse.tree': KeyError": outlined('[["value","a","eval","1"]]'),
    "'array' in '@' is truncated": ONE[:-1],
    "has other data after it": ONE + ONE,
    "'a' in '@' holds pickled Python objects": written(np.savez, a=np.array([{}])),
    "structured array": written(np.save, np.zeros(2, "i4,f4")),
    "the dtype '<U1'": written(np.save, np.array(["a"])),
    "has a damaged header": npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"),
    "'array' in '@' is too large": npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**63},)}}"),
    "'a' in '@' is damaged: its checksum": written(np.savez, a=np.ones(2)).replace(b"\xf0?", b"\xf1?"),
    "'b.npy' in '@' overlaps 'a.npy'": overlapping_npz(),
    "'a' in '@' appears twice": written(archive, {"a": ONE, "a.npy": ONE}),
    "'a' in '@' is compressed by ZIP's method 12": written(archive, {"a": ONE}, zipfile.ZIP_BZIP2),
    "'notes.txt' in '@' isn't in NumPy's format": written(archive, {"notes.txt": "some words of mine"}),
    "a pickle of PyTorch's": written(archive, {"model/data.pkl": b"\x80\x02"}),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_fault_is_named(tmp_path, complaint):
    path = tmp_path / "file"
    path.write_bytes(FAULTS[complaint])
    with pytest.raises(errors.FileError, match=re.escape(complaint.replace("@", str(path)))):
        lisse.load(path)


@pytest.mark.parametrize(
    "content",
    [safetensors_bytes({"a": entry(0, 8)}, bytes(8)), ONE, written(np.savez_compressed, a=np.ones(2))],
    ids=["safetensors", "npy", "npz"],
)
def test_every_truncation_is_refused(tmp_path, content):
    path = tmp_path / "file"
    path.write_bytes(content)
    lisse.load(path)
    for size in reversed(range(len(content))):
        os.truncate(path, size)
        with pytest.raises(errors.FileError):
            lisse.load(path)


def test_decompression_has_a_limit(tmp_path):
    np.savez_compressed(tmp_path / "zeros.npz", a=np.zeros(1000), b=np.zeros(1000))
    with pytest.raises(errors.FileError, match=r"tensor 'b' .* is too large"):
        lisse.load(tmp_path / "zeros.npz", max_bytes=10_000)


def test_only_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, complaint in [("pipe", "a pipe"), ("", "a folder"), ("absent", "No such file")]:
        with pytest.raises(errors.FileError, match=complaint):
            lisse.load(tmp_path / name)
