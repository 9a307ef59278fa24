"""NumPy's functions, on Lisse's arrays."""

from lisse._core import from_dlpack as from_dlpack
from lisse._core.numpy import *
from lisse._scalar_types import *
