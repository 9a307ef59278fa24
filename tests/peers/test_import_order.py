"""Lisse loads and computes beside JAX and PyTorch, whichever comes first. Each of them brings an LLVM of its own."""

import importlib.util
import subprocess
import sys

import pytest

# The derivative of x * x at 3.
SLOPES = {
    "lisse": "import lisse; assert lisse.jit(lisse.grad(lambda x: x * x))(3.0) == 6",
    "jax": "import jax; assert jax.jit(jax.grad(lambda x: x * x))(3.0) == 6",
    "torch": "import torch; x = torch.tensor(3.0, requires_grad=True); (x * x).backward(); assert x.grad == 6",
}


@pytest.mark.parametrize("order", [("lisse", "jax"), ("jax", "lisse"), ("lisse", "torch"), ("torch", "lisse")], ids=str)
def test_either_order(order, tmp_path, monkeypatch):
    if not all(map(importlib.util.find_spec, order)):
        pytest.skip(f"needs both of {order}")
    monkeypatch.setenv("LISSE_CACHE_DIR", str(tmp_path))  # so that LLVM runs
    first, second = order
    lines = [f"import {first}", SLOPES[second], SLOPES[first], SLOPES[second]]
    subprocess.run([sys.executable, "-c", "\n".join(lines)], check=True)
