"""What the array API standard asks for beyond NumPy's own functions, and questions about an array's type."""

import math
from typing import Any, NamedTuple

import numpy as np

from lisse import _core, dtypes, errors
from lisse._core import Array
from lisse._core import numpy as core
from lisse._sharding.mesh import Device, local_devices
from lisse.typing import ArrayLike, Axis, DType

__all__ = [
    "__array_api_version__",
    "__array_namespace_info__",
    "can_cast",
    "iscomplexobj",
    "isdtype",
    "isrealobj",
    "isscalar",
    "ndim",
    "size",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

__array_api_version__ = "2024.12"

_KINDS: dict[str, type] = {
    "bool": np.bool_,
    "signed integer": np.signedinteger,
    "unsigned integer": np.unsignedinteger,
    "integral": np.integer,
    "real floating": np.floating,
    "complex floating": np.complexfloating,
    "numeric": np.number,
}
_STANDARD_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is `kind`: a dtype, a name such as "real floating", or a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return bool(_core.to_dtype(dtype) == _core.to_dtype(kind))
    if kind not in _KINDS:
        raise errors.ValueError(f"isdtype's kind must be one of {', '.join(map(repr, _KINDS))}, but got {kind!r}")
    return dtypes.issubdtype(dtype, _KINDS[kind])


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether NumPy's rule `casting` lets an array or a dtype become the dtype `to`."""
    return bool(np.can_cast(dtypes.result_type(from_), _core.to_dtype(to), casting))


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(core.shape(a))


def size(a: Any, axis: Axis = None) -> int:
    """The number of elements, in all or along some axes."""
    shape = core.shape(a)
    return math.prod(shape if axis is None else (shape[each] for each in np.atleast_1d(axis)))


def isscalar(element: Any) -> bool:
    """Whether this is a number or an array with no axes."""
    return ndim(element) == 0 if _core.is_array_like(element) else np.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return x is not None and isdtype(
        dtypes.result_type(x if _core.is_array_like(x) else core.asarray(x)), "complex floating"
    )


def isrealobj(x: Any) -> bool:
    """Whether the dtype isn't complex."""
    return not iscomplexobj(x)


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_values(x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None) -> Array:
    """The distinct elements. Unlike `unique`, this and the functions below count each NaN as distinct."""
    values: Array = core.unique(x, equal_nan=False, size=size, fill_value=fill_value)
    return values


def unique_all(x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None) -> UniqueAllResult:
    """The distinct elements, where each first occurs, which of them each element is, and how often each occurs."""
    return UniqueAllResult(*core.unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value))


def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    found = unique_all(x, size=size, fill_value=fill_value)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is."""
    found = unique_all(x, size=size, fill_value=fill_value)
    return UniqueInverseResult(found.values, found.inverse_indices)


class __array_namespace_info__:
    """What this namespace offers."""

    def capabilities(self) -> dict[str, Any]:
        # Shapes that depend on data work only where the data is known, which isn't so under every transform.
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 64}

    def default_device(self) -> Device:
        return local_devices()[0]

    def devices(self) -> list[Device]:
        return local_devices()

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        kinds = {"real floating": float, "complex floating": complex, "integral": int, "indexing": int}
        return {name: _core.to_dtype(kind) for name, kind in kinds.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        return {name: np.dtype(name) for name in _STANDARD_DTYPES.split() if kind is None or isdtype(name, kind)}
