"""NumPy's functions, on Lisse's arrays. Also a namespace of the array API standard."""

from numpy import character as character
from numpy import e as e
from numpy import euler_gamma as euler_gamma
from numpy import flexible as flexible
from numpy import get_printoptions as get_printoptions
from numpy import index_exp as index_exp
from numpy import inf as inf
from numpy import iterable as iterable
from numpy import nan as nan
from numpy import newaxis as newaxis
from numpy import object_ as object_
from numpy import pi as pi
from numpy import printoptions as printoptions
from numpy import s_ as s_
from numpy import set_printoptions as set_printoptions
from numpy.exceptions import ComplexWarning as ComplexWarning

from lisse import _tracebacks
from lisse._core import Array as _Array
from lisse._core import from_dlpack as from_dlpack
from lisse._core.numpy import *
from lisse._scalar_types import *
from lisse.numpy import fft as fft
from lisse.numpy import linalg as linalg
from lisse.numpy._array_api import *
from lisse.numpy._assembly import *
from lisse.numpy._host import *
from lisse.numpy._mapping import *
from lisse.numpy._ufunc import *
from lisse.numpy._variadic import *

ndarray = _Array

_tracebacks.wrap_public_functions(__name__)
