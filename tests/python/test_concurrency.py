"""Threads, fork and signals. Each case has its own process, since a failure may be a hang."""

import subprocess
import sys
import textwrap

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import lisse, lisse.numpy as jnp
A = np.random.default_rng(0).standard_normal((300, 300), np.float32)
"""


def run(source):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr


def test_threads_share_one_cache_while_python_code_compares_its_keys():
    run("""
        import gc
        from concurrent.futures import ThreadPoolExecutor

        class Factor:
            def __init__(self, value): self.value = value
            def __hash__(self): return 0
            def __eq__(self, other):
                time.sleep(0.0001)  # hands the GIL to another thread
                gc.collect(0)
                return self.value == other.value

        def loss(x, factor):
            time.sleep(0.001)
            return (x * x).sum() * factor.value

        shared = lisse.jit(lisse.grad(loss), static_argnums=1)

        def work(n):
            x = A[: 100 + n % 3]
            np.testing.assert_allclose(shared(x, Factor(n % 4)), 2 * x * (n % 4), rtol=1e-6)
            if n % 17 == 0:
                shared.clear_cache()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(100)))
    """)


def test_a_long_call_lets_other_threads_run():
    run("""
        sys.setswitchinterval(1000)  # the other thread then runs only if the GIL is let go
        x, ticks = jnp.asarray(np.tile(A, (3, 3))), []
        product = lisse.jit(lambda m: m @ m @ m)
        product(x)

        def tick():
            while True:
                time.sleep(0.001)
                ticks.append(None)

        threading.Thread(target=tick, daemon=True).start()
        for _ in range(5):
            product(x)
        assert ticks
    """)


def test_the_process_exits_while_a_daemon_thread_computes():
    run("""
        x, started = jnp.asarray(A), threading.Event()

        def work():
            while True:
                x @ x
                started.set()

        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """)


def test_a_forked_child_computes_and_compiles():
    run("""
        gram = lisse.jit(lambda m: m @ m.T)
        gram(A)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            np.testing.assert_allclose(gram(A), A @ A.T, atol=1e-3)
            np.testing.assert_allclose(lisse.jit(lambda m: jnp.exp(m).sum(0))(A), np.exp(A).sum(0), rtol=1e-4)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_a_signal_stops_one_long_kernel():
    run("""
        os.environ["LISSE_NUM_THREADS"] = "1"  # so that each takes a minute or more, if nothing stops it
        v = jnp.linspace(0, 1, 30_000)
        pairs = lisse.jit(lambda: jnp.tanh(jnp.arange(1e7)[:, None] - v).sum(1))
        product = lisse.jit(lambda: jnp.broadcast_to(v, (10_000, 30_000)) @ jnp.broadcast_to(v, (10_000, 30_000)).T)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for long in (pairs, product):
            signal.alarm(1)
            began = time.monotonic()
            try:
                long()
            except KeyboardInterrupt:
                assert time.monotonic() - began < 20
            else:
                sys.exit("the call wasn't interrupted")
    """)


def test_a_signal_stops_a_long_call():
    run("""
        @lisse.jit
        def long(m):
            for _ in range(3000):
                m = jnp.tanh(m @ m)
            return m

        big = jnp.asarray(np.tile(A, (7, 7)))  # over 50 TFLOP: minutes, if nothing stops it
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(2)
        began = time.monotonic()
        try:
            long(big)
        except KeyboardInterrupt:
            assert time.monotonic() - began < 30
        else:
            sys.exit("the call wasn't interrupted")
        assert (jnp.asarray([1, 2]) + 1).tolist() == [2, 3]
    """)
