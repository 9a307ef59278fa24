"""Files that appear whole or not at all."""

import os
from collections.abc import Callable
from typing import IO

from lisse import _core


def write_atomically(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    def fill(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as file:
            write(file)

    _core.io.write_atomically(path, fill)
