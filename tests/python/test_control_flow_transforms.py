"""Branches and loops under jit, vmap and derivatives, against Python's own on NumPy arrays."""

import itertools
import re
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import lax


def python_while(test, body, carry):
    while test(carry):
        carry = body(carry)
    return carry


def python_fori(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def python_scan(f, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = f(carry, xs[i])
    return carry, np.stack(ys)


PYTHON = types.SimpleNamespace(
    cond=lambda pred, if_true, if_false, *operands: (if_true if pred else if_false)(*operands),
    switch=lambda index, branches, *operands: branches[np.clip(index, 0, len(branches) - 1)](*operands),
    while_loop=python_while,
    fori_loop=python_fori,
    scan=python_scan,
    associative_scan=lambda f, xs: np.array(list(itertools.accumulate(xs, f))),
)


def branch(xp, flow, x):
    return flow.cond(x[0] > 0, lambda v: xp.log(x[0]) * v.sum(), lambda v: xp.sqrt(-x[0]) * xp.sin(v[1]), x * x)


def many_branches(xp, flow, x):
    branches = [lambda: x[1] * x[2], lambda: x[0], lambda: xp.exp(x / 9).prod()]
    return xp.sin(flow.switch(xp.floor(x[0] + 2).astype(np.int32), branches))


def recurrence(xp, flow, x):
    def step(carry, v):
        a, b, count = carry
        return (xp.tanh(a * x + v), b + a.sum() * xp.cos(x[1]), count + 1), b * v * count

    (_, b, _), ys = flow.scan(step, (xp.ones_like(x), xp.zeros_like(x[0]), 0), xp.outer(x, x)[0], reverse=True)
    return b + (ys * ys).sum()


def growth(xp, flow, x):
    return flow.while_loop(lambda c: c[0] < 9, lambda c: (c[0] + x[1], xp.sin(c[1]) + x * c[0] / 9), (x[0], x))[
        1
    ].prod()


def nested(xp, flow, x):
    def inner(i, v):
        return flow.cond(v > x[2], lambda: xp.log(v - x[2] + 1), lambda: v * x[0] + i / 4)

    def outer(total, v):
        return flow.fori_loop(0, (x[1] * 3).astype(np.int32), inner, total + v), total

    last, ys = flow.scan(outer, x[0], x)
    return last * ys.sum()


def running(xp, flow, x):
    return flow.associative_scan(lambda a, b: a * b + a + b, xp.concatenate([x, xp.sin(x)])).sum()


PROGRAMS = [branch, many_branches, recurrence, growth, nested, running]
# They take different branches, and from none to 42 trips.
POINTS = np.array([[0.63, 0.35, -0.4], [-1.3, 1.1, 0.8], [-0.45, 0.23, 0.3], [9.5, 0.7, 0.15]])


def difference(f, step):
    """The derivative of f along each axis, which comes last."""
    return lambda x: np.stack([(f(x + d) - f(x - d)) / (2 * step) for d in step * np.eye(3)], -1)


def references(program):
    def value(x):
        return program(np, PYTHON, x)

    return value, difference(value, 1e-6), difference(difference(value, 1e-4), 1e-4)


def double(x):
    return jnp.asarray(x, jnp.float64)


def total_gradient(f):
    return lisse.grad(lambda x: f(x).sum())


@pytest.mark.parametrize("order", list(itertools.permutations(["jit", "vmap", "grad"])), ids="-".join)
@pytest.mark.parametrize("program", PROGRAMS)
def test_transforms_compose_in_any_order(program, order):
    def f(x):
        return program(jnp, lax, x)

    for name in order:
        f = {"jit": lisse.jit, "vmap": lisse.vmap, "grad": total_gradient}[name](f)
    assert_allclose(f(double(POINTS)), [references(program)[1](x) for x in POINTS], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_to_second_order(program):
    def f(x):
        return program(jnp, lax, x)

    direction = np.array([0.3, -0.7, 1.1])
    v = double(direction)

    def slope(x):
        return lisse.jvp(f, (x,), (v,))[1]

    second_orders = lisse.jit(
        lambda x: (
            lisse.jvp(lisse.grad(f), (x,), (v,))[1],
            lisse.grad(slope)(x),
            lisse.grad(lambda y: lisse.grad(f)(y) @ v)(x),
        )
    )
    value, gradient, hessian = references(program)
    for point in POINTS:
        x = double(point)
        got, linear = lisse.linearize(f, x)
        assert_allclose(got, value(point), rtol=1e-10)
        assert_allclose(lisse.grad(f)(x), gradient(point), rtol=1e-5, atol=1e-7)
        assert_allclose([slope(x), linear(v)], 2 * [gradient(point) @ direction], rtol=1e-5, atol=1e-7)
        assert_allclose(second_orders(x), 3 * [hessian(point) @ direction], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("program", PROGRAMS)
def test_nested_and_empty_batches(program):
    f = lisse.vmap(lambda x: program(jnp, lax, x))
    want = [references(program)[0](x) for x in POINTS]
    assert_allclose(lisse.vmap(f)(double(POINTS.reshape(2, 2, 3))).ravel(), want, rtol=1e-10)
    assert f(double(POINTS[:0])).shape == (0,)


def test_what_does_not_vary_over_the_batch_stays_unmapped():
    def f(x):
        (count, x), _ = lax.scan(lambda c, _: ((c[0] + 1, c[1] * 2), None), (0, x), length=2)
        count, x = lax.while_loop(lambda c: c[0] < 4, lambda c: (c[0] + 1, c[1] + 1), (count, x))
        return lax.cond(count > 0, lambda: (count, x), lambda: (0, 0))

    count, x = lisse.vmap(f, out_axes=(None, 0))(jnp.arange(3))
    assert (count, x.tolist()) == (4, [2, 6, 10])


@pytest.mark.parametrize("trips", [0, 1, 2, 16, 17, 18, 153, 154, 1000, 5000])
def test_reverse_mode_visits_every_state_of_a_while_loop(trips):
    def f(weights, n):
        return lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] + weights[c[0]] * c[0]), (0, 0.0))[1]

    want = np.where(np.arange(5000) < trips, np.arange(5000), 0)
    assert_array_equal(lisse.grad(f)(jnp.ones(5000), trips), want)


def test_reverse_mode_through_a_while_loop_takes_less_than_n_log_n():
    gradient = lisse.jit(lisse.grad(lambda x, n: lax.fori_loop(0, n, lambda _, v: jnp.sin(v), x).sum()))

    def kernels_per_trip(trips):
        before = lisse.stats().kernels_launched
        gradient(jnp.ones(1100), trips)  # too large for a native loop, whose trips launch nothing
        return (lisse.stats().kernels_launched - before) / trips

    assert kernels_per_trip(10_000) < 2 * kernels_per_trip(100)


@pytest.mark.parametrize(
    "layer",
    [
        lambda w, h: jnp.tanh(jnp.exp(w) @ h),
        lisse.jit(lambda w, h: jnp.tanh(jnp.exp(w) @ h + w @ h)),
        lambda w, h: lax.cond(h[0] > 0, lisse.jit(lambda w, h: w @ h), lambda w, h: h, w, h),
        lambda w, h: lax.fori_loop(0, 1, lambda _, v: jnp.tanh(jnp.exp(w) @ v), h) * h,
    ],
)
def test_a_scan_stacks_no_residual_that_is_the_same_at_every_step(layer):
    def loss(w, h):
        return lax.fori_loop(0, 11, lambda _, v: layer(w, v), h).sum()

    text = lisse.make_graph(lisse.grad(loss))(jnp.ones((5, 5)), jnp.ones(5))
    assert "f32[11,5]" in text
    assert not re.search(r"f32\[11,(1,)?5,5\]", text)


def test_a_branch_not_taken_leaks_no_nan_into_a_gradient():
    def total(w, x):
        return lisse.vmap(lambda v: lax.cond(v > 0, lambda: w * jnp.log(v), lambda: w * w * v))(x).sum()

    gradient = lisse.grad(total, argnums=(0, 1))
    by_w, by_x = gradient(1.5, jnp.array([0.0, 4.0, -3.0, 0.5]))
    assert_allclose(by_w, np.log(2) - 9, rtol=1e-6)
    assert_allclose(by_x, [2.25, 1.5 / 4, 2.25, 3])
    assert gradient(1.5, jnp.array([0.0, -1.0]))[0] == -3


def test_an_infinite_slope_stays_in_its_own_lane():
    root = lisse.vmap(lambda v: lax.cond(v >= 0, jnp.sqrt, jnp.negative, v))
    assert_array_equal(total_gradient(root)(jnp.array([0.0, -1.0, 4.0])), [np.inf, -1, 0.25])


def test_a_finished_lane_leaks_no_nan_into_a_gradient():
    def f(w, x):
        return lax.while_loop(lambda v: v > 0, lambda v: w * jnp.log(v), x)

    by_w, by_x = lisse.grad(lambda w, x: lisse.vmap(f, (None, 0))(w, x).sum(), (0, 1))(1.0, jnp.array([0.0, 0.5, 2.0]))
    assert_allclose(by_x, [1, 2, 1 / (2 * np.log(2))], rtol=1e-6)
    assert_allclose(by_w, np.log(0.5) + np.log(np.log(2)) + 1, rtol=1e-5)


def test_only_live_lanes_fail_a_check():
    x = jnp.arange(10, 60, 10)
    guarded = lisse.vmap(lambda i, limit: lax.cond(i < limit, lambda: x[i], lambda: -1), (0, None))
    summed = lisse.vmap(lambda i, limit: lax.fori_loop(i, limit, lambda j, total: total + x[j], 0), (0, None))
    assert_array_equal(guarded(jnp.array([9, 1]), 5), [-1, 20])
    assert_array_equal(guarded(jnp.array([9, 7]), 5), [-1, -1])
    assert_array_equal(summed(jnp.array([9, 4, 0]), 5), [0, 50, 150])
    for f in (guarded, summed):
        with pytest.raises(IndexError, match="7"):
            f(jnp.array([9, 7]), 8)


def test_a_lane_that_is_not_live_enters_no_endless_loop():
    def halvings(x):
        return lax.while_loop(lambda c: c[0] != 1, lambda c: (c[0] // 2, c[1] + 1), (x, 0))[1]

    def chain(x):
        return lax.while_loop(lambda c: c[0] > 0, lambda c: (halvings(c[0]), c[1] + 1), (x, 0))[1]

    guarded = lisse.vmap(lambda x: lax.cond(x > 0, halvings, lambda _: -1, x))
    assert_array_equal(guarded(jnp.array([0, 8, -5])), [-1, 3, -1])
    assert_array_equal(guarded(jnp.array([0, -5])), [-1, -1])
    assert_array_equal(lisse.vmap(chain)(jnp.array([0, 1, 16])), [0, 1, 4])


def test_keys_pass_through_batched_branches():
    keys, flags = lisse.random.split(lisse.random.key(0), 3), [True, False, True]

    def draw(flag, key):
        return lisse.random.bits(lax.cond(flag, lambda k: lisse.random.fold_in(k, 1), lambda k: k, key))

    want = [lisse.random.bits(lisse.random.fold_in(k, 1) if flag else k) for flag, k in zip(flags, keys, strict=True)]
    assert_array_equal(lisse.vmap(draw)(jnp.array(flags), keys), want)


LOOPS = {
    "scan": lambda f, x: lax.fori_loop(0, 3, lambda _, v: f(v), x),
    "while": lambda f, x: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, f(c[1])), (0 * x, x))[1],
    "cond": lambda f, x: lax.cond(x > 0, lambda v: f(f(f(v))), jnp.negative, x),
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_custom_derivatives_and_checkpoints_in_a_body(loop):
    def by_jvp(w, x):
        f = lisse.custom_jvp(lambda v: v + 1)
        f.defjvp(lambda primals, tangents: (f(*primals), w * tangents[0]))
        return loop(f, x)

    def by_vjp(w, x):
        f = lisse.custom_vjp(lambda w, v: v + 1)
        f.defvjp(lambda w, v: (v + 1, w), lambda w, cotangent: (None, w * cotangent))
        return loop(lambda v: f(w, v), x)

    def inside(w, x):
        return loop(lisse.checkpoint(lambda v: w * v), x)

    outside = lisse.checkpoint(lambda w, x: loop(lambda v: w * v, x))
    w, x = jnp.array([2.0, 3.0]), jnp.array([0.5, 1.5])
    for f in (by_jvp, by_vjp, inside, outside):
        assert lisse.grad(f, 1)(2.0, 0.5) == 8
        assert_array_equal(lisse.jit(lisse.vmap(lisse.grad(f, 1)))(w, x), [8, 27])
        assert_array_equal(lisse.grad(lambda x, f=f: lisse.vmap(f)(w, x).sum())(x), [8, 27])


def test_a_custom_rule_may_branch_on_its_tangent_under_vmap():
    f = lisse.custom_jvp(jnp.abs)
    f.defjvp(lambda x, t: (f(*x), lax.cond(x[0] > 0, lambda t: 2 * t, lambda t: 3 * t, *t)))
    assert_array_equal(total_gradient(lisse.vmap(f))(jnp.array([1.0, -1.0])), [2, 3])


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_an_effect_happens_once_for_each_step_under_grad(loop):
    seen = []

    def step(v):
        lisse.debug.callback(lambda v: seen.append(float(v)), v)
        return v * v

    assert lisse.grad(lambda x: loop(step, x))(2.0) == 8 * 2**7
    assert seen == [2, 4, 16]


def test_an_effect_happens_only_in_live_lanes():
    seen = []

    def step(v):
        lisse.debug.callback(lambda v: seen.append(int(v)), v)
        return v + 1

    assert_array_equal(lisse.vmap(lambda v: lax.cond(v > 0, step, abs, v))(jnp.array([-1, 5, 0])), [1, 6, 0])
    assert_array_equal(lisse.vmap(lambda v: lax.while_loop(lambda v: v < 2, step, v))(jnp.array([0, 3, 1])), [2, 3, 2])
    assert seen == [5, 0, 1, 1]


def test_a_collective_in_a_body_sees_every_lane():
    def f(x):
        total = lax.cond(x > 1, lambda: lax.psum(x, "i"), lambda: -x)
        own = lax.while_loop(lambda v: v < lax.axis_index("i"), lambda v: v + 1, 0)
        return total, own, lax.fori_loop(0, 2, lambda _, v: v + lax.psum(x, "i"), 0)

    assert_array_equal(lisse.vmap(f, axis_name="i")(jnp.array([1, 2, 4])), [[-1, 7, 7], [0, 1, 2], [14, 14, 14]])
