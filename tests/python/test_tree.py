"""Trees of Python containers."""

import collections
import dataclasses
import gc
import operator
import pickle
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import errors, tree, tree_util
from lisse.flatten_util import ravel_pytree


class Point(NamedTuple):
    x: object
    y: object


@tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: object
    name: object = tree.static(default="dense")


@tree_util.register_pytree_node_class
@dataclasses.dataclass
class Box:
    content: object

    def tree_flatten(self):
        return iter([self.content]), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def everything():
    ordered, default = collections.OrderedDict(z=4, a=5), collections.defaultdict(list, z=7, a=6)
    return [{"b": (1, None), "a": 0}, Point(2, Layer(3)), ordered, default, Box(8)]


def test_flatten_and_unflatten():
    leaves, structure = tree.flatten(everything())
    assert leaves == list(range(9))
    assert structure.num_leaves == 9
    rebuilt = tree.unflatten(structure, iter(leaves))
    assert rebuilt == everything()
    assert list(map(type, rebuilt)) == list(map(type, everything()))
    assert rebuilt[3].default_factory is list
    with pytest.raises(ValueError, match="9 leaves was given 2"):
        tree.unflatten(structure, [1, 2])


def test_key_paths():
    paths = [path for path, _ in tree.leaves_with_path(everything())]
    assert list(map(tree_util.keystr, paths)) == [
        *("[0]['a']", "[0]['b'][0]", "[1].x", "[1].y.weight"),
        *("[2]['z']", "[2]['a']", "[3]['a']", "[3]['z']", "[4][<flat index 0>]"),
    ]
    assert paths[2] == (tree_util.SequenceKey(1), tree_util.GetAttrKey("x"))
    assert tree_util.keystr(paths[3], simple=True, separator="/") == "1/y/weight"
    assert tree.map_with_path(lambda path, a, b: (path[0].key, a + b), {"k": 1}, {"k": 2}) == {"k": ("k", 3)}
    shallow = tree.leaves_with_path([[1], [2]], lambda path, _: len(path) == 1, is_leaf_takes_path=True)
    assert [leaf for _, leaf in shallow] == [[1], [2]]


def test_structures_are_values():
    structure = tree.structure(everything())
    assert structure == tree.structure(tree.map(str, everything()))
    assert hash(structure) == hash(tree.structure(everything()))
    assert pickle.loads(pickle.dumps(structure)) == structure
    assert len({tree.structure(t) for t in ([0], (0,), {"a": 0}, {"b": 0}, Layer(0), Layer(0, "other"), 0, None)}) == 8
    assert str(tree.structure({"p": Point(1, (2,)), "l": [Layer(0), None]})) == (
        "PyTreeDef({'l': [Layer(weight=*, name='dense'), None], 'p': Point(x=*, y=(*,))})"
    )
    assert tree_util.treedef_tuple(structure.children()) == tree.structure(tuple(everything()))
    assert tree.structure([0, 0]).compose(tree.structure((0,))) == tree.structure([(0,), (0,)])
    assert structure.children()[0].node_data() == (dict, ["a", "b"])


def test_map_takes_a_prefix_and_is_leaf():
    assert tree.map(lambda n, items: n * items, {"a": 2}, {"a": [0]}) == {"a": [0, 0]}
    assert tree.map(lambda x: x is None, [None, 1], is_leaf=lambda x: x is None) == [True, False]
    assert tree.broadcast((1, 2), ([0, 0], {"a": 0})) == ([1, 1], {"a": 2})


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"p": Point(1, Layer([1, 2, 3]))}, r"at \['p'\]\.y\.weight\n  one has \[\*, \*\], the other \[\*, \*, \*\]"),
        ({"p": Point(1, Layer([1, 2], "wide"))}, r"at \['p'\]\.y\n.*'dense'.*'wide'"),
        ({"p": 1}, r"at \['p'\]\n.*the other a leaf"),
        ({"q": 1}, r"at the root\n.*'p'.*'q'"),
    ],
)
def test_a_mismatch_names_its_path(other, message):
    with pytest.raises(ValueError, match=message):
        tree.map(operator.add, {"p": Point(1, Layer([1, 2]))}, other)


