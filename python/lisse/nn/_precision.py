"""Training in 16 bits: the weights stay wide, and a narrow copy of them computes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lisse import _core, tree
from lisse._core import Array, layers
from lisse._models.derivatives import filter_value_and_grad
from lisse._models.filters import is_inexact_array
from lisse._models.module import Module, field
from lisse.nn._layer import replaced
from lisse.nn._state import State
from lisse.typing import ArrayLike, DTypeLike, PyTree

_T = TypeVar("_T")


def _on_floats(change: Callable[[list[Any]], list[Array]], pytree: _T, keeps_state: bool = False) -> _T:
    leaves, structure = tree.flatten(pytree, is_leaf=lambda node: keeps_state and isinstance(node, State))
    changed = iter(change([leaf for leaf in leaves if is_inexact_array(leaf)]))
    result: _T = tree.unflatten(structure, [next(changed) if is_inexact_array(leaf) else leaf for leaf in leaves])
    return result


def all_finite(pytree: PyTree) -> Array:
    """Whether no array of the tree holds an infinity or a NaN."""
    return layers.all_finite([leaf for leaf in tree.leaves(pytree) if is_inexact_array(leaf)])


class LossScale(Module):
    """A factor on the loss that keeps small gradients from vanishing in float16.

    It falls by `factor` when a gradient overflows, though not below 1, and rises by it after `period` steps in a row
    without. A period of 0 keeps it fixed.
    """

    value: Array
    good_steps: Array
    period: int = field(static=True)
    factor: float = field(static=True)

    def __init__(self, value: float = 32768.0, period: int = 2000, factor: float = 2.0) -> None:
        vars(self).update(layers.new_loss_scale(value, period, factor))

    def scale(self, loss: ArrayLike) -> Array:
        """The loss times the scale, in at least float32."""
        return layers.scale(self, loss)

    def unscale(self, gradients: _T) -> _T:
        """The gradients over the scale, in their own dtypes."""
        return _on_floats(lambda arrays: layers.unscale(self, arrays), gradients)

    def adjust(self, is_finite: ArrayLike) -> "LossScale":
        """The scale for the next step."""
        return replaced(self, **layers.adjust(self, is_finite))


class ScaledStep(NamedTuple):
    """What `Precision.value_and_grad` gives. Unless `is_finite`, the gradients must not be applied."""

    loss: Array
    gradients: PyTree
    is_finite: Array
    loss_scale: LossScale
    aux: Any = None


class Precision(Module):
    """The dtypes in which a model's floats are computed with, kept, and given out. Other leaves are left alone."""

    compute_dtype: DTypeLike = field(static=True, converter=_core.to_dtype, default=np.float32)
    param_dtype: DTypeLike = field(static=True, converter=_core.to_dtype, default=np.float32)
    output_dtype: DTypeLike = field(static=True, converter=_core.to_dtype, default=np.float32)

    def __check_init__(self) -> None:
        for dtype in (self.compute_dtype, self.param_dtype, self.output_dtype):
            layers.floats_as([], dtype)

    def cast_to_compute(self, pytree: _T) -> _T:
        """The tree with its floats in `compute_dtype`. A `State` stays wide, since it changes by small steps."""
        return _on_floats(lambda arrays: layers.floats_as(arrays, self.compute_dtype), pytree, keeps_state=True)

    def cast_to_param(self, pytree: _T) -> _T:
        """The tree with its floats in `param_dtype`."""
        return _on_floats(lambda arrays: layers.floats_as(arrays, self.param_dtype), pytree)

    def cast_to_output(self, pytree: _T) -> _T:
        """The tree with its floats in `output_dtype`."""
        return _on_floats(lambda arrays: layers.floats_as(arrays, self.output_dtype), pytree)

    def loss_scale(self) -> LossScale:
        """A dynamic scale for float16. Other floats have the range of float32, and get a fixed one of 1."""
        scale: LossScale = layers.loss_scale_for(self)
        return scale

    def value_and_grad(
        self,
        fun: Callable[..., Any],
        scale: LossScale,
        model: PyTree,
        /,
        *args: Any,
        has_aux: bool = False,
        **kwargs: Any,
    ) -> ScaledStep:
        """`fun(model, *args, **kwargs)` and its gradient by the model, with all their floats in `compute_dtype`.

        The gradient is that of the loss itself, in the dtypes of the model.
        """

        def scaled(model: PyTree) -> tuple[Array, tuple[Array, Any]]:
            narrow, positional, keywords = self.cast_to_compute((model, args, kwargs))
            result = fun(narrow, *positional, **keywords)
            loss, aux = result if has_aux else (result, None)
            return scale.scale(loss), (loss, aux)

        (_, (loss, aux)), gradients = filter_value_and_grad(scaled, has_aux=True)(model)
        gradients = scale.unscale(gradients)
        is_finite = all_finite(gradients)
        return ScaledStep(self.cast_to_output(loss), gradients, is_finite, scale.adjust(is_finite), aux)
