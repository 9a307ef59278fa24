"""What a model changes as it runs, such as running means. It is kept apart, so that the model stays a pure function."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeVar

from lisse import _core, tree, tree_util
from lisse._core import numpy as jnp
from lisse._models.filters import tree_at
from lisse._models.module import Module, field
from lisse._models.printing import tree_pformat
from lisse.nn._layer import replaced
from lisse.typing import PyTree

_T = TypeVar("_T")
_P = ParamSpec("_P")


class _Moved(Module):
    """Stands where a first value was, once a `State` has it."""


class StateIndex(Module, Generic[_T]):
    """A layer's place in the `State`. `init` is the tree of arrays that is there at first."""

    marker: Hashable = field(static=True)
    init: _T | _Moved

    def __init__(self, init: _T) -> None:
        self.marker, self.init = object(), init


def is_index(node: Any) -> bool:
    return isinstance(node, StateIndex)


def indices_in(pytree: PyTree) -> list[StateIndex[Any]]:
    return [node for node in tree.leaves(pytree, is_leaf=is_index) if is_index(node)]


def _types_of(value: PyTree) -> Any:
    leaves, structure = tree.flatten(value)
    return structure, [(x.shape, x.dtype) for x in leaves]


class State:
    """The values of a model's `StateIndex`es, as a tree.

    `set` and `update` give a new state, and the old one can't be used again: going on with it would lose the change.
    """

    _held: dict[Hashable, Any] | None

    def __init__(self, model: PyTree) -> None:
        indices = indices_in(model)
        if any(isinstance(index.init, _Moved) for index in indices):
            _core.fail("ValueError", "this model's first state has been moved out", "use what make_with_state returned")
        self._held = {index.marker: tree.map(jnp.asarray, index.init) for index in indices}

    @classmethod
    def _of(cls, values: dict[Hashable, Any]) -> "State":
        state = object.__new__(cls)
        state._held = values
        return state

    @property
    def _values(self) -> dict[Hashable, Any]:
        if self._held is None:
            hint = "pass on the state that the last layer returned; to use one twice, copy it with tree.map"
            _core.fail("ValueError", "this State is out of date, since a newer one was made from it", hint)
        return self._held

    def _at(self, marker: Hashable) -> Any:
        if marker not in self._values:
            hint = "use the model and the state that one call of make_with_state returned"
            _core.fail("ValueError", f"this State has nothing for {marker}", hint)
        return self._values[marker]

    def get(self, item: StateIndex[_T]) -> _T:
        """The value at an index."""
        if not is_index(item):
            _core.fail("DTypeError", f"a State is indexed by a StateIndex, not by {item!r:.80}")
        value: _T = self._at(item.marker)
        return value

    def set(self, item: StateIndex[_T], value: _T) -> "State":
        """The state with a new value, of the same structure, shapes and dtypes, at an index."""
        old, new = self.get(item), tree.map(jnp.asarray, value)
        if _types_of(old) != _types_of(new):
            _core.fail("ShapeError", f"a state of {tree_pformat(old)} cannot be set to {tree_pformat(new)}")
        return self.update(State._of({item.marker: new}))

    def substate(self, pytree: PyTree) -> "State":
        """The part that belongs to some layers of the model."""
        return State._of({index.marker: self.get(index) for index in indices_in(pytree)})

    def update(self, substate: "State") -> "State":
        """The state with such a part put back."""
        for marker in substate._values:
            self._at(marker)
        updated = State._of(self._values | substate._values)
        self._held = None
        return updated

    def __repr__(self) -> str:
        return "State(out of date)" if self._held is None else f"State({tree_pformat(self._held)})"


tree_util.register_pytree_with_keys(
    State,
    lambda state: ([(tree_util.DictKey(key), value) for key, value in state._values.items()], tuple(state._values)),
    lambda markers, values: State._of(dict(zip(markers, values, strict=True))),
    lambda state: (state._values.values(), tuple(state._values)),
)


class StatefulLayer(Module):
    """A layer that `Sequential` calls as `x, state = layer(x, state=state, key=key)`."""

    def is_stateful(self) -> bool:
        """A container of layers overrides this, since it needs a state only if they do."""
        return True


def is_stateful(layer: Any) -> bool:
    return isinstance(layer, StatefulLayer) and layer.is_stateful()


def delete_init_state(model: _T) -> _T:
    """The model without the first values of its state, which would otherwise count among its weights."""
    bare: _T = tree.map(lambda node: replaced(node, init=_Moved()) if is_index(node) else node, model, is_leaf=is_index)
    return bare


def make_with_state(make_model: Callable[_P, _T]) -> Callable[_P, tuple[_T, State]]:
    """Makes a model and its first state: `model, state = make_with_state(Model)(key)`.

    Each index is named by its path, so that a state fits any model that was made in the same way.
    """

    def make(*args: _P.args, **kwargs: _P.kwargs) -> tuple[_T, State]:
        def named(path: Any, node: Any) -> Any:
            return replaced(node, marker=f"state{tree_util.keystr(path)}") if is_index(node) else node

        model = tree.map_with_path(named, make_model(*args, **kwargs), is_leaf=is_index)
        return delete_init_state(model), State(model)

    return make


def _has_flag(node: Any) -> bool:
    if isinstance(node, Module):
        return any(each.name == "inference" for each in dataclasses.fields(node))
    return isinstance(getattr(node, "inference", None), bool)


def inference_mode(pytree: PyTree, value: bool = True) -> PyTree:
    """A copy in which each field named `inference` is `value`: dropout stops, and running statistics are used."""

    def is_inner(node: Any) -> bool:
        return node is not pytree and _has_flag(node)

    switched: Any = tree.map(lambda x: inference_mode(x, value) if is_inner(x) else x, pytree, is_leaf=is_inner)
    if not _has_flag(pytree):
        return switched
    if isinstance(switched, Module):
        return replaced(switched, inference=value)  # it may be static
    return tree_at(lambda node: node.inference, switched, value)
