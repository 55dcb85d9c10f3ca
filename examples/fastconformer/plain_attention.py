"""Relative attention as fast as JAX alone does it: the shifted scores become cuDNN's bias."""

import jax
import jax.numpy as jnp


def plain_attention(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    positions: jax.Array,
    *,
    content_bias: jax.Array,
    position_bias: jax.Array,
    key_value_seq_starts: jax.Array | None = None,
    chunk_size: int | None = None,
    left_chunks: int | None = None,
    pads_positions: bool = True,
) -> jax.Array:
    """As `jax_gpuops.relative_attention`, for `positions` of S + T - 1 rows."""
    (batch, queries, heads, size), keys = query.shape, key.shape[1]
    if pads_positions:
        positions = jnp.pad(positions, [(0, 8 - len(positions) % 8), (0, 0), (0, 0)])
    band = jnp.einsum("bthd,rhd->bhtr", (query + position_bias) * size**-0.5, positions)
    # Read with rows one shorter, each row of the band starts one column earlier.
    flat = band.reshape(batch, heads, -1)[..., queries - 1 : -1]
    bias = flat.reshape(batch, heads, queries, -1)[..., :keys]

    hidden = jnp.finfo(bias.dtype).min / 2
    if key_value_seq_starts is not None:
        bias = jnp.where(jnp.arange(keys) < key_value_seq_starts[:, None, None, None], hidden, bias)
    if chunk_size is not None:
        chunks = jnp.arange(keys) // chunk_size
        behind = chunks[-queries:, None] - chunks
        furthest = keys if left_chunks is None else left_chunks
        bias = jnp.where((behind < 0) | (behind > furthest), hidden, bias)
    has_cudnn = jax.default_backend() == "gpu" and query.dtype.itemsize == 2
    return jax.nn.dot_product_attention(
        query + content_bias, key, value, bias, implementation="cudnn" if has_cudnn else "xla"
    )
