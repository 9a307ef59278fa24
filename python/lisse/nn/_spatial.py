"""Convolutions, of inputs of shape `[..., channels, spatial axes...]`."""

from typing import ClassVar

from lisse._core import Array, layers
from lisse._models.module import Module, field
from lisse.nn._layer import Key, Padding, Pads, Sizes
from lisse.typing import ArrayLike, DTypeLike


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
    padding: Pads = field(static=True)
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

    # Those of Conv again, since a base class would put output_padding last, and not where Equinox has it.
    num_spatial_dims: int = field(static=True)
    weight: Array
    bias: Array | None
    in_channels: int = field(static=True)
    out_channels: int = field(static=True)
    kernel_size: tuple[int, ...] = field(static=True)
    stride: tuple[int, ...] = field(static=True)
    padding: Pads = field(static=True)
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
