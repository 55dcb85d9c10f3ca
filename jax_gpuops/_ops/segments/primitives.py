"""The softmax over segments, and its derivative.

Each makes two passes over the entries: one finds a few numbers for each segment, and the other uses
them. Only those numbers cross `mesh_axes` in between.
"""

from dataclasses import replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import zero_tangent
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.graph.edges import Edges, Factor
from jax_gpuops._ops.graph.operation import EdgeOperation
from jax_gpuops._ops.graph.primitives import MeshAxes, edge_products, sum_messages


def _signature(edges: Edges, **_: Any) -> Signature:
    shape = (*edges.examples, edges.count, *edges.columns)
    return Signature(shape, edges.dtype, combined_axis=len(edges.examples))


# softmax_p takes the logits as its weights.


def _softmax_lowering(backend: ModuleType, edges: Edges, *, mesh_axes: MeshAxes) -> jax.Array:
    maxima, totals = backend.softmax_totals(edges, is_shard=bool(mesh_axes))
    if mesh_axes:
        own, maxima = maxima, lax.pmax(maxima, mesh_axes)
        rescaled = totals * jnp.exp(sums.widen(own) - sums.widen(maxima))
        totals = lax.psum(jnp.where(totals == 0, 0, rescaled), mesh_axes)
    return backend.normalize(edges, maxima, totals)


def _softmax_jvp_rule(edges: Edges, tangents: Edges, **params: Any) -> Any:
    result = softmax_p(edges, **params)
    if tangents.weights is None:
        return result, zero_tangent(result)
    return result, softmax_tangent_p(
        Edges(None, edges.receivers, tangents.weights, result), **params
    )


softmax_p: EdgeOperation = EdgeOperation(
    "segment_softmax", signature=_signature, lowering=_softmax_lowering, jvp_rule=_softmax_jvp_rule
)


# softmax_tangent_p: p * (v - the segment's sum of p * v), where the weights are v and the primal
# weights p. It is linear in v, and its own transpose.


def _tangent_lowering(backend: ModuleType, edges: Edges, *, mesh_axes: MeshAxes) -> jax.Array:
    probabilities, values = edges.primal_weights, replace(edges, primal_weights=None)
    means = backend.expected_values(values, probabilities, is_shard=bool(mesh_axes))
    return backend.weighted_deviations(
        values, probabilities, lax.psum(means, mesh_axes) if mesh_axes else means
    )


def _tangent_jvp_rule(edges: Edges, tangents: Edges, *, mesh_axes: MeshAxes, choice: Choice) -> Any:
    def of(values: jax.Array) -> jax.Array:
        return softmax_tangent_p(replace(edges, weights=values), mesh_axes=mesh_axes, choice=choice)

    def segment_total(terms: jax.Array) -> jax.Array:
        """For each entry, the sum of the terms of its segment."""
        totals = sum_messages(Edges(None, edges.receivers, terms), terms.dtype, choice, mesh_axes)
        return edge_products(Edges(None, replace(edges.receivers, features=totals)), False, choice)

    result = of(edges.weights)
    terms = [] if tangents.weights is None else [of(tangents.weights)]
    if tangents.primal_weights is not None:
        wide = sums.accumulator_dtype(result.dtype)
        p, dp = edges.primal_weights.astype(wide), tangents.primal_weights.astype(wide)
        # A dropped entry may hold anything.
        v = jnp.where(p == 0, 0, edges.weights.astype(wide))
        terms.append(
            (dp * (v - segment_total(p * v)) - p * segment_total(dp * v)).astype(result.dtype)
        )
    return result, sum(terms[1:], terms[0]) if terms else zero_tangent(result)


def _tangent_transpose_rule(
    cotangent: jax.Array, edges: Edges, _: Factor, **params: Any
) -> jax.Array:
    return sums.unbroadcast(
        softmax_tangent_p(replace(edges, weights=cotangent), **params), edges.weights.shape
    )


softmax_tangent_p: EdgeOperation = EdgeOperation(
    "segment_softmax_tangent",
    signature=_signature,
    lowering=_tangent_lowering,
    jvp_rule=_tangent_jvp_rule,
    transpose_rule=_tangent_transpose_rule,
)
