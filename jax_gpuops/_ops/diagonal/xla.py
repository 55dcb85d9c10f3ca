"""The XLA lowerings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, xla_indexing


def _by_reshape(x: jax.Array, offset: jax.Array, width: int, gathers: bool) -> jax.Array:
    """Read with rows one shorter than its own, the wide matrix has the band as its first columns.

    Where the band leaves the matrix, this reads a neighbouring row, which the caller must mask.
    """
    *batch, rows, in_width = x.shape
    wide = in_width if gathers else width
    margin = rows + wide  # The offset is no further from 0.

    def pad(x: jax.Array, before: int, after: int) -> jax.Array:
        return lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 1) + [(before, after, 0)])

    def reread(x: jax.Array, start: jax.Array, length: int) -> jax.Array:
        flat = pad(x.reshape(*batch, rows * x.shape[-1]), margin, margin + rows)
        flat = lax.dynamic_slice_in_dim(
            flat, margin + start, rows * length, len(batch), allow_negative_indices=False
        )
        return flat.reshape(*batch, rows, length)

    if gathers:
        return reread(x, offset, wide - 1)[..., :width]
    return reread(pad(x, 0, wide - 1 - in_width), -offset, wide)


def shear(x: jax.Array, offset: jax.Array, *, width: int, gathers: bool) -> jax.Array:
    rows, in_width = x.shape[-2:]
    narrow, wide = (width, in_width) if gathers else (in_width, width)
    dtype = arguments.index_dtype()
    if offset.dtype == f"u{dtype.itemsize}":
        offset = jnp.minimum(offset, np.asarray(np.iinfo(dtype).max, offset.dtype))
    # Beyond these bounds every row is zeros, and within them nothing below overflows.
    offset = jnp.clip(offset.astype(dtype), -narrow, rows + wide)
    shift = offset - lax.iota(dtype, rows)[:, None]
    columns = lax.iota(dtype, width) + (shift if gathers else -shift)
    is_static = not arguments.is_symbolic(rows + narrow + wide + offset.size)
    can_pad = is_static and xla_indexing.can_pad(x.dtype) and rows + wide < 2**29
    if can_pad and offset.size == 1 and narrow < wide:
        band = _by_reshape(x, offset.reshape(()), width, gathers)
        return jnp.where((columns >= 0) & (columns < in_width), band, np.zeros((), x.dtype))
    return xla_indexing.take(x, jnp.where(columns < 0, in_width, columns), x.ndim - 1, fill=0)
