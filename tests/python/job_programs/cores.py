"""Prints the CPUs that this process may use, and how many threads it computes on."""

import json
import os
from pathlib import Path

import lisse.numpy as jnp

jnp.sin(jnp.arange(1 << 22, dtype="float32"))
names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
report = {"cpus": sorted(os.sched_getaffinity(0)), "threads": 1 + names.count("lisse-worker")}
os.write(1, f"{json.dumps(report)}\n".encode())
