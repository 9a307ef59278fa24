"""Choosing how a step's arguments are laid out over a mesh."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from lisse import _core, tree
from lisse._core import sharding as core
from lisse._debug.explain import to_collectives
from lisse._debug.flat_call import FlatCall
from lisse._models.hiding import Filtered, hidden, revealed
from lisse._sharding.mesh import AbstractMesh, handle_of, mesh_of
from lisse._sharding.shardings import Sharding, from_handle
from lisse._transforms.common import integers, require_callable
from lisse._transforms.jit import jit
from lisse.typing import PyTree


@dataclass(frozen=True)
class Hardware:
    """What the cost model assumes of one device. By default, a processor core on a fast network."""

    flops: float = 5e10  # a second
    memory_bandwidth: float = 1e10  # bytes a second
    network_bandwidth: float | Sequence[float] = 3e9  # bytes sent a second; or one figure for each mesh axis
    latency: float = 2e-5  # seconds for one message


@dataclass(frozen=True)
class Candidate:
    """A strategy that was weighed. It has no `seconds` if its arguments alone, then `memory_bytes`, don't fit."""

    strategy: str
    memory_bytes: int
    seconds: float | None


def _shardings(structure: _core.PyTreeDef, handles: list[core.Sharding]) -> PyTree:
    """With None for each static leaf."""
    filled = revealed(structure.unflatten([from_handle(handle) for handle in handles]))
    return tree.map(lambda leaf: leaf if isinstance(leaf, Sharding) else None, filled)


class Plan:
    """What `plan` chose. Print it, read its fields, or apply it with `place` and `step`.

    Attributes:
        strategy: "data", "fsdp" or "tensor"; or one of those for each mesh axis, with commas between.
        in_shardings, out_shardings: of the arguments that aren't static, and of the result, as `jit` takes them.
        memory_bytes: what one device holds during a step, of which `argument_bytes` are its parts of the arguments.
        seconds: the predicted time of a step, of which `waiting_seconds` are communication that no work hides.
        collectives: what one device sends, as in `explain`.
        candidates: all that were weighed, the best first.
    """

    strategy: str
    memory_bytes: int
    argument_bytes: int
    seconds: float
    waiting_seconds: float

    def __init__(self, handle: core.Plan, call: FlatCall, donated: tuple[int, ...]) -> None:
        self._handle, self._call = handle, call
        mesh, inputs, outputs, collectives, candidates, figures = handle.fields()
        self.strategy, self.memory_bytes, self.argument_bytes, self.seconds, self.waiting_seconds = figures
        self.mesh = mesh_of(mesh)
        self.in_shardings = _shardings(call.structure, inputs)
        self.out_shardings = _shardings(call.function.result_structure, outputs)
        self.collectives = to_collectives(collectives)
        self.candidates = [Candidate(*row) for row in candidates]
        self._hide: Callable[[PyTree], PyTree] = hidden if isinstance(call.fun, Filtered) else _same
        self._reveal: Callable[[PyTree], PyTree] = revealed if isinstance(call.fun, Filtered) else _same

        def run(*args: Any) -> PyTree:
            arguments = self._place(self._reveal(args))
            outer = core.set_mesh(mesh)
            try:
                arrays, structure = _core.flatten_arrays(self._hide(call.fun(*arguments)), "the result of the step")
            finally:
                core.set_mesh(outer)
            return structure.unflatten(handle.place_results(arrays))

        run.__name__ = call.name
        static = [i for i in range(len(call.args)) if i not in call.traced]
        self._run = jit(run, static_argnums=static, donate_argnums=donated)

    def _counted(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(args) != len(self._call.args):
            _core.fail("TreeError", f"the plan is for {len(self._call.args)} arguments, but got {len(args)}")
        return args

    def _place(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        traced = [i for i in range(len(args)) if i in self._call.traced]
        arrays, structure = _core.flatten_arrays(self._hide([args[i] for i in traced]), "the arguments of the step")
        placed = self._reveal(structure.unflatten(self._handle.place_arguments(arrays)))
        return tuple(placed[traced.index(i)] if i in traced else given for i, given in enumerate(args))

    def place(self, /, *args: Any) -> tuple[Any, ...]:
        """The step's arguments, moved to their shardings."""
        return self._place(self._counted(args))

    def step(self, /, *args: Any) -> PyTree:
        """Runs the step under the plan. Arguments that aren't in place are moved first."""
        return self._reveal(self._run(*self._hide(self._counted(args))))

    def __repr__(self) -> str:
        return self._handle.text()


def _same(x: PyTree) -> PyTree:
    return x


def whole_bytes(memory: float | None) -> int | None:
    """People write 16e9."""
    if memory is not None and not (isinstance(memory, Real) and memory >= 1):
        _core.fail("ValueError", f"memory must be a positive number of bytes, not {memory!r:.80}")
    return None if memory is None else int(min(memory, 2**63 - 1))


def _positions(argnums: int | Iterable[int], option: str, call: FlatCall) -> set[int]:
    given, count = integers(argnums, option), len(call.args)
    if not all(-count <= position < count and position % count in call.traced for position in given):
        _core.fail("ValueError", f"plan has {option}={given}, but the arguments that aren't static are {call.traced}")
    return {position % count for position in given}


def plan(
    step: Callable[..., Any],
    mesh: AbstractMesh,
    /,
    *args: Any,
    memory: float | None = None,
    strategy: str = "auto",
    donate_argnums: int | Iterable[int] = (),
    batch_argnums: int | Iterable[int] = (),
    hardware: Hardware = Hardware(),
) -> Plan:
    """The fastest layout of `step(*args)` over `mesh`, by a cost model, among those that fit in `memory`.

    Nothing is run. The arguments may be `ShapeDtypeStruct`s, and the mesh an `AbstractMesh`. An argument that the step
    returns, as it does its state, keeps its layout. A jitted step keeps its static and donated arguments.

    Args:
        memory: the bytes that one device may hold.
        strategy: "data", "fsdp" or "tensor", or one of those for each mesh axis as in "fsdp,tensor". "auto" searches.
        donate_argnums: further arguments whose memory the results may take.
        batch_argnums: the arguments whose first axes count examples. By default they are found from the step's graph.

    Raises:
        MemoryError: if no layout fits. The message gives the least that one needs.
    """
    require_callable(step, "plan")
    if not isinstance(hardware, Hardware):
        _core.fail("DTypeError", f"expected a sharding.Hardware, but got {hardware!r:.80}")
    # A jitted method is a plain function here, so that positions count only the arguments that were given.
    call = FlatCall("plan", partial(step) if hasattr(step, "__self__") else step, args, {})
    donated = _positions(donate_argnums, "donate_argnums", call)
    donated |= {int(key) for key, is_donated in zip(call.keys, call.donated, strict=True) if is_donated}
    batch = _positions(batch_argnums, "batch_argnums", call)
    handle = core.plan(
        call.function,
        call.leaves,
        call.names,
        [int(key) for key in call.keys],
        handle_of(mesh),
        (whole_bytes(memory), strategy, tuple(donated), tuple(batch), hardware),
    )
    return Plan(handle, call, tuple(donated))
