"""torch.compile with Lisse as its back end: memory, mutation, shapes, randomness and fallback."""

import copy
import tomllib
import warnings
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lisse
from lisse.torch import FallbackWarning, UnsupportedOperatorError
from lisse.torch._tensors import borrow, hand_over


@pytest.fixture(autouse=True)
def afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **settings):
    return torch.compile(function, backend="lisse", fullgraph=True, options={"fallback": False}, **settings)


def with_gradients(function, *inputs):
    output = function(*inputs)
    return output, torch.autograd.grad(output.sin().sum(), [x for x in inputs if x.requires_grad])


def kernels_of(call):
    with lisse.profile() as profile:
        call()
    return [kernel.kind for kernel in profile.kernels for _ in range(kernel.calls)]


def address_of(array):
    return array.__array__().ctypes.data


def test_the_entry_point_is_that_of_an_installed_copy():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = project["entry-points"]["torch_dynamo_backends"]["lisse"]
    assert {point.value for point in entry_points(group="torch_dynamo_backends", name="lisse")} == {declared}
    assert torch._dynamo.lookup_backend("lisse") is lisse.torch.backend


def test_dense_tensors_are_not_copied_in_or_out():
    x = torch.randn(2, 3, 4, 5)
    for tensor in (x, x[1], x.mT, x.to(memory_format=torch.channels_last), x.long(), x.bfloat16()):
        assert address_of(borrow(tensor)[0]) == tensor.data_ptr()
    arrays = [lisse.numpy.arange(6.0).reshape(2, 3)]
    address = address_of(arrays[0])
    (tensor,) = hand_over(arrays, [(1, 0)])
    assert (tensor.data_ptr(), tensor.shape, tensor.stride()) == (address, (3, 2), (1, 3))

    layer = compiled(nn.Linear(40, 50).requires_grad_(False))
    layer(rows := torch.randn(30, 40))
    with torch.profiler.profile() as profile:
        assert kernels_of(lambda: layer(rows)) == ["dot_general"]
    assert not [event.name for event in profile.events() if event.name in ("aten::copy_", "aten::empty")]


@torch.no_grad()
def test_weights_that_change_in_place_are_seen():
    model = nn.Sequential(nn.Conv2d(64, 64, 3), nn.Flatten(2), nn.Linear(100, 256))
    fast, x, view = compiled(model), torch.randn(1, 64, 12, 12), model[0].weight.detach().numpy()
    packed = lisse.packed_bytes()
    # Only the first of these raises the tensor's version.
    for write in (lambda: model[2].weight.mul_(2), lambda: model[2].weight.data.neg_(), lambda: view.fill(0.01)):
        for _ in range(3):
            fast(x)
        write()
        assert_close(fast(x), model(x), rtol=1e-4, atol=1e-4)
    assert lisse.packed_bytes() <= packed


def test_results_own_their_memory_and_views_alias():
    def function(x):
        y = x * 2
        return x.clone(), y, y.clone(), torch.ones(()), y.T[1:], x[0]

    fast, x = compiled(function), torch.randn(3, 4)
    original = x.clone()
    for _ in range(2):
        results = fast(x)
        assert_close(results, function(original), check_stride=True)
        assert results[5].data_ptr() == x.data_ptr()
        for number, result in enumerate(results[:4]):
            result.fill_(number)
        assert [result.unique().tolist() for result in results[:5]] == [[0], [1], [2], [3], [1]]


def test_inputs_of_any_layout_and_inputs_that_are_written():
    def function(x, total):
        total[1:].add_(x.sum())
        return x.abs() + 1

    fast, x = compiled(function), torch.randn(4, 6)
    for given in (x.T, x[1:, ::2], x[0].expand(3, 6), x[:0], torch.complex(x, x).conj()):
        totals = torch.zeros(2, 3, dtype=given.dtype)
        assert_close(fast(given, totals[0]), function(given, totals[1]), check_stride=given.numel() > 0)
        assert_close(totals[0], totals[1])


def test_training_follows_eager():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 4)
    models = [nn.Sequential(*layers).double()]
    models.append(copy.deepcopy(models[0]))
    x, labels = torch.randn(5, 3, 8, 8, dtype=torch.float64), torch.randint(4, (5,))
    for model, forward in zip(models, (models[0], compiled(models[1])), strict=True):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(forward(x), labels).backward()
            optimizer.step()
    assert_close(models[1].state_dict(), models[0].state_dict(), rtol=1e-11, atol=1e-12)


