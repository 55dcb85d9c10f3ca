"""The shapes and dtypes of sums."""

from collections.abc import Callable, Collection
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core.signature import Shape, Signature


def accumulator_dtype(dtype: np.dtype) -> np.dtype:
    is_narrow_float = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return np.dtype(np.float32) if is_narrow_float else dtype


def widen(x: jax.Array) -> jax.Array:
    """`x` in its accumulator dtype, with exactly the value that it has in its own."""
    wide = x.astype(accumulator_dtype(x.dtype))
    if wide.dtype == x.dtype:
        return x
    # On a GPU, XLA would drop a cast to x's dtype that this one follows, and the rounding with it.
    return jax.lax.reduce_precision(wide, jnp.finfo(wide.dtype).nexp, jnp.finfo(x.dtype).nmant)


def broadcast_axes(shape: Shape, broadcast: Shape) -> tuple[int, ...]:
    return tuple(a for a, size in enumerate(shape) if size == 1 and broadcast[a] != 1)


def reduced_shape(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if a in axes else size for a, size in enumerate(shape))


def unbroadcast(cotangent: jax.Array, shape: Shape) -> jax.Array:
    """The cotangent of an operand of this shape, from one that broadcasts with it."""
    if axes := broadcast_axes(shape, cotangent.shape):
        wide = cotangent.astype(accumulator_dtype(cotangent.dtype))
        cotangent = wide.sum(axes, keepdims=True).astype(cotangent.dtype)
    return cotangent if cotangent.shape == shape else jnp.broadcast_to(cotangent, shape)


def without_float8(
    call: Callable[..., jax.Array], signature: Signature, *operands: jax.Array
) -> jax.Array:
    """No kernel does arithmetic in float8, so `call` works in f32 instead."""

    def widened(dtype: np.dtype) -> np.dtype:
        return accumulator_dtype(dtype) if dtype.itemsize == 1 else dtype

    wide_operands = (widen(x) if x.dtype.itemsize == 1 else x for x in operands)
    return call(replace(signature, dtype=widened(signature.dtype)), *wide_operands).astype(
        signature.dtype
    )
