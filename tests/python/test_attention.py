"""Blocked attention against NumPy in float64. Counts of kernels and bytes are in tests/cpp/attention_test.cpp."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from attention_samples import assert_all_close, both_passes, check, holes, normal, operands, reference
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as lnp
from lisse import lax, nn
from lisse.test_util import check_grads


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "key_heads", "features"),
    [
        (1, 1, 1, 1, 1),
        (7, 5, 2, 2, 3),
        (97, 193, 2, 1, 24),
        (50, 101, 6, 2, 16),
        (200, 30, 1, 1, 65),
        (610, 610, 1, 1, 8),
    ],
)
def test_any_size(queries, keys, heads, key_heads, features, is_causal):
    check(*operands(queries, keys, heads, key_heads, features), is_causal=is_causal)


DOCUMENTS = np.arange(210) // 75
MASKING = {
    "window": {"local_window_size": (20, 110)},
    "causal window": {"local_window_size": (100, 5), "is_causal": True},
    "window that leaves out the query": {"local_window_size": (40, -10)},
    "lengths": {"query_seq_lengths": np.array([100, 210]), "key_value_seq_lengths": np.array([210, 37])},
    "lengths out of range": {"query_seq_lengths": np.array([-1, 999]), "key_value_seq_lengths": np.array([999, 0])},
    "holes": {"mask": holes(2, 4, 210, 210), "is_causal": True},
    "few keys": {"mask": holes(210, 210, share=0.005)},
    "padding": {"mask": holes(2, 1, 1, 210)},
    "whole rows": {"mask": holes(4, 210, 1)},
    "documents": {"mask": DOCUMENTS[:, None] == DOCUMENTS},
    "negative scale": {"scale": -0.5, "is_causal": True},
    "no scale": {"scale": 0.0, "is_causal": True},
}


@pytest.mark.parametrize("options", MASKING.values(), ids=MASKING)
def test_masking(options):
    check(*operands(210, 210, heads=4), **options)


@pytest.mark.parametrize("shape", [(2, 4, 110, 620), (1, 4, 110, 620), (2, 1, 1, 620), (1, 1, 110, 1), (1, 1, 1, 1)])
def test_bias(shape):
    bias = normal(*shape)
    if shape[-1] > 1:
        bias[holes(*shape, share=0.1)] = -np.inf
    check(*operands(110, 620, heads=4), bias, tolerance=1e-4, local_window_size=(30, 590))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)]
)
@pytest.mark.parametrize("queries", [1, 105])
def test_dtypes(dtype, tolerance, queries):
    check(*operands(queries, 130, heads=4, dtype=dtype), tolerance=tolerance, local_window_size=(50, 120))


@pytest.mark.parametrize(("queries", "keys", "heads"), [(1, 77, 2), (1, 2500, 8), (3, 1025, 4)])
def test_decoding(queries, keys, heads):
    q, k, v, dy = operands(queries, keys, heads, features=32)
    lengths = np.array([keys, 13])
    for options in [
        {},
        {"key_value_seq_lengths": lengths},
        {"mask": holes(queries, keys), "bias": normal(2, 1, 1, keys)},
    ]:
        assert_all_close([nn.dot_product_attention(q, k, v, **options)], reference(q, k, v, dy, **options)[:1])


@pytest.mark.parametrize("queries", [1, 40])
def test_what_lies_past_a_length_is_never_used(queries):
    q, k, v, dy = operands(queries, 150)
    options = {"key_value_seq_lengths": np.array([101, 101])}
    expected = reference(q, k, v, dy, **options)
    k[:, 101:] = v[:, 101:] = np.nan
    assert_all_close(both_passes(lambda *x: nn.dot_product_attention(*x, **options), dy, q, k, v), expected)


@pytest.mark.parametrize("queries", [2, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_isnt_finite_spoils_only_its_row(queries, bad):
    q, k, v, dy = operands(queries, 150)
    bias = np.zeros((1, 1, queries, 150), np.float32)
    expected = reference(q, k, v, dy)[0]
    bias[..., 1, 3] = bad
    expected[:, 1] = np.nan
    assert_allclose(nn.dot_product_attention(q, k, v, bias), expected, atol=1e-5)


def test_large_scores_keep_their_gradients():
    q, k, v, dy = operands(30, 120)
    # Every score rounds to the bias, and so would a log-sum-exp.
    results = both_passes(lambda *x: nn.dot_product_attention(*x, np.float32(-1e12)), dy, q, k, v)
    assert_allclose(results[3], np.broadcast_to(dy.sum(1, keepdims=True) / 120, v.shape), atol=1e-6)


@pytest.mark.parametrize(("queries", "keys", "batch"), [(0, 4, 2), (4, 0, 2), (4, 4, 0)])
def test_empty_arrays(queries, keys, batch):
    q, k, v, dy = operands(queries, keys, batch=batch)
    for result, model in zip(both_passes(nn.dot_product_attention, dy, q, k, v), (q, q, k, v), strict=True):
        assert_array_equal(result, np.zeros_like(model), strict=True)


def test_operands_that_are_views():
    def parts(x):
        q, k, v = x.reshape(2, 50, 3, 2, 16).transpose(2, 0, 1, 3, 4)
        return q[:, ::-1], k[:, 3::2], v[:, :48:2, :, ::-1]

    x = normal(2, 50, 96)
    expected = reference(*parts(x), parts(x)[0])[0]
    assert_allclose(lisse.jit(lambda x: nn.dot_product_attention(*parts(x)))(x), expected, atol=1e-5)


def test_a_cache_that_is_updated_between_its_reads():
    def decode(cache, q):
        for layer in range(4):
            cache = cache.at[layer, :, 5].set(q[:, 0])
            q = nn.dot_product_attention(q, cache[layer], cache[layer])
        return cache, q

    cache, q = normal(4, 2, 40, 2, 16), normal(2, 1, 2, 16)
    results = lisse.jit(decode, donate_argnums=0)(lnp.array(cache), q)
    for layer in range(4):
        cache[layer, :, 5] = q[:, 0]
        q = reference(q, cache[layer], cache[layer], q)[0]
    assert_all_close(results, [cache, q])


@pytest.mark.parametrize("mapped", range(5))
def test_vmap_inside_and_outside_grad(mapped):
    def f(q, k, v, bias, scale):
        return nn.dot_product_attention(q, k, v, bias, scale=scale, is_causal=True)

    *arguments, dy = operands(20, 23, heads=4)
    arguments += [normal(1, 4, 20, 23), np.float32(0.3)]
    examples = [[x * n if i == mapped else x for i, x in enumerate(arguments)] for n in (1, 2)]
    each = [reference(*x[:3], dy, x[3], scale=x[4], is_causal=True) for x in examples]
    expected = [np.stack(x) for x in zip(*each, strict=True)]
    arguments[mapped] = np.stack([x[mapped] for x in examples])
    axes = tuple(0 if i == mapped else None for i in range(5))

    assert_all_close(lisse.vmap(lambda *x: both_passes(f, dy, *x)[:5], axes)(*arguments), expected)
    inside = both_passes(lambda *x: lisse.vmap(f, axes)(*x, arguments[4]), np.stack([dy, dy]), *arguments[:4])
    assert_all_close(inside, [x if i in (0, mapped + 1) else x.sum(0) for i, x in enumerate(expected)])


def test_higher_derivatives():
    def f(q, k, v, bias, scale):
        return nn.dot_product_attention(q, k, v, bias, holes(5, 6), scale=scale, is_causal=True)

    arguments = [*operands(5, 6, key_heads=1, features=3, batch=1)[:3], normal(5, 6), 0.7]
    check_grads(lisse.jit(f), tuple(lnp.asarray(x, "float64") for x in arguments), order=2)


def test_a_new_length_compiles_nothing():
    check(*operands(40, 50, features=32), is_causal=True)
    before = lisse.stats()
    check(*operands(133, 217, features=32), is_causal=True)
    used = lisse.stats() - before
    assert used.kernels_compiled + used.disk_cache_hits == 0


def test_the_same_bits_at_any_thread_count():
    program = """
