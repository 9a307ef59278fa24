"""The mistakes that newcomers make most. Each message must say what is wrong, where, and what to do.

The line that ends in `# here` is the one that the message must name and the traceback must end at.
"""

import inspect
import traceback

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import grad, jit, lax, nn, optim, random, train, tree, vmap

MISTAKES = []


def mistake(what, advice):
    def add(program):
        MISTAKES.append(pytest.param(program, what, advice, id=program.__name__))
        return program

    return add


def vector():
    return jnp.arange(3.0)


# Arrays


@mistake("immutable", ".at[")
def assigning_to_an_element():
    vector()[0] = 1  # here


@mistake("f32[2]", "astype")
def indexing_with_floats():
    vector()[jnp.array([0.0, 1.0])]  # here


@mistake("index 3", "mode=")
def an_index_past_the_end():
    vector()[jnp.array(3)]  # here


@mistake("f32[3]", "None")
def too_many_indices():
    vector()[0, 0]  # here


@mistake("f32[2,3] and f32[2]", "None")
def shapes_that_do_not_broadcast():
    jnp.ones((2, 3)) + jnp.ones(2)  # here


@mistake("f32[8,4]", "transpos")
def a_weight_the_wrong_way_round():
    jnp.ones((8, 4)) @ jnp.ones((6, 4))  # here


@mistake("f32[3]", "-1")
def a_reshape_that_changes_the_size():
    vector().reshape(2, 2)  # here


@mistake("axis 1", "axes")
def an_axis_that_is_not_there():
    vector().sum(axis=1)  # here


@mistake("f32[2,3]", "stack")
def concatenating_different_shapes():
    jnp.concatenate([jnp.ones((2, 3)), jnp.ones(3)])  # here


@mistake("bool[3]", "any")
def the_truth_of_many_values():
    if vector() > 0:  # here
        pass


@mistake("dtype", "tuple")
def a_shape_without_its_brackets():
    jnp.zeros(2, 3)  # here


@mistake("f32[3] and i32[3]", "astype")
def mixed_dtypes_in_lax():
    lax.add(vector(), jnp.arange(3))  # here


# Random numbers


@mistake("key", "random.key")
def a_forgotten_key():
    random.normal((3,))  # here


@mistake("i32[]", "random.key(seed)")
def a_seed_for_a_key():
    random.normal(0, (3,))  # here


@mistake("keys of shape", "vmap")
def many_keys_for_one():
    random.normal(random.split(random.key(0)), (3,))  # here


@mistake("already been used", "random.split")
def a_key_used_twice():
    with lisse.debug_key_reuse():
        key = random.key(0)
        random.normal(key)
        random.uniform(key)  # here


# jit


@mistake("i32[]", "static")
def a_traced_shape():
    jit(lambda n: jnp.zeros(n), fullgraph=True)(3)  # here


@mistake("bool[]", "cond")
def a_branch_in_a_full_graph():
    jit(lambda x: x if x > 0 else -x, fullgraph=True)(1.0)  # here


@mistake("mask", "where")
def a_mask_under_vmap():
    vmap(lambda x: x[x > 0].sum())(jnp.ones((2, 3)))  # here


@mistake("hashable", "tuples")
def a_list_as_a_static_argument():
    jit(jnp.reshape, static_argnums=1)(vector(), [3, 1])  # here


@mistake("Settings", "static")
def an_object_that_is_not_a_tree():
    class Settings:
        pass

    jit(lambda settings: 1)(Settings())  # here


@mistake("escaped", "return the value")
def keeping_a_tracer():
    log = []
    jit(lambda x: log.append(x * 2))(vector())
    log[0] + 1  # here


@mistake("donated", "that the call returned")
def using_a_donated_array():
    x = vector()
    jit(jnp.sin, donate_argnums=0)(x)
    x + 1  # here


# Derivatives


@mistake("f32[3]", "sum")
def the_gradient_of_a_vector():
    grad(jnp.sin)(vector())  # here


@mistake("i32[]", "convert")
def the_gradient_by_an_integer():
    grad(lambda x: x * 2.0)(3)  # here


@mistake("one scalar", "has_aux=True")
def a_forgotten_has_aux():
    grad(lambda x: (x.sum(), x))(vector())  # here


@mistake("needs a function", "grad(f)(x)")
def calling_before_transforming():
    grad(vector().sum())  # here


@mistake("backward pass", "where(")
def a_where_round_a_singular_derivative():
    def norm(x):
        return jnp.sqrt(jnp.sum(x * x))  # here

    with lisse.debug_nans():
        jit(grad(norm))(jnp.zeros(3))


# vmap, loops and trees


@mistake("f32[8,3]", "vmap")
def a_missing_vmap():
    weight = jnp.ones((5, 3))
    weight @ jnp.ones((8, 3))  # here


