import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lisse
import lisse.numpy as lnp
from lisse import ops
from lisse.errors import ConcretizationError, DTypeError, ShapeError

DATA = np.arange(1, 13, dtype=np.float32).reshape(6, 2)
IDS = np.array([2, 0, -1, 2, 4, 0])


@pytest.mark.parametrize(("name", "identity"), [("sum", 0), ("prod", 1), ("max", -np.inf), ("min", np.inf)])
def test_empty_segments_and_ids_out_of_range(name, identity):
    want = [getattr(np, name)(DATA[i == IDS], axis=0, initial=identity) for i in range(4)]
    reduce = getattr(ops, f"segment_{name}")
    assert_array_equal(reduce(DATA, IDS, 4), want)
    assert_array_equal(lisse.jit(reduce, static_argnums=2)(DATA.reshape(2, 3, 2), IDS.reshape(2, 3), 4), want)


def test_the_greatest_id_gives_the_number_of_segments():
    assert ops.segment_sum(DATA, IDS).shape == (5, 2)
    with pytest.raises(ConcretizationError):
        lisse.vmap(ops.segment_sum)(DATA[None], IDS[None])


def test_clipped_ids():
    assert_array_equal(ops.segment_sum(np.ones(6, int), IDS, 3, mode="clip"), [3, 0, 3])


def test_halves_accumulate_in_float32():
    assert ops.segment_sum(lnp.ones(1000, "bfloat16"), np.zeros(1000, int), 1)[0] == 1000


def test_gradient_reaches_the_greatest_of_each_segment():
    gradient = lisse.grad(lambda x: ops.segment_max(x, IDS, 3)[::2].sum())(DATA[:, 0])
    assert_array_equal(gradient, [0, 0, 0, 1, 0, 1])


def test_bad_arguments():
    with pytest.raises(ShapeError, match=r"f32\[6,2\], but got i32\[5\]"):
        ops.segment_sum(DATA, IDS[:5], 3)
    with pytest.raises(DTypeError, match="integer ids"):
        ops.segment_sum(DATA, DATA, 3)
    with pytest.raises(ValueError, match="-3"):
        ops.segment_sum(DATA, IDS, -3)
