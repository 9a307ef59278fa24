import gzip
import os

import numpy as np
import pytest
from idx_files import CODES, idx_bytes, idx_header

import lisse
from lisse.io import read_idx

SMALL = np.arange(6, dtype=np.uint8).reshape(2, 3)
PLAIN = idx_bytes(SMALL)
PACKED = gzip.compress(PLAIN)
either_way = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données d'été {0}.idx"


def refusal(path, contents=None, **options):
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(lisse.errors.FileError) as caught:
        read_idx(path, **options)
    message = str(caught.value)
    assert str(path) in message and "test_io.py:" in message
    return message


@either_way
@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("shape", [(), (0, 4), (2, 3, 5)])
def test_reads_every_dtype(path, pack, dtype, shape):
    expected = np.random.default_rng(0).integers(-30000, 30000, shape).astype(dtype)
    path.write_bytes(pack(idx_bytes(expected)))
    np.testing.assert_array_equal(np.asarray(read_idx(path)), expected, strict=True)


@either_way
@pytest.mark.parametrize("high", [1, 256], ids=["zeros", "noise"])
def test_reads_a_file_larger_than_its_buffers(path, pack, high):
    expected = np.random.default_rng(0).integers(0, high, 3_000_001, np.uint8)
    path.write_bytes(pack(idx_bytes(expected)))
    np.testing.assert_array_equal(np.asarray(read_idx(str(path))), expected)


def test_reads_gzip_streams_that_follow_one_another(path):
    path.write_bytes(gzip.compress(PLAIN[:5]) + gzip.compress(PLAIN[5:]) + gzip.compress(b""))
    np.testing.assert_array_equal(np.asarray(read_idx(os.fsencode(path))), SMALL)


def test_a_missing_file_or_a_folder(path):
    assert "No such file" in refusal(path)
    assert "Is a directory" in refusal(path.parent)


@pytest.mark.parametrize("whole", [PLAIN, PACKED], ids=["plain", "gzip"])
def test_a_file_cut_anywhere(path, whole):
    for length in range(len(whole)):
        assert "truncated" in refusal(path, whole[:length])


@either_way
def test_a_false_size_is_refused_without_allocating_it(path, pack):
    message = refusal(path, pack(idx_header("uint8", (4_000_000_000, 4)) + b"abc"))
    assert "u8[4000000000,4]" in message and "16000000000 bytes" in message and "only 3" in message


@pytest.mark.parametrize("shape", [(2**31, 9), (2**32 - 1,) * 5, (0, 2**31, 2**31, 2**31)])
def test_too_large(path, shape):
    assert f"limit of {16 << 30} bytes" in refusal(path, idx_header("uint8", shape))


def test_the_limits_are_exact(path):
    assert "limit of 5 bytes" in refusal(path, PLAIN, max_bytes=5)
    assert read_idx(path, max_bytes=6).shape == (2, 3)
    assert "65 axes" in refusal(path, idx_header("uint8", (1,) * 65) + b"x")
    path.write_bytes(idx_header("uint8", (1,) * 64) + b"x")
    assert read_idx(path).ndim == 64


def test_trailing_data(path):
    assert "after its array" in refusal(path, PLAIN + b"\n")
    assert "after its array" in refusal(path, gzip.compress(PLAIN + bytes(10_000_000)))
    assert f"ends at byte {len(PACKED)}" in refusal(path, PACKED + b"junk")


def test_a_changed_byte_in_a_gzip_file(path):
    stored = bytearray(gzip.compress(PLAIN, compresslevel=0))
    stored[stored.index(SMALL.tobytes()) + 3] ^= 1
    assert "damaged" in refusal(path, stored)


def test_another_format(path):
    assert "0x3c68746d" in refusal(path, b"<html>404</html>")
    assert "not an IDX file" in refusal(path, b"\0\0\x0a\x01" + bytes(8))
