"""The XLA lowering."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import modes
from jax_gpuops._core.signature import Size


def sort_ids(ids: jax.Array, size: Size | None) -> list[jax.Array]:
    keys = ids if size is None else modes.resolve(ids, size, "drop")
    places = jnp.zeros_like(ids, np.int32) + lax.iota(np.int32, ids.shape[-1])
    keys, order = lax.sort_key_val(keys, places)
    return [keys if size is None else jnp.where(keys == size, -1, keys).astype(np.int32), order]
