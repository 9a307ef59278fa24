"""checkpoint: the same derivatives, from fewer kept values. tests/cpp/derivatives_test.cpp counts the bytes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lisse
import lisse.numpy as jnp
from lisse import checkpoint, checkpoint_policies, errors, grad, jit, vmap
from lisse.ad_checkpoint import checkpoint_name
from lisse.test_util import check_grads

W = np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3)
X = np.array([[0.5, -1.0, 2.0], [0.1, 0.2, 0.3]], np.float32)


def block(w, x):
    hidden = checkpoint_name(jit(jnp.matmul)(x, w), "hidden")
    return jnp.sin(checkpoint_name(jnp.sin(hidden) @ w, "out")).sum()


# Each policy, and how many of the block's two products it computes again.
POLICIES = [
    (None, 2),
    (checkpoint_policies.nothing_saveable, 2),
    (checkpoint_policies.everything_saveable, 0),
    (checkpoint_policies.dots_saveable, 0),
    (checkpoint_policies.dots_with_no_batch_dims_saveable, 0),
    (checkpoint_policies.save_only_these_names("hidden"), 1),
    (checkpoint_policies.save_any_names_but_these("hidden"), 1),
    (checkpoint_policies.save_anything_except_these_names("hidden", "out"), 0),
    (
        checkpoint_policies.save_from_both_policies(*map(checkpoint_policies.save_only_these_names, ["hidden", "out"])),
        0,
    ),
    (lambda primitive, **_: primitive == "cos", 1),
]


@pytest.mark.parametrize(("policy", "repeated"), POLICIES)
def test_a_policy_changes_the_work_but_not_the_gradient(policy, repeated):
    f = checkpoint(block, policy=policy)
    hidden = X @ W
    outer = np.cos(np.sin(hidden) @ W)
    want = np.sin(hidden).T @ outer + X.T @ (outer @ W.T * np.cos(hidden))
    for gradient in [grad(f), jit(grad(f)), grad(jit(f)), grad(lambda w, x: vmap(f, (None, 0))(w, x).sum())]:
        assert_allclose(gradient(W, X), want, rtol=1e-5, atol=1e-6)

    def products(g):
        return lisse.make_graph(grad(g))(W, X).count("dot_general")

    assert products(f) == products(block) + repeated


def test_nested_checkpoints_and_closures_to_second_order():
    def f(w, x):
        inner = checkpoint(lambda v: jnp.tanh(v @ w))
        return checkpoint(lambda v: inner(inner(v)) * x)(x)

    arguments = jnp.asarray(W, jnp.float64), jnp.asarray(X, jnp.float64)
    check_grads(f, arguments, order=2)
    check_grads(jit(f), arguments, order=2)


def test_static_arguments():
    def f(x, flag, *, scale):
        return scale * (jnp.sin(x) if flag else x)

    assert grad(lisse.remat(f, static_argnums=1))(0.0, True, scale=3.0) == 3
    by_name = checkpoint(f, static_argnames="flag")
    assert (by_name(1.0, False, scale=3.0), by_name(1.0, flag=False, scale=2.0)) == (3, 2)
    with pytest.raises(errors.ConcretizationError, match="checkpoint"):
        checkpoint(f)(0.0, True, scale=3.0)


@pytest.mark.parametrize("stage", [lambda f: f, jit])
def test_callbacks_are_not_repeated_and_checks_are_kept(stage):
    seen = []

    @jit
    def noisy(x, i):
        lisse.debug.callback(lambda v: seen.append(float(v)), x[i])
        return jnp.sin(x[i])

    gradient = stage(grad(checkpoint(lambda x, i: jnp.sin(noisy(x, i)))))
    assert_allclose(gradient(X[0], 2), [0, 0, np.cos(np.sin(2)) * np.cos(2)], rtol=1e-5)
    assert seen == [2]
    with pytest.raises(IndexError):
        gradient(X[0], 3)
