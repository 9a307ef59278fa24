"""The elementary functions that are formulas of others, in float32 over their whole range, against float64."""

import numpy as np
import pytest

import lisse.numpy as lnp

TINY = np.finfo(np.float32).tiny


def samples(seed, count=5000):
    rng = np.random.default_rng(seed)
    any_bits = rng.integers(0, 2**32, count, dtype=np.uint32).view(np.float32)
    ordinary = np.concatenate([3 * rng.normal(size=count), rng.uniform(-130, 130, count)]).astype(np.float32)
    x = rng.permutation(np.concatenate([any_bits, ordinary]))
    return np.where(np.isfinite(x) & (np.abs(x) >= TINY), x, np.float32(1))


def assert_within_4_ulp(function, reference, *operands):
    got = np.asarray(function(*map(lnp.asarray, operands)))
    assert got.dtype == np.float32
    with np.errstate(all="ignore"):
        want = reference(*(x.astype(np.float64) for x in operands))
        rounded = want.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    normal = finite & (np.abs(want) >= 2 * TINY)
    assert np.max(np.abs(got[normal] - want[normal]) / np.spacing(np.abs(rounded[normal]))) <= 4


@pytest.mark.parametrize("name", ["exp2", "log2", "log10"])
def test_unary(name):
    assert_within_4_ulp(getattr(lnp, name), getattr(np, name), samples(0))


@pytest.mark.parametrize("name", ["power", "hypot", "arctan2", "logaddexp2"])
def test_binary(name):
    assert_within_4_ulp(getattr(lnp, name), getattr(np, name), samples(0), samples(1))


@pytest.mark.parametrize("exponent", [-7, -3, -2, -1, 3, 4, 7, 20, 64, 2.5])
def test_power_of_a_bare_number(exponent):
    assert_within_4_ulp(lambda x: x**exponent, lambda x: x**exponent, samples(0))


def test_i0():
    assert_within_4_ulp(lnp.i0, np.i0, np.clip(samples(0), -200, 200))


def test_sinc():
    def reference(x):  # NumPy's own loses the digits of a large x
        return np.where(x == np.rint(x), 0, np.sin(np.pi * np.fmod(x, 2))) / (np.pi * x)

    assert_within_4_ulp(lnp.sinc, reference, samples(0))
    np.testing.assert_array_equal(lnp.sinc(lnp.array([1, -2, 1e6, 3e38])), 0)
