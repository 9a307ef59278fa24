"""Choosing, replacing and comparing the leaves of trees."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lisse import _core, dtypes, tree, tree_util
from lisse._core import Array, PyTreeDef
from lisse._core import numpy as core
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse.typing import PyTree

IsLeaf = Callable[[Any], bool] | None
_NOT_GIVEN: Any = object()


def is_array(element: Any) -> bool:
    """Whether it is an array of Lisse's or of NumPy's."""
    return isinstance(element, Array | np.ndarray | np.generic)


def has_array_type(element: Any) -> bool:
    """Whether it is an array, or stands for one."""
    return is_array(element) or isinstance(element, ShapeDtypeStruct)


def is_array_like(element: Any) -> bool:
    """Whether it is an array or a Python number."""
    return is_array(element) or isinstance(element, bool | int | float | complex)


def is_inexact_array(element: Any) -> bool:
    """Whether it is an array of floats or complex numbers, and so has a gradient."""
    return is_array(element) and dtypes.issubdtype(element.dtype, np.inexact)


def is_inexact_array_like(element: Any) -> bool:
    """`is_inexact_array`, or a Python float or complex number."""
    return is_inexact_array(element) or isinstance(element, float | complex)


def _is_none(node: Any) -> bool:
    return node is None


def _or_none(is_leaf: IsLeaf) -> Callable[[Any], bool]:
    return _is_none if is_leaf is None else lambda node: node is None or is_leaf(node)


def _as_test(spec: Any) -> Callable[[Any], Any]:
    if not isinstance(spec, bool) and not callable(spec):
        _core.fail("DTypeError", f"a filter must be made of bools and functions, but it has {spec!r:.80}")
    return spec if callable(spec) else lambda _: spec


def filter(
    pytree: PyTree, filter_spec: PyTree, inverse: bool = False, replace: Any = None, is_leaf: IsLeaf = None
) -> PyTree:
    """The tree with `replace` in place of the leaves that aren't chosen.

    `filter_spec` is a prefix of the tree. Each of its leaves is a bool, or a function that says whether to keep a leaf.
    """

    def choose(spec: Any, subtree: PyTree) -> PyTree:
        keeps = _as_test(spec)
        return tree.map(lambda leaf: leaf if bool(keeps(leaf)) != inverse else replace, subtree, is_leaf=is_leaf)

    return tree.map(choose, filter_spec, pytree)


def partition(
    pytree: PyTree, filter_spec: PyTree, replace: Any = None, is_leaf: IsLeaf = None
) -> tuple[PyTree, PyTree]:
    """The leaves that `filter` keeps, and the rest, as two trees. `combine` undoes it."""
    # A function is asked once for each leaf: one that draws lots would otherwise lose some.
    answers: list[bool] = []

    def recording(spec: Any) -> Callable[[Any], bool]:
        keeps = _as_test(spec)

        def ask(leaf: Any) -> bool:
            answers.append(bool(keeps(leaf)))
            return answers[-1]

        return ask

    kept = filter(pytree, tree.map(recording, filter_spec), False, replace, is_leaf)
    again = iter(answers)
    return kept, filter(pytree, tree.map(lambda _: lambda _: next(again), filter_spec), True, replace, is_leaf)


def combine(*pytrees: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """At each place, the first of the trees' leaves that isn't None."""
    return tree.map(
        lambda *leaves: next((x for x in leaves if x is not None), None), *pytrees, is_leaf=_or_none(is_leaf)
    )


def apply_updates(model: PyTree, updates: PyTree) -> PyTree:
    """Adds each update to the model's leaf. None changes nothing."""
    return tree.map(lambda update, leaf: leaf if update is None else leaf + update, updates, model, is_leaf=_is_none)


class _Place:
    """Stands for one leaf while `where` runs, since leaves themselves, like two equal numbers, may be one object."""

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf


