"""`plan`: the layouts that it finds, what it predicts against what a run does, and applying it."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import small_gpt as gpt
from small_gpt import MEGATRON, TOKENS, initial_state
from test_sharded_training import GRID, LINE, sent, total_bytes

import lisse
import lisse.numpy as jnp
from lisse import P, ShapeDtypeStruct, errors, lax, nn, optim, random, tree
from lisse.sharding import AbstractMesh, Hardware, plan


def f32(*shape):
    return ShapeDtypeStruct(shape, "float32")


def specs(shardings):
    return tree.map(lambda sharding: sharding.spec, shardings)


def descent(loss):
    def step(weights, *batch):
        return tree.map(lambda w, g: w - 0.1 * g, weights, lisse.grad(loss)(weights, *batch))

    return lisse.jit(step, donate_argnums=0)


def mlp(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w)
    return x


mlp_step = descent(lambda weights, x: mlp(weights, x).mean())


def test_tensor_parallelism_is_megatron_s_from_the_graph_alone():
    chosen = plan(gpt.step, GRID, initial_state(), TOKENS, strategy="data,tensor")
    (model, moments), tokens = specs(chosen.in_shardings)
    assert model["blocks"] == [{name: MEGATRON.get(name, P()) for name in gpt.BLOCK}] * gpt.DEPTH
    assert (model["tokens"], model["positions"], tokens) == (P("model"), P(), P("data"))
    assert optim.tree.get(moments, "mu") == optim.tree.get(moments, "nu") == model
    assert chosen.out_shardings[0] == chosen.in_shardings[0]


def test_it_runs_as_on_one_device_and_as_predicted():
    expected = gpt.train(initial_state(), TOKENS)[1]
    chosen = plan(gpt.step, GRID, initial_state(), TOKENS, strategy="fsdp,tensor")
    state, losses = initial_state(), []
    for _ in expected:
        state, loss = chosen.step(state, TOKENS)
        losses.append(float(loss))
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert tree.map(lambda x: x.sharding, state) == chosen.in_shardings[0]
    held = [x.addressable_data(3) for x in tree.leaves(chosen.place(state, TOKENS))]
    assert total_bytes(held) == chosen.argument_bytes < 0.3 * total_bytes(state)


def test_a_tighter_budget_shards_more_and_an_impossible_one_says_what_is_needed():
    def within(memory):
        return plan(mlp_step, AbstractMesh((8,), ("x",)), [f32(512, 512)] * 16, f32(8192, 512), memory=memory)

    free = within(None)
    assert free.strategy == "data" and sent(free) == {"all_reduce": 16 * 512 * 512 * 4}
    tight = within(free.memory_bytes - 1)
    assert tight.strategy == "fsdp" and tight.memory_bytes < free.memory_bytes and tight.seconds > free.seconds
    assert [each.strategy for each in tight.candidates] == ["fsdp", "data", "tensor"]
    with pytest.raises(errors.MemoryError, match=r"doesn't fit in 1 kB .*\n  the smallest strategy is fsdp: it needs"):
        within(1e3)


def test_wide_layers_and_a_small_batch_choose_tensors_on_the_fast_axis():
    weights, mesh = [f32(4096, 16384), f32(16384, 4096)] * 2, AbstractMesh((8, 8), ("a", "b"))
    assert plan(mlp_step, mesh, weights, f32(64, 4096)).strategy == "tensor"
    for rates in [(1e9, 1e11), (1e11, 1e9)]:
        hardware = Hardware(flops=1e14, memory_bandwidth=1e12, network_bandwidth=rates)
        roles = plan(mlp_step, mesh, weights, f32(32768, 4096), hardware=hardware).strategy.split(",")
        assert [role == "tensor" for role in roles] == [rate == 1e11 for rate in rates]


def test_the_time_of_one_product_and_its_sum():
    hardware = Hardware(flops=1e9, memory_bandwidth=1e15, network_bandwidth=1e6, latency=1e-3)
    chosen = plan(lambda x: x.T @ x, LINE, f32(4000, 50), strategy="data", batch_argnums=0, hardware=hardware)
    sending = 2 * (2 * 1e-3 + 3 / 4 * 50 * 50 * 4 / 1e6)
    assert chosen.waiting_seconds == pytest.approx(sending)
    assert chosen.seconds == pytest.approx(sending + 2 * 1000 * 50 * 50 / 1e9, rel=1e-3)


def test_a_stack_of_layers_is_never_split_along_its_depth():
    def loss(layers, x):
        return lax.scan(lambda x, w: (x + jnp.tanh(x @ w[0]) @ w[1], None), x, layers)[0].mean()

    layers = f32(8, 16, 64), f32(8, 64, 16)
    for strategy, expected in [("fsdp", (P(None, "data"),) * 2), ("tensor", (P(None, None, "data"), P(None, "data")))]:
        chosen = plan(descent(loss), LINE, layers, f32(32, 16), strategy=strategy)
        assert specs(chosen.in_shardings)[0] == expected
        assert not any(each.is_fallback for each in chosen.collectives)
        assert {each.runs for each in chosen.collectives} == {8}


def test_the_batch_is_found_in_any_argument_and_on_any_axis():
    def recurrent(xs, w):
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), jnp.zeros(xs.shape[1:]), xs)[0]

    def found(f, *args):
        return specs(plan(f, LINE, *args, strategy="data").in_shardings)

    assert found(lambda x, w: mlp(w, x), f32(8, 8), [f32(8, 8)] * 2) == (P("data"), [P(), P()])
    assert found(recurrent, f32(12, 8, 16), f32(16, 16)) == (P(None, "data"), P())
    assert found(lambda x: x + jnp.sin(x), f32(8, 8)) == (P("data"),)


def test_convolutions_are_split_by_channels():
    keys = random.split(random.key(0))
    model = nn.Sequential([nn.Conv2d(3, 8, 3, key=keys[0]), nn.Lambda(nn.relu), nn.Conv2d(8, 3, 3, key=keys[1])])
    images = random.normal(keys[0], (4, 3, 8, 8))
    apply = lisse.filter_jit(lambda model, images, power: lisse.vmap(model)(images) ** power)
    chosen = plan(apply, LINE, model, images, 2, strategy="tensor")
    first, _, last = specs(chosen.in_shardings[0]).layers
    assert (first.weight, first.bias, last.weight, last.bias) == (P("data"), P("data"), P(None, "data"), P())
    np.testing.assert_allclose(chosen.step(model, images, 2), apply(model, images, 2), atol=1e-6)
    assert lisse.device_put(model, chosen.in_shardings[0]).layers[0].weight.sharding.spec == P("data")


def test_its_shardings_serve_jit_and_static_arguments_pass_through():
    def scaled(model, power, x):
        return lisse.vmap(model)(x) ** power

    model, x = nn.MLP(4, 4, 8, 1, key=random.key(0)), jnp.arange(24.0).reshape(6, 4)
    chosen = plan(lisse.jit(scaled, static_argnums=1), GRID, model, 2, x, strategy="fsdp")
    assert specs(chosen.in_shardings[1]) == P("data")  # 6 examples divide by 2, but not by 4
    by_hand = lisse.jit(scaled, static_argnums=1, in_shardings=chosen.in_shardings, out_shardings=chosen.out_shardings)
    for f in (by_hand, chosen.step):
        np.testing.assert_allclose(f(model, 2, x), scaled(model, 2, x), rtol=1e-5)
    assert "fsdp on Mesh(data=2, model=2)" in repr(chosen) and "model.layers[0].weight" in repr(chosen)


def test_a_mesh_of_many_axes_is_searched_in_part():
    chosen = plan(mlp_step, AbstractMesh((2,) * 10, list("abcdefghij")), [f32(1024, 1024)] * 2, f32(64, 1024))
    pure = [each.seconds for each in chosen.candidates if "," not in each.strategy]
    assert len(chosen.candidates) < 300 and chosen.seconds <= min(pure)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"strategy": "pipeline"}, "no strategy 'pipeline'"),
        ({"strategy": "data,fsdp"}, "is for a mesh of 2 axes"),
        ({"memory": "16GB"}, "memory must be a positive number"),
        ({"batch_argnums": 2}, r"batch_argnums=\(2,\)"),
        ({"hardware": Hardware(flops=0)}, "must be positive"),
        ({"hardware": Hardware(network_bandwidth=(1, 2))}, "has 2 figures"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(errors.ValueError, match=complaint):
        plan(mlp_step, LINE, [f32(4, 4)], f32(4, 4), **options)


def test_the_example_plans_for_1024_devices():
    example = Path(__file__).parents[2] / "examples/plan.py"
    output = subprocess.run([sys.executable, example, "2"], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "data,tensor on Mesh(hosts=128, chips=8)" in output and "fallback" not in output


def test_predictions_are_within_a_tenth_of_a_run_on_four_devices():
    script = Path(__file__).parent / "measure_plan.py"
    output = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True, timeout=300).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    assert len(rows) == 4
    for row in rows:
        assert row["predicted memory"] == pytest.approx(row["measured memory"], rel=0.1)
        assert Counter(row["predicted bytes"]) == Counter(row["measured bytes"]) != Counter()
