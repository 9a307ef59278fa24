"""What the compiler makes of a function."""

import linecache
import os
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lisse import _core
from lisse._debug.profile import Line, to_lines
from lisse._models.module import BoundMethod
from lisse._models.transforms import _Filtered, hidden, on_hidden
from lisse._sharding.mesh import local_devices
from lisse._sharding.shardings import SingleDeviceSharding, to_handle
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse._transforms.common import FlatFunction, name_of, named_after, positional_names, require_callable
from lisse._transforms.jit import Jitted, jit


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
    """An array that is in use at the peak."""

    where: Line | None  # None for an argument or a constant
    array: str
    bytes: int


def _line(pair: tuple[str, int]) -> Line | None:
    return Line(*pair) if pair[0] else None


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
        self.collectives = [
            Collective(_line(where), kind, tuple(axes), *rest) for where, kind, axes, *rest in fields["collectives"]
        ]
        self.buffers = [Buffer(_line(where), *rest) for where, *rest in fields["buffers"]]
        self.flops, self.bytes, self.peak_bytes, self.allocated_bytes, self.peak_kernel = fields["totals"]

    def html(self, path: str | os.PathLike[str]) -> None:
        """Writes one page that needs no other file: the source beside the kernels, graph and assembly."""
        self._report.html(os.fsencode(path), _source)

    def __repr__(self) -> str:
        return self._report.text()


def _names(fun: Callable[..., Any], count: int) -> list[str]:
    """Of the first `count` positional arguments."""
    named = positional_names(fun)
    return [named[i] if i < len(named) else str(i) for i in range(count)]


def _is_among(key: int | str, positions: tuple[int, ...], count: int) -> bool:
    return isinstance(key, int) and (key in positions or key - count in positions)


def _explain(fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
    if isinstance(fun, types.MethodType | BoundMethod) and isinstance(fun.__func__, Jitted | _Filtered):
        args, fun = (fun.__self__, *args), fun.__func__
    name, count = name_of(fun), len(args)
    # Each argument apart from the others, under its position or its keyword.
    given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    labels = dict(zip(given, [*_names(fun, count), *kwargs], strict=True))
    if isinstance(fun, _Filtered) and isinstance(fun._transformed, Jitted):
        jitted, given = fun._transformed, {key: hidden(value) for key, value in given.items()}
        donated = {key for key in given if (2 if isinstance(key, str) else min(key, 1)) in jitted._donated.positions}
        static: set[int | str] = set()
        plain = on_hidden(fun._fun)

        def call(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return plain(positional[:1], positional[1:], keywords)
    else:
        jitted = fun if isinstance(fun, Jitted) else jit(fun)
        static, donated = (
            {key for key in given if key in chosen.names or _is_among(key, chosen.positions, count)}
            for chosen in (jitted._static, jitted._donated)
        )

        def call(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return jitted._fun(*positional, **keywords)

    traced = [key for key in given if key not in static]

    def of_traced(*values: Any) -> Any:
        arguments = given | dict(zip(traced, values, strict=True))
        return call(tuple(arguments[i] for i in range(count)), {key: arguments[key] for key in kwargs})

    names, is_donated = [], []
    for key in traced:
        own = _core.flatten_traced(given[key])[1]
        names += [labels[key] + own._path_to_leaf(i) for i in range(own.num_leaves)]
        is_donated += [key in donated] * own.num_leaves
    values = tuple(given[key] for key in traced)
    leaves, structure = _core.flatten_traced(values)
    are_types = any(isinstance(leaf, ShapeDtypeStruct) for leaf in leaves)
    if not are_types:
        leaves = _core.flatten_arrays(values, f"the arguments of explain({name})")[0]
    places = [getattr(leaf, "sharding", None) for leaf in leaves] if are_types else []
    unplaced = (None, SingleDeviceSharding(local_devices()[0]))
    shardings = [None if place in unplaced else to_handle(place) for place in places]
    function = FlatFunction(of_traced, structure, f"explain({name})")
    return Report(_core.debug.explain(function, leaves, are_types, name, names, is_donated, shardings))


def explain(fun: Callable[..., Any], /) -> Callable[..., Report]:
    """A function with the arguments of `fun`, which reports what `jit` makes of it for them.

    A jitted `fun` keeps its static and donated arguments, but nothing is given up. Only what comes before a graph
    break is run. If there is none, arguments may be `ShapeDtypeStruct`s.
    """
    require_callable(fun, "explain")
    return named_after(fun, lambda *args, **kwargs: _explain(fun, args, kwargs))
