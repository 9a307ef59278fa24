"""What the table of operations doesn't show of lisse.numpy: types, edge points, files and counts of kernels."""

import io
import operator

import numpy as np
import pytest

import lisse
import lisse.numpy as lnp


def assert_same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want)


def test_weak_types_follow_bare_numbers():
    weak = [
        lnp.sin(1),
        lnp.full(3, 2.0),
        lnp.where(True, 1.0, 2),
        lnp.zeros_like(1.0),
        lnp.asarray(2) ** 2,
        lnp.maximum(1, 2.0),
    ]
    strong = [
        lnp.sum(1.0),
        lnp.ones(3),
        lnp.array([1.0]),
        lnp.asarray(1.0, "float32"),
        lnp.linspace(0, 1),
        lnp.arange(3),
    ]
    assert [x.weak_type for x in weak] == [True] * len(weak)
    assert [x.weak_type for x in strong] == [False] * len(strong)


def test_bare_numbers_keep_their_precision_in_float64():
    x = lnp.zeros(2, "float64")
    for result in (
        lnp.maximum(x, 0.1),
        lnp.where(False, x, 0.1),
        x.at[:].set(0.1),
        lnp.full_like(x, 0.1),
        x.clip(0.1),
        x.sum(initial=0.1),
    ):
        assert np.asarray(result).ravel()[0] == 0.1


def test_logarithms_and_powers_are_exact_at_whole_exponents():
    exponents = np.arange(-126, 128, dtype=np.float32)
    assert_same(lnp.exp2(exponents), 2**exponents)
    assert_same(lnp.log2(2**exponents), exponents)
    assert_same(lnp.log10(10 ** np.arange(10)), np.arange(10))


def test_linspace_hits_its_ends_and_its_middle():
    assert_same(lnp.linspace(-0.7, 0.7, 201)[::100], np.float32([-0.7, 0, 0.7]))


def test_remainders_give_zero_the_sign_of_the_divisor():
    x, y = np.float32([4, -4, 4, -4]), np.float32([2, 2, -2, -2])
    assert_same(np.signbit(lnp.remainder(x, y)), np.signbit(y))


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (lambda x: lnp.linalg.norm(x * lnp.ones(3)) ** 2, 0.0, 0.0),
        (lambda x: lnp.hypot(x, x), 0.0, 0.0),
        (lambda x: x ** lnp.asarray(0), 0.0, 0.0),
        (lambda x: x**1.0, 0.0, 1.0),
        (lambda y: 0.0**y, 2.0, 0.0),
        (lnp.sinc, 0.0, 0.0),
        (lambda x: lnp.maximum(x, 0), 0.0, 0.5),
        (lambda x: lnp.clip(x, 0, 1), 2.0, 0.0),
        (lambda x: x % 2, 4.0, 1.0),
        (lambda x: lnp.stack([x, 1.0]).max(), 1.0, 0.5),
        (lambda x: lnp.nansum(lnp.stack([x, lnp.nan])), 1.0, 1.0),
        (lambda x: lnp.piecewise(x, [x > 0], [lnp.sqrt, lambda v: -v]), -1.0, -1.0),
    ],
)
def test_gradients_at_edge_points(function, point, slope):
    assert lisse.grad(function)(point) == slope


