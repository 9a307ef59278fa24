"""What surrounds a model: enumerations, wrappers, and what filter_jit traces."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import errors, nn, optim


class Outcome(lisse.Enumeration):
    solved = "all is well"
    diverged = "it blew up"


class Scaled(lisse.Module):
    weight: lisse.Array
    activation: Callable = lambda x: 2 * x

    def __init__(self):
        self.weight = jnp.ones(2)


def test_a_function_left_at_its_default_is_no_method():
    model = Scaled()
    assert model.activation(3) == 6
    assert lisse.jit(lambda m: m.activation(m.weight))(model).tolist() == [2, 2]


def test_partition_asks_once_for_each_leaf():
    answers = itertools.cycle([True, False])
    assert lisse.partition([1, 2, 3], lambda _: next(answers)) == ([1, None, 3], [None, 2, None])


def test_filter_jit_leaves_all_but_arrays_static():
    @lisse.filter_jit
    @lisse.debug.assert_max_traces(max_traces=3)
    def f(x, count, *, token):
        return x * count, count, token

    token = object()
    for count in (1, 1.0, True, 1):
        y, same, returned = f(np.float32(3), count, token=token)
        assert (y, type(same), returned) == (3, type(count), token)
    assert lisse.debug.get_num_traces(f) == 3
    with pytest.raises(errors.CheckError, match=r"traced 4 times.*\[1\] = 1 became \[1\] = 2"):
        f(np.float32(3), 2, token=token)


def test_filter_jit_refuses_settings_that_could_change_unseen():
    settings = dataclasses.make_dataclass("Settings", ["rate"])(0.5)
    with pytest.raises(TypeError, match=r"must be hashable.*Settings"):
        lisse.filter_jit(lambda s, x: s.rate * x)(settings, jnp.ones(2))


def test_clear_caches_forgets_traces():
    counted = lisse.debug.assert_max_traces(lambda x: x + 1, max_traces=None)
    kept = lisse.filter_jit(counted)
    for expected in (2, 4):
        for _ in range(2):
            kept(jnp.ones(2))
            lisse.jit(counted)(jnp.ones(2))
        assert lisse.debug.get_num_traces(counted) == expected
        lisse.clear_caches()


@pytest.mark.parametrize("options", [{}, {"axis_size": 1}])
def test_filter_pmap(options):
    @lisse.filter_pmap(in_axes=(0, None), out_axes=(1, None, None), axis_name="i", **options)
    def f(x, name):
        return x * len(name), lisse.lax.psum(x.sum(), "i"), name

    y, total, name = f(jnp.array([[1.0, 2.0]]), "abc")
    assert (y.tolist(), total, name) == ([[3], [6]], 3, "abc")


def test_enumerations_are_traced():
    judge = lisse.jit(lambda x: Outcome.where(x > 1, Outcome.diverged, Outcome.solved))
    assert judge(2) == Outcome.diverged
    assert judge(0) != Outcome.diverged
    assert Outcome[lisse.vmap(judge)(jnp.array([0, 2]))] == ["all is well", "it blew up"]
    assert repr(Outcome.solved) == "Outcome<all is well>"
    with pytest.raises(errors.CheckError, match="it blew up"):
        lisse.jit(lambda outcome: outcome.error_if(1.0, outcome != Outcome.solved))(judge(2))
    with pytest.raises(ValueError, match="a member of Outcome is needed, not 0"):
        _ = Outcome.solved == 0


def test_enumerations_inherit():
    class Slow(lisse.Enumeration):
        slow = "too slow"

    class Both(Slow, Outcome):
        stopped = "stopped"

    assert len(Both) == 4
    assert isinstance(Both.solved, Both)
    assert lisse.jit(Both.promote)(Outcome.diverged) == Both.diverged


def test_module_update_wrapper():
    class Wrapper(lisse.Module):
        __wrapped__ = property(lambda self: self.function)
        function: Callable = lisse.static_field()

    named = lisse.module_update_wrapper(Wrapper(lisse.combine))
    assert (named.__name__, named.__doc__, lisse.tree.leaves(named)) == ("combine", lisse.combine.__doc__, [])


def test_older_names_of_inference():
    x = jnp.ones(2)
    assert nn.Dropout()(x, deterministic=True) is x
    assert nn.Dropout(deterministic=True)(x) is x
    assert lisse.tree_inference(nn.Dropout())(x) is x


def test_a_batch_of_projections():
    project = lisse.vmap(optim.projections.projection_simplex)
    np.testing.assert_allclose(project(jnp.array([[1, 0.5, -2], [0, 0, 0]])), [[0.75, 0.25, 0], [1 / 3] * 3], 1e-6)
