"""Exported functions, on trees."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lisse import _core
from lisse._core import PyTreeDef
from lisse._core import export as core
from lisse._transforms.abstract import ShapeDtypeStruct, flatten_call
from lisse._transforms.common import name_of, named_after, positional_names, require_callable
from lisse._transforms.jit import Jitted
from lisse.typing import DType, PyTree

_PLANS_KEPT = 16


def _structs(types: list[tuple[tuple[int, ...], DType, bool]]) -> tuple[ShapeDtypeStruct, ...]:
    return tuple(ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types)


class Exported:
    """A traced function with the arrays that it closed over. `export`, `load` and `deserialize` make one.

    Attributes:
        in_tree, out_tree: the structure of `(args, kwargs)` and of the result. A file holds no class, so after
            loading they have a dict of its fields for each object.
        in_avals, out_avals: the type of each array in them.
        in_names, out_names: the path of each, such as "params.weight".
    """

    in_tree: PyTreeDef
    out_tree: PyTreeDef

    def __init__(self, flat: core.Exported, structures: tuple[PyTreeDef, PyTreeDef] | None = None) -> None:
        self._flat, self._has_classes = flat, structures is not None
        self._plans: dict[PyTreeDef, tuple[tuple[int, ...], PyTreeDef]] = {}
        self.fun_name = flat.fun_name
        self.in_tree, self.out_tree = structures or flat.structures()
        self.in_avals, self.out_avals = _structs(flat.in_avals), _structs(flat.out_avals)
        self.in_names, self.out_names = tuple(flat.in_names), tuple(flat.out_names)

    def __repr__(self) -> str:
        def listed(names: tuple[str, ...], types: tuple[ShapeDtypeStruct, ...]) -> str:
            items = [f"{name}: {x.dtype}{list(x.shape)}" for name, x in zip(names, types, strict=True)]
            return ", ".join(items if len(items) <= 6 else [*items[:5], f"and {len(items) - 5} more"])

        arguments, results = listed(self.in_names, self.in_avals), listed(self.out_names, self.out_avals)
        return f"<Exported {self.fun_name}({arguments}) -> ({results})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return deserialize, (self.serialize(),)

    def call(self, /, *args: Any, **kwargs: Any) -> PyTree:
        """Runs the function, which is compiled for each new set of sizes. It composes with `jit`, `grad` and `vmap`."""
        leaves, structure = _core.flatten_traced((args, kwargs))
        if self._has_classes and structure == self.in_tree:
            return self.out_tree.unflatten(self._flat.call(leaves))
        order, result = self._plan(structure)
        return result.unflatten(self._flat.call([leaves[place] for place in order]))

    def _plan(self, structure: PyTreeDef) -> tuple[tuple[int, ...], PyTreeDef]:
        plan = self._plans.get(structure)
        if plan is None:
            plan = self._flat.plan_call(structure)
            if self._has_classes:
                _core.fail("TreeError", f"{self.fun_name} was exported for {self.in_tree}, but got {structure}")
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            self._plans[structure] = plan
        return plan

    def has_vjp(self) -> bool:
        """True: the derivative is found from the stored graph."""
        return True

    def serialize(self, vjp_order: int = 0) -> bytes:
        """The bytes that `deserialize` reads. `vjp_order` is accepted for JAX's sake, since derivatives always work."""
        return self._flat.serialize()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes those bytes to a file, which appears whole or not at all."""
        self._flat.save(path)

    def compile_to(
        self,
        folder: str | os.PathLike[str],
        *,
        sizes: Mapping[str, int] | None = None,
        name: str | None = None,
        target: str | None = None,
    ) -> str:
        """Writes NAME.h, libNAME.so, libNAME.a and NAME.weights, which need no part of Lisse to run. Gives NAME.

        Args:
            sizes: one for each named size.
            name: of the files, and the prefix of the C functions; by default the function's.
            target: "sse", "avx2", "avx512" or "neon"; by default the widest that this processor has.
        """
        return self._flat.compile_to(folder, dict(sizes or {}), name or "", target or "")

    def save_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX file, whose inputs and outputs are `in_names` and `out_names`. Named sizes stay named."""
        self._flat.save_onnx(path)

    def mlir_module(self, *, sizes: Mapping[str, int] | None = None) -> str:
        """StableHLO, as text. XLA compiles only fixed shapes, so `sizes` needs a value for each name."""
        return self._flat.mlir_module(dict(sizes or {}))


def _without_statics(
    fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any], tuple[str, ...]]:
    """The function with the static arguments of its jit filled in, the other arguments, and their names."""
    names = positional_names(fun)
    if not isinstance(fun, Jitted):
        return fun, args, kwargs, names
    kept = tuple(names[i] for i in fun._static.other_positions(len(args)) if i < len(names))
    return *fun._static.fixed_in(fun, args, kwargs), kept


def export(
    fun_jit: Callable[..., Any], *, platforms: Sequence[str] | None = None, disabled_checks: Sequence[Any] = ()
) -> Callable[..., Exported]:
    """A function that takes the arguments of `fun_jit`, or ShapeDtypeStructs for them, and gives it exported.

    Static arguments are fixed, and `call` doesn't take them. `platforms` and `disabled_checks` are accepted for JAX's
    sake: what is exported is tied to no device.
    """
    require_callable(fun_jit, "export")

    def export_for(*args: Any, **kwargs: Any) -> Exported:
        fun, args, kwargs, names = _without_statics(fun_jit, args, kwargs)
        function, leaves = flatten_call("export", fun, args, kwargs)
        arguments = _core.flatten_traced((args, kwargs))[1]
        flat = core.export(function, arguments, leaves, lambda: function.result_structure, name_of(fun_jit), names)
        return Exported(flat, (arguments, function.result_structure))

    return named_after(fun_jit, export_for)


def deserialize(blob: bytes | bytearray | memoryview) -> Exported:
    """The function that `Exported.serialize` wrote. Raises FileError unless the bytes are whole and sound."""
    return Exported(core.deserialize(blob))


def load(path: str | os.PathLike[str]) -> Exported:
    """The function that `Exported.save` wrote. Raises FileError unless the file is whole and sound."""
    return Exported(core.load(path))
