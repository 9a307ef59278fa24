"""Functions whose derivative is written by hand."""

import abc
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from lisse import _core, dtypes, tree
from lisse._core import Array, PyTreeDef, flat
from lisse._transforms.common import integers, name_of, named_after, parameters_of, require_callable, split_arrays
from lisse.typing import DType, PyTree

_Result = TypeVar("_Result")
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


@dataclass(frozen=True)
class SymbolicZero:
    """With `symbolic_zeros`, what a rule gets for a tangent or cotangent known to be zero. It may return one."""

    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class CustomVJPPrimal:
    """With `symbolic_zeros`, what a forward pass gets for each array."""

    value: Array
    perturbed: bool  # whether it is being differentiated


def _zeros_like(arrays: list[Array]) -> list[SymbolicZero]:
    return [SymbolicZero(x.shape, x.dtype) for x in arrays]


def _or_zeros(tangents: list[Array | None], zeros: list[SymbolicZero]) -> list[Any]:
    return [zero if tangent is None else tangent for tangent, zero in zip(tangents, zeros, strict=True)]


def _may_hold_tracers(value: object) -> bool:
    if inspect.isfunction(value):
        return bool(value.__closure__ or value.__defaults__ or value.__kwdefaults__)
    return not (value is None or isinstance(value, int | float | str))


def _without_tangents(value: Any) -> Any:
    leaves, structure = _core.flatten(value)
    if not any(isinstance(leaf, Array) for leaf in leaves):
        return value
    return structure.unflatten([_core.lax._stop_gradient(x) if isinstance(x, Array) else x for x in leaves])


def _tangent_leaves(structure: PyTreeDef, tangents: PyTree, what: str) -> list[Any]:
    """One for each leaf of `structure`. None stands for zeros, in `tangents` for those of a whole subtree."""
    leaves, given = _core.flatten(tangents, lambda node: node is None)
    counts = _core.leaves_under_prefix(given, structure, what)
    results: list[Any] = []
    for leaf, count in zip(leaves, counts, strict=True):
        if isinstance(leaf, SymbolicZero | None) or (isinstance(leaf, np.ndarray) and leaf.dtype == dtypes.float0):
            results += [None] * count
        elif _core.is_array_like(leaf):
            if count != 1:
                _core.fail("TreeError", f"{what}: expected {structure}, but got {given}")
            results.append(leaf)
    return results


def _pair(value: Any, source: str, parts: str) -> Sequence[Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        _core.fail("TreeError", f"{source} must return the pair ({parts}), but it returned {_core.flatten(value)[1]}")
    return value


class _Call:
    """The trees of one call. Its rule may outlive it, so it keeps no differentiable array."""

    def __init__(self, fun: Callable[..., Any], static: dict[int, Any], structure: PyTreeDef) -> None:
        self._fun, self._static, self.structure = fun, static, structure
        self.name = name_of(fun)
        self.static = tuple(static.values())
        self._result: PyTreeDef | None = None

    def arguments(self, arrays: list[Any]) -> list[Any]:
        arguments = list(self.structure.unflatten(arrays))
        for position, value in self._static.items():
            arguments.insert(position, value)
        return arguments

    def leaves(self, result: PyTree, source: str) -> tuple[list[Array], PyTreeDef]:
        arrays, structure = _core.flatten_arrays(result, f"the result of {source}")
        if self._result is None:
            self._result = structure
        elif structure != self._result:
            _core.fail("TreeError", f"{source} must give a result like {self._result}, but it gave {structure}")
        return arrays, structure

    def body(self, arrays: list[Array]) -> list[Array]:
        return self.leaves(self._fun(*self.arguments(arrays)), self.name)[0]

    def result(self, arrays: list[Array]) -> Any:
        assert self._result is not None, "the function or its rule has run"
        return self._result.unflatten(arrays)


class _CustomFunction(abc.ABC):
    symbolic_zeros = False

    def __init__(
        self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = (), nondiff_argnames: Sequence[str] = ()
    ) -> None:
        require_callable(fun, type(self).__name__)
        functools.update_wrapper(self, fun, updated=())
        self.fun = fun
        parameters = parameters_of(fun) or []
        self._has_defaults = any(parameter.default is not parameter.empty for parameter in parameters)
        names = [parameter.name for parameter in parameters]
        for name in nondiff_argnames:
            if name not in names:
                _core.fail("ValueError", f"nondiff_argnames has {name!r}, but {name_of(fun)} takes only {names}")
        positions = {*integers(nondiff_argnums, "nondiff_argnums"), *map(names.index, nondiff_argnames)}
        self.nondiff_argnums = tuple(sorted(positions))

    @abc.abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Call, list[Array]]:
        label = f"{type(self).__name__}({name_of(self.fun)})"
        if kwargs or self._has_defaults:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if unplaced := [name for name in bound.kwargs if name in kwargs]:
                _core.fail("DTypeError", f"{label} passes its rules positional arguments only, but got {unplaced}")
            args = bound.args
        if not all(-len(args) <= position < len(args) for position in self.nondiff_argnums):
            _core.fail("ValueError", f"{label} has nondiff_argnums={self.nondiff_argnums}, but {len(args)} arguments")
        static = {i: _without_tangents(args[i]) for i in sorted(i % len(args) for i in self.nondiff_argnums)}
        traced = tuple(value for i, value in enumerate(args) if i not in static)
        arrays, structure = _core.flatten_arrays(traced, f"the input of {label}")
        return _Call(self.fun, static, structure), arrays


