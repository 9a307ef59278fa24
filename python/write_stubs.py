"""Writes the type stubs of `lisse._core` from the signatures that its functions carry.

Usage: python write_stubs.py FOLDER, where FOLDER holds the built package.
"""

import importlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

# The names that a signature may use, besides builtins and the classes of its own module.
HEADER = """\
import builtins
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal, NoReturn

import numpy as np

from lisse.optim._base import GradientTransformation, MaskOrFn, Optimizer, ScalarOrSchedule, Schedule
from lisse.typing import ArrayLike, Axis, DType, DTypeLike, PyTree, Shape
"""


def qualified(signature: str, shadowed: set[str]) -> str:
    """Spells out the builtin types that a function beside this one hides, as `lax.complex` hides `complex`."""
    for name in shadowed & {"bool", "int", "float", "complex", "slice", "list", "tuple", "type", "set"}:
        signature = re.sub(rf"(?<![\w.'\"]){name}\b(?!:)", f"builtins.{name}", signature)
    return signature


def members(scope: Any, function_type: type, indent: str = "") -> Iterator[str]:
    """The lines that declare what a module or a class holds."""
    contents = dict(vars(scope))
    for name, value in contents.items():
        is_property = isinstance(value, property)
        function = value.fget if is_property else value
        if isinstance(function, function_type):
            entry: Any = function
            entry.__signature__  # noqa: B018 - fails if the C++ function doesn't match its signature
            if is_property:
                yield f"{indent}@property"
            yield f"{indent}def {name}{qualified(entry._declaration, set(contents))}:"
            yield f"{indent}    {entry.__doc__!r}"
        elif isinstance(value, type) and not name.startswith("__"):
            yield f"{indent}class {name}:"
            yield f"{indent}    {value.__doc__ or ''!r}"
            yield from (f"{indent}    {line}" for line in getattr(value, "_slot_declarations", "").splitlines())
            yield from members(value, function_type, indent + "    ")
        elif isinstance(value, bool | int | float | str) and not name.startswith("_"):
            yield f"{indent}{name}: builtins.{type(value).__name__}"


def main(folder: Path) -> None:
    # An empty parent keeps the package's own Python code, which a wheel's build folder lacks, from running.
    package = ModuleType("lisse")
    package.__path__ = [str(folder / "lisse")]
    sys.modules["lisse"] = package
    core = importlib.import_module("lisse._core")
    modules = {name: value for name, value in vars(core).items() if isinstance(value, ModuleType)}
    target = folder / "lisse" / "_core"
    target.mkdir(exist_ok=True)
    for name, module in {**modules, "__init__": core}.items():
        imports = [f"from . import {sub} as {sub}" for sub in modules] if module is core else ["from . import Array"]
        lines = [HEADER, *imports, "", *members(module, core.Function), ""]
        (target / f"{name}.pyi").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
