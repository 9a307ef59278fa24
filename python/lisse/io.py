"""Files of arrays. `lisse.save` and `lisse.load` deal in whole trees."""

from collections.abc import Iterator, Mapping

from lisse import _tracebacks
from lisse._core import Array
from lisse._core import io as _core_io
from lisse._core.io import read_idx, write_png
from lisse._files.save import FilePath
from lisse._transforms.abstract import ShapeDtypeStruct

__all__ = ["TensorFile", "read_idx", "write_png"]


class TensorFile(Mapping[str, Array]):
    """An open safetensors, .npy or .npz file, which reads a tensor when it is looked up. The options are `load`'s."""

    def __init__(self, path: FilePath, *, mmap: bool | None = None, max_bytes: int | None = None) -> None:
        self._file = _core_io.open_file(path, mmap, max_bytes)
        self._names = dict.fromkeys(self._file.names())

    @property
    def format(self) -> str:
        """One of "safetensors", "npy" and "npz"."""
        return self._file.format()

    @property
    def metadata(self) -> dict[str, str]:
        """The text that was saved beside the tensors."""
        return {key: text for key, text in self._file.metadata().items() if not key.startswith("lisse.")}

    def type(self, name: str) -> ShapeDtypeStruct:
        """A tensor's shape and dtype, without reading it."""
        shape, dtype, weak = self._file.type(name)
        return ShapeDtypeStruct(shape, dtype, weak_type=weak)

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        return self._file.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


_tracebacks.wrap_public_functions(__name__)
