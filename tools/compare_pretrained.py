"""Compares lisse.models with transformers on real weights, in float32. It fails if they differ by more than 1e-3.

Each model gets one batch of random inputs, padded to unequal lengths if they are texts. The error is the largest
difference outside the padding, over the largest magnitude of transformers' output there.

It needs torch and transformers: `make test-peers` puts them in .venv-peers. The default models are 2 GB.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from lisse import models

TOLERANCE = 1e-3
LENGTHS = np.array([128, 13, 64, 31, 97, 20, 45, 8])
MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
]


def batch_for(config: models.Config) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    if config.vocab_size == 0:
        sides = np.broadcast_to(getattr(config, "image_size", 224), 2)
        return {"pixel_values": rng.normal(size=(2, getattr(config, "num_channels", 3), *sides)).astype(np.float32)}
    mask = np.arange(LENGTHS.max()) < LENGTHS[:, None]
    ids = np.where(mask, rng.integers(0, config.vocab_size, mask.shape), getattr(config, "pad_token_id", 0) or 0)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def compare(name: str, rounds: int) -> bool:
    model = models.from_pretrained(name)
    peer = getattr(transformers, model.config.architecture).from_pretrained(name, dtype=torch.float32)
    batch = batch_for(model.config)
    tensors = {key: torch.from_numpy(x) for key, x in batch.items()}
    ours, theirs = np.asarray(model(**batch)), peer(**tensors)[0].numpy()
    if (mask := batch.get("attention_mask")) is not None and theirs.shape[:2] == mask.shape:
        ours, theirs = ours[mask == 1], theirs[mask == 1]
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    line = f"{name} ({model.config.architecture}): error {error:.1e}"
    if rounds:
        calls = (lambda: model(**batch)), (lambda: peer(**tensors))
        best = np.min([[milliseconds(call) for call in calls] for _ in range(rounds)], axis=0)
        line += f"; {best[0]:.0f} ms, and transformers {best[1]:.0f} ms"
    print(line, flush=True)
    return bool(error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="folders, or names on the Hugging Face Hub")
    parser.add_argument("--time", metavar="ROUNDS", type=int, default=0, help="also gives the best time of so many")
    flags = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    agreements = [compare(name, flags.time) for name in flags.models]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
