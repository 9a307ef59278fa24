"""Checked types for the subcommands' arguments."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"{text} is not between {least} and {most}")
        return int(text)

    return integer


def number(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= float(text) <= most:
            raise ArgumentTypeError(f"{text} is not between {least} and {most}")
        return float(text)

    return number


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def path(text: str) -> str:
    if not text:
        raise ArgumentTypeError("a path can't be empty")
    return text


def add_model_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=path, help="a folder, a name on the Hugging Face Hub, or a run of `lisse train`")
    add("--revision", help="a branch, tag or commit on the Hub")
    add("--dtype", choices=["float32", "bfloat16", "float16", "auto"], help="of the weights (default: float32)")
    add("--quantize", choices=["int8", "int4"], help="round the weights while they are loaded")
