"""Finds the public names of the Python package and of the `lisse` command."""

import argparse
import collections.abc
import dis
import enum
import functools
import importlib
import inspect
import operator
import pkgutil
import typing
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import lisse
from lisse import _command, _core
from lisse._debug import explain, profile, stages
from lisse._transforms.jit import Jitted

# Importing these needs PyTorch or ONNX.
OPTIONAL = ("lisse.onnx.backend", "lisse.torch")
# Classes with no public name, whose instances users are given.
RESULTS = {
    "result of lisse.jit": Jitted,
    "result of lisse.jit.lower": stages.Lowered,
    "result of lisse.jit.lower.compile": stages.Compiled,
    "result of lisse.explain": explain.Report,
    "result of lisse.explain.kernels": explain.Kernel,
    "result of lisse.explain.unfused": explain.Unfused,
    "result of lisse.explain.breaks": explain.Break,
    "result of lisse.explain.collectives": explain.Collective,
    "result of lisse.explain.buffers": explain.Buffer,
    "result of lisse.profile": profile.Profile,
    "result of lisse.profile.kernels": profile.KernelTime,
    "result of lisse.Array.at": _core.Selection,
}
# Only Lisse makes these, so their constructors aren't public.
MADE_BY_LISSE = {"Exported", "Function", "Plan", "TorchFunction", *(cls.__name__ for cls in RESULTS.values())}
ANNOTATIONS = (typing, collections.abc, lisse.typing)
PROTOCOLS = {
    "__array__",
    "__bool__",
    "__dlpack__",
    "__enter__",
    "__float__",
    "__int__",
    "__iter__",
    "__len__",
    "__next__",
}
SPECIAL = PROTOCOLS | {name for name in vars(operator) if name.startswith("__") and name[2:-2] in vars(operator)}


def module_names(package: ModuleType = lisse) -> Iterator[str]:
    yield package.__name__
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), package.__name__ + "."):
        if "._" not in found.name and found.name not in OPTIONAL:
            yield from module_names(importlib.import_module(found.name))


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).split(".")[0] == "lisse"


def is_tool(name: str, value: Any) -> bool:
    """Whether a module has this only for its own use: another module, or a name for annotations."""
    if isinstance(value, ModuleType):
        return not value.__name__.startswith("lisse._core.")
    return name == "Array" or any(vars(each).get(name, ...) is value for each in ANNOTATIONS)


def contents(module: ModuleType) -> dict[str, Any]:
    """Without the package's other modules. Those of the extension, such as `stats.norm`, stay."""
    listed, values = getattr(module, "__all__", None), vars(module)
    names = listed or [name for name in values if name[0] != "_" and not is_tool(name, values[name])]
    found = {name: getattr(module, name) for name in sorted(names)}
    return {name: x for name, x in found.items() if not (isinstance(x, ModuleType) and is_tool(name, x))}


def own_bases(value: Any) -> list[type]:
    """Lisse's classes among those that a class derives from, or that an object is an instance of."""
    cls = value if isinstance(value, type) else type(value)
    return [] if cls is _core.Function else [base for base in cls.__mro__ if is_ours(base)]


def members(value: Any) -> dict[str, Any]:
    """Those of a module, a class or an object. A field, or an attribute that `__init__` sets, has the value None."""
    if isinstance(value, ModuleType):
        return contents(value)
    found: dict[str, Any] = {}
    for base in reversed(own_bases(value)):
        found |= dict.fromkeys(inspect.get_annotations(base))
        if inspect.isfunction(initializer := vars(base).get("__init__")):
            steps = dis.get_instructions(inspect.unwrap(initializer))
            found |= dict.fromkeys(step.argval for step in steps if step.opname == "STORE_ATTR")
        found |= {name: member for name, member in vars(base).items() if name not in inspect.get_annotations(base)}
    return {name: found[name] for name in sorted(found) if not name.startswith("_") or name in SPECIAL}


def is_method(member: Any) -> bool:
    return inspect.isfunction(member) or isinstance(member, _core.Function | classmethod | staticmethod)


