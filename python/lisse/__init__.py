"""Lisse: a deep-learning framework built round one compiler."""

# NumPy goes first, so that an environment with a newer C++ runtime than the system's loads its own.
import numpy as _host_numpy

from lisse import (
    _core,
    _tracebacks,
    ad_checkpoint,
    checkpoint_policies,
    config,
    custom_derivatives,
    debug,
    distributed,
    dlpack,
    dtypes,
    errors,
    export,
    flatten_util,
    generate,
    image,
    io,
    lax,
    models,
    nn,
    numpy,
    onnx,
    ops,
    optim,
    random,
    scipy,
    sharding,
    test_util,
    train,
    tree,
    tree_util,
    typing,
)
from lisse._core import Array, packed_bytes
from lisse._data import block_until_ready, device_get
from lisse._debug.checks import (
    branched_error_if,
    check,
    debug_infs,
    debug_key_reuse,
    debug_nans,
    error_if,
    named_call,
    named_scope,
)
from lisse._debug.explain import explain
from lisse._debug.profile import profile
from lisse._files.leaves import (
    default_deserialise_filter_spec,
    default_serialise_filter_spec,
    tree_deserialise_leaves,
    tree_serialise_leaves,
)
from lisse._files.save import load, save
from lisse._from_torch import from_torch
from lisse._models.derivatives import (
    filter_closure_convert,
    filter_custom_jvp,
    filter_custom_vjp,
    filter_hessian,
    filter_jacfwd,
    filter_jacrev,
    filter_jvp,
)
from lisse._models.enumeration import Enumeration
from lisse._models.filters import (
    apply_updates,
    combine,
    filter,
    is_array,
    is_array_like,
    is_inexact_array,
    is_inexact_array_like,
    partition,
    tree_at,
    tree_check,
    tree_equal,
    tree_flatten_one_level,
)
from lisse._models.module import (
    AbstractClassVar,
    AbstractVar,
    Module,
    Partial,
    field,
    module_update_wrapper,
    static_field,
)
from lisse._models.printing import tree_pformat, tree_pprint
from lisse._models.selection import select, summary
from lisse._models.transforms import (
    filter_checkpoint,
    filter_eval_shape,
    filter_grad,
    filter_jit,
    filter_make_jaxpr,
    filter_pmap,
    filter_pure_callback,
    filter_value_and_grad,
    filter_vjp,
    filter_vmap,
    if_array,
)
from lisse._sharding import job as _job
from lisse._sharding.arrays import (
    Shard,
    device_put,
    filter_shard,
    make_array_from_callback,
    make_array_from_process_local_data,
    make_array_from_single_device_arrays,
)
from lisse._sharding.manual import pmap, shard_map
from lisse._sharding.mesh import (
    Device,
    device_count,
    devices,
    local_device_count,
    local_devices,
    make_mesh,
    process_count,
    process_index,
    process_indices,
    set_mesh,
)
from lisse._sharding.shardings import NamedSharding
from lisse._sharding.shardings import PartitionSpec as P
from lisse._stats import Stats, stats
from lisse._transforms.abstract import ShapeDtypeStruct, eval_shape, make_graph
from lisse._transforms.autodiff import grad, jvp, linearize, value_and_grad, vjp
from lisse._transforms.batching import vmap
from lisse._transforms.callbacks import pure_callback
from lisse._transforms.checkpoint import checkpoint, checkpoint_name
from lisse._transforms.custom_derivatives import custom_jvp, custom_vjp
from lisse._transforms.jacobians import hessian, jacfwd, jacrev, linear_transpose
from lisse._transforms.jit import clear_caches, disable_jit, ensure_compile_time_eval, jit

__version__: str = _core.version

EquinoxRuntimeError = errors.CheckError
jacobian = jacrev
remat = checkpoint
tree_inference = nn.inference_mode

__all__ = [
    "AbstractClassVar",
    "AbstractVar",
    "Array",
    "Device",
    "Enumeration",
    "EquinoxRuntimeError",
    "Module",
    "NamedSharding",
    "P",
    "Partial",
    "ShapeDtypeStruct",
    "Shard",
    "Stats",
    "ad_checkpoint",
    "apply_updates",
    "block_until_ready",
    "branched_error_if",
    "check",
    "checkpoint",
    "checkpoint_name",
    "checkpoint_policies",
    "clear_caches",
    "combine",
    "config",
    "custom_derivatives",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "debug_infs",
    "debug_key_reuse",
    "debug_nans",
    "default_deserialise_filter_spec",
    "default_serialise_filter_spec",
    "device_count",
    "device_get",
    "device_put",
    "devices",
    "disable_jit",
    "distributed",
    "dlpack",
    "dtypes",
    "ensure_compile_time_eval",
    "error_if",
    "errors",
    "eval_shape",
    "explain",
    "export",
    "field",
    "filter",
    "filter_checkpoint",
    "filter_closure_convert",
    "filter_custom_jvp",
    "filter_custom_vjp",
    "filter_eval_shape",
    "filter_grad",
    "filter_hessian",
    "filter_jacfwd",
    "filter_jacrev",
    "filter_jit",
    "filter_jvp",
    "filter_make_jaxpr",
    "filter_pmap",
    "filter_pure_callback",
    "filter_shard",
    "filter_value_and_grad",
    "filter_vjp",
    "filter_vmap",
    "flatten_util",
    "from_torch",
    "generate",
    "grad",
    "hessian",
    "if_array",
    "image",
    "io",
    "is_array",
    "is_array_like",
    "is_inexact_array",
    "is_inexact_array_like",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "load",
    "local_device_count",
    "local_devices",
    "make_array_from_callback",
    "make_array_from_process_local_data",
    "make_array_from_single_device_arrays",
    "make_graph",
    "make_mesh",
    "models",
    "module_update_wrapper",
    "named_call",
    "named_scope",
    "nn",
    "numpy",
    "onnx",
    "ops",
    "optim",
    "partition",
    "pmap",
    "process_count",
    "process_index",
    "process_indices",
    "profile",
    "pure_callback",
    "random",
    "remat",
    "save",
    "scipy",
    "select",
    "set_mesh",
    "shard_map",
    "sharding",
    "static_field",
    "stats",
    "summary",
    "test_util",
    "train",
    "tree",
    "tree_at",
    "tree_check",
    "tree_deserialise_leaves",
    "tree_equal",
    "tree_flatten_one_level",
    "tree_inference",
    "tree_pformat",
    "tree_pprint",
    "tree_serialise_leaves",
    "tree_util",
    "typing",
    "value_and_grad",
    "vjp",
    "vmap",
]

_tracebacks.wrap_public_functions()
_job.join()
