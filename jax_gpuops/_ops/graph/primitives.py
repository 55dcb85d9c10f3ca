"""The primitives of message passing.

The derivatives of the sums and the products are again those two. The derivatives of a mean or an
extremum are sums.
"""

from collections.abc import Hashable
from dataclasses import replace
from types import ModuleType
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sharding, sums
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import zero_tangent
from jax_gpuops._core.reductions import all_reduce, empty_value
from jax_gpuops._core.signature import Result, Shape, Signature
from jax_gpuops._ops.graph.edges import ROWS, Edges, Factor
from jax_gpuops._ops.graph.operation import EdgeOperation, multilinear_tangent

MeshAxes = tuple[Hashable, ...]


def _cotangent_of(factor: Factor, edges: Edges, choice: Choice) -> jax.Array:
    """The cotangent of one factor, from the other two. `edges` holds only the aval of this one."""
    aval = edges.factor(factor)
    edges = edges.with_factor(factor, None)
    if factor == "weights":
        result = edge_products(edges, aval.shape[-1] == 1, choice)
    else:
        edges = edges.reversed() if factor == "senders" else edges
        summed_axes = sums.broadcast_axes(aval.shape[:ROWS], edges.examples)
        result = sum_messages(edges, aval.dtype, choice, summed_axes=summed_axes)
    return sums.unbroadcast(result, aval.shape).astype(aval.dtype)


def _node_shape(edges: Edges, summed_axes: tuple[int, ...] = ()) -> Shape:
    return (*sums.reduced_shape(edges.examples, summed_axes), edges.receivers.size, *edges.columns)


# sum_messages_p: out[r] = the sum of weights[e] * features[senders[e]] where receivers[e] == r. Its
# `dtype` is that of the features or their accumulator. It also sums along the `summed_axes`.


def _sums_signature(edges: Edges, *, dtype: np.dtype, summed_axes: tuple[int, ...]) -> Signature:
    return Signature(
        _node_shape(edges, summed_axes), dtype, reduced_axes=(*summed_axes, len(edges.examples))
    )


def _sums_transpose_rule(
    cotangent: jax.Array, edges: Edges, factor: Factor, *, choice: Choice, **_: Any
) -> jax.Array:
    return _cotangent_of(
        factor, edges.with_factor("receivers", cotangent.astype(edges.dtype)), choice
    )


sum_messages_p: EdgeOperation = EdgeOperation(
    "sum_messages",
    signature=_sums_signature,
    lowering=lambda backend, edges, **params: backend.sum_messages(edges, **params),
    transpose_rule=_sums_transpose_rule,
    axis_params=["summed_axes"],
)


def sum_messages(
    edges: Edges,
    dtype: np.dtype,
    choice: Choice,
    mesh_axes: MeshAxes = (),
    summed_axes: tuple[int, ...] = (),
) -> jax.Array:
    """Sums that cross devices stay wide until they are complete, so that they are rounded once."""
    is_split = mesh_axes or any(
        sharding.is_sharded(x, (*summed_axes, ROWS)) for x in jax.tree.leaves(edges)
    )
    summed = sums.accumulator_dtype(dtype) if is_split else dtype
    result = sum_messages_p(edges, dtype=summed, summed_axes=summed_axes, choice=choice)
    return (lax.psum(result, mesh_axes) if mesh_axes else result).astype(dtype)


# edge_products_p: out[e] = the product of the features at both ends. If it `sums_channels`, the
# result is in their accumulator dtype.


def _products_signature(edges: Edges, *, sums_channels: bool) -> Signature:
    shape = (*edges.examples, edges.count, *edges.columns)
    if not sums_channels:
        return Signature(shape, edges.dtype)
    return Signature(
        (*shape[:-1], 1), sums.accumulator_dtype(edges.dtype), reduced_axes=[len(shape) - 1]
    )


