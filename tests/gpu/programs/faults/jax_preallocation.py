"""Makes one small JAX array, for which JAX reserves a fixed share of the card."""

import os
import sys

import jax.numpy as jnp

faulty = sys.argv[1] == "faulty"

# JAX reads these at its first use. Its default share, .75, would leave no room for other tests.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true" if faulty else "false"
if faulty:
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = ".25"

table = jnp.ones((4096, 4096))  # line: guilty
for _ in range(8):
    table = (table * 0.5 + 1).block_until_ready()
