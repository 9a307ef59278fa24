"""Every layer follows Equinox: its fields, the weights that it draws, its results and its gradients."""

import dataclasses
import re
from types import SimpleNamespace

import equinox
import jax
import numpy as np
import pytest

import lisse

OURS = SimpleNamespace(eqx=lisse, jax=lisse, nn=lisse.nn)
THEIRS = SimpleNamespace(eqx=equinox, jax=jax, nn=equinox.nn)
# XLA's compiler takes most of this file's time.
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
MASK = np.random.default_rng(1).random((2, 3, 4)) < 0.6
MASK[0, 0] = False  # a query that sees nothing


def plain(m, layer, key, *inputs):
    return layer(*inputs)


def keyed(m, layer, key, *inputs):
    return layer(*inputs, key=key)


def with_state(m, made, key, batches):
    """Trains on two batches, and then infers."""
    layer, state = made

    def run(layer, x, state):
        return m.jax.vmap(lambda x, s: layer(x, s, key=key), (0, None), (0, None), axis_name="batch")(x, state)

    first, state = run(layer, batches[0], state)
    second, state = run(layer, batches[1], state)
    return first, second, run(m.nn.inference_mode(layer), batches[0], state)


def rotary_attention(m, layer, key, x):
    turn = m.jax.vmap(m.nn.RotaryPositionalEmbedding(4), 1, 1)
    return layer(x, x, x, MASK[1, :, :3], process_heads=lambda q, k, v: (turn(q), turn(k), v))


def tied(m, key):
    both = m.nn.Embedding(5, 3, key=key), m.nn.Linear(3, 5, key=key)
    return m.nn.Shared(both, lambda pair: pair[1].weight, lambda pair: pair[0].weight)


def stateful(make):
    return lambda m, key: m.nn.make_with_state(make)(m, key)


def drawn(name, *args, **kwargs):
    return lambda m, key: getattr(m.nn, name)(*args, **kwargs, key=key)


def fixed(name, *args, **kwargs):
    return lambda m, key: getattr(m.nn, name)(*args, **kwargs)


def case(name, make, *shapes, call=plain):
    return pytest.param(make, shapes, call, id=name)


