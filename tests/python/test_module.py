"""Modules, the functions that edit trees, and the filter_ transforms."""

import copy
import dataclasses
import pickle
from collections.abc import Callable

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp

X = np.array([0.5, -1.0, 2.0], np.float32)


class Neuron(lisse.Module):
    weight: lisse.Array = lisse.field(converter=jnp.asarray)
    bias: lisse.Array | None = None
    activation: Callable = jnp.tanh
    gain: float = 2.0
    repeats: int = 1
    name: str = lisse.field(static=True, default="unit")

    def __call__(self, x):
        assert type(self.gain) is float
        return self.gain * self.activation(sum(self.weight @ x for _ in range(self.repeats)))


class Pair(lisse.Module):
    units: list
    steps: lisse.Array

    def __init__(self, scale):
        self.units = [Neuron(scale * jnp.ones(3)), Neuron(jnp.arange(3.0), repeats=2)]
        self.steps = jnp.int32(0)

    def __check_init__(self):
        if self.units[0].weight.shape != (3,):
            raise ValueError("three inputs")

    @lisse.filter_jit
    def total(self, x, count):
        return sum(unit(x) for unit in self.units[:count])


def output(weight, x=X):
    return 2 * np.tanh(x @ weight)


def slope(weight):
    return 2 * (1 - np.tanh(X @ weight) ** 2) * X


def test_a_module_is_a_frozen_tree():
    model = Pair(0.25)
    paths = [lisse.tree_util.keystr(path) for path, _ in lisse.tree.leaves_with_path(model)]
    assert paths[:4] == [f".units[0].{name}" for name in ("weight", "activation", "gain", "repeats")]
    assert model == copy.deepcopy(model)
    assert model != Pair(0.5)
    assert Neuron(X) != Neuron(X, name="other")
    assert pickle.loads(pickle.dumps(Neuron(X, activation=abs))) == Neuron(X, activation=abs)
    with pytest.raises(dataclasses.FrozenInstanceError, match="tree_at"):
        model.steps = 1
    with pytest.raises(ValueError, match="three inputs"):
        Pair(jnp.ones((2, 1)))


def test_mistakes_in_init_are_named():
    class Careless(lisse.Module):
        weight: lisse.Array

        def __init__(self, name):
            if name:
                setattr(self, name, 1)

    with pytest.raises(ValueError, match=r"\['weight'\] unset"):
        Careless("")
    with pytest.raises(AttributeError, match="no field 'wieght'"):
        Careless("wieght")


def test_repr_shows_types_and_not_values():
    assert (
        repr(Neuron(X, activation=abs))
        == "Neuron(weight=float32[3], bias=None, activation=abs, gain=2.0, repeats=1, name='unit')"
    )
    assert repr(Pair(1.0)).splitlines()[:2] == ["Pair(", "  units=["]


@pytest.mark.parametrize("stage", [lambda f: f, lisse.jit], ids=["eager", "jit"])
def test_plain_transforms_leave_a_modules_numbers_static(stage):
    model = Neuron(X / 4)
    gradient = stage(lisse.grad(lambda m, x: m(x)))(model, X)
    assert_allclose(gradient.weight, slope(X / 4), rtol=1e-5)
    assert (gradient.gain, gradient.repeats, gradient.activation) == (None, None, None)
    moved = stage(lisse.apply_updates)(model, gradient)
    assert_allclose(moved.weight, X / 4 + slope(X / 4), rtol=1e-5)
    assert (moved.gain, moved.repeats, moved.activation) == (2.0, 1, jnp.tanh)
    assert_allclose(stage(lisse.vmap(model))(np.eye(3, dtype=np.float32)), 2 * np.tanh(X / 4), rtol=1e-6)


def test_a_new_static_value_traces_again():
    call = lisse.jit(lambda m, scale: m(X) * scale)
    assert_allclose(
        [call(Neuron(X, gain=gain), scale) for gain, scale in [(2.0, 1), (4.0, 1), (4.0, 3)]],
        np.array([1, 2, 6]) * output(X),
        rtol=1e-6,
    )
    assert call._cache_size() == 2


def test_partition_and_combine():
    model = Pair(1.0)
    floats, rest = lisse.partition(model, lisse.is_inexact_array)
    assert [leaf.shape for leaf in lisse.tree.leaves(floats)] == [(3,), (3,)]
    assert rest.units[1].weight is None
    assert lisse.tree_equal(lisse.combine(floats, rest), model, typematch=True)
    assert lisse.filter([1, (2, 3)], [False, lambda x: x > 2], inverse=True, replace=0) == [1, (2, 0)]
    with pytest.raises(TypeError, match="bools and functions"):
        lisse.filter([1], "yes")


