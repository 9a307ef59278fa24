"""Convolution and correlation of arrays with any number of axes."""

from lisse._core.signal import convolve as convolve
from lisse._core.signal import convolve2d as convolve2d
from lisse._core.signal import correlate as correlate
from lisse._core.signal import correlate2d as correlate2d
