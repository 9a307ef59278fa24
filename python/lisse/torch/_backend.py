"""The back end of torch.compile."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch.fx import GraphModule

from lisse import _core
from lisse.torch._decompositions import decompositions
from lisse.torch._partition import partition
from lisse.torch._segments import Segments
from lisse.torch._unsupported import refuse, report_once


def compile_aten(module: GraphModule, example_inputs: Sequence[Any], fallback: bool) -> Callable[[list[Any]], Any]:
    """Takes a forward or a backward graph of ATen operators, with no mutation."""
    from functorch.compile import make_boxed_func

    segments = Segments(module)
    if lacking := segments.fallbacks():
        if not fallback:
            refuse(lacking, 'without options={"fallback": False}, they run in PyTorch')
        report_once(lacking)
    boxed: Callable[[list[Any]], Any] = make_boxed_func(segments.joined().forward)
    return boxed


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="lisse")` calls for each graph that it captures.

    The one option is "fallback". If it is False, an operator that Lisse lacks is an error, and doesn't run in PyTorch.
    A `mode` has no effect.
    """
    from torch._dynamo.backends.common import aot_autograd

    given = dict(options or {})
    fallback = given.pop("fallback", True)
    if given or not isinstance(fallback, bool):
        _core.fail("ValueError", f'the only option of the back end is "fallback", True or False, but got {options}')
    compiler = aot_autograd(
        fw_compiler=partial(compile_aten, fallback=fallback),
        decompositions=decompositions(),
        partition_fn=partition,
    )
    compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled
