"""The XLA lowerings."""

import operator

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core.arguments import is_integer
from jax_gpuops._core.sums import widen


def has_other_sign(remainder: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Whether a truncated remainder, whose sign is that of `a`, differs in sign from `b`."""
    return ((a < 0) != (b < 0)) & (remainder != 0)


def mod(a: jax.Array, b: jax.Array, *, fmod: bool) -> jax.Array:
    dtype = a.dtype
    if is_integer(dtype):
        is_trivial = (b == 0) | (b == -1) if jnp.issubdtype(dtype, jnp.signedinteger) else b == 0
        b = jnp.where(is_trivial, 1, b)
    a, b = jnp.broadcast_arrays(widen(a), widen(b))
    remainder = lax.rem(a, b)
    if not fmod:
        remainder = jnp.where(has_other_sign(remainder, a, b), remainder + b, remainder)
    if not is_integer(dtype):
        remainder = jnp.copysign(remainder, a if fmod else b)
    return remainder.astype(dtype)


def logical(a: jax.Array, b: jax.Array, *, connective: str) -> jax.Array:
    return {"and": operator.and_, "or": operator.or_, "xor": operator.xor}[connective](a, b)
