"""Layers against NumPy and their definitions. tests/peers/test_layers.py compares each one with Equinox."""

import collections
import inspect
import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lisse
import lisse.numpy as jnp
from lisse import errors, nn

KEY = lisse.random.key(0)


def noise(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


def close(actual, expected, tolerance=1e-5):
    for x, y in zip(lisse.tree.leaves(actual), lisse.tree.leaves(expected), strict=True):
        assert np.shape(x) == np.shape(y)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def test_layers_take_leading_batch_axes():
    x, linear, table = noise(2, 3, 4), nn.Linear(4, 5, key=KEY), nn.Embedding(weight=noise(6, 2))
    close(linear(x), x @ np.asarray(linear.weight).T + np.asarray(linear.bias))
    close(table(np.array([[5, 0], [1, 1]])), noise(6, 2)[[[5, 0], [1, 1]], :])
    close(nn.LayerNorm((3, 4))(x), standardized(x, (1, 2)))
    close(nn.RMSNorm(4)(x), x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5))
    close(nn.GroupNorm(2, 4)(x, batch_ndim=2), standardized(x.reshape(2, 3, 2, 2), -1).reshape(x.shape), 1e-4)
    mlp = nn.MLP(4, "scalar", 3, 2, nn.PReLU(), lambda y: y * y, key=KEY)
    close(mlp(x), lisse.vmap(lisse.vmap(mlp))(x))


def test_convolution_and_pooling_slide_a_window():
    x, conv = noise(2, 3, 2, 7), nn.Conv1d(2, 4, 3, stride=2, key=KEY)
    windows = sliding_window_view(x, 3, -1)[..., ::2, :]
    close(conv(x), np.einsum("abinw,oiw->abon", windows, conv.weight) + np.asarray(conv.bias))
    close(nn.MaxPool1d(3, 2)(x), windows.max(-1))
    close(nn.AvgPool1d(3, 2)(x), windows.mean(-1))
    close(nn.MaxPool1d(2, 2, use_ceil=True)(-np.arange(1, 4).reshape(1, 3)), np.array([[-1, -3]]))
    close(nn.AdaptiveAvgPool1d(2)(x), np.stack([x[..., :4].mean(-1), x[..., 4:].mean(-1)], -1))


def test_a_transposed_convolution_is_the_adjoint():
    conv = nn.Conv1d(2, 3, 3, stride=2, padding=1, use_bias=False, key=KEY)
    back = nn.ConvTranspose1d(3, 2, 3, stride=2, padding=1, output_padding=1, use_bias=False, key=KEY)
    back = lisse.tree_at(lambda layer: layer.weight, back, conv.weight.transpose(1, 0, 2)[..., ::-1])
    close(jnp.vdot(conv(noise(2, 6)), noise(3, 3)), jnp.vdot(noise(2, 6), back(noise(3, 3))))


@pytest.mark.parametrize("p", [0, 1e-9])
def test_grouped_causal_attention(p):
    x, layer = noise(2, 5, 8), nn.MultiheadAttention(4, 8, vo_size=3, dropout_p=p, num_kv_heads=2, key=KEY)
    visible = (noise(2, 1, 5, 5) > 0) | np.eye(5, dtype=bool)
    q, k, v = (x @ np.asarray(proj.weight).T for proj in (layer.query_proj, layer.key_proj, layer.value_proj))
    q, k, v = q.reshape(2, 5, 4, 2), k.reshape(2, 5, 2, 2).repeat(2, 2), v.reshape(2, 5, 2, 3).repeat(2, 2)
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / 2**0.5) * visible * np.tri(5)
    mixed = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v).reshape(2, 5, 12)
    close(layer(x, x, x, visible, is_causal=True, key=KEY), mixed @ np.asarray(layer.output_proj.weight).T)


