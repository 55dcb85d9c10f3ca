"""The calls of the kernels, on one device. xla.py has the same functions."""

import math
from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import modes, native, sums
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import code, custom_call_with_results
from jax_gpuops._core.reductions import Reduction
from jax_gpuops._core.signature import Result, Shape, Signature
from jax_gpuops._ops.graph.edges import ROWS, Edges, End
from jax_gpuops._ops.grouping.kernels import as_int32, sort_ids
from jax_gpuops._ops.indexing.kernels import scatter

# By the names in csrc/ffi/handlers/graph.h.
_Operands = dict[str, jax.Array | None]


def _call(
    target: str, results: list[Result], operands: _Operands, *, maps_edges: bool, **attributes: Any
) -> list[jax.Array]:
    names = native.module.graph_operands
    present = {name: x for name in names if (x := operands.get(name)) is not None}
    at_nodes = {"at_receivers", "ties_at_receivers"}
    if "senders" in present:
        at_nodes |= {"features", "ties_at_senders"}
    if attributes.get("map") == code("map", "softmax"):
        at_nodes.add("second")
    whole_axes = [
        [-2, -1] if maps_edges and name not in at_nodes else [ROWS, -2, -1] for name in present
    ]
    return custom_call_with_results(
        target,
        Signature(*results[0], whole_axes=whole_axes, others=results[1:]),
        *present.values(),
        operands=sum(1 << names.index(name) for name in present),
        **attributes,
    )


def _ids(end: End | None) -> jax.Array | None:
    return None if end is None else as_int32(end.ids, end.size)


def _in_order(end: End) -> _Operands:
    """The receivers, with equal ones together."""
    if end.is_sorted:
        return {"receivers": _ids(end)}
    if end.is_grouped:
        lists = _alike(end.sorted_ids, end.order)
    else:
        lists = [x[..., None, None] for x in sort_ids(lax.squeeze(end.ids, [-2, -1]), end.size)]
    return {"receivers": lists[0], "order": lists[1]}


def _alike(a: jax.Array | None, b: jax.Array | None) -> list[Any]:
    """Broadcasts two arrays together, because a kernel reads both at one offset."""
    return [a, b] if a is None or b is None else list(jnp.broadcast_arrays(a, b))


def _spread(x: jax.Array | None, shape: Shape) -> jax.Array | None:
    return None if x is None else jnp.broadcast_to(x, shape)


def _as_weights(weights: jax.Array | None, dtype: np.dtype) -> jax.Array | None:
    if weights is None:
        return None
    if weights.shape[-2:] != (1, 1):
        return weights.astype(dtype)
    return sums.widen(weights).astype(sums.accumulator_dtype(dtype))


def _message_operands(edges: Edges) -> _Operands:
    if edges.senders is None:
        features, primal = _alike(edges.weights, edges.primal_weights)
        return {"features": features, "ties_at_senders": primal}
    features, primal = _alike(edges.senders.features, edges.senders.primal)
    weights, primal_weights = _alike(
        *(_as_weights(x, edges.dtype) for x in (edges.weights, edges.primal_weights))
    )
    return {
        "senders": _ids(edges.senders),
        "features": features,
        "weights": weights,
        "ties_at_senders": primal,
        "tie_weights": primal_weights,
    }


def _aggregate(
    edges: Edges,
    operands: _Operands,
    combiner: str,
    dtypes: list[np.dtype],
    fills_empty_rows: bool = True,
) -> list[jax.Array]:
    leading = [edges.examples, *(x.shape[:ROWS] for x in operands.values() if x is not None)]
    examples = lax.broadcast_shapes(*leading)
    shape = (*examples, edges.receivers.size, *edges.columns)
    planner, terms = native.module.scatter, math.prod((*examples, edges.count, *edges.columns))
    most_bytes, _ = planner.scratch_bound(planner.strategies.index("presorted"))
    return _call(
        "aggregate_v1",
        [Result(shape, dtype) for dtype in dtypes],
        {
            **operands,
            **_in_order(edges.receivers),
            "ties_at_receivers": _spread(edges.receivers.primal, shape),
        },
        maps_edges=False,
        # As for a scatter of sorted entries: a byte for each term, up to a limit.
        scratch_bytes=most_bytes if is_symbolic(terms) else min(terms, most_bytes),
        combiner=code("combiner", combiner),
        has_counts=len(dtypes) > 1,
        fills_empty_rows=fills_empty_rows,
        has_extremum_at_senders=not edges.receivers.holds_extremum,
    )


def _as_one_graph(edges: Edges, axes: tuple[int, ...]) -> Edges:
    """Joins the edges of the examples along these axes, which share their receivers."""
    examples, rank = edges.examples, len(edges.examples)

    def joined(x: jax.Array) -> jax.Array:
        x = jnp.broadcast_to(x, [examples[a] if a in axes else n for a, n in enumerate(x.shape)])
        rows = math.prod(x.shape[a] for a in (*axes, ROWS))
        shape = (*sums.reduced_shape(x.shape[:ROWS], axes), rows, *x.shape[-2:])
        return jnp.moveaxis(x, axes, range(rank - len(axes), rank)).reshape(shape)

    def unordered(end: End) -> End:
        return replace(end, ids=joined(end.ids), is_sorted=False, sorted_ids=None, order=None)

    senders = edges.senders
    nodes = jax.tree.leaves(senders and (senders.features, senders.primal))
    if senders is not None and all(x.shape[a] == 1 for x in nodes for a in axes):
        senders = unordered(senders)
    elif senders is not None:
        # Each example has senders of its own, which are numbered on from those of the one before.
        counts = [n if a in axes else 1 for a, n in enumerate(examples)]
        example = lax.iota(np.int32, math.prod(counts)).reshape(*counts, 1, 1, 1)
        positions = modes.resolve(senders.ids, senders.size, "drop").astype(np.int32)
        ids = jnp.where(positions < senders.size, positions + example * senders.size, -1)
        ids, features, primal = jax.tree.map(joined, (ids, senders.features, senders.primal))
        senders = End(ids, features.shape[ROWS], features=features, primal=primal)
    weights = jax.tree.map(joined, (edges.weights, edges.primal_weights))
    return Edges(senders, unordered(edges.receivers), *weights)


