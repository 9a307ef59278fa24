"""Equations whose unknowns are trees, with implicit derivatives."""

from collections.abc import Callable
from typing import Any

from lisse import _core
from lisse._core import Array
from lisse._transforms.autodiff import jvp, vjp
from lisse._transforms.common import require_callable
from lisse.lax._fixed_tree import FixedTree
from lisse.typing import PyTree

_Linear = Callable[[PyTree], PyTree]


def custom_linear_solve(
    matvec: _Linear,
    b: PyTree,
    solve: Callable[[_Linear, PyTree], PyTree],
    transpose_solve: Callable[[_Linear, PyTree], PyTree] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """`solve(matvec, b)`, which must be the x with `matvec(x) == b`, with the derivatives of that equation.

    They are by `b` and by what `matvec` closes over, and each costs one more solve. Reverse mode calls
    `transpose_solve` with the transpose of `matvec`, or `solve` if the system is `symmetric`. With `has_aux`, each
    solver returns a pair, whose second part is passed on and has no derivative.
    """
    require_callable(matvec, "custom_linear_solve")
    require_callable(solve, "custom_linear_solve")
    vector, aux = FixedTree("a vector of custom_linear_solve"), FixedTree("the aux of custom_linear_solve")
    leaves = vector.leaves_of(b)

    def solver(method: Callable[[_Linear, PyTree], PyTree], product: _Linear) -> Callable[[list[Array]], list[Array]]:
        return vector.on_leaves(lambda rhs: method(product, rhs)[0] if has_aux else method(product, rhs))

    def vecmat(y: PyTree) -> PyTree:
        return vjp(matvec, y)[1](y)[0]

    def with_aux(rhs: list[Array]) -> list[Array]:
        x, extra = solve(matvec, vector.with_leaves(rhs))
        return vector.leaves_of(x) + aux.leaves_of(extra)

    backward = transpose_solve or (solve if symmetric else None)
    results = _core.iterative.custom_linear_solve(
        vector.on_leaves(matvec),
        leaves,
        solver(solve, matvec),
        backward and solver(backward, matvec if symmetric else vecmat),
        with_aux if has_aux else None,
    )
    x = vector.with_leaves(results[: len(leaves)])
    return (x, aux.with_leaves(results[len(leaves) :])) if has_aux else x


def custom_root(
    f: Callable[[PyTree], PyTree],
    initial_guess: PyTree,
    solve: Callable[[Callable[[PyTree], PyTree], PyTree], PyTree],
    tangent_solve: Callable[[_Linear, PyTree], PyTree],
    has_aux: bool = False,
) -> Any:
    """`solve(f, initial_guess)`, which must be an x with `f(x) == 0`, with the derivatives of that equation.

    They are by what `f` closes over. `tangent_solve(g, y)` gives the x with `g(x) == y`, where `g` is `f` linearised
    at the root. With `has_aux`, `solve` returns a pair, whose second part is passed on and has no derivative.
    """
    for function in (f, solve, tangent_solve):
        require_callable(function, "custom_root")
    vector, aux = FixedTree("the unknown of custom_root"), FixedTree("the aux of custom_root")
    leaves = vector.leaves_of(initial_guess)
    count = len(leaves)

    def search(guess: list[Array]) -> list[Array]:
        found = solve(f, vector.with_leaves(guess))
        return vector.leaves_of(found[0]) + aux.leaves_of(found[1]) if has_aux else vector.leaves_of(found)

    def solve_linearised(both: list[Array]) -> list[Array]:
        root, rhs = vector.with_leaves(both[:count]), vector.with_leaves(both[count:])
        return vector.leaves_of(tangent_solve(lambda v: jvp(f, (root,), (v,))[1], rhs))

    results = _core.iterative.custom_root(vector.on_leaves(f), leaves, search, solve_linearised)
    x = vector.with_leaves(results[:count])
    return (x, aux.with_leaves(results[count:])) if has_aux else x
