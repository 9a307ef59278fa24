"""Universal functions: elementwise functions with the methods reduce, accumulate, outer, at and reduceat."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from lisse import errors
from lisse._core import Array, lax
from lisse._core import numpy as core
from lisse.numpy._mapping import vectorize
from lisse.typing import ArrayLike, Axis, DTypeLike

__all__ = ["frompyfunc", "ufunc"]


class ufunc:
    """A function of `nin` scalars, broadcast over arrays.

    Its methods apply it once for each element along an axis, unless `reduce`, `accumulate` or `at` gives a faster way.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        /,
        nin: int,
        nout: int,
        *,
        name: str | None = None,
        identity: Any = None,
        call: Callable[..., Any] | None = None,
        reduce: Callable[..., Array] | None = None,
        accumulate: Callable[..., Array] | None = None,
        at: Callable[..., Array] | None = None,
    ) -> None:
        self.__name__ = name or func.__name__
        self.nin, self.nout, self.nargs, self.identity = nin, nout, nin + nout, identity
        self._call = call or vectorize(func)
        self._reduce, self._accumulate, self._at = reduce, accumulate, at

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __call__(self, *args: ArrayLike) -> Any:
        return self._call(*args)

    def _require_binary(self, method: str) -> None:
        if (self.nin, self.nout) != (2, 1):
            raise errors.ValueError(f"{self.__name__}.{method} needs a function with two arguments and one result")

    def reduce(
        self,
        a: ArrayLike,
        axis: Axis = 0,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        """Folds the function along an axis."""
        self._require_binary("reduce")
        x = core.asarray(a, dtype)
        if self._reduce is not None:
            options = {"dtype": dtype} if dtype is not None and self._reduce in (core.sum, core.prod) else {}
            return self._reduce(x, axis, out=out, keepdims=keepdims, initial=initial, where=where, **options)
        axes = range(x.ndim) if axis is None else axis if isinstance(axis, Iterable) else [axis]

        def rows(y: Array) -> list[Array]:
            moved = core.moveaxis(y, axes, range(len(axes)))
            return list(moved.reshape((math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])))

        terms, shape = rows(x), core.any(x, axis).shape
        if initial is None and (where is not None or not terms):
            if self.identity is None:
                raise errors.ValueError(f"{self.__name__}.reduce needs `initial` here, as it has no identity")
            initial = core.asarray(self.identity).astype(x.dtype)  # as an array, -1 wraps to all ones
        result = terms.pop(0) if initial is None else core.full(shape, initial, x.dtype)
        masks: list[Any] = [True] * len(terms) if where is None else rows(core.broadcast_to(where, x.shape))
        for term, mask in zip(terms, masks, strict=True):
            result = core.where(mask, self(result, term), result)
        return core.expand_dims(result, axes) if keepdims else result

    def accumulate(self, a: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        """Each step of `reduce`."""
        self._require_binary("accumulate")
        if self._accumulate is not None:
            return self._accumulate(a, axis, dtype)
        x = core.asarray(a, dtype)
        return core.stack(list(itertools.accumulate(core.unstack(x, axis=axis), self)), axis) if x.size else x

    def outer(self, A: ArrayLike, B: ArrayLike, /) -> Array:
        """The function of every element of A with every element of B."""
        self._require_binary("outer")
        result: Array = self(core.reshape(A, core.shape(A) + (1,) * len(core.shape(B))), B)
        return result

    def at(self, a: ArrayLike, indices: Any, b: ArrayLike | None = None, /, *, inplace: bool = True) -> Array:
        """A copy with the function applied at `indices`, once for each time that one occurs. Needs inplace=False."""
        if inplace:
            raise errors.ValueError(f"{self.__name__}.at cannot change an array in place: pass inplace=False")
        x = core.asarray(a)
        if self._at is not None:
            return self._at(x, indices, b)
        offsets = core.arange(x.size).reshape(x.shape)[indices]
        operands = [] if b is None else [core.broadcast_to(b, offsets.shape).ravel()]
        flat = x.ravel()
        for offset, *others in zip(offsets.ravel(), *operands, strict=True):
            flat = flat.at[offset].set(self(flat[offset], *others))
        return flat.reshape(x.shape)

    def reduceat(self, a: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        """`reduce` from each of `indices` to the next, or the one element there if the next isn't greater."""
        x = core.moveaxis(a, axis, 0)
        starts = core.asarray(indices).tolist()
        spans = zip(starts, [*starts[1:], len(x)], strict=True)
        parts = [self.reduce(x[core.arange(start, max(stop, start + 1))], 0, dtype) for start, stop in spans]
        return core.stack(parts, axis)


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> ufunc:
    """A function of scalars as a `ufunc`."""
    return ufunc(func, nin, nout, identity=identity)


def _give_methods(function: Any, identity: Any, update: str | None = None, **faster: Any) -> None:
    """The built-in functions stay as they are, so that calling one costs nothing more, and gain the methods."""
    if update is not None:
        faster["at"] = lambda x, indices, values: getattr(x.at[indices], update)(values)
    universal = ufunc(function, 2, 1, identity=identity, call=function, **faster)
    for name in ("nin", "nout", "nargs", "identity", "reduce", "accumulate", "outer", "at", "reduceat"):
        setattr(function, name, getattr(universal, name))


def _running(cumulate: Callable[..., Array], a: ArrayLike, axis: int, dtype: DTypeLike | None) -> Array:
    return core.moveaxis(cumulate(core.moveaxis(core.asarray(a, dtype), axis, 0)), 0, axis)


def _truth(extreme: Callable[..., Array], empty: bool) -> Callable[..., Array]:
    def reduce(x: Array, axis: Axis, initial: ArrayLike | None, **options: Any) -> Array:
        return extreme(x != 0, axis, initial=empty if initial is None else initial, **options)

    return reduce


def _parity(x: Array, axis: Axis, initial: ArrayLike | None, **options: Any) -> Array:
    is_odd = core.sum(x != 0, axis, **options) % 2 == 1
    return is_odd if initial is None else core.logical_xor(is_odd, initial)


def _running_truth(cumulate: Callable[[Array], Array]) -> Callable[..., Array]:
    return lambda a, axis, dtype: _running(cumulate, a, axis, bool)


_give_methods(core.add, 0, "add", reduce=core.sum, accumulate=core.cumsum)
_give_methods(core.multiply, 1, "multiply", reduce=core.prod, accumulate=core.cumprod)
_give_methods(core.subtract, None, "subtract")
_give_methods(core.maximum, None, "max", reduce=core.max, accumulate=functools.partial(_running, lax.cummax))
_give_methods(core.minimum, None, "min", reduce=core.min, accumulate=functools.partial(_running, lax.cummin))
_give_methods(core.logical_and, True, reduce=_truth(core.min, True), accumulate=_running_truth(lax.cummin))
_give_methods(core.logical_or, False, reduce=_truth(core.max, False), accumulate=_running_truth(lax.cummax))
_give_methods(core.logical_xor, False, reduce=_parity, accumulate=_running_truth(lambda x: core.cumsum(x, 0) % 2 == 1))
_give_methods(core.bitwise_and, -1)
_give_methods(core.bitwise_or, 0)
_give_methods(core.bitwise_xor, 0)
_give_methods(core.logaddexp, -math.inf)
_give_methods(core.logaddexp2, -math.inf)