def test_one_graph_serves_every_shape():
    def function(x, w):
        rows = x.shape[0] * x.shape[1]
        return (x @ w).reshape(rows, -1)[1 : rows // 2] / rows + torch.arange(w.shape[1])

    fast, w = compiled(function, dynamic=True), torch.randn(4, 6, requires_grad=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((2, 5, 4), (3, 7, 4), (9, 2, 4)):
            x = torch.randn(shape, requires_grad=True)
            assert_close(with_gradients(fast, x, w), with_gradients(function, x, w))


@pytest.mark.parametrize("kind", ["causal", "mask", "bias"])
def test_attention_is_fused_both_ways(kind):
    mask = torch.rand(2, 1, 20, 33) > 0.3
    mask[0, 0, 3] = False  # a query that sees nothing
    options = {"mask": {"attn_mask": mask}, "bias": {"attn_mask": torch.randn(20, 33).where(mask, -torch.inf)}}

    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options.get(kind, {"is_causal": True}))

    inputs = [torch.randn(2, heads, length, 8, requires_grad=True) for heads, length in ((4, 20), (2, 33), (2, 33))]
    fast = compiled(function)
    assert_close(with_gradients(fast, *inputs), with_gradients(function, *inputs))
    kernels = kernels_of(lambda: with_gradients(fast, *inputs))
    assert sorted(kind for kind in kernels if kind != "loops") == ["attention", "attention_backward"]


def test_attention_by_hand_is_recognised():
    def function(q, k, v):
        return (q @ k.mT / 3).softmax(-1) @ v

    inputs, fast = torch.randn(3, 2, 4, 20, 8).unbind(), compiled(function)
    assert_close(fast(*inputs), function(*inputs))
    assert set(kernels_of(lambda: fast(*inputs))) - {"loops"} == {"attention"}


def test_norms_are_fused():
    x = torch.randn(64, 256, requires_grad=True)
    fast = compiled(lambda x: F.layer_norm(x, [256]))
    assert_close(with_gradients(fast, x), with_gradients(lambda x: F.layer_norm(x, [256]), x))
    assert len(kernels_of(lambda: with_gradients(fast, x))) <= 3  # one each way, and one on the rows' statistics


@torch.no_grad()
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_reads_a_lent_kernel_where_it_lies(layout):
    layer, image = nn.Conv2d(128, 128, 3).to(memory_format=layout), torch.randn(1, 128, 12, 12)
    fast = compiled(layer)
    assert_close(fast(image), layer(image), check_stride=True)
    with lisse.profile() as profile:
        fast(image)
    assert not any("mix" in kernel.operations for kernel in profile.kernels)  # Winograd's transform


def test_dropout_follows_the_seed():
    fast, x = compiled(lambda x: (F.dropout(x), F.dropout(x))), torch.ones(1000, requires_grad=True)
    torch.manual_seed(7)
    (first, other), (second, _) = fast(x), fast(x)
    torch.manual_seed(7)
    assert torch.equal(fast(x)[0], first)
    assert not torch.equal(first, second) and not torch.equal(first, other)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_a_checkpoint_draws_the_same_numbers_again():
    def noisy(x):
        return F.dropout(x * x) * torch.rand_like(x)

    x = torch.ones(99, requires_grad=True)
    y = compiled(lambda x: checkpoint(noisy, x, use_reentrant=False))(x)
    assert 0 < y.count_nonzero() < 99
    assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


@torch.no_grad()
def test_the_fast_paths_of_transformer_layers():
    layers = [
        nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=first).eval() for first in (False, True)
    ]
    padding, future = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        y = layers[1](layers[0](x, src_key_padding_mask=padding), future)
        return layers[0].self_attn(y, y, y, attn_mask=future, key_padding_mask=padding)

    x = torch.randn(2, 5, 16)
    assert_close(compiled(function)(x), function(x))


@torch.library.custom_op("lisse_test::triple", mutates_args=())
def triple(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x * 3, x.sum()


triple.register_fake(lambda x: (torch.empty_like(x), x.new_empty(())))


def lacking(x):
    tripled, total = triple(x.cos().T)
    return triple(tripled + 1)[0] * total + x.T


def test_a_missing_operator_runs_in_pytorch_and_is_reported_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (torch.randn(3, 4), torch.randn(5, 6)):
            assert_close(torch.compile(lacking, backend="lisse")(x), lacking(x))
    (message,) = [str(each.message) for each in caught if each.category is FallbackWarning]
    assert "lisse_test.triple" in message and __file__ in message


def test_without_fallback_a_missing_operator_is_an_error():
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=r"lisse_test\.triple") as raised:
        compiled(lacking)(torch.randn(3, 4))
    assert isinstance(raised.value.inner_exception, UnsupportedOperatorError)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="fall_back"):
        torch.compile(lambda x: x + 1, backend="lisse", options={"fall_back": False})(torch.ones(1))


def test_branches_and_loops():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
        return torch.while_loop(lambda y: y.abs().sum() < 50, lambda y: (y * 2,), (y,))[0]

    fast = compiled(function)
    assert_close(fast(torch.ones(3)), torch.ones(3).sin() * 32)
    assert_close(fast(-torch.ones(3)), torch.full((3,), -32.0))
