"""kept_arrays.py cupy|jax: keeps an array of each step in a local of main()."""

import ctypes
import sys
import time


def cupy_steps():
    import cupy

    while True:
        yield cupy.ones((1024, 1024), "float32").cumsum(axis=0) * 2


def jax_steps():
    import jax
    import jax.numpy as jnp
    import optax

    optimizer = optax.adam(1e-3)
    params = {name: jnp.ones((2048, 2048)) for name in ("first", "second")}
    state = optimizer.init(params)

    @jax.jit
    def step(params, state):
        grads = jax.grad(lambda weights: (weights["first"] * weights["second"]).mean())(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state

    while True:
        params, state = step(params, state)
        yield (params["first"][:512] * 2).block_until_ready()


def main():
    frames = []
    steps = {"cupy": cupy_steps, "jax": jax_steps}[sys.argv[1]]()
    for _ in range(60):
        frames.append(next(steps))
        time.sleep(0.01)
    library = ctypes.CDLL(None)
    library.vramtap_receive(8, 0, b"end", 0)  # a mark
    library.vramtap_take_census(1)


main()
