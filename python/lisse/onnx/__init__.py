"""ONNX models as pure functions, which every transform accepts."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from lisse import _tracebacks
from lisse._core import Array
from lisse._core import onnx as _core_onnx
from lisse._files.save import FilePath
from lisse.numpy import asarray
from lisse.typing import DType

__all__ = ["Function", "Port", "load", "parse"]


class Port(NamedTuple):
    """An input or an output, as the file declares it. A size that isn't fixed is a name, and None is unknown."""

    name: str
    dtype: DType | None
    shape: tuple[int | str, ...] | None


class Function:
    """A model's computation, from `load`. `inputs` and `outputs` list its ports, and `metadata` is the file's."""

    def __init__(self, program: _core_onnx.Program) -> None:
        self._program = program
        self.inputs = tuple(Port(*port) for port in program.inputs())
        self.outputs = tuple(Port(*port) for port in program.outputs())
        self.metadata = program.metadata()

    def __call__(self, params: Mapping[str, Any], /, *inputs: Any, rng: Array | None = None, **named: Any) -> Any:
        """The only output, or a tuple of them all. Inputs are given in order, or by name.

        Random operators draw from the key `rng`. Without one, they draw the same numbers at every call.
        """
        if not isinstance(params, Mapping):
            raise TypeError(f"the model takes its parameters first, as `load` gave them, but got {params!r:.80}")
        rest = [port.name for port in self.inputs[len(inputs) :]]
        if len(inputs) > len(self.inputs) or named.keys() != set(rest):
            raise TypeError(
                f"the model takes the inputs {[port.name for port in self.inputs]}, "
                f"but got {len(inputs)} in order and {list(named)} by name"
            )
        arrays = list(map(_as_input, [*inputs, *(named[name] for name in rest)], self.inputs))
        outputs = self._program.call(dict(params), arrays, rng)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __repr__(self) -> str:
        return f"Function(inputs={self.inputs}, outputs={self.outputs})"


def _as_input(value: Any, port: Port) -> Array:
    """Data from the host goes straight to the declared dtype, so that 64-bit numbers keep their bits."""
    if isinstance(value, Array):
        return value
    is_of_its_kind = port.dtype is not None and np.asarray(value).dtype.kind == port.dtype.kind
    return asarray(value, port.dtype if is_of_its_kind else None)


def load(path: FilePath) -> tuple[Function, dict[str, Array]]:
    """Reads an ONNX file as a function and its parameters: `model, params = load(path)`, and `model(params, x)`.

    The parameters are the floating-point initializers, apart from scalars and those that decide a shape.

    Raises FileError if the file is damaged, or has external data outside its own folder. Raises ValueError, with a
    list of them all, for operators and types that Lisse lacks.
    """
    program, params = _core_onnx.load(path)
    return Function(program), params


def parse(contents: bytes) -> tuple[Function, dict[str, Array]]:
    """As `load`, from a file's contents or a `ModelProto.SerializeToString()`. It can have no external data."""
    program, params = _core_onnx.parse(contents)
    return Function(program), params


def __getattr__(name: str) -> ModuleType:
    """`backend` needs the onnx package, so it is imported only when it is asked for."""
    if name == "backend":
        return importlib.import_module("lisse.onnx.backend")
    raise AttributeError(f"module 'lisse.onnx' has no attribute {name!r}")


_tracebacks.wrap_public_functions(__name__)
