"""What PyTorch's tracer has noted on the nodes of a graph."""

import operator
import os
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from lisse.torch._tensors import DTYPES, Order

NUMBERS = (bool, int, float, complex, torch.SymBool, torch.SymInt, torch.SymFloat)
# In a node's notes: an order of its axes in memory that suits Lisse, for a tensor that PyTorch only passes on.
FREE_ORDER = "lisse_memory_order"

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
# Stands in for a size that depends on values, where only the order of strides matters.
_TYPICAL_SIZE = 64


def example(node: Node) -> Any:
    """A tensor with no data, a number that may be symbolic, or a sequence of those."""
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    return isinstance(example(node), torch.Tensor)


def is_number(node: Node) -> bool:
    return isinstance(example(node), NUMBERS)


def is_view(node: Node) -> bool:
    """Whether its result shares the memory of its first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def base_of(node: Node) -> Node:
    """The node that made the memory that this one views."""
    while is_view(node):
        node = node.args[0]
    return node


def _tensors_of(node: Node) -> list[torch.Tensor]:
    examples = tree_leaves([example(each) for each in (node, *node.all_input_nodes)])
    return [x for x in examples if isinstance(x, torch.Tensor)]


def foreign_kind(node: Node) -> str | None:
    """The dtype, layout or device of a tensor that the node reads or makes, if Lisse can't share such a one."""
    for tensor in _tensors_of(node):
        if tensor.dtype not in DTYPES:
            return str(tensor.dtype)
        if tensor.layout != torch.strided:
            return str(tensor.layout)
        if tensor.device.type != "cpu":
            return str(tensor.device.type)
    return None


def _typical(size: Any) -> int:
    """A value of a size that may be symbolic. Unlike `int`, this doesn't tie the graph to that value."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    formula = size.node.expr
    return int(formula.subs(dict.fromkeys(formula.free_symbols, _TYPICAL_SIZE)))


def order_of(sizes: Sequence[Any], strides: Sequence[Any]) -> Order:
    axes = range(len(sizes))
    return tuple(sorted(axes, key=lambda axis: (_typical(strides[axis]), _typical(sizes[axis])), reverse=True))


def memory_order(node: Node) -> Order:
    return order_of(example(node).shape, example(node).stride())


def is_dense(sizes: Sequence[Any], strides: Sequence[Any]) -> bool:
    """Whether the elements are known to fill their memory, in any order."""
    filled = 1
    for axis in reversed(order_of(sizes, strides)):
        if not statically_known_true(sizes[axis] == 1) and not statically_known_true(strides[axis] == filled):
            return False
        filled = filled * sizes[axis]
    return True


def source_line(node: Node) -> tuple[str, int] | None:
    """The innermost line of the model's own code that led to the node."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [(file, int(line)) for file, line in frames if not file.startswith(_TORCH_FOLDER)]
    return own[-1] if own else None
