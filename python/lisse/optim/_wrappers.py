"""The wrappers whose arguments only Python can take apart."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from lisse import _core, tree
from lisse._core import Array
from lisse._core import optim_support as support
from lisse.optim._base import (
    GradientTransformation,
    MaskOrFn,
    Optimizer,
    OptState,
    Params,
    Schedule,
    Updates,
    with_extra_args_support,
)
from lisse.optim._fields import get
from lisse.optim._states import MaskedNode
from lisse.typing import DTypeLike, PyTree


def _masking_extra_args(inner: GradientTransformation) -> Optimizer:
    """Gives `inner` each extra argument that is a tree like the updates with the same leaves masked."""
    inner = with_extra_args_support(inner)

    def is_masked(node: Any) -> bool:
        return isinstance(node, MaskedNode)

    def update(updates: Updates, state: OptState, params: Params = None, **extra_args: Any) -> tuple[Updates, OptState]:
        whole = tree.structure(updates, is_leaf=is_masked)
        for name, value in extra_args.items():
            if tree.structure(value) == whole:
                extra_args[name] = tree.map(lambda u, x: u if is_masked(u) else x, updates, value, is_leaf=is_masked)
        return inner.update(updates, state, params, **extra_args)

    return Optimizer(inner.init, update)


def masked(inner: GradientTransformation, mask: MaskOrFn, *, mask_compatible_extra_args: bool = False) -> Optimizer:
    """Transforms the leaves that the mask picks. The others pass through unchanged, which doesn't freeze them.

    The mask is a prefix of the parameters with bools for leaves, or a function of them that gives one.
    """
    return support.masked(_masking_extra_args(inner) if mask_compatible_extra_args else inner, mask)


def partition(
    transforms: Mapping[Hashable, GradientTransformation],
    param_labels: PyTree,
    *,
    mask_compatible_extra_args: bool = False,
) -> Optimizer:
    """Gives each leaf to the transformation that its label names. The labels are given as a mask is."""
    if mask_compatible_extra_args:
        transforms = {label: _masking_extra_args(inner) for label, inner in transforms.items()}
    return support.partition(transforms.items(), param_labels)


def selective_transform(optimizer: GradientTransformation, *, freeze_mask: MaskOrFn) -> Optimizer:
    """Freezes the leaves that the mask picks, with no state for them, and optimizes the others."""
    labels = tree.map(lambda is_frozen: "freeze" if is_frozen else "train", freeze_mask)
    return partition({"train": optimizer, "freeze": _core.optim.set_to_zero()}, labels)


class MultiSteps:
    """Gradient accumulation: `opt` takes one step for every k gradients, and the updates in between are zero.

    Args:
        every_k_schedule: k, or a function that gives it from the number of steps that `opt` has taken.
        use_grad_mean: whether `opt` gets the mean of the gradients, or their sum.
        should_skip_update_fn: leaves gradients out, as `skip_not_finite` does.
    """

    def __init__(
        self,
        opt: GradientTransformation,
        every_k_schedule: int | Schedule,
        use_grad_mean: bool = True,
        should_skip_update_fn: Callable[[Updates, Array, Params], tuple[Array, PyTree]] | None = None,
        accumulator_dtype: DTypeLike | None = None,
    ) -> None:
        self.init, self.update = support.multi_steps(
            opt, every_k_schedule, use_grad_mean, should_skip_update_fn, accumulator_dtype
        )
        self.inner_opt = with_extra_args_support(opt)

    def has_updated(self, state: OptState) -> Array:
        """Whether the update that gave this state was a step of the inner optimizer."""
        return support.has_updated(state)

    def gradient_transformation(self) -> Optimizer:
        """Its `init` and `update`."""
        return Optimizer(self.init, self.update)


def _is_hyperparam(value: Any) -> bool:
    if callable(value):
        return not isinstance(value, type) and not hasattr(value, "dtype")  # a dtype can be called too
    return isinstance(value, int | float | Array | np.ndarray | np.number) and not isinstance(value, bool)


def inject_hyperparams(
    inner_factory: Callable[..., GradientTransformation],
    static_args: str | Iterable[str] = (),
    hyperparam_dtype: DTypeLike | None = None,
) -> Callable[..., Optimizer]:
    """The factory, made to keep its numeric arguments in `state.hyperparams`, where they can be read and changed.

    Any of them may then be a schedule. Name in `static_args` those that must stay as they are, such as a size or a mask
    that is a function.
    """
    static = {static_args} if isinstance(static_args, str) else set(static_args)
    signature = inspect.signature(inner_factory)
    if unknown := static - set(signature.parameters):
        _core.fail("ValueError", f"static_args names {sorted(unknown)}, but the factory takes {signature}")

    @functools.wraps(inner_factory)
    def factory(*args: Any, **kwargs: Any) -> Optimizer:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                given.update(given.pop(name))
        injected = {name: value for name, value in given.items() if name not in static and _is_hyperparam(value)}
        fixed = {name: value for name, value in given.items() if name not in injected}
        return support.inject(functools.partial(inner_factory, **fixed), injected, hyperparam_dtype)

    return factory


def value_and_grad_from_state(value_fn: Callable[..., Any]) -> Callable[..., tuple[Array, Updates]]:
    """Like `value_and_grad`, but the function takes `state=` too, and reuses what a line search has left there."""

    def value_and_grad(params: Params, *args: Any, state: OptState, **kwargs: Any) -> tuple[Array, Updates]:
        value, grad = get(state, "value"), get(state, "grad")
        return support.from_state(lambda at: value_fn(at, *args, **kwargs), params, value, grad)

    return value_and_grad
