"""Equinox's files: the leaves of a tree as .npy records, one after another, without names."""

import os
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from lisse import _core, dtypes, random, tree, tree_util
from lisse._core import Array
from lisse._files.atomic import write_atomically
from lisse._models.filters import IsLeaf, has_array_type, is_array_like
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse.typing import PyTree

PathOrFile = str | os.PathLike[str] | IO[bytes]

# NumPy reads a header as Python source.
_SIGNS_OF_DAMAGE = (ValueError, TypeError, EOFError, MemoryError, OverflowError, SyntaxError, TokenError)


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, Array | ShapeDtypeStruct) and leaf.dtype == dtypes.key_dtype


def default_serialise_filter_spec(f: IO[bytes], x: Any) -> None:
    """Writes a leaf if it is an array or a number."""
    if is_array_like(x):
        np.save(f, random.key_data(x) if _is_key(x) else x, allow_pickle=False)


def default_deserialise_filter_spec(f: IO[bytes], x: Any) -> Any:
    """Reads a leaf of the same kind as `x`, if that is an array or a number."""
    if not is_array_like(x) and not isinstance(x, ShapeDtypeStruct):
        return x
    data = np.lib.format.read_array(f, allow_pickle=False)
    data = data.view(dtypes.bfloat16) if data.dtype == "V2" else data
    if isinstance(x, Array | ShapeDtypeStruct):
        return random.wrap_key_data(data) if _is_key(x) else _core.to_array(data, data.dtype)
    return data if isinstance(x, np.ndarray) else data[()] if isinstance(x, np.generic) else type(x)(data.item())


def _with_suffix(path: str | os.PathLike[str]) -> Path:
    return Path(path) if Path(path).suffix else Path(path).with_suffix(".eqx")


def _visit(action: Callable[[Any, str, Any], Any], filter_spec: PyTree, pytree: PyTree, is_leaf: IsLeaf) -> PyTree:
    """The tree of `action(spec, path, leaf)`, made in the order of the leaves."""

    def under(prefix: tree.KeyPath, spec: Any, subtree: PyTree) -> PyTree:
        def at(path: tree.KeyPath, leaf: Any) -> Any:
            return action(spec, tree_util.keystr(prefix + path) or "the root", leaf)

        return tree.map_with_path(at, subtree, is_leaf=is_leaf)

    return tree.map_with_path(under, filter_spec, pytree)


def tree_serialise_leaves(
    path_or_file: PathOrFile,
    pytree: PyTree,
    filter_spec: PyTree = default_serialise_filter_spec,
    is_leaf: IsLeaf = None,
) -> None:
    """Writes the tree's arrays and numbers in Equinox's format. `save` also stores their names, so prefer that.

    A path with no suffix gets `.eqx`, and is written atomically. `filter_spec` is a prefix of the tree, made of
    functions that write a leaf to a file.
    """
    if not isinstance(path_or_file, str | os.PathLike):
        _visit(lambda spec, _, leaf: spec(path_or_file, leaf), filter_spec, pytree, is_leaf)
        return
    write_atomically(_with_suffix(path_or_file), lambda file: tree_serialise_leaves(file, pytree, filter_spec, is_leaf))


def _type_of(leaf: Any) -> str:
    return f"{leaf.dtype}{list(leaf.shape)}" if has_array_type(leaf) else type(leaf).__name__


def tree_deserialise_leaves(
    path_or_file: PathOrFile,
    like: PyTree,
    filter_spec: PyTree = default_deserialise_filter_spec,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """`like`, with the leaves that `tree_serialise_leaves` wrote, here or in Equinox.

    Raises FileError if the file is damaged, or a leaf's shape or dtype differs. A file object may hold more afterwards.
    """
    if isinstance(path_or_file, str | os.PathLike):
        with _with_suffix(path_or_file).open("rb") as file:
            result = tree_deserialise_leaves(file, like, filter_spec, is_leaf)
            if filter_spec is default_deserialise_filter_spec and file.read(1):
                _core.fail("FileError", f"{file.name!r} has more leaves than the tree that it is loaded into")
            return result
    source = repr(name) if isinstance(name := getattr(path_or_file, "name", None), str) else "the file"

    def read(spec: Any, path: str, leaf: Any) -> Any:
        try:
            loaded = spec(path_or_file, leaf)
        except _SIGNS_OF_DAMAGE as error:
            _core.fail("FileError", f"cannot read the leaf at {path} from {source}: {error}")
        if _type_of(loaded) != _type_of(leaf):
            _core.fail(
                "FileError", f"the leaf at {path} is {_type_of(loaded)} in {source}, but {_type_of(leaf)} in `like`"
            )
        return loaded

    return _visit(read, filter_spec, like, is_leaf)
