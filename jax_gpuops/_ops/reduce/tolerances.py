"""allclose's tolerances as one operand, so that a new value compiles nothing."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

DEFAULT_TOLERANCES = {"rtol": 1e-5, "atol": 1e-8}


def pack_tolerances(rtol: float, atol: float) -> np.ndarray:
    """Both tolerances in f64 and then in f32, as words: with x64 off, `jit` would round floats."""
    wide = np.array([rtol, atol])
    with np.errstate(over="ignore"):
        return np.concatenate([wide.view(np.uint32), wide.astype(np.float32).view(np.uint32)])


def unpack_tolerances(packed: jax.Array, compared: np.dtype) -> dict[str, jax.Array]:
    """The tolerances in the precision in which elements of the dtype `compared` are judged."""
    if jnp.issubdtype(compared, jnp.inexact) and jnp.finfo(compared).bits < 64:
        pair = lax.bitcast_convert_type(packed.ravel()[4:], np.float32)
        return {"rtol": pair[0], "atol": pair[1]}
    with jax.enable_x64():
        pair = lax.bitcast_convert_type(packed.ravel()[:4].reshape(2, 2), np.float64)
        return {"rtol": pair[0], "atol": pair[1]}
