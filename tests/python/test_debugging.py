"""Assertions, the watches for NaNs and reused keys, named scopes and tracebacks."""

import pickle
import threading
import traceback

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, lax, random, vmap

STAGES = pytest.mark.parametrize("stage", [lambda f: f, jit], ids=["eager", "jit"])


def message_of(error, function, *args):
    with pytest.raises(error) as caught:
        function(*args)
    return str(caught.value)


def line(function, below):
    return f"{__file__}:{function.__code__.co_firstlineno + below}"


def log_of_shifted(x):
    shifted = x - 2
    logs = jnp.log(shifted)
    return (logs * 3).sum()


@STAGES
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
def test_debug_nans_names_the_operation_its_line_and_its_inputs(stage, dtype):
    f, x = stage(log_of_shifted), jnp.array([5, 1, 4], dtype)
    assert np.isnan(float(f(x)))  # so that the code is compiled before the watch begins
    with lisse.debug_nans():
        message = message_of(FloatingPointError, f, x)
        assert np.isfinite(float(f(x + 2)))
    for part in ("log made a NaN", line(log_of_shifted, 2), "the first is at [1]", "from -1 to 3", "there it is -1"):
        assert part in message


def test_the_blame_passes_over_a_nan_that_is_masked():
    def masked(x):
        harmless = jnp.where(x > 0, jnp.log(x), 0)
        return harmless + jnp.sqrt(x + 1)

    with lisse.debug_nans():
        assert jit(masked)(jnp.array([-1.0])).tolist() == [0]
        assert "sqrt made a NaN" in message_of(FloatingPointError, jit(masked), jnp.array([-2.0]))


@pytest.mark.parametrize(
    ("transform", "fault", "offset", "place"),
    [
        (grad, "an infinity", 2, ", inside grad"),
        (lambda f: grad(jit(f)), "an infinity", 2, ", inside grad"),
        (lambda f: jit(grad(f)), "a NaN", 1, ", in the backward pass"),
    ],
)
def test_a_nan_in_a_gradient_names_the_forward_line(transform, fault, offset, place):
    """The slope of the root is infinite. As a result of its own, it is found before the NaN that follows."""

    def norm(x):
        squares = x * x
        return jnp.sqrt(squares.sum())

    with lisse.debug_nans():
        message = message_of(FloatingPointError, transform(norm), jnp.zeros(2))
    assert f"made {fault}" in message
    assert f"{line(norm, offset)}{place}" in message


@STAGES
def test_a_nan_inside_control_flow_names_the_step(stage):
    def nested(xs):
        def body(total, x):
            return total, lax.cond(x < 1, log_of_shifted, jnp.abs, x)

        return lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, lax.scan(body, 0, xs - c[0])[1]), (0, xs))

    with lisse.debug_nans():
        message = message_of(FloatingPointError, stage(nested), jnp.array([9.0, 2.0, 9.0]))
    for part in ("log made a NaN", line(log_of_shifted, 2), "step 1 of the scan", "step 2 of the while"):
        assert part in message


def test_a_search_repeats_no_effect_and_survives_donation():
    seen = []

    def step(x):
        lisse.debug.callback(seen.append, x)
        return jnp.log(x - 2)

    x = jnp.ones(4)
    with lisse.debug_nans():
        assert "from -1 to -1" in message_of(FloatingPointError, jit(step, donate_argnums=0), x)
    assert len(seen) == 1
    assert "donated" in message_of(errors.DonatedError, np.asarray, x)


def test_a_nan_after_a_graph_break():
    with lisse.debug_nans():
        message = message_of(FloatingPointError, jit(lambda x: log_of_shifted(x) if x.sum() > 0 else x), jnp.ones(2))
    assert line(log_of_shifted, 2) in message


def test_a_nan_that_was_given_is_not_said_to_be_made():
    with lisse.debug_nans():
        assert "sub was given a NaN" in message_of(FloatingPointError, jit(log_of_shifted), np.float32([np.nan]))
        assert float(jnp.nansum(np.float32([1, np.nan]))) == 1


