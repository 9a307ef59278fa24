"""The base class of models."""

import abc
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, dataclass_transform

from lisse import _core, errors, tree_util
from lisse._models.filters import is_array, tree_equal

_WIDEST_LINE = 100
_being_built: set[int] = set()


def field(*, converter: Callable[[Any], Any] | None = None, static: bool = False, **kwargs: Any) -> Any:
    """`dataclasses.field`, with two more options.

    Args:
        converter: applied to the field's value once `__init__` has ended.
        static: the value is part of the tree's structure, and not among its leaves. It must be hashable.
    """
    metadata = {**(kwargs.pop("metadata", None) or {}), "converter": converter, "static": static}
    return dataclasses.field(metadata=metadata, **kwargs)


def _register(cls: Any) -> None:
    fields = dataclasses.fields(cls)
    children = tuple(f.name for f in fields if not f.metadata.get("static"))
    statics = tuple(f.name for f in fields if f.metadata.get("static"))
    keys = [tree_util.GetAttrKey(name) for name in children]

    def flatten(module: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(module, name) for name in children], tuple(getattr(module, name) for name in statics)

    def flatten_with_keys(module: Any) -> tuple[list[Any], tuple[Any, ...]]:
        values, data = flatten(module)
        return list(zip(keys, values, strict=True)), data

    # `__init__` isn't run: it makes new weights, and the leaves may not be arrays at all.
    def unflatten(data: tuple[Any, ...], values: Any) -> Any:
        module = object.__new__(cls)
        vars(module).update(zip(children + statics, (*values, *data), strict=True))
        return module

    tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def _finish(module: Any) -> None:
    name, fields = type(module).__name__, dataclasses.fields(module)
    if unset := [f.name for f in fields if not hasattr(module, f.name)]:
        _core.fail("TreeError", f"{name}.__init__ left the fields {unset} unset")
    for each in fields:
        if converter := each.metadata.get("converter"):
            setattr(module, each.name, converter(getattr(module, each.name)))


@dataclass_transform(field_specifiers=(dataclasses.field, field))
class _ModuleType(abc.ABCMeta):
    def __init__(cls: Any, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(name, bases, namespace, **kwargs)
        # An `__init__` that the user wrote is inherited, where a generated one is made again for the new fields.
        cls._has_own_init = "__init__" in namespace or getattr(cls, "_has_own_init", False)
        dataclasses.dataclass(cls, init=not cls._has_own_init, eq=False, repr=False)
        _register(cls)

    def __call__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        module: Any = object.__new__(cls)
        _being_built.add(id(module))
        try:
            module.__init__(*args, **kwargs)
            _finish(module)
        finally:
            _being_built.remove(id(module))
        for base in cls.__mro__:
            if check := vars(base).get("__check_init__"):
                check(module)
        return module


def _describe(value: Any, indent: str) -> str:
    """Arrays by their types alone, on one line if that is short."""
    if isinstance(value, Module):
        ends = f"{type(value).__name__}(", ")"
        items = [(f"{f.name}=", getattr(value, f.name, ...)) for f in dataclasses.fields(value) if f.repr]
    elif type(value) is dict:
        ends, items = ("{", "}"), [(f"{key!r}: ", item) for key, item in value.items()]
    elif type(value) in (list, tuple):
        ends = ("[", "]") if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
        items = [("", item) for item in value]
    elif is_array(value):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    else:
        return value.__name__ if inspect.isroutine(value) else repr(value)
    parts = [label + _describe(item, indent + "  ") for label, item in items]
    line = ends[0] + ", ".join(parts) + ends[1]
    if len(indent + line) <= _WIDEST_LINE and "\n" not in line:
        return line
    return ends[0] + "".join(f"\n{indent}  {part}," for part in parts) + f"\n{indent}{ends[1].lstrip(',')}"


class Module(metaclass=_ModuleType):
    """A frozen dataclass that is a tree of its fields, so every transform takes it as it is.

    Fields can be set only in `__init__`; `tree_at` gives a changed copy. After that, each `__check_init__` of the class
    and its bases is called. Transforms leave the functions, strings and Python numbers inside a module static.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        cls: Any = type(self)
        if id(self) not in _being_built:
            raise dataclasses.FrozenInstanceError(f"cannot set {cls.__name__}.{name}; tree_at gives a changed copy")
        if name not in cls.__dataclass_fields__:
            raise AttributeError(f"{cls.__name__} has no field {name!r}; declare it in the class, with its type")
        if inspect.ismethod(value) and value.__self__ is self:
            raise errors.ValueError(f"the field {cls.__name__}.{name} can't hold a method of its own module")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot delete {type(self).__name__}.{name}")

    def __repr__(self) -> str:
        return _describe(self, "")

    def __eq__(self, other: object) -> Any:
        return tree_equal(self, other)

    def __hash__(self) -> int:
        return hash(tuple(tree_util.tree_leaves(self)))


_core.keep_numbers_static_in(Module)
