"""custom_jvp and custom_vjp. The rules here differ from the true derivatives, so that a lost rule shows."""

import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import custom_jvp, custom_vjp, errors, grad, jit, jvp, vjp, vmap
from lisse.custom_derivatives import SymbolicZero

X = np.array([0.2, 1.7, -2.6], np.float32)


# Each is exp(x), and claims that its derivative is twice itself.
@custom_jvp
def by_jvp(x):
    return jnp.exp(x)


@by_jvp.defjvp
def _(primals, tangents):
    y = by_jvp(*primals)
    return y, 2 * y * tangents[0]


@custom_vjp
def by_vjp(x):
    return jnp.exp(x)


by_vjp.defvjp(lambda x: (by_vjp(x),) * 2, lambda y, g: (2 * y * g,))

WRAPPERS = {
    "jit": (jit, 0),
    "checkpoint": (lisse.checkpoint, 0),
    "vmap": (lambda f: lambda x: vmap(f)(jnp.stack([x, x + 1]))[0], 0),
    "grad": (lambda f: grad(lambda x: f(x).sum()), 1),
    "jvp": (lambda f: lambda x: jvp(f, (x,), (jnp.ones_like(x),))[1], 1),
}


@pytest.mark.parametrize("f", [by_jvp, by_vjp])
@pytest.mark.parametrize("names", list(itertools.product(WRAPPERS, repeat=3)), ids="-".join)
def test_the_rule_survives_any_nesting(f, names):
    order = 0
    for name in names:
        wrap, derivatives = WRAPPERS[name]
        f, order = wrap(f), order + derivatives
    assert_allclose(f(jnp.asarray(X)), 2**order * np.exp(X), rtol=1e-5)


def test_python_control_flow_works_under_plain_derivatives():
    seen = []

    @custom_jvp
    def f(x):
        return x**3 if x > 0 else -x

    f.defjvp(lambda xs, ts: (f(*xs), (5 * f(*xs) if xs[0] > 0 else 7.0) * ts[0]))

    @custom_vjp
    def g(x):
        return x if x > 0 else -x

    def backward(x, cotangent):
        seen.append(float(cotangent))
        return (cotangent * x if x > 0 else None,)

    g.defvjp(lambda x: (g(x), x), backward)
    assert (f(2.0), grad(f)(2.0), grad(f)(-1.0), grad(grad(f))(2.0), lisse.hessian(f)(2.0)) == (8, 40, 7, 200, 200)
    assert (grad(lambda x: 3 * g(x))(2.0), grad(g)(-2.0)) == (6, 0)
    assert seen == [3, 1]


def test_nondiff_arguments_keywords_and_defaults():
    @partial(custom_jvp, nondiff_argnums=(1,))
    def apply(x, fun, scale=2.0):
        return scale * fun(x)

    apply.defjvp(lambda fun, xs, ts: (apply(xs[0], fun, xs[1]), 10 * ts[0] + 100 * ts[1]))

    @partial(custom_vjp, nondiff_argnames=("power",))
    def raised(x, power):
        return x**power

    raised.defvjp(lambda x, power: (x**power, x.shape), lambda power, shape, g: (jnp.full(shape, power) * g,))
    assert apply(0.0, fun=jnp.cos) == 2
    assert grad(jit(lambda x: apply(x, jnp.cos)))(1.0) == 10
    assert grad(lambda s: apply(1.0, jnp.cos, scale=s))(1.0) == 100
    assert_array_equal(grad(jit(lambda x: raised(x, power=3).sum()))(X), [3, 3, 3])
    assert_array_equal(grad(jit(lambda x, p: raised(x, p).sum()))(X, 2.0), [2, 2, 2])
    assert grad(lambda x: raised(x, x))(3.0) == 3


def test_defjvps():
    f = custom_jvp(lambda x, y, z: x * y * z)
    f.defjvps(lambda t, out, x, y, z: t * out, None, lambda t, out, x, y, z: t * y)
    assert grad(f, (0, 1, 2))(2.0, 3.0, 4.0) == (24, 0, 3)


