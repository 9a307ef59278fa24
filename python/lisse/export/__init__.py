"""Exporting a function: to a file that Lisse runs without its source, to ONNX, and to StableHLO."""

from lisse import _tracebacks
from lisse.errors import InconclusiveDimensionOperation
from lisse.export._exported import Exported, deserialize, export, load
from lisse.export._shapes import SymbolicScope, is_symbolic_dim, max_dim, min_dim, symbolic_args_specs, symbolic_shape

__all__ = [
    "Exported",
    "InconclusiveDimensionOperation",
    "SymbolicScope",
    "deserialize",
    "export",
    "is_symbolic_dim",
    "load",
    "max_dim",
    "min_dim",
    "symbolic_args_specs",
    "symbolic_shape",
]

_tracebacks.wrap_public_functions(__name__)
