"""The XLA lowerings."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments, truth
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.signature import Size


def slots(is_true: jax.Array, *, dtype: np.dtype, absent: Size = -1) -> jax.Array:
    return jnp.where(is_true, is_true.cumsum(-1, dtype=dtype) - 1, absent)


def _compact(condition: jax.Array, values: jax.Array, size: Size, fill: ArrayLike) -> jax.Array:
    places = slots(truth.is_true_xla(condition), dtype=arguments.index_dtype(), absent=size)

    @partial(jnp.vectorize, signature="(n),(n)->(size)")
    def place(places: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[places].set(values, mode="drop")

    return place(places, jnp.broadcast_to(values, places.shape))


def nonzero(x: jax.Array, *, size: Size, dtype: np.dtype, fill: int) -> jax.Array:
    return _compact(x, jnp.arange(x.shape[-1], dtype=dtype), size, fill)


def compress(condition: jax.Array, a: jax.Array, size: Size, fill: Scalar) -> jax.Array:
    return _compact(condition, a, size, fill.value)
