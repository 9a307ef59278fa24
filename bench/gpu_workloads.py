"""The rows of workloads.py at sizes that fill a GPU, and a copy to judge the memory-bound ones by."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import workloads
from numpy.random import Generator
from workloads import BERT, GPT2, Tree, Workload, labels, noise, norm

# Its steps are below bfloat16's precision, and the samples' dtype isn't an input.
FLOAT32_ONLY = {"ode_scan", "random_normal"}


def catalogue(is_tiny: bool = False) -> dict[str, Workload]:
    """Traffic counts elements here, since their size varies. Tiny inputs are for rehearsing without a GPU."""

    def size(full: int, tiny: int) -> int:
        return tiny if is_tiny else full

    rows, columns, side, length = size(32768, 8), size(4096, 64), size(8192, 64), size(1024, 32)
    elements, image = rows * columns, size(224, 32)
    gpt, bert = (
        replace(model, depth=1, width=64, vocabulary=128, positions=256) if is_tiny else model
        for model in (replace(GPT2, vocabulary=50304), BERT)
    )

    def grids(rng: Generator, *names: str) -> Tree:
        return {name: noise(rng, rows, columns) for name in names}

    def with_batch(inputs: Callable[[Generator], Tree], batch: int, axis: int = 0) -> Callable[[Generator], Tree]:
        """The same network, on more examples."""

        def enlarged(rng: Generator) -> Tree:
            data = inputs(rng)
            shapes = {x: (*data[x].shape[:axis], batch, *data[x].shape[axis + 1 :]) for x in "xy" if x in data}
            data["x"] = noise(rng, *shapes["x"])
            return data | ({"y": labels(rng, data["y"].max() + 1, *shapes["y"])} if "y" in data else {})

        return enlarged

    changes: dict[str, dict[str, Any]] = {
        "matmul": {"inputs": lambda r: {x: noise(r, side, side) for x in "ab"}},
        "elementwise": {
            "inputs": lambda r: grids(r, "x", "residual") | {"bias": noise(r, columns)},
            "traffic": 3 * elements,
        },
        "softmax": {"inputs": lambda r: grids(r, "x", "dy"), "traffic": 4 * elements},
        "layer_norm": {"inputs": lambda r: grids(r, "x", "dy") | norm(r, columns), "traffic": 4 * elements},
        "attention": {"inputs": lambda r: {x: noise(r, 8, length, size(12, 1), 64) for x in ("q", "k", "v", "dy")}},
        "mlp_train": {"inputs": lambda r: workloads.mlp(r, size(16384, 256))},
        "cnn_train": {"inputs": with_batch(workloads.cnn, size(2048, 2))},
        "gpt_train": {"inputs": lambda r: gpt.inputs(r, size(8, 2), length + 1)},
        "bert_infer": {"inputs": lambda r: bert.inputs(r, size(32, 2), length // 2)},
        "resnet_infer": {"inputs": lambda r: workloads.resnet(r) | {"x": noise(r, size(256, 1), image, image, 3)}},
        "gpt2_decode": {"inputs": lambda r: workloads.decode(r, gpt)},
        "lstm_train": {"inputs": with_batch(workloads.lstm, size(1024, 2), axis=1)},
        "per_example_grads": {"inputs": lambda r: workloads.mlp(r, size(512, 2))},
        "ode_scan": {"inputs": lambda r: {"start": noise(r, size(1 << 20, 16)), "steps": size(200, 8), "dt": 0.002}},
        "random_normal": {"inputs": lambda r: {"count": size(1 << 27, 1_000_000)}},
    }
    # The other rows time calls and compiling, so a GPU gets them as they are.
    if is_tiny:
        changes["variable_length"] = {
            "inputs": lambda r: {"params": gpt.params(r), "batches": [labels(r, 128, 1, n) for n in (17, 24, 31)]}
        }
    resized = [replace(row, **{"flops": 0, "traffic": 0} | changes.get(row.name, {})) for row in workloads.WORKLOADS]
    copy = Workload("copy", "kernels", lambda r: grids(r, "x"), traffic=2 * elements)
    return {row.name: row for row in [copy, *resized]}
