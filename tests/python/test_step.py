import numpy as np
import pytest
from regression import X, Y, squared_error

import lisse
import lisse.numpy as jnp
from lisse import errors, nn, optim, random
from lisse.train import Step


def descend(steps, rate=0.1):
    w = np.zeros(3)
    for _ in range(steps):
        w -= rate * 2 * X.T @ (X @ w - Y) / len(X)
    return w


def run(step, model, steps, **options):
    state = step.init(model, **options)
    for _ in range(steps):
        state, metrics = step(state, (X, Y))
    return state, metrics


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-6),
        ({"accumulate": 4}, 1e-6),
        ({"precision": "bfloat16"}, 1e-2),
        ({"precision": nn.Precision(compute_dtype="bfloat16"), "accumulate": 2}, 1e-2),
    ],
)
def test_it_descends_the_gradient(options, tolerance):
    def loss(model, batch):
        assert model["w"].dtype == batch[0].dtype == ("bfloat16" if "precision" in options else "float32")
        assert len(batch[0]) == len(X) // options.get("accumulate", 1)
        return squared_error(model, batch)

    model = {"w": jnp.zeros(3), "count": jnp.arange(2), "name": "line"}
    state, metrics = run(Step(loss, optim.sgd(0.1), **options), model, 5)
    np.testing.assert_allclose(state.model["w"], descend(5), atol=tolerance)
    np.testing.assert_allclose(metrics["loss"], np.mean((X @ descend(4) - Y) ** 2), rtol=3 * tolerance)
    assert (state.step, state.model["w"].dtype, state.model["name"]) == (5, "float32", "line")
    assert model["w"].tolist() == [0, 0, 0] and metrics.keys() == {"loss", "worst"}


def test_float16_skips_the_steps_that_overflow():
    step = Step(lambda model, batch: 100 * squared_error(model, batch)[0], optim.sgd(0.001), precision="float16")
    state, scales = step.init({"w": jnp.zeros(3)}), []
    while not state.model["w"].any():
        state, metrics = step(state, (X, Y))
        scales.append(float(metrics["loss_scale"]))
    assert len(scales) > 1 and scales == [32768 / 2**i for i in range(len(scales))]
    np.testing.assert_allclose(state.model["w"], descend(1), atol=1e-3)


def test_frozen_weights_dont_even_decay():
    model = nn.MLP(3, "scalar", 4, 1, key=random.key(0))
    trainable = lisse.tree_at(lambda m: m.layers[0], lisse.tree.map(lambda _: True, model), False)
    step = Step(lambda m, b: jnp.mean((m(b[0]) - b[1]) ** 2), optim.adamw(0.1, weight_decay=1.0), trainable=trainable)
    trained = run(step, model, 2)[0].model
    assert trained.layers[0] == model.layers[0] and trained.layers[1] != model.layers[1]


@pytest.mark.parametrize("accumulate", [1, 3])
def test_a_model_state_passes_through_each_part(accumulate):
    def loss(model, batch, key, seen):
        return *squared_error(model, batch), seen + batch[1].sum()

    state, _ = run(Step(loss, optim.sgd(0.1), accumulate=accumulate), {"w": jnp.zeros(3)}, 2, model_state=jnp.zeros(()))
    np.testing.assert_allclose(state.model_state, 2 * Y.sum(), rtol=1e-5)


def test_each_step_has_its_own_key_and_evaluation_drops_nothing():
    def loss(model, batch, *, key):
        return model[0] * 0, {"kept": model[1](jnp.ones(1000), key=key).mean()}

    step = Step(loss, optim.sgd(0.1))
    state = step.init((jnp.zeros(()), nn.Dropout(0.5)), random.key(5))
    for i in range(2):
        state, metrics = step(state, None)
        assert metrics["kept"] == nn.Dropout(0.5)(jnp.ones(1000), key=random.fold_in(random.key(5), i)).mean() != 1
    assert step.evaluate(state, None)["kept"] == 1


def test_a_line_search_gets_the_loss():
    state, _ = run(Step(squared_error, optim.lbfgs()), {"w": jnp.zeros(3)}, 8)
    np.testing.assert_allclose(state.model["w"], [1, -2, 0.5], atol=1e-3)


def test_complex_weights_descend():
    step = Step(lambda z, _: jnp.abs(z - (1 + 2j)) ** 2, optim.sgd(0.5))
    np.testing.assert_allclose(run(step, jnp.zeros((), "complex64"), 1)[0].model, 1 + 2j, atol=1e-6)


def test_steps_map_over_an_ensemble():
    step = Step(squared_error, optim.sgd(0.1), donate=False)
    first = lisse.vmap(lambda w: step(step.init({"w": w}), (X, Y))[0].model["w"])(jnp.zeros((2, 3)))
    np.testing.assert_allclose(first, [descend(1)] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "options", "complaint"),
    [
        (lambda m, b: m["w"], {}, r"the loss must be a real scalar, but is f32\[3\]"),
        (lambda m, b: (m["w"].sum(), {"w": m["w"]}), {}, "the metric 'w' must be"),
        (lambda m, b: (m["w"].sum(), {"loss": 1}), {}, "cannot be called 'loss'"),
        (lambda m, b: (m["w"].sum(), 1), {}, r"must return \(loss, metrics\)"),
        (squared_error, {"accumulate": 5}, r"f32\[24,3\] into 5 equal parts"),
        (squared_error, {"accumulate": 0}, "at least 1"),
        (squared_error, {"trainable": False}, "no trainable array"),
    ],
)
def test_mistakes_are_named(loss, options, complaint):
    with pytest.raises(errors.Error, match=complaint):
        run(Step(loss, optim.sgd(0.1), **options), {"w": jnp.zeros(3)}, 1)


@pytest.mark.parametrize("trainable", ["head", nn.Linear, ["head.weight", "bias"]])
def test_patterns_and_classes_choose_what_is_trained(trainable):
    model = {"gain": jnp.ones(()), "head": nn.Linear(3, "scalar", key=random.key(0))}
    step = Step(lambda m, b: jnp.mean((m["gain"] * m["head"](b[0]) - b[1]) ** 2), optim.sgd(0.1), trainable=trainable)
    trained = run(step, model, 1)[0].model
    assert trained["gain"] == 1
    assert (trained["head"].weight != model["head"].weight).all()


def test_a_factory_is_no_optimizer():
    with pytest.raises(errors.DTypeError, match=r"expected an optimizer.*adam"):
        Step(squared_error, optim.adam)
