"""A whole tree as one vector, for optimizers and solvers that know nothing of trees."""

import functools
import itertools
from collections.abc import Callable

from lisse import _core, dtypes, lax
from lisse._core import Array
from lisse.typing import ArrayLike, PyTree

__all__ = ["ravel_pytree"]


def ravel_pytree(pytree: PyTree) -> tuple[Array, Callable[[ArrayLike], PyTree]]:
    """The leaves, raveled and joined in their common dtype, and the function that turns such a vector back.

    If the leaves share a dtype, that function keeps the dtype of its vector; otherwise each leaf gets its own back.
    """
    arrays, treedef = _core.flatten_arrays(pytree, "the argument of ravel_pytree")
    shapes, leaf_dtypes = [array.shape for array in arrays], [array.dtype for array in arrays]
    bounds = [0, *itertools.accumulate(array.size for array in arrays)]

    def unravel(flat: ArrayLike) -> PyTree:
        vector = _core.to_array(flat)
        if vector.shape != (bounds[-1],):
            _core.fail("ShapeError", f"unravel needs a vector of shape {(bounds[-1],)}, but got {vector.shape}")
        pieces = [lax.slice_in_dim(vector, start, stop) for start, stop in itertools.pairwise(bounds)]
        if len(set(leaf_dtypes)) > 1:
            pieces = list(map(lax.convert_element_type, pieces, leaf_dtypes))
        return treedef.unflatten(map(lax.reshape, pieces, shapes))

    if not arrays:
        return _core.to_array([]), unravel
    common = functools.reduce(dtypes.promote_types, leaf_dtypes)
    return lax.concatenate([lax.reshape(_core.to_array(x, common), (x.size,)) for x in arrays], 0), unravel
