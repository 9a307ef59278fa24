"""Shapes with named sizes."""

from collections.abc import Sequence
from typing import Any

from lisse import _core, tree
from lisse._core import export as core
from lisse._transforms.abstract import ShapeDtypeStruct, eval_shape
from lisse.typing import PyTree


class SymbolicScope:
    """Constraints on named sizes, such as "length <= 512", for several shapes to share."""

    def __init__(self, constraints_str: Sequence[str] = ()) -> None:
        if isinstance(constraints_str, str):
            _core.fail("DTypeError", f"constraints must be a sequence of strings, such as ({constraints_str!r},)")
        self.constraints = tuple(constraints_str)
        self._number = core.scope_of(self.constraints)

    def __repr__(self) -> str:
        return f"SymbolicScope({self.constraints})"


def _scope(constraints: Sequence[str], scope: SymbolicScope | None) -> SymbolicScope:
    if scope is not None and constraints:
        _core.fail("ValueError", "give constraints or a scope, which has its own, but not both")
    return scope or SymbolicScope(constraints)


def symbolic_shape(
    shape_spec: str | None,
    *,
    constraints: Sequence[str] = (),
    scope: SymbolicScope | None = None,
    like: Sequence[int] | None = None,
) -> tuple[Any, ...]:
    """The shape that a text such as "batch, 3, 2*n" describes. A name stands for any size of at least 1.

    Args:
        constraints: such as "n <= 512". They settle comparisons while tracing, and are checked on each call.
        like: a shape that gives the size for each `_`, and the rest of them for a final `...`.
    """
    return core.parse_shape("..." if shape_spec is None else shape_spec, _scope(constraints, scope)._number, like)


def symbolic_args_specs(
    args: PyTree, shapes_specs: PyTree, constraints: Sequence[str] = (), scope: SymbolicScope | None = None
) -> PyTree:
    """`args` with a ShapeDtypeStruct for each array. `shapes_specs` is a prefix of it, with texts such as "b, ..."."""
    scope = _scope(constraints, scope)
    if isinstance(args, tuple) and isinstance(shapes_specs, list):
        shapes_specs = tuple(shapes_specs)

    def specs_of(text: str | None, part: PyTree) -> PyTree:
        def spec_of(x: Any) -> Any:
            if not isinstance(x, ShapeDtypeStruct):
                return x
            return ShapeDtypeStruct(symbolic_shape(text, scope=scope, like=x.shape), x.dtype, weak_type=x.weak_type)

        return tree.map(spec_of, part)

    return tree.map(specs_of, shapes_specs, eval_shape(lambda x: x, args), is_leaf=lambda text: text is None)


def is_symbolic_dim(p: Any) -> bool:
    """Whether it is a size with names in it."""
    return isinstance(p, _core.SymbolicSize)


def min_dim(d1: Any, d2: Any) -> Any:
    """The lesser of two sizes, even where it isn't known which that is."""
    return core.min_dim(d1, d2)


def max_dim(d1: Any, d2: Any) -> Any:
    """The greater of two sizes, even where it isn't known which that is."""
    return core.max_dim(d1, d2)
