"""What the tests of edge cases share."""

import numpy as np
import pytest

import lisse

# Runs a test twice: `stage(f)` is f itself, and then jit(f).
staged = pytest.mark.parametrize("stage", [lambda f: f, lisse.jit], ids=["eager", "jit"])


def close(got, want, rtol=1e-5, atol=0.0, note=""):
    """`got` has the shape of `want` and is near it. NaNs and infinities must sit in the same places."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape}, expected {want.shape} {note}"
    np.testing.assert_allclose(got.astype(np.float64), want, rtol=rtol, atol=atol, err_msg=note)


def same(got, want, dtype=None, note=""):
    """`got` has the shape and exactly the values of `want`, and has `dtype` if one is given."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape}, expected {want.shape} {note}"
    assert dtype is None or got.dtype == dtype, f"dtype {got.dtype}, expected {np.dtype(dtype)} {note}"
    np.testing.assert_array_equal(got, want, err_msg=note)


def normal(*shape, seed=0):
    """Repeatable float32 noise from NumPy."""
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
