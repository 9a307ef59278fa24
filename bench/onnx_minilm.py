"""The ONNX file of Xenova/all-MiniLM-L6-v2 in Lisse and in ONNX Runtime: `onnx_minilm.py [FILE]`.

It needs onnxruntime, and huggingface_hub to fetch the file. It fails if the outputs differ.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import lisse

SHAPES = [(1, 16), (1, 128), (8, 128), (32, 32), (1, 512)]
ROUNDS = 5
ROUND_SECONDS = 0.2
# Each system's threads spin for a while after a call, which would slow the other's.
REST_SECONDS = 0.15


def sentences(batch: int, length: int) -> dict[str, np.ndarray]:
    """Random tokens. Every sentence but the first ends in some padding."""
    rng = np.random.default_rng(0)
    lengths = np.append(length, rng.integers(length // 2, length, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": 0 * mask,
    }


def median_time(call: Callable[[], object]) -> float:
    time.sleep(REST_SECONDS)
    call()
    times: list[float] = []
    while sum(times) < ROUND_SECONDS or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(path: str) -> None:
    model, params = lisse.onnx.load(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    print("batch x length   largest difference   Lisse, ms   ONNX Runtime, ms   ratio")
    for batch, length in SHAPES:
        feed = sentences(batch, length)
        calls = [lambda feed=feed: np.asarray(model(params, **feed)), lambda feed=feed: session.run(None, feed)[0]]
        found, expected = (call() for call in calls)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        rounds = [[median_time(call) for call in calls] for _ in range(ROUNDS)]
        ours, theirs = 1e3 * np.median(rounds, axis=0)
        difference = np.abs(found - expected).max()
        print(f"{batch:5} x {length:<6} {difference:20.1e} {ours:11.2f} {theirs:18.2f} {ours / theirs:7.2f}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
