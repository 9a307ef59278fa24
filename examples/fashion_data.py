"""Reads Fashion-MNIST, which is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando SE, MIT licence)."""

import os
from typing import NamedTuple

from lisse import Array, io

DATA_FOLDER = "/usr/share/datasets/fashion-mnist"


class Data(NamedTuple):
    images: Array  # uint8[count, height, width]
    labels: Array  # int32[count]


def read_data(prefix: str) -> Data:
    """`prefix` is FOLDER/train or FOLDER/t10k."""

    def read(path: str) -> Array:
        return io.read_idx(path if os.path.exists(path) else path + ".gz")

    images, labels = read(prefix + "-images-idx3-ubyte"), read(prefix + "-labels-idx1-ubyte")
    if images.ndim != 3 or images.size == 0 or labels.shape != images.shape[:1]:
        raise ValueError(f"{prefix}-* must hold images and a label for each, not {images.shape} and {labels.shape}")
    return Data(images, labels.astype("int32"))
