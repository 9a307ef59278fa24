"""lisse.numpy against NumPy. The rows are in numpy_rows/, a file for each topic."""

import numpy as np
from numpy_rows import elementwise, indexing, mapping, products, reductions, sequences, sets, shapes
from optable import Table, TableTests

import lisse.numpy as lnp


def table_of(module, reference_module, *topics):
    table = Table(module, reference_module)
    for topic in topics:
        topic.add_rows(table)
    return table


class TestNumpy(TableTests):
    table = table_of(lnp, np, elementwise, indexing, mapping, products, reductions, sequences, sets, shapes)
    # In test_numpy.py, as they don't take or give arrays of numbers.
    table.exempt("array_repr array_str broadcast_shapes can_cast einsum_path from_dlpack frombuffer fromfile fromiter")
    table.exempt("fromstring iscomplexobj isdtype isrealobj isscalar load ndim save savez shape size")
    # NumPy's own, and lisse.dtypes'.
    table.exempt("get_printoptions iterable printoptions set_printoptions issubdtype promote_types result_type")
    # In test_linalg.py.
    table.exempt("polyfit roots")
