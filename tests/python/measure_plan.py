"""Runs a GPT's training step on 4 devices under each strategy, and prints `plan`'s figures beside measured ones.

Memory is the growth of the process's peak resident size, over 4. Bytes are those of the exchanges that a profile saw.
"""

import json
import os
import re
from collections import Counter
from math import prod
from pathlib import Path

from small_gpt import OPTIMIZER, step
from test_sharded_training import GRID, LINE, sent

import lisse
import lisse.numpy as jnp
from lisse import tree

EXCHANGES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute")


def arguments(width):
    block = {name: jnp.full((width, width), 1e-3) for name in ("q", "k", "v", "out")}
    block |= {"up": jnp.zeros((width, 4 * width)), "down": jnp.zeros((4 * width, width))}
    block |= {"bias": jnp.zeros(4 * width), "gain": jnp.zeros(width)}
    model = {"tokens": jnp.ones((256, width)), "positions": jnp.zeros((32, width)), "blocks": [block] * 3}
    return (model, OPTIMIZER.init(model)), jnp.zeros((8, 33), int)


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def planned(width, mesh, strategy):
    """The plan, and its arguments, which are made in parts."""
    shapes = lisse.eval_shape(lambda: arguments(width))
    chosen = lisse.sharding.plan(step, mesh, *shapes, strategy=strategy)

    def make(like, sharding):
        whole = like.shape
        return lisse.make_array_from_callback(
            whole, sharding, lambda _: jnp.zeros(sharding.shard_shape(whole), like.dtype)
        )

    return chosen, lambda: tree.map(make, shapes, chosen.in_shardings)


def measure(mesh, strategy):
    small, make_small = planned(32, mesh, strategy)
    small.step(*make_small())  # loads the compiler, and starts the threads
    chosen, make = planned(512, mesh, strategy)
    before = status("VmRSS")
    state, tokens = make()
    state = chosen.step(state, tokens)[0]
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    with lisse.profile() as profile:
        chosen.step(state, tokens)
    peak, seen = status("VmHWM"), Counter()
    for kernel in profile.kernels:
        if kernel.kind in EXCHANGES:
            sizes = [prod(map(int, re.findall(r"\d+", shape))) for shape in re.findall(r"f32\[(.*?)\]", kernel.shapes)]
            seen[kernel.kind] += 4 * max(sizes) * kernel.calls // mesh.size
    memory = {"predicted memory": chosen.memory_bytes, "measured memory": (peak - before) // mesh.size}
    return {"strategy": strategy, **memory, "predicted bytes": sent(chosen), "measured bytes": seen}


if __name__ == "__main__":
    for case in [(LINE, "data"), (LINE, "fsdp"), (LINE, "tensor"), (GRID, "fsdp,tensor")]:
        if os.fork() == 0:  # so that no case reuses memory that another has freed
            print(json.dumps(measure(*case)), flush=True)
            os._exit(0)
        os.wait()
