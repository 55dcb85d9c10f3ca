"""The dtypes, shapes and rows of a list of entries."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import modes, sums
from jax_gpuops._core.signature import Shape, Shaped, Size


def weight_dtype(dtype: np.dtype) -> np.dtype:
    is_narrow_integer = jnp.issubdtype(dtype, jnp.integer) and dtype.itemsize < 4
    return np.dtype(np.int32) if is_narrow_integer else sums.accumulator_dtype(dtype)


def entries_shape(matrices: Sequence[Shaped], lists: Sequence[Shaped]) -> Shape:
    return lax.broadcast_shapes(
        *((*x.shape[:-2], 1, 1) for x in matrices), *(x.shape for x in lists)
    )


def resolved(rows: jax.Array, size: Size, counts_back: bool) -> jax.Array:
    return modes.resolve(rows, size, "fill") if counts_back else rows