def test_reductions_and_transpose():
    assert tree.reduce(operator.add, everything()) == 36
    assert tree.reduce(operator.add, None, 5) == 5
    assert tree.reduce_associative(operator.add, ["a", ("b", "c"), "d", "e"]) == "abcde"
    assert tree.all([1, (True,)])
    assert not tree.all(everything())
    rows = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert tree.transpose(tree.structure([0, 0]), None, rows) == {"a": [1, 3], "b": [2, 4]}


def test_one_level():
    assert tree_util.flatten_one_level(Layer([1])) == ([[1]], ("dense",))
    assert tree_util.flatten_one_level_with_keys({"a": 1})[0] == [(tree_util.DictKey("a"), 1)]
    assert tree_util.all_leaves([1, "a", np.zeros(2)])
    assert not tree_util.all_leaves([1, Point(1, 2)])


def test_partial_is_a_container():
    scaled = tree_util.Partial(tree_util.Partial(lambda a, x, *, b: a * x + b), 2.0, b=1.0)
    assert tree.leaves(scaled) == [2.0, 1.0]
    assert lisse.jit(lambda f, x: f(x))(scaled, 3.0) == 7


def test_static_classes_have_no_leaves():
    @tree_util.register_static
    @dataclasses.dataclass(frozen=True)
    class Size:
        n: int

    assert tree.leaves(Size(2)) == []
    assert lisse.jit(lambda size: jnp.zeros(size.n))(Size(2)).shape == (2,)


def test_deep_trees_work_and_endless_ones_are_refused():
    deep = 0
    for _ in range(5000):
        deep = [deep]
    assert tree.leaves(tree.map(lambda x: x + 1, deep)) == [1]
    cycle = {"a": [1]}
    cycle["a"].append(cycle)
    with pytest.raises(errors.TreeError, match="contains itself"):
        tree.leaves(cycle)

    class Endless:
        pass

    tree_util.register_pytree_node(Endless, lambda _: ([Endless()], None), lambda *_: Endless())
    with pytest.raises(errors.TreeError, match="10000 levels"):
        tree.leaves(Endless())


def test_bad_containers_and_registrations_are_refused():
    with pytest.raises(ValueError, match="sortable"):
        tree.leaves({1: 0, "a": 0})
    for known in (Layer, list):
        with pytest.raises(ValueError, match="registered again"):
            tree_util.register_static(known)
    with pytest.raises(ValueError, match=r"\['a', 'b'\].*\['a'\]"):
        tree_util.register_dataclass(dataclasses.make_dataclass("Pair", ["a", "b"]), ["a"], [])
    with pytest.raises(ValueError, match="can't be compared"):
        tree.map(max, Layer(1, np.zeros(2)), Layer(1, np.zeros(2)))

    class Wrong:
        pass

    tree_util.register_pytree_node(Wrong, lambda _: [1, 2, 3], lambda *_: Wrong())
    with pytest.raises(ValueError, match=r"must return \(children, data\)"):
        tree.leaves(Wrong())

    shrinking = [1, 2, 3]
    with pytest.raises(ValueError, match="changed its length"):
        tree.leaves(shrinking, lambda node: node == 1 and shrinking.clear())


def test_a_cycle_through_a_structure_is_collected():
    class Name:
        pass

    name = Name()
    name.structure = tree.structure(Layer(0, name))
    reference = weakref.ref(name)
    del name
    gc.collect()
    assert reference() is None


def test_ravel_pytree():
    vector, unravel = ravel_pytree({"w": np.array([[1, 2], [3, 4]], np.float32), "n": np.int32(7)})
    assert repr(vector) == "Array([7., 1., 2., 3., 4.], dtype=float32)"
    doubled = unravel(vector * 2)
    assert repr(doubled["n"]) == "Array(14, dtype=int32)"
    assert doubled["w"].tolist() == [[2, 4], [6, 8]]
    assert lisse.grad(lambda v: unravel(v)["w"].sum())(vector).tolist() == [0, 1, 1, 1, 1]
    assert ravel_pytree([])[0].shape == (0,)
    with pytest.raises(ValueError, match=r"5 elements, but got f32\[2\]"):
        unravel(np.zeros(2))
