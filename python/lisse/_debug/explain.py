"""What the compiler makes of a function."""

import linecache
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lisse import _core
from lisse._debug.flat_call import FlatCall
from lisse._debug.profile import Line, to_lines
from lisse._sharding.mesh import local_devices
from lisse._sharding.shardings import SingleDeviceSharding, to_handle
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse._transforms.common import named_after, require_callable


@dataclass(frozen=True)
class Kernel:
    """One step of the compiled program."""

    lines: tuple[Line, ...]
    kind: str  # "loops", "dot_general", "scan", ...
    operations: str  # what is fused into it
    shapes: str
    scope: str  # its named scope, and "backward" in the backward pass
    flops: float  # this and `bytes` are for one run; those of a loop or a branch include the kernels inside it
    bytes: float
    runs: int  # in one call; a `while` counts one trip
    parent: int  # the loop or branch that it is inside, or -1
    segment: int  # how many graph breaks have ended a segment before it
    live_bytes: int  # of the arrays that are in use while it runs


@dataclass(frozen=True)
class Unfused:
    """An array that one kernel writes and another reads back."""

    where: Line | None
    producer: int  # this and `consumer` are positions in `kernels`
    consumer: int
    array: str
    bytes: int
    reason: str


@dataclass(frozen=True)
class Break:
    """A place where the function asked for the value of a traced array."""

    where: Line | None
    cause: str


@dataclass(frozen=True)
class Collective:
    """An exchange among the devices of a sharded call."""

    where: Line | None
    kind: str  # "all_reduce", "all_gather", "reduce_scatter", "all_to_all" or "permute"
    axes: tuple[str, ...]
    bytes: int  # on one device, in one run: the larger of what goes in and what comes out
    runs: int
    is_fallback: bool  # it replicates an axis because an operation needs that whole


@dataclass(frozen=True)
class Buffer:
    """An array that is in use at the peak, or that a mesh axis doesn't divide."""

    where: Line | None  # None for an argument or a constant
    array: str
    bytes: int


def _line(pair: tuple[str, int]) -> Line | None:
    return Line(*pair) if pair[0] else None


def to_collectives(rows: list[tuple[Any, ...]]) -> list[Collective]:
    return [Collective(_line(where), kind, tuple(axes), *rest) for where, kind, axes, *rest in rows]


def _source(file: str) -> str:
    return "".join(linecache.getlines(file))  # which knows a notebook's cells too


class Report:
    """What `explain` found. Print it, read its fields, or write its page with `html`."""

    flops: float
    bytes: float  # read and written
    peak_bytes: int  # the most that is in use at once, arguments included
    allocated_bytes: int  # what the call holds, with the gaps in its memory plan
    peak_kernel: int

    def __init__(self, report: _core.debug.Report) -> None:
        self._report = report
        fields = report.fields()
        self.kernels = [Kernel(to_lines(lines), *rest) for lines, *rest in fields["kernels"]]
        self.unfused = [Unfused(_line(where), *rest) for where, *rest in fields["unfused"]]
        self.breaks = [Break(_line(where), *rest) for where, *rest in fields["breaks"]]
        self.collectives = to_collectives(fields["collectives"])
        self.buffers = [Buffer(_line(where), *rest) for where, *rest in fields["buffers"]]
        self.undivided = [Buffer(_line(where), *rest) for where, *rest in fields["undivided"]]
        self.flops, self.bytes, self.peak_bytes, self.allocated_bytes, self.peak_kernel = fields["totals"]

    def html(self, path: str | os.PathLike[str]) -> None:
        """Writes one page that needs no other file: the source beside the kernels, graph and assembly."""
        self._report.html(os.fsencode(path), _source)

    def __repr__(self) -> str:
        return self._report.text()


def shardings_of(leaves: list[Any]) -> list[Any]:
    """None for each that is on the default device."""
    unplaced = (None, SingleDeviceSharding(local_devices()[0]))
    places = [getattr(leaf, "sharding", None) for leaf in leaves]
    return [None if place in unplaced else to_handle(place) for place in places]


def _explain(fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
    call = FlatCall("explain", fun, args, kwargs)
    leaves = call.leaves
    are_types = any(isinstance(leaf, ShapeDtypeStruct) for leaf in leaves)
    if not are_types:
        leaves = _core.flatten_arrays(call.values, f"the arguments of explain({call.name})")[0]
    shardings = shardings_of(leaves) if are_types else []
    return Report(_core.debug.explain(call.function, leaves, are_types, call.name, call.names, call.donated, shardings))


def explain(fun: Callable[..., Any], /) -> Callable[..., Report]:
    """A function with the arguments of `fun`, which reports what `jit` makes of it for them.

    A jitted `fun` keeps its static and donated arguments, but nothing is given up. Only what comes before a graph
    break is run. If there is none, arguments may be `ShapeDtypeStruct`s.
    """
    require_callable(fun, "explain")
    return named_after(fun, lambda *args, **kwargs: _explain(fun, args, kwargs))
