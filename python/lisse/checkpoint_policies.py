"""Which values `checkpoint` may keep, instead of computing them again.

A policy is a function `policy(primitive, name=..., has_batch_axes=...)` that gives a bool. It is told the primitive
that made the value, as `make_graph` prints it; the value's `checkpoint_name`, or ""; and whether it is a matrix product
with batch axes.
"""

from lisse._core.checkpoint_policies import *
from lisse._core.checkpoint_policies import dots_saveable as checkpoint_dots  # noqa: F401
from lisse._core.checkpoint_policies import (  # noqa: F401
    dots_with_no_batch_dims_saveable as checkpoint_dots_with_no_batch_dims,
)
