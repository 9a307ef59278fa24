"""jit: what is traced, what is cached, and donation."""

import dataclasses
import functools
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, jit

X = np.array([1, 2, 3], np.float32)


@jit
def double(x):
    """Twice x."""
    return 2 * x


@dataclasses.dataclass(frozen=True)
class Options:
    factor: object


@lisse.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    value: object
    factor: object = lisse.tree.static()


def traces_of(call):
    before = lisse.stats()
    call()
    return (lisse.stats() - before).traces


def test_a_trace_is_reused_until_structure_shape_dtype_or_weakness_changes():
    seen = []
    f = jit(lambda x: seen.append(None) or x)
    for count, argument in enumerate([X, X[:2], X.astype(np.int32), np.float32(1), 1.0, [X], (X,), {"a": X}, {"b": X}]):
        for _ in range(2):
            assert lisse.tree.structure(f(argument)) == lisse.tree.structure(argument)
        assert len(seen) == count + 1
    f.clear_cache()
    f(X)
    assert len(seen) == 10


def test_a_second_call_compiles_nothing():
    def f(x):
        return jnp.tanh(x) * 3

    jit(f)(X)
    before = lisse.stats()
    assert_allclose(jit(f)(-X), np.tanh(-X) * 3, rtol=1e-6)
    change = lisse.stats() - before
    assert (change.traces, change.kernels_compiled, change.jit_cache_hits) == (0, 0, 1)


def test_static_arguments_by_position_or_name():
    def power(x, n, *, shift=0):
        return functools.reduce(jnp.multiply, [x] * n) + len(range(shift))

    for f in (
        jit(power, static_argnums=1, static_argnames="shift"),
        jit(static_argnames=("n", "shift"))(power),
        jit(power, static_argnums=[-1], static_argnames=["shift"]),
    ):
        assert_array_equal(f(X, 2), X**2)
        assert_array_equal(f(X, n=3, shift=1), X**3 + 1)
        assert traces_of(lambda f=f: f(X, shift=1, n=3)) == 0
        assert f.eval_shape(X, 2, shift=4) == lisse.ShapeDtypeStruct((3,), np.float32)


@pytest.mark.parametrize(
    "wrap",
    [lambda k: k, lambda k: (0, (k,)), lambda k: frozenset([k]), Options],
    ids=["bare", "tuple", "set", "dataclass"],
)
def test_equal_static_values_of_different_types_are_told_apart(wrap):
    f = jit(repr, static_argnums=0)
    for k in [1, 1.0, True, np.float32(1), 0.0, -0.0] * 2:
        assert f(wrap(k)) == repr(wrap(k))
    assert f._cache_size() == 6


def test_static_data_and_keys_inside_trees_are_told_apart_too():
    f = jit(lambda s: s.value * s.factor)
    assert [f(Scaled(np.int32(2), k)).dtype for k in (1, 1.0)] == [np.int32, np.float32]
    keys = jit(lambda d: repr(list(d)))
    assert [keys({k: X}) for k in (1, True)] == ["[1]", "[True]"]


def test_static_data_may_be_unhashable_or_take_many_values():
    f = jit(lambda s: s)
    arguments = [Scaled(X, k) for k in [[1], [2], *range(100)]]
    for expected in (len(arguments), 0):
        assert traces_of(lambda: list(map(f, arguments))) == expected


def test_endless_recursion_is_an_ordinary_error():
    f = jit(lambda x: f(x + 1))
    with pytest.raises(RecursionError):
        f(X)
    assert_array_equal(double(X), 2 * X)


def test_numbers_are_traced_and_functions_and_strings_are_static():
    f = jit(lambda x, k, g, mode: (g(x) * k if mode == "scale" else g(x), mode))
    half = X.astype(np.float16)
    assert f(half, 2.0, jnp.square, "scale")[0].dtype == np.float16
    assert traces_of(lambda: assert_array_equal(f(half, 3.0, jnp.square, "scale")[0], 3 * X**2)) == 0
    result, mode = f(half, 3.0, jnp.negative, "plain")
    assert_array_equal(result, -X)
    assert mode == "plain"


def test_a_setting_is_part_of_the_key():
    f = jit(lambda: jnp.zeros(1))
    assert f().dtype == np.float32
    lisse.config.update("jax_enable_x64", True)
    try:
        assert f().dtype == np.float64
    finally:
        lisse.config.update("jax_enable_x64", False)


def test_bad_arguments_and_options_are_named():
    with pytest.raises(ValueError, match=r"argument 1 of jit\(<lambda>\) is static.*hashable.*list \[1\]"):
        jit(lambda x, k: x, static_argnums=1)(X, [1])
    with pytest.raises(TypeError, match=r"argument 'x' of jit\(double\), at \['a'\]\[1\], is set"):
        double(x={"a": [X, {1}]})
    with pytest.raises(TypeError, match=r"the result of jit\(<lambda>\) is object"):
        jit(lambda: object())()
    for options, message in [
        ({"static_argnums": 2}, r"\(2,\), but 1 positional"),
        ({"static_argnames": "y"}, r"\('y',\)"),
        ({"static_argnums": 0, "donate_argnames": "x"}, "both static and donated"),
        ({"static_argnums": "x"}, "must be an integer"),
    ]:
        with pytest.raises(ValueError, match=message):
            jit(lambda x: x, **options)
    with pytest.raises(TypeError, match="needs a function"):
        jit(3)


def test_an_exception_while_tracing_passes_through_and_caches_nothing():
    failures = [KeyError("once")]

    @jit
    def f(x):
        if failures:
            raise failures.pop()
        return x + 1

    with pytest.raises(KeyError, match="once"):
        f(X)
    assert_array_equal(f(X), X + 1)


def test_metadata_pickling_and_nesting():
    assert (double.__name__, double.__doc__, str(inspect.signature(double))) == ("double", "Twice x.", "(x)")
    assert pickle.loads(pickle.dumps(double)) is double
    assert_array_equal(pickle.loads(pickle.dumps(jit(jnp.square)))(X), X**2)
    assert_array_equal(jit(double)(X), 2 * X)


def test_a_method_that_its_cache_refers_to_is_collected():
    class Model:
        rate = 3

        @functools.partial(jit, static_argnums=0)
        def apply(self, x):
            return self.rate * x

    model = Model()
    assert_array_equal(model.apply(X), 3 * X)
    reference = weakref.ref(model)
    del model, Model
    gc.collect()
    assert reference() is None


def test_donation_takes_only_the_chosen_arguments():
    f = jit(lambda kept, state: lisse.tree.map(lambda leaf: leaf + kept, state), donate_argnames="state")
    for call in (f, lambda kept, state: f(kept, state=state)):
        kept, state = jnp.asarray(X), {"a": jnp.asarray(X), "b": X}
        result = call(kept, state)
        assert_array_equal(result["a"], 2 * X)
        assert (kept.is_deleted(), state["a"].is_deleted()) == (False, True)
        assert_array_equal(X, [1, 2, 3])
        with pytest.raises(errors.DonatedError):
            state["a"].block_until_ready()


def test_donation_reuses_the_memory():
    x = jnp.asarray(np.ones(1000, np.float32))
    address = np.asarray(x).ctypes.data
    result = jit(lambda x: x + 1, donate_argnums=0)(x)
    assert np.asarray(result).ctypes.data == address
    assert_array_equal(result, np.full(1000, 2))
