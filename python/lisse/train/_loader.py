"""Batches of examples, in an order that follows from a seed alone."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from lisse import _core, tree, tree_util
from lisse._core import Array
from lisse._core import train as core
from lisse._models.filters import is_array
from lisse._sharding.shardings import Sharding, from_handle, to_handle
from lisse.typing import PyTree

Fetch = Callable[[Sequence[int]], PyTree]


def _rows_of_arrays(data: PyTree, rows: Sequence[int]) -> PyTree:
    return tree.map(lambda x: core.take_rows(x, rows) if isinstance(x, Array) else x[list(rows)], data)


def _stacked_examples(dataset: Any, rows: Sequence[int]) -> PyTree:
    return tree.map(lambda *items: np.stack(items), *(dataset[row] for row in rows))


def _is_data_set(data: Any) -> bool:
    """A list of arrays is a tree, as `[x, y]` is; a list of anything else holds examples."""
    if isinstance(data, list):
        return bool(data) and not any(map(is_array, data))
    return not is_array(data) and not tree_util.is_tree_node(type(data)) and hasattr(data, "__len__")


def _source(data: Any, count: int | None) -> tuple[Fetch, int]:
    if count is not None and callable(data):
        return data, count
    if count is None and _is_data_set(data):
        return functools.partial(_stacked_examples, data), len(data)
    found = tree.leaves_with_path(data)
    if count is not None or not all(is_array(leaf) for _, leaf in found):
        _core.fail("DTypeError", "a Loader takes a tree of arrays, a data set with a length, or a function and a count")
    paths = [tree_util.keystr(path) for path, _ in found]
    return functools.partial(_rows_of_arrays, data), core.count_examples([leaf for _, leaf in found], paths)


def _make_batch(fetch: Fetch, order: core.BatchOrder, position: int) -> PyTree:
    own = fetch(order.own_rows(position))
    return tree.map(lambda x: order.spread(position, _core.to_array(x)) if is_array(x) else x, own)


class Loader:
    """An endless sequence of batches. All its state is its `position`, so a run resumes from that one number.

    Iterating gives the rest of the current epoch, and `len` is the number of batches in a whole one.

    Args:
        data: a tree of arrays whose first axes count the examples, where NumPy's may be mapped from a file; or an
            object with a length, whose items are examples, such as a list of pairs; or a function from some indices to
            their batch.
        shuffle: gives each epoch a new order.
        drop_last: whether an epoch's last batch is left out if it is short. By default it is if `shuffle` is set.
        prefetch: makes the next batch on another thread.
        count: the number of examples, if `data` is a function.
        sharding: that of each array of a batch. Every process then reads only the examples that its own devices hold,
            and `batch_size` counts those of all.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool | None = None,
        prefetch: bool = True,
        count: int | None = None,
        sharding: Sharding | None = None,
    ) -> None:
        self.position = 0
        self._fetch, count = _source(data, count)
        self._order = core.batch_order(count, batch_size, shuffle, seed, drop_last)
        self._worker = ThreadPoolExecutor(1, "lisse-loader") if prefetch else None
        self._process = os.getpid()
        self._ahead: dict[int, Future[PyTree]] = {}
        self.sharding = sharding

    @property
    def sharding(self) -> Sharding | None:
        """That of each array of a batch. It may be set."""
        return self._sharding

    @sharding.setter
    def sharding(self, sharding: Sharding | None) -> None:
        handle = None if sharding is None else to_handle(sharding)
        self._order = self._order.with_sharding(handle)
        self._sharding = None if handle is None else from_handle(handle)
        wait(self._ahead.values())
        self._ahead = {}

    def batch(self, position: int) -> PyTree:
        """The batch at a position, which counts on through all epochs."""
        if self._worker is None or self._process != os.getpid():  # a forked child has no worker
            return _make_batch(self._fetch, self._order, position)
        ahead, self._ahead = self._ahead, {}
        wait(ahead.values())
        batch = ahead[position].result() if position in ahead else _make_batch(self._fetch, self._order, position)
        self._ahead[position + 1] = self._worker.submit(_make_batch, self._fetch, self._order, position + 1)
        return batch

    def __next__(self) -> PyTree:
        batch = self.batch(self.position)
        self.position += 1
        return batch

    def __iter__(self) -> Iterator[PyTree]:
        return (next(self) for _ in range(len(self) - self.position % len(self)))

    def __len__(self) -> int:
        return self._order.batches()
