import numpy as np
import pytest
from fixtures import cases_from_jax as cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import lisse
import lisse.numpy as lnp
from lisse import random
from lisse.errors import DTypeError, ShapeError

COUNT = 20_000
# Keys are fixed, so a test of fit can't fail by chance from one run to the next.
SIGNIFICANCE = 1e-3


def words(keys):
    return np.asarray(random.key_data(keys))


@pytest.mark.parametrize("name", [*cases.EXACT, *cases.ROUNDED])
def test_numbers_are_those_of_jax(name):
    case, want = {**cases.EXACT, **cases.ROUNDED}[name], cases.recorded(name)
    eager = case(lisse, random.key(cases.SEED))
    compiled_from_raw_key = lisse.jit(lambda key: case(lisse, key))(random.PRNGKey(cases.SEED))
    for got in eager, compiled_from_raw_key:
        assert (got.dtype.name, list(got.shape)) == (want["dtype"], want["shape"])
        if name in cases.EXACT:
            assert cases.as_numbers(got) == want["values"]
        else:
            rtol = {"bfloat16": 2**-7, "float16": 2**-10, "float64": 1e-13}.get(want["dtype"], 1e-5)
            assert_allclose(cases.as_numbers(got), want["values"], rtol=rtol)


def test_wide_seeds_fill_both_words():
    assert_array_equal(words(random.key(lnp.asarray(2**40 + 7, "int64"))), [256, 7])
    assert_array_equal(words(random.key(lnp.asarray(-2, "int64"))), [2**32 - 1, 2**32 - 2])


def test_seeds_may_be_traced():
    assert_array_equal(words(lisse.jit(random.key)(-1)), [0, 2**32 - 1])
    assert_array_equal(lisse.vmap(random.PRNGKey)(lnp.arange(3)), [[0, 0], [0, 1], [0, 2]])


def test_keys_come_back_in_kind():
    typed, raw = random.key(5), random.PRNGKey(5)
    for derive in random.split, random.clone, lambda key: random.fold_in(key, 2):
        assert derive(typed).dtype == typed.dtype == random.key_dtype()
        assert derive(raw).dtype == np.uint32
        assert_array_equal(words(derive(typed)), derive(raw))
    keys = random.split(raw, (2, 3))
    assert random.wrap_key_data(keys).shape == (2, 3)
    assert_array_equal(words(random.wrap_key_data(keys)), keys)


@pytest.mark.parametrize(
    "name",
    ["split", "uniform range", "randint", "permutation axis", "choice weighted", "categorical distinct", "wald"],
)
def test_vmap_over_keys_equals_a_loop(name):
    case = {**cases.EXACT, **cases.ROUNDED}[name]
    keys = random.split(random.key(1), 3)
    assert_allclose(lisse.vmap(lambda key: case(lisse, key))(keys), [case(lisse, key) for key in keys], rtol=1e-6)


CONTINUOUS = [
    ("normal", {}, stats.norm()),
    ("uniform", {"minval": -1, "maxval": 3}, stats.uniform(-1, 4)),
    ("exponential", {}, stats.expon()),
    ("laplace", {}, stats.laplace()),
    ("logistic", {}, stats.logistic()),
    ("cauchy", {}, stats.cauchy()),
    ("maxwell", {}, stats.maxwell()),
    *[("gumbel", {"mode": mode}, stats.gumbel_r()) for mode in ("low", "high", "highest")],
    ("truncated_normal", {"lower": -0.5, "upper": 2}, stats.truncnorm(-0.5, 2)),
    ("lognormal", {"sigma": 0.7}, stats.lognorm(0.7)),
    ("pareto", {"b": 2.5}, stats.pareto(2.5)),
    ("rayleigh", {"scale": 3}, stats.rayleigh(scale=3)),
    ("wald", {"mean": 2}, stats.invgauss(2)),
    ("wald", {"mean": 1e4}, stats.invgauss(1e4)),
    ("triangular", {"left": 1, "mode": 2, "right": 5}, stats.triang(0.25, 1, 4)),
    ("weibull_min", {"scale": 2, "concentration": 1.5}, stats.weibull_min(1.5, scale=2)),
]


@pytest.mark.parametrize(("name", "parameters", "distribution"), CONTINUOUS)
def test_continuous_distribution(name, parameters, distribution):
    sample = np.asarray(getattr(random, name)(random.key(0), shape=(COUNT,), **parameters), np.float64)
    assert stats.kstest(sample, distribution.cdf).pvalue > SIGNIFICANCE


