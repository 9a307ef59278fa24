"""Checking derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lisse.numpy as jnp
from lisse import _core, _tracebacks, dtypes, tree
from lisse._transforms.autodiff import jvp, vjp
from lisse.typing import PyTree

__all__ = ["check_grads", "check_jvp", "check_vjp"]

# By the width of a real number in bits: a step near the cube root of the rounding error, and the error to allow.
_STEPS = {16: 2.0**-3, 32: 2.0**-9, 64: 2.0**-18}
_TOLERANCES = {16: 1e-1, 32: 2e-3, 64: 1e-5}


def _is_inexact(x: Any) -> bool:
    return dtypes.issubdtype(x.dtype, np.inexact)


def _as_arrays(args: Sequence[PyTree]) -> tuple[Any, ...]:
    return tuple(tree.map(jnp.asarray, tuple(args)))


def _random_like(values: PyTree, rng: np.random.Generator) -> PyTree:
    def draw(x: Any) -> Any:
        if not _is_inexact(x):
            return np.zeros(x.shape, dtypes.float0)
        real, imag = rng.standard_normal((2, *x.shape))
        return jnp.asarray(real + 1j * imag if dtypes.issubdtype(x.dtype, np.complexfloating) else real, x.dtype)

    return tree.map(draw, values)


def _wide(values: PyTree, like: PyTree) -> list[Any]:
    """The leaves that stand where `like` has floats, in double precision."""
    pairs = zip(tree.leaves(values), tree.leaves(like), strict=True)
    return [np.asarray(x).astype(np.complex128) for x, model in pairs if _is_inexact(model)]


class _Probe:
    """The slope of a function along a random direction, by central differences."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], eps: float | None) -> None:
        self.rng = np.random.default_rng(0)
        self.direction = _random_like(args, self.rng)
        self.value = tree.map(jnp.asarray, f(*args))
        leaves = tree.leaves((args, self.value))
        self._bits = min((8 * jnp.real(x).dtype.itemsize for x in leaves if _is_inexact(x)), default=32)
        step = _STEPS[self._bits] if eps is None else eps

        def at(distance: float) -> list[Any]:
            moved = tree.map(lambda x, dx: x + distance * dx if _is_inexact(x) else x, args, self.direction)
            return _wide(f(*moved), self.value)

        self.slope = [(high - low) / (2 * step) for high, low in zip(at(step), at(-step), strict=True)]

    def compare(self, got: list[Any], want: list[Any], atol: float | None, rtol: float | None, what: str) -> None:
        default = _TOLERANCES[self._bits]
        atol, rtol = (default if given is None else given for given in (atol, rtol))
        for x, y in zip(got, want, strict=True):
            np.testing.assert_allclose(np.real_if_close(x), np.real_if_close(y), rtol, atol, False, err_msg=what)


def check_jvp(
    f: Callable[..., Any],
    f_jvp: Callable[..., Any],
    args: Sequence[PyTree],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Raises AssertionError unless `f_jvp(args, tangents)` gives the value and the derivative of `f`."""
    args = _as_arrays(args)
    probe = _Probe(f, args, eps)
    value, tangent = f_jvp(args, probe.direction)
    probe.compare(_wide(value, probe.value), _wide(probe.value, probe.value), atol, rtol, f"{err_msg} value")
    probe.compare(_wide(tangent, probe.value), probe.slope, atol, rtol, f"{err_msg} tangent")


def check_vjp(
    f: Callable[..., Any],
    f_vjp: Callable[..., Any],
    args: Sequence[PyTree],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Raises AssertionError unless `f_vjp(*args)` gives the value of `f`, and the transpose of its derivative."""
    args = _as_arrays(args)
    probe = _Probe(f, args, eps)
    value, pull_back = f_vjp(*args)
    probe.compare(_wide(value, probe.value), _wide(probe.value, probe.value), atol, rtol, f"{err_msg} value")
    cotangent = _random_like(probe.value, probe.rng)

    def inner(xs: list[Any], ys: list[Any]) -> list[Any]:
        return [sum((x * y).sum().real for x, y in zip(xs, ys, strict=True))]

    backward = inner(_wide(tuple(pull_back(cotangent)), args), _wide(probe.direction, args))
    forward = inner(_wide(cotangent, probe.value), probe.slope)
    probe.compare(backward, forward, atol, rtol, f"{err_msg} cotangent, along a random direction")


def check_grads(
    f: Callable[..., Any],
    args: Sequence[PyTree],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raises AssertionError unless the derivatives of `f` at `args` agree with finite differences.

    Every sequence of up to `order` of the `modes` is tried. The default step and tolerances follow the narrowest dtype.
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        _core.fail("ValueError", f"check_grads needs order >= 1 and modes among 'fwd' and 'rev', not {order}, {modes}")

    def check(g: Callable[..., Any], point: tuple[Any, ...], remaining: int, path: str) -> None:
        if remaining == 0:
            return
        rng = np.random.default_rng(remaining)
        if "fwd" in modes:
            check_jvp(g, lambda xs, dxs: jvp(g, xs, dxs), point, atol, rtol, eps, f"jvp of {path}:")
            direction = _random_like(point, rng)
            check(lambda *xs: jvp(g, xs, direction)[1], point, remaining - 1, f"jvp of {path}")
        if "rev" in modes:
            check_vjp(g, lambda *xs: vjp(g, *xs), point, atol, rtol, eps, f"vjp of {path}:")
            cotangent = _random_like(tree.map(jnp.asarray, g(*point)), rng)
            check(lambda *xs: vjp(g, *xs)[1](cotangent), point, remaining - 1, f"vjp of {path}")

    check(f, _as_arrays(args), order, "f")


_tracebacks.wrap_public_functions(__name__)
