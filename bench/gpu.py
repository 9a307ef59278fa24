"""Times Lisse beside JAX and PyTorch on one GPU, in float32 and bfloat16. Exits with 1 if a system fails or is wrong.

The programs are those of run.py, on larger inputs. Float32 products use no TF32 in any system.
"""

import argparse
import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import fingerprint
import numpy as np
import port
from measure import CHECKED_CALLS, LEAST_CALLS, TIMED_SECONDS, WARM_SECONDS, time_calls
from run import names_from
from systems import HERE, PACKAGE, Step, converted
from workloads import Transformer, Workload, noise, norm

SYSTEMS = ["lisse", "jax", "torch", "torch.compile"]
TOLERANCES = {"float32": 2e-3, "bfloat16": 5e-2}
# Calls between two waits for the device, so that the wait isn't what is timed.
CALLS = 20


def catalogue(shrink: int) -> dict[str, Workload]:
    """Traffic counts elements here, since their size varies."""
    rows, columns, side, length = 32768 // shrink, 4096 // shrink, 8192 // shrink, 1024 // shrink
    gpt = Transformer(
        depth=max(12 // shrink, 1), width=768 if shrink == 1 else 64, vocabulary=50304 // shrink, positions=length
    )

    def grids(rng: np.random.Generator, *names: str) -> dict[str, Any]:
        return {name: noise(rng, rows, columns) for name in names}

    size = rows * columns
    workloads = [
        Workload("copy", "kernels", lambda r: grids(r, "x"), traffic=2 * size),
        Workload(
            "elementwise",
            "kernels",
            lambda r: grids(r, "x", "residual") | {"bias": noise(r, columns)},
            traffic=3 * size,
        ),
        Workload("softmax", "kernels", lambda r: grids(r, "x", "dy"), traffic=4 * size),
        Workload("layer_norm", "kernels", lambda r: grids(r, "x", "dy") | norm(r, columns), traffic=4 * size),
        Workload("matmul", "kernels", lambda r: {x: noise(r, side, side) for x in "ab"}),
        Workload("attention", "kernels", lambda r: {x: noise(r, 8, length, 12, 64) for x in ("q", "k", "v", "dy")}),
        Workload("gpt_train", "transformers", lambda r: gpt.inputs(r, 8, length + 1)),
    ]
    return {workload.name: workload for workload in workloads}


def on_jax(framework: str, workload: Workload, dtype: str) -> tuple[Step, Callable[[Any], Any], Callable[[Any], Any]]:
    """The step, how to wait for its outputs, and how to bring one to NumPy."""
    program = port.load(HERE / "programs" / f"{workload.family}_jax.py", framework)
    if program.jax.default_backend() != "gpu":
        raise RuntimeError("it found no GPU")
    data = converted(workload.data(), lambda x: program.jnp.array(x, dtype if x.dtype.kind == "f" else None))
    make = getattr(program, workload.name, lambda x: partial(program.jax.jit(program.jnp.negative), x))
    return make(**data), program.jax.block_until_ready, lambda x: np.asarray(x).astype(np.float32)


def on_torch(system: str, workload: Workload, dtype: str) -> tuple[Step, Callable[[Any], Any], Callable[[Any], Any]]:
    import torch
    from programs.common_torch import eager

    torch.set_default_device("cuda")
    floats = getattr(torch, dtype)
    data = converted(workload.data(), lambda x: torch.tensor(x, dtype=floats if x.dtype.kind == "f" else torch.int64))
    program = importlib.import_module(f"programs.{workload.family}_torch")
    make = getattr(program, workload.name, lambda _, x: x.clone)
    step = make(torch.compile if system == "torch.compile" else eager, **data)
    return step, lambda _: torch.cuda.synchronize(), lambda x: x.float().cpu().numpy()


def measure(system: str, workload: Workload, dtype: str) -> dict[str, Any]:
    step, wait, to_numpy = (on_torch if PACKAGE[system] == "torch" else on_jax)(system, workload, dtype)
    marks: fingerprint.Fingerprint = []
    for _ in range(CHECKED_CALLS if workload.name == "gpt_train" else 1):
        outputs = step()
        marks += fingerprint.take(list(map(to_numpy, outputs if isinstance(outputs, tuple) else [outputs])), False)

    def several() -> None:
        for _ in range(CALLS - 1):
            step()
        wait(step())

    time_calls(several, WARM_SECONDS, least=1)
    return {"time": statistics.median(time_calls(several, TIMED_SECONDS, LEAST_CALLS)) / CALLS, "fingerprint": marks}


def measure_apart(system: str, name: str, dtype: str, shrink: int) -> dict[str, Any]:
    if importlib.util.find_spec(PACKAGE[system]) is None:
        return {"problem": "missing"}
    command = [
        sys.executable,
        __file__,
        "--here",
        "--systems",
        system,
        "--only",
        name,
        "--dtypes",
        dtype,
        f"--shrink={shrink}",
    ]
    variables = os.environ | {"JAX_DEFAULT_MATMUL_PRECISION": "highest" if dtype == "float32" else "default"}
    child = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=False)
    return json.loads(child.stdout.splitlines()[-1]) if child.returncode == 0 else {"problem": "failed"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, known in [("--only", catalogue(1)), ("--systems", SYSTEMS), ("--dtypes", TOLERANCES)]:
        parser.add_argument(
            flag, type=names_from(known), default=list(known), metavar="NAME,...", help=", ".join(known)
        )
    parser.add_argument("--shrink", type=int, default=1, choices=[1, 2, 4, 8, 64], help="divides the sizes")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    workloads = catalogue(flags.shrink)
    if flags.here:
        print(json.dumps(measure(flags.systems[0], workloads[flags.only[0]], flags.dtypes[0])))
        return 0

    print("Milliseconds for a call, and a memory-bound kernel's share of the bandwidth of the fastest copy.\n")
    print("| " + " | ".join(["workload", "dtype", *flags.systems]) + " |\n" + "|---" * (2 + len(flags.systems)) + "|")
    has_failed = False
    for dtype in flags.dtypes:
        copy_rate = 0.0
        for workload in map(workloads.__getitem__, flags.only):
            results = [measure_apart(system, workload.name, dtype, flags.shrink) for system in flags.systems]
            measured = [result for result in results if "problem" not in result]
            if workload.name == "copy":
                copy_rate = max((workload.traffic / result["time"] for result in measured), default=0.0)
            for result in measured if workload.name != "copy" else []:
                if fingerprint.distance(result["fingerprint"], measured[-1]["fingerprint"]) > TOLERANCES[dtype]:
                    result["problem"] = "wrong"

            cells = [
                result.get("problem") or cell_text(result["time"], workload.traffic, copy_rate) for result in results
            ]
            print("| " + " | ".join([workload.name, dtype, *cells]) + " |", flush=True)
            has_failed = has_failed or "failed" in cells or "wrong" in cells
    return int(has_failed)


def cell_text(seconds: float, traffic: float, copy_rate: float) -> str:
    return f"{1e3 * seconds:.3g}" + (f" ({traffic / seconds / copy_rate:.0%})" if traffic and copy_rate else "")


if __name__ == "__main__":
    sys.exit(main())
