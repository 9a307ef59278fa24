"""The nodes of a PyTorch graph as calls of Lisse's functions, and running those."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from lisse import random
from lisse._core import Array
from lisse.torch._aten.table import RULES, Rule, convert, working_dtype
from lisse.torch._nodes import example, source_line
from lisse.torch._tensors import DTYPES
from lisse.typing import DType

# Arguments that only say where and how a result is stored, which the node's example shows too.
_OF_STORAGE = frozenset({"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"})


@dataclass(frozen=True)
class Step:
    """How to compute a node. Nodes among the arguments stand for their values."""

    node: Node
    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: dict[str, Any] = field(default_factory=dict)
    is_random: bool = False  # the function takes a `key`
    replaces_base: bool = False  # the node is a view, but the step computes it without what it views

    def inputs(self) -> list[Node]:
        nodes: list[Node] = []
        map_arg(tuple(self.arguments), nodes.append)
        return nodes


def arguments_of(node: Node) -> dict[str, Any]:
    """Every argument of an ATen operator, by name and in the order of its schema."""
    named = {}
    for position, parameter in enumerate(node.target._schema.arguments):
        given = position < len(node.args)
        named[parameter.name] = (
            node.args[position] if given else node.kwargs.get(parameter.name, parameter.default_value)
        )
    return named


def _common_dtype(operands: Sequence[Any]) -> DType:
    kinds = {torch.SymBool: False, torch.SymInt: 0, torch.SymFloat: 0.0}
    examples = [example(x) if isinstance(x, Node) else x for x in operands]
    return DTYPES[torch.result_type(*(kinds.get(type(x), x) for x in examples))]


def _conformed(result: Any, wanted: Any) -> Any:
    """In the dtypes that PyTorch inferred, and 0-d again where a vector stood in."""
    if isinstance(wanted, list | tuple):
        return [_conformed(*pair) for pair in zip(result, wanted, strict=True)]
    if result is None or not isinstance(wanted, torch.Tensor):
        return result
    return convert(result.reshape(()) if wanted.ndim == 0 else result, DTYPES[wanted.dtype])


@functools.cache
def _keywords_of(function: Callable[..., Any]) -> frozenset[str]:
    if not isinstance(function, FunctionType):
        return frozenset()
    parameters = inspect.signature(function).parameters.values()
    return frozenset(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)


def _applied(rule: Rule, operand_dtype: DType, wanted: Any, *arguments: Any, **keywords: Any) -> Any:
    count = rule.operands
    values = [x if x is None else convert(x, operand_dtype) for x in arguments[:count]] + list(arguments[count:])
    if rule.along_axis:
        values = [x.reshape(1) if isinstance(x, Array) and x.ndim == 0 else x for x in values]
    return _conformed(rule.function(*values, **keywords), wanted)


def by_rule(node: Node, **replaced: Any) -> Step | None:
    """The step of a node whose operator is in the table, perhaps with other arguments than its own."""
    rule = RULES.get(node.target)
    if rule is None:
        return None
    named = arguments_of(node) | replaced
    if named.pop("generator", None) is not None:
        return None
    arguments = [value for name, value in named.items() if name not in _OF_STORAGE]
    results = [x for x in tree_leaves(example(node)) if isinstance(x, torch.Tensor)]
    dtype = DTYPES[results[0].dtype if results else torch.bool]
    operand_dtype = _common_dtype(arguments[: rule.operands]) if rule.compares else working_dtype(dtype)
    wants = _keywords_of(rule.function)
    function = functools.partial(_applied, rule, operand_dtype, example(node))
    return Step(node, function, arguments, {"dtype": dtype} if "dtype" in wants else {}, "key" in wants)


def _call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any: return function(*arguments, **keywords)  # fmt: skip  # noqa: E501


@functools.lru_cache(maxsize=4096)
def _caller_at(line: tuple[str, int] | None) -> Callable[..., Any]:
    """`_call`, as if it were written on a line of the model, so that errors, `explain` and profiles name that line."""
    if line is None:
        return _call
    return FunctionType(_call.__code__.replace(co_filename=line[0], co_firstlineno=line[1], co_name="forward"), {})


class Program:
    """Steps to run in order, from the values of some nodes to those of others."""

    def __init__(self, inputs: Sequence[Node], steps: Sequence[Step], outputs: Sequence[Any]) -> None:
        self._inputs, self._outputs = inputs, tuple(outputs)
        self.is_random = any(step.is_random for step in steps)
        needed: set[Node] = set()
        map_arg(self._outputs, needed.add)
        # A value that is still held when the graph breaks must be stored, so each is dropped at its last use.
        self._steps: list[tuple[Step, Callable[..., Any], set[Node]]] = []
        for step in reversed(steps):
            last_used = {step.node, *step.inputs()} - needed
            needed |= last_used
            self._steps.append((step, _caller_at(source_line(step.node)), last_used))
        self._steps.reverse()

    def __call__(self, inputs: Sequence[Any], key: Array | None) -> tuple[Any, ...]:
        values = dict(zip(self._inputs, inputs, strict=True))
        for number, (step, call, last_used) in enumerate(self._steps):
            keywords = step.keywords
            if step.is_random and key is not None:
                keywords = keywords | {"key": random.fold_in(key, number)}
            values[step.node] = call(step.function, map_arg(tuple(step.arguments), values.__getitem__), keywords)
            for node in last_used:
                del values[node]
        return tuple(map_arg(self._outputs, values.__getitem__))