@pytest.mark.parametrize("stage", [lambda f: f, jit], ids=["eager", "jit"])
def test_debug_nans_finds_an_infinity_that_is_made_but_not_one_that_is_written(stage):
    x = jnp.array([1.0, 100.0])
    with lisse.debug_nans():
        assert "exp made an infinity" in message_of(FloatingPointError, stage(lambda x: jnp.exp(x) + 1), x)
        assert stage(lambda x: jnp.where(x > 9, -jnp.inf, x) * 2)(x).tolist() == [2, -np.inf]


def test_debug_infs_and_the_settings():
    assert not lisse.config.jax_debug_infs
    lisse.config.update("jax_debug_infs", True)
    try:
        assert "exp made an infinity" in message_of(FloatingPointError, jit(lambda x: jnp.exp(x) + 1), 100.0)
        assert np.isnan(float(jnp.log(-1.0)))
        with lisse.debug_infs(False):
            assert float(jnp.exp(100.0)) == np.inf
    finally:
        lisse.config.update("jax_debug_infs", False)


def test_a_context_holds_on_its_own_thread_only():
    results = []
    with lisse.debug_nans():
        other = threading.Thread(target=lambda: results.append(float(jnp.log(-1.0))))
        other.start()
        other.join()
    assert np.isnan(results[0])


def checked_root(x):
    lisse.check(x >= 0, "the root of {x:.2f}, in {} {{of}} {}", "a test", x.sum(), x=x)
    return jnp.sqrt(x).sum()


@STAGES
@pytest.mark.parametrize("transform", [lambda f: f, grad, lambda f: grad(lisse.checkpoint(f))])
def test_check_shows_the_element_at_fault(stage, transform):
    f = stage(transform(checked_root))
    assert np.isfinite(np.asarray(f(jnp.ones(2)))).all()
    message = message_of(errors.CheckError, f, jnp.array([4.0, -1.5]))
    for part in ("the root of -1.50, in a test {of} 2.5", "at index [1]", line(checked_root, 1)):
        assert part in message


@STAGES
def test_check_under_vmap_and_in_branches(stage):
    rows = jnp.array([[1.0, 1.0], [1.0, 1.0], [-3.0, 1.0]])
    message = message_of(errors.CheckError, stage(vmap(checked_root)), rows)
    assert "-3.00, in a test {of} -2" in message and "at index [0] in example [2]" in message
    guarded = stage(vmap(lambda x: lax.cond(x.min() >= 0, checked_root, jnp.sum, x)))
    assert guarded(rows).tolist() == [2, 2, -2]
    in_loop = stage(lambda rows: lax.map(checked_root, rows))
    assert "-3.00" in message_of(errors.CheckError, in_loop, rows)


def test_a_faulty_check_is_refused_even_while_it_holds():
    assert "boolean" in message_of(TypeError, lisse.check, jnp.ones(2), "")
    assert "no value" in message_of(ValueError, lisse.check, True, "{} {}", jnp.ones(2))
    assert "`q`" in message_of(ValueError, lisse.check, True, "{:q}", jnp.ones(2))
    assert message_of(errors.CheckError, lisse.check, False, "{plain}").startswith("{plain}")


@STAGES
def test_error_if(stage):
    def guard(x, on_error="default"):
        return lisse.error_if({"x": x, "n": x.astype(jnp.int8)}, x < 0, "negative {}", on_error=on_error)

    assert stage(guard)(jnp.ones(2))["x"].tolist() == [1, 1]
    assert message_of(lisse.EquinoxRuntimeError, stage(guard), -jnp.ones(2)).startswith("negative {}")
    spoiled = stage(lambda x: guard(x, "nan"))(jnp.array([1.0, -1.0]))
    assert np.isnan(np.asarray(spoiled["x"])).all() and spoiled["n"].tolist() == [127, 127]
    assert stage(lambda x: guard(x, "off"))(-jnp.ones(1))["x"].tolist() == [-1]

    choose = stage(lambda failed, i: lisse.branched_error_if(i, failed, i, ["zero", "one", "two"]))
    assert int(choose(False, 1)) == 1
    assert [message_of(RuntimeError, choose, True, i).split()[0] for i in (0, 1, 2, 9)] == ["zero", "one", "two", "two"]


