"""Functions whose arguments take forms that only Python has. These sort the arguments out, and C++ does the work."""

from collections.abc import Iterable
from typing import Any

from lisse import errors
from lisse._core import Array
from lisse._core import numpy as core
from lisse.typing import ArrayLike, Axis

__all__ = ["gradient", "histogram2d", "histogramdd"]


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int | None = None) -> Any:
    """Finite differences along each axis: an array for one axis, and a list for more.

    `varargs` is one spacing for all the axes, or a spacing or a vector of coordinates for each.
    """
    axes = range(len(core.shape(f))) if axis is None else axis if isinstance(axis, Iterable) else [axis]
    spacings = varargs if len(varargs) > 1 else (varargs or (1,)) * len(axes)
    if len(spacings) != len(axes):
        raise errors.ValueError(f"gradient was given {len(spacings)} spacings for {len(axes)} axes")
    order = 1 if edge_order is None else edge_order
    slopes = [core._gradient(f, each, spacing, order) for each, spacing in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else slopes


def histogramdd(
    sample: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None, density: bool | None = None
) -> tuple[Array, list[Array]]:
    """The histogram of points, one a row, and its edges. `bins` is a count, or a count or edges for each column."""
    dimensions = core.shape(sample)[-1]
    all_bins = tuple(bins) if isinstance(bins, list | tuple) or core.shape(bins) else (bins,) * dimensions
    ranges = (None,) * len(all_bins) if range is None else tuple(range)
    if len(ranges) != len(all_bins):
        raise errors.ValueError(f"histogramdd was given {len(ranges)} ranges for {len(all_bins)} dimensions")
    return core._histogramdd(sample, all_bins, ranges, weights, density)


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """The histogram of the points (x, y), and its edges along each. `bins` may be one vector of edges for both."""
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else core.shape(bins)[:1] == (2,)
    counts, edges = histogramdd(core.stack([x, y], 1), bins if is_pair else (bins, bins), range, weights, density)
    return counts, edges[0], edges[1]
