"""`save` and `load`."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lisse import _core, errors, tree, tree_util
from lisse._core import Array
from lisse._core import io as core
from lisse._files import outline
from lisse._models.filters import has_array_type
from lisse.typing import PyTree

FilePath = str | bytes | os.PathLike[str]

_OUTLINE = "lisse.tree"
_ARRAY_KINDS = ("array", "numpy", "scalar")


def _kind_of(leaf: Any) -> str:
    return "numpy" if isinstance(leaf, np.ndarray) else "scalar" if isinstance(leaf, np.generic) else "array"


def _as_kind(array: Array, kind: str, as_view: bool) -> Any:
    if kind == "array":
        return array
    data = np.asarray(array) if as_view else np.array(array)
    return data if kind == "numpy" else data[()]


class NamedLeaves:
    """A flattened tree, with the places of its arrays and of its plain values, by their names in a file."""

    def __init__(self, pytree: PyTree) -> None:
        found, self.structure = tree.flatten_with_path(pytree)
        self.paths, self.leaves = [path for path, _ in found], [leaf for _, leaf in found]
        self.tensors = self._named([i for i, leaf in enumerate(self.leaves) if has_array_type(leaf)])
        self.values = self._named([i for i, leaf in enumerate(self.leaves) if outline.is_value(leaf)])

    def _named(self, places: list[int]) -> dict[str, int]:
        paths = [[str(outline.label(key)) for key in self.paths[i]] for i in places]
        return dict(zip(core.tensor_names(paths), places, strict=True))

    def arrays(self) -> list[tuple[str, Array]]:
        """Each array with its name. NumPy's keep their dtypes."""
        return [(name, self._array(name, self.leaves[i])) for name, i in self.tensors.items()]

    @staticmethod
    def _array(name: str, leaf: Any) -> Array:
        if isinstance(leaf, Array):
            return leaf
        try:
            return _core.to_array(leaf, leaf.dtype)
        except errors.DTypeError:
            _core.fail("DTypeError", f"cannot save {name!r}, which is a {type(leaf).__name__} of dtype {leaf.dtype}")

    def with_arrays(self, arrays: Sequence[Array | None], as_views: bool = False) -> PyTree:
        """The tree with other arrays, each of the kind that it replaces. None leaves one as it is."""
        leaves = list(self.leaves)
        for i, array in zip(self.tensors.values(), arrays, strict=True):
            if array is not None:
                leaves[i] = _as_kind(array, _kind_of(leaves[i]), as_views)
        return tree.unflatten(self.structure, leaves)


def _outline_of(pytree: PyTree, named: NamedLeaves) -> str:
    nodes = {i: [_kind_of(named.leaves[i]), name] for name, i in named.tensors.items()}
    nodes |= {i: ["value", name, *outline.encode(named.leaves[i])] for name, i in named.values.items()}
    for i, (path, leaf) in enumerate(zip(named.paths, named.leaves, strict=True)):
        # A function or a field of a class is the program's, and comes back with `like`. Anything else would be lost.
        if i not in nodes and not callable(leaf) and not any(isinstance(key, tree_util.GetAttrKey) for key in path):
            _core.fail(
                "DTypeError",
                f"cannot save the {type(leaf).__name__} at {tree_util.keystr(path) or 'the root'}",
                "a file holds arrays, numbers, strings and bytes, in any containers",
            )
    return outline.write(pytree, (nodes.get(i, ["none"]) for i in range(len(named.leaves))))


def save(path: FilePath, pytree: PyTree, metadata: Mapping[str, str] | None = None) -> None:
    """Writes a tree as a safetensors file, with each array under its path: `layers.0.weight`.

    The file is on the disk when this returns. After a failure or a crash, `path` is as it was. Python's containers,
    numbers and strings are kept in the file's metadata. `load` takes classes and functions from its `like`.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        _core.fail("DTypeError", f"save takes the path first, and then the tree, but got a {type(path).__name__}")
    metadata = dict(metadata or {})
    if wrong := {key: text for key, text in metadata.items() if not (isinstance(key, str) and isinstance(text, str))}:
        _core.fail("DTypeError", f"metadata maps strings to strings, but it has {wrong!r:.80}")
    if reserved := [key for key in metadata if str(key).startswith("lisse.")]:
        _core.fail("ValueError", f"the metadata keys {reserved} are Lisse's own")
    named = NamedLeaves(pytree)
    core.write_safetensors(path, named.arrays(), {**metadata, _OUTLINE: _outline_of(pytree, named)})


def _read_outline(file: core.OpenFile, path: FilePath) -> tuple[list[outline.Node], dict[str, Any]]:
    """The nodes, and the plain values by name. There are none if another tool has since changed the set of tensors."""
    text = file.metadata().get(_OUTLINE)
    if text is None:
        return [], {}
    try:
        nodes = json.loads(text)
        outline.build(nodes, lambda kind, _: _ARRAY_KINDS.index(kind))
        names = sorted(node[1] for node in nodes if node[0] in _ARRAY_KINDS)
        values = {node[1]: outline.decode(*node[2:]) for node in nodes if node[0] == "value"}
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        _core.fail("FileError", f"{os.fsdecode(path)!r} has damaged metadata {_OUTLINE!r}: {error!r:.200}")
    return (nodes, values) if names == sorted(file.names()) else ([], {})


def load(
    path: FilePath, like: PyTree = None, *, strict: bool = True, mmap: bool | None = None, max_bytes: int | None = None
) -> PyTree:
    """Reads a safetensors, .npy or .npz file. Arrays keep the file's dtypes, and nothing is unpickled.

    Without `like`, this gives the tree that `save` was given, with a dict of fields for each instance of a class; the
    array of a .npy file; or else a dict from names to arrays.

    Args:
        like: a tree to fill. Its arrays, which may be `ShapeDtypeStruct`s, must have the file's shapes and dtypes.
        strict: if false, tensors that `like` lacks are passed over, and leaves that the file lacks keep their values.
        mmap: whether arrays read the file's pages in place. By default those of a large file do, provided that the
            system will give notice of a write to it, so that they can be copied first. Leaves that were NumPy's come
            back as writable copies, unless this is true.
        max_bytes: the most that a .npz file may decompress to; by default 16 GiB.

    Raises:
        FileError: if the file is missing or damaged, or doesn't match `like`. The message names the tensor.
    """
    file = core.open_file(path, mmap, max_bytes)
    nodes, values = _read_outline(file, path)
    if like is not None:
        named = NamedLeaves(like)
        for name in named.values.keys() & values.keys():
            named.leaves[named.values[name]] = values[name]
        wanted = [named.leaves[i] for i in named.tensors.values()]
        shapes, dtypes = [leaf.shape for leaf in wanted], [leaf.dtype for leaf in wanted]
        return named.with_arrays(file.read_like(list(named.tensors), shapes, dtypes, strict), bool(mmap))
    if nodes:
        return outline.build(nodes, lambda kind, name: _as_kind(file.read(name), kind, bool(mmap)))
    return file.read(*file.names()) if file.format() == "npy" else {name: file.read(name) for name in file.names()}
