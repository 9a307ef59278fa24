"""Linear algebra."""

from lisse._core.linalg import *
from lisse._core.numpy import matmul as matmul
from lisse._core.numpy import matrix_transpose as matrix_transpose
from lisse._core.numpy import outer as outer
from lisse._core.numpy import tensordot as tensordot
from lisse._core.numpy import vecdot as vecdot
