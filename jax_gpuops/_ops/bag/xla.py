"""The XLA lowerings."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_gpuops._core import modes, sums, xla_indexing
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Size
from jax_gpuops._ops.bag.entries import entries_shape, resolved, weight_dtype
from jax_gpuops._ops.indexing.scatter_plan import Order


def _rows(matrix: jax.Array, rows: jax.Array, fill: ArrayLike) -> jax.Array:
    positions = modes.resolve(rows, matrix.shape[-2], "drop")
    return xla_indexing.take(matrix, positions, matrix.ndim - 2, fill).astype(
        weight_dtype(matrix.dtype)
    )


def row_sums(
    matrix: jax.Array,
    weights: jax.Array,
    sources: jax.Array,
    targets: jax.Array,
    *,
    fill: Scalar,
    size: Size,
    summed_axes: tuple[int, ...],
    orders: tuple[Order, Order],
    count_back: tuple[bool, bool] = (False, False),
) -> jax.Array:
    sources = resolved(sources, matrix.shape[-2], count_back[0])
    entries = entries_shape([matrix], [weights, sources, targets])
    rows = _rows(matrix, sources, fill.value.astype(matrix.dtype))
    terms = jnp.where(sources < 0, 0, weights * rows)
    terms = jnp.broadcast_to(terms, (*entries[:-1], matrix.shape[-1]))
    if orders[1] == "all_zero" and size == 1:
        return terms.sum((*summed_axes, -2), keepdims=True).astype(matrix.dtype)
    zeros = jnp.zeros(
        with_size(sums.reduced_shape(terms.shape, summed_axes), terms.ndim - 2, size), terms.dtype
    )
    positions = modes.resolve(targets, size, "fill" if count_back[1] else "drop")
    return xla_indexing.reduce_at(zeros, positions, terms, matrix.ndim - 2).astype(matrix.dtype)


def row_dots(
    a: jax.Array, b: jax.Array, a_rows: jax.Array, b_rows: jax.Array, *, fill: Scalar, **_: Any
) -> jax.Array:
    products = _rows(a, a_rows, fill.value.astype(a.dtype)) * _rows(b, b_rows, 0)
    counts = (a_rows >= 0) & (b_rows >= 0) & (b_rows < b.shape[-2])
    return jnp.where(counts, products.sum(-1, keepdims=True), 0)
