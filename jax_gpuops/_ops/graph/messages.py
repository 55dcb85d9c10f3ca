"""Message passing in any dtype, on top of primitives whose kernels take only the usual floats."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.reductions import empty_value
from jax_gpuops._ops.graph.edges import FACTORS, Edges
from jax_gpuops._ops.graph.primitives import MeshAxes, combine_messages_p, sum_messages

Combiner = Literal["sum", "mean", "max", "min"]


def in_real_parts(function: Callable[[Edges], jax.Array], edges: Edges) -> jax.Array:
    """Extends a function that is linear in each factor to complex ones."""
    for name in FACTORS:
        factor = edges.factor(name)
        if factor is not None and jnp.iscomplexobj(factor):
            real, imag = (
                in_real_parts(function, edges.with_factor(name, x))
                for x in (factor.real, factor.imag)
            )
            return lax.complex(real.real - imag.imag, real.imag + imag.real)
    return function(edges)


def widen_float8(edges: Edges) -> Edges:
    return jax.tree.map(lambda x: sums.widen(x) if x.dtype.itemsize == 1 else x, edges)


def combine_messages(
    edges: Edges, combiner: Combiner, choice: Choice, mesh_axes: MeshAxes = ()
) -> jax.Array:
    def combine(edges: Edges) -> jax.Array:
        if combiner == "sum":
            return sum_messages(edges, edges.dtype, choice, mesh_axes)
        return combine_messages_p(
            edges, combiner=combiner, has_counts=False, mesh_axes=mesh_axes, choice=choice
        )[0]

    result = in_real_parts(combine, widen_float8(edges))
    if result.dtype != edges.dtype and combiner in ("max", "min"):
        # Some float8 dtypes have no infinity for a node without edges.
        empty = empty_value(combiner, edges.dtype).astype(np.float32)
        result = jnp.where(result == empty_value(combiner, result.dtype), empty, result)
    return result.astype(edges.dtype)
