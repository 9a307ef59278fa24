"""Choosing a step for each node: by a pattern of several nodes, by the table of operators, or as control flow."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch._prims import rng_prims
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

import lisse
from lisse import errors, export, lax, random
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.strided import StridedView, stride
from lisse.torch._decompositions import decompositions
from lisse.torch._nodes import base_of, example, foreign_kind, is_dense, is_number, is_tensor, memory_order, order_of
from lisse.torch._steps import Program, Step, arguments_of, by_rule
from lisse.torch._tensors import copy_of

aten = torch.ops.aten

BY_STRIDES = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)
DRAW_AND_SAVE, DRAW_AGAIN = rng_prims.run_and_save_rng_state, rng_prims.run_with_rng_state
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_ON_NAMED_SIZES: dict[Any, Callable[..., Any]] = {
    torch.sym_max: export.max_dim,
    torch.sym_min: export.min_dim,
    torch.sym_float: lambda size: size * 1.0,
    torch.sym_sum: sum,
}


def _is_call(x: Any, *targets: Any) -> bool:
    return isinstance(x, Node) and x.target in targets


def _are_equal(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and bool(statically_known_true(sym_eq(tuple(a), tuple(b))))


def _batched_product(node: Node) -> Step | None:
    """PyTorch merges the batch axes of a product. With them apart, the compiler recognises attention by hand."""
    product = node.args[0]
    if not _is_call(product, aten.bmm.default) or not all(_is_call(x, *_RESHAPES) for x in product.args):
        return None
    if len(product.users) > 1:
        return None
    batch = example(node).shape[:-2]
    for merged in (node, *product.args):
        whole, flat = example(merged).shape, example(merged.args[0]).shape
        if merged is not node:
            whole, flat = flat, whole
        if not _are_equal(whole, [*batch, *flat[1:]]):
            return None
    return Step(node, jnp.matmul, [merged.args[0] for merged in product.args], replaces_base=True)


def _is_scalar(x: Any, value: float) -> bool:
    return _is_call(x, aten.scalar_tensor.default) and x.args[0] == value


def _masked_attention(node: Node) -> Step | None:
    """PyTorch turns a boolean mask into a bias. Given the mask, Lisse skips the keys that it hides."""
    bias = arguments_of(node)["attn_mask"]
    if _is_call(bias, aten.where.self) and _is_scalar(bias.args[1], 0) and _is_scalar(bias.args[2], -math.inf):
        return by_rule(node, attn_mask=bias.args[0])
    return None


def has_dense_memory(node: Node) -> bool:
    return is_tensor(node) and is_dense(example(node).shape, example(node).stride())


def _by_strides(node: Node) -> Step | None:
    """The strides refer to the memory of the tensor under all the views."""
    given, base = arguments_of(node), base_of(node.args[0])
    if not has_dense_memory(base) or example(base).dtype != example(node).dtype:
        return None
    offset = example(node.args[0]).storage_offset() if given["storage_offset"] is None else given["storage_offset"]
    if isinstance(offset, torch.SymInt) or not _are_equal([example(base).storage_offset()], [0]):
        return None
    sizes, strides = map_arg((given["size"], given["stride"]), example)
    view = StridedView(memory_order(base), order_of(sizes, strides) if is_dense(sizes, strides) else None)
    geometry = given["size"], given["stride"], offset
    if "src" not in given:
        return Step(node, view.read, [base, *geometry])
    # Of a view, the result would be only a part of the memory that is written.
    written = example(node.args[0])
    if not has_dense_memory(node.args[0]) or not _are_equal([written.numel()], [example(base).numel()]):
        return None
    return Step(node, replace(view, stored=memory_order(node.args[0])).write, [node.args[0], given["src"], *geometry])


def _layout_query(node: Node) -> Step | None:
    if isinstance(example(node), int):
        return Step(node, lambda answer: answer, [example(node)])
    if node.target is aten.sym_stride.int and has_dense_memory(node.args[0]):
        return Step(node, partial(stride, memory_order(node.args[0])), node.args)
    return None


def _grid_sampler_gradients(node: Node) -> Step | None:
    """PyTorch decomposes only the forward operator. Lisse differentiates that decomposition."""
    cotangent, image, grid, *modes, _ = node.args
    dtype = example(image).dtype

    def gradients(cotangent: Array, image: Array, grid: Array) -> Any:
        with FakeTensorMode():
            sample = make_fx(lambda *tensors: aten.grid_sampler_2d(*tensors, *modes), decompositions())
            program = lower_whole(sample(*(torch.empty(x.shape, dtype=dtype, device="cpu") for x in (image, grid))))
        assert isinstance(program, Program), program
        return lisse.vjp(lambda *arrays: program(arrays, None)[0], image, grid)[1](cotangent)

    return Step(node, gradients, [cotangent, image, grid])


def _repeatable_draw(node: Node) -> Step | None:
    """A random operator under a checkpoint. Its key is passed on in the place of the state of PyTorch's generator."""
    saves = node.target is DRAW_AND_SAVE
    target, *arguments = node.args if saves else node.args[1:]
    drawn = example(node)[1] if saves else example(node)
    draw = by_rule(SimpleNamespace(target=target, args=arguments, kwargs=node.kwargs, meta={"val": drawn}))
    if draw is None or not draw.is_random:
        return None

    def first(*arguments: Any, key: Array, **keywords: Any) -> Any:
        return random.key_data(key), draw.function(*arguments, key=key, **keywords)

    def again(state: Array, *arguments: Any, **keywords: Any) -> Any:
        return draw.function(*arguments, key=random.wrap_key_data(state), **keywords)

    if saves:
        return replace(draw, node=node, function=first)
    return Step(node, again, [node.args[0], *draw.arguments], draw.keywords)


