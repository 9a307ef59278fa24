"""Custom derivatives, checkpoints, named axes and callbacks inside branches and loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import debug, grad, jit, lax, vmap
from lisse.test_util import check_grads

X = np.array([0.5, -1.0, 2.0], np.float32)
stages = pytest.mark.parametrize("stage", [lambda f: f, jit])

# Each applies `step` to x three times.
REPEATS = {
    "scan": lambda step, x: lax.scan(lambda c, _: (step(c), None), x, length=3)[0],
    "while": lambda step, x: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, step(c[1])), (0, x))[1],
    "cond": lambda step, x: lax.cond(x > 0, lambda v: step(step(step(v))), lambda v: -step(step(step(-v))), x),
}
repeats = pytest.mark.parametrize("repeat", REPEATS.values(), ids=REPEATS)


def scaling_jvp(gain):
    f = lisse.custom_jvp(lambda x: x)
    f.defjvp(lambda xs, ts: (f(*xs), gain * ts[0]))
    return f


def scaling_vjp(gain):
    f = lisse.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (f(x), None), lambda _, g: (gain * g,))
    return f


@stages
@repeats
@pytest.mark.parametrize("scaling", [scaling_jvp, scaling_vjp])
def test_custom_rules_that_close_over_a_value_from_outside_the_body(stage, repeat, scaling):
    def f(x, gain):
        return repeat(scaling(gain), x) ** 2

    gains = np.array([2, 3, -1], np.float32)
    assert_allclose(stage(vmap(grad(f)))(X, gains), 2 * X * gains**3)
    assert_allclose(grad(lambda x: stage(vmap(f))(x, gains).sum())(X), 2 * X * gains**3)
    assert stage(grad(grad(f)))(1.5, 2.0) == 2 * 2**6


@stages
def test_a_rule_closes_over_the_slice_of_a_scan(stage):
    def f(x):
        return lax.scan(lambda c, gain: (scaling_vjp(gain)(c), None), x, X)[0]

    assert grad(stage(f))(1.0) == X.prod()


@stages
@repeats
def test_checkpoints_inside_and_outside(stage, repeat):
    def f(x, w):
        return repeat(lisse.checkpoint(lambda c: jnp.sin(c * w)), x)

    arguments = jnp.float64(0.7), jnp.float64(1.3)
    check_grads(stage(f), arguments, order=2, modes=["rev"])
    assert_allclose(stage(grad(lisse.checkpoint(f), (0, 1)))(*arguments), grad(f, (0, 1))(*arguments))


def test_a_checkpointed_scan_body_stacks_only_its_carry():
    def f(x, w):
        return lax.scan(lisse.checkpoint(lambda c, _: (jnp.tanh(jnp.tanh(c @ w) @ w), None)), x, length=7)[0].sum()

    graph = lisse.make_graph(grad(f, 1))(X, jnp.eye(3))
    assert graph.count("f32[7,") == 1


@stages
@pytest.mark.parametrize("repeat", [REPEATS["scan"], REPEATS["while"]])
def test_collectives_in_loops(stage, repeat):
    def f(x):
        return repeat(lambda c: c + lax.psum(c, "i") + lax.axis_index("i"), x)

    step = np.eye(3) + 1
    offset = (step @ step + step + np.eye(3)) @ np.arange(3)
    assert_allclose(vmap(stage(f), axis_name="i")(X), step @ step @ step @ X + offset)
    assert_allclose(vmap(stage(f), None, axis_name="i", axis_size=3)(0.0), offset)


@stages
def test_a_collective_in_a_branch_covers_the_examples_that_do_not_take_it(stage):
    def f(x):
        return lax.cond(x > 0, lambda: lax.psum(x, "i"), lambda: x + lax.axis_index("i"))

    assert_array_equal(vmap(stage(f), axis_name="i")(X), [1.5, 0, 1.5])


def with_square_rule(square):
    f = lisse.custom_jvp(square)
    f.defjvps(lambda t, _, x: 2 * x * t)
    return f


@stages
@repeats
@pytest.mark.parametrize("wrap", [lambda f: f, lisse.checkpoint, with_square_rule])
def test_callbacks_run_once_for_each_step_of_the_forward_pass(stage, repeat, wrap):
    seen = []

    def step(x):
        debug.callback(lambda v: seen.append(float(v)), x)
        return x * x

    assert stage(grad(lambda x: repeat(wrap(step), x)))(2.0) == 8 * 2**7
    assert seen == [2, 4, 16]


@stages
def test_callbacks_in_a_branch_run_only_for_the_examples_that_take_it(stage):
    seen = []
    stage(vmap(lambda x: lax.cond(x > 0, lambda: debug.callback(seen.append, x), lambda: None)))(X)
    assert seen == [0.5, 2]


@stages
def test_a_callback_in_a_loop_invariant_custom_function_runs_at_every_step(stage):
    seen = []
    square = with_square_rule(lambda w: (debug.callback(seen.append, w), w * w)[1])
    assert stage(grad(lambda w: REPEATS["scan"](lambda c: c * square(w), 1.0)))(2.0) == 6 * 2**5
    assert seen == [2, 2, 2]
