import collections
import itertools
import threading

import numpy as np
import pytest
import scipy.stats

import lisse
import lisse.numpy as jnp
from lisse import errors
from lisse.train import Loader


def epoch(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("count", [1, 2, 7, 256, 257, 1000])
def test_each_epoch_has_each_example_once(count):
    loader = Loader(jnp.arange(count), 3, drop_last=False)
    first, second = (list(itertools.chain(*epoch(loader))) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(count))
    assert first != second or count < 3


def test_all_orders_are_equally_likely():
    loader = Loader(np.arange(4), 4, prefetch=False)
    counts = collections.Counter(tuple(next(loader).tolist()) for _ in range(2400))
    assert len(counts) == 24 and scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_short_batch_is_dropped_only_when_shuffling():
    assert epoch(Loader(jnp.arange(5), 2, shuffle=False)) == [[0, 1], [2, 3], [4]]
    assert list(map(len, epoch(Loader(jnp.arange(5), 2)))) == [2, 2]


def test_batches_follow_from_the_seed_and_position_alone():
    loader = Loader(jnp.arange(50), 4, seed=3)
    expected = [next(loader).tolist() for _ in range(30)]
    for other in (Loader(np.arange(50), 4, seed=3, prefetch=False), loader):
        other.position = 17
        assert epoch(other) == expected[17:24] and other.position == 24
    assert next(Loader(jnp.arange(50), 4, seed=4)).tolist() != expected[0]


def test_every_kind_of_source_gives_the_same_batches():
    x, y = np.arange(20.0).reshape(10, 2), np.arange(10)

    class Examples:
        def __len__(self):
            return 10

        def __getitem__(self, i):
            return {"x": x[i], "y": i}

    batch = next(Loader({"x": jnp.asarray(x), "y": y}, 4))
    assert np.array_equal(batch["x"], x[np.asarray(batch["y"])])
    for other in (Loader(Examples(), 4), Loader(lambda rows: {"x": x[list(rows)], "y": np.array(rows)}, 4, count=10)):
        assert lisse.tree_equal(next(other), batch, typematch=True)


def test_the_next_batch_is_made_meanwhile_and_its_error_waits():
    started = threading.Event()

    def fetch(rows):
        if rows == (1,):
            started.set()
            raise KeyError("no such example")
        return np.array(rows)

    loader = Loader(fetch, 1, shuffle=False, count=3)
    assert next(loader) == 0 and started.wait(60)
    with pytest.raises(KeyError):
        next(loader)
    assert loader.position == 1


@pytest.mark.parametrize(
    ("data", "size", "complaint"),
    [
        ({"x": np.ones((4, 2)), "y": np.ones(3)}, 2, r"data\['x'\] is f32\[4,2\], and data\['y'\] is f32\[3\]"),
        (np.float32(1), 1, "first axes"),
        ((), 1, "at least one array"),
        (np.ones(0), 1, "at least one example"),
        (np.ones(3), 0, "batch_size of at least 1"),
        (np.ones(3), 4, "cannot fill a batch of 4 from 3"),
        (len, 1, "a function and a count"),
    ],
)
def test_bad_data_is_refused(data, size, complaint):
    with pytest.raises(errors.Error, match=complaint):
        Loader(data, size)


def test_a_list_holds_examples_unless_it_holds_arrays():
    x, y = next(Loader([(np.full(3, i), i) for i in range(5)], 2, shuffle=False))
    assert (x.tolist(), y.tolist()) == ([[0, 0, 0], [1, 1, 1]], [0, 1])
    x, y = next(Loader([(np.full(3, i), np.zeros(3)) for i in range(5)], 2, shuffle=False))
    assert x.shape == y.shape == (2, 3)
    x, y = next(Loader([np.arange(5), -np.arange(5)], 2, shuffle=False))
    assert (x.tolist(), y.tolist()) == ([0, 1], [0, -1])
