"""The scatters. scatter_add and scatter_add_along_axis are the transposes of the two gathers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, promotion, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.random_keys import is_key, moves_keys
from jax_gpuops._core.reductions import Reduction
from jax_gpuops._core.signature import Shape
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.indexing.primitives import can_add, scatter_into
from jax_gpuops._ops.indexing.several_axes import Axes, as_indices_on_axes
from jax_gpuops._ops.indexing.shapes import align_for_take, shape_along_axis


def scatter_add(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int | tuple[int, ...] = 0,
    *,
    mode: Mode = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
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
      axis: the axis of `operand` that is indexed, or a tuple of axes as in `gather`.
      mode: as in `gather`; `"fill"` drops the update of an index out of range.
      indices_are_sorted: promises that the positions which the indices name never decrease, and so
        spares a sort. If that is untrue, the result is unspecified.
      unique_indices: promises that no position is named twice, and so spares all combining. If
        that is untrue, the result is unspecified.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      The updated array, with the shape and dtype of `operand`.

    Examples:
      >>> scatter_add([0, 0, 0], [0, -1, 0], [1, 2, 3]).tolist()
      [4, 0, 2]
    """
    how = _how("scatter_add", "sum", indices_are_sorted, unique_indices, implementation)
    return _checked_scatter(_scatter, operand, indices, updates, axis, mode, how)


