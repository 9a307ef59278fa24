"""Matching the arguments of a call with those that a module was exported for."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._guards import detect_fake_mode
from torch.export.graph_signature import InputKind

from lisse import _core
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._nodes import example, is_tensor
from lisse.torch._tensors import DTYPES, copy_of

_RESHAPE_HINT = "to let a size vary, name it in the dynamic_shapes of from_torch"
# PyTorch traces as if a size that varies were at least this, and holds the result good for less.
_LEAST_TRACED_SIZE = 2


def _is_within(size: int, bounds: Any) -> bool:
    return bounds is None or bool(size <= bounds.upper and max(size, _LEAST_TRACED_SIZE) >= bounds.lower)


def _kind(dtype: Any) -> str:
    return {"u": "i", "V": "f"}.get(dtype.kind, str(dtype.kind))


class Signature:
    """The inputs of an exported graph. `names` has the name under which each parameter and buffer is passed."""

    def __init__(self, module_name: str, exported: Any, names: Mapping[str, str]) -> None:
        self._module_name, self._names = module_name, names
        self._in_spec = exported.call_spec.in_spec
        self._ranges = exported.range_constraints
        nodes = exported.graph.find_nodes(op="placeholder")
        tracer = detect_fake_mode([example(node) for node in nodes])
        self._guards = [guard.expr for guard in tracer.shape_env.guards] if tracer and tracer.shape_env else []
        self._inputs = list(zip(exported.graph_signature.input_specs, nodes, strict=True))

    def _leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        positional, keywords = self._in_spec.child(0), self._in_spec.child(1)
        if len(args) != positional.num_children or set(kwargs) != set(keywords.context):
            _core.fail(
                "TreeError",
                f"{self._module_name} was exported with {positional.num_children} positional arguments and the "
                f"keywords {keywords.context}, but got {len(args)} and {list(kwargs)}",
                "the parameters come first, and then the module's arguments",
            )
        try:
            return list(self._in_spec.flatten_up_to((tuple(args), dict(kwargs))))
        except ValueError as error:
            _core.fail("TreeError", f"the arguments of {self._module_name} aren't nested as its examples were: {error}")

    def _array(self, name: str, value: Any, wanted: torch.Tensor) -> Array:
        """NumPy's data and Lisse's default to 32 bits, so any width of the right kind is taken."""
        dtype = DTYPES[wanted.dtype]
        value = copy_of(value) if isinstance(value, torch.Tensor) else value
        given = value if hasattr(value, "dtype") else jnp.asarray(value)
        if _kind(given.dtype) != _kind(dtype):
            _core.fail("DTypeError", f"{self._module_name} was exported for {name} of {dtype}, but got {given.dtype}")
        return value if isinstance(value, Array) and value.dtype == dtype else jnp.asarray(value, dtype)

    def arrays(
        self,
        params: Mapping[str, Any],
        buffers: Mapping[str, Any],
        constants: Mapping[str, Array],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> list[Array]:
        """The graph's tensors, in its order."""
        if not isinstance(params, Mapping):
            _core.fail("TreeError", f"{self._module_name} takes its parameters first, but got {type(params).__name__}")
        leaves, arrays = iter(self._leaves(args, kwargs)), []
        trees = {InputKind.PARAMETER: params, InputKind.BUFFER: buffers, InputKind.CONSTANT_TENSOR: constants}
        for spec, node in self._inputs:
            if spec.kind == InputKind.USER_INPUT:
                name, value = node.name, next(leaves)
            elif (name := self._names.get(spec.target, spec.target)) in trees[spec.kind]:
                value = trees[spec.kind][name]
            else:
                _core.fail("TreeError", f"{self._module_name} needs the {spec.kind.name.lower()} {name!r}")
            if is_tensor(node):
                arrays.append(self._array(name, value, example(node)))
            elif isinstance(value, Array) or value != spec.arg.value:
                _core.fail(
                    "ValueError",
                    f"{self._module_name} was exported for {name}={spec.arg.value!r}, but got {value!r}",
                    "only tensors may vary; under jit, keep such an argument static",
                )
        return arrays

    def _check_shape(self, name: str, shape: Sequence[Any], wanted: Sequence[Any], sizes: dict[Any, Any]) -> None:
        """`sizes` gathers the value of each symbolic size."""

        def refuse(why: str, hint: str = "") -> None:
            _core.fail("ShapeError", f"{self._module_name} cannot take {name} of shape {tuple(shape)}: {why}", hint)

        if len(shape) != len(wanted):
            refuse(f"it was exported for {len(wanted)} axes")
        for axis, (size, symbolic) in enumerate(zip(shape, wanted, strict=True)):
            formula = getattr(symbolic, "node", None) and symbolic.node.expr
            if formula is None or formula.is_number:
                if size != int(symbolic):
                    refuse(f"it was exported for {int(symbolic)} on axis {axis}", _RESHAPE_HINT)
            elif sizes.setdefault(formula, size) != size:
                refuse(f"axis {axis} must equal an earlier one, of size {sizes[formula]}")
            elif isinstance(size, int) and not _is_within(size, bounds := self._ranges.get(formula)):
                refuse(f"axis {axis} was exported for sizes from {bounds.lower} to {bounds.upper}")

    def _check_assumptions(self, sizes: Mapping[Any, Any], shapes: Sequence[Any]) -> None:
        """What tracing took for granted of the sizes: that one is twice another, say, or which way an `if` went."""
        known = {name: size for name, size in sizes.items() if name.is_Symbol and isinstance(size, int)}
        relations = [(formula, size) for formula, size in sizes.items() if isinstance(size, int)]
        broken = [f"{f} == {size}" for f, size in relations if (f.subs(known) - size).is_nonzero]
        if all(size >= _LEAST_TRACED_SIZE for size in known.values()):
            broken += [guard for guard in self._guards if guard.subs(known) is sympy.false]
        if broken:
            _core.fail(
                "ShapeError",
                f"{self._module_name} cannot take the shapes {list(shapes)}: it was exported for {broken[0]}, and "
                f"here the sizes are {known}",
            )

    def with_numbers(self, arrays: Sequence[Array]) -> list[Any]:
        """All the graph's inputs, once the shapes are found to fit."""
        given, inputs = iter(arrays), []
        sizes: dict[Any, Any] = {}
        for spec, node in self._inputs:
            inputs.append(next(given) if is_tensor(node) else spec.arg.value)
            if is_tensor(node):
                self._check_shape(spec.target or node.name, inputs[-1].shape, example(node).shape, sizes)
        given_by_user = (
            x for x, (spec, _) in zip(inputs, self._inputs, strict=True) if spec.kind == InputKind.USER_INPUT
        )
        self._check_assumptions(sizes, [x.shape for x in given_by_user if isinstance(x, Array)])
        return inputs
