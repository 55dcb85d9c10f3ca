"""The calls of the kernels."""

import math
from dataclasses import replace
from typing import Any

import jax

from jax_gpuops._core import sums
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import code, custom_call, pattern
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.grouping.kernels import sort_ids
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
    unique_indices: bool = False,
    **_: Any,
) -> jax.Array:
    # Sorted indices are no help where several lists of them meet in one result.
    promised: Order = "sorted" if indices_are_sorted and not reduced_axes else "any"
    promised = "unique" if unique_indices else promised

    def run(
        signature: Signature, updates: jax.Array, indices: jax.Array, *operand: jax.Array
    ) -> jax.Array:
        order, lists = promised, [updates, indices]
        if grouped := _grouped(signature, axis, reduced_axes, mode, order, updates, indices):
            order, lists = "grouped", grouped
        return custom_call(
            "scatter_add_v2",
            replace(signature, whole_axes=[[axis]] * (len(lists) + 1)),
            *lists,
            *operand,
            aliases={len(lists): 0} if operand else {},
            axis=len(signature.shape) - 1 - axis,
            mode=code("mode", mode),
            reduction=code("reduction", signature.reduction),
            **scatter_plan.call_options(signature, axis, order, *lists[:2]),
        )

    if signature.reduction == "sum":
        return sums.without_float8(run, signature, *operands)
    return run(signature, *operands)


def _grouped(
    signature: Signature,
    axis: int,
    reduced_axes: tuple[int, ...],
    mode: str,
    order: Order,
    updates: jax.Array,
    indices: jax.Array,
) -> list[jax.Array] | None:
    """The updates, the sorted indices and their permutation, if the scatter would sort one list.

    Its own sort would be as fast, but this one is shared with every call that sorts that list.
    """
    first = axis - len(reduced_axes)
    listed = slice(first, axis + 1)
    if (
        any(map(is_symbolic, (*signature.shape, *updates.shape, *indices.shape)))
        or sorted(reduced_axes) != list(range(first, axis))
        or math.prod(indices.shape[listed]) != indices.size
        or (updates.shape[listed] != indices.shape[listed] and set(updates.shape[listed]) != {1})
        or scatter_plan.plan(signature, axis, order, updates, indices).strategy != "sort"
    ):
        return None
    updates, indices = (
        x.reshape(*x.shape[:first], *[1] * len(reduced_axes), -1, *x.shape[axis + 1 :])
        for x in (updates, indices)
    )
    if scatter_plan.plan(signature, axis, "grouped", updates, indices).strategy is None:
        return None
    return [
        updates,
        *(x.reshape(indices.shape) for x in sort_ids(indices.ravel(), signature.shape[axis], mode)),
    ]
