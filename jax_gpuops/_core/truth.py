"""Which elements are true, for kernels that test bits instead of comparing numbers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core.custom_call import pattern


def truth_mask(dtype: np.dtype) -> np.ndarray:
    """The bits of which a true element has at least one: all but the signs of zero."""
    zero = np.zeros((), dtype)
    negative = np.asarray(complex(-0.0, -0.0) if dtype.kind == "c" else -0.0).astype(dtype)
    signs = negative if jnp.issubdtype(dtype, jnp.inexact) else zero
    return pattern(~np.frombuffer(signs.tobytes(), np.uint8))


def testable(x: jax.Array) -> jax.Array:
    """`x`, or all true if its dtype has no zero: no mask could say that."""
    return x if np.zeros((), x.dtype) == 0 else lax.full_like(x, True, bool)


def is_true_xla(x: jax.Array) -> jax.Array:
    return x if x.dtype == np.bool_ else x != 0
