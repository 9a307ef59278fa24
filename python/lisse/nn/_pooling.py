"""Pooling, of inputs of shape `[..., channels, spatial axes...]`."""

import math
from collections.abc import Callable
from typing import ClassVar

from lisse import lax
from lisse._core import Array, layers
from lisse._core import numpy as jnp
from lisse._models.module import Module, field
from lisse.nn._layer import Key, Padding, Pads, Sizes, over_leading_axes
from lisse.typing import ArrayLike


class Pool(Module):
    """Combines `init` and the elements of each window by `operation`. Padding is `init` too.

    The stride is 1 unless given. `use_ceil` keeps a last window that reaches past the end.
    """

    init: ArrayLike
    operation: Callable[[Array, Array], Array]
    num_spatial_dims: int = field(static=True)
    kernel_size: tuple[int, ...] = field(static=True)
    stride: tuple[int, ...] = field(static=True)
    padding: Pads = field(static=True)
    use_ceil: bool = field(static=True)

    def __init__(
        self,
        init: ArrayLike,
        operation: Callable[[Array, Array], Array],
        num_spatial_dims: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        use_ceil: bool = False,
    ) -> None:
        self.init, self.operation = init, operation
        vars(self).update(layers.new_pool(num_spatial_dims, kernel_size, stride, padding, use_ceil))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        pooled: Array = lax.reduce_window(x, self.init, self.operation, *layers.pool_windows(self, x))
        return pooled


class _PoolNd(Pool):
    _axes: ClassVar[int]
    _is_max: ClassVar[bool]

    def __init__(self, kernel_size: Sizes, stride: Sizes = 1, padding: Padding = 0, use_ceil: bool = False) -> None:
        init, operation = (-math.inf, lax.max) if self._is_max else (0, lax.add)
        super().__init__(init, operation, self._axes, kernel_size, stride, padding, use_ceil)

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.pool(self, x, self._is_max)


class AdaptivePool(Module):
    """Cuts each spatial axis into `target_shape` runs, the longer ones first. `operation` makes a number of each."""

    target_shape: tuple[int, ...] = field(static=True)
    operation: Callable[[Array], Array]

    def __init__(self, target_shape: Sizes, num_spatial_dims: int, operation: Callable[[Array], Array]) -> None:
        self.operation = operation
        vars(self).update(layers.new_adaptive_pool(target_shape, num_spatial_dims))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.adaptive_pool(
            x, self.target_shape, lambda runs: over_leading_axes(self.operation, runs, runs.ndim - 1)
        )


class _AdaptivePoolNd(AdaptivePool):
    _axes: ClassVar[int]
    _is_max: ClassVar[bool]

    def __init__(self, target_shape: Sizes) -> None:
        super().__init__(target_shape, self._axes, jnp.max if self._is_max else jnp.mean)


class MaxPool1d(_PoolNd):
    """The maximum of each window of a `Pool`, along one spatial axis."""

    _axes, _is_max = 1, True


class MaxPool2d(_PoolNd):
    """The maximum of each window of a `Pool`, along two spatial axes."""

    _axes, _is_max = 2, True


class MaxPool3d(_PoolNd):
    """The maximum of each window of a `Pool`, along three spatial axes."""

    _axes, _is_max = 3, True


class AvgPool1d(_PoolNd):
    """The mean of each window of a `Pool`, padding included, along one spatial axis."""

    _axes, _is_max = 1, False


class AvgPool2d(_PoolNd):
    """The mean of each window of a `Pool`, padding included, along two spatial axes."""

    _axes, _is_max = 2, False


class AvgPool3d(_PoolNd):
    """The mean of each window of a `Pool`, padding included, along three spatial axes."""

    _axes, _is_max = 3, False


class AdaptiveMaxPool1d(_AdaptivePoolNd):
    """The maximum of each run of an `AdaptivePool`, along one spatial axis."""

    _axes, _is_max = 1, True


class AdaptiveMaxPool2d(_AdaptivePoolNd):
    """The maximum of each run of an `AdaptivePool`, along two spatial axes."""

    _axes, _is_max = 2, True


class AdaptiveMaxPool3d(_AdaptivePoolNd):
    """The maximum of each run of an `AdaptivePool`, along three spatial axes."""

    _axes, _is_max = 3, True


class AdaptiveAvgPool1d(_AdaptivePoolNd):
    """The mean of each run of an `AdaptivePool`, along one spatial axis."""

    _axes, _is_max = 1, False


class AdaptiveAvgPool2d(_AdaptivePoolNd):
    """The mean of each run of an `AdaptivePool`, along two spatial axes."""

    _axes, _is_max = 2, False


class AdaptiveAvgPool3d(_AdaptivePoolNd):
    """The mean of each run of an `AdaptivePool`, along three spatial axes."""

    _axes, _is_max = 3, False
