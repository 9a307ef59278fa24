"""Checked types for the subcommands' arguments."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"{text} is not between {least} and {most}")
        return int(text)

    return integer


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def path(text: str) -> str:
    if not text:
        raise ArgumentTypeError("a path can't be empty")
    return text
