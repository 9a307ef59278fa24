"""The interface of `onnx.backend`, which tools and ONNX's own tests use to run a model. It gives NumPy arrays."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lisse import errors
from lisse._core import Array
from lisse._core import onnx as _core_onnx
from lisse._extras import require
from lisse.onnx import Function, load, parse

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_onnx = require("onnx", "onnx")
_base = require("onnx.backend.base", "onnx")


class BackendRep(_base.BackendRep):  # type: ignore[name-defined, misc]
    """A model that is ready to run."""

    def __init__(self, function: Function, params: dict[str, Array]) -> None:
        self.function, self.params = function, params

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, which can be looked up by position or by name. `inputs` is a list, a dict or one array."""
        if isinstance(inputs, Mapping):
            names = [port.name for port in self.function.inputs]
            if inputs.keys() != set(names):
                raise TypeError(f"the model takes the inputs {names}, but got {list(inputs)}")
            inputs = [inputs[name] for name in names]
        outputs = self.function(self.params, *(inputs if isinstance(inputs, list | tuple) else [inputs]))
        named = _base.namedtupledict("Outputs", [port.name for port in self.function.outputs])
        results: tuple[Any, ...] = named(*map(np.array, outputs if isinstance(outputs, tuple) else [outputs]))
        return results


class Backend(_base.Backend):  # type: ignore[name-defined, misc]
    """Lisse as an ONNX backend. The functions of this module are its methods."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether it is the CPU."""
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Lisse has all the model's operators and types."""
        try:
            cls.prepare(model, device)
        except errors.FileError:
            raise
        except ValueError:
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes a ModelProto, its bytes, or a path."""
        if not cls.supports_device(device):
            raise ValueError(f'the backend runs on "CPU", and not on {device!r}')
        if isinstance(model, str | os.PathLike):
            return BackendRep(*load(model))
        return BackendRep(*parse(model if isinstance(model, bytes) else model.SerializeToString()))

    @classmethod
    def run_model(cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        """Prepares a model and runs it once."""
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: Any,
        inputs: Sequence[Any] | Mapping[str, Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one NodeProto, in the opset `opset_version`, or the newest that both Lisse and onnx know."""
        helper = _onnx.helper
        given = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in given.items()}
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in filter(None, node.output)],
        )
        opset = kwargs.get("opset_version", min(_onnx.defs.onnx_opset_version(), _core_onnx.newest_opset()))
        return cls.run_model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), arrays, device)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