def scatter_set(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int | tuple[int, ...] = 0,
    *,
    mode: Mode = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """As `scatter_add`, but the updates replace the elements: `operand.at[indices].set(updates)`.

    Where several name one element, the last wins, as in NumPy, and gets all of its gradient.

    Returns:
      The updated array, with the shape and dtype of `operand`, which may have any dtype.

    Examples:
      >>> scatter_set([0, 0, 0], [0, 2, 0], [1, 2, 3]).tolist()
      [3, 0, 2]
      >>> scatter_set([[0, 0], [0, 0]], ([0, 1], [1, 0]), 7, axis=(0, 1)).tolist()
      [[0, 7], [7, 0]]
    """
    how = _how("scatter_set", "last", indices_are_sorted, unique_indices, implementation)
    return _checked_scatter(_scatter, operand, indices, updates, axis, mode, how)


def scatter_max(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int | tuple[int, ...] = 0,
    *,
    mode: Mode = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """As `scatter_add`, but each element becomes the maximum of itself and its updates.

    A NaN propagates. Values that tie for the maximum share its gradient equally.

    Returns:
      The updated array, with the shape and dtype of `operand`, which must be real.

    Examples:
      >>> scatter_max([2, 2, 2], [0, 0, 1], [1, 5, 3]).tolist()
      [5, 3, 2]
    """
    how = _how("scatter_max", "max", indices_are_sorted, unique_indices, implementation)
    return _checked_scatter(_scatter, operand, indices, updates, axis, mode, how)


def scatter_min(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int | tuple[int, ...] = 0,
    *,
    mode: Mode = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """As `scatter_add`, but each element becomes the minimum of itself and its updates.

    A NaN propagates. Values that tie for the minimum share its gradient equally.

    Returns:
      The updated array, with the shape and dtype of `operand`, which must be real.

    Examples:
      >>> scatter_min([2, 2, 2], [0, 0, 1], [1, 5, 3]).tolist()
      [1, 2, 2]
    """
    how = _how("scatter_min", "min", indices_are_sorted, unique_indices, implementation)
    return _checked_scatter(_scatter, operand, indices, updates, axis, mode, how)


def scatter_add_along_axis(
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: int = -1,
    *,
    mode: Mode = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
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
      indices_are_sorted: as in `scatter_add`, of each list of indices along `axis`.
      unique_indices: likewise.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      The updated array, with the shape and dtype of `operand`.

    Examples:
      >>> scatter_add_along_axis([[0, 0], [0, 0]], [[1, 1], [0, 1]], 5).tolist()
      [[0, 10], [5, 5]]
    """
    how = _how("scatter_add_along_axis", "sum", indices_are_sorted, unique_indices, implementation)
    return _checked_scatter(_scatter_along_axis, operand, indices, updates, axis, mode, how)


class _How(NamedTuple):
    reduction: Reduction
    is_sorted: bool
    is_unique: bool
    choice: Choice


def _how(
    function: str,
    reduction: Reduction,
    is_sorted: bool,
    is_unique: bool,
    implementation: Implementation,
) -> _How:
    if is_sorted is not False or is_unique is not False:
        is_sorted = arguments.as_flag(function, "indices_are_sorted", is_sorted)
        is_unique = arguments.as_flag(function, "unique_indices", is_unique)
    return _cached_how(reduction, is_sorted, is_unique, choose(function, implementation))


# A lookup is faster than making one, which every eager call would pay for.
_cached_how = functools.cache(_How)


def _checked_scatter(
    staged: Callable[..., jax.Array],
    operand: ArrayLike,
    indices: ArrayLike,
    updates: ArrayLike,
    axis: Any,
    mode: Mode,
    how: _How,
) -> jax.Array:
    function = how.choice.function
    on_axes = staged is _scatter and isinstance(axis, (tuple, list))
    if staged is _scatter and not on_axes and arguments.is_list_of_arrays(indices):
        arguments.check_one_array(function, "operand", operand)
    if how.reduction == "last" and (is_key(operand) or is_key(updates)):
        operand, updates = promotion.as_operands(
            function, ("operand", "updates"), operand, updates, may_be_keys=True
        )
    else:
        operand = arguments.as_array(function, "operand", operand)
        dtype = operand.dtype if hasattr(operand, "dtype") else np.dtype(type(operand))
        updates = promotion.as_operand_for(function, "updates", updates, dtype)
    if on_axes:
        indices, axes = as_indices_on_axes(
            function, indices, axis, jnp.shape(operand), mode, reads=False
        )
        return _scatter_on_axes(operand, indices, updates, axes, how)
    axis = arguments.as_axis(function, axis, arguments.rank_of(operand))
    indices, size = arguments.as_indices(function, "indices", indices), operand.shape[axis]
    settled = modes.settle(function, indices, size, mode, reads=False)
    indices, kernel_mode = modes.enforce(function, indices, size, settled)
    return staged(operand, indices, updates, axis, kernel_mode, how)


@jitted(3, 4, 5)
@moves_keys
def _scatter(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, how: _How
) -> jax.Array:
    terms = (*operand.shape[:axis], *indices.shape, *operand.shape[axis + 1 :])
    updates = _aligned_updates(how.choice.function, updates, terms)
    updates = updates if indices.ndim else lax.expand_dims(updates, [axis])
    table, indices, last_axis = align_for_take(operand, indices, axis)
    result = _reduce_into(table, indices, updates, last_axis, mode, how)
    return lax.squeeze(result, range(axis, last_axis))


@jitted(3, 4)
@moves_keys
def _scatter_on_axes(
    operand: jax.Array, indices: Sequence[jax.Array], updates: jax.Array, axes: Axes, how: _How
) -> jax.Array:
    flat, axis = axes.flat_indices(how.choice.function, indices, operand.shape), axes.merged.start
    here, in_numpy = axes.index_axes(flat)
    others = [n for a, n in enumerate(operand.shape) if a not in axes.axes]
    terms = (*others[: in_numpy.start], *flat.shape[: len(here)], *others[in_numpy.start :])
    updates = jnp.moveaxis(_aligned_updates(how.choice.function, updates, terms), in_numpy, here)
    how = how._replace(is_sorted=how.is_sorted and axes.axes == tuple(axes.merged))
    return axes.split(
        _scatter(axes.merge(operand), flat, updates, axis, "fill", how), operand.shape
    )


@jitted(3, 4, 5)
def _scatter_along_axis(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, how: _How
) -> jax.Array:
    terms = shape_along_axis(how.choice.function, "operand", operand.shape, indices.shape, axis)
    updates = _aligned_updates(how.choice.function, updates, terms)
    # Several lists may meet in an operand that is broadcast, whatever each holds.
    is_shared = any(a != axis for a in sums.broadcast_axes(operand.shape, terms))
    return _reduce_into(
        operand,
        indices,
        updates,
        axis,
        mode,
        how._replace(is_unique=how.is_unique and not is_shared),
    )


def _reduce_into(
    operand: jax.Array, indices: jax.Array, updates: jax.Array, axis: int, mode: str, how: _How
) -> jax.Array:
    function, dtype = how.choice.function, operand.dtype
    if how.reduction != "last":
        check = arguments.check_summable if how.reduction == "sum" else arguments.check_real
        check(function, "operand", dtype)
    arguments.check_within_kind(function, "updates", updates.dtype, dtype)
    updates = updates.astype(_terms_dtype(updates, dtype) if how.reduction == "sum" else dtype)
    table = operand if can_add(updates.dtype, to=dtype) else operand.astype(updates.dtype)
    result = scatter_into(
        table.shape,
        updates,
        indices,
        table,
        axis=axis,
        mode=mode,
        reduction=how.reduction,
        indices_are_sorted=how.is_sorted,
        unique_indices=how.is_unique,
        choice=how.choice,
    )
    return result if result.dtype == dtype else result.astype(dtype)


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
