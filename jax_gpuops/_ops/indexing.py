"""Reads by index: gather and take_along_axis."""

from typing import Any

import jax
from jax import lax

from jax_gpuops._core import arguments, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Shape
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import modes
from jax_gpuops._ops.fill import fill_bytes
from jax_gpuops._ops.indexing_primitives import gather_p
from jax_gpuops._ops.modes import Mode


def gather(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    mode: Mode = None,
    fill_value: Any = None,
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

    Examples:
      >>> gather([10, 20, 30], [[2, 0], [-1, 7]], fill_value=0).tolist()
      [[30, 10], [30, 0]]
    """
    if arguments.is_list_of_arrays(indices):
        arguments.check_one_array("gather", "data", data)
    return _checked_gather("gather", data, indices, axis, mode, fill_value, implementation)


def take_along_axis(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    mode: Mode = None,
    fill_value: Any = None,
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

    Examples:
      >>> take_along_axis([[10, 11, 12], [20, 21, 22]], [[-1], [0]]).tolist()
      [[12], [20]]
    """
    if axis is None:
        data, axis = _flatten(arguments.as_data("take_along_axis", "data", data)), 0
    return _checked_gather("take_along_axis", data, indices, axis, mode, fill_value, implementation)


_flatten = jitted()(sharding.flatten)


def _checked_gather(
    function: str,
    data: Any,
    indices: Any,
    axis: Any,
    mode: Mode,
    fill_value: Any,
    implementation: Any,
) -> jax.Array:
    choice = choose(function, implementation)
    data = arguments.as_data(function, "data", data)
    axis = arguments.as_axis(function, axis, arguments.rank_of(data))
    indices, size = arguments.as_indices(function, "indices", indices), data.shape[axis]
    settled = modes.settle(function, indices, size, mode, fill_value=fill_value)
    indices, kernel_mode = modes.enforce(function, indices, size, settled)
    fill = fill_bytes(function, fill_value, data.dtype)
    return _gather(function, data, indices, axis, kernel_mode, fill, choice)


@jitted(0, 3, 4, 5, 6)
@moves_keys
def _gather(
    function: str,
    data: jax.Array,
    indices: jax.Array,
    axis: int,
    mode: str,
    fill: bytes,
    choice: Choice,
) -> jax.Array:
    is_scalar = indices.ndim == 0
    if function == "gather":
        data, indices, axis = align_for_take(data, indices, axis)
    else:
        shape_along_axis(function, "data", data.shape, indices.shape, axis)
    result = gather_p(data, indices, axis=axis, mode=mode, fill=fill, choice=choice)
    return lax.squeeze(result, [axis]) if is_scalar else result


def align_for_take(
    data: jax.Array, indices: jax.Array, axis: int
) -> tuple[jax.Array, jax.Array, int]:
    """np.take's arguments as np.take_along_axis's, along the last axis of the indices."""
    index_rank, inner_rank = max(indices.ndim, 1), data.ndim - 1 - axis
    table = lax.expand_dims(data, range(axis, axis + index_rank - 1))
    indices = lax.expand_dims(indices, range(indices.ndim, indices.ndim + inner_rank))
    return table, arguments.with_rank(indices, table.ndim), axis + index_rank - 1


def shape_along_axis(function: str, name: str, data: Shape, indices: Shape, axis: int) -> Shape:
    """The shape of take_along_axis's result."""
    pairs = [pair for a, pair in enumerate(zip(data, indices, strict=False)) if a != axis]
    if len(data) != len(indices) or any(1 not in (x, y) and x != y for x, y in pairs):
        raise ValueError(
            f"{function}: indices must have the rank of {name} {data} and broadcast with it on "
            f"every axis but {axis}; got shape {indices}"
        )
    return lax.broadcast_shapes(with_size(data, axis, 1), indices)
