"""Splitting a differentiated graph into its forward and backward passes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from lisse.torch._lowering import DRAW_AGAIN, DRAW_AND_SAVE
from lisse.torch._nodes import FREE_ORDER, example, is_tensor, is_view
from lisse.torch._segments import Segments


def _note_redrawn_examples(forward: GraphModule, backward: GraphModule, inputs: Sequence[Any]) -> None:
    """PyTorch adds the nodes that let a checkpoint draw the same numbers again, but not their examples."""
    for node in (*forward.graph.nodes, *backward.graph.nodes):
        if node.target in (DRAW_AND_SAVE, DRAW_AGAIN):
            operator, *arguments = node.args[node.target is DRAW_AGAIN :]
            with detect_fake_mode(inputs):
                drawn = operator(*map_arg(arguments, example), **node.kwargs)
            node.meta["val"] = drawn if node.target is DRAW_AGAIN else (None, drawn)


def _images(forward: GraphModule) -> set[Node]:
    """The results of convolutions, and what follows from them with the same axes."""
    images: set[Node] = set()
    for node in forward.graph.nodes:
        sources = [each for each in node.all_input_nodes if each in images]
        keeps_axes = not is_tensor(node) or any(
            not is_tensor(x) or example(x).ndim == example(node).ndim for x in sources
        )
        if node.target is torch.ops.aten.convolution.default or (sources and keeps_axes and not is_view(node)):
            images.add(node)
    return images


def _save_images_channels_last(forward: GraphModule, backward: GraphModule, visible: int) -> None:
    """That is how the compiler computes them, so what only Lisse's backward pass reads need not be transposed."""
    outputs = forward.graph.output_node().args[0]
    saved = {node for node in _images(forward) & set(outputs[visible:]) - set(outputs[:visible]) if is_tensor(node)}
    if not saved:
        return
    seen = {node.name for module in (forward, backward) for node in Segments(module).read_by_torch()}
    passed_on = {node.name for node in backward.graph.output_node().all_input_nodes}
    for node in saved:
        if node.name not in seen | passed_on and example(node).ndim > 2:
            node.meta[FREE_ORDER] = (0, *range(2, example(node).ndim), 1)


def partition(joint: GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **settings: Any) -> Any:
    """PyTorch's own cut, which keeps little between the passes and computes cheap values again."""
    from functorch.compile import min_cut_rematerialization_partition as min_cut

    forward, backward = min_cut(joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings)
    _note_redrawn_examples(forward, backward, inputs)
    _save_images_channels_last(forward, backward, num_fwd_outputs)
    return forward, backward
