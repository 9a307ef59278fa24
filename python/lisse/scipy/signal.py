"""Convolution and correlation of arrays with any number of axes."""

from lisse._core.signal import convolve as convolve
from lisse._core.signal import correlate as correlate
