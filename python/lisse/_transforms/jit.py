"""jit. The call itself is in the extension; here its options are resolved."""

import contextlib
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypedDict, TypeVar, Unpack, overload

from lisse import _core
from lisse._sharding.arrays import Constrained
from lisse._sharding.mesh import require_platform
from lisse._tracebacks import drop_own_frames
from lisse._transforms.abstract import eval_shape
from lisse._transforms.arguments import ArgNames, ArgNums, Selection, select_arguments
from lisse._transforms.common import name_of, named_after, positional_names, require_callable
from lisse.typing import PyTree

if TYPE_CHECKING:
    from lisse._debug.stages import Lowered

_Result = TypeVar("_Result")


class _Options(NamedTuple):
    fullgraph: bool = False
    tune: bool = False
    name_of_path: Callable[[str], str] | None = None  # for a wrapper that regroups the user's arguments


def argument_name(parameters: tuple[str, ...], path: str) -> str:
    """What the log calls the part of `(args, kwargs)` at `path`, which starts `[0][position]` or `[1]['keyword']`."""
    is_positional = path.startswith("[0]")
    key, found, rest = path[4:].partition("]")
    if not found:
        return "the tuple of arguments" if is_positional else "the dict of keyword arguments"
    if not is_positional:
        return key[1:-1] + rest
    return (parameters[int(key)] if int(key) < len(parameters) else f"argument {key}") + rest


# Jitting one function again finds its earlier traces, so `jit(f)(x)` in a loop traces once. Those with static
# arguments aren't kept here: such an argument, like `self`, may refer to the function, which could then never be freed.
_caches: weakref.WeakKeyDictionary[Callable[..., Any], dict[tuple[Selection, _Options], _core.JitCache]]
_caches = weakref.WeakKeyDictionary()
_alive: "weakref.WeakSet[Jitted[Any]]" = weakref.WeakSet()


def _new_cache(fun: Callable[..., Any], static: Selection, donated: Selection, options: _Options) -> _core.JitCache:
    name_of_path = options.name_of_path or functools.partial(argument_name, positional_names(fun))
    selections = (static.positions, static.names, donated.positions, donated.names)
    return _core.make_jit_cache(name_of(fun), name_of_path, *selections, options.fullgraph, options.tune)


def _cache_for(fun: Callable[..., Any], static: Selection, donated: Selection, options: _Options) -> _core.JitCache:
    if not inspect.isfunction(fun) or static != Selection():
        return _new_cache(fun, static, donated, options)
    known, key = _caches.setdefault(fun, {}), (donated, options)
    return known.get(key) or known.setdefault(key, _new_cache(fun, static, donated, options))


class Jitted(Generic[_Result]):
    """A function that `jit` has wrapped."""

    __name__: str
    __qualname__: str

    def __init__(self, fun: Callable[..., _Result], static: Selection, donated: Selection, options: _Options) -> None:
        named_after(fun, self)
        self._fun, self._static, self._donated, self._options = fun, static, donated, options
        self._cache = _cache_for(fun, static, donated, options)
        _alive.add(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> _Result:
        try:
            return self._cache.call(self._fun, args, kwargs)  # type: ignore[no-any-return]
        except Exception as error:
            drop_own_frames(error)
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., _Result]:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has lost its name to this object, which pickle must then find by that name.
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self._fun, self._static, self._donated, self._options))

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> PyTree:
        """`lisse.eval_shape` of this function, with its static arguments left as they are."""
        of_traced, traced, keywords = self._static.fixed_in(self._fun, args, kwargs)
        return eval_shape(of_traced, *traced, **keywords)

    def lower(self, /, *args: Any, **kwargs: Any) -> "Lowered":
        """Traces the function for these arguments, or their types, to be read or compiled. Its graph must not break."""
        from lisse._debug.stages import Lowered

        return Lowered(self, args, kwargs)

    def clear_cache(self) -> None:
        """Forgets every trace."""
        self._cache.clear()

    def _cache_size(self) -> int:
        return self._cache.size()


