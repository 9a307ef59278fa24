"""lisse.optim against its formulas. tests/peers/test_optim.py compares every optimizer with Optax."""

import itertools

import numpy as np
import pytest
import scipy.special

import lisse
import lisse.numpy as jnp
from lisse import errors, optim

rng = np.random.default_rng(0)
W = rng.standard_normal((4, 3)).astype(np.float32)
GRADS = rng.standard_normal((10, 4, 3)).astype(np.float32)


def run(optimizer, params, grads):
    state = optimizer.init(params)
    for grad in grads:
        updates, state = optimizer.update(grad, state, params)
        params = optim.apply_updates(params, updates)
    return params, state


def kernels(f, *args):
    f(*args)
    before = lisse.stats().kernels_launched
    f(*args)
    return lisse.stats().kernels_launched - before


def test_clipped_adamw_with_a_schedule():
    w, mu, nu = W.astype(np.float64), 0, 0
    for t, g in enumerate(GRADS.astype(np.float64)):
        g = g * min(1, 3 / np.linalg.norm(g))
        mu, nu = 0.9 * mu + 0.1 * g, 0.95 * nu + 0.05 * g**2
        direction = mu / (1 - 0.9 ** (t + 1)) / (np.sqrt(nu / (1 - 0.95 ** (t + 1))) + 1e-8)
        w = w - 0.05 * (1 + np.cos(np.pi * t / 12)) * (direction + 0.1 * w)
    adamw = optim.adamw(optim.cosine_decay_schedule(0.1, 12), b2=0.95, weight_decay=0.1)
    found, state = run(optim.chain(optim.clip_by_global_norm(3.0), adamw), W, GRADS)
    np.testing.assert_allclose(found, w, atol=1e-5)
    np.testing.assert_allclose(state[1][0].mu, mu, atol=1e-6)


@pytest.mark.parametrize("transform", [lisse.jit, lambda f: f])
def test_adam_is_one_pass_over_each_parameter(transform):
    adam = optim.adamw(optim.linear_schedule(0.1, 0.0, 10))

    def step(params, state, grads):
        updates, state = adam.update(grads, state, params)
        return (optim.apply_updates(params, updates) if transform is lisse.jit else updates), state

    def count(leaves):
        params = [jnp.ones((20 + i, 33)) for i in range(leaves)]
        return kernels(transform(step), params, adam.init(params), [p + 1 for p in params])

    assert count(5) - count(2) == 3


class Model(lisse.Module):
    weight: lisse.Array
    frozen: lisse.Array
    steps: lisse.Array
    activation: object = lisse.nn.relu
    rate: float = 0.5


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.adamw(0.1, mask=lambda model: lisse.tree.map(lambda x: x.ndim > 1, model)),
        optim.MultiSteps(optim.apply_if_finite(optim.sm3(0.1), 1), 2),
        optim.muon(0.1),
        optim.lbfgs(0.1, linesearch=None),
    ],
)
def test_a_model_needs_no_filtering(optimizer):
    model = Model(jnp.asarray(W), jnp.ones(2), jnp.zeros((), "int32"))
    trained, state = run(optimizer, model, [Model(jnp.asarray(g), None, None) for g in GRADS[:4]])
    alone, _ = run(optimizer, W, GRADS[:4])
    np.testing.assert_allclose(trained.weight, alone, atol=1e-6)
    assert (trained.frozen.tolist(), trained.steps.dtype, trained.rate) == ([1, 1], np.int32, 0.5)
    assert lisse.tree.structure(state) == lisse.tree.structure(optimizer.init(model))
    assert all(map(lisse.is_array, lisse.tree.leaves(state)))


def test_a_transformation_and_a_schedule_in_python_chain_with_ours():
    def update(updates, state, params=None, *, weight, **_):
        return lisse.tree.map(lambda g: weight * g, updates), {"calls": state["calls"] + 1}

    weighted = optim.GradientTransformationExtraArgs(lambda params: {"calls": 0}, update)
    plain = optim.GradientTransformation(lambda params: (), lambda g, state, params=None: (g + params, state))
    optimizer = optim.chain(weighted, plain, optim.sgd(lambda step: 1.0 if step < 1 else 0.5))
    state = optimizer.init(W)
    for rate in (1.0, 0.5):
        updates, state = optimizer.update(GRADS[0], state, W, weight=3.0)
        np.testing.assert_allclose(updates, -rate * (3 * GRADS[0] + W), atol=1e-6)
    assert state[0]["calls"] == 2


