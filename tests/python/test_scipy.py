"""Special functions and distributions against SciPy, over their whole range and at its edges."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import lisse
import lisse.numpy as lnp
from lisse.errors import DTypeError, ShapeError
from lisse.scipy import special, stats

INF, NAN = np.inf, np.nan
POSITIVE = [1e-20, 1e-3, 0.1, 0.5, 0.99, 1, 1.3, 2, 2.01, 3.7, 8.5, 9.5, 11.5, 18.5, 20, 33.3]
REAL = [*POSITIVE, *(-x for x in POSITIVE), 0, NAN]
WIDE = [*REAL, 1e4, 1e30, INF]
UNIT = [0, 1e-30, 1e-9, 1e-3, 0.0049, 0.01, 0.2, 0.4999, 0.5, 0.8, 0.999, 1, -0.1, 1.1, NAN]
SHAPES = [0.1, 0.4, 1, 2.5, 17, 90]
EDGES = [-1.5, 0, 0.3, 2, NAN]

# A function is tried on every combination of its operands' values.
RANGES = {
    **dict.fromkeys(["erf", "erfc", "ndtr", "log_ndtr", "expit", "log_expit", "i0e", "i1e"], ([*WIDE, -1e4, -INF],)),
    **dict.fromkeys(["gammaln", "gamma", "gammasgn", "digamma", "entr", "exp1"], (WIDE,)),
    **dict.fromkeys(["i0", "i1"], ([*REAL, 90],)),
    **dict.fromkeys(["ndtri", "logit", "erfinv"], (UNIT,)),
    **dict.fromkeys(["xlogy", "xlog1py", "rel_entr", "kl_div"], (EDGES, EDGES)),
    **dict.fromkeys(["gammainc", "gammaincc"], ([0, *SHAPES, -1], [0, *POSITIVE, 89, 95, 1e4, INF, -1, NAN])),
    **dict.fromkeys(["betainc", "betaincc"], (SHAPES, SHAPES, UNIT)),
    **dict.fromkeys(["beta", "betaln"], ([*SHAPES, -0.25], [*SHAPES, -2.5, 1e10])),
    **dict.fromkeys(["boxcox", "boxcox1p"], ([0, 1e-9, 0.5, 30], [-2, 0, 1e-6, 0.5])),
    "erfcx": ([-5, -0.5, 0, *POSITIVE, 1e4, INF],),
    "factorial": ([-2, 0, 1, 2.5, 12, 30],),
    "zeta": ([0.5, 1, 1.01, 2, 3.5, 7, 30], [0.2, 1, 4.5, 1e3, 0, -2, -3.3]),
    "poch": ([-3, -2.5, 0, 0.5, 4, 1e6], [-2, 0, 0.25, 1, 5]),
    "comb": ([0, 4, 7.5, 50], [-1, 0, 2, 4, 25]),
}
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}


def assert_close(got, want, dtype):
    assert got.dtype == dtype
    with np.errstate(over="ignore"):
        # Subnormal results may be flushed to 0.
        assert_allclose(got, np.asarray(want).astype(dtype), TOLERANCE[dtype], np.finfo(dtype).tiny)


def grid(ranges, dtype):
    """The operands as arrays that broadcast to a grid, and the same numbers in float64."""
    axes = np.meshgrid(*(np.array(values, dtype) for values in ranges), indexing="ij", sparse=True)
    return [lnp.asarray(x, dtype) for x in axes], [x.astype(np.float64) for x in axes]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", RANGES)
def test_special_function(name, dtype):
    operands, wide = grid(RANGES[name], dtype)
    assert_close(getattr(special, name)(*operands), getattr(scipy.special, name)(*wide), dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    ("name", "ranges"),
    [
        ("rel_entr", ([1e-30, 1, 1e30, INF], [1e-30, 1, 1e30, INF])),
        ("betaln", ([INF, -1, -3, 0], [1, 0.5, 2, 3, 4, -1, 0])),
        ("beta", ([INF, -1, -3], [1, 2, 3, 4])),
        ("beta", ([1, 2, -0.5], [INF, -4])),
    ],
)
def test_special_functions_at_poles_and_extremes(name, ranges, dtype):
    operands, wide = grid(ranges, dtype)
    assert_close(getattr(special, name)(*operands), getattr(scipy.special, name)(*wide), dtype)


@pytest.mark.parametrize("name", ["logpdf", "cdf", "sf"])
def test_t_with_infinite_degrees_of_freedom(name):
    operands, wide = grid(([-9, -1, 0, 1e-4, 2], [INF, 3]), "float32")
    assert_close(getattr(stats.t, name)(*operands), getattr(scipy.stats.t, name)(*wide), "float32")


def test_a_kaiser_window_whose_bessel_functions_overflow():
    assert_allclose(lnp.kaiser(9, 100), np.kaiser(9, 100), rtol=1e-5, atol=1e-37)


def test_polygamma_of_fixed_and_traced_orders():
    x, orders = np.array([-7.3, -0.4, 0.01, 1, 6.5, 300]), np.array([[0], [1], [2], [7]])
    want = scipy.special.polygamma(orders, x)
    assert_close(special.polygamma(orders, lnp.asarray(x, "float64")), want, "float64")
    assert_close(lnp.stack([special.polygamma(int(n), lnp.asarray(x, "float64")) for (n,) in orders]), want, "float64")


def test_incomplete_functions_with_large_parameters():
    a, shift = lnp.asarray(1e5, "float64"), lnp.asarray([-2e3, -1, 1, 300], "float64")
    for name, operands in ("gammainc", (a, a + shift)), ("betainc", (a, 3 * a, 0.25 + shift / 4e5)):
        want = getattr(scipy.special, name)(*map(np.asarray, operands))
        assert_allclose(getattr(special, name)(*operands), want, rtol=1e-8)


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 3e-7), ("float64", 5e-14)])
def test_incomplete_functions_with_tiny_parameters_have_absolute_accuracy(dtype, atol):
    for name, ranges in ("gammaincc", ([1e-6, 1e-3], POSITIVE)), ("betaincc", ([1e-6, 1e-3], [1e-3, 2.5, 17], UNIT)):
        operands, wide = grid(ranges, dtype)
        assert_allclose(getattr(special, name)(*operands), getattr(scipy.special, name)(*wide), rtol=0, atol=atol)


def test_derivatives_at_special_points():
    assert_allclose(lisse.grad(special.xlogy, (0, 1))(0.0, 3.0), [np.log(3), 0], rtol=1e-6)
    assert lisse.grad(special.xlogy, 1)(0.0, 0.0) == 0
    assert_allclose(lisse.grad(special.gammaln)(1.0), -np.euler_gamma, rtol=1e-6)
    assert_allclose(lisse.grad(special.log_ndtr)(-1e3), 1e3, rtol=1e-5)
    assert_allclose(lisse.grad(special.boxcox, 1)(3.0, 0.0), np.log(3) ** 2 / 2, rtol=1e-6)
    assert_allclose(lisse.grad(stats.t.cdf)(0.0, 4.0), 0.375, rtol=1e-6)
    assert_allclose(lisse.grad(stats.laplace.cdf)(0.0), 0.5)
    assert_allclose(lisse.grad(stats.gennorm.cdf)(0.0, 1.0), 0.5)
    assert lisse.grad(stats.gamma.pdf, (0, 1))(-1.0, 2.5) == (0, 0)


CONTINUOUS = {
    **dict.fromkeys(["norm", "laplace", "logistic", "cauchy", "uniform", "expon", "gumbel_l", "gumbel_r"], ()),
    **dict.fromkeys(["pareto", "gamma", "chi2", "t", "gennorm"], ([0.75, 1, 2.5, -1],)),
    "beta": ([0.5, 3], [1, 4.5]),
    "truncnorm": ([-INF, -1, 1.5], [2, INF]),
}
POINTS = [-6, -1.5, 0.4, 0.501, 0.75, 1.7, 3, 12, NAN]


def assert_same_distribution(name, methods, ranges):
    operands, wide = grid(ranges, "float64")
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    results = lisse.jit(lambda *xs: {method: getattr(ours, method)(*xs) for method in methods})(*operands)
    for method, got in results.items():
        with np.errstate(all="ignore"):
            assert_allclose(got, getattr(theirs, method)(*wide), rtol=1e-10, atol=1e-15, err_msg=method)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distribution(name):
    parameters = (*CONTINUOUS[name], [0.5], [2, -1])
    assert_same_distribution(name, ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"], (POINTS, *parameters))
    if hasattr(getattr(stats, name), "ppf"):
        assert_same_distribution(name, ["ppf", "isf"], (UNIT, *parameters))


CHANCES = [0.25, 1, 1.5]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("bernoulli", [[0, *CHANCES]]),
        ("geom", [CHANCES]),
        ("poisson", [[0, 0.5, 20, -1]]),
        ("binom", [[0, 1, 30], [0, *CHANCES]]),
        ("nbinom", [[0.5, 4], CHANCES]),
    ],
)
def test_discrete_distribution(name, parameters):
    assert_same_distribution(name, ["pmf", "logpmf", "cdf", "sf"], ([-2, 1, 2, 3.5, 9, 31, 40], *parameters, [1]))


def test_distributions_of_vectors():
    shares, alpha = np.array([[0.25, 0.5], [0.125, 0.25], [0.625, 0.25]]), np.array([0.5, 2, 3])
    for x in shares, shares[:2]:
        assert_close(stats.dirichlet.logpdf(x, alpha), scipy.stats.dirichlet.logpdf(x, alpha), "float32")
    assert stats.dirichlet.pdf(2 * shares[:, 0], alpha) == 0
    counts = np.array([[1, 0, 4], [2, 2, 2], [-1, 3, 3]])
    assert stats.multinomial.pmf(np.float32([1.5, 1.5, 2]), 5, shares[:, 0]) == 0
    assert_close(
        stats.multinomial.pmf(counts, 5, shares[:, 0]), scipy.stats.multinomial.pmf(counts, 5, shares[:, 0]), "float32"
    )


def test_multivariate_normal():
    x, mean, cov = np.linspace(-2, 3, 24).reshape(4, 3, 2), np.array([0.5, -1]), np.array([[2, 0.75], [0.75, 1]])
    ours, theirs = stats.multivariate_normal, scipy.stats.multivariate_normal
    assert_close(ours.logpdf(x, mean, cov), theirs.logpdf(x, mean, cov), "float32")
    assert_close(ours.pdf(x, mean, 3), theirs.pdf(x, mean, 3), "float32")
    stacked = ours.logpdf(x[0], mean, np.stack([cov, 2 * cov])[:, None])
    assert_close(stacked, [theirs.logpdf(x[0], mean, scale * cov) for scale in (1, 2)], "float32")
    assert_allclose(lisse.grad(ours.logpdf)(x[0, 0], mean, cov), np.linalg.solve(cov, mean - x[0, 0]), rtol=1e-5)


def test_a_distribution_imports_as_a_module():
    from lisse.scipy.stats.norm import cdf

    assert cdf(1, loc=1) == 0.5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: special.gammaln(1j), DTypeError, "gammaln.*real"),
        (lambda: special.polygamma(1.5, 2), DTypeError, "integer order"),
        (lambda: special.betaln(np.ones(2), np.ones(3)), ShapeError, r"\[2\].*\[3\]"),
        (lambda: stats.dirichlet.pdf(np.ones(2), np.ones(4)), ShapeError, r"\[2\].*\[4\]"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_cauchy_density_of_a_number_whose_square_overflows():
    assert_allclose(lisse.scipy.stats.cauchy.logpdf(-1e30), -np.log(np.pi * 1e60), rtol=1e-6)
