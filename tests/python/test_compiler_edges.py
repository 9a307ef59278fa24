"""Programs at the edges of what the compiler and the derivative rules assume."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import lax


@pytest.mark.parametrize("finish", [lambda x: x, jnp.cumsum, jnp.sin])
def test_a_long_chain_of_bitcasts_moves_nothing(finish):
    def there_and_back(x):
        for _ in range(100):
            x = lax.bitcast_convert_type(lax.bitcast_convert_type(x, np.int32), np.float32)
        return finish(x)

    x = np.arange(9, dtype=np.float32)
    assert_array_equal(lisse.jit(there_and_back)(x), finish(x))


def test_a_long_chain_of_shuffles_is_cut_into_small_kernels():
    def shuffled(x):
        for _ in range(30):
            x = x.reshape(6, 35).T.reshape(14, 15).T
        return x

    x = np.arange(210, dtype=np.float32)
    before = lisse.stats().kernels_launched
    assert_array_equal(lisse.jit(shuffled)(x), shuffled(x))
    assert lisse.stats().kernels_launched - before >= 6


@pytest.mark.parametrize("axis", [0, 1])
def test_long_running_sums_stay_accurate(axis):
    x = np.moveaxis(np.full((300_000, 2), 0.1, np.float32), 0, axis)
    sums, pull_back = lisse.vjp(lambda x: jnp.cumsum(x, axis), x)
    exact = np.cumsum(x.astype(np.float64), axis)
    assert sums.dtype == np.float32
    assert_allclose(sums, exact, rtol=2e-7)
    assert_allclose(pull_back(x)[0], np.flip(exact, axis), rtol=2e-7)


def test_float64_is_rounded_to_float16_once():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = np.append((halves[:-1] + halves[1:]) / 2, 65520)
    x = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12), [0, 1e-300, 1e300, np.inf, np.nan]])
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        assert_array_equal(jnp.asarray(x, dtype=np.float64).astype(np.float16), x.astype(np.float16))


@pytest.mark.parametrize(("exponent", "x"), [(-2, [1e-10, -1e11]), (-3, [-1e-8, 1e8]), (-12, [0.02, 100])])
def test_negative_powers_have_a_derivative_wherever_it_is_in_range(exponent, x):
    x = np.array([*x, 1.5, 0, np.inf], np.float32)
    with np.errstate(divide="ignore"):
        value, slope = x.astype(np.float64) ** exponent, exponent * x.astype(np.float64) ** (exponent - 1)
    f = lisse.vmap(lisse.value_and_grad(lambda x: x**exponent))
    for got in (f(x), lisse.jit(f)(x)):
        assert_allclose(got, (value, slope), rtol=2e-6)
    assert_allclose(
        lisse.grad(lisse.grad(lambda x: x**exponent))(2.0), exponent * (exponent - 1) * 2.0 ** (exponent - 2)
    )


def test_a_negative_power_of_float16_may_pass_through_its_limit():
    assert_allclose(jnp.asarray([300], dtype=np.float16) ** -2, [300.0**-2], rtol=1e-2)


def test_the_loser_of_a_maximum_gets_no_part_of_an_infinite_derivative():
    x = np.array([-1, 4], np.float32)
    assert_array_equal(lisse.grad(lambda x: jnp.sqrt(jnp.maximum(x, 0)).sum())(x), [0, 0.25])
    assert_array_equal(lisse.grad(lambda x: jnp.sqrt(-jnp.minimum(0, -x)).sum())(x), [0, 0.25])
    assert lisse.jvp(lambda x: jnp.maximum(jnp.sqrt(x), 1), (0.0,), (1.0,))[1] == 0
    assert np.isnan(lisse.grad(lambda x: jnp.maximum(x, 0) ** 2)(np.nan))


def test_the_loser_of_an_indexed_maximum_gets_no_part_of_an_infinite_derivative():
    x, at = jnp.array([-1.0, 4.0]), jnp.array([0, 1])
    assert_array_equal(lisse.grad(lambda x: jnp.sqrt(x.at[at].max(0.0)).sum())(x), [0, 0.25])
    assert_array_equal(lisse.grad(lambda x: jnp.sqrt(jnp.zeros(2).at[at].max(x)).sum())(x), [0, 0.25])


def test_an_indexed_maximum_passes_on_the_derivative_of_a_nan_that_it_leaves_alone():
    x = jnp.array([np.nan, 1.0, 3.0])
    assert_array_equal(lisse.jacrev(lambda x: x.at[jnp.array([1, 2])].max(2.0))(x), np.diag([1, 0, 1]))


@pytest.mark.parametrize("factors", [(0, 3, 5), (0, 0, 5), (0, 0, 0), (2, 3, 5)])
def test_the_hessian_of_indexed_products_with_zeros(factors):
    a, b, c = factors
    product = lambda updates: jnp.ones(2).at[jnp.array([1, 1, 1])].mul(updates)[1]  # noqa: E731
    assert_allclose(lisse.hessian(product)(jnp.array(factors, float)), [[0, c, b], [c, 0, a], [b, a, 0]], atol=1e-5)


@pytest.mark.parametrize(
    "factors",
    [
        [1e-30, 1e-30, 2, 3],
        [1e30, 1, -1e30, 2],
        [2, -np.inf, 3, 4],
        [np.inf, 2, -np.inf, 3],
        [2, np.nan, 3, 4],
        [0, 0, 0, 2],
        [2, -2, 2, 2],
    ],
)
def test_the_gradient_of_an_indexed_product_is_that_of_the_other_factors(factors):
    def total(updates):
        return jnp.full(3, 0.5).at[jnp.array([1, 1, 1, 1, 2, 7])].mul(updates, mode="drop").sum()

    with np.errstate(over="ignore"):
        others = np.float32([0.5 * np.prod(np.delete(factors, i)) for i in range(4)] + [0.5, 0])
    assert_allclose(lisse.grad(total)(np.float32([*factors, 5, 6])), others, rtol=1e-6)


@pytest.mark.parametrize("reverse", [False, True])
def test_running_operations_that_start_at_an_infinity(reverse):
    order = slice(None, None, -1 if reverse else 1)
    run = lambda operation: lambda x: operation(x[order], reverse=reverse)[order]  # noqa: E731
    x = jnp.array([-np.inf, 1, 2, 0, 3])
    assert_array_equal(lisse.jacfwd(run(lax.cummax))(x), np.eye(5)[[0, 1, 2, 2, 4]])
    assert lisse.jvp(run(lax.cumprod), (x,), (jnp.ones(5),))[1][0] == 1
    assert run(lax.cumprod)(x.astype(np.complex64))[0] == -np.inf


def test_a_python_float_keeps_its_digits_beside_float64():
    wide, narrow = jnp.ones(2, jnp.float64), jnp.ones(2)
    f = lambda x, y, rate: (x * (rate * 3.0), y * rate)  # noqa: E731
    for results in (lisse.jit(f)(wide, narrow, 0.1), lisse.vjp(f, wide, narrow, 0.1)[0]):
        assert_array_equal(results[0], np.full(2, 0.1 * 3.0), strict=True)
        assert_array_equal(results[1], np.full(2, 0.1, np.float32), strict=True)


def test_the_gradient_of_a_maximum_stays_at_its_elements():
    assert_array_equal(lisse.grad(lambda x: jnp.sqrt(x.max()))(jnp.array([-1.0, 0.0])), [0, np.inf])
    ties = lisse.grad(lambda x: x.max() * 1024)(jnp.zeros(1 << 17, jnp.float16))
    assert_array_equal(ties, np.full(1 << 17, 2.0**-7, np.float16))


@pytest.mark.parametrize(
    ("method", "ufunc"), [("add", np.add), ("multiply", np.multiply), ("min", np.minimum), ("max", np.maximum)]
)
def test_complex_updates_at_repeated_indices(method, ufunc):
    x, at = np.array([1 + 2j, 3 - 1j, -2j], np.complex64), np.array([0, 2, 0, 1, 0])
    updates = np.array([1 + 3j, 1j, 2, 3 - 4j, 1 - 1j], np.complex64)
    got = getattr(jnp.asarray(x).at[at], method)(updates)
    ufunc.at(x, at, updates)
    assert_array_equal(got, x)
