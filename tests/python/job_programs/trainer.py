"""The Trainer in a job: trainer.py FOLDER. Each process prints what it saw in each of several runs."""

import json
import os
import signal
import sys

from two_layers import X, Y, batches, make_trainer

import lisse
from lisse import errors, train
from lisse.experimental import multihost_utils

folder, me = sys.argv[1], lisse.process_index()
seen = {"process": me}


def fit(trainer, name, data=None, **options):
    directory = os.path.join(folder, name)
    return trainer.fit(data or batches(), directory=directory, progress=False, **{"steps": 6, **options})


def complaint(action):
    try:
        action()
    except errors.Error as error:
        return str(error)


def in_last_process(step, action):
    return [lambda progress: action() if progress.step == step and me == lisse.process_count() - 1 else None]


def fetch(rows):
    sizes.append(len(rows))
    return X[list(rows)], Y[list(rows)]


for strategy in (None, "data", "fsdp", "tensor"):
    sizes, trainer = [], make_trainer(strategy=strategy)
    fit(trainer, str(strategy), train.Loader(fetch, 8, count=24))
    seen[str(strategy)] = {"read": sizes[-1], "loss": trainer.evaluate(batches(shuffle=False, size=7))["loss"]}
    whole = multihost_utils.process_allgather(trainer.model, tiled=True)
    lisse.save(os.path.join(folder, f"gathered.{strategy}.{me}"), whole)

signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append("term"))
result = fit(make_trainer(strategy="fsdp"), "signal", callbacks=in_last_process(3, lambda: signal.raise_signal(15)))
seen["signal"] = [result.outcome, result.step, signals]
trainer = make_trainer(strategy="data")
result = fit(trainer, "stop", callbacks=in_last_process(2, trainer.stop))
seen["stop"] = [result.outcome, result.step]

seen["seeds"] = complaint(lambda: fit(make_trainer(seed=me), "seeds"))
seen["steps"] = complaint(lambda: fit(make_trainer(), "steps", steps=6 + me))
seen["settings"] = complaint(lambda: fit(make_trainer(), "fsdp", settings={"rate": 1}))
blocked = os.path.join(folder, "blocked", "checkpoint.step4.process1.safetensors")
block = in_last_process(3, lambda: os.mkdir(blocked))
seen["blocked"] = complaint(lambda: fit(make_trainer(strategy="fsdp"), "blocked", checkpoint_every=2, callbacks=block))
sys.stdout.write(json.dumps(seen) + "\n")
