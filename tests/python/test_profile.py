"""lisse.profile: what it counts, whose lines it names, and the trace that it writes."""

import json
import threading

import pytest

import lisse
import lisse.numpy as jnp
from lisse import lax


def layer(x, w):
    y = x @ w
    return jnp.tanh(y)


def lines_in(function, kernel):
    return sorted(line - function.__code__.co_firstlineno for file, line in kernel.lines if file == __file__)


def test_a_kernel_has_its_lines_flops_and_bytes():
    step, x, w = lisse.jit(layer), jnp.ones((32, 48)), jnp.ones((48, 64))
    step(x, w)
    with lisse.profile() as profile:
        for _ in range(3):
            step(x, w)
    (kernel,) = profile.kernels
    assert (kernel.kind, kernel.operations, kernel.calls) == ("dot_general", "tanh", 3)
    assert lines_in(layer, kernel) == [1, 2]
    assert kernel.flops == 3 * (2 * 32 * 48 * 64 + 32 * 64)
    assert kernel.bytes == 3 * 4 * (32 * 48 + 48 * 64 + 32 * 64)
    assert 0 < kernel.seconds < profile.seconds
    for part in ("GFLOP/s", "GB/s", "dot_general + tanh", "f32[32,48], f32[48,64] -> f32[32,64]", "test_profile.py:"):
        assert part in str(profile)


def test_an_eager_operation_belongs_to_each_line_that_calls_it():
    def twice(x):
        y = jnp.sin(x)
        return jnp.sin(y)

    profile = lisse.profile(twice)(jnp.zeros(7))
    assert sorted(lines_in(twice, k) for k in profile.kernels if k.operations == "sin") == [[1], [2]]
    assert profile.result.shape == (7,)


def test_a_loop_counts_its_body_once_for_each_trip():
    def recur(x, w):
        return lax.scan(lambda h, _: (layer(h, w), None), x, length=5)[0]

    profile = lisse.profile(lisse.jit(recur))(jnp.ones((64, 96)), jnp.ones((96, 96)))
    assert sum(k.flops for k in profile.kernels) == 5 * (2 * 64 * 96 * 96 + 64 * 96)
    assert {k.kind: k.calls for k in profile.kernels}["dot_general"] == 5
    assert "compile" in {k.kind for k in profile.kernels}
    assert sum(k.seconds for k in profile.kernels) <= profile.seconds
    assert "more)" in profile.table(1)


def test_a_lookup_moves_only_the_rows_that_it_reads():
    look_up = lisse.jit(lambda table, rows: jnp.take(table, rows, axis=0, mode="clip"))
    profile = lisse.profile(look_up)(jnp.ones((10_000, 32)), jnp.arange(4))
    assert 2 * 4 * 32 * 4 <= sum(k.bytes for k in profile.kernels) < 2_000


def test_the_trace_has_a_track_for_each_thread(tmp_path):
    scope = {}
    exec(compile("def f(x): return x * x", 'a "quoted"\\ námé\n.py', "exec"), scope)
    square, x = lisse.jit(scope["f"]), jnp.ones(5)
    square(x)
    with lisse.profile() as profile:
        square(x)
        other = threading.Thread(target=square, args=(x,))
        other.start()
        other.join()
    profile.trace(tmp_path / "a trace.json")
    events = json.loads((tmp_path / "a trace.json").read_text(encoding="utf-8"))["traceEvents"]
    first, second = (event for event in events if event["ph"] == "X")
    assert {first["tid"], second["tid"]} == {event["tid"] for event in events if event["name"] == "thread_name"}
    assert first["tid"] != second["tid"] and first["ts"] + first["dur"] <= second["ts"]
    assert first["args"]["lines"] == 'a "quoted"\\ námé\n.py:1'
    with pytest.raises(lisse.errors.FileError, match="cannot"):
        profile.trace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a trace.json"]


def test_one_profile_runs_at_a_time_and_an_error_ends_it():
    with pytest.raises(ValueError, match="already being taken"), lisse.profile(), lisse.profile():
        pass
    with lisse.profile() as profile, pytest.raises(ValueError, match="isn't finished"):
        profile.table()
    assert profile.kernels == []
