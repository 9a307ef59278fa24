"""Matrix products, convolutions and Fourier transforms."""

from functools import partial
from typing import Any

import lisse
from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.elementwise import scaled
from lisse.torch._aten.table import Ints, Number, convert, for_each_axis, on_axis, rule, working_dtype
from lisse.typing import DType

rule("mm bmm")(jnp.matmul)


@rule("addmm")
def add_product(bias: Array, a: Array, b: Array, beta: Number, alpha: Number, *, dtype: DType) -> Array:
    """A beta of 0 drops the bias, even if it is NaN."""
    product = scaled(jnp.matmul(a, b, preferred_element_type=working_dtype(dtype)), alpha)
    return product if beta == 0 else product + scaled(convert(bias, product.dtype), beta)


def _convolve(
    x: Array, weight: Array, stride: Ints, padding: Ints, dilation: Ints, transposed: bool, extra: Ints, groups: int
) -> Array:
    rank = weight.ndim - 2
    stride, padding, dilation, extra = (for_each_axis(each, rank) for each in (stride, padding, dilation, extra))
    convolve = partial(
        lax.conv_general_dilated,
        rhs_dilation=dilation,
        feature_group_count=groups,
        preferred_element_type=working_dtype(x.dtype),
    )
    if not transposed:
        return convolve(x, weight, stride, [(each, each) for each in padding])
    inputs, outputs, *taps = weight.shape
    exchanged = jnp.swapaxes(weight.reshape(groups, inputs // groups, outputs, *taps), 1, 2)
    kernel = lax.rev(exchanged.reshape(groups * outputs, inputs // groups, *taps), range(2, 2 + rank))
    margins = [dilation[axis] * (taps[axis] - 1) - padding[axis] for axis in range(rank)]
    return convolve(
        x, kernel, [1] * rank, [(margin, margin + extra[axis]) for axis, margin in enumerate(margins)], stride
    )


@rule("convolution")
def convolution(x: Array, weight: Array, bias: Array | None, *geometry: Any) -> Array:
    result = _convolve(x, weight, *geometry)
    return result if bias is None else result + on_axis(convert(bias, result.dtype), 1, result.ndim)


@rule("convolution_backward")
def convolution_gradients(
    cotangent: Array, x: Array, weight: Array, bias_sizes: Ints | None, *settings: Any
) -> list[Array | None]:
    *geometry, wanted = settings
    result, pull_back = lisse.vjp(lambda x, weight: _convolve(x, weight, *geometry), x, weight)
    cotangent = convert(cotangent, result.dtype)
    gradients = (*pull_back(cotangent), jnp.sum(cotangent, (0, *range(2, x.ndim))))
    return [gradient if is_wanted else None for gradient, is_wanted in zip(gradients, wanted, strict=True)]


# By ATen's number for a normalization: none, by the root of the size, or by the size.
_FORWARD_NORMS, _INVERSE_NORMS = ("backward", "ortho", "forward"), ("forward", "ortho", "backward")


@rule("_fft_r2c")
def real_fft(x: Array, dims: Ints, normalization: int, onesided: bool) -> Array:
    transform = jnp.fft.rfftn if onesided else jnp.fft.fftn
    return transform(x, axes=dims, norm=_FORWARD_NORMS[normalization])


@rule("_fft_c2c")
def complex_fft(x: Array, dims: Ints, normalization: int, forward: bool) -> Array:
    if forward:
        return jnp.fft.fftn(x, axes=dims, norm=_FORWARD_NORMS[normalization])
    return jnp.fft.ifftn(x, axes=dims, norm=_INVERSE_NORMS[normalization])


@rule("_fft_c2r")
def inverse_real_fft(x: Array, dims: Ints, normalization: int, last_size: int) -> Array:
    sizes = [*(x.shape[axis] for axis in dims[:-1]), last_size]
    return jnp.fft.irfftn(x, sizes, dims, _INVERSE_NORMS[normalization])
