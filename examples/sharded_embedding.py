"""An embedding table too large for one device, split by vocabulary under shard_map.

Each device looks up the tokens that it owns and reads zeros for the rest, and one all-reduce puts
the rows together. The table's gradient needs no communication: each device sums into its own rows.
With fewer than two GPUs this runs on four host devices.
"""

import os
import re

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jax_gpuops as ops

ROWS_PER_DEVICE, WIDTH, TOKENS = 8000, 64, (16, 128)


@jax.shard_map(in_specs=(jax.P("vocabulary"), jax.P()), out_specs=jax.P())
def embed(rows: jax.Array, tokens: jax.Array) -> jax.Array:
    local = tokens - lax.axis_index("vocabulary") * len(rows)
    # A negative index would count from the end, so it is sent past the end instead.
    local = jnp.where(local < 0, len(rows), local)
    return lax.psum(ops.gather(rows, local, mode="fill", fill_value=0), "vocabulary")


@jax.jit
def embed_with_gradient(table: jax.Array, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The embeddings, and the gradient of half the sum of their squares."""
    embedded, pull_back = jax.vjp(lambda table: embed(table, tokens), table)
    return embedded, *pull_back(embedded)


def main() -> None:
    devices = jax.devices() if jax.device_count() > 1 else jax.devices("cpu")
    rng, vocabulary = np.random.default_rng(0), ROWS_PER_DEVICE * len(devices)
    table = rng.standard_normal((vocabulary, WIDTH), np.float32)
    tokens = rng.integers(0, vocabulary, TOKENS, np.int32)

    with jax.set_mesh(jax.make_mesh((len(devices),), ("vocabulary",), devices=devices)):
        inputs = jax.device_put((table, tokens), (jax.P("vocabulary"), jax.P()))
        compiled = embed_with_gradient.lower(*inputs).compile()
        embedded, gradient = compiled(*inputs)

    np.testing.assert_array_equal(embedded, table[tokens])
    counts = np.bincount(tokens.ravel(), minlength=vocabulary)
    np.testing.assert_allclose(gradient, counts[:, None] * table, rtol=1e-6)
    print(f"table {table.shape} on {len(devices)} x {devices[0].device_kind}: matches NumPy")
    print(f"each device holds {gradient.addressable_shards[0].data.shape} of the gradient")
    print("collectives:", *re.findall(r" (all-[a-z]+)(?:-start)?\(", compiled.as_text()))


if __name__ == "__main__":
    main()
