"""Times data-parallel training of the small GPT on one and on two one-thread processes, beside PyTorch's DDP over Gloo.

Each process has the same number of sequences a step, so the figure is tokens a second. Everything stays on loopback.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import port
from workloads import SMALL_GPT

LENGTH = 256
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]
ONE_THREAD = {"LISSE_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
RANK, SIZE = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0")), int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))


def lisse_step(params: Any, tokens: np.ndarray, folder: Path) -> Callable[[], Any]:
    import lisse

    mesh = lisse.make_mesh((SIZE,), ("data",))
    batch = lisse.make_array_from_process_local_data(lisse.NamedSharding(mesh, lisse.P("data")), tokens)
    program = port.load(Path(__file__).parent / "programs" / "transformers_jax.py", "lisse")
    step: Callable[[], Any] = program.gpt_train(lisse.device_put(params, lisse.NamedSharding(mesh, lisse.P())), batch)
    return step


def torch_step(params: Any, tokens: np.ndarray, folder: Path) -> Callable[[], Any]:
    import torch
    from programs import transformers_torch
    from torch.utils._pytree import tree_map

    def replicated(model: Any) -> Any:
        torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=RANK, world_size=SIZE)
        return torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    model = transformers_torch.GPT(tree_map(torch.from_numpy, params))
    model = replicated(model) if SIZE > 1 else model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.1, fused=True)
    batch = torch.from_numpy(tokens).long()

    def step() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def work(system: str, folder: Path, options: argparse.Namespace) -> None:
    inputs = SMALL_GPT.inputs(np.random.default_rng(0), options.batch, LENGTH + 1)
    # Every process has the same sequences, so that all four runs must reach the same loss.
    step = {"lisse": lisse_step, "torch": torch_step}[system](inputs["params"], inputs["tokens"], folder)
    times = []
    for _ in range(2 + options.steps):
        start = time.perf_counter()
        loss = float(step())
        times.append(time.perf_counter() - start)
    if RANK == 0:
        (folder / "result.json").write_text(json.dumps({"times": times[2:], "loss": loss}))
    if options.trace and system == "lisse" and SIZE > 1:
        import lisse

        with lisse.profile() as profile:
            step()
        if RANK == 0:
            profile.trace(options.trace)


def measure(system: str, count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*MPIRUN, "-n", str(count), sys.executable, __file__, *sys.argv[1:], "--work", system, folder]
        subprocess.run(command, env=os.environ | ONE_THREAD, check=True)
        result: dict[str, Any] = json.loads(Path(folder, "result.json").read_text())
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8, help="sequences for each process (default: 8)")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in each run (default: 5)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each kind, in turn (default: 3)")
    parser.add_argument("--systems", nargs="+", choices=["lisse", "torch"], default=["lisse", "torch"])
    parser.add_argument("--trace", type=Path, help="where to write a trace of one step on two processes")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(options.work[0], Path(options.work[1]), options)

    runs: dict[tuple[str, int], list[dict[str, Any]]] = {(name, n): [] for name in options.systems for n in (1, 2)}
    for _ in range(options.rounds):
        for (system, count), results in runs.items():
            results.append(measure(system, count))
    seconds = {
        run: statistics.median(t for result in results for t in result["times"]) for run, results in runs.items()
    }
    print("system  processes  ms a step  tokens/s  against one    loss")
    for (system, count), step in seconds.items():
        rate, gain = count * options.batch * LENGTH / step, count * seconds[system, 1] / step
        loss = runs[system, count][0]["loss"]
        print(f"{system:6} {count:10} {step * 1000:10.0f} {rate:9.0f} {gain:12.2f} {loss:7.4f}")


if __name__ == "__main__":
    main()
