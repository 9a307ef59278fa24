"""The operators that PyTorch rewrites as simpler ones before Lisse sees them."""

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import core_aten_decompositions, get_decompositions

from lisse.torch._aten.table import RULES, operator_named
from lisse.torch._fast_paths import FAST_PATHS

# Beyond those that lead to the core set. The first ones are in that set, and the rest are common outside it.
_FURTHER = """
    _native_batch_norm_legit _native_batch_norm_legit.no_stats grid_sampler_2d
    upsample_bilinear2d upsample_bilinear2d.vec upsample_nearest2d upsample_nearest2d.vec
    _native_batch_norm_legit_functional _batch_norm_with_update_functional _batch_norm_no_update native_batch_norm
    batch_norm_backward upsample_nearest1d upsample_nearest3d upsample_linear1d upsample_bicubic2d upsample_trilinear3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    addmv dist new_empty_strided diagonal_scatter permute_copy view_copy narrow_copy unbind_copy.int
    tril_indices triu_indices
"""


@functools.cache
def _table() -> dict[Any, Callable[..., Any]]:
    further = get_decompositions(list(filter(None, map(operator_named, _FURTHER.split()))))
    every = {**dict(core_aten_decompositions().items()), **further, **FAST_PATHS}
    return {overload: function for overload, function in every.items() if overload not in RULES}


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A copy, since PyTorch takes entries out of the table that it is given."""
    return dict(_table())
