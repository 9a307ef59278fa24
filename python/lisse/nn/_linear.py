"""Affine maps, tables of vectors, dropout, and activations as layers."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from lisse import _core, lax, tree
from lisse._core import Array, layers
from lisse._core import numpy as jnp
from lisse._core.nn import identity, relu
from lisse._models.filters import is_array
from lisse._models.mapping import filter_vmap
from lisse._models.module import Module, field
from lisse.nn._layer import Key, over_leading_axes
from lisse.typing import ArrayLike, DTypeLike

_T = TypeVar("_T")
Features = int | Literal["scalar"]


class LoRA(Module):
    """A correction of low rank to the weight of a `Linear`: `scale * up @ down`. `add_lora` makes them."""

    down: Array
    up: Array
    scale: float = field(static=True)


class QuantizedWeight(Module):
    """A matrix [out, in] as small integers, "int8" or "int4". `quantize` puts them in a model's layers."""

    codes: Array
    group_scales: Array | None
    output_scales: Array
    input_scales: Array
    input_offsets: Array

    def __init__(self, weight: ArrayLike, to: Literal["int8", "int4"]) -> None:
        vars(self).update(layers.new_quantized(weight, to))

    def dequantize(self) -> Array:
        """The matrix that it stands for, in float32."""
        return layers.dequantize(self)

    def project(self, x: ArrayLike) -> Array:
        """`weight @ x`, along the last axis of x. Each row of x is first rounded to 16 bits."""
        return layers.project(self, x)


class Linear(Module):
    """`weight @ x + bias`, along the last axis of x. As a number of features, "scalar" is one with no axis for it."""

    weight: Array
    bias: Array | None
    in_features: Features = field(static=True)
    out_features: Features = field(static=True)
    use_bias: bool = field(static=True)
    lora: LoRA | None = field(default=None, metadata={"rare": True})  # so repr shows it only if it is there
    quantized: QuantizedWeight | None = field(default=None, metadata={"rare": True})  # `weight` is then None

    def __init__(
        self,
        in_features: Features,
        out_features: Features,
        use_bias: bool = True,
        dtype: DTypeLike | None = None,
        *,
        key: ArrayLike,
    ) -> None:
        vars(self).update(layers.new_linear(in_features, out_features, use_bias, dtype, key))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.linear(self, x)


class Embedding(Module):
    """The row of a table for each integer in x. The table is `weight`, or else is drawn from a normal distribution."""

    num_embeddings: int = field(static=True)
    embedding_size: int = field(static=True)
    weight: Array
    quantized: QuantizedWeight | None = field(default=None, metadata={"rare": True})  # `weight` is then None

    def __init__(
        self,
        num_embeddings: int | None = None,
        embedding_size: int | None = None,
        weight: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        key: Key = None,
    ) -> None:
        if weight is not None:
            vars(self).update(layers.embedding_of(weight))
            if num_embeddings not in (None, self.num_embeddings) or embedding_size not in (None, self.embedding_size):
                sizes = f"({num_embeddings}, {embedding_size})"
                _core.fail("ShapeError", f"Embedding was given the sizes {sizes}, but a weight of {self.weight.shape}")
        elif num_embeddings is None or embedding_size is None or key is None:
            _core.fail("ValueError", "Embedding needs a weight, or else num_embeddings, embedding_size and a key")
        else:
            vars(self).update(layers.new_embedding(num_embeddings, embedding_size, dtype, key))

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.embedding(self, x)


class Dropout(Module):
    """Zeroes each element with probability `p`, and scales the rest so that the mean is kept.

    It needs a key unless `inference` is true, in the layer or in the call. `deterministic` is its older name.
    """

    p: float
    inference: bool

    def __init__(self, p: float = 0.5, inference: bool = False, *, deterministic: bool | None = None) -> None:
        self.p, self.inference = p, inference if deterministic is None else deterministic

    def __call__(
        self, x: Array, *, key: Key = None, inference: bool | None = None, deterministic: bool | None = None
    ) -> Array:
        inference = inference if deterministic is None else deterministic
        return x if (self.inference if inference is None else inference) else layers.dropout(x, self.p, key)


class PReLU(Module):
    """`leaky_relu` with a learned slope, which broadcasts against x."""

    negative_slope: Array

    def __init__(self, init_alpha: ArrayLike = 0.25) -> None:
        self.negative_slope = jnp.asarray(init_alpha)

    def __call__(self, x: ArrayLike, *, key: Key = None) -> Array:
        return layers.prelu(self, x)


class Identity(Module):
    """Gives its input back. It takes any arguments, so that it can stand in for another class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, x: _T, *, key: Key = None) -> _T:
        return x


def _for_each_unit(activation: Any, shape: tuple[int, ...]) -> Any:
    return tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape) if is_array(x) else x, activation)


def _activate(activation: Callable[[Array], Array], x: Array, is_scalar: bool = False) -> Array:
    """`activation` is a function of one number, whose arrays have an axis for the units. Lisse's own need no vmap."""
    if isinstance(activation, _core.Function):
        return activation(x)
    if is_scalar:
        return over_leading_axes(activation, x, x.ndim)
    each_unit = filter_vmap(lambda function, number: function(number))
    return over_leading_axes(lambda row: each_unit(activation, row), x, x.ndim - 1)


class MLP(Module):
    """`depth` hidden layers of `width_size`, then an output layer. At depth 0 it is that `Linear` alone.

    Args:
        activation, final_activation: functions of one number. If one has weights, each unit gets its own copy.
        scan: stacks the square layers into one, which is traced once.
    """

    layers: tuple[Linear, ...]
    activation: Callable[[Array], Array]
    final_activation: Callable[[Array], Array]
    use_bias: bool = field(static=True)
    use_final_bias: bool = field(static=True)
    in_size: Features = field(static=True)
    out_size: Features = field(static=True)
    width_size: int = field(static=True)
    depth: int = field(static=True)
    scan: bool = field(static=True, default=False)

    def __init__(
        self,
        in_size: Features,
        out_size: Features,
        width_size: int,
        depth: int,
        activation: Callable[[Array], Array] = relu,
        final_activation: Callable[[Array], Array] = identity,
        use_bias: bool = True,
        use_final_bias: bool = True,
        dtype: DTypeLike | None = None,
        *,
        scan: bool = False,
        key: ArrayLike,
    ) -> None:
        sizes = in_size, out_size, width_size, depth
        vars(self).update(layers.new_mlp(*sizes, use_bias, use_final_bias, dtype, scan, key))
        self.activation = _for_each_unit(activation, (depth, width_size))
        self.final_activation = _for_each_unit(final_activation, () if out_size == "scalar" else (out_size,))

    def __call__(self, x: Any, *, key: Key = None) -> Array:
        def step(x: Array, layer_and_depth: tuple[Linear, Any]) -> tuple[Array, None]:
            layer, depth = layer_and_depth
            return _activate(tree.map(lambda p: p[depth] if is_array(p) else p, self.activation), layer(x)), None

        for i, layer in enumerate(self.layers[:-1]):
            if self.scan and i == 1:
                x, _ = lax.scan(step, x, (layer, jnp.arange(1, self.depth))) if self.depth > 1 else (x, None)
            else:
                x, _ = step(x, (layer, i))
        y = self.layers[-1](x)
        return y if self.depth == 0 else _activate(self.final_activation, y, self.out_size == "scalar")
