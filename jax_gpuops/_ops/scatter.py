"""Sums by index: scatter_add, scatter_add_along_axis and segment_sum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, range_check, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.signature import Shape
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import indexing, modes, promotion
from jax_gpuops._ops.indexing_primitives import can_add, scatter_into
from jax_gpuops._ops.modes import Mode


def scatter_add(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int = 0,
    *,
    mode: Mode = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out = operand; out[i..., indices[j...], k...] += updates[i..., j..., k...]`.

    The transpose of `gather`. Half-precision sums accumulate in f32 and round once, and the kernels
    give the same bits on every run. A donated operand is updated in place.

    Args:
      operand: an array of any numeric dtype, which the result has too.
      indices: integers of any dtype and rank. A negative one counts from the end.
      updates: broadcasts to the shape of `gather(operand, indices, axis)`. If it is more precise
        than `operand`, only the sums are rounded.
      axis: the axis of `operand` that is indexed.
      mode: as in `gather`; `"fill"` drops the update of an index out of range.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> scatter_add([0, 0, 0], [0, -1, 0], [1, 2, 3]).tolist()
      [4, 0, 2]
    """
    if arguments.is_list_of_arrays(indices):
        arguments.check_one_array("scatter_add", "operand", operand)
    return _checked_scatter("scatter_add", operand, indices, updates, axis, mode, implementation)


