"""Goes wrong in the way that its argument names, mostly in process 1."""

import os
import signal
import sys
import threading

import numpy as np

import lisse
from lisse import NamedSharding, P, lax
from lisse.experimental import multihost_utils

INDEX, COUNT = lisse.process_index(), lisse.process_count()
ROWS = NamedSharding(lisse.make_mesh((COUNT,), ("i",)), P("i"))
X = lisse.device_put(np.ones((COUNT, 100_000), np.float32), ROWS)


def in_process_1(action):
    float(X.sum())
    if INDEX == 1:
        action()
    float(X.sum())


def raises():
    def action():
        threading.Thread(target=threading.Event().wait).start()  # which keeps Python from exiting
        raise KeyError("no such shard")

    in_process_1(action)


def exits():
    in_process_1(lambda: sys.exit(3))


def leaves():
    in_process_1(sys.exit)


def dies():
    in_process_1(lambda: os.kill(os.getpid(), signal.SIGKILL))


def interrupted():
    float(X.sum())
    if INDEX == 0:
        threading.Event().wait()
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    X.sum()


def index_on_one_device():
    def total(x, at):
        return lax.psum(x + x[0, at[0]], "i")

    at = lisse.make_array_from_process_local_data(ROWS, np.array([INDEX * 200_000]))
    lisse.jit(lisse.shard_map(total, mesh=ROWS.mesh, in_specs=P("i"), out_specs=P()))(X, at)


def graph():
    lisse.jit(lambda x: (x + x if INDEX == 1 else x * x).sum(0))(X)


def shapes():
    lisse.make_array_from_process_local_data(ROWS, np.ones((2, 3 + INDEX))).sum(0)


def order():
    calls = [X.sum, lambda: multihost_utils.sync_global_devices("epoch")]
    for call in calls[::-1] if INDEX == 1 else calls:
        call()


def trips():
    count = lisse.make_array_from_process_local_data(NamedSharding(ROWS.mesh, P()), np.int32(2 + INDEX))
    repeat = lisse.jit(lambda x, count: lax.fori_loop(0, count, lambda _, x: x / x.sum(), x))
    repeat(repeat(X, count), count)


def data():
    lisse.device_put(np.full(COUNT, INDEX), ROWS).sum()


def circle():
    pair = sorted([INDEX, (INDEX + 1) % COUNT])
    mesh = lisse.sharding.Mesh([lisse.devices()[i] for i in pair], "i")
    lisse.device_put(np.ones(2), NamedSharding(mesh, P("i"))).sum()


globals()[sys.argv[1]]()
print("finished")