def _body(node: Node) -> Program | None:
    program = lower_whole(operator.attrgetter(node.target)(node.graph.owning_module))
    return program if isinstance(program, Program) else None


def _cond(node: Node) -> Step | None:
    predicate, *bodies, operands = node.args
    on_true, on_false = map(_body, bodies)
    if on_true is None or on_false is None or any(not isinstance(x, torch.Tensor) for x in example(node)):
        return None
    if node.meta.get("unbacked_bindings"):  # the branches give different shapes
        return None

    def branch(predicate: Array | bool, operands: Sequence[Any], key: Array | None = None) -> Any:
        if not isinstance(predicate, Array):
            return (on_true if predicate else on_false)(operands, key)
        return lax.cond(predicate.reshape(()) != 0, lambda: on_true(operands, key), lambda: on_false(operands, key))

    return Step(node, branch, [predicate, operands], is_random=on_true.is_random or on_false.is_random)


def _while_loop(node: Node) -> Step | None:
    *bodies, carried, fixed = node.args
    test, body = map(_body, bodies)
    if test is None or body is None or test.is_random or body.is_random:
        return None
    if not all(isinstance(x, Node) and is_tensor(x) for x in carried):
        return None

    def loop(carried: Sequence[Array], fixed: Sequence[Any]) -> Any:
        return lax.while_loop(
            lambda state: test([*state, *fixed], None)[0].reshape(()),
            lambda state: body([*state, *fixed], None),
            tuple(carried),
        )

    return Step(node, loop, [carried, fixed])


_SPECIAL: dict[Any, Callable[[Node], Step | None]] = {
    **dict.fromkeys(_RESHAPES, _batched_product),
    aten._scaled_dot_product_flash_attention_for_cpu.default: _masked_attention,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _masked_attention,
    **dict.fromkeys(BY_STRIDES, _by_strides),
    aten.grid_sampler_2d_backward.default: _grid_sampler_gradients,
    aten.sym_stride.int: _layout_query,
    aten.sym_storage_offset.default: _layout_query,
    DRAW_AND_SAVE: _repeatable_draw,
    DRAW_AGAIN: _repeatable_draw,
    torch.ops.higher_order.cond: _cond,
    torch.ops.higher_order.while_loop: _while_loop,
}


def _is_arithmetic(node: Node) -> bool:
    """Whether it is a Python function of sizes and other numbers."""
    is_operator = isinstance(node.target, torch._ops.OperatorBase)
    return not is_operator and not node.kwargs and all(map(is_number, (node, *node.all_input_nodes)))


def _on_sizes(function: Callable[..., Any], *numbers: Any) -> Any:
    """What can't be settled about named sizes is computed when they are known."""
    if not any(export.is_symbolic_dim(x) or isinstance(x, Array) for x in tree_leaves(numbers)):
        return function(*numbers)
    try:
        return _ON_NAMED_SIZES.get(function, function)(*numbers)
    except errors.InconclusiveDimensionOperation:
        return function(*map(jnp.asarray, numbers))


def lower(node: Node) -> Step | None:
    """The step of a call, or None if Lisse lacks its operator."""
    if foreign_kind(node) is not None:
        return None
    if node.target is operator.getitem:
        return Step(node, operator.getitem, node.args)
    if _is_arithmetic(node):
        return Step(node, partial(_on_sizes, node.target), node.args)
    special = _SPECIAL.get(node.target)
    return (special and special(node)) or by_rule(node)


def lower_whole(module: GraphModule) -> Program | list[Node]:
    """A graph as one program of its placeholders, or else the nodes that prevent that."""
    steps, lacking = [], []
    for node in module.graph.nodes:
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(module)
            if isinstance(value, torch.Tensor):
                steps.append(Step(node, lambda constant: constant, [copy_of(value)]))
        elif node.op == "call_function":
            if step := lower(node):
                steps.append(step)
            elif node.target is not operator.getitem:
                lacking.append(node)
    outputs = module.graph.output_node().args[0]
    inputs = module.graph.find_nodes(op="placeholder")
    return lacking or Program(inputs, steps, [outputs] if isinstance(outputs, Node) else outputs)
