"""A small GPT under each strategy: what its step sends and holds, by count, and that it learns as on one device."""

from collections import Counter

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices
from small_gpt import BATCH, DEPTH, LENGTH, MEGATRON, TOKENS, WIDTH, block, initial_state, laid_out, step, train

import lisse
import lisse.numpy as jnp
from lisse import NamedSharding, P, lax, tree
from lisse.sharding import AbstractMesh

LINE = lisse.make_mesh((4,), ("data",))
GRID = lisse.make_mesh((2, 2), ("data", "model"))


STRATEGIES = {
    "data": lambda: laid_out(LINE, lambda name, x: P()),
    "rows": lambda: laid_out(LINE, lambda name, x: P("data")),
    "columns": lambda: laid_out(LINE, lambda name, x: P(*[None] * (x.ndim - 1), "data")),
    "tensor": lambda: laid_out(GRID, lambda name, x: P("model") if name == "tokens" else MEGATRON.get(name, P())),
}


def total_bytes(arrays):
    return sum(x.nbytes for x in tree.leaves(arrays))


def sent(report):
    """The bytes of each kind of collective."""
    totals = Counter()
    for collective in report.collectives:
        totals[collective.kind] += collective.bytes * collective.runs
    return totals


@pytest.fixture(scope="module")
def losses_on_one_device():
    return train(initial_state(), TOKENS)[1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_training_follows_one_device_and_keeps_its_layout(strategy, losses_on_one_device):
    state, tokens = STRATEGIES[strategy]()
    before = [x.sharding for x in tree.leaves(state)]
    assert not any(collective.is_fallback for collective in lisse.explain(step)(state, tokens).collectives)
    state, losses = train(state, tokens)
    np.testing.assert_allclose(losses, losses_on_one_device, rtol=1e-5)
    assert [x.sharding for x in tree.leaves(state)] == before


def test_a_data_parallel_step_sends_each_gradient_once():
    state, tokens = STRATEGIES["data"]()
    report = lisse.explain(step)(state, tokens)
    assert sent(report) == {"all_reduce": total_bytes(state[0]) + 4}  # and the loss
    matrices = 6 * DEPTH + 1
    assert len(report.collectives) <= matrices + 2  # the small gradients go together


def test_a_megatron_block_has_two_all_reduces_each_way():
    weights = STRATEGIES["tensor"]()[0][0]["blocks"][0]
    x = lisse.device_put(jnp.ones((BATCH, LENGTH, WIDTH)), NamedSharding(GRID, P("data")))

    def collectives(f):
        return [(each.kind, each.axes, each.bytes) for each in lisse.explain(f)(weights, x).collectives]

    activations = ("all_reduce", ("model",), x.nbytes // 2)
    assert collectives(block) == [activations] * 2
    assert collectives(lambda w, x: lisse.vjp(lambda x: block(w, x), x)[1](block(w, x)))[-2:] == [activations] * 2
    assert len(collectives(lambda w, x: lisse.jvp(lambda x: block(w, x), (x,), (x,))[0])) == 2


@pytest.mark.parametrize("strategy", ["rows", "columns"])
def test_fully_sharded_training_holds_a_quarter_and_gathers_layers_as_it_needs_them(strategy):
    state, tokens = STRATEGIES[strategy]()
    report, whole, weights = lisse.explain(step)(state, tokens), total_bytes(state), total_bytes(state[0])
    state = step(state, tokens)[0]
    for device in range(4):
        assert total_bytes([x.addressable_data(device) for x in tree.leaves(state)]) <= 0.26 * whole
    assert sent(report)["reduce_scatter"] == weights
    assert sent(report)["all_reduce"] == 8  # the loss, and the norm of the gradients
    assert sent(report)["all_gather"] <= 2.1 * weights
    # Beyond its share of the state and of the gradients, a device has room for no more than two layers.
    assert report.peak_bytes <= (whole + weights) / 4 + 2 * weights / DEPTH


def test_a_scan_over_fully_sharded_layers_gathers_one_at_a_time():
    def stacked_loss(layers, x):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, layers)[0].sum()

    mesh = AbstractMesh((512,), ("data",))
    layers = lisse.ShapeDtypeStruct((30, 4096, 4096), "float32", sharding=NamedSharding(mesh, P(None, "data")))
    x = lisse.ShapeDtypeStruct((1024, 4096), "float32", sharding=NamedSharding(mesh, P("data")))
    update = lisse.explain(lambda layers, x: layers - lisse.grad(stacked_loss)(layers, x))
    layer = 4096 * 4096 * 4
    assert [(each.kind, each.bytes, each.runs) for each in update(layers, x).collectives] == [
        ("all_gather", layer, 30),
        ("reduce_scatter", layer, 30),
        ("all_gather", layer, 30),
    ]


def test_explain_gives_the_line_and_flags_a_fallback():
    def f(x):
        return jnp.cumsum(x, 0)

    report = lisse.explain(f)(lisse.device_put(jnp.ones((8, 2)), NamedSharding(LINE, P("data"))))
    first = report.collectives[0]
    assert (first.kind, first.axes, first.bytes, first.is_fallback) == ("all_gather", ("data",), 64, True)
    assert first.where.line == f.__code__.co_firstlineno + 1
    assert "fallback" in repr(report)


def test_explain_flags_a_size_that_does_not_divide():
    def f(x):
        return lax.with_sharding_constraint(2 * x, NamedSharding(GRID, P("data", "model")))

    (only,) = lisse.explain(f)(jnp.ones((4, 3))).undivided
    assert (only.array, only.bytes) == ("f32[4,3] is split as P(data), not as P(data, model)", 2 * 3 * 4)
    assert only.where.line == f.__code__.co_firstlineno + 1
    argument = lisse.ShapeDtypeStruct((5, 2), "float32", sharding=NamedSharding(LINE, P("data")))
    assert "f32[5,2] is split as P(), not as P(data)" in repr(lisse.explain(jnp.sin)(argument))
    assert not lisse.explain(f)(jnp.ones((4, 2))).undivided


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (lambda x: lax.psum(x, "data"), "all_reduce"),
        (lambda x: lax.all_gather(x, "data", axis=1, tiled=True), "all_gather"),
        (lambda x: lax.psum_scatter(x, "data", scatter_dimension=1, tiled=True), "reduce_scatter"),
        (lambda x: lax.all_to_all(x, "data", 1, 0, tiled=True), "all_to_all"),
        (lambda x: lax.ppermute(x, "data", [(0, 1), (1, 0)]), "permute"),
    ],
)
def test_each_collective_of_shard_map_is_one_exchange(f, kind):
    mapped = lisse.shard_map(
        lambda x: jnp.sin(f(x)), mesh=GRID, in_specs=P("data", "model"), out_specs=P("data", "model")
    )
    x = jnp.ones((8, 8))
    assert [(each.kind, each.axes) for each in lisse.explain(mapped)(x).collectives] == [(kind, ("data",))]
    backward = lisse.explain(lisse.grad(lambda x: mapped(x).sum()))(x).collectives
    assert [each.axes for each in backward] == [("data",)] * 2