SEQUENCES = (3, 8), (4, 8), (4, 8)
CASES = [
    case("Linear", drawn("Linear", 3, 4), (3,)),
    case("Linear scalar", drawn("Linear", "scalar", "scalar", use_bias=False), ()),
    case("Linear complex", drawn("Linear", 3, 2, dtype=np.complex64), (3,)),
    case("Identity", fixed("Identity", 3), (2,)),
    case("Embedding", drawn("Embedding", 5, 3), call=lambda m, layer, key: layer(3)),
    case("Dropout", fixed("Dropout", 0.3), (4, 5), call=keyed),
    case("PReLU", fixed("PReLU", np.float32([0.1, 0.2, 0.3])), (2, 3)),
    case("MLP", lambda m, k: m.nn.MLP(3, "scalar", 4, 2, final_activation=lambda x: x * x, key=k), (3,)),
    case("MLP scan", lambda m, k: m.nn.MLP(3, 2, 4, 3, m.nn.PReLU(), use_final_bias=False, scan=True, key=k), (3,)),
    case("Conv1d", drawn("Conv1d", 4, 6, 3, 2, [(2, 1)], 2, 2), (4, 9)),
    case("Conv2d", drawn("Conv2d", 2, 3, (2, 3), padding="same", padding_mode="reflect"), (2, 4, 5)),
    case("Conv3d", drawn("Conv3d", 1, 2, 2, padding=(1, 0, 1), padding_mode="REPLICATE"), (1, 3, 3, 3)),
    case("Conv", drawn("Conv", 1, 2, 2, 4, 2, "SAME_LOWER", use_bias=False, padding_mode="CIRCULAR"), (2, 7)),
    case("ConvTranspose1d", drawn("ConvTranspose1d", 4, 2, 3, 3, 2, 1, 2, 2), (4, 5)),
    case("ConvTranspose2d", drawn("ConvTranspose2d", 2, 3, (1, 4), 3, (1, 2), "SAME_LOWER"), (2, 3, 4)),
    case("ConvTranspose3d", drawn("ConvTranspose3d", 1, 2, 2, 2, padding="VALID"), (1, 2, 2, 2)),
    case("ConvTranspose", drawn("ConvTranspose", 1, 2, 2, 5, 2, "SAME", padding_mode="CIRCULAR"), (2, 4)),
    case("Pool", lambda m, k: m.nn.Pool(np.inf, m.jax.lax.min, 1, 2, 2), (2, 5)),
    case("MaxPool1d", fixed("MaxPool1d", 3, 2, use_ceil=True), (2, 6)),
    case("MaxPool2d", fixed("MaxPool2d", 3, 2, 1), (2, 5, 6)),
    case("MaxPool3d", fixed("MaxPool3d", 2), (1, 3, 3, 3)),
    case("AvgPool1d", fixed("AvgPool1d", 3, 1, [(2, 1)]), (2, 6)),
    case("AvgPool2d", fixed("AvgPool2d", (2, 3), 2, use_ceil=True), (2, 5, 6)),
    case("AvgPool3d", fixed("AvgPool3d", 2, 2), (1, 4, 2, 2)),
    case("AdaptivePool", lambda m, k: m.nn.AdaptivePool(3, 1, m.jax.numpy.sum), (2, 7)),
    case("AdaptiveMaxPool1d", fixed("AdaptiveMaxPool1d", 2), (2, 4)),
    case("AdaptiveMaxPool2d", fixed("AdaptiveMaxPool2d", (2, 3)), (2, 5, 7)),
    case("AdaptiveMaxPool3d", fixed("AdaptiveMaxPool3d", 1), (2, 2, 2, 2)),
    case("AdaptiveAvgPool1d", fixed("AdaptiveAvgPool1d", 3), (2, 8)),
    case("AdaptiveAvgPool2d", fixed("AdaptiveAvgPool2d", 2), (2, 3, 4)),
    case("AdaptiveAvgPool3d", fixed("AdaptiveAvgPool3d", (1, 2, 1)), (1, 2, 3, 2)),
    case("LayerNorm", fixed("LayerNorm", (2, 5), 1e-2), (2, 5)),
    case("RMSNorm", fixed("RMSNorm", 5, use_bias=False), (5,)),
    case("GroupNorm", fixed("GroupNorm", 2, 6), (6, 2, 3)),
    case("BatchNorm ema", stateful(fixed("BatchNorm", 3, "batch", mode="ema")), (2, 4, 3, 2), call=with_state),
    case("BatchNorm", stateful(fixed("BatchNorm", 3, "batch", momentum=0.9, mode="batch")), (2, 4, 3), call=with_state),
    case("WeightNorm", lambda m, k: m.nn.WeightNorm(m.nn.Conv1d(2, 3, 2, key=k), axis=1), (2, 4)),
    case(
        "SpectralNorm",
        stateful(lambda m, k: m.nn.SpectralNorm(m.nn.Conv1d(2, 3, 2, key=k), "weight", key=k)),
        (2, 1, 2, 4),
        call=with_state,
    ),
    case("GRUCell", drawn("GRUCell", 3, 4), (3,), (4,)),
    case("LSTMCell", drawn("LSTMCell", 3, 4), (3,), (4,), (4,), call=lambda m, cell, key, x, *hidden: cell(x, hidden)),
    case("RotaryPositionalEmbedding", fixed("RotaryPositionalEmbedding", 6, 100.0), (5, 6)),
    case("MultiheadAttention", drawn("MultiheadAttention", 2, 8), (3, 8), call=rotary_attention),
    case(
        "MultiheadAttention sizes",
        drawn("MultiheadAttention", 2, 8, 5, 6, 7, 3, 5, True, False, True, True),
        *[(3, 8), (4, 5), (4, 6)],
        call=lambda m, layer, key, *inputs: layer(*inputs, MASK),
    ),
    case(
        "MultiheadAttention dropout",
        drawn("MultiheadAttention", 2, 8, dropout_p=0.4),
        *SEQUENCES,
        call=lambda m, layer, key, *inputs: layer(*inputs, MASK, key=key),
    ),
    case(
        "Sequential Lambda",
        lambda m, k: m.nn.Sequential([m.nn.Linear(3, 8, key=k), m.nn.Lambda(m.jax.nn.gelu), m.nn.Dropout()]),
        (3,),
        call=keyed,
    ),
    case("Shared", tied, call=lambda m, shared, key: shared()[1](shared()[0](2))),
]


