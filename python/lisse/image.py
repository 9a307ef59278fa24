"""Resampling of images, in any number of dimensions."""

import enum as _enum

from lisse._core.image import *


class ResizeMethod(_enum.StrEnum):
    """The methods of `resize`, which also takes their strings."""

    NEAREST = "nearest"
    LINEAR = "linear"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    CUBIC = "cubic"
    CUBIC_PYTORCH = "cubic-pytorch"
    AREA = "area"
