"""`checkpoint` and what goes with it, where JAX keeps them."""

from lisse import _tracebacks, checkpoint_policies
from lisse._transforms.checkpoint import checkpoint, checkpoint_name

__all__ = ["checkpoint", "checkpoint_name", "checkpoint_policies", "remat"]

remat = checkpoint

_tracebacks.wrap_public_functions(__name__)
