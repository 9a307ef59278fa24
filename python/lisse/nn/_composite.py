"""Layers made of other layers."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from lisse import _core, lax, random, tree, tree_util
from lisse._core import numpy as jnp
from lisse._models.filters import combine, is_array, partition, tree_at, tree_equal
from lisse._models.module import Module, field
from lisse._models.printing import tree_pformat
from lisse._models.transforms import filter_eval_shape
from lisse._transforms.checkpoint import checkpoint
from lisse._transforms.common import name_of, parameters_of
from lisse.nn._layer import NO_STATE, Key, replaced
from lisse.nn._state import State, StatefulLayer, indices_in, is_index, is_stateful
from lisse.typing import PyTree

_T = TypeVar("_T")


class Lambda(Module):
    """A function of one argument, as a layer."""

    fn: Callable[[Any], Any]

    def __call__(self, x: Any, *, key: Key = None) -> Any:
        return self.fn(x)


def _call_with_key(layer: Callable[..., Any], x: Any, key: Key) -> Any:
    try:
        return layer(x, key=key)
    except TypeError:
        parameters = parameters_of(layer)
        if parameters is None or any(p.name == "key" or p.kind == p.VAR_KEYWORD for p in parameters):
            raise
    summary = f"Sequential calls each layer with key=, which {name_of(layer)} doesn't take"
    _core.fail("DTypeError", summary, "wrap it in nn.Lambda, as in nn.Lambda(nn.relu), or add the parameter key=None")


class Sequential(StatefulLayer):
    """Calls its layers in turn, each as `layer(x, key=key)` with a key of its own. Given a state, it returns one."""

    layers: tuple[Any, ...]

    def __init__(self, layers: Iterable[Callable[..., Any]]) -> None:
        self.layers = tuple(layers)

    def is_stateful(self) -> bool:
        return any(map(is_stateful, self.layers))

    def __call__(self, x: Any, state: State = NO_STATE, *, key: Key = None) -> Any:
        keys = [None] * len(self.layers) if key is None else random.split(key, len(self.layers))
        for layer, own in zip(self.layers, keys, strict=True):
            if not is_stateful(layer):
                x = _call_with_key(layer, x, own)
            elif state is NO_STATE:
                hint = "make the model with make_with_state, and call it as model(x, state)"
                _core.fail("ValueError", f"Sequential was given no state for its {type(layer).__name__}", hint)
            else:
                x, state = layer(x, state=state, key=own)
        return x if state is NO_STATE else (x, state)

    def __getitem__(self, i: int | slice) -> Any:
        return Sequential(self.layers[i]) if isinstance(i, slice) else self.layers[i]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


def _stack(layers: Sequence[PyTree]) -> PyTree:
    if not layers:
        _core.fail("ValueError", "Stacked needs at least one layer")

    def with_first_markers(layer: PyTree) -> PyTree:
        markers = (index.marker for index in indices_in(layers[0]))
        return tree.map(
            lambda x: replaced(x, marker=next(markers, None)) if is_index(x) else x, layer, is_leaf=is_index
        )

    def stack_leaf(path: Any, first: Any, *rest: Any) -> Any:
        for other in rest:
            is_alike = all(map(is_array, (first, other))) and (first.shape, first.dtype) == (other.shape, other.dtype)
            if not is_alike and (is_array(first) or is_array(other) or first != other):
                found = f"{tree_util.keystr(path)} is {tree_pformat(first)} in one and {tree_pformat(other)} in another"
                _core.fail("ShapeError", f"Stacked needs identical layers, but {found}")
        return jnp.stack([first, *rest]) if is_array(first) else first

    return tree.map_with_path(stack_leaf, *map(with_first_markers, layers))


class Stacked(StatefulLayer):
    """Identical layers, run in turn by a scan: they are traced and compiled once, however many there are.

    Args:
        layers: a list of layers, or one whose arrays have a leading axis, as `filter_vmap(Block)(keys)` gives.
        checkpoint: if true, a gradient keeps only each layer's input, and computes the rest again. A policy from
            `lisse.checkpoint_policies` lets it keep more.
    """

    layers: PyTree
    length: int = field(static=True)
    checkpoint: bool | Callable[..., bool] = field(static=True)

    def __init__(self, layers: PyTree, checkpoint: bool | Callable[..., bool] = False) -> None:
        self.checkpoint = checkpoint
        if isinstance(layers, list | tuple):
            self.layers, self.length = _stack(layers), len(layers)
            return
        lengths = {leaf.shape[:1] for leaf in tree.leaves(layers) if is_array(leaf)}
        if len(lengths) != 1 or () in lengths:
            _core.fail("ShapeError", f"Stacked needs a list, or arrays of one length, but got {tree_pformat(layers)}")
        self.layers, self.length = layers, lengths.pop()[0]

    def is_stateful(self) -> bool:
        return bool(indices_in(self.layers))

    def __call__(self, x: Any, *args: Any, state: State | None = None, key: Key = None, **kwargs: Any) -> Any:
        """`x = layer(x, *args, **kwargs)` for each layer. A key is split among them.

        With a state, it is `x, state = layer(x, *args, state=state, **kwargs)`, and the state is returned too.
        """
        if args and isinstance(args[0], State):
            state, args = args[0], args[1:]
        own_state = state.substate(self.layers) if state is not None and self.is_stateful() else None

        def step(x: Any, layer: Any, key: Key, part: State | None) -> Any:
            keywords = kwargs if key is None else {**kwargs, "key": key}
            return (layer(x, *args, **keywords), None) if part is None else layer(x, *args, state=part, **keywords)

        keys = None if key is None else random.split(key, self.length)
        x, own_state = self._scan(step, x, keys, own_state)
        if state is None:
            return x
        return x, state if own_state is None else state.update(own_state)

    def fold(self, f: Callable[[Any, _T, Any], _T], x: _T, xs: PyTree = None) -> _T:
        """`x = f(layer, x, slice)`, for each layer and its slice of `xs`."""
        result: _T = self._scan(lambda x, layer, own: (f(layer, x, own), None), x, xs)[0]
        return result

    def _scan(self, step: Callable[..., Any], x: Any, *xs: PyTree) -> tuple[Any, Any]:
        arrays, rest = partition(self.layers, is_array)

        def on_slices(x: Any, slices: tuple[Any, ...]) -> Any:
            return step(x, combine(slices[0], rest), *slices[1:])

        policy = self.checkpoint if callable(self.checkpoint) else None
        body = checkpoint(on_slices, prevent_cse=False, policy=policy) if self.checkpoint else on_slices
        return lax.scan(body, x, (arrays, *xs), length=self.length)

    def __getitem__(self, i: int) -> Any:
        position = range(self.length)[operator.index(i)]
        return tree.map(lambda leaf: leaf[position] if is_array(leaf) else leaf, self.layers)

    def __len__(self) -> int:
        return self.length


class _Elsewhere(Module):
    """Stands where a shared part belongs."""


class Shared(Module):
    """A tree in which some parts stand in two places, as tied embeddings do. Calling it gives the whole tree.

    `where` picks the copies, as for `tree_at`, and `get` their sources. Only the sources are leaves, so they get both
    gradients, and the two can't drift apart.
    """

    pytree: PyTree
    where: Callable[[PyTree], Any]
    get: Callable[[PyTree], Any]

    def __init__(self, pytree: PyTree, where: Callable[[PyTree], Any], get: Callable[[PyTree], Any]) -> None:
        source, copy = filter_eval_shape(get, pytree), filter_eval_shape(where, pytree)
        if not tree_equal(source, copy):
            _core.fail("ShapeError", f"Shared cannot put {tree_pformat(source)} in the place of {tree_pformat(copy)}")
        self.pytree, self.where, self.get = tree_at(where, pytree, replace_fn=lambda _: _Elsewhere()), where, get

    def __call__(self) -> PyTree:
        return tree_at(self.where, self.pytree, self.get(self.pytree))
