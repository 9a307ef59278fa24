"""Sends more than 2 GiB in one exchange."""

import numpy as np

import lisse
from lisse import NamedSharding, P

LENGTH = (1 << 29) + 1001
mesh = lisse.make_mesh((2,), ("i",))
own = np.arange(LENGTH, dtype=np.int32)[None] * (1 + lisse.process_index())
x = lisse.make_array_from_process_local_data(NamedSharding(mesh, P("i")), own)
del own
swap = lisse.shard_map(
    lambda x: lisse.lax.ppermute(x, "i", [(0, 1), (1, 0)]), mesh=mesh, in_specs=P("i"), out_specs=P("i")
)
for f, factor in [(swap, 2 - lisse.process_index()), (lambda x: x.sum(0, keepdims=True), 3)]:
    result = np.asarray(lisse.jit(f)(x).addressable_data(0))
    np.testing.assert_array_equal(result[0, ::1000], np.arange(0, LENGTH, 1000) * factor)
    assert result[0, -1] == (LENGTH - 1) * factor
    del result
