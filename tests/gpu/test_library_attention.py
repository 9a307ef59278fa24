"""Attention in 16 bits, which goes to cuDNN at these small sizes on CUDA with LISSE_GPU_LIBRARIES=1."""

import os
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from attention_samples import assert_all_close, both_passes, holes, normal, operands, reference

import lisse
from lisse import nn

BFLOAT16 = ml_dtypes.bfloat16
# The library rounds the weights to 16 bits too.
TOLERANCES = {BFLOAT16: 2**-6, np.float16: 2**-9}


@pytest.fixture
def library_calls(gpu):
    """Checks that the test has made this many calls of cuDNN, or none where it isn't in use."""
    before, is_used = gpu.stats(), gpu.backend == "cuda" and os.environ.get("LISSE_GPU_LIBRARIES") == "1"

    def check(count):
        assert (gpu.stats() - before).library_calls == count * is_used

    return check


@pytest.mark.parametrize(
    ("dtype", "sizes", "options", "calls"),
    [
        pytest.param(BFLOAT16, (128, 128, 2, 2), {"is_causal": True}, 2, id="causal"),
        pytest.param(np.float16, (40, 72, 4, 2), {"scale": 0.3}, 2, id="shared keys"),
        pytest.param(BFLOAT16, (72, 72, 2, 2), {"local_window_size": (20, 3)}, 2, id="window"),
        pytest.param(BFLOAT16, (40, 72, 2, 2), {"mask": holes(40, 72)}, 0, id="mask"),
    ],
)
def test_both_passes(dtype, sizes, options, calls, library_calls):
    q, k, v, dy = operands(*sizes, dtype=dtype)
    results = both_passes(partial(nn.dot_product_attention, **options), dy, q, k, v)
    assert_all_close(results, reference(q, k, v, dy, **options), TOLERANCES[dtype])
    library_calls(calls)


def test_operands_are_read_where_they_lie(library_calls):
    def parts(x):
        return [x[..., start : start + 32].reshape(2, 24, 2, 16) for start in (0, 32, 64)]

    x = normal(2, 24, 96, dtype=BFLOAT16)
    attend = lisse.jit(lambda x: nn.dot_product_attention(*parts(x), is_causal=True))
    assert_all_close([attend(x)], reference(*parts(x), parts(x)[0], is_causal=True)[:1], TOLERANCES[BFLOAT16])
    library_calls(1)
    assert lisse.explain(attend)(x).kernels[0].kind.endswith("attention")


def test_memory_is_linear_in_the_length():
    def peak_bytes(length):
        x = lisse.ShapeDtypeStruct((1, length, 2, 64), np.float32)
        loss = lisse.grad(lambda *qkv: nn.dot_product_attention(*qkv, is_causal=True).sum(), (0, 1, 2))
        return lisse.explain(loss)(x, x, x).peak_bytes

    assert peak_bytes(32768) <= 2 * peak_bytes(16384) < 16384**2
