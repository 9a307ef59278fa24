"""Plans the GPT-2 training step of `make bench-gpu` without running it, so that LISSE_DUMP gets its kernels."""

import sys
from dataclasses import replace
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH))

import numpy as np  # noqa: E402
import port  # noqa: E402
from workloads import GPT2  # noqa: E402

import lisse  # noqa: E402
from lisse import optim  # noqa: E402

gpt = port.load(BENCH / "programs" / "transformers_jax.py", "lisse").gpt
optimizer = optim.adamw(1e-3, weight_decay=0.1)


def step(params, state, tokens):
    def loss_of(params):
        return optim.softmax_cross_entropy_with_integer_labels(gpt(params, tokens[:, :-1]), tokens[:, 1:]).mean()

    loss, grads = lisse.value_and_grad(loss_of)(params)
    updates, state = optimizer.update(grads, state, params)
    return optim.apply_updates(params, updates), state, loss


# Further layers repeat the kernels of these.
weights = replace(GPT2, depth=3, vocabulary=50304).params(np.random.default_rng(0))
for dtype in ("float32", "bfloat16"):
    params = lisse.tree.map(lambda x, dtype=dtype: lisse.ShapeDtypeStruct(x.shape, dtype), weights)
    arguments = params, lisse.eval_shape(optimizer.init, params), lisse.ShapeDtypeStruct((8, 1025), "int32")
    report = lisse.explain(lisse.jit(step, donate_argnums=(0, 1)))(*arguments)
    print(dtype, *sorted({kernel.kind for kernel in report.kernels}), sep=", ")