@pytest.mark.parametrize("stage", [lambda f: f, jit])
def test_trees_integers_and_none(stage):
    @custom_vjp
    def pick(table, index, unused):
        return {"value": table["w"][index] + table["b"], "index": index}

    def backward(index, g):
        return {"w": jnp.zeros(3).at[index].set(2 * g["value"]), "b": None}, None, None

    pick.defvjp(lambda table, index, unused: (pick(table, index, unused), index), backward)
    loss = stage(lambda table, unused: vmap(pick, (None, 0, None))(table, jnp.array([2, 0, 2]), unused)["value"].sum())
    by_table, by_unused = grad(loss, (0, 1))({"w": X, "b": 1.0}, (1.0, 2.0))
    assert_array_equal(by_table["w"], [2, 0, 4])
    assert (by_table["b"], by_unused) == (0, (0, 0))

    @custom_jvp
    def scaled(x, n):
        return x * n, n

    scaled.defjvp(lambda xs, ts: (scaled(*xs), (-ts[0] * xs[1], np.zeros((), lisse.dtypes.float0))))
    assert grad(stage(lambda x: scaled(x, 3)[0]))(1.0) == -3


@pytest.mark.parametrize("stage", [lambda f: f, jit, lambda f: lambda *xs: vmap(f, None, axis_size=1)(*xs)])
def test_symbolic_zeros(stage):
    seen = []
    f, g = custom_jvp(lambda x, y: (x, y)), custom_vjp(lambda x, y: (x, y))

    def forward(x, y):
        seen.append((x.perturbed, y.perturbed))
        return (x.value, y.value), None

    def rule(_, parts):
        seen.append(parts[1])
        return 3 * parts[0], parts[1]

    f.defjvp(lambda xs, ts: (xs, rule(None, ts)), symbolic_zeros=True)
    g.defvjp(forward, rule, symbolic_zeros=True)
    zero = SymbolicZero((3,), np.dtype("float32"))
    for function, last in [(f, [zero]), (g, [(True, False), zero])]:
        assert grad(lambda x, function=function: stage(function)(x, X)[0].sum())(1.0) == 3
        assert seen[-len(last) :] == last


def quantized(x, gain):
    @custom_vjp
    def quantize(x):
        return gain * jnp.round(x)

    quantize.defvjp(lambda x: (quantize(x), None), lambda _, g: (gain * g,))
    return (quantize(x) * x).sum()


def backward_closure(x, gain):
    @custom_vjp
    def scale_gradient(x):
        return x

    scale_gradient.defvjp(lambda x: (scale_gradient(x), None), lambda _, g: (gain * g,))
    return (scale_gradient(x) ** 2).sum()


def rule_closure(x, gain):
    scale_tangent = custom_jvp(lambda x: x)
    scale_tangent.defjvp(lambda xs, ts: (scale_tangent(*xs), gain * ts[0]))
    return (scale_tangent(x) ** 2).sum()


# The loss; and for a gain, its derivative by x, the derivative by the gain, and the second derivative by x.
CLOSURES = [
    (quantized, lambda gain: (gain * (np.round(X) + X), np.round(X) @ X, 2 * gain)),
    (backward_closure, lambda gain: (2 * gain * X, 0, 2 * gain**2)),
    (rule_closure, lambda gain: (2 * gain * X, 0, 2 * gain**2)),
]


@pytest.mark.parametrize(("loss", "expected"), CLOSURES)
@pytest.mark.parametrize("inner", [lambda f: f, jit, lisse.checkpoint])
@pytest.mark.parametrize("outer", [lambda f: f, jit])
def test_rules_close_over_traced_values(loss, expected, inner, outer):
    f, gains = inner(loss), np.array([0.5, 2.0], np.float32)
    for gain in gains:
        by_x, by_gain, curvature = expected(gain)
        assert_allclose(outer(grad(f))(X, gain), by_x, rtol=1e-5)
        both = outer(grad(f, (0, 1)))(X, gain)
        assert_allclose(both[0], by_x, rtol=1e-5)
        assert_allclose(both[1], by_gain, rtol=1e-5)
        assert_allclose(outer(grad(f, 1))(X, gain), by_gain, rtol=1e-5)
        assert_allclose(outer(grad(lambda x, gain: grad(f)(x, gain).sum()))(X, gain), curvature, rtol=1e-5)
    each = np.stack([expected(gain)[0] for gain in gains])
    assert_allclose(outer(vmap(grad(f), (None, 0)))(X, gains), each, rtol=1e-5)
    assert_allclose(outer(grad(lambda x, gains: vmap(f, (None, 0))(x, gains).sum()))(X, gains), each.sum(0), rtol=1e-5)


