"""Drawing a sharding in the terminal."""

import sys
import textwrap
from collections.abc import Sequence

from lisse import _core
from lisse._core import Array
from lisse._sharding.shardings import Sharding

_WIDEST_CELL = 24


def visualize_sharding(shape: Sequence[int], sharding: Sharding, **style: object) -> None:
    """Prints a grid with a cell for each part of a vector or a matrix, which names the devices that hold it.

    JAX's options of style, such as `use_color`, are accepted and have no effect.
    """
    if len(shape) not in (1, 2):
        _core.fail("ShapeError", f"only a vector or a matrix can be drawn, but the shape is {tuple(shape)}")
    holders: dict[tuple[int, int], list[int]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        *_, row, column = (0, *(part.start or 0 for part in index))
        holders.setdefault((row, column), []).append(device.id)
    rows, columns = (sorted(set(starts)) for starts in zip(*holders, strict=True))
    kind = next(iter(sharding.device_set)).platform.upper() + " "
    labels = {
        place: textwrap.wrap(kind + ", ".join(map(str, sorted(ids))), _WIDEST_CELL) for place, ids in holders.items()
    }
    width = 2 + max(len(line) for label in labels.values() for line in label)
    height = max(map(len, labels.values()))
    rule = "+" + ("-" * width + "+") * len(columns)
    lines = [rule]
    for row in rows:
        cells = [labels[row, column] + [""] * height for column in columns]
        lines += ["|" + "".join(cell[i].center(width) + "|" for cell in cells) for i in range(height)] + [rule]
    sys.stdout.write("\n".join(lines) + "\n")


def visualize_array_sharding(arr: Array, **style: object) -> None:
    """`visualize_sharding` of a stored array."""
    visualize_sharding(arr.shape, arr.sharding, **style)
