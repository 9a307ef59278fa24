"""Lisse: a deep-learning framework built round one compiler."""

# NumPy goes first, so that an environment with a newer C++ runtime than the system's loads its own.
import numpy as _host_numpy

from lisse import (
    _core,
    ad_checkpoint,
    checkpoint_policies,
    config,
    custom_derivatives,
    debug,
    dlpack,
    dtypes,
    errors,
    flatten_util,
    image,
    io,
    lax,
    nn,
    numpy,
    ops,
    random,
    scipy,
    test_util,
    tree,
    tree_util,
    typing,
)
from lisse._core import Array
from lisse._data import block_until_ready, device_get, device_put
from lisse._stats import Stats, stats
from lisse._transforms.abstract import ShapeDtypeStruct, eval_shape, make_graph
from lisse._transforms.autodiff import grad, jvp, linearize, value_and_grad, vjp
from lisse._transforms.batching import vmap
from lisse._transforms.callbacks import pure_callback
from lisse._transforms.checkpoint import checkpoint, checkpoint_name
from lisse._transforms.custom_derivatives import custom_jvp, custom_vjp
from lisse._transforms.jacobians import hessian, jacfwd, jacrev, linear_transpose
from lisse._transforms.jit import jit

__version__: str = _core.version

jacobian = jacrev
remat = checkpoint

__all__ = [
    "Array",
    "ShapeDtypeStruct",
    "Stats",
    "ad_checkpoint",
    "block_until_ready",
    "checkpoint",
    "checkpoint_name",
    "checkpoint_policies",
    "config",
    "custom_derivatives",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "device_get",
    "device_put",
    "dlpack",
    "dtypes",
    "errors",
    "eval_shape",
    "flatten_util",
    "grad",
    "hessian",
    "image",
    "io",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "make_graph",
    "nn",
    "numpy",
    "ops",
    "pure_callback",
    "random",
    "remat",
    "scipy",
    "stats",
    "test_util",
    "tree",
    "tree_util",
    "typing",
    "value_and_grad",
    "vjp",
    "vmap",
]
