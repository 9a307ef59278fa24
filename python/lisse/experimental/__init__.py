"""The names that older JAX programs import from `jax.experimental`."""
