"""The XLA lowerings of gathers and scatters in the canonical form."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from jax_gpuops._core.reductions import Reduction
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


def can_pad(dtype: DTypeLike) -> bool:
    """Whether pads and reshapes may stand in for `take`. Of int4, they abort XLA's GPU compiler."""
    return dtype == jnp.bool_ or jax.dtypes.itemsize_bits(dtype) >= 8


def take(data: jax.Array, positions: jax.Array, axis: int, fill: ArrayLike | None) -> jax.Array:
    """Reads `fill` at a position past the end of the axis. Without it, there must be none."""
    window, paired, collapsed = _roles(data.shape, positions.shape, axis)
    if data.shape[axis] == 0:
        shape = [data.shape[a] if a in window else size for a, size in enumerate(positions.shape)]
        return jnp.full(shape, 0 if fill is None else fill, data.dtype)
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


def reduce_at(
    operand: jax.Array,
    positions: jax.Array,
    updates: jax.Array,
    axis: int,
    reduction: Reduction = "sum",
) -> jax.Array:
    """Drops an update at a position past the end of the axis."""
    if 0 in updates.shape:
        return operand
    if reduction == "last":
        return _write_at(operand, positions, updates, axis)
    reduced = [
        wanted if a == axis or operand.shape[a] == 1 else size
        for a, (size, wanted) in enumerate(zip(positions.shape, updates.shape, strict=True))
    ]
    positions = jnp.broadcast_to(positions, reduced)
    window, paired, inserted = _roles(operand.shape, positions.shape, axis)
    numbers = lax.ScatterDimensionNumbers(
        update_window_dims=tuple(window),
        inserted_window_dims=tuple(inserted),
        scatter_dims_to_operand_dims=(axis,),
        operand_batching_dims=tuple(paired),
        scatter_indices_batching_dims=_among_indexed(paired, window),
    )
    scatter = {"sum": lax.scatter_add, "max": lax.scatter_max, "min": lax.scatter_min}[reduction]
    wide = accumulator_dtype(operand.dtype)
    indices = _index_vectors(positions, window)
    totals = scatter(operand.astype(wide), indices, updates.astype(wide), numbers, mode="drop")
    return totals.astype(operand.dtype)


def _write_at(operand: jax.Array, positions: jax.Array, updates: jax.Array, axis: int) -> jax.Array:
    """XLA's own scatter lets any of the updates to an element win, so this looks for the last."""
    meeting = [a for a, size in enumerate(updates.shape) if a == axis or operand.shape[a] != size]
    sizes = [size if a in meeting else 1 for a, size in enumerate(updates.shape)]
    numbers = jnp.arange(math.prod(sizes)).reshape(sizes)
    numbers = jnp.broadcast_to(numbers, lax.broadcast_shapes(numbers.shape, positions.shape))
    shape = [
        1 if a not in meeting and numbers.shape[a] == 1 else n for a, n in enumerate(operand.shape)
    ]
    last = reduce_at(jnp.full(shape, -1, numbers.dtype), positions, numbers, axis, "max")
    # The updates that meet are put along one axis, in their order. The other axes stay as they are,
    # and may be sharded.
    together = range(axis - meeting.index(axis), axis - meeting.index(axis) + len(meeting))
    listed = jnp.moveaxis(updates, meeting, together)
    listed = listed.reshape(
        [math.prod(sizes) if a == axis else size for a, size in enumerate(operand.shape)]
    )
    return jnp.where(last < 0, operand, take(listed, last, axis, None))
