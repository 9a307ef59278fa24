"""Initialises and finalises MPI itself, as mpi4py does."""

import ctypes

mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
THREAD_MULTIPLE = 3
assert mpi.MPI_Init_thread(None, None, THREAD_MULTIPLE, ctypes.byref(ctypes.c_int())) == 0

import lisse  # noqa: E402
from lisse.experimental import multihost_utils  # noqa: E402

indices = multihost_utils.process_allgather(lisse.process_index())
assert mpi.MPI_Finalize() == 0
if lisse.process_index() == 0:
    print(indices.tolist())
