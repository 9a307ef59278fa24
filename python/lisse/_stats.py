"""Counts of the work that Lisse has done."""

from dataclasses import astuple, dataclass
from operator import sub

from lisse import _core


@dataclass(frozen=True)
class Stats:
    """Totals for this process. Subtract two readings to measure a piece of code."""

    traces: int  # functions traced by jit
    jit_cache_hits: int  # calls of a jitted function that needed no trace
    kernels_compiled: int  # pieces of machine code that LLVM generated
    kernel_cache_hits: int  # pieces found in memory instead
    disk_cache_hits: int  # pieces found on disk instead
    kernels_launched: int  # kernels run; a matmul with its epilogue is one
    kernels_tuned: int  # kernels timed under several schedules

    def __sub__(self, earlier: "Stats") -> "Stats":
        return Stats(*map(sub, astuple(self), astuple(earlier)))


@dataclass(frozen=True)
class DeviceStats:
    """Totals for one device of CUDA or OpenCL, from `device.stats()`. They subtract as `Stats` do."""

    kernels_launched: int  # generated ones
    library_calls: int  # of cuBLASLt, CLBlast and the like
    graphs_launched: int  # recorded runs of a whole program; their kernels count above too
    host_steps: int  # operations whose arrays went to the host and back
    bytes_uploaded: int
    bytes_downloaded: int
    bytes_in_use: int
    peak_bytes_in_use: int

    def __sub__(self, earlier: "DeviceStats") -> "DeviceStats":
        return DeviceStats(*map(sub, astuple(self), astuple(earlier)))


def stats() -> Stats:
    """The counts so far."""
    return Stats(**_core.stats())
