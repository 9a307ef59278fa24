"""Timing each kernel against the lines that it came from."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, overload

from lisse import _core
from lisse._transforms.common import named_after, require_callable


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def to_lines(pairs: list[tuple[str, int]]) -> tuple[Line, ...]:
    return tuple(map(Line._make, pairs))


@dataclass(frozen=True)
class KernelTime:
    """All the runs of one kernel. The figures are totals; a loop has only what the kernels inside it don't."""

    kind: str  # "loops", "dot_general", "scan", "compile", ...
    operations: str  # what is fused into it
    shapes: str
    lines: tuple[Line, ...]
    calls: int
    seconds: float
    flops: float
    bytes: float
    scope: str  # its named scope, and "backward" in the backward pass


class Profile:
    """The times of the kernels that ran, on any thread, inside a `with` block. Print it for a table."""

    result: Any = None  # what the function returned, for `profile(fun)(...)`

    def __init__(self) -> None:
        self._profiler: _core.debug.Profiler | None = None
        self._taken: _core.debug.Profile | None = None

    def __enter__(self) -> Self:
        self._profiler, self._taken = _core.debug.start_profiler(), None
        return self

    def __exit__(self, *_: object) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is not None:
            self._taken = profiler.stop()

    def _finished(self) -> _core.debug.Profile:
        if self._taken is None:
            _core.fail("ValueError", "this profile isn't finished", "read it after `with lisse.profile() as p:` ends")
        return self._taken

    @property
    def kernels(self) -> list[KernelTime]:
        """The longest first. Kernels that do the same work for the same lines, as in a stack of layers, are one."""
        rows = self._finished().kernels()
        return [KernelTime(kind, names, shapes, to_lines(lines), *rest) for kind, names, shapes, lines, *rest in rows]

    @property
    def seconds(self) -> float:
        """From the start to the stop."""
        return self._finished().seconds()

    def table(self, rows: int = 30) -> str:
        """The longest `rows` kernels, with their GFLOP/s and GB/s."""
        return self._finished().table(rows)

    def trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace that Perfetto opens, with a track for each thread. It holds the first 200,000 runs."""
        self._finished().trace(os.fsencode(path))

    def __repr__(self) -> str:
        return "Profile(unfinished)" if self._taken is None else self.table()


@overload
def profile() -> Profile: ...
@overload
def profile(fun: Callable[..., Any], /) -> Callable[..., Profile]: ...
def profile(fun: Callable[..., Any] | None = None, /) -> Any:
    """Times each kernel: `with profile() as p: ...`, or `p = profile(fun)(*args)`, which calls `fun` once.

    Compilation is a row of its own. Run the code once beforehand to leave it out.
    """
    if fun is None:
        return Profile()
    require_callable(fun, "profile")

    def profiled(*args: Any, **kwargs: Any) -> Profile:
        with Profile() as taken:
            taken.result = fun(*args, **kwargs)
        return taken

    return named_after(fun, profiled)
