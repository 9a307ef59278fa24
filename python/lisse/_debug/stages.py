"""`jit(f).lower(...).compile()`: the steps of a first call, taken one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lisse import _core, tree
from lisse._core import Array, flat
from lisse._debug.explain import explain, shardings_of
from lisse._debug.flat_call import FlatCall
from lisse._transforms.abstract import ShapeDtypeStruct
from lisse._transforms.jit import Jitted


def _type_of(leaf: Any) -> Any:
    if not isinstance(leaf, Array | np.ndarray):
        return leaf
    x = _core.to_array(leaf)
    return ShapeDtypeStruct(x.shape, x.dtype, sharding=getattr(x, "sharding", None), weak_type=x.weak_type)


class Lowered:
    """A jitted function, traced for some types of arguments. It keeps none of their arrays."""

    def __init__(
        self,
        fun: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        regroup: Callable[[tuple[Any, ...]], tuple[Any, ...]] = tuple,
    ) -> None:
        self._fun, self._regroup = fun, regroup  # which makes the user's positional arguments those of `fun`
        self._args, self._kwargs = tree.map(_type_of, (regroup(args), kwargs))
        self._call = FlatCall("lower", fun, self._args, self._kwargs)
        self._text: str = flat.graph_text(self._call.function, self._call.leaves)

    def as_text(self) -> str:
        """The traced graph, as `make_graph` gives it."""
        return self._text

    def cost_analysis(self) -> dict[str, float]:
        """The "flops" and the "bytes accessed" of one call, as `explain` counts them."""
        report = explain(self._fun)(*self._args, **self._kwargs)
        return {"flops": report.flops, "bytes accessed": report.bytes}

    def compile(self) -> "Compiled":
        """Generates the machine code, and runs nothing. On a mesh or a GPU, that is left to the first call."""
        call = self._call
        if not any(shardings_of(call.leaves)):
            _core.debug.compile_kernels(call.function, call.leaves, call.donated, call.name)
        return Compiled(self)


class Compiled:
    """The function again. If it is `jit`'s, it no longer takes its static arguments. Other types are traced anew."""

    def __init__(self, lowered: Lowered) -> None:
        self._lowered = lowered

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        lowered, positional = self._lowered, list(self._lowered._regroup(args))
        if isinstance(lowered._fun, Jitted):
            for position, value in enumerate(lowered._args):
                if position not in lowered._call.traced:
                    positional.insert(position, value)
            kwargs = {name: x for name, x in lowered._kwargs.items() if name not in lowered._call.traced} | kwargs
        return lowered._fun(*positional, **kwargs)

    def as_text(self) -> str:
        """The report of `explain`, which has the kernels and the memory."""
        lowered = self._lowered
        return str(explain(lowered._fun)(*lowered._args, **lowered._kwargs))

    def cost_analysis(self) -> dict[str, float]:
        """The "flops" and the "bytes accessed" of one call, as `explain` counts them."""
        return self._lowered.cost_analysis()
