"""Trains a small GPT on all the devices of the job. The first process prints each strategy's losses and weights."""

import hashlib
import json

from small_gpt import MEGATRON, laid_out, train

import lisse
from lisse import P, tree
from lisse.experimental import multihost_utils

count = lisse.device_count()
line = lisse.make_mesh((count,), ("data",))
grid = lisse.make_mesh((max(count // 2, 1), min(count, 2)), ("data", "model"))
layouts = {
    "data": (line, lambda name, x: P()),
    "fsdp": (line, lambda name, x: P("data")),
    "tensor": (grid, lambda name, x: MEGATRON.get(name, P())),
}
report = {}
for strategy, layout in layouts.items():
    (model, _), losses = train(*laid_out(*layout))
    whole = [x if x.is_fully_addressable else multihost_utils.process_allgather(x) for x in tree.leaves(model)]
    report[strategy] = {"losses": losses, "weights": hashlib.sha1(b"".join(x.tobytes() for x in whole)).hexdigest()}
if lisse.process_index() == 0:
    print(json.dumps(report))