SHARES = cases.WEIGHTS / cases.WEIGHTS.sum(dtype=np.float64)
DISCRETE = [
    ("randint", {"minval": -2, "maxval": 9}, stats.randint(-2, 9)),
    ("bernoulli", {"p": 0.1}, stats.bernoulli(0.1)),
    ("geometric", {"p": 0.3}, stats.geom(0.3)),
    ("choice", {"a": 7, "p": cases.WEIGHTS}, stats.rv_discrete(values=(range(7), SHARES / SHARES.sum()))),
    ("categorical", {"logits": np.arange(4.0)}, stats.rv_discrete(values=(range(4), special.softmax(np.arange(4.0))))),
]


@pytest.mark.parametrize(("name", "parameters", "distribution"), DISCRETE)
def test_discrete_distribution(name, parameters, distribution):
    sample = np.asarray(getattr(random, name)(random.key(0), shape=(COUNT,), **parameters), np.float64)
    # Spreading each value over its step of the distribution function makes a right sample uniform.
    within = np.random.default_rng(0).random(COUNT)
    assert (distribution.pmf(sample) > 0).all()
    assert stats.kstest(distribution.cdf(sample) - within * distribution.pmf(sample), "uniform").pvalue > SIGNIFICANCE


def test_every_permutation_is_as_likely():
    orders = np.asarray(lisse.vmap(lambda key: random.permutation(key, 4))(random.split(random.key(0), 6000)))
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert_array_equal(np.sort(distinct), np.tile(np.arange(4), (24, 1)))
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE


def test_truncated_normal_never_reaches_a_bound():
    upper = np.float32(1 + 4 * 2**-23)
    sample = np.asarray(random.truncated_normal(random.key(0), 1, upper, (500,)))
    assert (sample > 1).all() and (sample < upper).all()


@pytest.mark.parametrize(
    "sample",
    [
        lambda key, x: random.uniform(key, (5,), "float64", -x, x * x),
        lambda key, x: random.truncated_normal(key, x, np.inf, (5,), "float64"),
        lambda key, x: random.triangular(key, x, x, 3, (5,), "float64"),
        lambda key, x: random.wald(key, x, (5,), "float64"),
        lambda key, x: random.weibull_min(key, x, x, (5,), "float64"),
    ],
)
def test_gradient_by_a_parameter(sample):
    def total(x):
        return sample(random.key(0), x).sum()

    x, step = lnp.asarray(0.8, "float64"), 1e-6
    assert_allclose(lisse.grad(total)(x), (total(x + step) - total(x - step)) / (2 * step), rtol=1e-6)


def test_empty_samples():
    key = random.key(0)
    assert random.split(key, 0).shape == random.permutation(key, 0).shape == random.choice(key, 0, (0,)).shape == (0,)
    assert random.normal(key, (2, 0)).shape == random.choice(key, np.ones((2, 3)), (0,), axis=1).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda key: random.normal(42), DTypeError, r"(?s)needs a key.*random\.key\(seed\)"),
        (lambda key: random.normal(random.split(key, 3)), ShapeError, r"(?s)keys of shape \[3\].*vmap"),
        (lambda key: random.split(random.split(random.PRNGKey(0))), ShapeError, r"keys of shape \[2\]"),
        (lambda key: random.key(1.5), DTypeError, "integer seed"),
        (lambda key: random.key(np.arange(3)), ShapeError, "one seed"),
        (lambda key: random.key(0, impl="rbg"), ValueError, "threefry2x32"),
        (lambda key: random.normal(key, (-2, -3)), ShapeError, r"\[-2,-3\]"),
        (lambda key: random.uniform(key, (), "int32"), DTypeError, "asked for int32"),
        (lambda key: random.uniform(key, (3,), minval=np.zeros(4)), ShapeError, r"\[4\] to the shape \[3\]"),
        (lambda key: random.truncated_normal(key, np.zeros(2), np.ones(3)), ShapeError, r"\[2\], \[3\]"),
        (lambda key: random.choice(key, 3, (4,), False), ValueError, "4 of 3 items without replacement"),
        (lambda key: random.choice(key, 0), ValueError, "1 of 0 items"),
        (lambda key: random.choice(key, 3, p=np.ones(4)), ShapeError, r"3 items, but p is f32\[4\]"),
        (lambda key: random.categorical(key, np.ones((2, 5)), shape=(3,)), ShapeError, r"\[2\] to the shape \[3\]"),
        (lambda key: random.gumbel(key, mode="fast"), ValueError, "'fast'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(random.key(0))
