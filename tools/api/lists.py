"""Rewrites the lists of the public API in tests/api. It needs clang, PyTorch and ONNX; `make api` runs it.

Each line of a list is one of these:

    name                     something that exists
    name(a, b=, *, c=)       a function. `=` marks a default, and `_` an argument that is passed only by position
    name(A, B=) -> C         the same in C++, by types
    name{a, b}               fields, attributes or enumerators
    kind name                a route, a field, a metric, a variable or a setting: see interface_names.py
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cpp_names
import python_names

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "api"
LINE = re.compile(r"(?P<name>.*?operator\(\)|[^({]*)(?:\((?P<call>.*)\)(?P<result> -> .*)?|\{(?P<members>.*)\})?")


class Parameters(NamedTuple):
    positional: list[str]
    keywords: list[str]
    variadic: set[str]


def items(text: str) -> list[str]:
    """Splits at the commas that no bracket encloses."""
    found: list[str] = []
    for piece in filter(None, text.split(", ")):
        if found and sum(map(found[-1].count, "<(")) > sum(map(found[-1].count, ">)")):
            found[-1] += ", " + piece
        else:
            found.append(piece)
    return found


def parameters_of(text: str) -> Parameters:
    words = items(text)
    end = next((i for i, word in enumerate(words) if word.startswith("*")), len(words))
    keywords = [word for word in words[end:] if not word.startswith("*")]
    return Parameters(words[:end], keywords, {"*args", "**kwargs"} & set(words))


def takes_every_call(new: Parameters, old: Parameters) -> bool:
    def serves(now: str, before: str) -> bool:
        is_same = before.rstrip("=") in ("_", now.rstrip("="))
        return is_same and (now.endswith("=") or not before.endswith("="))

    count = len(old.positional)
    rest = new.positional[count:] + new.keywords
    return (
        len(new.positional) >= count
        and all(map(serves, new.positional, old.positional))
        and all(any(serves(now, before) for now in rest) for before in old.keywords)
        and all(now.endswith("=") or now in old.keywords for now in rest)
        and new.variadic >= old.variadic
        and ("*args" not in old.variadic or len(new.positional) == count)
    )


def keeps(new: re.Match[str], old: re.Match[str]) -> bool:
    if old["call"] is not None:
        fits = new["call"] is not None and takes_every_call(parameters_of(new["call"]), parameters_of(old["call"]))
        return fits and old["result"] in (None, new["result"])
    if old["members"] is not None:
        remaining = iter(items(new["members"] or ""))  # so that their order counts
        return new["members"] is not None and all(member in remaining for member in items(old["members"]))
    return True


def parsed(line: str) -> re.Match[str]:
    match = LINE.fullmatch(line)
    if match is None:
        raise ValueError(f"this is no line of a list of the API: {line}")
    return match


def broken(recorded: Iterable[str], current: Iterable[str]) -> list[str]:
    """The recorded lines that nothing serves any longer."""
    by_name = defaultdict(list)
    for new in map(parsed, current):
        by_name[new["name"]].append(new)
    return [old[0] for old in map(parsed, recorded) if not any(keeps(new, old) for new in by_name[old["name"]])]


def recorded(folder: str) -> list[str]:
    paths = sorted((FOLDER / folder).glob("*.txt"))
    return [line for path in paths for line in path.read_text(encoding="utf-8").splitlines()]


def python_lines() -> list[str]:
    lines = [line for name in python_names.module_names() for line in python_names.module_lines(name)]
    return [*lines, *python_names.command_lines()]


def optional_lines() -> list[str]:
    return [line for name in python_names.OPTIONAL for line in python_names.module_lines(name)]


def write(folder: str, lines: list[str]) -> None:
    """A file for each large module or namespace, one for the types outside any, and one for the rest."""
    groups = defaultdict(list)
    for line in lines:
        large = re.match(r"lisse(?:\.|::)(?:(lax|models|nn|numpy|optim|random|scipy|train)\b|[A-Z])", line)
        groups[(large[1] or "types") if large else "others"].append(line + "\n")
    (FOLDER / folder).mkdir(exist_ok=True)
    for name, group in groups.items():
        (FOLDER / folder / f"{name}.txt").write_text("".join(group), encoding="utf-8")


def update(folder: str, lines: list[str]) -> None:
    for line in broken(recorded(folder), lines):
        print("this breaks programs that use", line)
    write(folder, lines)


def main() -> None:
    update("cpp", cpp_names.lines())
    update("python", python_lines())
    update("extras", optional_lines())


if __name__ == "__main__":
    main()