def test_a_named_chain_keeps_its_order():
    optimizer = optim.named_chain(("z", optim.clip(0.5)), ("a", optim.trace(0.9)), ("m", optim.scale(4.0)))
    updates, state = optimizer.update(W, optimizer.init(W))
    np.testing.assert_array_equal(updates, 4 * W.clip(-0.5, 0.5))
    np.testing.assert_array_equal(state["a"].trace, W.clip(-0.5, 0.5))


def test_extra_arguments_can_be_masked_too():
    def update(updates, state, params=None, *, shift):
        return optim.tree.add(updates, shift), state

    shifting = optim.GradientTransformationExtraArgs(optim.init_empty_state, update)
    optimizer = optim.masked(shifting, [True, False], mask_compatible_extra_args=True)
    assert optimizer.update([1.0, 2.0], optimizer.init([0.0, 0.0]), shift=[10.0, 20.0])[0] == [11, 2]


def test_adam_steps_along_a_complex_gradient():
    grad = np.array([3 + 4j], np.complex64)
    np.testing.assert_allclose(run(optim.adam(1.0), 0 * grad, [grad])[0], -grad / 5, rtol=1e-4)


def test_a_donated_state_is_updated_in_a_loop():
    optimizer = optim.MultiSteps(optim.inject_hyperparams(optim.adam)(0.1), 2)
    update, state = lisse.jit(optimizer.update, donate_argnums=1), optimizer.init(W)
    for _ in range(4):
        updates, state = update(W, state)
    np.testing.assert_allclose(updates, -0.1 * np.sign(W), rtol=1e-4)


def test_hyperparameters_can_be_mapped_and_differentiated():
    def distance(rate):
        return run(optim.sgd(rate, momentum=0.5), jnp.zeros(()), [jnp.ones(())] * 3)[0] ** 2

    rates = np.array([0.1, 0.2], np.float32)
    np.testing.assert_allclose(lisse.vmap(lisse.grad(distance))(rates), 2 * rates * 4.25**2, rtol=1e-6)


def test_an_injected_rate_changes_with_no_new_trace():
    optimizer = optim.inject_hyperparams(optim.sgd)(learning_rate=1.0)
    update = lisse.jit(optimizer.update)
    _, state = update(W, optimizer.init(W))
    traces = lisse.stats().traces
    updates, state = update(W, optim.tree.set(state, learning_rate=jnp.float32(0.25)))
    assert lisse.stats().traces == traces
    np.testing.assert_array_equal(updates, -0.25 * W)
    state.hyperparams["learning_rate"] = 2.0
    np.testing.assert_array_equal(optimizer.update(W, state)[0], -2 * W)


def test_half_precision_is_computed_and_remembered_in_float32():
    tiny = jnp.full(3, 1e-5, "float16")  # its square is 0 in float16
    adam = optim.adam(0.5)
    updates, state = adam.update(tiny, adam.update(tiny, adam.init(tiny))[1])
    assert (updates.dtype, state[0].nu.dtype) == (np.float16, np.float32)
    np.testing.assert_allclose(updates, -0.5, rtol=2e-3)


def test_accumulation_leaves_out_bad_gradients():
    optimizer = optim.MultiSteps(optim.sgd(1.0), 2, should_skip_update_fn=optim.skip_not_finite)
    found, state = run(optimizer, W, [GRADS[0], GRADS[1] * np.nan, GRADS[2]])
    np.testing.assert_allclose(found, W - (GRADS[0] + GRADS[2]) / 2, atol=1e-6)
    assert optimizer.has_updated(state)


def test_apply_if_finite_skips_and_then_gives_up():
    optimizer = optim.apply_if_finite(optim.adam(0.1), 2)
    found, state = run(optimizer, W, [W * np.inf] * 2)
    np.testing.assert_array_equal(found, W)
    assert (state.notfinite_count, state.inner_state[0].count) == (2, 0)
    assert np.isnan(optimizer.update(W * np.inf, state)[0]).all()


def test_lbfgs_solves_least_squares():
    def loss(x):
        return optim.l2_loss(W @ x, GRADS[0, :, 0]).sum()

    lbfgs = optim.lbfgs()

    @lisse.jit
    def step(x, state):
        value, grad = optim.value_and_grad_from_state(loss)(x, state=state)
        updates, state = lbfgs.update(grad, state, x, value=value, grad=grad, value_fn=loss)
        return x + updates, state

    x, state = jnp.zeros(3), lbfgs.init(jnp.zeros(3))
    for _ in range(20):
        x, state = step(x, state)
    np.testing.assert_allclose(x, np.linalg.lstsq(W, GRADS[0, :, 0])[0], atol=1e-3)


