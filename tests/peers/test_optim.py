"""Optimizers, schedules and losses against Optax. Each case is a function of the library, so both run the same code."""

import inspect
import types

import jax
import numpy as np
import optax
import pytest

import lisse
from lisse import optim

STEPS = 50
LIBRARIES = [(lisse, optim), (jax, optax)]
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


PARAMS = {"bias": normal(3), "weight": normal(4, 3)}
# The gradients are the parameters plus these, so an error in one step reaches all later ones.
NOISE = {name: normal(STEPS, *value.shape) for name, value in PARAMS.items()}
MATRICES = {"bias": False, "weight": True}


def assert_close(ours, theirs, tolerance):
    ours, theirs = lisse.tree.leaves_with_path(ours), jax.tree.leaves_with_path(theirs)
    assert [lisse.tree_util.keystr(path) for path, _ in ours] == [jax.tree_util.keystr(path) for path, _ in theirs]
    for (path, x), (_, y) in zip(ours, theirs, strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), path
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), tolerance, tolerance, err_msg=str(path))


def decaying(o):
    return o.warmup_cosine_decay_schedule(0.0, 0.05, 5, 40, 0.01)


PLAIN = """adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan amsgrad fromage lamb lars lion nadam
nadamw novograd optimistic_gradient_descent rmsprop rprop sgd sign_sgd signum sm3 yogi""".split()  # noqa: SIM905
OPTIMIZERS = {name: lambda o, name=name: getattr(o, name)(0.02) for name in PLAIN} | {
    # With b2 nearer to 1, RAdam's rectifier has few correct digits in float32.
    "radam": lambda o: o.radam(0.02, b2=0.9, nesterov=True),
    "momentum": lambda o: o.sgd(decaying(o), momentum=0.9, nesterov=True),
    "masked adamw": lambda o: o.adamw(decaying(o), b2=0.95, eps_root=1e-4, weight_decay=0.3, mask=MATRICES),
    "centred rmsprop": lambda o: o.rmsprop(0.01, centered=True, momentum=0.5, eps_in_sqrt=False, initial_scale=1.0),
    "debiased rmsprop": lambda o: o.rmsprop(0.01, bias_correction=True),
    "factored": lambda o: o.adafactor(0.05, min_dim_size_to_factor=2, momentum=0.5, weight_decay_rate=0.01),
    "noisy_sgd": lambda o: o.noisy_sgd(0.05, eta=1.0, key=3),
    "optimistic_adam": lambda o: o.optimistic_adam(0.02, 0.01),
    "optimistic_adam_v2": lambda o: o.optimistic_adam_v2(decaying(o), beta=0.5),
    "polyak_sgd": lambda o: o.polyak_sgd(0.3, f_min=0.1, variant="sps+"),
    "muon": lambda o: o.contrib.muon(0.02, weight_decay=0.1),
    "dion": lambda o: o.contrib.muon(0.02, "dion", preconditioning="aol", consistent_rms=0.2, adaptive=True),
    "plateau": lambda o: o.chain(o.sgd(0.3), o.contrib.reduce_on_plateau(0.5, 2, cooldown=1, accumulation_size=2)),
    "clips": lambda o: o.chain(o.clip(2.0), o.clip_by_block_rms(1.1), o.clip_by_global_norm(3.7), o.sgd(0.05)),
    "unit clips": lambda o: o.chain(o.centralize(), o.adaptive_grad_clip(0.9), o.zero_nans(), o.sgd(0.05)),
    "scalings": lambda o: o.chain(
        o.ema(0.7), o.scale_by_param_block_norm(), o.normalize_by_update_norm(-0.1), o.keep_params_nonnegative()
    ),
    "apply_every": lambda o: o.chain(o.add_decayed_weights(decaying(o)), o.apply_every(3), o.sgd(0.05)),
    "partition": lambda o: o.multi_transform({"a": o.adam(0.02), "b": o.lion(0.01)}, {"bias": "b", "weight": "a"}),
    "frozen": lambda o: o.selective_transform(o.flatten(o.adam(0.02)), freeze_mask=MATRICES),
    "MultiSteps": lambda o: o.MultiSteps(o.adam(0.05), lambda step: 2 + step // 5),
    "skipping": lambda o: o.MultiSteps(o.sgd(0.1), 3, False, lambda *given: o.skip_large_updates(*given, 20.0)),
    "apply_if_finite": lambda o: o.apply_if_finite(o.adam(0.02), 2),
    "conditional": lambda o: o.conditionally_mask(
        o.chain(o.conditionally_transform(o.trace(0.5), lambda n: n % 2 == 0), o.sgd(0.1)), lambda n: n % 3 > 0
    ),
    "injected": lambda o: o.inject_hyperparams(o.adamw)(decaying(o), b1=lambda step: 0.9 - 0.01 * step),
}


def trajectory(library, o, make):
    optimizer = make(o)

    def step(carry, noise):
        params, state = carry
        grads = o.tree.add(params, noise)
        updates, state = optimizer.update(grads, state, params, value=o.tree.norm(grads))
        params = o.apply_updates(params, updates)
        return (params, state), params

    (_, state), visited = library.lax.scan(step, (PARAMS, optimizer.init(PARAMS)), NOISE)
    return visited, o.tree.unwrap_random_key_data(state)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_follow_optax(name):
    assert_close(*(trajectory(*pair, OPTIMIZERS[name]) for pair in LIBRARIES), 1e-4)


def test_lookahead_follows_optax():
    def run(library, o):
        optimizer = o.lookahead(o.adam(0.05), 4, 0.5, reset_state=True)

        def step(carry, noise):
            updates, state = optimizer.update(o.tree.add(carry[0].fast, noise), carry[1], carry[0])
            return (o.apply_updates(carry[0], updates), state), None

        params = o.LookaheadParams.init_synced(PARAMS)
        return library.lax.scan(step, (params, optimizer.init(params)), NOISE)

    assert_close(*(run(*pair) for pair in LIBRARIES), 1e-4)


@pytest.fixture
def x64():
    for library, _ in LIBRARIES:
        library.config.update("jax_enable_x64", True)
    yield
    for library, _ in LIBRARIES:
        library.config.update("jax_enable_x64", False)


SEARCHES = {
    "lbfgs": lambda o: o.lbfgs(memory_size=4),
    "zoom": lambda o: o.chain(o.sgd(1.0), o.scale_by_zoom_linesearch(8, max_learning_rate=0.5, curv_rtol=0.3)),
    "backtracking": lambda o: o.lbfgs(linesearch=o.scale_by_backtracking_linesearch(15, store_grad=True)),
}


# A line search magnifies rounding, so these run in float64.
@pytest.mark.parametrize("name", SEARCHES)
def test_line_searches_follow_optax(name, x64):
    def rosenbrock(x, steepness):
        return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def run(library, o):
        optimizer = SEARCHES[name](o)

        def step(carry, _):
            x, state = carry
            value, grad = o.value_and_grad_from_state(rosenbrock)(x, state=state, steepness=100.0)
            updates, state = optimizer.update(
                grad, state, x, value=value, grad=grad, value_fn=rosenbrock, steepness=100.0
            )
            return (x + updates, state), (x, o.tree.get(state, "num_linesearch_steps").astype("int32"))

        start = np.linspace(-1.2, -0.4, 12)
        return library.lax.scan(step, (start, optimizer.init(start)), length=STEPS)[1]

    assert_close(*(run(*pair) for pair in LIBRARIES), 1e-5)


CYCLE = {"init_value": 0.1, "peak_value": 1.0, "warmup_steps": 3, "decay_steps": 15}
SCHEDULES = {
    "linear_schedule": (1.0, 0.1, 20, 5),
    "polynomial_schedule": (1.0, 0.1, 2.5, 20, 5),
    "warmup_constant_schedule": (0.1, 1.0, 7),
    "cosine_decay_schedule": (2.0, 30, 0.1, 1.5),
    "warmup_cosine_decay_schedule": (0.1, 2.0, 5, 30, 0.2, 2.0),
    "exponential_decay": (1.0, 4, 0.7, 3, True, 0.1),
    "warmup_exponential_decay_schedule": (0.0, 1.0, 5, 4, 1.1, 2, False, 2.0),
    "piecewise_constant_schedule": (1.0, {20: 0.1, 10: 0.5}),
    "piecewise_interpolate_schedule": ("cosine", 1.0, {10: 3.0, 25: 0.1}),
    "linear_onecycle_schedule": (37, 1.0),
    "cosine_onecycle_schedule": (37, 1.0),
    "sgdr_schedule": ([CYCLE, CYCLE | {"peak_value": 0.5}],),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules_agree(name):
    steps = np.arange(STEPS, dtype=np.int32)
    assert_close(*(library.vmap(getattr(o, name)(*SCHEDULES[name]))(steps) for library, o in LIBRARIES), 2e-6)


X, Y, Z = 2 * normal(6, 5), normal(6, 5), normal(6, 5)
SOFT = np.exp(Y) / np.exp(Y).sum(-1, keepdims=True)
CLASSES = np.array([0, 4, 2, 2, 0, 4], np.int32)
KEPT = (Z > -0.5) | (np.arange(5) == CLASSES[:, None])
FRAMES = (np.arange(10) >= np.array([[10], [7], [4]])).astype(np.float32)
WORDS = np.array([[1, 1, 2], [3, 2, 0], [0, 0, 0]], np.int32)
LOSSES = [
    ("squared_error", (X, Y), {}),
    ("l2_loss", (X,), {}),
    ("huber_loss", (X, Y), {"delta": 0.7}),
    ("log_cosh", (X, Y), {}),
    ("cosine_similarity", (X, Y), {"where": KEPT}),
    ("cosine_distance", (X, Y), {"axis": 0, "epsilon": 5.0}),
    ("softmax_cross_entropy", (X, SOFT), {"axis": 0}),
    ("softmax_cross_entropy", (X, SOFT), {"where": KEPT}),
    ("safe_softmax_cross_entropy", (X, SOFT), {}),
    ("softmax_cross_entropy_with_integer_labels", (X, CLASSES), {"where": KEPT}),
    ("softmax_cross_entropy_with_integer_labels", (X.reshape(2, 3, 5), CLASSES[:3] + 3), {"axis": (0, 2)}),
    ("poly_loss_cross_entropy", (X, SOFT), {}),
    ("multiclass_hinge_loss", (X, CLASSES), {}),
    ("multiclass_perceptron_loss", (X, CLASSES), {}),
    ("smooth_labels", (SOFT, 0.2), {"where": KEPT}),
    ("kl_divergence", (X, SOFT * KEPT), {}),
    ("kl_divergence_with_log_targets", (X, Y), {"where": KEPT}),
    ("generalized_kl_divergence", (X, SOFT), {}),
    ("sigmoid_binary_cross_entropy", (X, SOFT), {}),
    ("sigmoid_focal_loss", (X, SOFT * KEPT), {"alpha": 0.3, "gamma": 0.5}),
    ("sparsemax_loss", (X, KEPT), {}),
    ("hinge_loss", (X, np.sign(Y)), {}),
    ("perceptron_loss", (X, np.sign(Y)), {}),
    ("ntxent", (X, CLASSES), {"temperature": 0.5}),
    ("triplet_margin_loss", (X, Y, Z), {}),
    ("ctc_loss", (normal(3, 10, 4), FRAMES, WORDS, (WORDS == 0).astype(np.float32)), {}),
]


@pytest.mark.parametrize(("name", "arguments", "options"), LOSSES, ids=[row[0] for row in LOSSES])
def test_losses_and_their_gradients_agree(name, arguments, options):
    def run(library, o):
        def loss(*given):
            return getattr(o.losses, name)(*given, **options)

        return library.jit(lambda *given: (loss(*given), library.grad(lambda *x: loss(*x).sum())(*given)))(*arguments)

    assert_close(*(run(*pair) for pair in LIBRARIES), 2e-5)


TREE_FUNCTIONS = {
    "norms": lambda o, t: [o.tree.norm(t), o.tree.norm(t, 1), o.tree.norm(t, "inf", True), o.tree.vdot(t, t)],
    "totals": lambda o, t: [o.tree.sum(t), o.tree.max(t), o.tree.min(t), o.tree.allclose(t, t)],
    "arithmetic": lambda o, t: o.tree.div(o.tree.add_scale(t, 2.0, o.tree.mul(t, t)), o.tree.clip(t, 0.5, 1.0)),
    "moments": lambda o, t: o.bias_correction(o.update_moment(t, o.tree.ones_like(t), 0.9, 2), 0.9, 3),
    "targets": lambda o, t: [o.incremental_update(t, PARAMS, 0.3), o.periodic_update(t, o.tree.zeros_like(t), 5, 2)],
    "per example": lambda o, t: o.per_example_global_norm_clip([t["weight"], t["weight"][:, 0]], 2.0),
    "set": lambda o, t: o.tree.set(o.adam(0.1).init(t), mu=t),
    "map_params": lambda o, t: o.tree.map_params(o.adam(0.1), lambda x, p: x + p, o.adam(0.1).init(t), t),
}


@pytest.mark.parametrize("name", TREE_FUNCTIONS)
def test_tree_functions_agree(name):
    def run(library, o):
        return library.jit(lambda tree: TREE_FUNCTIONS[name](o, o.tree.scale(1.5, tree)))(PARAMS)

    assert_close(*(run(*pair) for pair in LIBRARIES), 2e-6)


def test_arrays_of_another_library_count_as_leaves():
    theirs = jax.tree.map(jax.numpy.asarray, PARAMS)
    assert_close(optim.tree.norm(theirs), optax.tree.norm(theirs), 2e-6)
    assert_close(
        optim.projections.projection_hypercube(PARAMS, jax.numpy.float32(0.5)), optax.tree.clip(theirs, 0, 0.5), 0
    )


DIFFERENTIABLE = {
    f"{name} {scale}": lambda o, t, name=name, scale=scale: getattr(o.projections, f"projection_{name}")(t, scale)
    for name in ("simplex", "l1_sphere", "l1_ball", "l2_sphere", "l2_ball", "linf_ball")
    for scale in ((1.5, 100.0) if name.endswith("ball") else (1.5,))
} | {
    "box": lambda o, t: o.projections.projection_box(t, {"bias": -0.1, "weight": -1.0}, o.tree.ones_like(t)),
    "hypercube": lambda o, t: o.projections.projection_hypercube(t["weight"], 0.5),
    "non_negative": lambda o, t: o.projections.projection_non_negative(t),
    "vector": lambda o, t: o.projections.projection_vector(t, o.tree.ones_like(t)),
    "hyperplane": lambda o, t: o.projections.projection_hyperplane(t, o.tree.ones_like(t), 2.0),
    "halfspace": lambda o, t: [o.projections.projection_halfspace(t, o.tree.ones_like(t), b) for b in (-20.0, 20.0)],
    "safe_norm": lambda o, t: [o.safe_norm(t["weight"], 1.4, axis=1), o.safe_norm(0 * t["bias"], 0.0)],
    "scale_gradient": lambda o, t: o.scale_gradient(t, -0.5),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_projections_and_their_gradients_agree(name):
    def run(library, o):
        def loss(tree):
            result = DIFFERENTIABLE[name](o, tree)
            return o.tree.sum(library.tree.map(library.numpy.sin, result)), result

        return library.jit(library.grad(loss, has_aux=True))(PARAMS)

    assert_close(*(run(*pair) for pair in LIBRARIES), 1e-5)


@pytest.mark.parametrize("module", ["", "losses", "contrib", "tree", "projections"])
def test_parameters_and_defaults_are_those_of_optax(module):
    ours, theirs = (getattr(o, module) if module else o for _, o in LIBRARIES)
    shared = [name for name in dir(ours) if name[0].islower() and callable(getattr(theirs, name, None))]
    assert shared
    for name in set(shared) - {"global_norm"}:
        mine, wanted = (inspect.signature(getattr(each, name)).parameters for each in (ours, theirs))
        assert list(mine) == list(wanted), name
        for key, parameter in wanted.items():
            if isinstance(parameter.default, int | float | str | types.NoneType):
                assert mine[key].default == parameter.default, (name, key)
