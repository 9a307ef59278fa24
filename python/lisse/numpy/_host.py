"""Arrays to and from text, bytes and NumPy's files. NumPy does the reading and writing."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lisse import _core, dtypes
from lisse._core import Array
from lisse._files.atomic import write_atomically
from lisse.typing import ArrayLike, DTypeLike

__all__ = ["array_repr", "array_str", "frombuffer", "fromfile", "fromiter", "fromstring", "load", "save", "savez"]


def array_repr(arr: ArrayLike, *args: Any, **kwargs: Any) -> str:
    """As `numpy.array_repr`."""
    return np.array_repr(np.asarray(arr), *args, **kwargs)


def array_str(a: ArrayLike, *args: Any, **kwargs: Any) -> str:
    """As `numpy.array_str`."""
    return np.array_str(np.asarray(a), *args, **kwargs)


# Python's `float` and `int` describe the stored data as they do in NumPy, so they are 64 bits wide here.


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Array:
    """A vector copied from an object's bytes."""
    return _core.to_array(np.frombuffer(buffer, np.dtype(dtype), count, offset), dtype)


def fromfile(file: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "", offset: int = 0) -> Array:
    """A vector read from a file of bytes, or of text if `sep` is given."""
    return _core.to_array(np.fromfile(file, np.dtype(dtype), count, sep, offset), dtype)


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1) -> Array:
    """A vector of the numbers that an iterable gives."""
    return _core.to_array(np.fromiter(iter, np.dtype(dtype), count), dtype)


def fromstring(string: str, dtype: DTypeLike = float, count: int = -1, *, sep: str) -> Array:
    """A vector of the numbers in a text."""
    return _core.to_array(np.fromstring(string, np.dtype(dtype), count, sep=sep), dtype)


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """The array in a .npy file. A .npz file opens as it does in NumPy."""
    loaded = np.load(file, *args, **kwargs)
    if not isinstance(loaded, np.ndarray):
        return loaded
    # The format has no name for bfloat16, and stores it as pairs of bytes.
    return _core.to_array(loaded.view(dtypes.bfloat16) if loaded.dtype == "V2" else loaded)


def _write(file: Any, suffix: str, write: Callable[[Any], None]) -> None:
    if isinstance(file, str | os.PathLike):
        write_atomically(os.fsdecode(file).removesuffix(suffix) + suffix, write)
    else:
        write(file)


def save(file: Any, arr: ArrayLike, allow_pickle: bool = True) -> None:
    """Writes an array to a .npy file."""
    _write(file, ".npy", lambda stream: np.save(stream, arr, allow_pickle))


def savez(file: Any, *args: ArrayLike, **kwds: Any) -> None:
    """Writes arrays to a .npz file, under their keywords."""
    _write(file, ".npz", lambda stream: np.savez(stream, *args, **kwds))
