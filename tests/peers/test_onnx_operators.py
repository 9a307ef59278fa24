"""ONNX's own tests of its operators, from the onnx package: those whose inputs and outputs are plain numeric tensors.

One in twelve runs by default, and all of them with LISSE_TEST_ALL_ONNX=1.
"""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from lisse.onnx import backend

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
EVERY = 1 if os.environ.get("LISSE_TEST_ALL_ONNX") else 12
PLAIN_TYPES = set(range(onnx.TensorProto.FLOAT, onnx.TensorProto.BFLOAT16 + 1)) - {onnx.TensorProto.STRING}

KNOWN_FAILURES = {
    r"ai_onnx_ml_.*|adagrad.*|adam.*|(nesterov_)?momentum.*": "of another domain",
    r"image_decoder_.*|tfidfvectorizer_.*": "not supported",
    r"bernoulli.*|training_dropout(_default)?(_mask)?": "expects the random bits of NumPy",
    # ONNX Runtime 1.26 disagrees with these too.
    r"resize_downsample_scales_(linear|cubic)_align_corners": "takes the resized length to be fractional",
    r"qlinearmatmul_.D_int8_.*": "wraps round where quantisation saturates",
    r"maxunpool_export_with_output_shape": "counts its indices in a shape other than the output's",
    r"dft_inverse.*": "expects a rounding error where the result is 0",
    # ONNX has since corrected Attention, and ONNX Runtime 1.32 follows it.
    r"attention_.*_qk_matmul_softcap": "caps the scores after their mask",
    r"attention_.*_qk_matmul_bias(_.d_mask)?(_causal)?": "numbers the stages of the scores in their old order",
}


def read_tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def plain_cases():
    for folder in sorted(CASES.iterdir())[::EVERY]:
        graph = onnx.load(folder / "model.onnx").graph
        if all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in [*graph.input, *graph.output]):
            name = folder.name.removeprefix("test_")
            marks = [
                pytest.mark.xfail(reason=reason, strict=True)
                for pattern, reason in KNOWN_FAILURES.items()
                if re.fullmatch(pattern, name)
            ]
            yield pytest.param(folder, id=name, marks=marks)


@pytest.mark.parametrize("folder", list(plain_cases()))
def test_operator(folder):
    model = backend.prepare(folder / "model.onnx")
    for data in folder.glob("test_data_set_*"):
        for found, expected in zip(model.run(read_tensors(data, "input")), read_tensors(data, "output"), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)  # as in ONNX's own runner
