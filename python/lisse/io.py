"""Reading arrays from files."""

from lisse._core.io import read_idx

__all__ = ["read_idx"]
