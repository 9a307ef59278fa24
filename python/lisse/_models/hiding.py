"""What the `filter_` transforms share: hiding all but the arrays of a tree, and keeping a module a module."""

import functools
from collections.abc import Callable
from typing import Any

from lisse import tree, tree_util
from lisse._models.filters import has_array_type
from lisse._models.module import Module, bind, field
from lisse._transforms.common import name_of, named_after
from lisse.typing import PyTree

Function = Callable[..., Any]


class Static:
    """A leaf that is part of the structure."""

    def __init__(self, value: Any) -> None:
        self.value = value


tree_util.register_pytree_node(
    Static, lambda node: ((), (type(node.value), node.value)), lambda data, _: Static(data[1])
)


def hidden(pytree: PyTree) -> PyTree:
    """The tree with only its arrays as leaves. `revealed` undoes it."""
    return tree.map(lambda leaf: leaf if has_array_type(leaf) else Static(leaf), pytree)


def revealed(pytree: PyTree) -> PyTree:
    return tree.map(
        lambda leaf: leaf.value if isinstance(leaf, Static) else leaf,
        pytree,
        is_leaf=lambda node: isinstance(node, Static),
    )


def on_hidden(fun: Function) -> Function:
    """`fun`, between trees in which only the arrays are leaves."""

    def call(first: PyTree, rest: PyTree, kwargs: PyTree) -> PyTree:
        first, rest, kwargs = revealed((first, rest, kwargs))
        return hidden(fun(*first, *rest, **kwargs))

    call.__name__ = call.__qualname__ = name_of(fun)
    return call


def for_each_leaf(specs: PyTree, pytree: PyTree) -> list[Any]:
    """A value for each leaf, from a prefix tree of values, Nones and functions of a leaf."""
    values: list[Any] = []

    def add(spec: Any, subtree: PyTree) -> None:
        values.extend(spec(leaf) if callable(spec) else spec for leaf in tree.leaves(subtree))

    tree.map(add, specs, pytree, is_leaf=lambda node: node is None)
    return values


class Filtered:
    """A transformed function, which is a method if it is found in a class."""

    def __init__(self, fun: Function, transformed: Function) -> None:
        named_after(fun, self)
        self._fun, self._transformed = fun, transformed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return revealed(self._transformed(*hidden((args[:1], args[1:], kwargs))))

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else bind(self, instance)


class _Transformed(Module):
    """A transformed module. It is a module too, so that its weights are still leaves of a model that holds it."""

    fun: Function
    transform: Function = field(static=True)
    options: tuple[tuple[Any, ...], dict[str, Any]] = field(static=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.transform(functools.partial(self.fun), *self.options[0], **self.options[1])(*args, **kwargs)


def keeping_modules(transform: Function) -> Function:
    """Makes a transform give a module when it is given one, and a decorator when it is given no function."""

    @functools.wraps(transform)
    def apply(fun: Function | None = None, *args: Any, **options: Any) -> Any:
        if fun is None:
            return functools.partial(apply, **options)
        return (
            _Transformed(fun, transform, (args, options))
            if isinstance(fun, Module)
            else transform(fun, *args, **options)
        )

    return apply
