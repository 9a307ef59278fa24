"""Times Lisse beside JAX and PyTorch on one GPU, in float32 and bfloat16. Exits with 1 if a system fails or is wrong.

The programs are those of run.py, on larger inputs. Float32 products use no TF32 in any system.
"""

import argparse
import importlib
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import fingerprint
import numpy as np
import port
from gpu_workloads import FLOAT32_ONLY, catalogue
from measure import CHECKED_CALLS, LEAST_CALLS, TIMED_SECONDS, WARM_SECONDS, time_calls
from run import names_from
from systems import HERE, PACKAGE, Step, applies, converted
from workloads import Workload

SYSTEMS = ["lisse", "jax", "torch", "torch.compile"]
TOLERANCES = {"float32": 2e-3, "bfloat16": 5e-2}
CACHES = ["LISSE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"]
# Calls between two waits for the device, so that the wait isn't what is timed.
CALLS = 20
REHEARSED_CALLS = 2

Result = dict[str, Any]


class Runner(NamedTuple):
    step: Step
    wait: Callable[[Any], Any]  # for a step's outputs
    to_numpy: Callable[[Any], np.ndarray]


def on_jax(framework: str, workload: Workload, dtype: str, is_rehearsal: bool) -> Runner:
    program = port.load(HERE / "programs" / f"{workload.family}_jax.py", framework)
    jax, jnp = program.jax, program.jnp
    if jax.default_backend() != "gpu" and (framework == "lisse" or not is_rehearsal):
        raise RuntimeError(f"{framework} found no GPU")
    data = converted(workload.data(), lambda x: jnp.array(x, dtype if x.dtype.kind == "f" else None))
    make = (lambda x: partial(jax.jit(jnp.negative), x)) if workload.name == "copy" else getattr(program, workload.name)
    return Runner(make(**data), jax.block_until_ready, lambda x: np.asarray(x).astype(np.float32))


def on_torch(system: str, workload: Workload, dtype: str, is_rehearsal: bool) -> Runner:
    import torch
    from programs.common_torch import eager

    torch.set_default_device("cpu" if is_rehearsal else "cuda")
    torch.set_default_dtype(floats := getattr(torch, dtype))
    torch.backends.cudnn.allow_tf32 = False
    data = converted(workload.data(), lambda x: torch.tensor(x, dtype=floats if x.dtype.kind == "f" else torch.int64))
    program = importlib.import_module(f"programs.{workload.family}_torch")
    make = (lambda _, x: x.neg) if workload.name == "copy" else getattr(program, workload.name)
    step = make(torch.compile if system == "torch.compile" else eager, **data)
    return Runner(step, lambda _: is_rehearsal or torch.cuda.synchronize(), lambda x: x.float().cpu().numpy())


def measure(system: str, workload: Workload, dtype: str, is_rehearsal: bool) -> Result:
    prepare = on_torch if PACKAGE[system] == "torch" else on_jax
    step, wait, to_numpy = prepare(system, workload, dtype, is_rehearsal)

    def marks_of(outputs: Any) -> fingerprint.Fingerprint:
        arrays = outputs if isinstance(outputs, list | tuple) else [outputs]
        return fingerprint.take([to_numpy(x) for x in arrays], workload.random)

    calls = REHEARSED_CALLS if is_rehearsal else CALLS
    warm, timed, least = (0.0, 0.0, 1) if is_rehearsal else (WARM_SECONDS, TIMED_SECONDS, LEAST_CALLS)

    def several() -> None:
        for _ in range(calls - 1):
            step()
        wait(step())

    start = time.perf_counter()
    wait(outputs := step())
    seconds = time.perf_counter() - start
    marks = marks_of(outputs)
    del outputs
    for _ in range(CHECKED_CALLS - 1 if workload.name.endswith("_train") else 0):
        marks += marks_of(step())
    if not workload.cold:
        time_calls(several, warm, least=1)
        seconds = statistics.median(time_calls(several, timed, least)) / calls
    return {"time": seconds / workload.repeats, "fingerprint": marks}


def measure_apart(system: str, workload: Workload, dtype: str, is_rehearsal: bool) -> Result:
    if not applies(system, workload) or importlib.util.find_spec(PACKAGE[system]) is None:
        return {"problem": "missing" if applies(system, workload) else "-"}
    command = [
        sys.executable,
        __file__,
        "--here",
        f"--systems={system}",
        f"--only={workload.name}",
        f"--dtypes={dtype}",
    ]
    with tempfile.TemporaryDirectory(prefix="lisse-bench-") as caches:
        variables = os.environ | dict.fromkeys(CACHES if workload.cold else [], caches)
        if dtype == "float32":
            variables["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
        child = subprocess.run(
            command + ["--rehearse"] * is_rehearsal, env=variables, stdout=subprocess.PIPE, text=True, check=False
        )
    return json.loads(child.stdout.splitlines()[-1]) if child.returncode == 0 else {"problem": "failed"}


def mark_wrong(results: list[Result], workload: Workload, dtype: str) -> None:
    """The last system that has a result is the reference."""
    measured = [result for result in results if "problem" not in result]
    tolerance = fingerprint.RANDOM_TOLERANCE if workload.random else TOLERANCES[dtype]
    for result in measured:
        if fingerprint.distance(result["fingerprint"], measured[-1]["fingerprint"]) > tolerance:
            result["problem"] = "wrong"


def cells_of(results: dict[str, Result], traffic: float, copy_rate: float) -> list[str]:
    """Each system's, and then Lisse's time over the fastest peer's."""
    times = {system: result["time"] for system, result in results.items() if "problem" not in result}

    def text(seconds: float) -> str:
        return f"{1e3 * seconds:.3g}" + (f" ({traffic / seconds / copy_rate:.0%})" if traffic and copy_rate else "")

    cells = [result.get("problem") or text(result["time"]) for result in results.values()]
    ours = times.pop("lisse", None)
    return [*cells, f"{ours / min(times.values()):.2f}" if ours and times else "-"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, known in [("--only", catalogue()), ("--systems", SYSTEMS), ("--dtypes", TOLERANCES)]:
        listing = ", ".join(known)
        parser.add_argument(flag, type=names_from(known), default=list(known), metavar="NAME,...", help=listing)
    parser.add_argument("--rehearse", action="store_true", help="a few calls on tiny inputs, with the peers on the CPU")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    workloads = catalogue(flags.rehearse)
    if flags.here:
        print(json.dumps(measure(flags.systems[0], workloads[flags.only[0]], flags.dtypes[0], flags.rehearse)))
        return 0

    print("Milliseconds for a call, and a memory-bound kernel's share of the bandwidth of the fastest copy.\n")
    heads = ["workload", "dtype", *flags.systems, "Lisse / best peer"]
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    has_failed = False
    for dtype in flags.dtypes:
        copy_rate = 0.0
        for workload in (workloads[name] for name in flags.only if dtype == "float32" or name not in FLOAT32_ONLY):
            results = {system: measure_apart(system, workload, dtype, flags.rehearse) for system in flags.systems}
            mark_wrong(list(results.values()), workload, dtype)
            if workload.name == "copy":
                copy_rate = workload.traffic / min(result.get("time", math.inf) for result in results.values())
            cells = cells_of(results, workload.traffic, copy_rate)
            print("| " + " | ".join([workload.name, dtype, *cells]) + " |", flush=True)
            has_failed = has_failed or "failed" in cells or "wrong" in cells
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
