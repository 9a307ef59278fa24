"""The arguments that options such as `static_argnums` and `donate_argnames` select."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from lisse import _core
from lisse._transforms.common import integers, name_of, parameters_of

ArgNums: TypeAlias = int | Iterable[int] | None
ArgNames: TypeAlias = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Selection:
    """Some of a function's arguments, by position and by keyword."""

    positions: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    def includes(self, key: int | str, count: int) -> bool:
        """Whether it has this position or keyword, in a call with `count` positional arguments."""
        return key in self.names if isinstance(key, str) else key in self.positions or key - count in self.positions

    def other_positions(self, count: int) -> list[int]:
        return [i for i in range(count) if not self.includes(i, count)]

    def fixed_in(
        self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
        """The same call, with the selected arguments built into the function, which takes only the others."""
        places = self.other_positions(len(args))

        @functools.wraps(fun, updated=())
        def of_others(*others: Any, **keywords: Any) -> Any:
            given = dict(zip(places, others, strict=True))
            return fun(*(given.get(i, x) for i, x in enumerate(args)), **(kwargs | keywords))

        return of_others, tuple(args[i] for i in places), {k: x for k, x in kwargs.items() if k not in self.names}


def select_arguments(fun: Callable[..., Any], option: str, argnums: ArgNums, argnames: ArgNames) -> Selection:
    """Completes one list from the other, so that an argument is selected however it is passed."""
    positions = () if argnums is None else integers(argnums, f"{option}_argnums")
    given: Any = () if argnames is None else argnames
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        _core.fail("DTypeError", f"{option}_argnames must be a string or a sequence of strings, not {argnames!r}")
    parameters = parameters_of(fun) if positions or names else None
    if parameters is None:
        return Selection(positions, names)

    kinds = {p.kind for p in parameters}
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keywords = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    label, count = f"jit({name_of(fun)})", len(positional)
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        if not all(-count <= position < count for position in positions):
            _core.fail("ValueError", f"{label} has {option}_argnums={positions}, but {count} positional parameters")
        positions = tuple(position % count for position in positions)
    if inspect.Parameter.VAR_KEYWORD not in kinds and not set(names) <= set(keywords):
        _core.fail("ValueError", f"{label} has {option}_argnames={names}, but its keywords are {tuple(keywords)}")
    both = {i: p.name for i, p in enumerate(positional) if p.name in keywords and (i in positions or p.name in names)}
    return Selection(tuple(sorted({*positions, *both})), tuple(sorted({*names, *both.values()})))
