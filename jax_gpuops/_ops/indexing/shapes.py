"""The shapes of gathers and scatters in the canonical form."""

from collections.abc import Sequence

import jax
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Shape, Shaped, Size


def align_for_take(
    data: jax.Array, indices: jax.Array, axis: int
) -> tuple[jax.Array, jax.Array, int]:
    """np.take's arguments as np.take_along_axis's, along the last axis of the indices."""
    index_rank, inner_rank = max(indices.ndim, 1), data.ndim - 1 - axis
    table = lax.expand_dims(data, range(axis, axis + index_rank - 1))
    indices = lax.expand_dims(indices, range(indices.ndim, indices.ndim + inner_rank))
    return table, arguments.with_rank(indices, table.ndim), axis + index_rank - 1


def shape_along_axis(function: str, name: str, data: Shape, indices: Shape, axis: int) -> Shape:
    """The shape of take_along_axis's result."""
    pairs = [pair for a, pair in enumerate(zip(data, indices, strict=False)) if a != axis]
    if len(data) != len(indices) or any(1 not in (x, y) and x != y for x, y in pairs):
        raise ValueError(
            f"{function}: indices must have the rank of {name} {data} and broadcast with it on "
            f"every axis but {axis}; got shape {indices}"
        )
    return lax.broadcast_shapes(with_size(data, axis, 1), indices)


def terms_shape(operands: Sequence[Shaped], axis: int) -> Shape:
    """The shape to which a scatter's updates broadcast."""
    updates, indices, *operand = operands
    others = [with_size(x.shape, axis, 1) for x in operand]
    return lax.broadcast_shapes(updates.shape, indices.shape, *others)


def scattered_shape(
    operands: Sequence[Shaped], axis: int, size: Size, reduced_axes: tuple[int, ...]
) -> Shape:
    return with_size(sums.reduced_shape(terms_shape(operands, axis), reduced_axes), axis, size)
