"""The XLA lowerings."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import xla_indexing
from jax_gpuops._core.shapes import with_size
from jax_gpuops._ops.layout.shapes import (
    View,
    flat_shape,
    joined_shape,
    nested_axes,
    view_positions,
    view_span,
)


def concatenate(*parts: jax.Array, axis: int) -> jax.Array:
    shape = joined_shape(parts, axis)
    return jnp.concatenate(
        [jnp.broadcast_to(x, with_size(shape, axis, x.shape[axis])) for x in parts], axis
    )


def strided(x: jax.Array, *, view: View, offset: int) -> jax.Array:
    axes = nested_axes(x, view)
    if axes is None or not xla_indexing.can_pad(x.dtype):
        return xla_indexing.take(x, view_positions(x, view, offset), x.ndim - 1, fill=None)
    # Slices of ever shorter rows, which XLA copies several times as fast as it gathers.
    batch = x.shape[: -len(view)]
    rows, start = x.reshape(*batch, x.shape[-1]), offset + sum(min(0, (n - 1) * s) for n, s in view)
    for i, axis in enumerate(axes):
        size, step, length = view[axis][0], abs(view[axis][1]), rows.shape[-1]
        if length % step or start % step + view_span(view[a] for a in axes[i + 1 :]) > step:
            edges = [(0, 0, 0)] * (rows.ndim - 1) + [(-start, start + size * step - length, 0)]
            rows, start = lax.pad(rows, np.zeros((), x.dtype), edges), 0
        first, start = divmod(start, step)
        rows = rows.reshape(*rows.shape[:-1], rows.shape[-1] // step, step)[
            ..., first : first + size, :
        ]
    last = range(len(batch), len(batch) + len(axes))
    turned = lax.rev(
        rows[..., start], [a for a, axis in zip(last, axes, strict=True) if view[axis][1] < 0]
    )
    ordered = jnp.moveaxis(turned, [len(batch) + a for a in np.argsort(axes).tolist()], last)
    kept = [*range(len(batch)), *(len(batch) + a for a in sorted(axes))]
    return lax.broadcast_in_dim(ordered, (*batch, *(size for size, _ in view)), kept)


def place(y: jax.Array, *, view: View, offset: int, size: int) -> jax.Array:
    whole = lax.full_like(y, 0, shape=flat_shape(y, view, size))
    return jax.linear_transpose(partial(strided, view=view, offset=offset), whole)(y)[0]