@pytest.mark.parametrize("preconditioning", ["frobenius", "spectral", "schatten"])
def test_muon_reaches_the_polar_factor_of_each_matrix(preconditioning):
    layout = optim.contrib.MuonDimensionNumbers(reduction_axis=2, output_axis=0)
    muon = optim.contrib.scale_by_muon(
        (1.5, -0.5, 0.0), 20, preconditioning=preconditioning, weight_dimension_numbers=layout
    )
    stack = GRADS[:2].transpose(1, 0, 2)
    u, _, vt = np.linalg.svd(GRADS[:2], full_matrices=False)
    np.testing.assert_allclose(muon.update(stack, muon.init(stack))[0], (u @ vt).transpose(1, 0, 2), atol=1e-4)


def test_a_state_is_saved_and_loaded_by_path(tmp_path):
    optimizer = optim.MultiSteps(optim.inject_hyperparams(optim.adam)(0.1), 2)
    _, state = run(optimizer, {"w": W}, [{"w": g} for g in GRADS[:3]])
    lisse.save(tmp_path / "state.safetensors", state)
    assert lisse.tree_equal(lisse.load(tmp_path / "state.safetensors", optimizer.init({"w": W})), state)


def test_cross_entropy():
    labels = np.array([0, 2, 1, -100])
    counts = labels >= 0
    expected = np.where(counts, -scipy.special.log_softmax(W, -1)[np.arange(4), labels * counts], 0)
    loss = optim.softmax_cross_entropy_with_integer_labels
    np.testing.assert_allclose(loss(W, labels, where=counts), expected, atol=1e-6)
    np.testing.assert_allclose(optim.softmax_cross_entropy(W, lisse.nn.one_hot(labels, 3)), expected, atol=1e-6)
    assert np.isfinite(lisse.grad(lambda x: loss(x, labels, where=counts).sum())(W)).all()


@pytest.mark.parametrize("word", [(1, 2), (1, 1), (2,)])
def test_ctc_sums_over_all_alignments(word):
    chances = scipy.special.softmax(W.astype(np.float64), -1)
    paths = itertools.product(range(3), repeat=4)
    spelling = [path for path in paths if tuple(c for c, _ in itertools.groupby(path) if c) == word]
    labels = np.array([[*word, 0][:2]])
    found = optim.ctc_loss(W[None], np.zeros((1, 4)), labels, labels == 0)
    np.testing.assert_allclose(found, [-np.log(sum(chances[range(4), path].prod() for path in spelling))], rtol=1e-5)


ADAM = optim.adam(0.1)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: run(ADAM, {"a": W}, [{"b": W}]), errors.TreeError, "updates and the state differ"),
        (lambda: run(ADAM, {"a": W}, [{"a": W[0]}]), errors.ShapeError, r"\['a'\]"),
        (lambda: ADAM.update(W, W), errors.TreeError, "state of 2 parts"),
        (lambda: optim.adamw(0.1).update(W, optim.adamw(0.1).init(W)), errors.ValueError, "needs the parameters"),
        (lambda: optim.adam(None), errors.ValueError, "learning_rate"),
        (lambda: optim.chain(optim.adam), TypeError, "a transformation"),
        (lambda: optim.partition({"a": ADAM}, "b").init(W), errors.ValueError, "label 'b'"),
        (lambda: run(optim.lbfgs(), W, [W]), errors.ValueError, "needs the loss"),
        (lambda: optim.MultiSteps(ADAM, 0), errors.ValueError, "at least 1"),
        (lambda: optim.warmup_cosine_decay_schedule(0, 1, 10, 10), errors.ValueError, "positive"),
        (lambda: optim.l2_loss(W[:, :1], W[:, 0]), errors.ShapeError, "one shape"),
        (lambda: optim.softmax_cross_entropy_with_integer_labels(W, np.full(4, 3)), IndexError, "3"),
        (lambda: optim.softmax_cross_entropy_with_integer_labels(W, np.full(4, -100)), IndexError, "-100"),
    ],
)
def test_mistakes_are_named(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_a_box_may_leave_some_leaves_unbounded():
    clipped = optim.projections.projection_box({"a": W, "b": W, "c": None}, {"a": 0.0, "b": None, "c": 1.0}, 0.5)
    np.testing.assert_array_equal(clipped["a"], np.clip(W, 0, 0.5))
    np.testing.assert_array_equal(clipped["b"], np.minimum(W, 0.5))
    assert clipped["c"] is None


def test_integers_project_to_floats():
    np.testing.assert_allclose(optim.projections.projection_l2_sphere(np.array([3, 4])), [0.6, 0.8], rtol=1e-6)
    np.testing.assert_allclose(optim.projections.projection_simplex(np.array([2, 2, 0])), [0.5, 0.5, 0])
