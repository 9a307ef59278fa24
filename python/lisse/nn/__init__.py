"""The functions and layers that neural networks are made of."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from lisse import _tracebacks
from lisse._core.nn import *
from lisse._core.numpy import tanh as tanh
from lisse.nn import initializers as initializers

if _TYPE_CHECKING:
    from lisse.nn._layers import *
else:

    def _load_layers() -> list[str]:
        """They take 30 ms, which a program that only calls the functions is spared. Returns all the public names."""
        from importlib import import_module

        if "__all__" not in globals():
            layers = import_module("lisse.nn._layers")
            names = [name for name in vars(layers) if not name.startswith("_")]
            _tracebacks.wrap_exported_functions(layers, names)
            globals().update({name: getattr(layers, name) for name in names})
            globals()["__all__"] = sorted(name for name in list(globals()) if not name.startswith("_"))
        return list(globals()["__all__"])

    def __getattr__(name: str) -> _Any:
        from lisse._advice import raise_missing

        if name == "__all__" or not name.startswith("_"):
            _load_layers()
        return globals()[name] if name in globals() else raise_missing(__name__, name)

    def __dir__() -> list[str]:
        return sorted({*_load_layers(), *globals()})


_tracebacks.wrap_public_functions(__name__)