@mistake("weight", "None")
def mapping_a_shared_argument():
    vmap(lambda weight, x: weight @ x)(jnp.ones((5, 3)), jnp.ones((8, 3)))  # here


@mistake("rate", "None")
def mapping_a_scalar():
    vmap(lambda x, rate: x * rate)(vector(), 0.1)  # here


@mistake("in_axes", "one for each")
def too_few_in_axes():
    vmap(lambda x, y: x + y, in_axes=(0,))(vector(), vector())  # here


@mistake("bool[]", "where")
def a_branch_under_vmap():
    vmap(lambda x: x if x > 0 else -x)(vector())  # here


@mistake("f32[4]", "shape")
def a_carry_that_grows():
    lax.scan(lambda carry, x: (jnp.append(carry, x), None), vector(), vector())  # here


@mistake("i32[]", "dtype")
def a_carry_that_changes_dtype():
    lax.scan(lambda total, x: (total + x, None), jnp.int32(0), vector())  # here


@mistake("pair", "None")
def a_scan_body_with_one_result():
    lax.scan(lambda total, x: total + x, 0.0, vector())  # here


@mistake("f32[3]", "broadcast")
def branches_that_differ():
    lax.cond(jnp.array(True), lambda x: x, lambda x: x.sum(), vector())  # here


@mistake("bool[3]", "where")
def a_cond_on_many_values():
    lax.cond(vector() > 0, jnp.sin, jnp.cos, vector())  # here


@mistake("slice", "dynamic_slice")
def a_slice_at_a_loop_index():
    lax.fori_loop(0, 2, lambda i, x: x + vector()[i : i + 2].sum(), 0.0)  # here


@mistake("['layer']", "structure")
def trees_that_differ():
    tree.map(jnp.add, {"layer": {"w": 1, "b": 2}}, {"layer": {"w": 1}})  # here


# Training


def linear():
    return nn.Linear(3, 2, key=random.key(0))


@mistake("Linear", ".init(model)")
def giving_the_optimizer_the_model():
    optim.adam(linear(), 1e-3)  # here


@mistake("relu", "nn.Lambda")
def a_function_among_layers():
    nn.Sequential([linear(), nn.relu])(vector())  # here


@mistake("index -100", "where=labels >= 0")
def a_label_that_marks_padding():
    jit(lambda y: optim.softmax_cross_entropy_with_integer_labels(jnp.ones((2, 3)), y))(jnp.array([1, -100]))  # here


@mistake("i32[2]", "with_integer_labels")
def classes_for_probabilities():
    optim.softmax_cross_entropy(jnp.ones((2, 3)), jnp.array([1, 0]))  # here


@mistake("donated", "donate=False")
def stepping_twice_from_one_state():
    step = train.Step(lambda model, x: model(x).sum(), optim.sgd(0.1))
    state = step.init(linear())
    step(state, vector())
    step(state, vector())  # here


@pytest.mark.parametrize(("program", "what", "advice"), MISTAKES)
def test_the_message_says_what_where_and_what_to_do(program, what, advice):
    source, first = inspect.getsourcelines(program)
    (line,) = (first + i for i, text in enumerate(source) if text.endswith("# here\n"))
    with pytest.raises(lisse.errors.Error) as caught:
        program()
    problem, _, hint = str(caught.value).partition("\n  hint: ")
    assert what in problem
    assert f"at {__file__}:{line}" in problem
    assert advice in hint
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert {frame.filename for frame in frames} == {__file__}
    assert frames[-1].lineno == line or "backward" in what


def test_numpy_in_place_of_lisse_numpy_under_grad_warns():
    with pytest.warns(RuntimeWarning, match="returned a NumPy value.*lisse.numpy") as caught:
        lisse.grad(lambda x: np.sin(x).sum())(jnp.ones(3))
    assert "grad(<lambda>)" in str(caught[0].message) and caught[0].filename == __file__


def test_a_module_may_still_be_a_schedule():
    class Rate(lisse.Module):
        peak: lisse.Array

        def __call__(self, count):
            return self.peak / (count + 2)

    sgd = optim.sgd(Rate(jnp.array(1.0)))
    assert sgd.update(vector(), sgd.init(vector()))[0].tolist() == [0, -0.5, -1]


def test_a_file_given_to_the_wrong_reader_names_the_right_one(tmp_path):
    exported = lisse.export.export(jit(jnp.sin))(vector())
    exported.save(tmp_path / "net.lisse")
    exported.save_onnx(tmp_path / "net.onnx")
    lisse.save(tmp_path / "net.safetensors", vector())
    for load, name, advice in [
        (lisse.load, "net.lisse", "export.load"),
        (lisse.load, "net.onnx", "onnx.load"),
        (lisse.export.load, "net.safetensors", "lisse.load"),
    ]:
        with pytest.raises(lisse.errors.FileError, match=f"hint: .*{advice}"):
            load(tmp_path / name)