def _products_transpose_rule(
    cotangent: jax.Array, edges: Edges, factor: Factor, *, choice: Choice, **_: Any
) -> jax.Array:
    return _cotangent_of(factor, edges.with_factor("weights", cotangent), choice)


edge_products_p: EdgeOperation = EdgeOperation(
    "edge_products",
    signature=_products_signature,
    lowering=lambda backend, edges, **params: backend.products(edges, **params),
    transpose_rule=_products_transpose_rule,
)


def edge_products(edges: Edges, sums_channels: bool, choice: Choice) -> jax.Array:
    return edge_products_p(
        edges, sums_channels=sums_channels and edges.columns[-1] != 1, choice=choice
    )


# combine_messages_p: the mean, maximum or minimum of the messages, over `mesh_axes` too. If it
# `has_counts`, a second result says among how many messages each element's derivative is shared.

CountingCombiner = Literal["mean", "max", "min"]


def _combine_signature(
    edges: Edges, *, combiner: CountingCombiner, has_counts: bool, mesh_axes: MeshAxes
) -> Signature:
    shape, rows = _node_shape(edges), len(edges.examples)
    counts = (*shape[:-2], 1, 1) if combiner == "mean" else shape
    return Signature(
        shape,
        edges.dtype,
        reduced_axes=[rows],
        combined_axis=rows,
        invariant_along=mesh_axes,
        others=[Result(counts, np.dtype(np.int32))] * has_counts,
    )


def _combine_lowering(
    backend: ModuleType,
    edges: Edges,
    *,
    combiner: CountingCombiner,
    has_counts: bool,
    mesh_axes: MeshAxes,
) -> list[jax.Array]:
    if combiner == "mean" and mesh_axes:
        totals, counts = backend.combine(edges, "sum", sums.accumulator_dtype(edges.dtype), True)
        totals, counts = lax.psum((totals, counts[..., :1, :1]), mesh_axes)
        means = totals / jnp.maximum(counts, 1).astype(totals.dtype)
        return [means.astype(edges.dtype), counts][: 1 + has_counts]
    values, *counts = backend.combine(edges, combiner, edges.dtype, has_counts)
    if combiner == "mean":
        return [values, *(x[..., :1, :1] for x in counts)]
    if not mesh_axes:
        return [values, *counts]
    extrema = all_reduce(combiner, values, mesh_axes)
    return [extrema, *(lax.psum(jnp.where(values == extrema, x, 0), mesh_axes) for x in counts)]


def _combine_jvp_rule(
    edges: Edges,
    tangents: Edges,
    *,
    combiner: CountingCombiner,
    has_counts: bool,
    mesh_axes: MeshAxes,
    choice: Choice,
) -> Any:
    values, counts = combine_messages_p(
        edges, combiner=combiner, has_counts=True, mesh_axes=mesh_axes, choice=choice
    )
    divisors, counted = counts, edges
    if combiner != "mean":
        # As in jax.ops, the initial value takes a share where it ties.
        divisors += values == empty_value(combiner, values.dtype)
        senders = edges.senders and replace(edges.senders, primal=edges.senders.features)
        receivers = replace(edges.receivers, primal=values, holds_extremum=True)
        counted = Edges(senders, receivers, edges.weights, edges.weights)
    wide = sums.accumulator_dtype(values.dtype)
    total = multilinear_tangent(
        lambda x: sum_messages(x, wide, choice, mesh_axes), counted, tangents
    )
    tangent = (
        zero_tangent(values)
        if total is None
        else (total / jnp.maximum(divisors, 1).astype(wide)).astype(values.dtype)
    )
    return [values, counts][: 1 + has_counts], [tangent, zero_tangent(counts)][: 1 + has_counts]


combine_messages_p: EdgeOperation = EdgeOperation(
    "combine_messages",
    signature=_combine_signature,
    lowering=_combine_lowering,
    jvp_rule=_combine_jvp_rule,
    multiple_results=True,
)
