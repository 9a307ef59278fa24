"""Random numbers from explicit keys.

The same key gives the same numbers on any device, and they are JAX's. A key is typed (from `key`) or raw (from
`PRNGKey`). Each function takes one key, of either kind: use `vmap` for a batch.
"""

from lisse._core.random import *
