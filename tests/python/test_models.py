"""What acts on whole models: selection, LoRA, stacking, sharing and precision."""

import numpy as np
import pytest
from test_layers import KEY, close, noise

import lisse
import lisse.numpy as jnp
from lisse import errors, nn


class Block(lisse.Module):
    norm: nn.LayerNorm
    mlp: nn.MLP
    dropout: nn.Dropout

    def __init__(self, key):
        self.norm, self.mlp, self.dropout = nn.LayerNorm(4), nn.MLP(4, 4, 6, 1, key=key), nn.Dropout(0.25)

    def __call__(self, x, gain=1.0, *, key=None):
        return x + gain * self.dropout(self.mlp(self.norm(x)), key=key)


def chosen(model, *where, **exclude):
    mask = lisse.select(model, *where, **exclude)
    return [lisse.tree_util.keystr(path) for path, is_chosen in lisse.tree.leaves_with_path(mask) if is_chosen]


def test_select_by_path_type_or_test():
    block = Block(KEY)
    assert chosen(block, "layers.1") == [".mlp.layers[1].weight", ".mlp.layers[1].bias"]
    assert chosen(block, "l*s.*.b*") == [".mlp.layers[0].bias", ".mlp.layers[1].bias"]
    assert chosen(block, exclude=[nn.Linear, "bias"]) == [".norm.weight"]
    assert chosen(block, lambda x: x.ndim == 2, exclude="layers[0]") == [".mlp.layers[1].weight"]
    assert chosen({"a": {"b": noise(1)}, "b": noise(1)}, ".b") == ["['b']"]
    with pytest.raises(errors.ValueError, match=r'(?s)"layer" matches none.*norm\.weight'):
        lisse.select(block, "layer")


def test_summary_counts_elements_and_bytes():
    model = lisse.filter_eval_shape(lambda: {"größe": nn.Linear(1000, 2000, key=KEY), "steps": jnp.zeros((), int)})
    assert lisse.summary(model).splitlines() == [
        "path          type             elements    size",
        "größe.weight  f32[2000,1000]  2,000,000  8.0 MB",
        "größe.bias    f32[2000]           2,000  8.0 kB",
        "steps         i32[]                   1     4 B",
        "total         3 arrays        2,002,001  8.0 MB",
    ]
    assert lisse.summary(model, depth=1).splitlines()[1].split() == ["größe", "2", "arrays", "2,002,000", "8.0", "MB"]


def test_lora_trains_its_factors_alone_and_merges_back():
    x, base = noise(3, 4), nn.inference_mode(nn.Stacked(lisse.vmap(Block)(lisse.random.split(KEY, 2))))
    model = nn.add_lora(base, 2, where="layers.0", alpha=1, key=KEY)
    close(model(x), base(x), 0)
    trainable, frozen = lisse.partition(model, lisse.select(model, nn.LoRA))
    gradient = lisse.grad(lambda part: lisse.combine(part, frozen)(x).sum())(trainable)
    assert [leaf.shape for leaf in lisse.tree.leaves(gradient)] == [(2, 2, 4), (2, 6, 2)]
    tuned = lisse.apply_updates(model, gradient)
    merged, layer = nn.merge_lora(tuned), tuned.layers.mlp.layers[0]
    close(
        merged.layers.mlp.layers[0].weight, layer.weight + np.asarray(layer.lora.up) @ np.asarray(layer.lora.down) / 2
    )
    close(merged(x), tuned(x))
    assert lisse.tree.structure(merged) == lisse.tree.structure(base) and not np.allclose(merged(x), base(x))


@pytest.mark.parametrize("checkpoint", [False, True, lisse.checkpoint_policies.dots_saveable])
def test_a_stack_equals_a_loop(checkpoint):
    blocks = [Block(key) for key in lisse.random.split(KEY, 3)]

    def looped(blocks):
        x = noise(2, 4)
        for block, key in zip(blocks, lisse.random.split(KEY, 3), strict=True):
            x = block(x, 0.5, key=key)
        return jnp.sum(x * x)

    def scanned(stack):
        return jnp.sum(stack(noise(2, 4), 0.5, key=KEY) ** 2)

    stack = nn.Stacked(blocks, checkpoint)
    close(list(lisse.jit(lisse.grad(scanned))(stack)), lisse.jit(lisse.grad(looped))(blocks), 1e-4)
    assert ("checkpoint" in lisse.make_graph(scanned)(stack)) == bool(checkpoint)


def test_a_stack_is_traced_once_and_keeps_a_state_for_each_layer():
    def lines(count):
        return lisse.make_graph(lambda m: m(noise(4), key=KEY))(nn.Stacked([Block(KEY)] * count)).count("\n")

    assert lines(2) == lines(9)
    x = noise(5, 3)
    stack, state = nn.make_with_state(nn.Stacked)([nn.BatchNorm(3), nn.BatchNorm(3)])
    _, state = stack(x, state, batch_ndim=1)
    close(state.get(stack.layers.ema_state_index)[0], np.stack([x.mean(0), np.zeros(3)]))
    close(
        stack.fold(lambda layer, total, own: total + own * layer.weight, jnp.zeros(3), jnp.array([2, 3])), np.full(3, 5)
    )


def test_a_shared_array_gets_both_gradients():
    pair = nn.Embedding(3, 2, key=KEY), nn.Linear(2, 3, use_bias=False, key=KEY)
    tied = nn.Shared(pair, lambda p: p[1].weight, lambda p: p[0].weight)
    close(lisse.grad(lambda t: jnp.sum(t()[0].weight + 2 * t()[1].weight))(tied), np.full((3, 2), 3))
    with pytest.raises(errors.ShapeError, match="Shared"):
        nn.Shared(pair, lambda p: p[1].weight, lambda p: p[0].weight.T)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_mixed_precision_keeps_small_gradients(dtype):
    def loss(model, x):
        y = model(x)
        return 1e-8 * y.astype(jnp.float32).sum(), y

    precision, x = nn.Precision(dtype), noise(3)
    run = lisse.jit(lambda scale, model: precision.value_and_grad(loss, scale, model, x, has_aux=True))
    step = run(precision.loss_scale(), nn.Linear(3, 1, key=KEY))
    assert step.is_finite and (step.aux.dtype, step.loss.dtype, step.gradients.weight.dtype) == (dtype, "f4", "f4")
    close(1e8 * step.gradients.weight[0], x, 1e-2)


def test_the_loss_scale_backs_off_and_grows():
    scale, values = nn.LossScale(4.0, period=2), []
    for is_finite in [True, False, True, True, False, False, False]:
        scale = scale.adjust(is_finite)
        values.append(float(scale.value))
    assert values == [4, 2, 2, 4, 2, 1, 1]
    assert nn.LossScale(2.0**127, period=1).adjust(True).value == 2.0**127
    step = nn.Precision(jnp.float16).value_and_grad(lambda w: 4 * w.sum(), nn.LossScale(), jnp.ones(2))
    assert not step.is_finite and step.loss_scale.value == 16384 and step.loss == 8


def test_running_statistics_stay_wide():
    model, state = nn.Precision(jnp.bfloat16).cast_to_compute(nn.make_with_state(nn.BatchNorm)(3))
    y, state = model(jnp.asarray(noise(4, 3), jnp.bfloat16), state, batch_ndim=1)
    assert (y.dtype, state.get(model.ema_state_index)[0].dtype) == (jnp.bfloat16, jnp.float32)