def scatter_add_along_axis(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int = -1,
    *,
    mode: Mode = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out = operand; out[i..., indices[i..., j, k...], k...] += updates[i..., j, k...]`.

    The transpose of `take_along_axis`, with the guarantees of `scatter_add`.

    Args:
      operand: an array of any numeric dtype, which the result has too.
      indices: integers of the same rank, which broadcast with `operand` on the other axes.
      updates: broadcasts to the shape of `take_along_axis(operand, indices, axis)`.
      axis: the axis of `operand` that is indexed.
      mode: as in `gather`; `"fill"` drops the update of an index out of range.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> scatter_add_along_axis([[0, 0], [0, 0]], [[1, 1], [0, 1]], 5).tolist()
      [[0, 10], [5, 5]]
    """
    return _checked_scatter(
        "scatter_add_along_axis", operand, indices, updates, axis, mode, implementation
    )


def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: None = None,
    mode: Mode = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[s] = data[segment_ids == s].sum(0)`, with the guarantees of `scatter_add`.

    Args:
      data: an array of any numeric dtype.
      segment_ids: integers shaped like the first axis, or axes, of `data`.
      num_segments: the static length of the result. The default is one more than the largest id,
        for which the ids must not be traced.
      indices_are_sorted: promises that the ids never decrease, apart from dropped ones at the end,
        and so spares a sort. If that is untrue, the sums are unspecified.
      unique_indices: promises that no id repeats. The result is the same without it.
      bucket_size: must be `None`. It only keeps `mode` in the place that it has in `jax.ops`.
      mode: what an id outside `[0, num_segments)` does; a negative one never counts from the end.
        `None` and `"fill"` drop it, `"clip"` takes the nearest end, and `"raise"` and `"check"`
        report it. JAX's spellings work as in `gather`.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> segment_sum([1, 2, 3, 4], [0, 2, 0, -1], 3).tolist()
      [4, 0, 2]
    """
    choice = choose("segment_sum", implementation)
    if arguments.is_list_of_arrays(segment_ids):
        arguments.check_one_array("segment_sum", "data", data)
    data = arguments.as_array("segment_sum", "data", data)
    ids = arguments.as_indices("segment_sum", "segment_ids", segment_ids)
    size = _count_segments(ids, num_segments)
    is_sorted = arguments.as_flag("segment_sum", "indices_are_sorted", indices_are_sorted)
    arguments.as_flag("segment_sum", "unique_indices", unique_indices)
    if bucket_size is not None:
        raise ValueError(f"segment_sum: bucket_size must be None; got {bucket_size!r}")
    meaning = modes.as_mode("segment_sum", mode, size)
    if meaning == "wrap":
        raise ValueError(
            "segment_sum: mode='wrap' would count negative ids from the end; pass "
            "mod(segment_ids, num_segments) as the ids"
        )
    if meaning in modes.CHECKED_MODES:
        message = f"segment_sum: id {{index}} is out of range for {size} segments"
        bounds = range_check.Bounds(0, size - 1, message)
        ids = range_check.check(ids, bounds, through_checkify=meaning == "check")
    return sum_segments(data, modes.narrow(ids), size, is_sorted, meaning == "clip", choice)


def _count_segments(ids: Any, num_segments: Any) -> Any:
    if num_segments is not None:
        size = arguments.as_size("segment_sum", "num_segments", num_segments)
    elif arguments.is_traced(ids):
        raise TypeError(
            "segment_sum: num_segments must be a static integer when segment_ids is traced; "
            "got None"
        )
    else:
        size = max(int(range_check.extremes_on_host(ids).max()) + 1, 0) if ids.size else 0
    arguments.check_indexable("segment_sum", "num_segments", size)
    return size


def _checked_scatter(
    function: str,
    operand: Any,
    indices: Any,
    updates: Any,
    axis: Any,
    mode: Mode,
    implementation: Any,
) -> jax.Array:
    choice = choose(function, implementation)
    operand = arguments.as_array(function, "operand", operand)
    axis = arguments.as_axis(function, axis, arguments.rank_of(operand))
    indices, size = arguments.as_indices(function, "indices", indices), operand.shape[axis]
    settled = modes.settle(function, indices, size, mode, reads=False)
    indices, kernel_mode = modes.enforce(function, indices, size, settled)
    updates = promotion.as_operand_for(function, "updates", updates, operand.dtype)
    return _scatter_add(function, operand, indices, updates, axis, kernel_mode, choice)


@jitted(0, 4, 5, 6)
def _scatter_add(
    function: str,
    operand: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    axis: int,
    mode: str,
    choice: Choice,
) -> jax.Array:
    arguments.check_summable(function, "operand", operand.dtype)
    arguments.check_within_kind(function, "updates", updates.dtype, operand.dtype)
    updates = updates.astype(_terms_dtype(updates, operand.dtype))
    if function == "scatter_add":
        terms = (*operand.shape[:axis], *indices.shape, *operand.shape[axis + 1 :])
        updates = _aligned_updates(function, updates, terms)
        updates = updates if indices.ndim else lax.expand_dims(updates, [axis])
        table, indices, axis = indexing.align_for_take(operand, indices, axis)
    else:
        terms = indexing.shape_along_axis(function, "operand", operand.shape, indices.shape, axis)
        table, updates = operand, _aligned_updates(function, updates, terms)
    if not can_add(updates.dtype, to=table.dtype):
        table = table.astype(updates.dtype)
    result = scatter_into(table.shape, updates, indices, table, axis=axis, mode=mode, choice=choice)
    result = lax.squeeze(result, range(axis + operand.ndim - result.ndim, axis))
    return result if result.dtype == operand.dtype else result.astype(operand.dtype)


def _terms_dtype(updates: jax.Array, dtype: np.dtype) -> np.dtype:
    """The dtype in which updates to an array of `dtype` are summed without being rounded first."""
    if updates.dtype == dtype or updates.weak_type or arguments.is_integer(dtype):
        return dtype
    wide = sums.accumulator_dtype(dtype)
    if not jnp.issubdtype(updates.dtype, jnp.inexact):
        return wide
    return np.promote_types(wide, sums.accumulator_dtype(updates.dtype))


def _aligned_updates(function: str, updates: jax.Array, terms: Shape) -> jax.Array:
    pairs = zip(updates.shape[::-1], terms[::-1], strict=False)
    if updates.ndim > len(terms) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(
            f"{function}: updates must broadcast to {terms}; got shape {updates.shape}"
        )
    return arguments.with_rank(updates, len(terms))


@jitted(2, 3, 4, 5)
def sum_segments(
    data: jax.Array, ids: jax.Array, size: Any, is_sorted: bool, clips: bool, choice: Choice
) -> jax.Array:
    arguments.check_summable("segment_sum", "data", data.dtype)
    if ids.ndim == 0 or data.shape[: ids.ndim] != ids.shape:
        raise ValueError(
            f"segment_sum: segment_ids must be shaped like the first axes of data "
            f"{data.shape}; got {ids.shape}"
        )
    axis = ids.ndim - 1
    shape = (*[1] * axis, size, *data.shape[ids.ndim :])
    if clips and size != 0:
        ids = modes.resolve(jnp.maximum(ids, 0), size, "clip")
    aligned = lax.expand_dims(ids, range(ids.ndim, data.ndim))
    # Sortedness is of use only along a single axis of ids.
    result = scatter_into(
        shape,
        data.astype(data.dtype),
        aligned,
        axis=axis,
        is_sorted=is_sorted and axis == 0,
        mode="drop",
        choice=choice,
    )
    return lax.squeeze(result, range(axis))
