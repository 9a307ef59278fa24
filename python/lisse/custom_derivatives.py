"""`custom_jvp`, `custom_vjp`, and what their rules are given with `symbolic_zeros`."""

from lisse import _tracebacks
from lisse._transforms.custom_derivatives import CustomVJPPrimal, SymbolicZero, custom_jvp, custom_vjp

__all__ = ["CustomVJPPrimal", "SymbolicZero", "custom_jvp", "custom_vjp"]

_tracebacks.wrap_public_functions(__name__)
