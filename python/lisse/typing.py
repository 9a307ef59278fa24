"""Names for annotations."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from lisse._core import Array

__all__ = ["ArrayLike", "Axis", "DType", "DTypeLike", "PyTree", "Shape"]

DType: TypeAlias = np.dtype[Any]


class SupportsDType(Protocol):
    @property
    def dtype(self) -> DType: ...


ArrayLike: TypeAlias = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
DTypeLike: TypeAlias = str | type[Any] | DType | SupportsDType
Shape: TypeAlias = int | Sequence[int]
Axis: TypeAlias = int | Sequence[int] | None
PyTree: TypeAlias = Any