def arrays_of(m, tree):
    """With their paths, except for a State's own steps, which the two name differently."""
    found = m.jax.tree.leaves_with_path(m.eqx.filter(tree, m.eqx.is_array))
    return [(re.sub(r"\[(<flat|'state).*?[>']\]", "", m.jax.tree_util.keystr(path)), x) for path, x in found]


def numbers_of(m, tree):
    return [leaf for leaf in m.jax.tree.leaves(tree) if isinstance(leaf, bool | int | float)]


def evaluate(m, make, call, inputs):
    """The new layer, and the results and gradients once its weights are no longer plain ones and zeros."""
    jnp = m.jax.numpy

    def ramp(x):
        return jnp.sin(jnp.arange(1.0, x.size + 1)).reshape(x.shape)

    def loss(layer_and_inputs, key):
        results = call(m, layer_and_inputs[0], key, *layer_and_inputs[1])
        floats = m.jax.tree.leaves(m.eqx.filter(results, m.eqx.is_inexact_array))
        return sum(jnp.sum(jnp.real(y) * ramp(y)) for y in floats), results

    def everything(key, inputs):
        layer = make(m, key)
        moved = m.jax.tree.map(lambda x: x + ramp(x) / 4 if m.eqx.is_inexact_array(x) else x, layer)
        return layer, m.eqx.filter_grad(loss, has_aux=True)((moved, inputs), key)

    options = {"compiler_options": QUICK_TO_COMPILE} if m is THEIRS else {}
    return m.eqx.filter_jit(everything, **options)(m.jax.random.key(3), inputs)


@pytest.mark.parametrize(("make", "shapes", "call"), CASES)
def test_a_layer_follows_equinox(make, shapes, call):
    rng = np.random.default_rng(0)
    inputs = [np.asarray(rng.standard_normal(shape), np.float32) for shape in shapes]
    ours, theirs = evaluate(OURS, make, call, inputs), evaluate(THEIRS, make, call, inputs)
    for part, tolerance in enumerate([1e-6, 2e-5]):
        got, expected = arrays_of(OURS, ours[part]), arrays_of(THEIRS, theirs[part])
        assert [(path, x.shape, x.dtype) for path, x in got] == [(path, x.shape, x.dtype) for path, x in expected]
        for (path, x), (_, y) in zip(got, expected, strict=True):
            np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, err_msg=path)

    # Equinox's files hold these leaves too, in order.
    assert numbers_of(OURS, ours[0]) == numbers_of(THEIRS, theirs[0])
    layer, model = (made[0] if isinstance(made, tuple) else made for made in (ours[0], theirs[0]))
    fields = [f for f in dataclasses.fields(model) if not f.name.startswith("_")]
    assert [f.name for f in dataclasses.fields(layer)][: len(fields)] == [f.name for f in fields]
    for f in fields:
        if f.metadata.get("static"):
            assert getattr(layer, f.name) == getattr(model, f.name), f.name


def test_every_name_of_equinox_nn_exists():
    assert not [name for name in dir(equinox.nn) if not name.startswith("_") and not hasattr(lisse.nn, name)]
