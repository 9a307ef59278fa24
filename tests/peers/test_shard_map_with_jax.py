"""shard_map gives JAX's results and gradients. JAX runs in a process of its own, which can still ask for devices."""

import pickle
import subprocess
import sys

import numpy as np

X = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(8, 4)).astype(np.float32)


def results(jax):
    jax.config.update("jax_num_cpu_devices", 8)
    jnp, lax, P = jax.numpy, jax.lax, jax.P
    mesh = jax.make_mesh((2, 2), ("i", "j"), (jax.sharding.AxisType.Auto,) * 2)
    both = ("i", "j")

    def mixed(w, x):
        return jnp.sin(lax.psum(x @ w, "i")).sum() * lax.pmean(x, "j").sum() + jnp.sum(w**3)

    losses = {
        "local": lambda w, x: jnp.tanh(x @ w).sum(),
        "mean": lambda w, x: lax.pmean(jnp.tanh(x @ w).sum(), both),
        "sum over one axis": lambda w, x: jnp.sin(lax.psum(x @ w, "j")).sum(),
        "sum of a constant": lambda w, x: lax.psum(jnp.sin(w).sum(), "i"),
        "mixed": mixed,
        "gather": lambda w, x: jnp.sin(lax.all_gather(x @ w, "i")).sum(),
        "scatter": lambda w, x: jnp.sin(lax.psum_scatter(x @ w, both, scatter_dimension=1)).sum(),
        "exchange": lambda w, x: jnp.sin(lax.all_to_all(x, "j", 1, 0, tiled=True) @ w[:4]).sum(),
        "exchange over two": lambda w, x: jnp.sin(lax.all_to_all(x @ w, both, 1, 0, tiled=True) * w[:, :1]).sum(),
        "permute": lambda w, x: jnp.sin(lax.ppermute(x @ w, "i", [(0, 1)]) * x[:, :4]).sum(),
    }
    found = {}
    for name, loss in losses.items():
        for checked in (True, False):
            options = {"mesh": mesh, "in_specs": (P(), P(both)), "out_specs": P(both), "check_vma": checked}
            each = jax.shard_map(lambda w, x, loss=loss: loss(w, x)[None], **options)
            inside = jax.shard_map(jax.grad(loss, (0, 1)), **options)
            outside = jax.grad(lambda w, x, each=each: each(w, x) @ jnp.arange(4.0), (0, 1))
            values = jax.jit(lambda w, x, fs=(each, inside, outside): [f(w, x) for f in fs])(W, X)
            found[name, checked] = [np.asarray(leaf) for leaf in jax.tree.leaves(values)]
    mapped = jax.pmap(jax.grad(lambda w, x: lax.pmean(jnp.tanh(x @ w).sum(), "d")), "d", in_axes=(None, 0))
    found["pmap"] = [np.asarray(mapped(W, X.reshape(4, 2, 8)))]
    return found


def test_results_and_gradients_are_jaxs():
    import lisse

    wanted = pickle.loads(subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, check=True).stdout)
    for case, arrays in results(lisse).items():
        for number, (got, expected) in enumerate(zip(arrays, wanted[case], strict=True)):
            np.testing.assert_allclose(got, expected, 1e-4, 1e-4, err_msg=f"{case}, array {number}")


if __name__ == "__main__":
    import jax

    pickle.dump(results(jax), sys.stdout.buffer)
