"""Dtypes and how they combine. An array's dtype is NumPy's, `ml_dtypes.bfloat16`, or the dtype of random keys."""

from typing import Any

import ml_dtypes
import numpy as np

from lisse import _core, _tracebacks
from lisse.typing import DType, DTypeLike

__all__ = [
    "bfloat16",
    "canonicalize_dtype",
    "extended",
    "finfo",
    "float0",
    "iinfo",
    "issubdtype",
    "key_dtype",
    "prng_key",
    "promote_types",
    "result_type",
]

bfloat16 = ml_dtypes.bfloat16
finfo = ml_dtypes.finfo
iinfo = ml_dtypes.iinfo
# JAX's dtype for the tangents of integers. A tangent of this dtype is taken as zeros.
float0: DType = np.dtype([("float0", np.void, 0)])


class extended(np.generic):
    """For `issubdtype`: the dtypes that NumPy lacks."""


class prng_key(extended):
    """For `issubdtype`: the dtypes of random keys."""


class KeyDType:
    """The dtype of typed random keys."""

    name = "key<fry>"
    itemsize = 8
    type = prng_key

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return "key_dtype"


key_dtype = KeyDType()


def _scalar_class(dtype: Any) -> type:
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        return dtype
    return prng_key if dtype is key_dtype else np.dtype(dtype).type


def issubdtype(a: Any, b: Any) -> bool:
    """Whether dtype `a` is `b` or of its kind. Unlike NumPy, this counts bfloat16 as floating and knows keys."""
    narrow, wide = _scalar_class(a), _scalar_class(b)
    return issubclass(narrow, wide) or (narrow is bfloat16 and issubclass(np.floating, wide))


def canonicalize_dtype(dtype: DTypeLike, allow_extended_dtype: bool = False) -> DType:
    """What data of this dtype becomes when no dtype is asked for: 64 bits narrow unless `jax_enable_x64` is set."""
    return _core.canonical_dtype(dtype)


def result_type(*args: Any, return_weak_type_flag: bool = False) -> Any:
    """The dtype that arithmetic on these arrays, numbers and dtypes gives; with its weakness, if that is asked for."""
    dtype, weak = _core.result_type(*args)
    return (dtype, weak) if return_weak_type_flag else dtype


def promote_types(a: DTypeLike, b: DTypeLike) -> DType:
    """The dtype that arithmetic on these two dtypes gives."""
    return _core.result_type(a, b)[0]


_tracebacks.wrap_public_functions(__name__)
