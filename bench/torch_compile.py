"""Times torch.compile with Lisse beside Inductor and eager PyTorch, on pretrained models from Hugging Face.

    python bench/torch_compile.py [--models gpt2,bert,resnet50] [--systems eager,inductor,lisse] [--train]

Each system has a process of its own, with empty caches unless --caches keeps them. All stay alive, and take turns to be
timed.
"""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import systems

MODELS = {
    "gpt2": ("AutoModelForCausalLM", "openai-community/gpt2"),
    "bert": ("AutoModel", "google-bert/bert-base-uncased"),
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50"),
}
SYSTEMS = ("eager", "inductor", "lisse")
TOKENS, PIXELS = 128, 224
CALLS_IN_A_ROUND = 3
# OpenMP's threads spin for 0.2 s after their last work, which would slow the next system.
PAUSE = 0.25


def make_step(name: str, system: str, batch: int, train: bool) -> Callable[[], Any]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind, repository = MODELS[name]
    model = getattr(transformers, kind).from_pretrained(repository).eval()
    model.config.use_cache = False
    # The weights come mapped from their file, in small pages, and may not have been read yet.
    model.load_state_dict({name: x.clone() for name, x in model.state_dict().items()}, assign=True)
    model.tie_weights()
    torch.manual_seed(0)
    x = torch.randn(batch, 3, PIXELS, PIXELS) if name == "resnet50" else torch.randint(1000, 20000, (batch, TOKENS))
    options = {"fallback": False} if system == "lisse" else None
    forward = model if system == "eager" else torch.compile(model, backend=system, options=options)

    def step() -> Any:
        with torch.set_grad_enabled(train):
            output = forward(x)[0]
        if train:
            model.zero_grad()
            output.square().mean().backward()
        return output.detach()

    return step


def serve(parent: Connection, *settings: Any) -> None:
    """Sends the first call's time and result, and then the times of a round whenever it is asked."""
    step = make_step(*settings)

    def timed() -> tuple[float, Any]:
        start = time.perf_counter()
        result = step()
        return time.perf_counter() - start, result

    seconds, result = timed()
    step()
    if settings[1] == "inductor":
        from torch._inductor import cpu_vec_isa

        if not cpu_vec_isa.pick_vec_isa():
            raise RuntimeError("Inductor can't build vector code here, so its times would be unfair")
    parent.send((seconds, result.numpy()))
    with contextlib.suppress(EOFError):
        while parent.recv():
            parent.send([timed()[0] for _ in range(CALLS_IN_A_ROUND)])


def start(name: str, system: str, caches: Path, options: argparse.Namespace) -> Connection:
    # The models stay in the user's own cache.
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    os.environ.update(systems.environment("torch.compile", caches))
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(
        target=serve, args=(theirs, name, system, options.batch, options.train)
    ).start()
    theirs.close()
    return ours


def measure(name: str, options: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """For each system, the seconds of its first call and the median of the later ones."""
    workers, first, answers = {}, {}, {}
    times: dict[str, list[float]] = {system: [] for system in options.systems}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for system in options.systems:
                caches = Path(options.caches or folder, name, system).resolve()
                caches.mkdir(parents=True, exist_ok=True)
                workers[system] = start(name, system, caches, options)
                first[system], answers[system] = workers[system].recv()
                expected = answers[options.systems[0]]
                if np.abs(answers[system] - expected).max() > 1e-4 * np.abs(expected).max():
                    raise RuntimeError(f"{system} and {options.systems[0]} give different results for {name}")
            for _ in range(options.rounds):
                for system, worker in workers.items():
                    time.sleep(PAUSE)
                    worker.send(True)
                    times[system] += worker.recv()
        finally:
            for worker in workers.values():
                worker.close()
    return {system: (first[system], statistics.median(times[system])) for system in options.systems}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=lambda text: text.split(","), default=list(MODELS))
    parser.add_argument("--systems", type=lambda text: text.split(","), default=list(SYSTEMS))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--train", action="store_true", help="time the backward pass too")
    parser.add_argument("--caches", type=Path, help="keep compiled code here: a second run's first calls aren't cold")
    options = parser.parse_args()
    speedups: dict[str, list[float]] = {system: [] for system in options.systems}
    print(f"{'model':10}{'system':10}{'first call':>12}{'later calls':>13}{'speed-up':>10}")
    for name in options.models:
        results = measure(name, options)
        for system, (first, later) in results.items():
            speedups[system].append(results[options.systems[0]][1] / later)
            print(f"{name:10}{system:10}{first:10.2f} s{1000 * later:10.1f} ms{speedups[system][-1]:10.2f}", flush=True)
    for system, each in speedups.items():
        print(f"geometric mean of {system} over {options.systems[0]}: {statistics.geometric_mean(each):.2f}")


if __name__ == "__main__":
    main()
