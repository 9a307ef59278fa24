"""Discrete Fourier transforms, of any length in O(n log n) time.

`norm` says which direction is divided by the length: "backward", the default; "forward"; or "ortho", where both are
divided by its root.
"""

from lisse._core.fft import *
