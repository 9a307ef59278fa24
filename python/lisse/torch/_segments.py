"""Cutting a graph into the segments that Lisse runs, and the nodes between them that are left to PyTorch.

PyTorch also makes each view that leaves a segment, from the tensor under it. So a view costs no copy, and has the
strides and the aliases that it has in eager mode.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx import Graph, GraphModule, Node

import lisse
from lisse import _core, lax, random, tree_util
from lisse._core import Array
from lisse.torch._lowering import BY_STRIDES, has_dense_memory, lower
from lisse.torch._nodes import FREE_ORDER, base_of, is_number, is_tensor, is_view, memory_order
from lisse.torch._steps import Program, Step
from lisse.torch._tensors import Order, borrow, from_memory_order, hand_over

aten = torch.ops.aten

_LAYOUT_QUERIES = (aten.sym_stride.int, aten.sym_storage_offset.default)
_CHECKS = (aten._assert_async.default, aten._assert_async.msg, aten._assert_scalar.default)


@tree_util.register_static
@dataclass(frozen=True)
class _Numbers:
    """Sizes that a segment has worked out, which `jit` would otherwise turn into arrays."""

    values: tuple[Any, ...]


def _compiled(inputs: Sequence[Node], steps: Sequence[Step], outputs: Sequence[Node]) -> Callable[..., list[Any]]:
    """A function of the inputs' values in PyTorch. Among both inputs and outputs, the tensors come first."""
    program = Program(inputs, steps, outputs)
    lent = sum(map(is_tensor, inputs))
    result_orders = [node.meta.get(FREE_ORDER) or memory_order(node) for node in outputs if is_tensor(node)]

    def torch_graph(
        arrays: list[Array], seed: Array | None, orders: tuple[Order, ...], numbers: tuple[Any, ...]
    ) -> tuple[list[Array], _Numbers]:
        key = None if seed is None else random.wrap_key_data(seed.astype(np.uint32))
        results = program([*map(from_memory_order, arrays, orders), *numbers], key)
        return list(map(lax.transpose, results, result_orders)), _Numbers(results[len(result_orders) :])

    jitted = lisse.jit(torch_graph, static_argnums=(2, 3))

    def segment(*values: Any) -> list[Any]:
        loans = [borrow(tensor) for tensor in values[:lent]]
        seed = borrow(torch.randint(1 << 32, (2,), device="cpu"))[0] if program.is_random else None
        arguments = [array for array, _ in loans], seed, tuple(order for _, order in loans), values[lent:]
        arrays, numbers = _core.torch.call_as_guest(torch._C.__file__, torch.get_num_threads(), jitted, *arguments)
        return [*hand_over(arrays, result_orders), *numbers.values]

    return segment


def _tensors_first(nodes: Sequence[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: not is_tensor(node))


class Segments:
    """A graph, with a stage for each node: PyTorch runs the even stages, and Lisse the odd ones."""

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._steps = {
            node: step for node in module.graph.nodes if node.op == "call_function" and (step := lower(node))
        }
        for base in (base_of(node.args[0]) for node in module.graph.nodes if node.target in BY_STRIDES):
            if not has_dense_memory(base):  # Lisse would close the gaps that the strides count
                self._steps.pop(base, None)
        self._stages: dict[Node, int] = {}
        stage = 0
        for node in module.graph.nodes:
            if node.op in ("placeholder", "get_attr"):
                self._stages[node] = 0
            elif node.target is operator.getitem:
                self._stages[node] = self._stages[node.args[0]]
            else:
                stage += stage % 2 != (node in self._steps)
                self._stages[node] = stage

    def _is_ours(self, node: Node) -> bool:
        return self._stages[node] % 2 == 1

    def _is_made_by_torch(self, node: Node) -> bool:
        """If PyTorch needs it at all."""
        return not self._is_ours(node) or (is_view(node) and not self._steps[node].replaces_base)

    def fallbacks(self) -> list[Node]:
        """The nodes that PyTorch has to compute, and not just to view or to ask about."""
        calls = (node for node in self._stages if node.op == "call_function" and not self._is_ours(node))
        return [node for node in calls if not (is_view(node) or node.target in (operator.getitem, *_LAYOUT_QUERIES))]

    def _held_by_torch(self) -> set[Node]:
        """PyTorch's own nodes, those that are read outside their stage, and those that they view."""
        held = {node for node in self._stages if not self._is_ours(node)}
        for node, stage in reversed(self._stages.items()):
            if node in held and self._is_made_by_torch(node):
                held.update(node.all_input_nodes)
            if self._is_ours(node):
                held.update(each for each in self._steps[node].inputs() if self._stages[each] != stage)
        return held

    def read_by_torch(self) -> set[Node]:
        """The nodes that PyTorch computes with or views, and so expects in their own layouts."""
        readers = (node for node in self._held_by_torch() if node.op != "output" and self._is_made_by_torch(node))
        return {each for node in readers for each in node.all_input_nodes}

    def _add_segment(self, graph: Graph, nodes: Sequence[Node], held: set[Node], copies: dict[Node, Node]) -> None:
        outputs = [node for node in nodes if node in held and not self._is_made_by_torch(node)]
        copies.update((node, None) for node in outputs if not is_tensor(node) and not is_number(node))
        outputs = _tensors_first([node for node in outputs if node not in copies])
        if not outputs and not any(node.target in _CHECKS for node in nodes):
            return
        steps, own = [self._steps[node] for node in nodes], set(nodes)
        inputs = _tensors_first(list({each: None for step in steps for each in step.inputs() if each not in own}))
        call = graph.call_function(_compiled(inputs, steps, outputs), tuple(copies[node] for node in inputs))
        for position, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (call, position))

    def joined(self) -> GraphModule:
        """The graph that PyTorch runs, with one call for each segment."""
        held = self._held_by_torch()
        by_stage: dict[int, list[Node]] = {}
        for node, stage in self._stages.items():
            by_stage.setdefault(stage, []).append(node)
        graph = Graph()
        copies: dict[Node, Node] = {}
        for stage, nodes in sorted(by_stage.items()):
            if stage % 2 == 1:
                self._add_segment(graph, nodes, held, copies)
            for node in nodes:
                if node in held and node not in copies:
                    copies[node] = graph.node_copy(node, copies.__getitem__)
        return GraphModule(self._module, graph)
