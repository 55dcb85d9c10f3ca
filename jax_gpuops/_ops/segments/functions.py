"""segment_sum, which is a scatter that drops negative ids."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core import arguments, modes, range_check
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.indexing.primitives import scatter_into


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

    Returns:
      An array of shape `(num_segments,) + data.shape[segment_ids.ndim:]`. An empty segment is 0.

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


def _count_segments(ids: HostOrDevice, num_segments: Size | None) -> Size:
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


@jitted(2, 3, 4, 5)
def sum_segments(
    data: jax.Array, ids: jax.Array, size: Size, is_sorted: bool, clips: bool, choice: Choice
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
        indices_are_sorted=is_sorted and axis == 0,
        mode="drop",
        choice=choice,
    )
    return lax.squeeze(result, range(axis))
