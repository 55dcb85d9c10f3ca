"""The XLA lowerings of the gather and scatter-add primitives."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core.signature import Shape
from jax_gpuops._core.sums import accumulator_dtype


def _roles(table: Shape, positions: Shape, axis: int) -> tuple[list[int], list[int], list[int]]:
    """The axes on which rows are copied whole, those paired with the positions', and the rest."""
    others = [a for a in range(len(table)) if a != axis]
    window = [a for a in others if positions[a] == 1]
    paired = [a for a in others if a not in window and table[a] != 1]
    return window, paired, [a for a in range(len(table)) if a not in window + paired]


def _index_vectors(positions: jax.Array, window: list[int]) -> jax.Array:
    return lax.squeeze(positions, window)[..., None]


def _among_indexed(axes: list[int], window: list[int]) -> tuple[int, ...]:
    return tuple(a - sum(w < a for w in window) for a in axes)


def can_pad(dtype: Any) -> bool:
    """Whether pads and reshapes may stand in for `take`. Of int4, they abort XLA's GPU compiler."""
    return dtype == jnp.bool_ or jax.dtypes.itemsize_bits(dtype) >= 8


def take(data: jax.Array, positions: jax.Array, axis: int, fill: Any) -> jax.Array:
    """Reads `fill` at a position past the end of the axis."""
    window, paired, collapsed = _roles(data.shape, positions.shape, axis)
    if data.shape[axis] == 0:
        shape = [data.shape[a] if a in window else size for a, size in enumerate(positions.shape)]
        return jnp.full(shape, fill, data.dtype)
    numbers = lax.GatherDimensionNumbers(
        offset_dims=tuple(window),
        collapsed_slice_dims=tuple(collapsed),
        start_index_map=(axis,),
        operand_batching_dims=tuple(paired),
        start_indices_batching_dims=_among_indexed(paired, window),
    )
    sizes = [size if a in window else 1 for a, size in enumerate(data.shape)]
    values = lax.gather(data, _index_vectors(positions, window), numbers, sizes, mode="clip")
    if fill is None:
        return values
    return jnp.where(positions < data.shape[axis], values, jnp.asarray(fill, data.dtype))


def add_at(operand: jax.Array, positions: jax.Array, updates: jax.Array, axis: int) -> jax.Array:
    """Drops an update at a position past the end of the axis."""
    if 0 in updates.shape:
        return operand
    summed = [
        wanted if a == axis or operand.shape[a] == 1 else size
        for a, (size, wanted) in enumerate(zip(positions.shape, updates.shape, strict=True))
    ]
    positions = jnp.broadcast_to(positions, summed)
    window, paired, inserted = _roles(operand.shape, positions.shape, axis)
    numbers = lax.ScatterDimensionNumbers(
        update_window_dims=tuple(window),
        inserted_window_dims=tuple(inserted),
        scatter_dims_to_operand_dims=(axis,),
        operand_batching_dims=tuple(paired),
        scatter_indices_batching_dims=_among_indexed(paired, window),
    )
    wide = accumulator_dtype(operand.dtype)
    sums = lax.scatter_add(
        operand.astype(wide),
        _index_vectors(positions, window),
        updates.astype(wide),
        numbers,
        mode="drop",
    )
    return sums.astype(operand.dtype)
