"""The XLA lowerings."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_gpuops._core import modes, xla_indexing
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.reductions import Reduction, empty_value
from jax_gpuops._core.signature import Size
from jax_gpuops._ops.indexing.shapes import scattered_shape, terms_shape


def gather(data: jax.Array, indices: jax.Array, *, axis: int, mode: str, fill: Scalar) -> jax.Array:
    positions = modes.resolve(indices, data.shape[axis], mode)
    fill_value = None if mode in ("clip", "wrap") else fill.value
    return xla_indexing.take(data, positions, axis, fill_value)


def scatter(
    *operands: jax.Array,
    axis: int,
    size: Size,
    reduced_axes: tuple[int, ...],
    mode: str,
    reduction: Reduction = "sum",
    **_: Any,
) -> jax.Array:
    updates, indices, *operand = operands
    shape = scattered_shape(operands, axis, size, reduced_axes)
    initial = operand[0] if operand else jnp.full(shape, empty_value(reduction, updates.dtype))
    terms = jnp.broadcast_to(updates, terms_shape(operands, axis))
    positions = modes.resolve(indices, size, mode)
    return xla_indexing.reduce_at(initial, positions, terms, axis, reduction)
