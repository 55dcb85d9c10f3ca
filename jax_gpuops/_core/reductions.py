"""The ways in which terms that meet in one element are combined."""

from collections.abc import Hashable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# "last" keeps the term that comes last in row-major order.
Reduction = Literal["sum", "max", "min", "last"]


def empty_value(reduction: Reduction, dtype: np.dtype) -> np.ndarray:
    """The result where there is neither a term nor an initial value."""
    if reduction in ("sum", "last"):
        return np.zeros((), dtype)
    if dtype == np.bool_:
        limits = np.array([False, True])
    elif jnp.issubdtype(dtype, jnp.integer):
        limits = np.array([jnp.iinfo(dtype).min, jnp.iinfo(dtype).max], dtype)
    else:
        limits = np.array([-np.inf, np.inf]).astype(dtype)
        if not np.isinf(limits).all():  # Some float8 dtypes have no infinities.
            limits = np.array([jnp.finfo(dtype).min, jnp.finfo(dtype).max], dtype)
    return limits[0, ...] if reduction == "max" else limits[1, ...]


def all_reduce(reduction: Reduction, x: jax.Array, mesh_axes: tuple[Hashable, ...]) -> jax.Array:
    """Combines the shards' partial results."""
    if reduction == "sum":
        return lax.psum(x, mesh_axes)
    extremum = {"max": lax.pmax, "min": lax.pmin}[reduction](x, mesh_axes)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return extremum
    # These two collectives may drop a NaN.
    return jnp.where(lax.pmax(jnp.isnan(x), mesh_axes), np.asarray(np.nan, x.dtype), extremum)
