"""Branches and loops on traced values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lisse import _core
from lisse._core import Array, PyTreeDef, flat
from lisse._transforms.common import require_callable
from lisse.lax._fixed_tree import FixedTree
from lisse.typing import ArrayLike, PyTree

__all__ = ["associative_scan", "cond", "fori_loop", "map", "scan", "switch", "while_loop"]

_T = TypeVar("_T")
_NOT_GIVEN: Any = object()


class _Branches:
    """Functions of the same operands, as functions of their leaves."""

    def __init__(self, name: str, functions: Sequence[Callable[..., Any]], operands: tuple[Any, ...], operand: Any):
        if operand is not _NOT_GIVEN:
            if operands:
                _core.fail("DTypeError", f"{name} takes positional operands or operand=, but not both")
            operands = (operand,)
        for function in functions:
            require_callable(function, name)
        self._arguments, self.result = FixedTree(f"the operands of {name}"), FixedTree(f"the result of {name}")
        self.operands = self._arguments.leaves_of(operands)
        self.functions = [self._on_leaves(function) for function in functions]

    def _on_leaves(self, function: Callable[..., Any]) -> Callable[[list[Array]], list[Array]]:
        return lambda leaves: self.result.leaves_of(function(*self._arguments.with_leaves(leaves)))


def _require_unroll(unroll: int | bool | None, name: str) -> None:
    if unroll is not None and (not hasattr(unroll, "__index__") or unroll < 0):
        _core.fail("ValueError", f"the unroll of {name} must be a bool, or an integer of 0 or more, not {unroll!r}")


def cond(
    pred: ArrayLike,
    true_fun: Callable[..., _T],
    false_fun: Callable[..., _T],
    *operands: Any,
    operand: Any = _NOT_GIVEN,
) -> _T:
    """`true_fun(*operands)` if the scalar `pred` isn't zero, and otherwise `false_fun(*operands)`.

    Both are traced, and must return the same structure, shapes and dtypes. The one not taken has no effect on the
    result or its derivatives, even under `vmap`.
    """
    branches = _Branches("cond", (true_fun, false_fun), operands, operand)
    if_true, if_false = branches.functions
    result: _T = branches.result.with_leaves(
        flat.cond(pred, if_true, if_false, branches.operands, branches.result.path)
    )
    return result


def switch(index: ArrayLike, branches: Sequence[Callable[..., _T]], *operands: Any, operand: Any = _NOT_GIVEN) -> _T:
    """`branches[index](*operands)`, with the index clamped into range. See `cond`."""
    traced = _Branches("switch", tuple(branches), operands, operand)
    result: _T = traced.result.with_leaves(flat.switch(index, traced.functions, traced.operands, traced.result.path))
    return result


def while_loop(cond_fun: Callable[[_T], Any], body_fun: Callable[[_T], _T], init_val: _T) -> _T:
    """Replaces the carry by `body_fun(carry)` for as long as `cond_fun(carry)` is true.

    The carry must keep its structure, shapes and dtypes, though a Python number in `init_val` takes the dtype that the
    body gives it. Reverse mode works: it recomputes the carry from 16 checkpoints.
    """
    require_callable(cond_fun, "while_loop")
    require_callable(body_fun, "while_loop")
    carry = FixedTree("the carry of while_loop")

    def test(leaves: list[Array]) -> Array:
        verdict = cond_fun(carry.with_leaves(leaves))
        if not _core.is_array_like(verdict):
            _core.fail("DTypeError", f"while_loop needs a condition that returns a boolean scalar, not {verdict!r:.80}")
        return _core.flatten_arrays(verdict, "the condition of while_loop")[0][0]

    def step(leaves: list[Array]) -> list[Array]:
        return carry.leaves_of(body_fun(carry.with_leaves(leaves)))

    last: _T = carry.with_leaves(flat.while_loop(test, step, carry.leaves_of(init_val), carry.path))
    return last


def fori_loop(
    lower: ArrayLike,
    upper: ArrayLike,
    body_fun: Callable[[Array, _T], _T],
    init_val: _T,
    *,
    unroll: int | bool | None = None,
) -> _T:
    """Replaces the carry by `body_fun(i, carry)` for each `i` in `range(lower, upper)`.

    It is a `scan`, or a `while_loop` if a bound is traced. `unroll` is accepted, and has no effect.
    """
    require_callable(body_fun, "fori_loop")
    _require_unroll(unroll, "fori_loop")
    carry = FixedTree("the carry of fori_loop")

    def step(i: Array, leaves: list[Array]) -> list[Array]:
        return carry.leaves_of(body_fun(i, carry.with_leaves(leaves)))

    last: _T = carry.with_leaves(flat.fori_loop(lower, upper, step, carry.leaves_of(init_val), carry.path))
    return last


def scan(
    f: Callable[[_T, Any], tuple[_T, Any]],
    init: _T,
    xs: PyTree = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[_T, Any]:
    """Runs `carry, y = f(carry, x)` for each slice `x` along the leading axis of `xs`.

    Args:
        init: the first carry. See `while_loop` for what it must keep.
        length: the number of steps; needed only if `xs` has no arrays.
        reverse: whether to go from the last slice to the first. Each `y` still has the place of its `x`.
        unroll: accepted, and has no effect.

    Returns:
        The last carry, and the `y`s stacked along a new leading axis.
    """
    require_callable(f, "scan")
    _require_unroll(unroll, "scan")
    carry, sliced = FixedTree("the carry of scan"), FixedTree("the xs of scan")
    first = carry.leaves_of(init)
    stacked: list[PyTreeDef] = []  # of each trace, of which the last counts

    def step(leaves: list[Array]) -> list[Array]:
        result = f(carry.with_leaves(leaves[: len(first)]), sliced.with_leaves(leaves[len(first) :]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            got = _core.flatten(result)[1]
            _core.fail(
                "TreeError",
                f"scan needs a function that returns a (carry, y) pair, but got {got}",
                "return (carry, None) if there is nothing to stack",
            )
        ys, structure = _core.flatten_arrays(result[1], "the y of scan")
        stacked.append(structure)
        return carry.leaves_of(result[0]) + ys

    out = flat.scan(step, first, sliced.leaves_of(xs), length, reverse, carry.path, sliced.path)
    return carry.with_leaves(out[: len(first)]), stacked[-1].unflatten(out[len(first) :])


def map(f: Callable[[Any], Any], xs: PyTree, *, batch_size: int | None = None) -> Any:
    """`f` of each slice along the leading axis of `xs`, stacked.

    Unlike `vmap` it runs on one slice at a time, or on `batch_size` of them, and so needs less memory. A `batch_size`
    of 0 means all of them.
    """
    require_callable(f, "map")
    sliced, result = FixedTree("the xs of map"), FixedTree("the result of map")

    def step(leaves: list[Array]) -> list[Array]:
        return result.leaves_of(f(sliced.with_leaves(leaves)))

    return result.with_leaves(flat.map(step, sliced.leaves_of(xs), batch_size, sliced.path))


def associative_scan(fn: Callable[[_T, _T], _T], elems: _T, reverse: bool = False, axis: int = 0) -> _T:
    """The running combinations `a, fn(a, b), fn(fn(a, b), c), ...` of `elems` along an axis, in logarithmic depth.

    `fn` must be associative. It is given many elements at once, along that axis.
    """
    require_callable(fn, "associative_scan")
    elements = FixedTree("the elems of associative_scan")

    def combine(earlier: list[Array], later: list[Array]) -> list[Array]:
        return elements.leaves_of(fn(elements.with_leaves(earlier), elements.with_leaves(later)))

    running: _T = elements.with_leaves(
        flat.associative_scan(combine, elements.leaves_of(elems), reverse, axis, elements.path)
    )
    return running
