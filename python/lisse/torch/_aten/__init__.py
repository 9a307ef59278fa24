"""PyTorch's operators as functions of arrays, a module for each family."""

from lisse.torch._aten import (
    attention,
    creation,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    random,
    reductions,
    shapes,
)
