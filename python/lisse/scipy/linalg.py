"""Linear algebra under SciPy's names. Nothing is overwritten, and what isn't finite gives NaNs rather than an error."""

from lisse._core.scipy_linalg import *
