"""Writes ONNX files, sound or not, without the onnx package. The numbers of fields are those of onnx.proto."""

import struct

import numpy as np

TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "string": 8, "bool": 9, "float64": 11, "int4": 22}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    """An integer, a float, text or a message; several make a repeated field."""

    def one(value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 5) + struct.pack("<f", value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(map(one, values))


def header(name, dtype, shape):
    return field(1, *shape) + field(2, TYPES[dtype]) + field(8, name)


def tensor(name, array):
    array = np.asarray(array)
    return header(name, array.dtype.name, array.shape) + field(9, array.tobytes())


def external_tensor(name, shape, **entries):
    pairs = [field(1, key) + field(2, str(value)) for key, value in entries.items()]
    return header(name, "float32", shape) + field(13, *pairs) + field(14, 1)


def port(text):
    """From "name", or "name: dtype size size ..." in which a size may be a name."""
    name, _, rest = text.partition(":")
    if not rest:
        return field(1, name)
    dtype, *sizes = rest.split()
    shape = field(1, *(field(1, int(size)) if size.isdigit() else field(2, size) for size in sizes))
    return field(1, name) + field(2, field(1, field(1, TYPES[dtype]) + field(2, shape)))


def attribute(name, value):
    """Bytes are a graph, and "@name" refers to an attribute of a function."""
    if isinstance(value, np.ndarray | np.generic):
        return field(1, name) + field(5, tensor("", value))
    if isinstance(value, list):
        return field(1, name) + field(8, *value) + field(20, 7)
    if isinstance(value, str) and value.startswith("@"):
        return field(1, name) + field(21, value[1:])
    return field(1, name) + field({float: 2, int: 3, str: 4, bytes: 6}[type(value)], value)


def node(text, **attributes):
    """From "outputs = domain.Operator inputs", in which `_` is a name left out."""
    outputs, _, rest = text.partition("=")
    operator, *inputs = rest.split()
    domain, _, operator = operator.rpartition(".")
    names = field(1, *("" if name == "_" else name for name in inputs)) + field(2, *outputs.split())
    return names + field(4, operator) + field(7, domain) + field(5, *(attribute(*item) for item in attributes.items()))


def nodes_of(nodes):
    return [node(each) if isinstance(each, str) else each for each in nodes]


def graph(inputs, nodes, outputs, **initializers):
    tensors = [value if isinstance(value, bytes) else tensor(name, value) for name, value in initializers.items()]
    return (
        field(1, *nodes_of(nodes))
        + field(2, "graph")
        + field(5, *tensors)
        + field(11, *map(port, inputs))
        + field(12, *map(port, outputs))
    )


def function(name, inputs, nodes, outputs, **defaults):
    """Of the domain "local"."""
    given = field(11, *(attribute(*item) for item in defaults.items()))
    return (
        field(1, name)
        + field(4, *inputs)
        + field(5, *outputs)
        + field(7, *nodes_of(nodes))
        + field(10, "local")
        + given
    )


def model(body, *functions, opset=18):
    return field(1, 9) + field(7, body) + field(8, field(2, opset)) + field(25, *functions)
