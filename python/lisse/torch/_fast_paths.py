"""Decompositions of the operators that torch.nn's transformer layers become when no gradient is needed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

aten = torch.ops.aten

_PADDING_MASK = 1  # of the kinds of mask, the one with a row for each example


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The mask hides a key wherever it isn't zero."""
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in projections)
    bias = None
    if mask is not None:
        seen = (mask[:, None, None] if mask_type == _PADDING_MASK and mask.ndim == 2 else mask) == 0
        bias = torch.where(seen, *(torch.scalar_tensor(fill, dtype=q.dtype) for fill in (0, -torch.inf)))
    if need_weights:
        scores = q @ k.mT * (width // heads) ** -0.5
        weights = (scores if bias is None else scores + bias).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        mixed, weights = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias)[0], q.new_empty(0)
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    of_attention, (use_gelu, norm_first, epsilon) = arguments[:6], arguments[6:9]
    first_norm, second_norm, up, down = (arguments[start : start + 2] for start in range(9, 17, 2))
    mask, mask_type, *_ = *arguments[17:], None, None

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, *of_attention, mask=mask, need_weights=False, mask_type=mask_type)[0]  # type: ignore[misc]

    def transform(x: Tensor) -> Tensor:
        return functional.linear((functional.gelu if use_gelu else functional.relu)(functional.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (transform, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, x.shape[-1:], *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), x.shape[-1:], *norm, epsilon)
    return x


FAST_PATHS = {
    aten._native_multi_head_attention.default: _attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
