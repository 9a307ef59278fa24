"""The functions and layers that neural networks are made of."""

from functools import partial as _partial

from lisse import _advice, _tracebacks
from lisse._core.nn import *
from lisse._core.numpy import tanh as tanh
from lisse.nn import initializers as initializers
from lisse.nn._composite import Lambda as Lambda
from lisse.nn._composite import Sequential as Sequential
from lisse.nn._composite import Shared as Shared
from lisse.nn._composite import Stacked as Stacked
from lisse.nn._linear import MLP as MLP
from lisse.nn._linear import Dropout as Dropout
from lisse.nn._linear import Embedding as Embedding
from lisse.nn._linear import Identity as Identity
from lisse.nn._linear import Linear as Linear
from lisse.nn._linear import LoRA as LoRA
from lisse.nn._linear import PReLU as PReLU
from lisse.nn._linear import QuantizedWeight as QuantizedWeight
from lisse.nn._lora import add_lora as add_lora
from lisse.nn._lora import merge_lora as merge_lora
from lisse.nn._normalization import BatchNorm as BatchNorm
from lisse.nn._normalization import GroupNorm as GroupNorm
from lisse.nn._normalization import LayerNorm as LayerNorm
from lisse.nn._normalization import RMSNorm as RMSNorm
from lisse.nn._normalization import SpectralNorm as SpectralNorm
from lisse.nn._normalization import WeightNorm as WeightNorm
from lisse.nn._pooling import AdaptiveAvgPool1d as AdaptiveAvgPool1d
from lisse.nn._pooling import AdaptiveAvgPool2d as AdaptiveAvgPool2d
from lisse.nn._pooling import AdaptiveAvgPool3d as AdaptiveAvgPool3d
from lisse.nn._pooling import AdaptiveMaxPool1d as AdaptiveMaxPool1d
from lisse.nn._pooling import AdaptiveMaxPool2d as AdaptiveMaxPool2d
from lisse.nn._pooling import AdaptiveMaxPool3d as AdaptiveMaxPool3d
from lisse.nn._pooling import AdaptivePool as AdaptivePool
from lisse.nn._pooling import AvgPool1d as AvgPool1d
from lisse.nn._pooling import AvgPool2d as AvgPool2d
from lisse.nn._pooling import AvgPool3d as AvgPool3d
from lisse.nn._pooling import MaxPool1d as MaxPool1d
from lisse.nn._pooling import MaxPool2d as MaxPool2d
from lisse.nn._pooling import MaxPool3d as MaxPool3d
from lisse.nn._pooling import Pool as Pool
from lisse.nn._precision import LossScale as LossScale
from lisse.nn._precision import Precision as Precision
from lisse.nn._precision import ScaledStep as ScaledStep
from lisse.nn._precision import all_finite as all_finite
from lisse.nn._quantize import quantize as quantize
from lisse.nn._sequences import GRUCell as GRUCell
from lisse.nn._sequences import LSTMCell as LSTMCell
from lisse.nn._sequences import MultiheadAttention as MultiheadAttention
from lisse.nn._sequences import RotaryPositionalEmbedding as RotaryPositionalEmbedding
from lisse.nn._spatial import Conv as Conv
from lisse.nn._spatial import Conv1d as Conv1d
from lisse.nn._spatial import Conv2d as Conv2d
from lisse.nn._spatial import Conv3d as Conv3d
from lisse.nn._spatial import ConvTranspose as ConvTranspose
from lisse.nn._spatial import ConvTranspose1d as ConvTranspose1d
from lisse.nn._spatial import ConvTranspose2d as ConvTranspose2d
from lisse.nn._spatial import ConvTranspose3d as ConvTranspose3d
from lisse.nn._state import State as State
from lisse.nn._state import StatefulLayer as StatefulLayer
from lisse.nn._state import StateIndex as StateIndex
from lisse.nn._state import delete_init_state as delete_init_state
from lisse.nn._state import inference_mode as inference_mode
from lisse.nn._state import make_with_state as make_with_state

# A type checker that saw this function would let every misspelt name pass.
globals()["__getattr__"] = _partial(_advice.raise_missing, __name__)

_tracebacks.wrap_public_functions(__name__)
