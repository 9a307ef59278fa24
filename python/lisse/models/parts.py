"""The classes that a `Model` is made of. They hold layers, and are not called themselves.

Each has the name and the fields of a struct in lisse/models/parts.h. `print(model)` shows them.
"""

from typing import TYPE_CHECKING, Any

from lisse._core import models
from lisse._models.module import Module, field

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


def _part(name: str, fields: tuple[str, ...]) -> Any:
    # A part that a model lacks is None, and so isn't printed.
    namespace = {each: field(metadata={"rare": True}) for each in fields}
    doc = f"A part of a model, with the fields {', '.join(fields)}."
    namespace |= {"__annotations__": dict.fromkeys(fields, Any), "__module__": __name__, "__doc__": doc}
    return type(name, (Module,), namespace)


_CLASSES = {name: _part(name, fields) for name, fields in models.part_fields().items()}
globals().update(_CLASSES)
__all__ = list(_CLASSES)