def test_tree_at():
    model = Pair(1.0)
    changed = lisse.tree_at(lambda m: (m.units[1].gain, m.units[0]), model, (5.0, "gone"))
    assert (changed.units[0], changed.units[1].gain, model.units[1].gain) == ("gone", 5.0, 2.0)
    assert lisse.tree_at(lambda m: m.units, model, replace_fn=len).units == 2
    assert lisse.tree_at(lambda m: m.bias, Neuron(X), 7, is_leaf=lambda x: x is None).bias == 7
    with pytest.raises(ValueError, match="is_leaf"):
        lisse.tree_at(lambda m: m.units[0].bias, model, 7)
    with pytest.raises(ValueError, match="1 replacements for 2"):
        lisse.tree_at(lambda m: [unit.gain for unit in m.units], model, [1.0])


def test_tree_equal_compares_dtypes_and_takes_a_tolerance():
    assert not lisse.tree_equal([X], [X.astype(np.float16)])
    assert not lisse.tree_equal([X], [X + 1e-3])
    assert lisse.jit(lambda a, b: lisse.tree_equal(a, b, atol=1e-2))([X], [X + 1e-3])
    assert not lisse.tree_equal(1, 1.0, typematch=True)


def test_filter_jit_leaves_all_but_arrays_static():
    assert_allclose(Pair(0.25).total(X, 1), output(np.full(3, 0.25)), rtol=1e-6)
    marker = object()
    echo = lisse.filter_jit(lambda x, *rest, **named: (x + 1, rest, named), donate="all-except-first")
    first, second = jnp.ones(2), jnp.ones(2)
    for number in (1, 1.0, True):
        _, rest, named = echo(first, number, second + 0, tag=marker)
        assert (type(rest[0]), named["tag"]) == (type(number), marker)
    echo(first, second)
    assert (first.is_deleted(), second.is_deleted()) == (False, True)


def test_filter_grad_gives_none_for_the_rest():
    loss = lambda m, x: (m.units[0](x), {"note": "aux", "count": 3})  # noqa: E731
    gradient, aux = lisse.filter_jit(lisse.filter_grad(loss, has_aux=True))(Pair(0.25), X)
    assert_allclose(gradient.units[0].weight, slope(np.full(3, 0.25)), rtol=1e-5)
    assert (gradient.steps, gradient.units[0].gain, aux) == (None, None, {"note": "aux", "count": 3})
    again = lisse.filter_grad(lisse.filter_checkpoint(lambda m, x: m.units[0](x)))(Pair(0.25), X)
    assert lisse.tree_equal(again, gradient, rtol=1e-6)
    (_, label), pull_back = lisse.filter_vjp(lambda m: (m(X), "label"), Neuron(X / 4))
    assert label == "label"
    assert_allclose(pull_back((1.0, None))[0].weight, slope(X / 4), rtol=1e-5)


def test_filter_vmap_makes_and_runs_an_ensemble():
    ensemble = lisse.filter_vmap(lambda scale: Neuron(scale * X))(jnp.array([0.1, 0.2]))
    assert (ensemble.weight.shape, ensemble.gain) == ((2, 3), 2.0)
    run = lisse.filter_vmap(lambda model, x: (model(x), x), in_axes={"x": None}, out_axes=(0, -1))
    outputs, columns = run(ensemble, X)
    assert_allclose(outputs, [output(0.1 * X), output(0.2 * X)], rtol=1e-6)
    assert_array_equal(columns, np.stack([X, X], -1))


def test_filter_eval_shape_builds_a_model_without_its_weights():
    model = lisse.filter_eval_shape(Pair, 1.0)
    assert (model.units[0].weight, model.units[1].repeats) == (lisse.ShapeDtypeStruct((3,), np.float32), 2)


class Scaler(lisse.Module):
    factor: lisse.Array

    def times(self, x, power=1):
        """Scales x."""
        return self.factor**power * x

    def __call__(self, x):
        return self.times(x)


def test_a_bound_method_is_a_tree():
    method = Scaler(jnp.array(3.0)).times
    assert lisse.grad(lambda f: f(2.0))(method).__self__.factor == 2
    assert lisse.jit(method, static_argnames="power")(2.0, 2) == 18
    assert (method.__name__, method.__doc__, Scaler.times(method.__self__, 1.0)) == ("times", "Scales x.", 3)
    assert lisse.grad(lambda f: f())(lisse.Partial(method, jnp.array(2.0), power=2)).func.__self__.factor == 12


@pytest.mark.parametrize("transform", [lisse.filter_jit, lisse.filter_vmap, lisse.filter_checkpoint])
def test_a_transformed_module_keeps_its_leaves(transform):
    gradient = lisse.filter_grad(lambda f: f(jnp.ones(2)).sum())(transform(Scaler(jnp.array(3.0))))
    assert lisse.tree.leaves(gradient) == [2]


