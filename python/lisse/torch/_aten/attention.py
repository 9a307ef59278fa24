"""PyTorch's fused attention as Lisse's. PyTorch puts the heads before the positions, and Lisse after them."""

from typing import Any

import numpy as np

from lisse import _core, nn
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import rule, widened

# The residual that Lisse gives a query that sees no key. PyTorch gives it zeros.
_BLIND = -0.7 * float(np.finfo(np.float32).max)


def _swapped(*arrays: Array) -> list[Array]:
    return [jnp.swapaxes(x, 1, 2) for x in arrays]


def _options(is_causal: bool, mask: Array | None, scale: float | None) -> dict[str, Any]:
    is_boolean = mask is not None and mask.dtype.kind == "b"
    bias, mask = (None, mask) if is_boolean else (mask, None)
    return {"bias": bias, "mask": mask, "scale": scale, "is_causal": is_causal}


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    query: Array, key: Array, value: Array, dropout: float, is_causal: bool, mask: Array | None, scale: float | None
) -> list[Array]:
    """The output and the log-sum-exp. PyTorch never gives this operator a dropout."""
    operands = _swapped(widened(query), widened(key), widened(value))
    output, residual = nn.dot_product_attention(*operands, return_residual=True, **_options(is_causal, mask, scale))
    if mask is not None:
        is_blind = residual == _BLIND
        output, residual = jnp.where(is_blind[..., None], 0, output), jnp.where(is_blind, 0, residual)
    return _swapped(output, residual)


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_gradients(
    cotangent: Array,
    query: Array,
    key: Array,
    value: Array,
    output: Array,
    residual: Array,
    dropout: float,
    is_causal: bool,
    mask: Array | None,
    scale: float | None,
) -> list[Array]:
    arrays = _swapped(query, key, value, output, residual, cotangent)
    return _swapped(*_core.torch.attention_gradients(*arrays, **_options(is_causal, mask, scale)))