def test_attention_calls_whatever_is_put_in_place_of_a_projection():
    x, layer = noise(3, 4), nn.MultiheadAttention(2, 4, key=KEY)
    by_vector = nn.Lambda(lambda row: layer.query_proj.weight @ row)
    close(lisse.tree_at(lambda m: m.query_proj, layer, by_vector)(x, x, x), layer(x, x, x))


def test_rotary_positions_turn_pairs_of_features():
    x = noise(2, 3, 4)
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.outer(np.arange(7, 10), [1, 0.1]))
    rope = nn.RotaryPositionalEmbedding(4, 100)
    close(lisse.jit(rope.starting_at)(7, x), np.concatenate([turned.real, turned.imag], -1))


def test_dropout_keeps_the_mean_until_inference():
    model = nn.Sequential([nn.Identity(), nn.Sequential([nn.Dropout(0.25)])])
    y = np.asarray(model(jnp.ones(4000), key=KEY))
    assert set(y) == {0, np.float32(4 / 3)} and abs(y.mean() - 1) < 0.04
    close(nn.inference_mode(model)(jnp.ones(3)), np.ones(3))
    assert nn.inference_mode(nn.Dropout()).inference
    assert not nn.inference_mode(nn.inference_mode(model), False)[1][0].inference
    close(lisse.grad(lambda x: nn.Dropout(1.0)(x, key=KEY).sum())(jnp.ones(2)), np.zeros(2))


def test_inference_mode_reaches_every_flag():
    class Noisy(lisse.Module):
        inner: tuple
        inference: bool = lisse.field(static=True, default=False)

        def __init__(self):
            self.inner = collections.namedtuple("Part", "inference dropout")(False, nn.Dropout())

    (model,) = nn.inference_mode([Noisy()])
    assert model.inference and model.inner.inference and model.inner.dropout.inference


def test_batch_norm_takes_a_vmap_or_a_batch_axis():
    x = noise(6, 3, 2)
    by_name, state = nn.make_with_state(nn.BatchNorm)(3, "batch", mode="batch")
    y, state = lisse.vmap(by_name, (0, None), (0, None), axis_name="batch")(x, state)
    close(y, standardized(x, (0, 2)))
    close(state.get(by_name.batch_state_index), (0.01 * x.mean((0, 2)), 0.99 + 0.01 * x.var((0, 2))))
    by_axis, other = nn.make_with_state(nn.BatchNorm)(3, mode="batch")
    close(by_axis(x, other, batch_ndim=1), (y, state))
    assert len(lisse.tree.leaves(lisse.filter(by_name, lisse.is_array))) == 2
    with pytest.raises(errors.ValueError, match="out of date"):
        by_axis(x, other, batch_ndim=1)


def test_a_state_keeps_its_types():
    index = nn.StateIndex(jnp.zeros(2))
    state = nn.State(index)
    with pytest.raises(errors.ShapeError, match=r"float32\[2\].*float32\[3\]"):
        state.set(index, jnp.zeros(3))
    close(state.update(state.substate(index).set(index, jnp.ones(2))).get(index), np.ones(2))


def test_half_precision_norms_compute_in_float32():
    x = (300 + 8 * noise(64)).astype(np.float16)
    y = nn.RMSNorm(64, dtype=np.float16)(x)
    assert y.dtype == np.float16
    close(y, x / np.sqrt((x.astype(np.float64) ** 2).mean()), 1e-3)


