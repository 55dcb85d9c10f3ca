"""The XLA lowerings, on one device. kernels.py has the same functions."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import modes, sums, xla_indexing
from jax_gpuops._core.reductions import Reduction, empty_value
from jax_gpuops._ops.graph.edges import ROWS, Edges, End


def _positions(end: End) -> jax.Array:
    return modes.resolve(end.ids, end.size, "drop")


def _is_live(edges: Edges) -> jax.Array:
    is_received = _positions(edges.receivers) < edges.receivers.size
    return is_received & (edges.senders is None or _positions(edges.senders) < edges.senders.size)


def _rows(end: End, nodes: jax.Array) -> jax.Array:
    return sums.widen(xla_indexing.take(nodes, _positions(end), nodes.ndim + ROWS, 0))


def _messages(end: End | None, features: jax.Array | None, weights: jax.Array | None) -> jax.Array:
    if end is None or features is None:
        assert weights is not None
        return sums.widen(weights)
    rows = _rows(end, features)
    return rows if weights is None else rows * sums.widen(weights).astype(rows.dtype)


def _rounded(messages: jax.Array, dtype: np.dtype) -> jax.Array:
    return sums.widen(messages.astype(dtype))


def _counts(edges: Edges) -> jax.Array:
    """Whether each message counts."""
    if not edges.has_ties:
        return _is_live(edges)
    taken = edges if edges.receivers.holds_extremum else edges.reversed()
    senders, extrema = taken.senders, taken.receivers.primal
    messages = _messages(senders, senders.primal if senders else None, taken.primal_weights)
    return _is_live(edges) & (_rounded(messages, extrema.dtype) == _rows(taken.receivers, extrema))


def _reduce(
    edges: Edges,
    terms: jax.Array,
    reduction: Reduction = "sum",
    summed_axes: tuple[int, ...] = (),
    empty: np.ndarray | None = None,
) -> jax.Array:
    shape = (
        *sums.reduced_shape(edges.examples, summed_axes),
        edges.receivers.size,
        *terms.shape[-2:],
    )
    initial = jnp.full(
        shape, empty_value(reduction, terms.dtype) if empty is None else empty, terms.dtype
    )
    terms = jnp.broadcast_to(terms, (*edges.examples, *terms.shape[ROWS:]))
    positions = jnp.where(_is_live(edges), _positions(edges.receivers), edges.receivers.size)
    return xla_indexing.reduce_at(initial, positions, terms, terms.ndim + ROWS, reduction)


def sum_messages(edges: Edges, dtype: np.dtype, summed_axes: tuple[int, ...] = ()) -> jax.Array:
    messages = _messages(edges.senders, edges.factor("senders"), edges.weights)
    if edges.has_ties:
        messages = jnp.where(_counts(edges), messages, 0)
    return _reduce(edges, messages, summed_axes=summed_axes).astype(dtype)


def combine(edges: Edges, combiner: str, dtype: np.dtype, has_counts: bool) -> list[jax.Array]:
    if combiner in ("sum", "mean"):
        counts = _reduce(edges, _is_live(edges).astype(np.int32))
        values = sum_messages(edges, sums.accumulator_dtype(dtype))
        values = (
            values / jnp.maximum(counts, 1).astype(values.dtype) if combiner == "mean" else values
        )
        counts = jnp.broadcast_to(counts, values.shape)
    else:
        messages = _rounded(_messages(edges.senders, edges.factor("senders"), edges.weights), dtype)
        reduction: Reduction = "max" if combiner == "max" else "min"
        values = _reduce(
            edges, messages, reduction, empty=empty_value(reduction, dtype).astype(messages.dtype)
        )
        counts = _reduce(edges, (messages == _rows(edges.receivers, values)).astype(np.int32))
    return [values.astype(dtype), counts][: 1 + has_counts]


def softmax_totals(edges: Edges, is_shard: bool) -> list[jax.Array]:
    logits = sums.widen(edges.weights)
    maxima = _reduce(
        edges, logits, "max", empty=np.asarray(jnp.finfo(edges.dtype).min, logits.dtype)
    )
    return [
        maxima.astype(edges.dtype),
        _reduce(edges, jnp.exp(logits - _rows(edges.receivers, maxima))),
    ]


def products(edges: Edges, sums_channels: bool) -> jax.Array:
    terms = _rows(edges.receivers, edges.receivers.features)
    if edges.senders is not None:
        terms *= _rows(edges.senders, edges.senders.features)
    terms = jnp.broadcast_to(
        jnp.where(_counts(edges), terms, 0), (*edges.examples, edges.count, *edges.columns)
    )
    return terms.sum(-1, terms.dtype, keepdims=True) if sums_channels else terms.astype(edges.dtype)


def normalize(edges: Edges, maxima: jax.Array, totals: jax.Array) -> jax.Array:
    terms = jnp.exp(sums.widen(edges.weights) - _rows(edges.receivers, maxima))
    # A dropped entry reads a total of 0 too.
    totals = _rows(edges.receivers, totals)
    return jnp.where(totals == 0, 0, terms / totals).astype(edges.dtype)


def expected_values(edges: Edges, probabilities: jax.Array, is_shard: bool) -> jax.Array:
    terms = sums.widen(probabilities) * sums.widen(edges.weights)
    return sum_messages(replace(edges, weights=terms), terms.dtype)


def weighted_deviations(edges: Edges, probabilities: jax.Array, means: jax.Array) -> jax.Array:
    deviations = sums.widen(edges.weights) - _rows(edges.receivers, means)
    return jnp.where(_is_live(edges), sums.widen(probabilities) * deviations, 0).astype(edges.dtype)
