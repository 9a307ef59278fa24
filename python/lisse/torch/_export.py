"""A PyTorch module as a pure function, through torch.export."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

import lisse
from lisse import _core
from lisse._core import Array
from lisse.torch._decompositions import decompositions
from lisse.torch._lowering import lower_whole
from lisse.torch._signature import Signature
from lisse.torch._steps import Program
from lisse.torch._tensors import copy_of
from lisse.torch._unsupported import refuse

Arrays = dict[str, Array]


def _plain(spec: Any, leaves: Any) -> Any:
    """The tree of `spec`, in containers that Lisse knows. Any other with named fields becomes a dict."""
    if spec.is_leaf():
        return next(leaves)
    children = [_plain(spec.child(i), leaves) for i in range(spec.num_children)]
    if spec.type in (tuple, list):
        return spec.type(children)
    if isinstance(spec.context, type) and issubclass(spec.context, tuple):
        return spec.context(*children)
    names = spec.context[0] if not issubclass(spec.type, dict) and dataclasses.is_dataclass(spec.type) else spec.context
    if isinstance(names, list) and len(names) == len(children):
        return dict(zip(names, children, strict=True))
    return tuple(children)


class TorchFunction:
    """What `from_torch` makes of a module. Call it as `function(params, *args, **kwargs)`.

    A module that draws random numbers needs `key=` too. `buffers` has the module's buffers by name, as they were when
    it was exported.
    """

    def __init__(self, name: str, exported: Any, program: Program, names: Mapping[str, str]) -> None:
        self.__name__ = name
        self._program, self._out_spec = program, exported.call_spec.out_spec
        self._signature = Signature(name, exported, names)
        self._outputs = [(spec.kind, names.get(spec.target, "")) for spec in exported.graph_signature.output_specs]
        held = {**exported.constants, **exported.state_dict}
        kinds = {spec.target: spec.kind for spec in exported.graph_signature.input_specs}
        self.buffers: Arrays = {
            target: copy_of(held[target])
            for target, kind in kinds.items()
            if kind == InputKind.BUFFER and names[target] == target
        }
        self._constants = {
            target: copy_of(held[target]) for target, kind in kinds.items() if kind == InputKind.CONSTANT_TENSOR
        }
        self._run = lisse.jit(lambda arrays, key: program(self._signature.with_numbers(arrays), key))

    def __call__(self, params: Mapping[str, Any], /, *args: Any, key: Array | None = None, **kwargs: Any) -> Any:
        """The module's result."""
        return self.with_buffers(params, self.buffers, *args, key=key, **kwargs)[0]

    def with_buffers(
        self,
        params: Mapping[str, Any],
        buffers: Mapping[str, Any],
        /,
        *args: Any,
        key: Array | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Arrays]:
        """The module's result with other buffers, and those as it leaves them: batch norm's statistics, say."""
        if self._program.is_random and key is None:
            _core.fail(
                "ValueError",
                f"{self.__name__} draws random numbers, so it needs key=",
                "to turn dropout off, call the module's eval() before from_torch",
            )
        inputs = self._signature.arrays(params, buffers, self._constants, args, kwargs)
        results, updated = [], dict(buffers)
        for (kind, name), value in zip(self._outputs, self._run(inputs, key), strict=True):
            if kind == OutputKind.USER_OUTPUT:
                results.append(value)
            elif kind == OutputKind.BUFFER_MUTATION:
                updated[name] = value
        return _plain(self._out_spec, iter(results)), updated


def _first_names(module: torch.nn.Module) -> dict[str, str]:
    """For each name of a parameter or a buffer, the first name of the same tensor."""
    first: dict[int, str] = {}
    named = (*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False))
    return {name: first.setdefault(id(tensor), name) for name, tensor in named}


def export(
    module: torch.nn.Module, example_args: Any, example_kwargs: Mapping[str, Any], dynamic_shapes: Any
) -> tuple[TorchFunction, Arrays]:
    if not isinstance(module, torch.nn.Module):
        _core.fail("DTypeError", f"from_torch needs a torch.nn.Module, but got {type(module).__name__}")
    if "key" in example_kwargs:
        _core.fail(
            "ValueError", "from_torch keeps the keyword `key` for a random key", "pass that argument by position"
        )
    args = (example_args,) if isinstance(example_args, torch.Tensor) else tuple(example_args)
    exported = torch.export.export(module, args, dict(example_kwargs), dynamic_shapes=dynamic_shapes)
    exported = exported.run_decompositions(decompositions())
    program = lower_whole(exported.graph_module)
    if not isinstance(program, Program):
        refuse(program, 'torch.compile(module, backend="lisse") runs such operators in PyTorch')
    function = TorchFunction(type(module).__name__, exported, program, _first_names(module))
    return function, {name: copy_of(parameter) for name, parameter in module.named_parameters()}
