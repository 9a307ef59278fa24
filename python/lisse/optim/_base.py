"""What a transformation is, and what C++ calls to understand one that is written in Python."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from lisse import _core, tree
from lisse._models.module import Module
from lisse._transforms.abstract import ShapeDtypeStruct, eval_shape
from lisse.optim._states import EmptyState
from lisse.typing import ArrayLike, PyTree

Params: TypeAlias = PyTree
Updates: TypeAlias = PyTree
OptState: TypeAlias = PyTree
Schedule: TypeAlias = Callable[[Any], Any]
ScalarOrSchedule: TypeAlias = ArrayLike | Schedule
MaskOrFn: TypeAlias = PyTree
TransformInitFn: TypeAlias = Callable[[Params], OptState]
TransformUpdateFn: TypeAlias = Callable[..., tuple[Updates, OptState]]
TransformUpdateExtraArgsFn: TypeAlias = TransformUpdateFn


class GradientTransformation(NamedTuple):
    """Two pure functions: `init(params)` gives a state, and `update(updates, state, params)` the next of both."""

    init: TransformInitFn
    update: TransformUpdateFn


class GradientTransformationExtraArgs(GradientTransformation):
    """A transformation whose `update` also takes any keyword arguments, such as the loss."""


Optimizer: TypeAlias = GradientTransformationExtraArgs


class MuonDimensionNumbers(NamedTuple):
    """The axes of a weight that make a matrix's rows and columns. Any others count matrices."""

    reduction_axis: Sequence[int] | int = 0
    output_axis: Sequence[int] | int = 1


def with_extra_args_support(tx: GradientTransformation) -> Optimizer:
    """The transformation, made to ignore extra arguments if it takes none."""
    if isinstance(tx, GradientTransformationExtraArgs):
        return tx
    if not (hasattr(tx, "init") and hasattr(tx, "update")):
        _core.fail("DTypeError", f"expected an optimizer, but got {tx!r:.80}", "optim.adam(1e-3) makes one")
    return Optimizer(tx.init, lambda updates, state, params=None, **_: tx.update(updates, state, params))


def is_model(function: Callable[..., Any]) -> bool:
    """A module may be a schedule that is learned, but not if it can't map a step to a number."""
    if not isinstance(function, Module):
        return False
    with contextlib.suppress(Exception):  # a model may refuse a scalar in any way
        return bool(eval_shape(function, ShapeDtypeStruct((), "int32")).shape)
    return True


def init_empty_state(params: Params) -> EmptyState:
    """The `init` of a transformation that remembers nothing."""
    return EmptyState()


def stateless(f: Callable[[Updates, Params], Updates]) -> Optimizer:
    """The transformation `f(updates, params)`."""
    return Optimizer(init_empty_state, lambda updates, state, params=None, **_: (f(updates, params), state))


def stateless_with_tree_map(f: Callable[[Any, Any], Any]) -> Optimizer:
    """The transformation `f(update, param)` of each leaf. `param` is None if no parameters were given."""
    return stateless(lambda us, ps: tree.map(lambda u: f(u, None), us) if ps is None else map_present(f, us, ps))


def scale_gradient(inputs: PyTree, scale: ArrayLike) -> PyTree:
    """The inputs as they are, with their derivatives multiplied by `scale`. At -1 it reverses a gradient."""
    return tree.map(lambda x: _core.optim_support.scale_gradient(x, scale) if isinstance(x, _core.Array) else x, inputs)


def map_present(f: Callable[..., Any], first: PyTree, *rest: PyTree) -> PyTree:
    """`tree.map`, in which the first tree may have None where the others have more."""
    return tree.map(lambda x, *others: None if x is None else f(x, *others), first, *rest, is_leaf=lambda x: x is None)


def per_leaf(spec: PyTree, params: Params) -> list[Any]:
    """The choice for each leaf, from a prefix of the parameters or a function that gives one."""
    # A model can be called too, but as a mask its leaves can't.
    if callable(spec) and all(map(callable, tree.leaves(spec))):
        spec = spec(params)
    choices: list[Any] = []
    tree.map(
        lambda choice, part: choices.extend([choice] * len(tree.leaves(part))),
        spec,
        params,
        is_leaf=lambda node: node is None or isinstance(node, MuonDimensionNumbers),
    )
    return choices


def loss_at(params: Params, extra_args: dict[str, Any]) -> Any:
    """Calls `value_fn` with those of the other extra arguments that it takes."""
    value_fn = extra_args["value_fn"]
    others = {name: value for name, value in extra_args.items() if name not in ("value", "grad", "value_fn")}
    if others:
        parameters = inspect.signature(value_fn).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            others = {name: value for name, value in others.items() if name in parameters}
    return value_fn(params, **others)