def jit_wrapper(
    fun: Callable[..., _Result], donated: tuple[int, ...], name_of_path: Callable[[str], str]
) -> Jitted[_Result]:
    """`jit` of a function that takes the user's arguments in another form, so that only it can name them."""
    return Jitted(fun, Selection(), Selection(donated), _Options(name_of_path=name_of_path))


class _Keywords(TypedDict, total=False):
    in_shardings: PyTree
    out_shardings: PyTree
    static_argnums: ArgNums
    static_argnames: ArgNames
    donate_argnums: ArgNums
    donate_argnames: ArgNames
    fullgraph: bool
    tune: bool
    inline: bool
    keep_unused: bool
    backend: str | None


@overload
def jit(fun: Callable[..., _Result], /, **options: Unpack[_Keywords]) -> Jitted[_Result]: ...
@overload
def jit(**options: Unpack[_Keywords]) -> Callable[[Callable[..., _Result]], Jitted[_Result]]: ...
def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    in_shardings: PyTree = None,
    out_shardings: PyTree = None,
    static_argnums: ArgNums = None,
    static_argnames: ArgNames = None,
    donate_argnums: ArgNums = None,
    donate_argnames: ArgNames = None,
    fullgraph: bool = False,
    tune: bool = False,
    inline: bool = False,
    keep_unused: bool = False,
    backend: str | None = None,
) -> Any:
    """Compiles `fun`. It is traced again only for a new structure, shape or dtype, or a new static value.

    Arrays and Python numbers are traced; functions and strings are static. Without `fun`, this gives a decorator.

    Where `fun` needs the value of an array, as for `if`, `float`, `print`, NumPy or a boolean mask, the graph breaks:
    the work so far runs, and tracing goes on. Such a function runs on every call, in compiled segments.

    Args:
        in_shardings, out_shardings: for the positional arguments that aren't static, and for the result, as in
            `device_put`. Where they say None, an argument keeps its sharding and the compiler chooses a result's.
        static_argnums, static_argnames: arguments that reach `fun` as they are. They must be hashable.
        donate_argnums, donate_argnames: arguments whose memory the results may take. Using them again is an error.
        fullgraph: makes a graph break an error, which names the line.
        tune: times each large kernel under several blockings and schedules when it is compiled, and remembers the
            fastest on disk. No result changes.
        inline, keep_unused: accepted for JAX's sake, with no effect.
        backend: must be the default one. The work runs where the arguments are, so move those with `device_put`.
    """
    if backend is not None:
        require_platform("the backend of jit", backend)

    def decorate(fun: Callable[..., _Result]) -> Jitted[_Result]:
        require_callable(fun, "jit")
        static = select_arguments(fun, "static", static_argnums, static_argnames)
        donated = select_arguments(fun, "donate", donate_argnums, donate_argnames)
        if shared := {*static.names} & {*donated.names} or {*static.positions} & {*donated.positions}:
            _core.fail(
                "ValueError", f"the arguments {sorted(shared)} of jit({name_of(fun)}) are both static and donated"
            )
        if in_shardings is not None or out_shardings is not None:
            fun = Constrained(fun, in_shardings, out_shardings, static)
        return Jitted(fun, static, donated, _Options(bool(fullgraph), bool(tune)))

    return decorate if fun is None else decorate(fun)


def clear_caches() -> None:
    """Forgets the traces of every jitted function. Compiled kernels stay in their cache."""
    _caches.clear()
    for jitted in list(_alive):
        jitted.clear_cache()


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Inside this context, on this thread, jitted functions, loops, branches and checkpoints run as plain Python."""
    with contextlib.closing(_core.disable_jit(disable)):
        yield


@contextlib.contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """Inside this context an operation with no traced operand runs at once, so reading its result breaks no graph."""
    with contextlib.closing(_core.ensure_compile_time_eval()):
        yield