class custom_jvp(_CustomFunction, Generic[_Result]):
    """A function with a forward-mode rule, given by `defjvp`. Reverse mode transposes that rule.

    Args:
        nondiff_argnums, nondiff_argnames: arguments that have no derivative, and may be any objects. They come first
            among the rule's arguments.
    """

    jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: _Rule, symbolic_zeros: bool = False) -> _Rule:
        """Sets the rule: `jvp(*nondiff, primals, tangents)` gives the result and its tangent, linear in `tangents`.

        With `symbolic_zeros`, the tangent of an argument that isn't being differentiated is a `SymbolicZero`.
        """
        require_callable(jvp, "defjvp")
        self.jvp, self.symbolic_zeros = jvp, symbolic_zeros
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Sets a rule for each argument, or None: `jvp(tangent, result, *primals)` is its part of the derivative."""
        if self.nondiff_argnums:
            _core.fail("DTypeError", "defjvps can't be used with nondiff_argnums", "use defjvp")

        def jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
            result = self(*primals)
            parts = [rule(t, result, *primals) for rule, t in zip(jvps, tangents, strict=False) if rule is not None]
            return result, functools.reduce(functools.partial(tree.map, operator.add), parts) if parts else None

        self.defjvp(jvp)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        jvp = self.jvp
        if jvp is None:
            _core.fail("ValueError", f"custom_jvp({name_of(self.fun)}) has no rule", "give it one with defjvp")
        call, arrays = self._start(args, kwargs)
        source = f"the jvp rule of {call.name}"

        def rule(primals: list[Array], tangents: list[Array | None]) -> tuple[list[Array], list[Any]]:
            given = _or_zeros(tangents, _zeros_like(primals))
            both = jvp(*call.static, call.structure.unflatten(primals), call.structure.unflatten(given))
            result, tangent = _pair(both, source, "result, tangent")
            results, structure = call.leaves(result, source)
            return results, _tangent_leaves(structure, tangent, f"{source} must give a tangent like its result")

        may_capture = any(map(_may_hold_tracers, (jvp, *call.static)))
        return call.result(flat.custom_jvp(call.body, rule, arrays, call.name, may_capture, self.symbolic_zeros))


class custom_vjp(_CustomFunction, Generic[_Result]):
    """A function with a reverse-mode rule, given by `defvjp`.

    Args:
        nondiff_argnums, nondiff_argnames: arguments that have no derivative, and may be any objects. They come first
            among the arguments of the backward pass.
    """

    fwd: Callable[..., Any] | None = None
    bwd: Callable[..., Any] | None = None

    def defvjp(
        self,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
        symbolic_zeros: bool = False,
        optimize_remat: bool = False,
    ) -> None:
        """Sets the rule.

        Args:
            fwd: takes the function's arguments, and gives its result and a tree of residuals.
            bwd: `bwd(*nondiff, residuals, cotangent)` gives a tuple with each argument's cotangent, or None for zeros.
            symbolic_zeros: `fwd` gets a `CustomVJPPrimal` for each array, and `bwd` a `SymbolicZero` for the cotangent
                of a result that wasn't used.
            optimize_remat: has no effect. Residuals that nothing uses are never computed under `jit`.
        """
        require_callable(fwd, "defvjp")
        require_callable(bwd, "defvjp")
        self.fwd, self.bwd, self.symbolic_zeros = fwd, bwd, symbolic_zeros

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fwd, bwd = self.fwd, self.bwd
        if fwd is None or bwd is None:
            _core.fail("ValueError", f"custom_vjp({name_of(self.fun)}) has no rule", "give it one with defvjp")
        call, arrays = self._start(args, kwargs)

        is_symbolic = self.symbolic_zeros

        def rule(primals: list[Array], perturbed: list[bool]) -> tuple[list[Array], list[Array], Callable[..., Any]]:
            source = f"the forward pass of {call.name}"
            leaves: list[Any] = list(map(CustomVJPPrimal, primals, perturbed)) if is_symbolic else primals
            result, saved = _pair(fwd(*call.arguments(leaves)), source, "result, residuals")
            results, structure = call.leaves(result, source)
            residuals, rebuild = split_arrays(saved)
            zeros = _zeros_like(results)

            def backward(residuals: list[Array], cotangents: list[Array | None]) -> list[Any]:
                given = bwd(*call.static, rebuild(residuals), structure.unflatten(_or_zeros(cotangents, zeros)))
                what = f"the backward pass of {call.name} must give a tuple with a cotangent for each argument"
                if not isinstance(given, tuple | list):
                    _core.fail("TreeError", f"{what}, but it gave {_core.flatten(given)[1]}")
                return _tangent_leaves(call.structure, tuple(given), what)

            return results, residuals, backward

        may_capture = any(map(_may_hold_tracers, (fwd, bwd, *call.static)))
        return call.result(flat.custom_vjp(call.body, rule, arrays, call.name, may_capture, self.symbolic_zeros))


def custom_gradient(fun: Callable[..., tuple[_Result, Callable[..., Any]]]) -> custom_vjp[_Result]:
    """A `custom_vjp` in one function, which gives its result and a function from that's cotangent to the arguments'.

    The backward pass calls `fun` again, to get the second. Under `jit`, what both calls compute is computed once.
    """
    require_callable(fun, "custom_gradient")

    def both(*args: Any) -> Sequence[Any]:
        return _pair(fun(*args), f"custom_gradient({name_of(fun)})", "result, rule")

    def backward(args: tuple[Any, ...], cotangent: PyTree) -> PyTree:
        cotangents = both(*args)[1](cotangent)
        return cotangents if isinstance(cotangents, tuple | list) else (cotangents,)

    function: custom_vjp[_Result] = custom_vjp(named_after(fun, lambda *args: both(*args)[0]))
    function.defvjp(lambda *args: (both(*args)[0], args), backward)
    return function
