"""Iterative solvers of A x = b.

`b` is an array or a tree of them. `A` and the preconditioner `M` are matrices, or linear functions of such trees. A
solver starts from `x0` or zeros, and stops once |b - A x| <= max(tol |b|, atol), or after `maxiter` steps: by default
ten for each unknown. It returns x and None. Derivatives come from solving again, so they are right only as far as it
converges.
"""

from collections.abc import Callable
from typing import Any

from lisse import _core
from lisse._core import Array
from lisse.lax._fixed_tree import FixedTree
from lisse.typing import ArrayLike, PyTree

__all__ = ["bicgstab", "cg"]


def _solve(
    method: Callable[..., list[Array]], A: Any, b: PyTree, x0: PyTree, M: Any, *limits: ArrayLike | None
) -> tuple[PyTree, None]:
    vector = FixedTree("a vector of the linear system")
    leaves = vector.leaves_of(b)

    def product(operator: Any) -> Callable[[list[Array]], list[Array]]:
        if callable(operator):
            return vector.on_leaves(operator)
        if not hasattr(operator, "__matmul__"):
            _core.fail("DTypeError", f"a linear operator must be a function or a matrix, but got {operator!r:.80}")
        return vector.on_leaves(lambda x: operator @ x)

    guess = [] if x0 is None else vector.leaves_of(x0)
    return vector.with_leaves(method(product(A), leaves, guess, *limits, None if M is None else product(M))), None


def cg(
    A: Any,
    b: PyTree,
    x0: PyTree = None,
    *,
    tol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Any = None,
) -> tuple[PyTree, None]:
    """Conjugate gradients, for a Hermitian positive definite A."""
    return _solve(_core.iterative.cg, A, b, x0, M, tol, atol, maxiter)


def bicgstab(
    A: Any,
    b: PyTree,
    x0: PyTree = None,
    *,
    tol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Any = None,
) -> tuple[PyTree, None]:
    """Stabilised biconjugate gradients, for any A."""
    return _solve(_core.iterative.bicgstab, A, b, x0, M, tol, atol, maxiter)
