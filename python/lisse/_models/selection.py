"""Choosing the arrays of a model by path or by type, and listing them."""

from collections.abc import Callable, Sequence
from typing import Any, Union

from lisse import _core, tree, tree_util
from lisse._core import layers
from lisse._models.filters import has_array_type
from lisse.typing import PyTree

Selector = Union[str, type, Callable[[Any], bool], Sequence["Selector"]]  # noqa: UP007 - it is recursive


def _arrays_with_paths(pytree: PyTree) -> tuple[list[Any], list[str]]:
    found = [(leaf, tree_util.keystr(path)) for path, leaf in tree.leaves_with_path(pytree) if has_array_type(leaf)]
    return [leaf for leaf, _ in found], [path for _, path in found]


def _chosen(pytree: PyTree, selector: Selector) -> list[bool]:
    """An answer for each array."""
    arrays, paths = _arrays_with_paths(pytree)
    if isinstance(selector, str):
        return layers.match_paths(selector, paths)
    if isinstance(selector, type):
        parts = tree.leaves(pytree, is_leaf=lambda node: isinstance(node, selector))
        return [isinstance(part, selector) for part in parts for leaf in tree.leaves(part) if has_array_type(leaf)]
    if callable(selector):
        return [bool(selector(leaf)) for leaf in arrays]
    if not isinstance(selector, list | tuple):
        _core.fail("DTypeError", f"select needs a pattern, a class, a function or a list of them, not {selector!r:.80}")
    answers = [_chosen(pytree, each) for each in selector]
    return [any(each[i] for each in answers) for i in range(len(arrays))]


def select(pytree: PyTree, where: Selector = has_array_type, *, exclude: Selector = ()) -> PyTree:
    """A tree of bools, true at the arrays that `where` chooses and `exclude` doesn't: a filter, or an optimizer's mask.

    Each is one of these, or a list of them, which chooses what any of them does:

    - A pattern: some consecutive steps of a path, joined by dots, such as "bias", "blocks.0" or "attention.*_proj".
      `*` stands for any part of one step, and a leading dot starts at the root. One that matches nothing is an error.
    - A class, for the arrays inside its instances.
    - A function of an array.
    """
    answers = (a and not b for a, b in zip(_chosen(pytree, where), _chosen(pytree, exclude), strict=True))
    return tree.map(lambda leaf: has_array_type(leaf) and next(answers), pytree)


def summary(pytree: PyTree, depth: int | None = None) -> str:
    """A table of the arrays, with their numbers of elements and bytes. It also takes what `filter_eval_shape` gives.

    Those that share the first `depth` steps of their paths share a row.
    """
    arrays, paths = _arrays_with_paths(pytree)
    return layers.summary_table(paths, arrays, depth)
