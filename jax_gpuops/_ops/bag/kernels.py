"""The calls of the kernels."""

from typing import Any

import jax

from jax_gpuops._core import sums
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.indexing import scatter_plan
from jax_gpuops._ops.indexing.scatter_plan import Order


def row_sums(
    signature: Signature,
    matrix: jax.Array,
    *lists: jax.Array,
    fill: Scalar,
    orders: tuple[Order, Order],
    summed_axes: tuple[int, ...],
    count_back: tuple[bool, bool] = (False, False),
    **_: Any,
) -> jax.Array:
    # No order is a help where several lists of targets meet in one result.
    order: Order = "any" if summed_axes else orders[1]

    def run(signature: Signature, matrix: jax.Array, *lists: jax.Array) -> jax.Array:
        weights, sources, targets = lists
        return custom_call(
            "weighted_row_sums_v2",
            signature,
            matrix,
            *lists,
            sources_count_back=count_back[0],
            targets_count_back=count_back[1],
            fill=pattern(fill.value.astype(matrix.dtype)),
            **scatter_plan.call_options(
                signature, matrix.ndim - 2, order, matrix, targets, sources, weights
            ),
        )

    return sums.without_float8(run, signature, matrix, *lists)


def row_dots(signature: Signature, *operands: jax.Array, fill: Scalar, **_: Any) -> jax.Array:
    def run(signature: Signature, *operands: jax.Array) -> jax.Array:
        value = fill.value.astype(operands[0].dtype)
        return custom_call("row_dots_v1", signature, *operands, fill=pattern(value))

    return sums.without_float8(run, signature, *operands)