def sum_messages(edges: Edges, dtype: np.dtype, summed_axes: tuple[int, ...] = ()) -> jax.Array:
    primal = edges.receivers.primal
    primals_differ = primal is not None and any(primal.shape[a] != 1 for a in summed_axes)
    if summed_axes and (primals_differ or edges.receivers.is_grouped):
        # One graph would need a new sort, and can have only one primal at its receivers.
        apart = sum_messages(edges, sums.accumulator_dtype(dtype))
        return apart.sum(summed_axes, keepdims=True).astype(dtype)
    if summed_axes:
        edges = _as_one_graph(edges, summed_axes)
    return _aggregate(edges, _message_operands(edges), "sum", [dtype])[0]


def _scatter_extrema(edges: Edges, reduction: Reduction) -> jax.Array:
    receivers, rows = edges.receivers, len(edges.examples)
    shape = (*edges.examples, receivers.size, *edges.columns)
    return scatter(
        Signature(shape, edges.dtype, reduced_axes=[rows], reduction=reduction),
        edges.weights,
        receivers.ids,
        axis=rows,
        reduced_axes=(),
        mode="drop",
        indices_are_sorted=receivers.is_sorted,
    )


def combine(edges: Edges, combiner: str, dtype: np.dtype, has_counts: bool) -> list[jax.Array]:
    is_one_list = all(size == 1 for size in edges.receivers.ids.shape[:ROWS])
    is_scatter = edges.senders is None and is_one_list and not edges.receivers.is_grouped
    if is_scatter and combiner in ("max", "min") and not has_counts:
        # A scatter's kernels are faster, since they do not count ties.
        return [_scatter_extrema(edges, cast(Reduction, combiner))]
    return _aggregate(
        edges, _message_operands(edges), combiner, [dtype, np.dtype(np.int32)][: 1 + has_counts]
    )


# The next two leave the rows of empty segments unwritten, unless other devices will read them.


def softmax_totals(edges: Edges, is_shard: bool) -> list[jax.Array]:
    dtypes = [edges.dtype, sums.accumulator_dtype(edges.dtype)]
    return _aggregate(edges, _message_operands(edges), "softmax", dtypes, is_shard)


def expected_values(edges: Edges, probabilities: jax.Array, is_shard: bool) -> jax.Array:
    operands = {"features": edges.weights, "weights": _as_weights(probabilities, edges.dtype)}
    return _aggregate(edges, operands, "sum", [sums.accumulator_dtype(edges.dtype)], is_shard)[0]


def _edge_shape(edges: Edges, *others: jax.Array) -> Shape:
    examples = lax.broadcast_shapes(edges.examples, *(x.shape[:ROWS] for x in others))
    return (*examples, edges.count, *edges.columns)


def _map(edges: Edges, name: str, shape: Shape, operands: _Operands) -> jax.Array:
    return _call(
        "map_edges_v1",
        [Result(shape, edges.dtype)],
        {**operands, "receivers": _ids(edges.receivers)},
        maps_edges=True,
        map=code("map", name),
        has_extremum_at_senders=edges.has_ties and not edges.receivers.holds_extremum,
    )[0]


def products(edges: Edges, sums_channels: bool) -> jax.Array:
    shape, dtype = _edge_shape(edges), edges.dtype
    if sums_channels:
        shape, dtype = (*shape[:-1], 1), sums.accumulator_dtype(dtype)
    at_receivers, primal = _alike(edges.receivers.features, edges.receivers.primal)
    operands: _Operands = {"at_receivers": at_receivers, "ties_at_receivers": primal}
    if edges.senders is None:
        return _map(
            edges,
            "product",
            shape,
            {**operands, "ties_at_senders": _spread(edges.primal_weights, shape)},
        )
    operands["features"], operands["ties_at_senders"] = _alike(
        edges.senders.features, edges.senders.primal
    )
    operands["senders"] = _ids(edges.senders)
    if edges.has_ties:
        operands["tie_weights"] = jnp.broadcast_to(
            sums.widen(edges.primal_weights).astype(dtype), shape
        )
    if not sums_channels:
        return _map(edges, "product", shape, operands)
    return _call(
        "edge_dots_v1",
        [Result(shape, dtype)],
        {**operands, "receivers": _ids(edges.receivers)},
        maps_edges=True,
        has_extremum_at_senders=not edges.receivers.holds_extremum,
    )[0]


def normalize(edges: Edges, maxima: jax.Array, totals: jax.Array) -> jax.Array:
    shape = _edge_shape(edges)
    return _map(
        edges,
        "softmax",
        shape,
        {"features": _spread(edges.weights, shape), "at_receivers": maxima, "second": totals},
    )


def weighted_deviations(edges: Edges, probabilities: jax.Array, means: jax.Array) -> jax.Array:
    shape = _edge_shape(edges, probabilities)
    values, probabilities = (jnp.broadcast_to(x, shape) for x in (edges.weights, probabilities))
    return _map(
        edges,
        "softmax_tangent",
        shape,
        {"features": values, "at_receivers": means, "second": probabilities},
    )
