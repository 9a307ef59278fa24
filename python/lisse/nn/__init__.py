"""The functions that neural networks are made of."""

from lisse._core.nn import *
from lisse._core.numpy import tanh as tanh
from lisse.nn import initializers as initializers