def tree_at(
    where: Callable[[PyTree], Any],
    pytree: PyTree,
    replace: Any = _NOT_GIVEN,
    replace_fn: Callable[[Any], Any] = _NOT_GIVEN,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """A copy of the tree with some leaves or subtrees replaced: `tree_at(lambda m: m.head.bias, model, zeros)`.

    `where` picks one node by the tree's structure alone, or a tuple or list of them. `replace` gives as many new ones;
    or else `replace_fn` makes each from the old. To replace a None, pass `is_leaf=lambda x: x is None`.
    """
    if (replace is _NOT_GIVEN) == (replace_fn is _NOT_GIVEN):
        _core.fail("ValueError", "tree_at needs exactly one of replace and replace_fn")
    marked = tree.map(
        _Place, pytree, is_leaf=lambda node: (type(node) is tuple and not node) or bool(is_leaf and is_leaf(node))
    )
    picked = where(marked)

    everything: list[Any] = []
    tree.leaves(marked, is_leaf=lambda node: bool(everything.append(node)))  # type: ignore[func-returns-value]
    counts = collections.Counter(map(id, everything))

    def occurrences(node: Any) -> int:
        return counts[id(node)]

    is_several = occurrences(picked) == 0 and isinstance(picked, tuple | list)
    nodes: Sequence[Any] = picked if is_several else [picked]
    if any(occurrences(node) != 1 for node in nodes) or len(set(map(id, nodes))) < len(nodes):
        _core.fail(
            "TreeError",
            "the `where` of tree_at must pick distinct parts of the tree",
            "to pick a None, pass is_leaf=lambda x: x is None",
        )
    if replace_fn is not _NOT_GIVEN:
        new = [replace_fn(tree.map(lambda place: place.leaf, node)) for node in nodes]
    else:
        new = list(replace) if is_several else [replace]
    if len(new) != len(nodes):
        _core.fail("ValueError", f"tree_at was given {len(new)} replacements for {len(nodes)} places")
    replacements = {id(node): value for node, value in zip(nodes, new, strict=True)}

    def is_picked(node: Any) -> bool:
        return id(node) in replacements

    return tree.map(lambda node: replacements[id(node)] if is_picked(node) else node.leaf, marked, is_leaf=is_picked)


def tree_equal(*pytrees: PyTree, typematch: bool = False, rtol: float = 0.0, atol: float = 0.0) -> bool | Array:
    """Whether the trees have one structure, equal leaves, and arrays of the same shapes and dtypes.

    Where arrays had to be compared the answer is an array, so it works under `jit`. `typematch` also tells NumPy's
    arrays from Lisse's, and 1 from 1.0.
    """
    leaves, structure = tree.flatten(pytrees[0])
    verdicts: list[Array] = []
    for other in pytrees[1:]:
        if tree.structure(other) != structure:
            return False
        for x, y in zip(leaves, tree.leaves(other), strict=True):
            if (typematch and type(x) is not type(y)) or is_array(x) != is_array(y):
                return False
            if (x.shape, x.dtype) != (y.shape, y.dtype) if is_array(x) else x != y:
                return False
            if is_array(x):
                x, y = core.asarray(x, x.dtype), core.asarray(y, y.dtype)
                is_loose = (rtol or atol) and is_inexact_array(x)
                verdicts.append(core.allclose(x, y, rtol, atol) if is_loose else core.all(x == y))
    return functools.reduce(core.logical_and, verdicts) if verdicts else True


def tree_flatten_one_level(pytree: PyTree) -> tuple[list[Any], PyTreeDef]:
    """The children of the root, and the structure that puts them together again."""
    is_root = iter([True])
    return tree.flatten(pytree, is_leaf=lambda _: not next(is_root, False))


def tree_check(pytree: PyTree) -> None:
    """Raises a `TreeError` if a container stands in two places, which a transform would make into two copies.

    Empty containers and tuples of plain values don't count. `nn.Shared` ties weights.
    """
    seen: dict[int, tuple[Any, str]] = {}

    def visit(node: Any, path: str) -> None:
        children, _ = tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
        if not children or not children[0][0] or (type(node) is tuple and not any(map(is_array, tree.leaves(node)))):
            return
        if seen.setdefault(id(node), (node, path))[1] != path:
            places = f"{seen[id(node)][1]} and {path}"
            _core.fail("TreeError", f"one {type(node).__name__} stands at both {places}", "nn.Shared ties weights")
        for step, child in children:
            visit(child, path + tree_util.keystr(step))

    visit(pytree, "tree")
