"""Writes the IDX format, for tests."""

import struct

CODES = {"uint8": 0x08, "int8": 0x09, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D, "float64": 0x0E}


def idx_header(dtype, shape):
    return struct.pack(f">HBB{len(shape)}I", 0, CODES[dtype], len(shape), *shape)


def idx_bytes(array):
    return idx_header(array.dtype.name, array.shape) + array.astype(array.dtype.newbyteorder(">")).tobytes()
