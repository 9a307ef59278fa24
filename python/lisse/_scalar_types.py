"""The names for dtypes that `lisse.numpy` offers."""

from typing import Any

import numpy as np
from numpy import (
    complexfloating,
    dtype,
    floating,
    generic,
    inexact,
    integer,
    number,
    signedinteger,
    unsignedinteger,
)

from lisse import _core
from lisse._core import Array
from lisse.dtypes import finfo, iinfo, issubdtype, promote_types, result_type
from lisse.typing import DType

__all__ = [
    "bfloat16",
    "bool",
    "bool_",
    "cdouble",
    "complex64",
    "complex128",
    "complex_",
    "complexfloating",
    "csingle",
    "double",
    "dtype",
    "finfo",
    "float16",
    "float32",
    "float64",
    "float_",
    "floating",
    "generic",
    "iinfo",
    "inexact",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "integer",
    "issubdtype",
    "number",
    "promote_types",
    "result_type",
    "signedinteger",
    "single",
    "uint",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unsignedinteger",
]


class ScalarType(type):
    """A name such as `float32`: a dtype wherever one is wanted, and a function that converts to it."""

    dtype: DType

    def __call__(cls, x: Any) -> Array:
        return _core.to_array(x, cls.dtype)

    def __eq__(cls, other: object) -> Any:
        return other is cls or other is cls.dtype.type or (isinstance(other, np.dtype) and other == cls.dtype)

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: object) -> Any:
        return isinstance(instance, cls.dtype.type)


def _scalar_type(name: str) -> ScalarType:
    text = f"The dtype {name}. Calling it converts a value to an array of that dtype."
    return ScalarType(name, (), {"dtype": np.dtype(name), "__module__": "lisse.numpy", "__doc__": text})


bool = bool_ = _scalar_type("bool")
uint8 = _scalar_type("uint8")
uint16 = _scalar_type("uint16")
uint32 = _scalar_type("uint32")
uint64 = uint = _scalar_type("uint64")
int8 = _scalar_type("int8")
int16 = _scalar_type("int16")
int32 = _scalar_type("int32")
int64 = int_ = _scalar_type("int64")
bfloat16 = _scalar_type("bfloat16")
float16 = _scalar_type("float16")
float32 = single = _scalar_type("float32")
float64 = double = float_ = _scalar_type("float64")
complex64 = csingle = _scalar_type("complex64")
complex128 = cdouble = complex_ = _scalar_type("complex128")