@pytest.mark.parametrize("name", ["logical_and", "logical_or", "logical_xor"])
def test_logical_folds_of_numbers_give_bools(name):
    ours, theirs, x = getattr(lnp, name), getattr(np, name), np.array([[2, 3, 0, 4], [0, 0, 5, 1]], np.int32)
    for fold in (lambda f: f.accumulate(x, 1), lambda f: f.reduce(x[:1]), lambda f: f.reduce(x, 1, where=x > 2)):
        np.testing.assert_array_equal(np.asarray(fold(ours)), fold(theirs), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool"])
def test_the_identity_of_bitwise_and_has_every_bit(dtype):
    assert_same(lnp.bitwise_and.reduce(np.zeros(0, dtype)), np.bitwise_and.reduce(np.zeros(0, dtype)))


def test_block_refuses_a_list_that_holds_itself():
    blocks = []
    blocks.append(blocks)
    with pytest.raises(ValueError, match="at most 64 deep"):
        lnp.block(blocks)


def test_piecewise_passes_on_its_other_arguments():
    x = np.arange(4.0)
    assert_same(lnp.piecewise(x, x > 1, [lambda v, a, b: a * v + b, -1], 2, b=3), [-1, -1, 7, 9])


def test_nanargmax_of_nothing_but_nans_is_minus_one():
    assert_same(lnp.nanargmax(np.array([[np.nan, np.nan], [np.nan, -np.inf]]), 1), [-1, 1])


def test_index_mode_jax_restores_the_silent_rules():
    x, i = lnp.arange(1.0, 4.0), lnp.array([1, 7])
    lisse.config.update("index_mode", "jax")
    try:
        assert_same(x[i], [2, 3])
        assert_same(x[7], 3)
        assert_same(lnp.take(x, i), [2, np.nan])
        assert_same(lnp.take_along_axis(x, i, 0), [2, np.nan])
        assert_same(x.at[i].set(0), [1, 0, 3])
        assert_same(x.at[7].add(1), [1, 2, 3])
    finally:
        lisse.config.update("index_mode", "error")
    with pytest.raises(IndexError):
        x[i]


def test_an_index_error_names_the_users_line():
    def lookup(x, i):
        return x[i]

    with pytest.raises(IndexError, match=rf"test_numpy.py:{lookup.__code__.co_firstlineno + 1}\b"):
        lisse.jit(lookup)(lnp.ones(3), 3)


def test_a_traced_index_cannot_set_a_shape():
    with pytest.raises(lisse.errors.ConcretizationError, match=r"(?s)mask.*bool\[3\].*where"):
        lisse.vmap(lambda x: x[x > 0])(lnp.ones((2, 3)))
    with pytest.raises(lisse.errors.ConcretizationError, match="dynamic_slice"):
        lisse.vmap(lambda k: lnp.ones(3)[k : k + 1])(lnp.arange(2))


def test_keys_can_be_indexed_and_joined():
    keys = lisse.random.split(lisse.random.key(0), 4)
    words = np.asarray(lisse.random.key_data(keys))
    moved = lnp.stack([keys[lnp.array([3, 0])], keys.at[1].set(keys[2])[:2]]).T
    assert_same(lisse.random.key_data(moved), words[[[3, 0], [0, 2]]])


def test_a_new_batch_size_compiles_nothing():
    def work(size):
        x, ids = lnp.ones((size, 40)), lnp.arange(size) % 40
        picked = lnp.take_along_axis(x, ids[:, None], 1)
        return (
            x.mean(0),
            x.var(1),
            picked,
            x[ids % size],
            x.at[ids % size].add(1),
            x[1:],
            lnp.linalg.norm(x, axis=1),
            lnp.tril(x),
        )

    work(33)
    before = lisse.stats().kernels_compiled
    for size in (41, 57, 100):
        work(size)
    assert lisse.stats().kernels_compiled == before


def test_einsum_contracts_in_the_cheapest_order():
    matrix, vector = lnp.ones((50, 50)), lnp.ones(50)
    assert lnp.einsum_path("ij,jk,k", matrix, matrix, vector)[0] == [(1, 2), (0, 1)]
    assert lnp.einsum_path("i,ij,jk", vector, matrix, matrix)[0] == [(0, 1), (0, 1)]
    # From the left, this chain would start with a table of a million million elements.
    long = lnp.ones(1 << 20)
    assert lnp.einsum("i,j,i,j", long, long, long, long) == 2.0**40


def test_products_accumulate_in_the_preferred_type():
    x = lnp.full(100, 100, "int8")
    assert lnp.dot(x, x, preferred_element_type="int32") == 100**3
    assert lnp.einsum("i,i", x, x, preferred_element_type="int32") == 100**3


def test_a_copy_outlives_the_donation_of_its_original():
    x = lnp.arange(3.0)
    copies = lnp.array(x), x.copy(), x.astype("float32", copy=True)
    lisse.jit(lambda v: v + 1, donate_argnums=0)(x)
    for copy in copies:
        assert_same(copy, [0, 1, 2])


def test_questions_about_types():
    x = lnp.ones((2, 3))
    assert (lnp.shape(x), lnp.ndim([[1]]), lnp.size(x), lnp.size(x, -1)) == ((2, 3), 2, 6, 3)
    assert lnp.broadcast_shapes((2, 1), 3, ()) == (2, 3)
    assert [lnp.isscalar(each) for each in (1, x[0, 0], x, [1])] == [True, True, False, False]
    assert [lnp.iscomplexobj(1j), lnp.iscomplexobj([1.0]), lnp.isrealobj(x)] == [True, False, True]
    assert lnp.isdtype(lnp.bfloat16, "real floating") and lnp.isdtype(x.dtype, ("bool", lnp.float32))
    assert not lnp.isdtype(lnp.bool, "numeric")
    assert lnp.can_cast(lnp.int8, lnp.int32) and not lnp.can_cast(x, lnp.int32)
    assert (lnp.array_str(x[0]), lnp.array_repr(lnp.arange(2))) == ("[1. 1. 1.]", "array([0, 1], dtype=int32)")


def test_the_array_api_namespace():
    assert lnp.ones(1).__array_namespace__() is lnp
    with pytest.raises(ValueError, match="2099"):
        lnp.ones(1).__array_namespace__(api_version="2099.12")
    info = lnp.__array_namespace_info__()
    assert info.default_dtypes()["real floating"] == lnp.float32
    assert list(info.dtypes(kind="complex floating")) == ["complex64", "complex128"]


def test_arrays_from_host_data(tmp_path):
    values = np.arange(3, dtype=np.int16)
    values.tofile(tmp_path / "raw")
    read = (
        lnp.frombuffer(values.tobytes(), "int16"),
        lnp.fromfile(tmp_path / "raw", "int16"),
        lnp.fromiter(range(3), "int16"),
    )
    for x in (*read, lnp.fromstring("0, 1, 2", "int16", sep=","), lnp.from_dlpack(values)):
        assert x.dtype == np.int16
        assert_same(x, values)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_saved_arrays_load_again(tmp_path, dtype):
    x, stream = lnp.arange(6, dtype=dtype).reshape(2, 3), io.BytesIO()
    lnp.save(tmp_path / "é x", x)
    lnp.save(stream, x)
    for loaded in (lnp.load(tmp_path / "é x.npy"), lnp.load(io.BytesIO(stream.getvalue()))):
        assert loaded.dtype == x.dtype and lnp.array_equal(loaded, x)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    lnp.savez(tmp_path / "kept", x=lnp.ones(2))
    with pytest.raises(ValueError):
        lnp.savez(tmp_path / "kept", x=[[1], [2, 3]])
    assert [path.name for path in tmp_path.iterdir()] == ["kept.npz"]
    with lnp.load(tmp_path / "kept.npz") as archive:
        assert_same(archive["x"], [1, 1])


def test_integers_are_compared_by_value():
    large, signed = np.array([2**32 - 1, 2**31 + 5, 3], np.uint32), np.array([-1, 3, 3], np.int32)
    assert_same(lnp.asarray(large) > lnp.asarray(signed), large > signed)
    assert_same(lnp.asarray(large) == lnp.asarray(signed), large == signed)
    is_below = lisse.jit(lambda x, limit: x < limit)
    assert_same(is_below(lnp.array([1, 255], "uint8"), 256), [True, True])
    assert_same(is_below(lnp.array([1, 255], "uint8"), -1), [False, False])


def test_an_axis_may_be_a_numpy_integer():
    x, axis = np.arange(6, dtype=np.int32).reshape(2, 3) ** 2, np.int64(1)
    assert_same(lnp.gradient(x, axis=axis), np.gradient(x, axis=axis))
    assert_same(lnp.subtract.reduce(x, axis), np.subtract.reduce(x, axis))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])
