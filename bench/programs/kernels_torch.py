"""The twins of kernels_jax.py."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from programs.common_torch import Jit, Step, eager, inference
from torch import Tensor


def forward_backward(f: Callable[..., Tensor], dy: Tensor, *inputs: Tensor) -> Step:
    for x in inputs:
        x.requires_grad_()

    def step() -> tuple[Tensor, ...]:
        y = f(*inputs)
        return y.detach(), *torch.autograd.grad(y, inputs, dy)

    return step


def matmul(jit: Jit, a: Tensor, b: Tensor) -> Step:
    return inference(jit(lambda a, b: a @ b), a, b)


def elementwise(jit: Jit, x: Tensor, bias: Tensor, residual: Tensor) -> Step:
    def chain(x: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
        return F.gelu(x + bias, approximate="tanh").add_(residual)

    return inference(jit(chain), x, bias, residual)


def softmax(jit: Jit, x: Tensor, dy: Tensor) -> Step:
    return forward_backward(jit(lambda x: x.softmax(-1)), dy, x)


def layer_norm(jit: Jit, x: Tensor, scale: Tensor, shift: Tensor, dy: Tensor) -> Step:
    def normalize(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return F.layer_norm(x, scale.shape, scale, shift)

    return forward_backward(jit(normalize), dy, x, scale, shift)


def attention(jit: Jit, q: Tensor, k: Tensor, v: Tensor, dy: Tensor) -> Step:
    def attend(*qkv: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), is_causal=True).transpose(1, 2)

    return forward_backward(jit(attend), dy, q, k, v)


def ode_scan(jit: Jit, start: Tensor, steps: int, dt: float) -> Step:
    stride = 4  # steps per compiled call, to spread the cost of the call

    def slope(x: Tensor) -> Tensor:
        return torch.addcmul(2.0 - x, x.roll(-1) - x.roll(2), x.roll(1))

    @jit
    def advance(x: Tensor) -> list[Tensor]:
        states = []
        for _ in range(stride):
            k1 = slope(x)
            k2 = slope(x.add(k1, alpha=dt / 2))
            k3 = slope(x.add(k2, alpha=dt / 2))
            k4 = slope(x.add(k3, alpha=dt))
            x = x.add((k1 + k4).add(k2 + k3, alpha=2), alpha=dt / 6)
            states.append(x)
        return states

    def solve() -> Tensor:
        path = [start.clone()]
        for _ in range(steps // stride):
            path += advance(path[-1])
        return torch.stack(path[1:])

    return inference(solve)


def random_normal(jit: Jit, count: int) -> Step:
    torch.manual_seed(0)
    return inference(jit(lambda: torch.randn(count)))


def eager_add(jit: Jit, x: Tensor, y: Tensor, repeats: int) -> Step:
    def step() -> Tensor:
        total = x
        for _ in range(repeats):
            total = total + y
        return total

    return inference(step)


def jit_call(jit: Jit, leaves: list[Tensor], repeats: int) -> Step:
    """In place, as donation is."""
    one = torch.ones(()) if jit is eager else 1.0
    increment = jit(lambda leaves: torch._foreach_add_(leaves, one))

    def step() -> list[Tensor]:
        for _ in range(repeats):
            increment(leaves)
        return leaves

    return inference(step)
