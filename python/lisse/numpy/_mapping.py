"""Functions that apply a Python function over an array."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from lisse import errors
from lisse._core import Array
from lisse._core import numpy as core
from lisse._transforms.batching import vmap
from lisse.typing import ArrayLike, DTypeLike, Shape

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "mask_indices", "vectorize"]

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"


def _parse_signature(signature: str) -> list[list[list[str]]]:
    """The names of the core axes of each input, and of each output."""
    text = "".join(signature.split())
    if not re.fullmatch(f"{_CORES}->{_CORES}", text):
        raise errors.ValueError(f'vectorize needs a signature such as "(m,n),(n)->(m)", but got {signature!r}')
    return [[re.findall(r"\w+", names) for names in re.findall(_CORE, side)] for side in text.split("->")]


def _batch_shape(x: Array, names: list[str], sizes: dict[str, int]) -> tuple[int, ...]:
    """The axes of x before its core ones, whose sizes are checked against `sizes` and added to it."""
    split = x.ndim - len(names)
    if split < 0 or any(sizes.setdefault(name, n) != n for name, n in zip(names, x.shape[split:], strict=True)):
        raise errors.ShapeError(
            f"vectorize cannot match shape {x.shape} to the axes ({','.join(names)}), given {sizes}"
        )
    return x.shape[:split]


def _map_over_batch(function: Callable[..., Any], arrays: list[Array], batches: list[tuple[int, ...]]) -> Any:
    """One vmap for each broadcast axis. An array that has size 1 there isn't mapped, and so isn't copied."""
    common = core.broadcast_shapes(*batches)
    padded = [(1,) * (len(common) - len(batch)) + batch for batch in batches]
    for axis in reversed(range(len(common))):
        function = vmap(function, in_axes=tuple(0 if sizes[axis] == common[axis] else None for sizes in padded))
    mapped = [[n for n, wanted in zip(sizes, common, strict=True) if n == wanted] for sizes in padded]
    return function(*(x.reshape((*m, *x.shape[len(b) :])) for x, m, b in zip(arrays, mapped, batches, strict=True)))


def vectorize(
    pyfunc: Callable[..., Any], *, excluded: Collection[int | str] = frozenset(), signature: str | None = None
) -> Callable[..., Any]:
    """Makes a function broadcast over its arguments' leading axes.

    `signature`, such as "(m,n),(n)->(m)", names the trailing axes that the function itself takes; by default there are
    none. The arguments in `excluded`, by position or keyword, and those that are None, are passed on as they are.
    """
    inputs, outputs = (None, None) if signature is None else _parse_signature(signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in excluded]
        if inputs is not None and len(inputs) != len(keys):
            raise errors.ShapeError(f"the signature {signature!r} is for {len(inputs)} arguments, but got {len(keys)}")
        cores = {key: inputs[n] if inputs else [] for n, key in enumerate(keys) if given[key] is not None}
        sizes: dict[str, int] = {}

        def call(*values: Array) -> Any:
            merged = given | dict(zip(cores, values, strict=True))
            result = pyfunc(*(merged[n] for n in range(len(args))), **{key: merged[key] for key in kwargs})
            results = [core.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
            wanted = outputs or [[] for _ in results]
            if len(wanted) != len(results) or any(
                _batch_shape(*pair, sizes) for pair in zip(results, wanted, strict=True)
            ):
                shapes = [each.shape for each in results]
                raise errors.ShapeError(f"vectorize expected results with the axes {wanted}, but got shapes {shapes}")
            return tuple(results) if isinstance(result, tuple) else results[0]

        arrays = [core.asarray(given[key]) for key in cores]
        batches = [_batch_shape(x, names, sizes) for x, names in zip(arrays, cores.values(), strict=True)]
        return _map_over_batch(call, arrays, batches)

    return vectorized


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """Applies a function to each vector along an axis. The axes of its result take that axis's place."""
    lines = core.moveaxis(arr, axis, -1)
    result = _map_over_batch(lambda line: core.asarray(func1d(line, *args, **kwargs)), [lines], [lines.shape[:-1]])
    own = range(lines.ndim - 1, result.ndim)
    return core.moveaxis(result, own, [axis % lines.ndim + n for n in range(len(own))])


def apply_over_axes(func: Callable[[Array, int], Array], a: ArrayLike, axes: int | Sequence[int]) -> Array:
    """Applies `func(a, axis)` for each axis in turn, putting the axis back if the function drops it."""
    result = core.asarray(a)
    for axis in [axes] if isinstance(axes, int) else axes:
        reduced = func(result, axis)
        if result.ndim - reduced.ndim not in (0, 1):
            raise errors.ShapeError(f"apply_over_axes's function turned shape {result.shape} into {reduced.shape}")
        result = reduced if reduced.ndim == result.ndim else core.expand_dims(reduced, axis)
    return result


def fromfunction(function: Callable[..., Any], shape: Shape, *, dtype: DTypeLike = float, **kwargs: Any) -> Any:
    """The array whose element at (i, j, ...) is `function(i, j, ...)`."""
    grids = list(core.indices(shape, dtype, sparse=True))
    return _map_over_batch(functools.partial(function, **kwargs), grids, [grid.shape for grid in grids])


def mask_indices(
    n: int, mask_func: Callable[[Array, int], Array], k: int = 0, *, size: int | None = None
) -> tuple[Array, ...]:
    """The index of the elements of an n by n matrix that a function such as `triu` keeps."""
    return core.nonzero(mask_func(core.ones((n, n)), k), size=size)