def test_error_if_can_open_the_debugger(monkeypatch, capsys):
    stops = []
    monkeypatch.setattr("sys.breakpointhook", lambda: stops.append(1))
    guard = jit(lambda x: lisse.error_if(x, x < 0, "negative", on_error="breakpoint"))
    guard(1), guard(-1)
    assert stops == [1] and capsys.readouterr().out == "negative\n"


@STAGES
@pytest.mark.parametrize("make_key", [random.key, random.PRNGKey])
def test_key_reuse_names_both_lines(stage, make_key):
    def careless(key):
        keys = random.split(key)
        first = random.normal(keys[0])
        return first + random.bernoulli(keys[0])

    f = stage(careless)
    f(make_key(0))
    with lisse.debug_key_reuse():
        message = message_of(errors.KeyReuseError, f, make_key(0))
    for part in ("random.bernoulli was given", f"random.normal used it at {line(careless, 2)}", line(careless, 3)):
        assert part in message


def test_key_reuse_across_steps_and_calls():
    draw = jit(random.normal)
    with lisse.debug_key_reuse():
        key = random.key(1)
        draw(key)
        assert "earlier pass" in message_of(errors.KeyReuseError, draw, key)
        key = random.key(2)
        assert "earlier pass" in message_of(errors.KeyReuseError, lax.map, lambda _: random.normal(key), jnp.ones(2))


@STAGES
def test_careful_use_of_keys_passes(stage):
    def careful(key):
        key, *others = random.split(key, 7)
        twin = random.clone(others[0])
        total = random.normal(others[0]) - random.normal(twin)
        total += lax.map(lambda i: random.uniform(random.fold_in(key, i)), jnp.arange(3)).sum()
        total += vmap(random.normal)(random.split(others[1], 3)).sum()
        total += grad(lisse.checkpoint(lambda x: (x * random.normal(others[2])) ** 2))(1.0)
        total += random.permutation(others[3], 4)[0] + random.choice(others[4], 5, (2,), replace=False)[0]
        return total + lisse.nn.initializers.orthogonal()(others[5], (2, 2))[0, 0]

    expected = float(stage(careful)(random.key(3)))
    with lisse.debug_key_reuse():
        assert [float(stage(careful)(random.key(3))) for _ in range(2)] == pytest.approx([expected] * 2)


@STAGES
def test_named_scopes_reach_errors_and_profiles(stage):
    @lisse.named_scope("encoder")
    def encode(x, i):
        with lisse.named_scope("lookup"):
            return jnp.tanh(x)[i].sum()

    assert ", in encoder/lookup" in message_of(IndexError, stage(encode), jnp.ones(2), jnp.array(5))
    assert "encoder" not in message_of(IndexError, lambda: jnp.ones(2)[5])
    # The gradient of a single lookup would share a kernel, and so a scope, with the forward pass.
    profile = lisse.profile(stage(grad(encode)))(jnp.ones(2), jnp.array([1, 0, 1]))
    assert {"encoder/lookup", "encoder/lookup, backward"} <= {kernel.scope for kernel in profile.kernels}


def files_of_traceback(program):
    with pytest.raises(ZeroDivisionError) as caught:
        program()
    return [frame.filename for frame in traceback.extract_tb(caught.value.__traceback__)]


def test_a_traceback_has_only_the_users_frames_unless_asked():
    def program():
        step = lisse.checkpoint(lambda x: lax.map(lambda x: lisse.tree.map(lambda _: 1 / 0, x), x))
        lisse.filter_jit(vmap(grad(step)))(jnp.ones((2, 2)))

    assert files_of_traceback(program) == [__file__] * 5
    lisse.config.update("jax_traceback_filtering", "off")
    try:
        assert any(file.endswith("autodiff.py") for file in files_of_traceback(program))
    finally:
        lisse.config.update("jax_traceback_filtering", "auto")


def test_wrapped_functions_keep_their_identity():
    assert lisse.remat is lisse.checkpoint
    assert pickle.loads(pickle.dumps(lax.scan)) is lax.scan
