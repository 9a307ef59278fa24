"""Arrays assembled from Python's own syntax: slices between brackets."""

from typing import Any

from lisse._core import Array
from lisse._core import numpy as core

__all__ = ["c_", "mgrid", "ogrid", "r_"]


def _range_of(bounds: slice) -> Array:
    """An imaginary step is a number of points, with the stop included."""
    start = 0 if bounds.start is None else bounds.start
    if isinstance(bounds.step, complex):
        return core.asarray(core.linspace(start, bounds.stop, int(abs(bounds.step))))
    return core.arange(start, bounds.stop, bounds.step)


class _Grid:
    """`mgrid[0:3, 0:1:5j]` stacks the coordinates of a grid's points; `ogrid` leaves them to be broadcast."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _range_of(key)
        ranges = [_range_of(bounds) for bounds in key]
        dtype = core.concatenate(ranges).dtype
        grids = core.meshgrid(*(each.astype(dtype) for each in ranges), indexing="ij", sparse=self._sparse)
        return grids if self._sparse else core.stack(grids)


class _Joiner:
    """`r_[0:3, 7, x]` joins ranges, numbers and arrays along the first axis, and `c_` as columns.

    A leading string "axis,ndmin,position" sets the axis, the least number of axes, and where among those a smaller
    array's own axes go. "r" and "c" make a vector into a row or a column.
    """

    def __init__(self, axis: int, ndmin: int, position: int) -> None:
        self._settings = (axis, ndmin, position)

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = items.pop(0) if items and isinstance(items[0], str) else ""
        given = [] if directive in ("", "r", "c") else [int(number) for number in directive.split(",")]
        axis, ndmin, position = (*given, *self._settings[len(given) :])
        parts = []
        for item in items:
            part = _range_of(item) if isinstance(item, slice) else core.asarray(item)
            added = max(ndmin - part.ndim, 0)
            before = position % (added + 1)
            parts.append(part.reshape((1,) * before + part.shape + (1,) * (added - before)))
        joined = core.concatenate(parts, axis)
        return (
            core.expand_dims(joined, "rc".index(directive)) if directive in ("r", "c") and joined.ndim == 1 else joined
        )


mgrid = _Grid(sparse=False)
ogrid = _Grid(sparse=True)
r_ = _Joiner(axis=0, ndmin=1, position=-1)
c_ = _Joiner(axis=-1, ndmin=2, position=0)
