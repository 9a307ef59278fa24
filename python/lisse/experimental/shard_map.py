"""`lisse.shard_map`, with its older signature."""

from collections.abc import Callable
from typing import Any

import lisse
from lisse.sharding import AbstractMesh
from lisse.typing import PyTree

__all__ = ["shard_map"]


def shard_map(
    f: Callable[..., Any], mesh: AbstractMesh, in_specs: PyTree, out_specs: PyTree, check_rep: bool = True
) -> Any:
    """`lisse.shard_map`, where `check_rep` is its `check_vma`."""
    return lisse.shard_map(f, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=check_rep)
