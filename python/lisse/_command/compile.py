"""Compiles an exported function or an ONNX model to a library with a C header.

The library needs no LLVM, Python or compiler when it runs. Making it needs cc and binutils.
"""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import OrderedDict
from pathlib import Path

import lisse
from lisse import errors
from lisse._command.arguments import integer, path

EXPORT_MAGIC = b"\x89LISSEFN"


def _size(text: str) -> tuple[str, int]:
    name, equals, size = text.rpartition("=")
    if not (name and equals and size.strip().isdecimal()):
        raise ArgumentTypeError(f"{text} is not a name and a size, such as batch=8")
    return name.strip(), integer(1, 2**62)(size)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", type=path, help="what Exported.save wrote, or an ONNX file")
    add("--out", metavar="DIR", type=path, help="the folder for the library (default: FILE without its suffix)")
    add("--size", metavar="NAME=N", type=_size, action="append", default=[], help="give one for each named size")
    add("--name", help="of the library, and the prefix of its functions (default: from the name of FILE)")
    add("--target", choices=["sse", "avx2", "avx512", "neon"], help="(default: the widest that this processor has)")


def run(flags: Namespace) -> int:
    sizes = dict(flags.size)
    if len(sizes) < len(set(flags.size)):
        raise errors.ValueError("--size gives one name two sizes")
    file = Path(flags.file)
    folder = flags.out or (file.with_suffix("") if file.suffix else f"{file}-library")
    words = re.findall("[A-Za-z0-9]+", file.stem[:80])
    name = flags.name or "_".join(words if words and words[0][0].isalpha() else ["model", *words])
    with open(file, "rb") as contents:
        is_exported = contents.read(len(EXPORT_MAGIC)) == EXPORT_MAGIC
    if is_exported:
        lisse.export.load(file).compile_to(folder, sizes=sizes, name=name, target=flags.target)
    else:
        _exported_onnx(file, sizes).compile_to(folder, name=name, target=flags.target)
    for pattern in ("{}.h", "lib{}.so", "lib{}.a", "{}.weights"):
        print(os.path.join(folder, pattern.format(name)))
    return 0


def _exported_onnx(file: Path, sizes: dict[str, int]) -> "lisse.export.Exported":
    model, params = lisse.onnx.load(file)
    if unranked := [port.name for port in model.inputs if port.shape is None]:
        raise errors.ValueError(f"'{file}' gives no shape for its input {unranked[0]}")
    names = sorted({size for port in model.inputs for size in port.shape or () if isinstance(size, str)})
    if names != sorted(sizes):
        raise errors.ValueError(f"'{file}' has the named sizes {names}, but --size gives {sorted(sizes)}")

    def run(input: dict[str, lisse.Array]) -> dict[str, lisse.Array]:
        results = model(params, *input.values())
        results = results if isinstance(results, tuple) else (results,)
        return OrderedDict(zip((port.name for port in model.outputs), results, strict=True))

    def struct(port: "lisse.onnx.Port") -> lisse.ShapeDtypeStruct:
        assert port.dtype is not None  # only an output may lack one
        return lisse.ShapeDtypeStruct([sizes[n] if isinstance(n, str) else n for n in port.shape or ()], port.dtype)

    return lisse.export.export(run)(OrderedDict((port.name, struct(port)) for port in model.inputs))
