"""lisse.from_torch: a PyTorch module as a pure function, under the transforms."""

import collections

import numpy as np
import pytest
import torch
from torch import nn

import lisse
import lisse.numpy as jnp
from lisse.torch import UnsupportedOperatorError

pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec.*:FutureWarning")  # from inside torch.export


class TinyGpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.project = nn.Embedding(20, 16, padding_idx=0), nn.LayerNorm(16), nn.Linear(16, 48)
        self.head = nn.Linear(16, 20, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("rates", torch.rand(16), persistent=False)

    def forward(self, ids):
        batch, length = ids.shape
        x = self.embed(ids) + torch.sin(torch.arange(length)[:, None] * self.rates)
        q, k, v = self.project(self.norm(x)).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return {"logits": self.head(x + mixed.transpose(1, 2).flatten(2) * x.detach())[:, 1:] / length}


@pytest.fixture(scope="module")
def gpt():
    torch.manual_seed(0)
    module, free = TinyGpt(), {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", min=3, max=64)}
    return module, *lisse.from_torch(module, (torch.randint(20, (2, 5)),), dynamic_shapes=(free,))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-4, atol=1e-5)


def test_jit_grad_and_vmap_agree_with_pytorch(gpt):
    module, function, params = gpt
    assert params.keys() == dict(module.named_parameters()).keys()
    ids = torch.randint(20, (4, 7))
    expected = module(ids)["logits"]
    close(lisse.jit(function)(params, ids.numpy())["logits"], expected)
    close(lisse.vmap(function, (None, 0))(params, ids.numpy()[:, None])["logits"][:, 0], expected)
    gradients = lisse.jit(lisse.grad(lambda p: jnp.sin(function(p, ids.numpy())["logits"]).mean()))(params)
    expected.sin().mean().backward()
    for name, parameter in module.named_parameters():
        close(gradients[name], parameter.grad)


def test_sharded_inputs(gpt):
    module, function, params = gpt
    lisse.config.update("num_cpu_devices", max(2, lisse.device_count()))
    mesh = lisse.make_mesh((2,), ("data",), devices=lisse.devices()[:2])
    ids = torch.randint(20, (4, 7))
    logits = lisse.jit(function)(params, lisse.device_put(ids.numpy(), lisse.NamedSharding(mesh, lisse.P("data"))))
    assert logits["logits"].addressable_shards[0].data.shape == (2, 6, 20)
    close(logits["logits"], module(ids)["logits"])


def test_export_keeps_named_sizes(gpt):
    module, function, params = gpt
    spec = lisse.ShapeDtypeStruct(lisse.export.symbolic_shape("batch, length"), np.int32)
    exported = lisse.export.deserialize(lisse.export.export(lisse.jit(function))(params, spec).serialize())
    for ids in (torch.randint(20, (1, 3)), torch.randint(20, (3, 9))):
        close(exported.call(params, ids.numpy())["logits"], module(ids)["logits"])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((jnp.zeros((2, 65), int),), lisse.errors.ShapeError, "from 3 to 64"),
        ((jnp.zeros(5, int),), lisse.errors.ShapeError, "2 axes"),
        ((jnp.zeros((2, 5)),), lisse.errors.DTypeError, "ids of int64"),
        ((), lisse.errors.TreeError, "1 positional"),
        ((jnp.full((2, 5), 20),), IndexError, "test_from_torch.py"),
    ],
)
def test_wrong_arguments_are_named(gpt, arguments, error, message):
    _, function, params = gpt
    with pytest.raises(error, match=message):
        function(params, *arguments)


def test_sizes_must_be_related_as_the_tracer_assumed():
    class Branching(nn.Module):
        def forward(self, a, b):
            return a.sum() if a.shape[0] > b.shape[0] else b.sum()

    free = {0: torch.export.Dim.AUTO}
    function, params = lisse.from_torch(Branching(), (torch.ones(5), torch.ones(3)), dynamic_shapes=(free, free))
    assert function(params, jnp.ones(9), jnp.ones(4)) == 9
    with pytest.raises(lisse.errors.ShapeError, match=r"\(4,\), \(9,\)"):
        function(params, jnp.ones(4), jnp.ones(9))


def test_buffers_keys_and_copies():
    Result = collections.namedtuple("Result", "normal dropped")

    class Noisy(nn.BatchNorm1d):
        def forward(self, x, *, rate):
            return Result(super().forward(x), nn.functional.dropout(torch.ones_like(x), rate))

    module, x, key = Noisy(30).double(), torch.randn(40, 30, dtype=torch.float64), lisse.random.key(0)
    function, params = lisse.from_torch(module, (x,), {"rate": 0.5})
    result, buffers = function.with_buffers(params, function.buffers, x.numpy(), rate=0.5, key=key)
    np.testing.assert_allclose(result.normal, module(x, rate=0.5).normal.detach(), rtol=1e-12)
    for name, buffer in module.named_buffers():
        np.testing.assert_allclose(buffers[name], buffer, rtol=1e-12, strict=True)
    module.weight.data.zero_()
    assert params["weight"].sum() == 30 and function.buffers["num_batches_tracked"] == 0

    assert np.array_equal(function(params, x, rate=0.5, key=key).dropped, result.dropped)
    assert not np.array_equal(function(params, x, rate=0.5, key=lisse.random.key(1)).dropped, result.dropped)
    with pytest.raises(ValueError, match="needs key="):
        function(params, x, rate=0.5)
    with pytest.raises(ValueError, match=r"exported for rate=0\.5"):
        function(params, x, rate=0.1, key=key)
    with pytest.raises(lisse.errors.ShapeError, match="dynamic_shapes"):
        function(params, x[:3], rate=0.5, key=key)


def test_every_missing_operator_is_listed():
    class Exotic(nn.Module):
        def forward(self, x):
            return torch.special.airy_ai(x) + torch.special.bessel_y1(x)

    with pytest.raises(UnsupportedOperatorError, match=r"(?s)airy_ai.*test_from_torch\.py.*bessel_y1"):
        lisse.from_torch(Exotic(), (torch.ones(2),))
