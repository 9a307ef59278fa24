"""These tests run on the default device, which LISSE_DEVICE chooses. tests/python/test_gpu.py runs them on PoCL."""

import pytest

import lisse


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if lisse.default_backend() != "gpu":
        pytest.fail("no GPU is the default device: set LISSE_DEVICE, and see `lisse devices`")
    return lisse.devices()[0]
