"""gather, take_along_axis, and their transposes scatter_add and scatter_add_along_axis."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, promotion, sharding, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.fill import Scalar, as_fill
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.signature import Shape
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.indexing.primitives import can_add, gather_p, scatter_into
from jax_gpuops._ops.indexing.shapes import align_for_take, shape_along_axis


def gather(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i..., j..., k...] = data[i..., indices[j...], k...]`: `np.take`, ONNX Gather.

    Args:
      data: an array of any dtype.
      indices: integers of any dtype and rank. A negative one counts from the end.
      axis: the axis of `data` that the axes of `indices` replace.
      mode: what an index outside `[-n, n)` does. `"fill"` reads `fill_value`, `"clip"` the nearest
        end and `"wrap"` the index modulo `n`. `"raise"` raises `IndexError`, and `"check"` reports
        through checkify. `None` is `"raise"`, or `"fill"` if `indices` is traced or `fill_value`
        is given. JAX's `"drop"`, `"promise_in_bounds"` and `GatherScatterMode` work too.
      fill_value: a static scalar. The default is NaN for floats, the lowest value for signed
        integers, the highest for unsigned ones and True for bool.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array of shape `data.shape[:axis] + indices.shape + data.shape[axis + 1:]`.

    Examples:
      >>> gather([10, 20, 30], [[2, 0], [-1, 7]], fill_value=0).tolist()
      [[30, 10], [30, 0]]
    """
    if arguments.is_list_of_arrays(indices):
        arguments.check_one_array("gather", "data", data)
    return _checked_gather("gather", _gather, data, indices, axis, mode, fill_value, implementation)


def take_along_axis(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i..., j, k...] = data[i..., indices[i..., j, k...], k...]`: ONNX GatherElements.

    Args:
      data: an array of any dtype.
      indices: integers of the same rank, which broadcast with `data` on the other axes.
      axis: the axis of `data` that is indexed; `None` flattens `data` first.
      mode: as in `gather`.
      fill_value: as in `gather`.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array as long as `indices` along `axis`, and of the broadcast shape on the other axes.

    Examples:
      >>> take_along_axis([[10, 11, 12], [20, 21, 22]], [[-1], [0]]).tolist()
      [[12], [20]]
    """
    if axis is None:
        data, axis = _flatten(arguments.as_data("take_along_axis", "data", data)), 0
    return _checked_gather(
        "take_along_axis", _take_along_axis, data, indices, axis, mode, fill_value, implementation
    )


_flatten = jitted()(sharding.flatten)


def _checked_gather(
    function: str,
    staged: Callable[..., jax.Array],
    data: ArrayLike,
    indices: ArrayLike,
    axis: int,
    mode: Mode,
    fill_value: ArrayLike | None,
    implementation: Implementation,
) -> jax.Array:
    choice = choose(function, implementation)
    data = arguments.as_data(function, "data", data)
    axis = arguments.as_axis(function, axis, arguments.rank_of(data))
    indices, size = arguments.as_indices(function, "indices", indices), data.shape[axis]
    settled = modes.settle(function, indices, size, mode, fill_value=fill_value)
    indices, kernel_mode = modes.enforce(function, indices, size, settled)
    fill = as_fill(function, fill_value, data.dtype)
    return staged(data, indices, axis, kernel_mode, fill, choice)


@jitted(2, 3, 4, 5)
@moves_keys
def _gather(
    data: jax.Array, indices: jax.Array, axis: int, mode: str, fill: Scalar, choice: Choice
) -> jax.Array:
    table, aligned, axis = align_for_take(data, indices, axis)
    result = gather_p(table, aligned, axis=axis, mode=mode, fill=fill, choice=choice)
    return result if indices.ndim else lax.squeeze(result, [axis])


@jitted(2, 3, 4, 5)
@moves_keys
def _take_along_axis(
    data: jax.Array, indices: jax.Array, axis: int, mode: str, fill: Scalar, choice: Choice
) -> jax.Array:
    shape_along_axis(choice.function, "data", data.shape, indices.shape, axis)
    return gather_p(data, indices, axis=axis, mode=mode, fill=fill, choice=choice)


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

    Returns:
      The updated array, with the shape and dtype of `operand`.

    Examples:
      >>> scatter_add([0, 0, 0], [0, -1, 0], [1, 2, 3]).tolist()
      [4, 0, 2]
    """
    if arguments.is_list_of_arrays(indices):
        arguments.check_one_array("scatter_add", "operand", operand)
    return _checked_scatter(
        "scatter_add", _scatter_add, operand, indices, updates, axis, mode, implementation
    )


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

    Returns:
      The updated array, with the shape and dtype of `operand`.

    Examples:
      >>> scatter_add_along_axis([[0, 0], [0, 0]], [[1, 1], [0, 1]], 5).tolist()
      [[0, 10], [5, 5]]
    """
    return _checked_scatter(
        "scatter_add_along_axis",
        _scatter_add_along_axis,
        operand,
        indices,
        updates,
        axis,
        mode,
        implementation,
    )


def _checked_scatter(
    function: str,
    staged: Callable[..., jax.Array],
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int,
    mode: Mode,
    implementation: Implementation,
) -> jax.Array:
    choice = choose(function, implementation)
    operand = arguments.as_array(function, "operand", operand)
    axis = arguments.as_axis(function, axis, arguments.rank_of(operand))
    indices, size = arguments.as_indices(function, "indices", indices), operand.shape[axis]
    settled = modes.settle(function, indices, size, mode, reads=False)
    indices, kernel_mode = modes.enforce(function, indices, size, settled)
    updates = promotion.as_operand_for(function, "updates", updates, operand.dtype)
    return staged(operand, indices, updates, axis, kernel_mode, choice)


@jitted(3, 4, 5)
def _scatter_add(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, choice: Choice
) -> jax.Array:
    terms = (*operand.shape[:axis], *indices.shape, *operand.shape[axis + 1 :])
    updates = _aligned_updates(choice.function, updates, terms)
    updates = updates if indices.ndim else lax.expand_dims(updates, [axis])
    table, indices, last_axis = align_for_take(operand, indices, axis)
    result = _add_to(table, indices, updates, last_axis, mode, choice)
    return lax.squeeze(result, range(axis, last_axis))


@jitted(3, 4, 5)
def _scatter_add_along_axis(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, choice: Choice
) -> jax.Array:
    terms = shape_along_axis(choice.function, "operand", operand.shape, indices.shape, axis)
    updates = _aligned_updates(choice.function, updates, terms)
    return _add_to(operand, indices, updates, axis, mode, choice)


def _add_to(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, choice: Choice
) -> jax.Array:
    arguments.check_summable(choice.function, "operand", operand.dtype)
    arguments.check_within_kind(choice.function, "updates", updates.dtype, operand.dtype)
    updates = updates.astype(_terms_dtype(updates, operand.dtype))
    table = operand if can_add(updates.dtype, to=operand.dtype) else operand.astype(updates.dtype)
    result = scatter_into(table.shape, updates, indices, table, axis=axis, mode=mode, choice=choice)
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
