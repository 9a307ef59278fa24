"""The way in to `lisse.torch` that doesn't import PyTorch until it is called."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lisse._core import Array

if TYPE_CHECKING:
    from lisse.torch import TorchFunction


def from_torch(
    module: Any, example_args: Any, example_kwargs: Mapping[str, Any] | None = None, *, dynamic_shapes: Any = None
) -> tuple["TorchFunction", dict[str, Array]]:
    """A PyTorch module as a pure function, and copies of its parameters by name.

    `function(params, *args, **kwargs)` takes arrays in place of the example tensors, and works under every transform.
    Their shapes are those of the examples, except where `dynamic_shapes` frees them, as in `torch.export.export`.
    """
    from lisse.torch._export import export

    return export(module, example_args, example_kwargs or {}, dynamic_shapes)
