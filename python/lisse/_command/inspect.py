"""Lists the tensors of a file or of a model, with their types and sizes.

Only headers are read, but a model on the Hugging Face Hub is downloaded first.
"""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from lisse import _core, io
from lisse._command.arguments import integer, path
from lisse.models import _hub


def configure(parser: ArgumentParser) -> None:
    text = "a safetensors, .npy or .npz file, a model's folder, or a name on the Hub"
    parser.add_argument("source", metavar="FILE_OR_MODEL", type=path, help=text)
    parser.add_argument("--depth", metavar="N", type=integer(1), help="names whose first N parts agree share a row")


def _files(source: str) -> list[Path]:
    is_file = os.path.lexists(source) or source.endswith((".safetensors", ".npy", ".npz"))
    if is_file and not os.path.isdir(source):
        return [Path(source)]
    folder = _hub.resolve_weights(source)
    return [folder / name for name in _core.models.weight_files(folder)]


def _natural_order(name: str) -> list[str]:
    """Layer 2 comes before layer 10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in name.split(".")]


def _printable(name: str) -> str:
    """A file may name its tensors anything, commands to the terminal included."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def run(flags: Namespace) -> int:
    files = [io.TensorFile(each, mmap=False) for each in _files(flags.source)]
    rows = sorted(((name, file.type(name)) for file in files for name in file), key=lambda row: _natural_order(row[0]))
    print(_core.layers.summary_table([_printable(name) for name, _ in rows], [kind for _, kind in rows], flags.depth))
    return 0
