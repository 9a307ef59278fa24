"""lisse.numpy.fft and lax.fft against NumPy."""

import numpy as np
import pytest
from optable import Call, Table, TableTests, X

import lisse
import lisse.numpy as lnp
from lisse import lax

REAL = ("float32", "float64", "int32")
ANY = (*REAL, "complex64", "complex128")


def as_complex(name):
    """A row for a complex input, made of two real ones so that its derivatives are checked."""
    return lambda module, re, im, **options: getattr(module, name)(re + 1j * im, **options)


class TestFft(TableTests):
    table = Table(lnp.fft, np.fft)
    one_axis = (Call(X(3, 6)), Call(X(5, 2), 7, 0, "ortho"), Call(X(0, 4), norm="forward"), Call(X(9), 4))
    bad_axis = ((ValueError, "axis 2", Call(X(3, 4), axis=2)), (ValueError, "length -1", Call(X(4), -1)))
    table.add(
        "fft ifft irfft hfft", *one_axis, dtypes=ANY, bad=[*bad_axis, (ValueError, "ortho", Call(X(4), norm="x"))]
    )
    table.add("rfft ihfft", *one_axis, dtypes=REAL, bad=[(TypeError, r"c64\[4\]", Call(X(4, dtype="complex64")))])
    two_axes = (Call(X(2, 3, 4)), Call(X(4, 2, 5), (3, 7), (2, 0), "ortho"))
    table.add("fft2 ifft2 rfft2 irfft2", *two_axes, bad=[(ValueError, "two axes", Call(X(3, 4), axes=(0,)))])
    table.add(
        "fftn ifftn rfftn irfftn",
        *two_axes,
        Call(X(3, 4), (5,)),
        Call(X(3, 4), (-1, 5), (0, 1), "forward"),
        bad=[(ValueError, "a length for each", Call(X(3, 4), (2,), (0, 1)))],
    )
    for name in ("fft", "ifft", "irfft"):
        table.expression(f"complex {name}", as_complex(name), Call(X(4), X(4)), Call(X(2, 3), X(2, 3), n=5))
    table.add("fftshift ifftshift", Call(X(4, 5)), Call(X(3, 5), 1), Call(X(0, 1), (0, 1)), dtypes=("float32", "int32"))
    table.add("fftfreq rfftfreq", Call(6), Call(7, 0.1), Call(1), Call(4, X(low=1)))


# Every small length; then factors without a butterfly, large primes, and twice a large prime.
@pytest.mark.parametrize("lengths", [range(1, 40), (7 * 11 * 13, 31 * 64, 1009, 2 * 1009, 4096), (100003,)])
def test_every_length_is_accurate(lengths):
    rng = np.random.default_rng(0)
    for n in lengths:
        z = rng.normal(size=(3, n)) + 1j * rng.normal(size=(3, n))
        for name, x in [("fft", z), ("ifft", z), ("rfft", z.real), ("irfft", z[:, : n // 2 + 1])]:
            wanted = getattr(np.fft, name)(x, n)
            got = np.asarray(getattr(lnp.fft, name)(lnp.asarray(x, x.dtype), n))
            assert np.abs(got - wanted).max() <= 1e-14 * np.abs(wanted).max(), (name, n)


def test_rows_on_many_threads_are_independent():
    x = np.random.default_rng(0).normal(size=(2000, 77))
    np.testing.assert_allclose(lnp.fft.fft(lnp.asarray(x, "float64")), np.fft.fft(x), atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 5, 8])
def test_the_gradient_of_the_energy_obeys_parseval(n):
    x = lnp.arange(n) + 1.0
    gradient = lisse.grad(lambda x: (lnp.fft.irfft(lnp.fft.rfft(x), n) ** 2).sum() + (abs(lnp.fft.fft(x)) ** 2).sum())
    np.testing.assert_allclose(gradient(x), 2 * (n + 1) * np.asarray(x), rtol=1e-5)


def test_lax_fft():
    x = np.arange(30, dtype="float32").reshape(2, 3, 5)
    spectrum = lax.fft(x, lax.FftType.RFFT, (3, 5))
    np.testing.assert_allclose(spectrum, np.fft.rfft2(x), atol=1e-4)
    np.testing.assert_allclose(lax.fft(spectrum, "irfft", (3, 5)), x, atol=1e-5)
    np.testing.assert_allclose(lax.fft(lax.fft(x, "FFT", (5,)), lax.FftType.IFFT, (5,)), x, atol=1e-5)
    with pytest.raises(lisse.errors.ShapeError, match=r"\[4\].*\[2,3,5\]"):
        lax.fft(x, "fft", (4,))


def test_empty_signals_and_nans():
    assert lnp.fft.fft(lnp.zeros((2, 0))).shape == (2, 0)
    np.testing.assert_array_equal(lnp.fft.rfft(lnp.zeros(0), 4), np.zeros(3))
    spectra = np.asarray(lnp.fft.fft(lnp.array([[1, np.nan, 3], [1, 2, 3]])))
    assert np.isnan(spectra[0]).all() and np.isfinite(spectra[1]).all()
