"""The pages of the manual, and the public modules, that need JAX, PyTorch or ONNX."""

import inspect
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import lisse
import lisse.numpy as jnp
import lisse.torch
from lisse import nn, optim

sys.path += [str(Path(__file__).parents[1] / "python"), str(Path(__file__).parents[2] / "tools" / "api")]
import lists
import onnx_files
import python_names
from doc_pages import isolate, page

KEY = lisse.random.key(0)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_the_optional_modules_keep_their_names_and_are_described():
    recorded = lists.recorded("extras")
    assert "lisse.torch" in recorded and lists.broken(recorded, lists.optional_lines()) == []
    assert [path for module in python_names.OPTIONAL for path in python_names.undocumented(module)] == []


def test_the_ported_program_gives_what_jax_does():
    with page("porting.md", is_whole=True) as p:
        original = {}
        exec(re.sub(r"(?m)^import lisse.*# ", "", p.blocks[0].text), original)
        p.python()
        assert original["jax"].__name__ == "jax" and float(p["loss"]) == pytest.approx(float(original["loss"]), 1e-4)


def test_onnx():
    names = ("input_ids", "attention_mask", "token_type_ids")
    nodes = ["masked = Mul input_ids attention_mask", "ids = Add masked token_type_ids", "hidden = Gather table ids"]
    ports = [f"{name}: int64 batch length" for name in names]
    graph = onnx_files.graph(ports, nodes, ["hidden"], table=np.eye(4, dtype=np.float32))
    Path("model.onnx").write_bytes(onnx_files.model(graph))
    ones = np.ones((1, 3), np.int64)
    with page("onnx.md") as p:
        p.python("symbolic_shape", ids=ones, mask=ones, types=ones)
        assert p["hidden"].argmax(-1).tolist() == [[2, 2, 2]] and p["gradients"]["table"][2, 0] == 0.25
        Path("model.onnx").write_bytes(onnx_files.model(onnx_files.graph(["x: int64 1 3"], ["y = Neg x"], ["y"])))
        p.python(onnx=onnx, x=ones)
        np.testing.assert_array_equal(p["outputs"][0], -ones)


def test_pytorch():
    linear = torch.nn.Linear(4, 2)
    with page("pytorch.md") as p:
        p.python("torch.compile", torch=torch, model=linear, batch=torch.ones(3, 4))
        assert linear.weight.grad is not None
        example = torch.ones(2, 3, 224, 224)
        p.python(module=torch.nn.Conv2d(3, 1, 1), example=example, images=example.numpy())
        assert p["grads"]["bias"].item() == pytest.approx(1)


def test_the_two_loops_of_the_page_for_pytorchs_users_agree(monkeypatch):
    layers = iter(nn.MLP(4, 3, 16, 1, key=KEY).layers)

    def from_the_same_start(linear):
        layer = next(layers)
        linear.weight.data, linear.bias.data = torch.tensor(np.array(layer.weight)), torch.tensor(np.array(layer.bias))

    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", from_the_same_start)
    torch.manual_seed(0)
    with page("from-pytorch.md", is_whole=True) as p:
        p.python(batches=[(torch.randn(8, 4), torch.randint(3, (8,))) for _ in range(10)])
        ours = lisse.tree.leaves(lisse.filter(p["model"], lisse.is_array))
        for weight, theirs in zip(ours, p["net"].parameters(), strict=True):
            np.testing.assert_allclose(weight, theirs.detach(), atol=1e-5)


def test_the_defaults_differ_as_that_page_says():
    def same(ours, theirs):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)

    def default(function, name):
        return inspect.signature(function).parameters[name].default

    t = torch.linspace(-2, 2, 24).reshape(6, 4)
    x, functional = jnp.asarray(t.numpy()), torch.nn.functional
    same(nn.gelu(x), functional.gelu(t, approximate="tanh"))
    same(x.std(ddof=1), t.std())
    same(x.max(1), t.max(1).values)
    assert (len(jnp.split(x, 2)), len(t.split(2))) == (2, 3)
    same(jnp.tile(x[0], 2), t[0].repeat(2))
    same(x[0].repeat(2), t[0].repeat_interleave(2))
    same(x.transpose(0, 1), t)
    assert (default(optim.adamw, "weight_decay"), default(torch.optim.AdamW, "weight_decay")) == (1e-4, 1e-2)
    assert (default(nn.BatchNorm, "momentum"), default(torch.nn.BatchNorm1d, "momentum")) == (0.99, 0.1)
    same(nn.MaxPool2d(2)(x[None]), torch.nn.MaxPool2d(2, stride=1)(t[None]))
    norm, state = nn.make_with_state(nn.BatchNorm)(4, mode="batch")
    same(norm(x, state, batch_ndim=1)[0], torch.nn.BatchNorm1d(4)(t))
    conv, theirs = nn.Conv2d(2, 5, 3, key=KEY), torch.nn.Conv2d(2, 5, 3)
    assert (conv.weight.shape, conv.bias.shape) == (theirs.weight.shape, (5, 1, 1))
    heads, swapped = x.reshape(1, 3, 2, 4), t.reshape(1, 3, 2, 4).transpose(1, 2)
    same(
        nn.dot_product_attention(*[heads] * 3), functional.scaled_dot_product_attention(*[swapped] * 3).transpose(1, 2)
    )
    attention = nn.MultiheadAttention(1, 4, key=KEY)
    causal = np.array(attention(x, x, x, is_causal=True))
    np.testing.assert_allclose(attention(x, x, x, mask=np.tri(6, dtype=bool)), causal, atol=1e-5)
