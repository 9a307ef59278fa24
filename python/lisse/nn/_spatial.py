"""Convolutions and pooling, of inputs of shape `[..., channels, spatial axes...]`."""

import math
from collections.abc import Callable
from typing import ClassVar

from lisse import lax
from lisse._core import Array, layers
from lisse._core import numpy as jnp
from lisse._models.module import Module, field
from lisse.nn._layer import Key, Padding, Sizes, over_leading_axes
from lisse.typing import ArrayLike, DTypeLike

_Pads = str | tuple[tuple[int, int], ...]


class Conv(Module):
    """A convolution along any number of spatial axes. A size is one for all of them, or one for each.

    Args:
        padding: a size, or a (before, after) pair for each axis, or "SAME", "SAME_LOWER" or "VALID".
        groups: the channels are cut into this many groups, which don't mix.
        padding_mode: "ZEROS", "REFLECT", "REPLICATE" or "CIRCULAR".
    """

    num_spatial_dims: int = field(static=True)
    weight: Array
    bias: Array | None
    in_channels: int = field(static=True)
    out_channels: int = field(static=True)
    kernel_size: tuple[int, ...] = field(static=True)
    stride: tuple[int, ...] = field(static=True)
    padding: _Pads = field(static=True)
    dilation: tuple[int, ...] = field(static=True)
    groups: int = field(static=True)
    use_bias: bool = field(static=True)
    padding_mode: str = field(static=True)

    def __init__(
        self,
        num_spatial_dims: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        use_bias: bool = True,
        padding_mode: str = "ZEROS",
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        geometry = num_spatial_dims, in_channels, out_channels, kernel_size, stride, padding, None, dilation
        vars(self).update(layers.new_conv(*geometry, groups, use_bias, padding_mode, dtype, key))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.conv(self, x)


class ConvTranspose(Module):
    """A convolution that undoes the shapes of a `Conv` with this stride and padding, and so can make a signal longer.

    Args:
        output_padding: added to the end of each axis; less than the stride.
        padding_mode: "ZEROS", or "CIRCULAR" with "SAME" or "SAME_LOWER" padding.
    """

    num_spatial_dims: int = field(static=True)
    weight: Array
    bias: Array | None
    in_channels: int = field(static=True)
    out_channels: int = field(static=True)
    kernel_size: tuple[int, ...] = field(static=True)
    stride: tuple[int, ...] = field(static=True)
    padding: _Pads = field(static=True)
    output_padding: tuple[int, ...] = field(static=True)
    dilation: tuple[int, ...] = field(static=True)
    groups: int = field(static=True)
    use_bias: bool = field(static=True)
    padding_mode: str = field(static=True)

    def __init__(
        self,
        num_spatial_dims: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        use_bias: bool = True,
        padding_mode: str = "ZEROS",
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        geometry = num_spatial_dims, in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation
        vars(self).update(layers.new_conv(*geometry, groups, use_bias, padding_mode, dtype, key))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.conv_transpose(self, x)


class _ConvNd(Conv):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        use_bias: bool = True,
        padding_mode: str = "ZEROS",
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        geometry = self._axes, in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*geometry, groups, use_bias, padding_mode, dtype, key=key)


class _ConvTransposeNd(ConvTranspose):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        output_padding: Sizes = 0,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        use_bias: bool = True,
        padding_mode: str = "ZEROS",
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        geometry = self._axes, in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation
        super().__init__(*geometry, groups, use_bias, padding_mode, dtype, key=key)


class Pool(Module):
    """Combines `init` and the elements of each window by `operation`. Padding is `init` too.

    The stride is 1 unless given. `use_ceil` keeps a last window that reaches past the end.
    """

    init: ArrayLike
    operation: Callable[[Array, Array], Array]
    num_spatial_dims: int = field(static=True)
    kernel_size: tuple[int, ...] = field(static=True)
    stride: tuple[int, ...] = field(static=True)
    padding: _Pads = field(static=True)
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


class Conv1d(_ConvNd):
    """A `Conv` along one spatial axis."""

    _axes = 1


class Conv2d(_ConvNd):
    """A `Conv` along two spatial axes."""

    _axes = 2


class Conv3d(_ConvNd):
    """A `Conv` along three spatial axes."""

    _axes = 3


class ConvTranspose1d(_ConvTransposeNd):
    """A `ConvTranspose` along one spatial axis."""

    _axes = 1


class ConvTranspose2d(_ConvTransposeNd):
    """A `ConvTranspose` along two spatial axes."""

    _axes = 2


class ConvTranspose3d(_ConvTransposeNd):
    """A `ConvTranspose` along three spatial axes."""

    _axes = 3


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
