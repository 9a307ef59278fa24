"""What a few lines make from the other parts."""

from typing import Any

from lisse import _core
from lisse import numpy as jnp
from lisse._core import Array
from lisse._core import optim as parts
from lisse._transforms.custom_derivatives import custom_jvp
from lisse.optim._base import Optimizer, ScalarOrSchedule, map_present
from lisse.typing import ArrayLike, DTypeLike, PyTree


def optimistic_adam_v2(
    learning_rate: ScalarOrSchedule,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    mu_dtype: DTypeLike | None = None,
    nesterov: bool = True,
) -> Optimizer:
    """`alpha` times Adam's step, plus `beta` times its change since the last one. It damps cycles in min-max games."""
    return parts.chain(
        parts.scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov),
        parts.scale_by_optimistic_gradient(alpha, beta),
        parts.scale_by_learning_rate(learning_rate),
    )


def optimistic_adam(
    learning_rate: ArrayLike,
    optimism: ArrayLike | None = None,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    mu_dtype: DTypeLike | None = None,
    *,
    nesterov: bool = True,
) -> Optimizer:
    """`optimistic_adam_v2`, with a rate for the step and another, by default the same, for its change."""
    if callable(learning_rate):
        _core.fail("ValueError", "optimistic_adam takes no schedule", "optimistic_adam_v2 does")
    beta = learning_rate if optimism is None else optimism
    return optimistic_adam_v2(
        1.0,
        alpha=learning_rate,
        beta=beta,
        b1=b1,
        b2=b2,
        eps=eps,
        eps_root=eps_root,
        mu_dtype=mu_dtype,
        nesterov=nesterov,
    )


def safe_norm(
    x: ArrayLike,
    min_norm: ArrayLike,
    ord: float | str | None = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
) -> Array:
    """`linalg.norm`, but at least `min_norm`, with a finite derivative at 0."""
    is_small = jnp.linalg.norm(x, ord, axis, True) <= min_norm
    norm = jnp.where(is_small, min_norm, jnp.linalg.norm(jnp.where(is_small, 1, x), ord, axis, True))
    return norm if keepdims else jnp.squeeze(norm, axis)


@custom_jvp
def _scale_tangent(x: Any, scale: Any) -> Any:
    return x


@_scale_tangent.defjvp
def _scaled_tangent(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    return _scale_tangent(*primals), (tangents[0] * primals[1]).astype(tangents[0].dtype)


def scale_gradient(inputs: PyTree, scale: ArrayLike) -> PyTree:
    """The inputs as they are, with their derivatives multiplied by `scale`. At -1 it reverses a gradient."""
    return map_present(lambda x: _scale_tangent(x, scale) if isinstance(x, Array) else x, inputs)
