"""Normalising activations, and weights. The arithmetic is at least float32."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, Literal, TypeVar

from lisse._core import Array, layers
from lisse._models.filters import tree_at
from lisse._models.module import Module, field
from lisse._transforms.batching import axis_label
from lisse.nn._layer import NO_STATE, Key, Sizes, replaced
from lisse.nn._state import State, StatefulLayer, StateIndex
from lisse.typing import ArrayLike, DTypeLike

_Layer = TypeVar("_Layer")


def _with_state(y: Array, state: Any) -> Any:
    """The norms with no state pass one through, so that they can stand in for `BatchNorm`."""
    return y if state is NO_STATE else (y, state)


class _LastAxesNorm(Module):
    shape: tuple[int, ...] = field(static=True)
    eps: float = field(static=True)
    use_weight: bool = field(static=True)
    use_bias: bool = field(static=True)
    weight: Array | None
    bias: Array | None


class LayerNorm(_LastAxesNorm):
    """Gives the last axes of x, of this `shape`, a mean of 0 and a variance of 1. Then scales and shifts them."""

    def __init__(
        self,
        shape: Sizes,
        eps: float = 1e-5,
        use_weight: bool = True,
        use_bias: bool = True,
        dtype: DTypeLike | None = None,
        *,
        elementwise_affine: bool | None = None,
    ) -> None:
        if elementwise_affine is not None:
            use_weight = use_bias = elementwise_affine
        vars(self).update(layers.new_layer_norm(shape, eps, use_weight, use_bias, dtype))

    def __call__(self, x: ArrayLike, state: State = NO_STATE, *, key: Key = None) -> Any:
        return _with_state(layers.layer_norm(self, x), state)


class RMSNorm(_LastAxesNorm):
    """As `LayerNorm`, but it divides by the root of the mean square, and takes no mean away."""

    def __init__(
        self,
        shape: Sizes,
        eps: float = 1e-5,
        use_weight: bool = True,
        use_bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        vars(self).update(layers.new_rms_norm(shape, eps, use_weight, use_bias, dtype))

    def __call__(self, x: ArrayLike, state: State = NO_STATE, *, key: Key = None) -> Any:
        return _with_state(layers.rms_norm(self, x), state)


class GroupNorm(Module):
    """Normalises each group of channels.

    An example has the shape `[channels, ...]` with any number of axes, so `batch_ndim` must say how many come before.
    """

    groups: int = field(static=True)
    channels: int | None = field(static=True)
    eps: float = field(static=True)
    channelwise_affine: bool = field(static=True)
    weight: Array | None
    bias: Array | None

    def __init__(
        self,
        groups: int,
        channels: int | None = None,
        eps: float = 1e-5,
        channelwise_affine: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        vars(self).update(layers.new_group_norm(groups, channels, eps, channelwise_affine, dtype))

    def __call__(self, x: ArrayLike, state: State = NO_STATE, *, key: Key = None, batch_ndim: int = 0) -> Any:
        return _with_state(layers.group_norm(self, x, batch_ndim), state)


class BatchNorm(StatefulLayer):
    """Normalises each channel of examples of shape `[channels, ...]` across the batch, and keeps running statistics.

    The batch is the `vmap`s that have one of the names in `axis_name`, and the first `batch_ndim` axes of x. While
    training, the mode "batch" normalises by the batch's own statistics, and "ema" by the running ones.
    """

    weight: Array | None
    bias: Array | None
    ema_first_time_index: StateIndex[Array] | None
    ema_state_index: StateIndex[tuple[Array, Array]] | None
    batch_counter: StateIndex[Array] | None
    batch_state_index: StateIndex[tuple[Array, Array]] | None
    axis_name: Hashable | Sequence[Hashable]
    inference: bool
    input_size: int = field(static=True)
    eps: float = field(static=True)
    channelwise_affine: bool = field(static=True)
    momentum: float = field(static=True)
    mode: Literal["ema", "batch"] = field(static=True)

    def __init__(
        self,
        input_size: int,
        axis_name: Hashable | Sequence[Hashable] = (),
        eps: float = 1e-5,
        channelwise_affine: bool = True,
        momentum: float = 0.99,
        inference: bool = False,
        dtype: DTypeLike | None = None,
        mode: Literal["ema", "batch"] = "ema",
    ) -> None:
        self.axis_name = axis_name
        vars(self).update(layers.new_batch_norm(input_size, eps, channelwise_affine, momentum, inference, dtype, mode))

    def __call__(
        self, x: ArrayLike, state: State, *, key: Key = None, inference: bool | None = None, batch_ndim: int = 0
    ) -> tuple[Array, State]:
        layer = self if inference is None else replaced(self, inference=inference)
        is_ema = self.mode == "ema"
        progress: Any = self.ema_first_time_index if is_ema else self.batch_counter
        moments: Any = self.ema_state_index if is_ema else self.batch_state_index
        names = self.axis_name if isinstance(self.axis_name, tuple | list) else [self.axis_name]
        labels = [axis_label(name) for name in names if name is not None]
        y, count, running = layers.batch_norm(layer, x, state.get(progress), state.get(moments), labels, batch_ndim)
        return y, state if layer.inference else state.set(progress, count).set(moments, running)


def _with_weight(layer: Any, name: str, weight: Array) -> Any:
    return tree_at(lambda inner: getattr(inner, name), layer, weight)


class WeightNorm(Module, Generic[_Layer]):
    """Learns the length `g` of each slice of a layer's weight along `axis`, or of all, apart from its direction."""

    layer: _Layer
    g: Array
    weight_name: str = field(static=True)
    axis: int | None = field(static=True)

    def __init__(self, layer: _Layer, weight_name: str = "weight", axis: int | None = 0) -> None:
        self.layer, self.weight_name, self.axis = layer, weight_name, axis
        self.g = layers.weight_lengths(getattr(layer, weight_name), axis)

    def __call__(self, x: Any, *, key: Key = None) -> Any:
        weight = layers.with_lengths(getattr(self.layer, self.weight_name), self.g, self.axis)
        return _with_weight(self.layer, self.weight_name, weight)(x)


class SpectralNorm(StatefulLayer, Generic[_Layer]):
    """Divides a layer's weight by an estimate of its greatest singular value, which each training call improves."""

    layer: _Layer
    weight_name: str = field(static=True)
    uv_index: StateIndex[tuple[Array, ...]]
    num_power_iterations: int = field(static=True)
    eps: float = field(static=True)
    inference: bool

    def __init__(
        self,
        layer: _Layer,
        weight_name: str,
        num_power_iterations: int = 1,
        eps: float = 1e-12,
        inference: bool = False,
        *,
        key: ArrayLike,
    ) -> None:
        self.layer, self.weight_name, self.num_power_iterations = layer, weight_name, num_power_iterations
        self.eps, self.inference = eps, inference
        self.uv_index = StateIndex(tuple(layers.singular_vectors(getattr(layer, weight_name), eps, key)))

    def __call__(self, x: Any, state: State, *, key: Key = None, inference: bool | None = None) -> tuple[Any, State]:
        rounds = 0 if (self.inference if inference is None else inference) else self.num_power_iterations
        weight = getattr(self.layer, self.weight_name)
        weight, vectors = layers.over_singular_value(weight, state.get(self.uv_index), rounds, self.eps)
        y = _with_weight(self.layer, self.weight_name, weight)(x)
        return y, state.set(self.uv_index, tuple(vectors)) if rounds else state