def test_64_bit_integers_are_compared_by_value(compare):
    unsigned, signed = [2**63, 2**63 - 1, 2**63 - 2, 2**64 - 1, 0], [2**63 - 1, 2**63 - 1, 2**63 - 1, -1, -(2**63)]
    x, y = lnp.array(unsigned, "uint64"), lnp.array(signed, "int64")
    assert_same(compare(x, y), list(map(compare, unsigned, signed)))
    assert_same(compare(y, x), list(map(compare, signed, unsigned)))
    assert_same(compare(x, -1), [compare(n, -1) for n in unsigned])
    assert_same(compare(y, 2**63), [compare(n, 2**63) for n in signed])
    assert_same(compare(lnp.array([-1, 1], "int8"), 2**63), [compare(n, 2**63) for n in (-1, 1)])


def test_integers_are_searched_by_value():
    table, signed = np.array([1, 3, 2**31 + 5], np.uint32), np.array([3, -1, 4], np.int32)
    assert_same(lnp.searchsorted(table, signed), np.searchsorted(table, signed))
    assert_same(lnp.isin(signed, table), np.isin(signed, table))
    assert_same(lnp.digitize(signed, table), np.digitize(signed, table))
    for search in lnp.searchsorted, lisse.jit(lnp.searchsorted):
        assert [search(np.uint8([1, 50]), value) for value in (-1, 2, 300)] == [0, 1, 2]


def test_a_sample_has_no_share_in_its_own_central_difference():
    samples = np.float32([1, 2, np.nan, 4, 5, np.inf, 7, 8])
    assert_same(lnp.gradient(samples, 0.5), np.gradient(samples, 0.5))


def test_bincount_counts_boolean_weights():
    assert_same(lnp.bincount(np.int32([0, 0, 0, 1]), np.array([True, True, False, True])), [2, 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lnp.histogram(x, range=(3, 1)), ValueError, "lower end comes first"),
        (lambda x: lisse.jit(lnp.histogram)(x, np.float32([0, 2, 1])), ValueError, "fall after edge 1"),
        (lambda x: lnp.repeat(x, lnp.full(4, 2**62, "int64")), OverflowError, "doesn't fit in 64 bits"),
        (lambda x: lnp.choose(x, [x]), TypeError, "choose needs integers"),
        (lambda x: lisse.lax.cumlogsumexp(x.astype("int32")), TypeError, "cumlogsumexp needs floats"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(lnp.arange(4.0))
