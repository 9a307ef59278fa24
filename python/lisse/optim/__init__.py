"""Optimizers, schedules and losses, under the names that Optax gives them."""

from lisse import _tracebacks
from lisse._core.optim import *
from lisse.optim import contrib as contrib
from lisse.optim import losses as losses
from lisse.optim import projections as projections
from lisse.optim import schedules as schedules
from lisse.optim import tree as tree
from lisse.optim import tree_utils as tree_utils
from lisse.optim._base import GradientTransformation as GradientTransformation
from lisse.optim._base import GradientTransformationExtraArgs as GradientTransformationExtraArgs
from lisse.optim._base import MaskOrFn as MaskOrFn
from lisse.optim._base import OptState as OptState
from lisse.optim._base import Params as Params
from lisse.optim._base import ScalarOrSchedule as ScalarOrSchedule
from lisse.optim._base import TransformInitFn as TransformInitFn
from lisse.optim._base import TransformUpdateExtraArgsFn as TransformUpdateExtraArgsFn
from lisse.optim._base import TransformUpdateFn as TransformUpdateFn
from lisse.optim._base import Updates as Updates
from lisse.optim._base import init_empty_state as init_empty_state
from lisse.optim._base import scale_gradient as scale_gradient
from lisse.optim._base import stateless as stateless
from lisse.optim._base import stateless_with_tree_map as stateless_with_tree_map
from lisse.optim._base import with_extra_args_support as with_extra_args_support
from lisse.optim._states import *
from lisse.optim._wrappers import MultiSteps as MultiSteps
from lisse.optim._wrappers import masked as masked
from lisse.optim._wrappers import partition as partition
from lisse.optim._wrappers import selective_transform as selective_transform
from lisse.optim._wrappers import value_and_grad_from_state as value_and_grad_from_state
from lisse.optim.contrib import *
from lisse.optim.losses import *
from lisse.optim.schedules import *
from lisse.optim.tree import bias_correction as bias_correction
from lisse.optim.tree import update_infinity_moment as update_infinity_moment
from lisse.optim.tree import update_moment as update_moment
from lisse.optim.tree import update_moment_per_elem_norm as update_moment_per_elem_norm

global_norm = tree.norm
multi_transform = partition
tree_map_params = tree.map_params

_tracebacks.wrap_public_functions(__name__)
