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
    *[("gamma", {"a": a}, stats.gamma(a)) for a in (0.2, 1, 4.5, 300, 1e6)],
    ("gamma", {"a": 1e14, "dtype": "float64"}, stats.norm(1e14, 1e7)),
    ("poisson", {"lam": 1e16, "dtype": "int64"}, stats.norm(1e16, 1e8)),
    ("binomial", {"n": 4e16, "p": 0.5, "dtype": "float64"}, stats.norm(2e16, 1e8)),
    ("loggamma", {"a": 0.02}, stats.loggamma(0.02)),
    ("beta", {"a": 0.5, "b": 3}, stats.beta(0.5, 3)),
    ("chisquare", {"df": 3}, stats.chi2(3)),
    ("t", {"df": 2.5}, stats.t(2.5)),
    ("f", {"dfnum": 3, "dfden": 8}, stats.f(3, 8)),
    ("generalized_normal", {"p": 0.7}, stats.gennorm(0.7)),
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
    *[("poisson", {"lam": lam}, stats.poisson(lam)) for lam in (0.3, 9.9, 10, 75, 1e9)],
    *[
        ("binomial", {"n": n, "p": p}, stats.binom(n, p))
        for n, p in [(5, 0.3), (20, 0.5), (90, 0.95), (300, 0.8), (10**9, 1e-8)]
    ],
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


def test_distributions_of_vectors():
    key, alpha = random.key(0), np.array([0.3, 2, 5])
    shares = np.asarray(random.dirichlet(key, alpha, (COUNT,)))
    assert_allclose(shares.sum(1), 1, rtol=1e-6)
    for column, a in zip(shares.T, alpha, strict=True):
        assert stats.kstest(column, stats.beta(a, alpha.sum() - a).cdf).pvalue > SIGNIFICANCE

    radii = np.linalg.norm(np.asarray(random.ball(key, 3, 1.5, (COUNT,))), 1.5, axis=1)
    assert stats.kstest(radii**3, "uniform").pvalue > SIGNIFICANCE

    counts = np.asarray(random.multinomial(key, 40, SHARES, shape=(COUNT, 7)))
    assert_array_equal(counts.sum(1), 40)
    assert_allclose(counts.mean(0), 40 * SHARES, rtol=0.02)
    assert_allclose(np.cov(counts.T), 40 * (np.diag(SHARES) - np.outer(SHARES, SHARES)), rtol=0.05, atol=0.1)


def test_rejection_ends_whatever_the_parameters():
    key, odd = random.key(0), np.array([0, -1, np.nan, np.inf])
    assert_array_equal(random.gamma(key, odd), [0, np.nan, np.nan, np.inf])
    assert_array_equal(random.poisson(key, odd), [0, -1, -1, 2**31 - 1])
    assert_array_equal(random.binomial(key, odd, 0.5), [0, np.nan, np.nan, np.inf])
    assert_array_equal(random.binomial(key, 7, np.array([0, 1, -0.5, 2, np.nan])), [0, 7, np.nan, np.nan, np.nan])
    huge = np.array([1e12, 1e17, 1e25, 3e38])
    assert_allclose(random.gamma(key, huge), huge, rtol=1e-4)
    assert_allclose(random.poisson(key, huge, dtype="float32"), huge, rtol=1e-4)
    assert_allclose(random.binomial(key, huge, 0.25), huge / 4, rtol=1e-4)


@pytest.mark.parametrize("sampler", [random.gamma, random.poisson])
def test_vmap_of_rejection_equals_a_loop(sampler):
    keys, parameters = random.split(random.key(1), 3), np.array([0.5, 3, 40])
    draws = lisse.vmap(lambda key, x: sampler(key, x, (50,)))(keys, parameters)
    assert_allclose(draws, [sampler(key, x, (50,)) for key, x in zip(keys, parameters, strict=True)], rtol=1e-5)


@pytest.mark.parametrize("a", [0.01, 0.7, 30])
def test_a_gamma_number_keeps_its_quantile_as_the_shape_changes(a):
    def draw(a):
        return random.loggamma(random.key(0), a, (8,), "float64")

    def with_slopes(a):
        return lisse.jvp(draw, (a,), (lnp.ones_like(a),))

    shape, step = lnp.asarray(a, "float64"), a * 1e-3
    (logarithms, slopes), (_, curvatures) = lisse.jvp(with_slopes, (shape,), (lnp.ones_like(shape),))
    quantiles = special.gammainc(a, np.exp(np.asarray(logarithms)))
    below, middle, above = (np.log(special.gammaincinv(a + shift, quantiles)) for shift in (-step, 0, step))
    assert_allclose(slopes, (above - below) / (2 * step), rtol=1e-5)
    assert_allclose(curvatures, (above - 2 * middle + below) / step**2, rtol=1e-4)
    assert_allclose(lisse.jit(lisse.grad(lambda a: draw(a).sum()))(shape), slopes.sum(), rtol=1e-10)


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
        (lambda key: random.multivariate_normal(key, np.array([1j]), np.eye(1)), DTypeError, "needs real numbers"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(random.key(0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bounds", [(3.6, np.inf), (5.0, 5.2), (8.0, 9.0), (-np.inf, -6.5), (-41.0, -40.0), (2.5, 9.0)])
def test_truncated_normal_far_in_a_tail(bounds, dtype):
    quantiles = np.asarray(random.uniform(random.key(0), (200,), dtype), np.float64)
    got = random.truncated_normal(random.key(0), *bounds, (200,), dtype)
    assert_allclose(got, stats.truncnorm.ppf(quantiles, *bounds), rtol=1e-4 if dtype == "float32" else 1e-8)


def test_truncated_normal_has_derivatives_in_a_tail():
    lower = np.array([0.5, 8.0])
    slope = lisse.grad(lambda a: random.truncated_normal(random.key(0), a, np.inf).sum())(lnp.asarray(lower))
    quantiles = np.asarray(random.uniform(random.key(0), (2,)), np.float64)
    ends = [stats.truncnorm.ppf(quantiles, lower + step, np.inf) for step in (1e-4, -1e-4)]
    assert_allclose(slope, (ends[0] - ends[1]) / 2e-4, rtol=1e-3)