def test_layers_can_be_subclassed_mapped_and_pickled():
    class Gated(nn.Linear):
        gate: lisse.Array

        def __init__(self, key):
            super().__init__(3, 2, key=key)
            self.gate = jnp.full(2, 2.0)

        def __call__(self, x):
            return self.gate * super().__call__(x)

    keys = lisse.random.split(KEY, 4)
    ensemble = lisse.vmap(Gated)(keys)
    close(lisse.vmap(lambda member: member(noise(3)))(ensemble)[2], 2 * nn.Linear(3, 2, key=keys[2])(noise(3)))
    mlp = nn.MLP(2, 2, 2, 1, key=KEY)
    assert pickle.loads(pickle.dumps(mlp)) == mlp
    assert (
        repr(mlp.layers[0])
        == "Linear(weight=float32[2,2], bias=float32[2], in_features=2, out_features=2, use_bias=True)"
    )
    assert list(inspect.signature(nn.Dropout).parameters) == ["p", "inference", "deterministic"]


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: nn.Linear(-1, 2, key=KEY), errors.ValueError, "in_features to be 0 or more, but got -1"),
        (lambda: nn.Linear(3, 2, dtype=int, key=KEY), errors.DTypeError, "float or complex dtype"),
        (lambda: nn.Linear(3, 2, key=KEY)(noise(3, 4)), errors.ShapeError, r"f32\[2,3\] to f32\[3,4\]"),
        (lambda: nn.Linear(3, 2, key=None), errors.DTypeError, "needs a random key"),
        (lambda: lisse.filter(nn.Linear(3, 2, key=KEY), False)(noise(3)), errors.ValueError, "(?s)no weight.*combine"),
        (lambda: nn.Embedding(3, 2, key=KEY)(3), IndexError, "3"),
        (lambda: nn.Embedding(3, 2, key=KEY)(1.0), errors.DTypeError, "Embedding"),
        (lambda: nn.Embedding(3, 2), errors.ValueError, "key"),
        (lambda: nn.Dropout()(noise(2)), errors.ValueError, "needs a key"),
        (lambda: nn.Dropout(1.5)(noise(2), key=KEY), errors.ValueError, "from 0 to 1, but got 1.5"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2, key=KEY), errors.ValueError, "into 2 groups"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3), key=KEY), errors.ValueError, "kernel_size has 3 entries"),
        (lambda: nn.Conv2d(3, 4, 1, padding_mode="edge", key=KEY), errors.ValueError, "'REPLICATE'.*not 'edge'"),
        (lambda: nn.Conv2d(3, 4, 1, key=KEY)(noise(8, 8, 3)), errors.ShapeError, "the input has 8 channels"),
        (lambda: nn.ConvTranspose1d(1, 1, 2, output_padding=1, key=KEY), errors.ValueError, "below its stride"),
        (lambda: nn.MaxPool2d(2)(noise(4, 4)), errors.ShapeError, "2 spatial axes"),
        (lambda: nn.MaxPool1d(2, 0), errors.ValueError, "stride to be 1 or more"),
        (lambda: nn.AdaptiveMaxPool1d(5)(noise(1, 4)), errors.ShapeError, "cannot shrink"),
        (lambda: nn.LayerNorm(3)(noise(3, 4)), errors.ShapeError, r"ends in \[3\]"),
        (lambda: nn.GroupNorm(2, 4)(noise(2, 4)), errors.ShapeError, "batch_ndim"),
        (lambda: nn.Sequential([nn.BatchNorm(2, "batch")])(noise(2)), errors.ValueError, "make_with_state"),
        (lambda: (norm := nn.BatchNorm(2))(noise(2), nn.State(norm)), errors.ValueError, "no batch"),
        (lambda: nn.GRUCell(2, 3, key=KEY)(noise(2), noise(2)), errors.ShapeError, "GRUCell"),
        (lambda: nn.MultiheadAttention(4, 8, num_kv_heads=3, key=KEY), errors.ValueError, "divide its 4 heads"),
        (lambda: nn.MultiheadAttention(1, 2, key=KEY)(*[noise(3, 2)] * 3, noise(2, 2)), errors.ShapeError, "mask"),
        (lambda: nn.RotaryPositionalEmbedding(3), errors.ValueError, "even"),
        (lambda: nn.Stacked([nn.PReLU(), nn.PReLU(noise(2))]), errors.ShapeError, "negative_slope"),
        (lambda: nn.add_lora(nn.PReLU(), 2, key=KEY), errors.ValueError, "no Linear"),
        (lambda: nn.Precision(np.int8), errors.DTypeError, "int8"),
    ],
)
def test_mistakes_are_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
