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


def stats() -> Stats:
    """The counts so far."""
    return Stats(**_core.stats())
