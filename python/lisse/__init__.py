"""Lisse: a deep-learning framework built round one compiler."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

# NumPy goes first, so that an environment with a newer C++ runtime than the system's loads its own.
import numpy as _host_numpy

from lisse import _containers, _core
from lisse._sharding import job as _job

# Each of these is loaded when it is first used. _public.py lists them for that.
if _TYPE_CHECKING:
    from lisse import ad_checkpoint as ad_checkpoint
    from lisse import checkpoint_policies as checkpoint_policies
    from lisse import config as config
    from lisse import custom_derivatives as custom_derivatives
    from lisse import debug as debug
    from lisse import distributed as distributed
    from lisse import dlpack as dlpack
    from lisse import dtypes as dtypes
    from lisse import errors as errors
    from lisse import export as export
    from lisse import flatten_util as flatten_util
    from lisse import generate as generate
    from lisse import image as image
    from lisse import io as io
    from lisse import lax as lax
    from lisse import models as models
    from lisse import nn as nn
    from lisse import numpy as numpy
    from lisse import onnx as onnx
    from lisse import ops as ops
    from lisse import optim as optim
    from lisse import random as random
    from lisse import scipy as scipy
    from lisse import sharding as sharding
    from lisse import test_util as test_util
    from lisse import train as train
    from lisse import tree as tree
    from lisse import tree_util as tree_util
    from lisse import typing as typing
    from lisse._core import Array as Array
    from lisse._core import packed_bytes as packed_bytes
    from lisse._data import block_until_ready as block_until_ready
    from lisse._data import device_get as device_get
    from lisse._debug.checks import branched_error_if as branched_error_if
    from lisse._debug.checks import check as check
    from lisse._debug.checks import debug_infs as debug_infs
    from lisse._debug.checks import debug_key_reuse as debug_key_reuse
    from lisse._debug.checks import debug_nans as debug_nans
    from lisse._debug.checks import error_if as error_if
    from lisse._debug.checks import named_call as named_call
    from lisse._debug.checks import named_scope as named_scope
    from lisse._debug.explain import explain as explain
    from lisse._debug.profile import profile as profile
    from lisse._files.leaves import default_deserialise_filter_spec as default_deserialise_filter_spec
    from lisse._files.leaves import default_serialise_filter_spec as default_serialise_filter_spec
    from lisse._files.leaves import tree_deserialise_leaves as tree_deserialise_leaves
    from lisse._files.leaves import tree_serialise_leaves as tree_serialise_leaves
    from lisse._files.save import load as load
    from lisse._files.save import save as save
    from lisse._from_torch import from_torch as from_torch
    from lisse._jax_names import default_device as default_device
    from lisse._jax_names import default_matmul_precision as default_matmul_precision
    from lisse._jax_names import effects_barrier as effects_barrier
    from lisse._models.derivatives import filter_closure_convert as filter_closure_convert
    from lisse._models.derivatives import filter_custom_jvp as filter_custom_jvp
    from lisse._models.derivatives import filter_custom_vjp as filter_custom_vjp
    from lisse._models.derivatives import filter_grad as filter_grad
    from lisse._models.derivatives import filter_hessian as filter_hessian
    from lisse._models.derivatives import filter_jacfwd as filter_jacfwd
    from lisse._models.derivatives import filter_jacrev as filter_jacrev
    from lisse._models.derivatives import filter_jvp as filter_jvp
    from lisse._models.derivatives import filter_value_and_grad as filter_value_and_grad
    from lisse._models.derivatives import filter_vjp as filter_vjp
    from lisse._models.enumeration import Enumeration as Enumeration
    from lisse._models.filters import apply_updates as apply_updates
    from lisse._models.filters import combine as combine
    from lisse._models.filters import filter as filter
    from lisse._models.filters import is_array as is_array
    from lisse._models.filters import is_array_like as is_array_like
    from lisse._models.filters import is_inexact_array as is_inexact_array
    from lisse._models.filters import is_inexact_array_like as is_inexact_array_like
    from lisse._models.filters import partition as partition
    from lisse._models.filters import tree_at as tree_at
    from lisse._models.filters import tree_check as tree_check
    from lisse._models.filters import tree_equal as tree_equal
    from lisse._models.filters import tree_flatten_one_level as tree_flatten_one_level
    from lisse._models.mapping import filter_pmap as filter_pmap
    from lisse._models.mapping import filter_vmap as filter_vmap
    from lisse._models.mapping import if_array as if_array
    from lisse._models.module import AbstractClassVar as AbstractClassVar
    from lisse._models.module import AbstractVar as AbstractVar
    from lisse._models.module import Module as Module
    from lisse._models.module import Partial as Partial
    from lisse._models.module import field as field
    from lisse._models.module import module_update_wrapper as module_update_wrapper
    from lisse._models.module import static_field as static_field
    from lisse._models.printing import tree_pformat as tree_pformat
    from lisse._models.printing import tree_pprint as tree_pprint
    from lisse._models.selection import select as select
    from lisse._models.selection import summary as summary
    from lisse._models.transforms import filter_checkpoint as filter_checkpoint
    from lisse._models.transforms import filter_eval_shape as filter_eval_shape
    from lisse._models.transforms import filter_jit as filter_jit
    from lisse._models.transforms import filter_make_jaxpr as filter_make_jaxpr
    from lisse._models.transforms import filter_pure_callback as filter_pure_callback
    from lisse._sharding.arrays import Shard as Shard
    from lisse._sharding.arrays import device_put as device_put
    from lisse._sharding.arrays import filter_shard as filter_shard
    from lisse._sharding.arrays import make_array_from_callback as make_array_from_callback
    from lisse._sharding.arrays import make_array_from_process_local_data as make_array_from_process_local_data
    from lisse._sharding.arrays import make_array_from_single_device_arrays as make_array_from_single_device_arrays
    from lisse._sharding.arrays import reshard as reshard
    from lisse._sharding.manual import pmap as pmap
    from lisse._sharding.manual import shard_map as shard_map
    from lisse._sharding.mesh import Device as Device
    from lisse._sharding.mesh import default_backend as default_backend
    from lisse._sharding.mesh import device_count as device_count
    from lisse._sharding.mesh import devices as devices
    from lisse._sharding.mesh import local_device_count as local_device_count
    from lisse._sharding.mesh import local_devices as local_devices
    from lisse._sharding.mesh import make_mesh as make_mesh
    from lisse._sharding.mesh import process_count as process_count
    from lisse._sharding.mesh import process_index as process_index
    from lisse._sharding.mesh import process_indices as process_indices
    from lisse._sharding.mesh import set_mesh as set_mesh
    from lisse._sharding.shardings import NamedSharding as NamedSharding
    from lisse._sharding.shardings import PartitionSpec as _PartitionSpec
    from lisse._stats import DeviceStats as DeviceStats
    from lisse._stats import Stats as Stats
    from lisse._stats import stats as stats
    from lisse._transforms.abstract import ShapeDtypeStruct as ShapeDtypeStruct
    from lisse._transforms.abstract import eval_shape as eval_shape
    from lisse._transforms.abstract import make_graph as make_graph
    from lisse._transforms.abstract import make_jaxpr as make_jaxpr
    from lisse._transforms.autodiff import grad as grad
    from lisse._transforms.autodiff import jvp as jvp
    from lisse._transforms.autodiff import linearize as linearize
    from lisse._transforms.autodiff import value_and_grad as value_and_grad
    from lisse._transforms.autodiff import vjp as vjp
    from lisse._transforms.batching import vmap as vmap
    from lisse._transforms.callbacks import pure_callback as pure_callback
    from lisse._transforms.checkpoint import checkpoint as checkpoint
    from lisse._transforms.checkpoint import checkpoint_name as checkpoint_name
    from lisse._transforms.custom_derivatives import custom_gradient as custom_gradient
    from lisse._transforms.custom_derivatives import custom_jvp as custom_jvp
    from lisse._transforms.custom_derivatives import custom_vjp as custom_vjp
    from lisse._transforms.jacobians import hessian as hessian
    from lisse._transforms.jacobians import jacfwd as jacfwd
    from lisse._transforms.jacobians import jacrev as jacrev
    from lisse._transforms.jacobians import linear_transpose as linear_transpose
    from lisse._transforms.jit import clear_caches as clear_caches
    from lisse._transforms.jit import disable_jit as disable_jit
    from lisse._transforms.jit import ensure_compile_time_eval as ensure_compile_time_eval
    from lisse._transforms.jit import jit as jit

    EquinoxRuntimeError = errors.CheckError
    P = _PartitionSpec
    jacobian = jacrev
    remat = checkpoint
    tree_inference = nn.inference_mode
else:
    from lisse._public import __all__, __dir__, __getattr__

__version__: str = _core.version

_job.join()
