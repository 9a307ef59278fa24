"""Operands for attention, and its results and gradients from NumPy in float64."""

import numpy as np
from numpy.testing import assert_allclose

import lisse
import lisse.numpy as lnp
from lisse import nn


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def operands(queries, keys, heads=2, key_heads=2, features=16, batch=2, dtype=np.float32):
    """A query, a key, a value and a cotangent."""
    shapes = [(queries, heads), (keys, key_heads), (keys, key_heads), (queries, heads)]
    return [normal(batch, *shape, features, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def reference(q, k, v, dy, bias=None, **options):
    """The output, and the gradients of the query, key, value and bias."""
    q, k, v, dy = (np.asarray(x, np.float64) for x in (q, k, v, dy))
    group = q.shape[2] // k.shape[2]
    q, k, v, dy = (x.transpose(0, 2, 1, 3) for x in (q, k.repeat(group, 2), v.repeat(group, 2), dy))
    scale = options.get("scale", q.shape[-1] ** -0.5)
    scores = q @ k.swapaxes(2, 3) * scale + (0 if bias is None else bias)
    i, j = np.ogrid[: q.shape[2], : k.shape[2]]
    behind, ahead = options.get("local_window_size", (np.inf, np.inf))
    live = i < np.reshape(options.get("query_seq_lengths", np.inf), (-1, 1, 1, 1))
    seen = (i - j <= behind) & (j - i <= (min(ahead, 0) if options.get("is_causal") else ahead)) & live
    seen = (
        seen & options.get("mask", True) & (j < np.reshape(options.get("key_value_seq_lengths", np.inf), (-1, 1, 1, 1)))
    )
    seen = seen & (scores > -np.inf)
    scores = np.where(seen, scores, -1e300)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = weights / weights.sum(-1, keepdims=True) * live
    slopes = dy @ v.swapaxes(2, 3)
    slopes = seen * weights * (slopes - (weights * slopes).sum(-1, keepdims=True))

    def by_key(x):
        return x.reshape(len(x), -1, group, *x.shape[2:]).sum(2)

    results = [
        weights @ v,
        slopes @ k * scale,
        by_key(slopes.swapaxes(2, 3) @ q * scale),
        by_key(weights.swapaxes(2, 3) @ dy),
    ]
    results = [x.transpose(0, 2, 1, 3) for x in results]
    if bias is not None:
        results.append(slopes.sum(tuple(axis for axis in range(4) if bias.shape[axis] == 1), keepdims=True))
    return results


def both_passes(f, dy, *arguments):
    def run(dy, *arguments):
        output, pull_back = lisse.vjp(f, *arguments)
        return [output, *pull_back(dy)]

    return lisse.jit(run)(*(lnp.asarray(x, x.dtype) for x in (dy, *arguments)))


def assert_all_close(results, expected, tolerance=2e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert_allclose(np.asarray(result, np.float64), wanted, rtol=0, atol=tolerance * max(1, np.abs(wanted).max()))


def check(q, k, v, dy, bias=None, tolerance=2e-5, **options):
    arguments = [q, k, v] if bias is None else [q, k, v, bias]
    results = both_passes(lambda *x: nn.dot_product_attention(*x, **options), dy, *arguments)
    assert {result.dtype for result in results} == {q.dtype}
    assert_all_close(results, reference(q, k, v, dy, bias, **options), tolerance)


def holes(*shape, share=0.5):
    return np.random.default_rng(shape).random(shape) < share