import hashlib, numpy as np, lisse
rng = np.random.default_rng(0)
q, k, v, bias = (rng.normal(size=s).astype("f") for s in [(650, 2, 16), (1300, 1, 16), (1300, 1, 16), (1300,)])
mask = rng.random((650, 1300)) < 0.5
f = lambda q, *rest: lisse.nn.dot_product_attention(q, *rest, mask[: len(q)], local_window_size=(99, 1200))
output, pull_back = lisse.vjp(f, q, k, v, bias)
results = [output, *pull_back(q), f(q[:1], k, v, bias)]
print(hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in results)).hexdigest())
"""
    digests = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"LISSE_NUM_THREADS": threads})
        for threads in ("1", "7")
    }
    assert len(digests) == 1


# ---- Attention written by hand

LENGTH = 40
CAUSAL = np.tri(LENGTH, dtype=bool)


def by_einsum(mask_scores, softmax=nn.softmax):
    def attend(q, k, v):
        return lnp.einsum("bhts,bshd->bthd", softmax(mask_scores(lnp.einsum("bthd,bshd->bhts", q, k) / 4)), v)

    return attend


def by_matmul(q, k, v):
    q, k, v = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    scores = lnp.where(lnp.tril(lnp.ones((LENGTH, LENGTH))) == 0, -lnp.inf, q @ k.swapaxes(2, 3)) * 0.25
    return (nn.softmax(scores) @ v).transpose(0, 2, 1, 3)


def one_head(q, k, v):
    return nn.softmax(lnp.where(lnp.tri(LENGTH, dtype=bool), q / lnp.sqrt(16.0) @ k.T, -1e9)) @ v


def with_keys_first(q, k, v):
    return lnp.einsum("bshd,sbht->bthd", v, nn.softmax(0.25 * lnp.einsum("bthd,bshd->sbht", q, k), axis=0))


def spelled_softmax(x):
    terms = lnp.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def window(scores):
    behind = lnp.arange(LENGTH)[:, None] - lnp.arange(LENGTH)
    return lnp.where((behind >= -2) & (behind < 7) & holes(2, 1, 1, LENGTH, share=0.9), scores, -1e30)


def in_a_scan(f):
    return lambda *x: lax.map(lambda x: f(*x), tuple(each[:, None] for each in x))[:, 0]


BY_HAND = {
    "einsum": (by_einsum(lambda s: s), {}),
    "matmul": (by_matmul, {"is_causal": True}),
    "vmap": (lisse.vmap(lisse.vmap(one_head, 1, 1)), {"is_causal": True}),
    "keys first": (with_keys_first, {}),
    "stored mask": (by_einsum(lambda s: lnp.where(CAUSAL, s, -lnp.inf), spelled_softmax), {"is_causal": True}),
    "added mask": (
        by_einsum(lambda s: s + lnp.where(lnp.triu(lnp.ones_like(CAUSAL), 3), -lnp.inf, 0)),
        {"local_window_size": (99, 2)},
    ),
    "window": (by_einsum(window), {"local_window_size": (6, 2), "mask": holes(2, 1, 1, LENGTH, share=0.9)}),
    "blind rows": (by_einsum(lambda s: lnp.where(holes(LENGTH, 1), s, -1e9)), {"mask": holes(LENGTH, 1)}),
    "bias": (by_einsum(lambda s: (2 * s - normal(1, 2, 1, LENGTH)) / 2), {"bias": normal(1, 2, 1, LENGTH) / -2}),
    "jit": (lisse.jit(by_matmul), {"is_causal": True}),
    "checkpoint": (lisse.checkpoint(by_matmul), {"is_causal": True}),
    "scan": (in_a_scan(by_matmul), {"is_causal": True}),
}


def kinds_of_kernels(run):
    with lisse.profile() as profile:
        results = run()
    return results, {kernel.kind for kernel in profile.kernels}


@pytest.mark.parametrize(("f", "options"), BY_HAND.values(), ids=BY_HAND)
def test_attention_by_hand_is_recognised(f, options):
    q, k, v, dy = operands(LENGTH, LENGTH)
    expected = reference(q, k, v, dy, **options)[:4]
    results, kinds = kinds_of_kernels(lambda: [lisse.jit(f)(q, k, v)])
    assert_all_close(results, expected[:1])
    assert "attention" in kinds
    results, more = kinds_of_kernels(lambda: both_passes(f, dy, q, k, v))
    assert_all_close(results, expected)
    assert "attention_backward" in more
    assert "dot_general" not in kinds | more


@pytest.mark.parametrize(
    "f",
    [
        by_einsum(lambda s: lnp.where(CAUSAL, s, -3.0)),
        by_einsum(lambda s: lnp.where(CAUSAL, s, -1e9) * -1e-9),
        by_einsum(lambda s: s * normal(LENGTH)),
        by_einsum(lambda s: s, lambda s: nn.softmax(s, axis=-2)),
        by_einsum(lambda s: s, lambda s: spelled_softmax(s).swapaxes(2, 3)),
        by_einsum(lax.stop_gradient),
        by_einsum(lambda s: lnp.where(holes(LENGTH, 1), s, -lnp.inf)),
    ],
)
def test_what_only_looks_like_attention_keeps_its_results(f):
    q, k, v, dy = operands(LENGTH, LENGTH)
    output, pull_back = lisse.vjp(f, q, k, v)  # eagerly, and so one operation at a time
    for result, expected in zip(both_passes(f, dy, q, k, v), [output, *pull_back(dy)], strict=True):
        assert_allclose(result, expected, atol=2e-5)
