"""gather and take_along_axis."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core import arguments, modes, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.fill import Scalar, as_fill
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.indexing.primitives import gather_p
from jax_gpuops._ops.indexing.several_axes import Axes, as_indices_on_axes
from jax_gpuops._ops.indexing.shapes import align_for_take, shape_along_axis


def gather(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int | tuple[int, ...] = 0,
    *,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i..., j..., k...] = data[i..., indices[j...], k...]`: `np.take`, ONNX Gather.

    Args:
      data: an array of any dtype.
      indices: integers of any dtype and rank. A negative one counts from the end.
      axis: the axis of `data` that the axes of `indices` replace. With a tuple of axes, `indices`
        is a tuple of arrays that broadcast together: `gather(x, (i, j), (0, 1))` is `x[i, j]`. Each
        is checked against its own axis.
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
    if isinstance(axis, (tuple, list)):
        choice, data = choose("gather", implementation), arguments.as_data("gather", "data", data)
        indices, axes = as_indices_on_axes(
            "gather", indices, axis, jnp.shape(data), mode, fill_value=fill_value
        )
        return _gather_on_axes(
            data, indices, axes, as_fill("gather", fill_value, data.dtype), choice
        )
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


@jitted(2, 3, 4)
@moves_keys
def _gather_on_axes(
    data: jax.Array, indices: Sequence[jax.Array], axes: Axes, fill: Scalar, choice: Choice
) -> jax.Array:
    flat = axes.flat_indices(choice.function, indices, data.shape)
    result = _gather(axes.merge(data), flat, axes.merged.start, "fill", fill, choice)
    return jnp.moveaxis(result, *axes.index_axes(flat))


@jitted(2, 3, 4, 5)
@moves_keys
def _take_along_axis(
    data: jax.Array, indices: jax.Array, axis: int, mode: str, fill: Scalar, choice: Choice
) -> jax.Array:
    shape_along_axis(choice.function, "data", data.shape, indices.shape, axis)
    return gather_p(data, indices, axis=axis, mode=mode, fill=fill, choice=choice)
