"""Quantised weights. The reference is NumPy, on the format as docs/generation.md gives it."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import errors, nn

KINDS = ["int8", "int4"]
FIXTURE = Path(__file__).parent / "fixtures" / "quantized1.safetensors"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def decoded(weight):
    outputs, inputs = len(weight.output_scales), len(weight.input_scales)
    o, i = np.ogrid[:outputs, :inputs]
    codes = np.asarray(weight.codes).astype(np.int64)
    if weight.group_scales is None:
        integers = codes[o // 16, i // 2, o % 16, i % 2]
    else:
        nibbles = codes[o // 16, i // 8, o % 16, i % 2] >> (4 * (i % 8 // 2)) & 15
        integers = ((nibbles ^ 8) - 8) * np.asarray(weight.group_scales)[o // 16, i // 16, o % 16]
    scales = np.asarray(weight.output_scales, np.float64)[:, None] * np.asarray(weight.input_scales)
    return integers * scales + np.asarray(weight.input_offsets)


def assert_close(actual, expected, share=2e-4):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("to", KINDS)
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (3, 5), (16, 16), (50, 70), (333, 1100)])
def test_products_and_rows_are_those_of_the_decoded_matrix(to, outputs, inputs):
    weight = nn.QuantizedWeight(normal(outputs, inputs), to)
    matrix, x = decoded(weight), normal(13, inputs, seed=1)
    assert_close(weight.dequantize(), matrix, 1e-6)
    whole = np.asarray(weight.project(x))
    assert_close(whole, x @ matrix.T)
    for rows in range(8):
        np.testing.assert_array_equal(weight.project(x[:rows]), whole[:rows])
    table = nn.quantize(nn.Embedding(weight=normal(outputs, inputs)), to)
    assert_close(table(np.array([[0, -1], [outputs // 2, 0]])), matrix[[[0, -1], [outputs // 2, 0]]], 1e-6)
    with pytest.raises(IndexError):
        table(np.array([outputs]))


@pytest.mark.parametrize(("to", "error", "bits"), [("int8", 0.009, 8.3), ("int4", 0.076, 4.8)])
def test_error_and_size(to, error, bits):
    matrix = normal(512, 512)
    weight = nn.QuantizedWeight(matrix, to)
    assert np.std(decoded(weight) - matrix) < error
    assert 8 * sum(leaf.nbytes for leaf in lisse.tree.leaves(weight)) / matrix.size < bits


@pytest.mark.parametrize("to", KINDS)
def test_a_nearly_constant_column_keeps_its_small_differences(to):
    matrix = normal(200, 64)
    matrix[:, 3] = 0.3 + 1e-3 * matrix[:, 3]
    matrix[:, 4] = -2
    misses = np.abs(decoded(nn.QuantizedWeight(matrix, to)) - matrix).max(axis=0)
    assert misses[3] < 1e-3
    assert misses[4] == 0


@pytest.mark.parametrize("to", KINDS)
def test_the_largest_integers_do_not_overflow(to):
    matrix = np.repeat(np.float32([[1], [-1]]), 5000, axis=1)
    weight = nn.QuantizedWeight(matrix, to)
    assert_close(weight.project(np.ones(5000, np.float32)), decoded(weight).sum(axis=1))


def test_zeros_and_numbers_that_are_not_finite_stay_in_their_rows():
    weight, x = nn.QuantizedWeight(normal(20, 30), "int8"), normal(4, 30)
    x[0], x[1, 2], x[2, 29] = 0, np.nan, np.inf
    y = np.asarray(weight.project(x))
    assert (y[0] == 0).all()
    assert not np.isfinite(y[1:3]).any()
    assert_close(y[3], decoded(weight) @ x[3])


@pytest.mark.parametrize("to", KINDS)
def test_transforms(to):
    layers = [nn.quantize(nn.Linear(24, 20, key=lisse.random.key(seed)), to) for seed in range(2)]
    layer, x = layers[0], normal(4, 24)
    matrix = decoded(layer.quantized)
    expected = x @ matrix.T + np.asarray(layer.bias)
    assert_close(lisse.jit(lisse.vmap(layer))(x), expected)
    assert_close(lisse.grad(lambda x: layer(x).sum())(x), np.tile(matrix.sum(axis=0), (4, 1)))
    slopes = lisse.filter_grad(lambda layer: layer(x).sum())(layer)
    assert_close(slopes.quantized.input_offsets, 20 * x.sum(axis=0))
    stacked = lisse.tree.map(lambda *leaves: jnp.stack(leaves), *layers)
    assert_close(lisse.vmap(lambda layer: layer(x))(stacked), np.stack([expected, layers[1](x)]))
    assert_close(lisse.lax.scan(lambda _, row: (None, layer(row)), None, x)[1], expected)
    assert layer(jnp.asarray(x, jnp.bfloat16)).shape == (4, 20)


def test_export():
    layer, x = nn.quantize(nn.Linear(24, 20, False, key=lisse.random.key(0)), "int4"), normal(4, 24)
    expected = x @ decoded(layer.quantized).T
    assert_close(lisse.export.export(lisse.jit(layer))(x).call(x), expected)


def test_lora_trains_beside_a_quantised_weight():
    key, x = lisse.random.key(0), normal(4, 24)
    model = nn.add_lora(nn.quantize(nn.MLP(24, 3, 32, 1, key=key), "int4"), 2, key=key)
    trained, frozen = lisse.partition(model, lisse.select(model, nn.LoRA))
    slopes = lisse.grad(lambda part: (lisse.combine(part, frozen)(x) ** 2).sum())(trained)
    assert all(np.abs(layer.lora.up).max() > 0 for layer in slopes.layers)
    changed = lisse.combine(lisse.tree.map(jnp.subtract, trained, slopes), frozen)
    assert_close(nn.merge_lora(changed)(x), changed(x))


def test_where_chooses_layers():
    model = nn.quantize(nn.MLP(4, 3, 8, 1, key=lisse.random.key(0)), "int8", where="layers.0")
    assert [layer.weight is None for layer in model.layers] == [True, False]
    assert lisse.tree_equal(pickle.loads(pickle.dumps(model.layers)), model.layers)


def test_weights_stored_by_the_first_version_mean_the_same():
    original = np.sin(np.arange(20 * 24, dtype=np.float32) ** 2).reshape(20, 24)
    like = {to: nn.QuantizedWeight(np.zeros_like(original), to) for to in KINDS}
    stored = lisse.load(FIXTURE, like)
    assert_close(stored["int8"].project(np.eye(24)).T, original, 0.01)
    assert_close(stored["int4"].project(np.eye(24)).T, original, 0.2)


def test_mistakes():
    layer = nn.Linear(4, 3, key=lisse.random.key(0))
    with pytest.raises(ValueError, match="'int8' or 'int4', but not to 'int2'"):
        nn.quantize(layer, "int2")
    with pytest.raises(ValueError, match="found no Linear"):
        nn.quantize(nn.quantize(layer, "int8"), "int4")
    with pytest.raises(ValueError, match="column 1 has a NaN"):
        nn.QuantizedWeight(np.float32([[0, 1], [2, np.nan]]), "int8")
    with pytest.raises(errors.ShapeError, match="only a matrix"):
        nn.QuantizedWeight(normal(2, 3, 4), "int8")
    quantized = nn.quantize(layer, "int4")
    with pytest.raises(errors.ShapeError, match=r"\[3, 4\] cannot be applied to f32\[5\]"):
        quantized(normal(5))
    damaged = lisse.tree_at(lambda layer: layer.quantized.codes, quantized, quantized.quantized.codes[:, :1])
    with pytest.raises(errors.ShapeError, match="cannot take"):
        damaged(normal(4))
