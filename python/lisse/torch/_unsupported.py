"""Telling the user of operators that Lisse lacks."""

import warnings
from collections.abc import Sequence
from typing import NoReturn

from torch.fx import Node

from lisse import errors
from lisse.torch._nodes import foreign_kind, source_line


class UnsupportedOperatorError(errors.Error, NotImplementedError):
    """A model has operators that Lisse lacks, and they may not run in PyTorch."""


class FallbackWarning(UserWarning):
    """An operator that Lisse lacks runs in PyTorch."""


_reported: set[str] = set()


def _by_name(nodes: Sequence[Node]) -> dict[str, str]:
    """Each operator, and where the model first calls it."""
    places: dict[str, str] = {}
    for node in nodes:
        kind, line = foreign_kind(node), source_line(node)
        name = f"{node.target} on {kind}" if kind else str(node.target)
        places.setdefault(name, f", at {line[0]}:{line[1]}" if line else "")
    return places


def refuse(nodes: Sequence[Node], hint: str) -> NoReturn:
    listed = "".join(f"\n  {name}{place}" for name, place in _by_name(nodes).items())
    raise UnsupportedOperatorError(f"Lisse lacks these operators of PyTorch:{listed}\n  hint: {hint}")


def report_once(nodes: Sequence[Node]) -> None:
    for name, place in _by_name(nodes).items():
        if name not in _reported:
            _reported.add(name)
            warnings.warn(f"Lisse lacks {name}, which runs in PyTorch instead{place}", FallbackWarning, stacklevel=1)
