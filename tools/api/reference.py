"""Writes the reference of the public API as one page: reference.py FILE.

Python's part comes from signatures and docstrings, the command's from its help, and that of C++ from the headers.
"""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from types import ModuleType
from typing import Any

import cpp_names
import python_names

import lisse

STYLE = """
:root { color-scheme: light dark }
body { margin: 0; font: 15px/1.45 system-ui, sans-serif; display: flex }
nav { position: sticky; top: 0; flex: none; height: 100vh; overflow: auto; padding: 0 1em; background: #8881 }
nav a { display: block; text-decoration: none }
main { min-width: 0; max-width: 66em; padding: 0 2em }
h2 { border-top: 1px solid #8888; padding-top: 1em }
dt { font: 13px/1.45 monospace; margin-top: 1em; padding-left: 2em; text-indent: -2em }
dt a { font-weight: bold; text-decoration: none }
dd, p { white-space: pre-wrap }
pre { overflow: auto; font-size: 13px }
pre i { color: #398639 }
"""


class Spelled(str):
    """An annotation that is text already, and so needs no quotes."""

    def __repr__(self) -> str:
        return self


def signature_text(signature: inspect.Signature | None) -> str:
    def plain(annotation: Any) -> Any:
        return Spelled(annotation) if isinstance(annotation, str) else annotation

    if signature is None:
        return ""
    parameters = [each.replace(annotation=plain(each.annotation)) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=parameters, return_annotation=plain(signature.return_annotation)))
    for alias in ("ArrayLike", "DTypeLike"):  # Python has expanded them
        text = text.replace(inspect.formatannotation(getattr(lisse.typing, alias)), alias)
    text = re.sub(r"<function (\S+)[^>]*>", r"\1", re.sub(r"<[\w.]+ object at \w+>", "...", text))
    return re.sub(r"\b(lisse(\.\w+)*\._\w+(\.[a-z]\w*)*|collections\.abc|typing)\.", "", text)


def prose(text: str | None) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(inspect.cleandoc(text or "")))


def entry(path: str, name: str, signature: inspect.Signature | None, text: str | None) -> str:
    link = f'<a href="#{path}">{name}</a>'
    return f'<dt id="{path}">{link}{escape(signature_text(signature))}</dt><dd>{prose(text)}</dd>'


def class_members(path: str, cls: type) -> Iterator[str]:
    attributes = []
    for name, member in python_names.members(cls).items():
        if name in python_names.SPECIAL and name != "__call__":
            continue
        if python_names.is_method(member) or python_names.is_property(member):
            signature = python_names.method_signature(member) if python_names.is_method(member) else None
            yield entry(f"{path}.{name}", name, signature, python_names.description(cls, name))
        else:
            attributes.append(name)
    if attributes:
        yield f"<dt>Attributes: {', '.join(attributes)}</dt>"


def module_entries(path: str, module: ModuleType) -> Iterator[str]:
    for name, value in python_names.contents(module).items():
        full = f"{path}.{name}"
        has_text = isinstance(value, ModuleType) or python_names.is_ours(value)
        yield entry(full, full, python_names.signature_of(value), value.__doc__ if has_text else "")
        if isinstance(value, ModuleType):
            yield from module_entries(full, value)
        elif isinstance(value, type):
            yield f"<dd><dl>{''.join(class_members(full, value))}</dl></dd>"


def module_section(name: str) -> str:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        return f"<p>This part is written only where it can be imported. {escape(str(error))}</p>"
    return f"<p>{prose(module.__doc__)}</p><dl>{''.join(module_entries(name, module))}</dl>"


def header_section(path: Path) -> str:
    """The header without what is private, or the bodies of its longer functions. It relies on clang-format's layout."""
    text = path.read_text(encoding="utf-8")
    for pattern, kept in [
        (r"(^//[^\n]*\n)*^namespace ((?:\w+::)*detail) \{$.*?^\}  // namespace \2\n", ""),
        (r"^( *) private:\n.*?^(?=\1\};| \1public:)", ""),
        (r"^( *)([^\s/][^\n]*?(?:\n\1 +[^\n;]*?)*?\)(?: const| noexcept)*) \{\n.*?^\1\}$", r"\1\2;"),
        (r"^#pragma once\n|^#include <[^\n]*\n", ""),
        (r"\n{3,}", "\n\n"),
    ]:
        text = re.sub(pattern, kept, text, flags=re.MULTILINE | re.DOTALL)
    return "<pre>" + re.sub(r"//.*", r"<i>\g<0></i>", escape(text)) + "</pre>"


def page() -> str:
    modules = sorted([*python_names.module_names(), *python_names.OPTIONAL])
    parsers = python_names.command_parsers().values()
    parts = {
        "Python": {name: module_section(name) for name in modules},
        "The command": {each.prog: f"<pre>{escape(each.format_help())}</pre>" for each in parsers},
        "C++": {str(path.relative_to(cpp_names.INCLUDE)): header_section(path) for path in cpp_names.headers()},
    }
    index, body = [], []
    for title, sections in parts.items():
        index.append(f"<h3>{title}</h3>")
        for name, section in sections.items():
            anchor = "part-" + name.replace(" ", "-")
            index.append(f'<a href="#{anchor}">{name}</a>')
            body.append(f'<h2 id="{anchor}">{name}</h2>{section}\n')
    title = f"Lisse {lisse.__version__}: reference"
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>'
    return f"{head}<nav>{''.join(index)}</nav><main><h1>{title}</h1>{''.join(body)}</main></html>\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
