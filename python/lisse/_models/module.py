"""The base class of models."""

import abc
import dataclasses
import inspect
import re
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, dataclass_transform, get_origin

from lisse import _core, errors, tree_util
from lisse._models.filters import tree_equal
from lisse._models.printing import tree_pformat

_T = TypeVar("_T")
_being_built: set[int] = set()

if TYPE_CHECKING:
    AbstractVar = Annotated[_T, "abstract"]
    AbstractClassVar = Annotated[_T, "abstract"]
else:

    class AbstractVar(Generic[_T]):
        """Annotates an attribute that a subclass must supply: as a field, a property or an attribute of the class."""

    class AbstractClassVar(Generic[_T]):
        """Annotates an attribute that a subclass must supply as an attribute of the class."""


def field(*, converter: Callable[[Any], Any] | None = None, static: bool = False, **kwargs: Any) -> Any:
    """`dataclasses.field`, with two more options.

    Args:
        converter: applied to the field's value once `__init__` has ended.
        static: the value is part of the tree's structure, and not among its leaves. It must be hashable.
    """
    metadata = {**(kwargs.pop("metadata", None) or {}), "converter": converter, "static": static}
    return dataclasses.field(metadata=metadata, **kwargs)


def static_field(**kwargs: Any) -> Any:
    """The older name of `field(static=True)`."""
    return field(static=True, **kwargs)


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
        # A function that is left at its default would bind as a method, if it were found on the class.
        if each.name not in vars(module) and callable(default := getattr(type(module), each.name, None)):
            vars(module)[each.name] = default
        if converter := each.metadata.get("converter"):
            setattr(module, each.name, converter(getattr(module, each.name)))


def _is_abstract(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return re.match(r"(\w+\.)*Abstract(Class)?Var\[", annotation) is not None
    return get_origin(annotation) in (AbstractVar, AbstractClassVar)


def _make_dataclass(cls: Any) -> None:
    annotations = inspect.get_annotations(cls)
    abstract = {name for name, annotation in annotations.items() if _is_abstract(annotation)}
    cls.__annotations__ = {name: annotation for name, annotation in annotations.items() if name not in abstract}
    # An `__init__` that the user wrote is inherited, where a generated one is made again for the new fields.
    cls._has_own_init = "__init__" in vars(cls) or getattr(cls, "_has_own_init", False)
    dataclasses.dataclass(cls, init=not cls._has_own_init, eq=False, repr=False)
    owed = abstract.union(*(getattr(base, "__abstractvars__", ()) for base in cls.__bases__))
    cls.__abstractvars__ = frozenset(
        name for name in owed if name not in cls.__dataclass_fields__ and not hasattr(cls, name)
    )


class _Method:
    """A function of a module's class, which binds as a tree."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        return self.__wrapped__ if instance is None else bind(self.__wrapped__, instance)


@dataclass_transform(field_specifiers=(dataclasses.field, field))
class _ModuleType(abc.ABCMeta):
    def __init__(cls: Any, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(name, bases, namespace, **kwargs)
        _make_dataclass(cls)
        _register(cls)
        for key, value in namespace.items():
            if inspect.isfunction(value) and not key.startswith("__") and key not in cls.__dataclass_fields__:
                setattr(cls, key, _Method(value))

    @property
    def __signature__(cls: Any) -> inspect.Signature:
        return inspect.signature(types.MethodType(cls.__init__, cls))

    def __call__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        if cls.__abstractvars__:
            _core.fail("DTypeError", f"{cls.__name__} is abstract, since it lacks {sorted(cls.__abstractvars__)}")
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


class Module(metaclass=_ModuleType):
    """A frozen dataclass that is a tree of its fields, so every transform takes it as it is.

    Fields can be set only in `__init__`; `tree_at` gives a changed copy. After that, each `__check_init__` of the class
    and its bases is called. Transforms leave the functions, strings and Python numbers inside a module static.
    A bound method is a tree too.
    """

    def __init_subclass__(cls, strict: object = False, **kwargs: Any) -> None:
        """`strict` is accepted, and has no effect."""
        super().__init_subclass__(**kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        cls: Any = type(self)
        if id(self) not in _being_built:
            raise dataclasses.FrozenInstanceError(f"cannot set {cls.__name__}.{name}; tree_at gives a changed copy")
        if name not in cls.__dataclass_fields__:
            raise AttributeError(f"{cls.__name__} has no field {name!r}; declare it in the class, with its type")
        if isinstance(value, types.MethodType | BoundMethod) and value.__self__ is self:
            raise errors.ValueError(f"the field {cls.__name__}.{name} can't hold a method of its own module")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot delete {type(self).__name__}.{name}")

    def __repr__(self) -> str:
        return tree_pformat(self)

    def __eq__(self, other: object) -> Any:
        return tree_equal(self, other)

    def __hash__(self) -> int:
        return hash(tuple(tree_util.tree_leaves(self)))


class BoundMethod(Module):
    """A method of a module. Its leaves are the module's, so a transform that is given one sees them."""

    __func__: Callable[..., Any] = field(static=True)
    __self__: Module

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__qualname__"):
            raise AttributeError(f"a bound method has no attribute {name!r}")
        return getattr(self.__func__, name)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(types.MethodType(self.__func__, self.__self__))


def bind(function: Callable[..., Any], instance: Any) -> Callable[..., Any]:
    """`function` as a method of `instance`."""
    if not isinstance(instance, Module):
        return types.MethodType(function, instance)
    method = object.__new__(BoundMethod)
    vars(method).update(__func__=function, __self__=instance, __doc__=function.__doc__)
    return method


class Partial(Module):
    """`functools.partial` as a module. The function is a child too, so it may be a model."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def __init__(self, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func(*self.args, *args, **self.keywords | kwargs)


def module_update_wrapper(wrapper: _T, wrapped: Callable[..., Any] | None = None) -> _T:
    """A copy of a module, with the name and docstring of `wrapped`, or of its own `__wrapped__`.

    They aren't fields, so a module that is rebuilt from its leaves doesn't have them.
    """
    source = getattr(wrapper, "__wrapped__", None) if wrapped is None else wrapped
    if source is None:
        _core.fail("ValueError", f"{type(wrapper).__name__} needs a `__wrapped__` property that gives its function")
    named = object.__new__(type(wrapper))
    names = ("__module__", "__name__", "__qualname__", "__doc__")
    vars(named).update(vars(wrapper), **{name: getattr(source, name) for name in names if hasattr(source, name)})
    return named


_core.keep_numbers_static_in(Module)
