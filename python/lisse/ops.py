"""Reductions over segments.

An empty segment gets the reduction's identity, and ids out of range are dropped. `indices_are_sorted`,
`unique_indices` and `bucket_size` are accepted, and have no effect.
"""

from lisse._core.ops import *
