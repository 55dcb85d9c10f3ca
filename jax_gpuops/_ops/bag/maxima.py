"""The maximum of each bag, as message passing from the table's rows to the bags."""

import jax
import jax.numpy as jnp

from jax_gpuops._core import arguments
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.signature import Size
from jax_gpuops._ops.graph.edges import Edges, End
from jax_gpuops._ops.graph.messages import combine_messages


def bag_maxima(
    matrix: jax.Array,
    weights: jax.Array | None,
    sources: jax.Array,
    targets: jax.Array,
    size: Size,
    fill: Scalar,
    choice: Choice,
) -> jax.Array:
    """`(..., size, width)`. The arguments are as for row_sums_p, with sorted targets."""

    def maxima(table: jax.Array, rows: jax.Array) -> jax.Array:
        senders = End(rows[..., None, None], table.shape[0], features=table[:, None])
        receivers = End(
            jnp.broadcast_to(targets, rows.shape[-1:])[:, None, None], size, is_sorted=True
        )
        edges = Edges(senders, receivers, None if weights is None else weights[..., None, None])
        edges = jax.tree.map(lambda x: arguments.with_rank(x, rows.ndim + 2), edges)
        return combine_messages(edges, "max", choice).squeeze(-2)

    # An index out of range reads the fill value in every column, so one column finds the largest.
    filled = maxima(jnp.full((1, 1), fill.value), jnp.where(sources == matrix.shape[0], 0, -1))
    found = maxima(matrix, sources)
    return jnp.where((filled > found) | jnp.isnan(filled), filled, found)