def test_the_gradient_depends_on_what_the_backward_pass_closes_over():
    for f in [backward_closure, jit(backward_closure)]:
        assert_allclose(grad(lambda gain, f=f: grad(f)(X, gain).sum())(3.0), 2 * X.sum(), rtol=1e-5)


def test_a_nonlinear_backward_pass_is_for_reverse_mode_only():
    clip = custom_vjp(lambda x: x)
    clip.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))
    assert_allclose(grad(jit(lambda x: (vmap(clip)(x) ** 2).sum()))(X), [0.4, 1, -1])
    assert_allclose(lisse.hessian(lambda x: (clip(x) ** 2).sum())(X), np.diag([2, 0, 0]))
    with pytest.raises(TypeError, match="linear in its cotangents"):
        jvp(clip, (1.0,), (1.0,))


def test_cotangents_take_the_precision_of_their_arguments():
    f = custom_vjp(lambda x, w: x * w)
    f.defvjp(lambda x, w: (x * w, (x, w)), lambda saved, g: (g * saved[1], g * saved[0]))
    by_x, by_w = grad(f, (0, 1))(jnp.bfloat16(3), jnp.float32(2))
    assert (by_x, by_x.dtype, by_w, by_w.dtype) == (2, jnp.bfloat16, 3, jnp.float32)


def test_a_custom_function_applied_to_tangents_is_transposed():
    double = custom_jvp(lambda x: 2 * x)
    double.defjvp(lambda xs, ts: (double(*xs), double(*ts)))
    assert_array_equal(vjp(jit(double), X)[1](X)[0], 2 * X)
    assert grad(grad(lambda x: double(x) ** 2))(1.0) == 8


def test_a_failing_rule_matters_only_when_it_is_used():
    def make(error):
        def rule(primals, tangents):
            raise error

        f = custom_jvp(jnp.sin)
        f.defjvp(rule)
        return jit(f)

    assert make(NotImplementedError("no derivative"))(0.0) == 0
    with pytest.raises(NotImplementedError, match="no derivative"):
        grad(make(NotImplementedError("no derivative")))(0.0)
    with pytest.raises(KeyboardInterrupt):
        make(KeyboardInterrupt())(0.0)


@pytest.mark.parametrize(
    ("rule", "error", "words"),
    [
        (lambda xs, ts: ts[0], errors.TreeError, "must return the pair"),
        (lambda xs, ts: (xs[0], ts[0][:2]), errors.ShapeError, r"f32\[3\], but got f32\[2\]"),
        (lambda xs, ts: (xs[0][:2], ts[0][:2]), errors.ShapeError, r"f32\[3\] as result 0"),
        (lambda xs, ts: (xs[0], ts[0].astype(jnp.float16)), errors.DTypeError, "f16"),
        (lambda xs, ts: (xs, ts), errors.TreeError, "must give a result like"),
        (lambda xs, ts: (xs[0], ts), errors.TreeError, "tangent like its result"),
    ],
)
def test_bad_jvp_rules(rule, error, words):
    f = custom_jvp(lambda x: x)
    f.defjvp(rule)
    with pytest.raises(error, match=words):
        jvp(jit(f), (X,), (X,))


@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (lambda _, g: g, errors.TreeError, "must give a tuple"),
        (lambda _, g: (g, g), errors.TreeError, "for each argument"),
        (lambda _, g: (g.sum(),), errors.ShapeError, r"backward pass.*f32\[3\], but got f32\[\]"),
    ],
)
def test_bad_backward_passes(backward, error, words):
    f = custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    with pytest.raises(error, match=words):
        vjp(f, X)[1](X)


def test_a_missing_rule_is_named():
    with pytest.raises(errors.ValueError, match="defjvp"):
        custom_jvp(jnp.sin)(1.0)
    with pytest.raises(errors.ValueError, match="defvjp"):
        custom_vjp(jnp.sin)(1.0)
