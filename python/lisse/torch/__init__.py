"""PyTorch's models on Lisse.

`torch.compile(model, backend="lisse")` runs a model's forward and backward passes as Lisse programs, and
`lisse.from_torch` makes a pure function of one. PyTorch finds the back end through an entry point.
"""

from lisse._extras import require

require("torch", "torch")

from lisse.torch import _aten  # noqa: E402
from lisse.torch._backend import backend  # noqa: E402
from lisse.torch._export import TorchFunction  # noqa: E402
from lisse.torch._unsupported import FallbackWarning, UnsupportedOperatorError  # noqa: E402

__all__ = ["FallbackWarning", "TorchFunction", "UnsupportedOperatorError", "backend"]