def test_filter_jit_of_new_weights_needs_no_new_trace():
    x, first, second = jnp.ones(()), Scaler(jnp.array(3.0)), Scaler(jnp.array(4.0))
    lisse.filter_jit(first.times)(x)
    before = lisse.stats().traces
    assert lisse.filter_jit(second.times)(x) == 4 and lisse.stats().traces == before


def test_abstract_attributes_must_be_supplied():
    class Base(lisse.Module, strict=True):
        size: lisse.AbstractVar[int]
        name: "lisse.AbstractClassVar[str]"

    class Half(Base):
        size: int

    class Whole(Half):
        name = "whole"

    with pytest.raises(TypeError, match=r"Half is abstract, since it lacks \['name'\]"):
        Half(1)
    assert lisse.tree.leaves(Whole(1)) == [1]


def test_looking_into_trees():
    part = [jnp.ones(2)]
    assert lisse.tree_flatten_one_level({"a": part, "b": None})[0] == [part, None]
    assert lisse.tree_pformat({"a": part, "f": jnp.tanh}, width=20) == "{\n  'a': [float32[2]],\n  'f': tanh,\n}"
    lisse.tree_check([part, list(part), (), (), None, None])
    with pytest.raises(lisse.errors.TreeError, match=r"tree\[0\] and tree\[1\]\['x'\]"):
        lisse.tree_check([part, {"x": part}])


def test_filter_jvp_holds_the_rest_fixed():
    x = jnp.array(2.0)
    result, tangent = lisse.filter_jvp(lambda m, x, tag: (m(x), tag), (Scaler(x), x + 1, "a"), (None, x, None))
    assert (result, tangent) == ((6, "a"), (4, None))


def test_filter_jacobians_pass_over_all_but_floats():
    def cube(pair, tag):
        return pair[0] ** pair[1], tag

    pair = jnp.array(2.0), jnp.array(3)
    for jacobian in (lisse.filter_jacfwd, lisse.filter_jacrev):
        assert jacobian(cube, has_aux=True)(pair, "a") == ((12, None), "a")
    assert lisse.filter_hessian(cube, has_aux=True)(pair, "a") == (((12, None), None), "a")


def test_filter_custom_jvp_gives_none_for_what_is_fixed():
    @lisse.filter_custom_jvp
    def apply(f, x, y, *, slope):
        return f(x) + y, "tag"

    @apply.def_jvp
    def rule(primals, tangents, *, slope):
        assert tangents[0] is None and tangents[2] is None
        return apply(*primals, slope=slope), (slope * tangents[1], None)

    x = jnp.array(1.0)
    assert lisse.jit(lisse.grad(lambda v: apply(jnp.sin, v, x, slope=7)[0]))(x) == 7
    with pytest.raises(lisse.errors.ValueError, match="keyword"):
        lisse.grad(lambda v: apply(jnp.sin, x, x, slope=v)[0])(x)


def test_a_custom_vjp_covers_a_converted_closure():
    @lisse.filter_custom_vjp
    def call(f, x, gain):
        return f(x)

    @call.def_fwd
    def forward(perturbed, f, x, gain):
        assert lisse.tree.leaves(perturbed) == [True]
        return f(x), None

    @call.def_bwd
    def backward(residuals, cotangent, perturbed, f, x, gain):
        return lisse.filter_grad(lambda f: gain * cotangent * f(x))(f)

    x = jnp.array(3.0)
    assert lisse.grad(lambda w: call(lisse.filter_closure_convert(lambda x: w * x, x), x, 10))(2.0) == 30
    with pytest.raises(lisse.errors.ValueError, match="any argument but its first"):
        lisse.grad(lambda v: call(jnp.sin, v, 1))(x)
    with pytest.raises(lisse.errors.TreeError, match="converted for"):
        lisse.filter_closure_convert(jnp.sin, x)(jnp.ones(2))


def test_filter_pure_callback_and_graphs_take_any_leaves():
    def run(x, f):
        types = lisse.ShapeDtypeStruct((), "float32"), "tag"
        return lisse.filter_pure_callback(lambda x, f: (f(np.asarray(x)), "tag"), x, f, result_shape_dtypes=types)

    assert lisse.filter_jit(run)(jnp.array(4.0), np.sqrt) == (2, "tag")
    text, types, rest = lisse.filter_make_jaxpr(lambda f, x: (f(x), "tag"))(jnp.sin, jnp.ones(2))
    assert "sin" in text and types[0].shape == (2,) and rest == (None, "tag")
