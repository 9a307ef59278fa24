"""Layers for sequences: recurrent cells, attention and rotary positions."""

from collections.abc import Callable
from typing import Any

from lisse._core import Array, layers
from lisse._models.module import Module, field
from lisse.nn._layer import Key, over_leading_axes
from lisse.nn._linear import Dropout, Identity, Linear
from lisse.typing import ArrayLike, DType, DTypeLike


class GRUCell(Module):
    """One step of a gated recurrent unit, from an input and a hidden state to the next hidden state."""

    weight_ih: Array
    weight_hh: Array
    bias: Array | None
    bias_n: Array | None
    input_size: int = field(static=True)
    hidden_size: int = field(static=True)
    use_bias: bool = field(static=True)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        use_bias: bool = True,
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        vars(self).update(layers.new_gru(input_size, hidden_size, use_bias, dtype, key))

    def __call__(self, input: ArrayLike, hidden: ArrayLike, *, key: Key = None) -> Array:
        return layers.gru(self, input, hidden)


class LSTMCell(Module):
    """One step of a long short-term memory. `hidden` is the pair (output, cell), as is the result."""

    weight_ih: Array
    weight_hh: Array
    bias: Array | None
    input_size: int = field(static=True)
    hidden_size: int = field(static=True)
    use_bias: bool = field(static=True)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        use_bias: bool = True,
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        vars(self).update(layers.new_lstm(input_size, hidden_size, use_bias, dtype, key))

    def __call__(
        self, input: ArrayLike, hidden: tuple[ArrayLike, ArrayLike], *, key: Key = None
    ) -> tuple[Array, Array]:
        return layers.lstm(self, input, hidden)


def _project(layer: Any, x: Any) -> Array:
    """A layer that the user has put in place of a `Linear` may take only one vector."""
    return over_leading_axes(layer, x, 0 if type(layer) is Linear else x.ndim - 1)


class MultiheadAttention(Module):
    """Attention between sequences of shape `[..., length, features]`.

    Args:
        key_size, value_size, output_size: `query_size` by default.
        qk_size, vo_size: the features of one head; `query_size // num_heads` by default.
        dropout_p: applies to the attention weights.
        num_kv_heads: fewer than `num_heads` makes groups of queries share a key and a value.
    """

    query_proj: Linear
    key_proj: Linear
    value_proj: Linear
    output_proj: Linear
    dropout: Dropout
    num_heads: int = field(static=True)
    query_size: int = field(static=True)
    key_size: int = field(static=True)
    value_size: int = field(static=True)
    output_size: int = field(static=True)
    qk_size: int = field(static=True)
    vo_size: int = field(static=True)
    use_query_bias: bool = field(static=True)
    use_key_bias: bool = field(static=True)
    use_value_bias: bool = field(static=True)
    use_output_bias: bool = field(static=True)
    num_kv_heads: int = field(static=True)

    def __init__(
        self,
        num_heads: int,
        query_size: int,
        key_size: int | None = None,
        value_size: int | None = None,
        output_size: int | None = None,
        qk_size: int | None = None,
        vo_size: int | None = None,
        use_query_bias: bool = False,
        use_key_bias: bool = False,
        use_value_bias: bool = False,
        use_output_bias: bool = False,
        dropout_p: float = 0.0,
        inference: bool = False,
        dtype: DTypeLike | None = None,
        *,
        num_kv_heads: int | None = None,
        key: ArrayLike,
    ) -> None:
        sizes = key_size, value_size, output_size, qk_size, vo_size, num_kv_heads
        biases = use_query_bias, use_key_bias, use_value_bias, use_output_bias
        vars(self).update(layers.new_multihead(num_heads, query_size, sizes, biases, dropout_p, inference, dtype, key))

    def __call__(
        self,
        query: ArrayLike,
        key_: ArrayLike,
        value: ArrayLike,
        mask: ArrayLike | None = None,
        *,
        key: Key = None,
        inference: bool | None = None,
        deterministic: bool | None = None,
        process_heads: Callable[[Array, Array, Array], tuple[Array, Array, Array]] | None = None,
        is_causal: bool = False,
    ) -> Array:
        """Gives a row for each of the query's.

        Args:
            mask: true where a query may see a key. It broadcasts to `[..., heads, queries, keys]`.
            key: for dropout.
            deterministic: the older name of `inference`.
            process_heads: changes the projected query, key and value, of shape `[..., length, heads, features]`.
            is_causal: a query sees no later key. This is faster than a mask.
        """
        inference = inference if deterministic is None else deterministic
        is_off = isinstance(self.dropout, Identity) or (self.dropout.inference if inference is None else inference)
        projected = _project(self.query_proj, query), _project(self.key_proj, key_), _project(self.value_proj, value)
        p = 0 if is_off else self.dropout.p
        mixed = layers.attend(*projected, self.num_heads, self.num_kv_heads, p, mask, is_causal, key, process_heads)
        return _project(self.output_proj, mixed)


class RotaryPositionalEmbedding(Module):
    """Turns features `i` and `i + embedding_size // 2` of each position by an angle that grows with the position.

    x has the shape `[..., length, embedding_size]`. `dtype` is that of the sines and cosines.
    """

    embedding_size: int = field(static=True)
    theta: float = field(static=True)
    dtype: DType = field(static=True)

    def __init__(self, embedding_size: int, theta: float = 10_000.0, dtype: DTypeLike | None = None) -> None:
        vars(self).update(layers.new_rotary(embedding_size, theta, dtype))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.rotary(self, x, 0)

    def starting_at(self, offset: ArrayLike, x: ArrayLike) -> Array:
        """The same, where the first row has the position `offset`, which may be traced."""
        return layers.rotary(self, x, offset)
