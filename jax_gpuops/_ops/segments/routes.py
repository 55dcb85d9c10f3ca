"""Sends a checked segment function to a scatter, or to the graph primitives."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, promotion, sharding, sums
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.reductions import Reduction, all_reduce
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.graph.edges import Edges, End
from jax_gpuops._ops.graph.messages import Combiner, combine_messages, widen_float8
from jax_gpuops._ops.graph.primitives import MeshAxes
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds
from jax_gpuops._ops.indexing.primitives import gather_p, scatter_into
from jax_gpuops._ops.segments.primitives import softmax_p

# A scatter reduces unsorted rows of up to this many elements without sorting them. This follows the
# native planner's `narrow_width`, which tracing cannot read: a build may have no native module.
_NARROW_WIDTH = 8


def _prepared(
    name: str,
    data: jax.Array,
    given: jax.Array | GroupedIds,
    size: Size,
    is_sorted: bool,
    clips: bool,
    choice: Choice,
) -> GroupedIds:
    # Plain ids are wrapped only here, since a pytree would slow down every eager call.
    grouped = given if isinstance(given, GroupedIds) else GroupedIds(given, size, is_sorted)
    ids = grouped.ids
    if ids.ndim == 0 or data.shape[: ids.ndim] != ids.shape:
        raise ValueError(
            f"{choice.function}: segment_ids must be shaped like the first axes of {name} "
            f"{data.shape}; got {ids.shape}"
        )
    if clips and size != 0:
        return replace(grouped, ids=modes.resolve(jnp.maximum(ids, 0), size, "clip"))
    return grouped


def _as_edges(data: jax.Array, grouped: GroupedIds) -> Edges:
    rank = grouped.ids.ndim
    return Edges(None, End.of(grouped), sharding.merge_axes(data, rank, 0, data.ndim - rank))


def scatter_segments(
    data: jax.Array,
    grouped: GroupedIds,
    reduction: Reduction,
    choice: Choice,
    mesh_axes: MeshAxes = (),
) -> jax.Array:
    ids, is_sorted, dtype = grouped.ids, grouped.is_sorted, data.dtype
    row = data.shape[ids.ndim :]
    if grouped.order is not None and grouped.group_size == ids.size:
        data = sharding.merge_axes(data, ids.ndim, *[1] * len(row))
        order = lax.expand_dims(grouped.order, range(1, data.ndim))
        data = gather_p(data, order, axis=0, mode="fill", fill=Scalar.zero(dtype), choice=choice)
        ids, is_sorted = grouped.sorted_ids, True
    axis = ids.ndim - 1
    result = scatter_into(
        (*[1] * axis, grouped.num_segments, *row),
        sums.widen(data) if mesh_axes else data.astype(dtype),
        lax.expand_dims(ids, range(ids.ndim, data.ndim)),
        axis=axis,
        reduction=reduction,
        # Sortedness is of use only along a single axis of ids.
        indices_are_sorted=is_sorted and axis == 0,
        mode="drop",
        choice=choice,
    )
    result = lax.squeeze(result, range(axis))
    return all_reduce(reduction, result, mesh_axes).astype(dtype) if mesh_axes else result


def _prefers_scatter(
    data: jax.Array, grouped: GroupedIds, combiner: Combiner, mesh_axes: MeshAxes
) -> bool:
    # The graph's kernels take only floats.
    if not jnp.issubdtype(data.dtype, jnp.inexact):
        return True
    # Only they read rows through an order, and only their primitives count ties across devices.
    if grouped.order is not None or (mesh_axes and combiner in ("max", "min")):
        return False
    width = math.prod(data.shape[grouped.ids.ndim :])
    is_narrow = not arguments.is_symbolic(width) and width <= _NARROW_WIDTH
    # A scatter has more strategies, but a mean or a gradient costs it further passes.
    return combiner == "sum" or (is_narrow and not grouped.is_sorted and data.dtype.itemsize > 1)


@jitted(2, 3, 4, 5, 6, 7)
def reduce_segments(
    data: jax.Array,
    ids: jax.Array | GroupedIds,
    size: Size,
    is_sorted: bool,
    clips: bool,
    mesh_axes: MeshAxes,
    combiner: Combiner,
    choice: Choice,
) -> jax.Array:
    data = promotion.to_inexact(data) if combiner == "mean" else data
    check = arguments.check_real if combiner in ("max", "min") else arguments.check_summable
    check(choice.function, "data", data.dtype)
    grouped = _prepared("data", data, ids, size, is_sorted, clips, choice)
    if not _prefers_scatter(data, grouped, combiner, mesh_axes):
        result = combine_messages(_as_edges(data, grouped), combiner, choice, mesh_axes)
        return sharding.split_axes(result, result.shape[:1], (), data.shape[grouped.ids.ndim :])
    if combiner != "mean":
        return scatter_segments(data, grouped, combiner, choice, mesh_axes)
    totals = scatter_segments(sums.widen(data), grouped, "sum", choice, mesh_axes)
    ones = jnp.ones_like(grouped.ids, np.int32 if grouped.ids.dtype.itemsize < 8 else np.int64)
    counts = jnp.maximum(scatter_segments(ones, grouped, "sum", choice, mesh_axes), 1)
    return (totals / lax.expand_dims(counts, range(1, totals.ndim)).astype(totals.dtype)).astype(
        data.dtype
    )


@jitted(2, 3, 4, 5, 6)
def softmax_segments(
    logits: jax.Array,
    ids: jax.Array | GroupedIds,
    size: Size,
    is_sorted: bool,
    clips: bool,
    mesh_axes: MeshAxes,
    choice: Choice,
) -> jax.Array:
    arguments.check_real(choice.function, "logits", logits.dtype)
    grouped = _prepared("logits", logits, ids, size, is_sorted, clips, choice)
    logits = promotion.to_inexact(logits)
    result = softmax_p(widen_float8(_as_edges(logits, grouped)), mesh_axes=mesh_axes, choice=choice)
    return sharding.split_axes(
        result.astype(logits.dtype), grouped.ids.shape, (), logits.shape[grouped.ids.ndim :]
    )
