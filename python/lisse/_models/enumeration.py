"""Named choices that may be traced, such as the outcome of a solver."""

from typing import Any, TypeVar

import numpy as np

from lisse import _core
from lisse import numpy as jnp
from lisse._debug.checks import branched_error_if
from lisse._models.module import Module, field
from lisse.typing import ArrayLike

_Tree = TypeVar("_Tree")


class EnumerationItem(Module):
    """A member of an `Enumeration`. Its one leaf is its number."""

    _value: Any
    _enumeration: "_EnumerationType" = field(static=True)

    def __eq__(self, other: object) -> Any:
        return self._value == self._enumeration._number_of(other)

    def __ne__(self, other: object) -> Any:
        return self._value != self._enumeration._number_of(other)

    def __hash__(self) -> int:
        return hash(int(self._value))

    def __repr__(self) -> str:
        is_known = isinstance(self._value, np.generic | np.ndarray)
        return f"{self._enumeration.__name__}<{self._enumeration[self] if is_known else repr(self._value)}>"

    def error_if(self, token: _Tree, pred: ArrayLike) -> _Tree:
        """`error_if`, with this member's message."""
        return branched_error_if(token, pred, self._value, list(self._enumeration._messages.values()))


class _EnumerationType(type):
    _messages: dict[str, str]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        inherited = {key: text for base in bases for key, text in getattr(base, "_messages", {}).items()}
        own = {key: text for key, text in namespace.items() if not key.startswith("__")}
        if wrong := [key for key, text in own.items() if not isinstance(text, str) or key in inherited]:
            _core.fail("ValueError", f"the members {wrong} of {name} need new names, and strings as their messages")
        cls._messages = inherited | own
        for number, key in enumerate(cls._messages):
            setattr(cls, key, EnumerationItem(np.int32(number), cls))

    def __len__(cls) -> int:
        return len(cls._messages)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, EnumerationItem) and value._enumeration is cls

    def __getitem__(cls, item: EnumerationItem) -> Any:
        """The member's message, or nested lists of them for a batch."""
        return np.array(list(cls._messages.values()))[np.asarray(cls._number_of(item))].tolist()

    def _number_of(cls, item: Any) -> Any:
        if not cls.__instancecheck__(item):
            _core.fail("ValueError", f"a member of {cls.__name__} is needed, not {item!r:.80}")
        return item._value

    def where(cls, pred: ArrayLike, a: EnumerationItem, b: EnumerationItem) -> EnumerationItem:
        """`a` if `pred` holds, else `b`."""
        return EnumerationItem(jnp.where(pred, cls._number_of(a), cls._number_of(b)), cls)

    def promote(cls, item: EnumerationItem) -> EnumerationItem:
        """A member of a base class, as a member of this one."""
        if not isinstance(item, EnumerationItem) or item._enumeration not in cls.__mro__:
            _core.fail("ValueError", f"{cls.__name__} doesn't inherit {item!r:.80}")
        numbers = [list(cls._messages).index(key) for key in item._enumeration._messages]
        return EnumerationItem(jnp.asarray(numbers, np.int32)[item._value], cls)


class Enumeration(metaclass=_EnumerationType):
    """Each `name = "message"` in a subclass becomes a member, which transforms and loops take as they do an array.

    Members compare with `==`. The class has `where(pred, a, b)`, `promote(member_of_a_base)` and `cls[member]`, which
    is the message.
    """