def is_property(member: Any) -> bool:
    return isinstance(member, property | functools.cached_property)


def method_signature(method: Any) -> inspect.Signature:
    signature = inspect.signature(getattr(method, "__func__", method))
    parameters = list(signature.parameters.values())
    return signature if isinstance(method, staticmethod) else signature.replace(parameters=parameters[1:])


def signature_of(value: Any) -> inspect.Signature | None:
    """None for what can't be called, and for what another library defines, since that varies with its version."""
    if not isinstance(value, type):
        return inspect.signature(value) if callable(value) and is_ours(value) else None
    for base in [] if issubclass(value, enum.Enum) or value.__name__ in MADE_BY_LISSE else own_bases(value):
        for name in ("__init__", "__new__"):
            if is_method(constructor := vars(base).get(name)):
                return method_signature(getattr(constructor, "__func__", constructor))
    return None


def parameters_text(signature: inspect.Signature) -> str:
    words = []
    for each in signature.parameters.values():
        if each.kind == each.KEYWORD_ONLY and not {"*", "*args"} & set(words):
            words.append("*")
        nameless = {each.POSITIONAL_ONLY: "_", each.VAR_POSITIONAL: "*args", each.VAR_KEYWORD: "**kwargs"}
        words.append(nameless.get(each.kind, each.name) + ("" if each.default is each.empty else "="))
    return f"({', '.join(words)})"


def lines_of(path: str, value: Any) -> Iterator[str]:
    signature = signature_of(value)
    yield path if signature is None else path + parameters_text(signature)
    inside = members(value)
    if isinstance(value, ModuleType):
        for name, member in inside.items():
            yield from lines_of(f"{path}.{name}", member)
        return
    methods = {name: x for name, x in inside.items() if is_method(x) and name not in SPECIAL - {"__call__"}}
    if others := [name for name in inside if name not in methods]:
        yield f"{path}{{{', '.join(others)}}}"
    for name, method in methods.items():
        yield f"{path}.{name}{parameters_text(method_signature(method))}"


def module_lines(name: str) -> list[str]:
    owners = {name: importlib.import_module(name)} | (RESULTS if name == "lisse" else {})
    return [line for path, owner in owners.items() for line in lines_of(path, owner)]


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    parsers = {}
    for name, module in _command.SUBCOMMANDS.items():
        parsers[name] = argparse.ArgumentParser(prog=f"lisse {name}", description=module.__doc__)
        module.configure(parsers[name])
    return parsers


def command_lines() -> Iterator[str]:
    """A subcommand is written as a function whose keywords are its flags."""
    for parser in command_parsers().values():
        mark = {action: "" if action.required else "=" for action in parser._actions}
        positional = ["_" + mark[action] for action in mark if not action.option_strings]
        flags = [flag + mark[action] for action in mark for flag in action.option_strings]
        yield f"{parser.prog}({', '.join([*positional, '*', *flags])})"


def undocumented(module_name: str) -> Iterator[str]:
    """The module, and its functions, classes, methods and properties, that have no docstring."""

    def visit(path: str, value: Any) -> Iterator[str]:
        is_module = isinstance(value, ModuleType)
        needs_text = is_module or (callable(value) and is_ours(value))
        # A dataclass or a named tuple that has none gets its signature as one.
        text = (value.__doc__ or "").strip()
        if needs_text and (not text or (isinstance(value, type) and text.startswith(value.__name__ + "("))):
            yield path
        for name, member in members(value).items():
            if is_module:
                yield from visit(f"{path}.{name}", member)
            elif (is_method(member) or is_property(member)) and name not in SPECIAL and not description(value, name):
                yield f"{path}.{name}"

    return visit(module_name, importlib.import_module(module_name))


def description(owner: Any, name: str) -> str:
    """A method's docstring, or that of the one that it overrides."""
    texts = (vars(base)[name].__doc__ for base in own_bases(owner) if name in vars(base))
    return inspect.cleandoc(next(filter(None, texts), ""))
