"""Lists what is public besides code: the server's routes, fields and metrics, the variables and the settings.

It needs the server's packages; `make api` runs it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import lists

from lisse import config
from lisse._serve import app, metrics, protocol

ROOT = Path(__file__).resolve().parents[2]


def found_in(pattern: str, *globs: str) -> list[str]:
    texts = (path.read_text(encoding="utf-8") for glob in globs for path in ROOT.glob(glob))
    return sorted({name for text in texts for name in re.findall(pattern, text)})


def route_lines() -> Iterator[str]:
    routes: list[Any] = app.application(mock.Mock(), api_key=None).routes
    for route in routes:
        yield from (f"route {method} {re.sub('{.*}', 'NAME', route.path)}" for method in sorted(route.methods))


def field_lines() -> Iterator[str]:
    """Those that the server reads from a request, and those that it lets pass."""
    read = found_in(r'(?:fields\.\w+|self\.take|stream_options\.get)\(\s*"(\w+)"', "python/lisse/_serve/*.py")
    return (f"field {name}" for name in sorted({*read, *protocol.IGNORED, *protocol.NEUTRAL}))


def metric_lines() -> Iterator[str]:
    return (f"metric {name}" for name in re.findall(r"# TYPE (.*)", metrics.Metrics().text(0, 0)))


def variable_lines() -> Iterator[str]:
    sources = "src/**/*.cpp", "src/**/*.h", "python/bindings/**/*.cpp", "python/lisse/**/*.py"
    return (f"variable {name}" for name in found_in(r'"(LISSE_(?!TEST_)\w+)"', *sources))


def setting_lines() -> Iterator[str]:
    """Those that `lisse.config` describes and can read, with or without JAX's prefix."""
    for name in sorted(set(re.findall(r"`(\w+)`", config.__doc__ or ""))):
        yield from (f"setting {spelling}" for spelling in (name, f"jax_{name}") if is_setting(spelling))


def is_setting(name: str) -> bool:
    try:
        config.read(name)
    except AttributeError:
        return False
    return True


def lines() -> list[str]:
    return [*route_lines(), *field_lines(), *metric_lines(), *variable_lines(), *setting_lines()]


if __name__ == "__main__":
    lists.update("interfaces", lines())
