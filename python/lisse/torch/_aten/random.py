"""Random operators. Each draws from a key of its own, so the numbers aren't those of eager PyTorch."""

import numpy as np

import lisse
from lisse import lax, random
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, convert, rule, widened, working_dtype
from lisse.typing import DType


@rule("rand rand.generator")
def rand(size: Ints, *, dtype: DType, key: Array) -> Array:
    return random.uniform(key, size, dtype)


@rule("rand_like uniform")
def uniform(x: Array, low: float = 0, high: float = 1, *, dtype: DType, key: Array) -> Array:
    return random.uniform(key, x.shape, dtype, low, high)


@rule("randn randn.generator")
def randn(size: Ints, *, dtype: DType, key: Array) -> Array:
    return random.normal(key, size, working_dtype(dtype))


@rule("randn_like normal_functional")
def normal_like(x: Array, mean: float = 0, deviation: float = 1, *, dtype: DType, key: Array) -> Array:
    return mean + deviation * randn(x.shape, dtype=dtype, key=key)


@rule("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float", operands=2)
def normal(mean: Array, deviation: Array, size: Ints = (), *, dtype: DType, key: Array) -> Array:
    lisse.check(deviation >= 0, "normal needs a standard deviation of 0 or more, but got {}", deviation)
    return mean + deviation * randn(jnp.broadcast_shapes(mean.shape, deviation.shape, size), dtype=dtype, key=key)


@rule("exponential")
def exponential(x: Array, rate: float, *, dtype: DType, key: Array) -> Array:
    return random.exponential(key, x.shape, working_dtype(dtype)) / rate


@rule("randint.low")
def integers(low: int, high: int, size: Ints, *, key: Array) -> Array:
    return random.randint(key, size, convert(low, INDEX), convert(high, INDEX), INDEX)


@rule("randint")
def naturals(high: int, size: Ints, *, key: Array) -> Array:
    return integers(0, high, size, key=key)


@rule("randint_like.low_dtype")
def integers_like(x: Array, low: int, high: int, *, key: Array) -> Array:
    return integers(low, high, x.shape, key=key)


@rule("randint_like")
def naturals_like(x: Array, high: int, *, key: Array) -> Array:
    return integers(0, high, x.shape, key=key)


@rule("randperm")
def permutation(count: int, *, key: Array) -> Array:
    return random.permutation(key, count)


@rule("bernoulli bernoulli.p bernoulli.Tensor")
def bernoulli(x: Array, probability: Array | float | None = None, *, key: Array) -> Array:
    given = x if probability is None else probability
    chance = widened(given) if isinstance(given, Array) else convert(given, np.dtype(np.float32))
    lisse.check((chance >= 0) & (chance <= 1), "a probability must be from 0 to 1, but got {}", chance)
    return random.bernoulli(key, chance, x.shape)


@rule("native_dropout", operands=1)
def dropout(x: Array, rate: float, train: bool | None, *, key: Array) -> tuple[Array, Array]:
    if train is False:
        return x, jnp.ones(x.shape, bool)
    kept = random.bernoulli(key, 1 - rate, x.shape)
    return x * convert(kept, x.dtype) * (0 if rate == 1 else 1 / (1 - rate)), kept


@rule("multinomial")
def multinomial(weights: Array, count: int, replacement: bool, *, key: Array) -> Array:
    weights = widened(weights)
    is_valid = jnp.all(jnp.isfinite(weights) & (weights >= 0), -1) & jnp.any(weights > 0, -1)
    lisse.check(is_valid, "multinomial needs finite weights that are not negative, and not all 0")
    if not replacement:
        return lax.top_k(jnp.log(weights) + random.gumbel(key, weights.shape, weights.dtype), count)[1]
    rows = weights.reshape(-1, weights.shape[-1])
    draw = lisse.vmap(lambda key, row: random.choice(key, row.shape[0], (count,), p=row / jnp.sum(row)))
    drawn: Array = draw(random.split(key, rows.shape[0]), rows)
    return drawn.reshape(*weights.shape[:-1], count)
