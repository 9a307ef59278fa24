"""Exchanging arrays with other libraries. To export, pass an Array to the other library's `from_dlpack`."""

from lisse._core import from_dlpack

__all__ = ["from_dlpack"]
