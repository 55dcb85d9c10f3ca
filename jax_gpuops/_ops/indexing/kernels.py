"""The calls of the kernels."""

from typing import Any

import jax

from jax_gpuops._core import sums
from jax_gpuops._core.custom_call import code, custom_call, pattern
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.indexing import scatter_plan
from jax_gpuops._ops.indexing.scatter_plan import Order


def gather(
    signature: Signature,
    data: jax.Array,
    indices: jax.Array,
    *,
    axis: int,
    mode: str,
    fill: Scalar,
) -> jax.Array:
    return custom_call(
        "gather_v1",
        signature,
        data,
        indices,
        axis=data.ndim - 1 - axis,
        mode=code("mode", mode),
        fill=pattern(fill.value),
    )


def scatter(
    signature: Signature,
    *operands: jax.Array,
    axis: int,
    reduced_axes: tuple[int, ...],
    mode: str,
    indices_are_sorted: bool,
    **_: Any,
) -> jax.Array:
    # Sorted indices are no help where several lists of them meet in one result.
    order: Order = "sorted" if indices_are_sorted and not reduced_axes else "any"

    def run(signature: Signature, *operands: jax.Array) -> jax.Array:
        return custom_call(
            "scatter_add_v2",
            signature,
            *operands,
            aliases={} if signature.initial is None else {signature.initial: 0},
            axis=len(signature.shape) - 1 - axis,
            mode=code("mode", mode),
            reduction=code("reduction", signature.reduction),
            **scatter_plan.call_options(signature, axis, order, *operands[:2]),
        )

    if signature.reduction == "sum":
        return sums.without_float8(run, signature, *operands)
    return run(signature, *operands)
