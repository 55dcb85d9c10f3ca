"""The XLA lowerings."""

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import sums, truth
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._ops.reduce.tolerances import DEFAULT_TOLERANCES, unpack_tolerances


def reduce(x: jax.Array, *, axes: tuple[int, ...], summary: str, dtype: np.dtype) -> jax.Array:
    is_true = truth.is_true_xla(x)
    if summary == "count":
        return is_true.sum(axes, dtype, keepdims=True)
    return (jnp.all if summary == "all" else jnp.any)(is_true, axes, keepdims=True)


def _compare(
    a: jax.Array, b: jax.Array, rtol: ArrayLike, atol: ArrayLike, equal_nan: bool
) -> jax.Array:
    if jnp.issubdtype(a.dtype, jnp.inexact):
        a, b = sums.widen(a), sums.widen(b)
        is_close = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & jnp.isfinite(b))
        return is_close | (jnp.isnan(a) & jnp.isnan(b)) if equal_nan else is_close
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    distance = jnp.maximum(a, b).astype(unsigned) - jnp.minimum(a, b).astype(unsigned)
    # In f64, as NumPy and the kernel judge integers.
    with jax.enable_x64():
        return (a == b) | (distance.astype(float) <= atol + rtol * abs(b.astype(float)))


def is_close(
    packed: jax.Array,
    a: jax.Array,
    b: jax.Array,
    *tolerances: jax.Array,
    names: tuple[str, ...],
    equal_nan: bool,
) -> jax.Array:
    both = unpack_tolerances(packed, a.dtype) | dict(zip(names, tolerances, strict=True))
    return _compare(a, b, **both, equal_nan=equal_nan)


def allclose(
    a: jax.Array, b: jax.Array, packed: jax.Array | None = None, *, axes: int, equal_nan: bool
) -> jax.Array:
    tolerances = DEFAULT_TOLERANCES if packed is None else unpack_tolerances(packed, a.dtype)
    is_close = _compare(a, b, **tolerances, equal_nan=equal_nan)
    return is_close.all(range(a.ndim - axes, a.ndim), keepdims=True)
