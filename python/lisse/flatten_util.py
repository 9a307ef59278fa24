"""A whole tree as one vector, for optimizers and solvers that know nothing of trees."""

from collections.abc import Callable

from lisse import _core, _tracebacks
from lisse._core import Array
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse.typing import ArrayLike, PyTree

__all__ = ["ravel_pytree"]


def ravel_pytree(pytree: PyTree) -> tuple[Array, Callable[[ArrayLike], PyTree]]:
    """The leaves, raveled and joined in their common dtype, and the function that turns such a vector back.

    If the leaves share a dtype, that function keeps the dtype of its vector; otherwise each leaf gets its own back.
    """
    arrays, treedef = _core.flatten_arrays(pytree, "the argument of ravel_pytree")
    types = [ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    return _core.flat.ravel(arrays), lambda vector: treedef.unflatten(_core.flat.unravel(vector, types))


_tracebacks.wrap_public_functions(__name__)
