"""Trees as text."""

import dataclasses
import functools
import inspect
from typing import Any

from lisse._models.filters import has_array_type
from lisse.typing import PyTree

_Items = list[tuple[str, Any]]


def _parts(value: Any) -> tuple[str, _Items, str] | None:
    """How a container opens, its items with their labels, and how it closes."""
    name = type(value).__name__
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [(f, getattr(value, f.name, ...)) for f in dataclasses.fields(value) if f.repr]
        return (
            f"{name}(",
            [(f"{f.name}=", item) for f, item in fields if item is not None or "rare" not in f.metadata],
            ")",
        )
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return f"{name}(", [(f"{key}=", item) for key, item in zip(value._fields, value, strict=True)], ")"
    if isinstance(value, functools.partial):
        positional = [("", item) for item in (value.func, *value.args)]
        return f"{name}(", positional + [(f"{key}=", item) for key, item in value.keywords.items()], ")"
    if type(value) is dict:
        return "{", [(f"{key!r}: ", item) for key, item in value.items()], "}"
    if type(value) is list:
        return "[", [("", item) for item in value], "]"
    if type(value) is tuple:
        return "(", [("", item) for item in value], ",)" if len(value) == 1 else ")"
    return None


def tree_pformat(
    pytree: PyTree, *, width: int = 100, indent: int = 2, short_arrays: bool = True, struct_as_array: bool = True
) -> str:
    """The tree as text, with a line for each item of a container that doesn't fit in `width`.

    Arrays, and `ShapeDtypeStruct`s, are shown by their types alone, unless their option is false.
    """

    def describe(value: Any, margin: str) -> str:
        if has_array_type(value):
            is_short = struct_as_array if dataclasses.is_dataclass(value) else short_arrays
            return f"{value.dtype}[{','.join(map(str, value.shape))}]" if is_short else repr(value)
        if (parts := _parts(value)) is None:
            return value.__name__ if inspect.isroutine(value) else repr(value).replace("\n", "\n" + margin)
        opening, items, closing = parts
        inner = margin + " " * indent
        texts = [label + describe(item, inner) for label, item in items]
        line = opening + ", ".join(texts) + closing
        if len(margin + line) <= width and "\n" not in line:
            return line
        return opening + "".join(f"\n{inner}{text}," for text in texts) + f"\n{margin}{closing.lstrip(',')}"

    return describe(pytree, "")


def tree_pprint(pytree: PyTree, **options: Any) -> None:
    """Prints `tree_pformat(pytree, **options)`."""
    print(tree_pformat(pytree, **options))
