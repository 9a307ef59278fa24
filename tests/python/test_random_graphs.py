"""Random programs give the same results compiled whole, run node by node, and in NumPy."""

import pytest
import random_graphs


@pytest.mark.parametrize("seed", range(400))
def test_random_graph(seed):
    random_graphs.check(seed)


@pytest.mark.parametrize("seed", range(80))
def test_random_graph_under_random_shardings(seed):
    random_graphs.check_sharded(seed)
