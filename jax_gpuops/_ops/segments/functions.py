"""The segment functions, which drop negative ids and never count them from the end."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from jax_gpuops._core import arguments, modes, range_check, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.signature import Size
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds, as_ids
from jax_gpuops._ops.segments.routes import reduce_segments, softmax_segments


def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: None = None,
    mode: Mode = None,
    *,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[s] = data[segment_ids == s].sum(0)`, with the guarantees of `scatter_add`.

    Args:
      data: an array of any numeric dtype.
      segment_ids: integers shaped like the first axis, or axes, of `data`, or their `group_ids`.
      num_segments: the static length of the result. The default is one more than the largest id,
        for which the ids must not be traced.
      indices_are_sorted: promises that the ids never decrease, apart from dropped ones at the end,
        and so spares a sort. If that is untrue, the sums are unspecified.
      unique_indices: promises that no id repeats. The result is the same without it.
      bucket_size: must be `None`. It only keeps `mode` in the place that it has in `jax.ops`.
      mode: what an id outside `[0, num_segments)` does; a negative one never counts from the end.
        `None` and `"fill"` drop it, `"clip"` takes the nearest end, and `"raise"` and `"check"`
        report it. JAX's spellings work as in `gather`.
      axis_name: under `shard_map`, the mesh axis or axes that the entries are sharded along. The
        result is then that of all the shards' entries, and only per-segment results cross devices.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array of shape `(num_segments,) + data.shape[segment_ids.ndim:]`. An empty segment is 0.

    Examples:
      >>> segment_sum([1, 2, 3, 4], [0, 2, 0, -1], 3).tolist()
      [4, 0, 2]
    """
    choice = choose("segment_sum", implementation)
    checked = _checked(
        choice,
        "data",
        data,
        segment_ids,
        num_segments,
        indices_are_sorted,
        unique_indices,
        mode,
        bucket_size,
    )
    mesh_axes = sharding.as_mesh_axes(choice.function, axis_name)
    return reduce_segments(*checked, mesh_axes, "sum", choice)


def segment_mean(
    data: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    *,
    mode: Mode = None,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[s] = data[segment_ids == s].mean(0)`. The other arguments are as in `segment_sum`.

    Entries are counted in integers, and a half-precision mean is rounded once.

    Returns:
      An array of shape `(num_segments,) + data.shape[segment_ids.ndim:]`. An empty segment is 0.
      Integers give floats.

    Examples:
      >>> segment_mean([1.0, 5.0, 3.0], [0, 0, 2], 3).tolist()
      [3.0, 0.0, 3.0]
    """
    choice = choose("segment_mean", implementation)
    checked = _checked(
        choice, "data", data, segment_ids, num_segments, indices_are_sorted, unique_indices, mode
    )
    mesh_axes = sharding.as_mesh_axes(choice.function, axis_name)
    return reduce_segments(*checked, mesh_axes, "mean", choice)


def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: None = None,
    mode: Mode = None,
    *,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[s] = data[segment_ids == s].max(0)`. The other arguments are as in `segment_sum`.

    A NaN propagates. Entries that tie for the maximum share its gradient equally.

    Returns:
      An array of shape `(num_segments,) + data.shape[segment_ids.ndim:]`. An empty segment is
      `-inf`, or the lowest value of a dtype that has none.

    Examples:
      >>> segment_max([1.0, 5.0, 3.0], [0, 0, 2], 3).tolist()
      [5.0, -inf, 3.0]
    """
    choice = choose("segment_max", implementation)
    checked = _checked(
        choice,
        "data",
        data,
        segment_ids,
        num_segments,
        indices_are_sorted,
        unique_indices,
        mode,
        bucket_size,
    )
    mesh_axes = sharding.as_mesh_axes(choice.function, axis_name)
    return reduce_segments(*checked, mesh_axes, "max", choice)


def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: None = None,
    mode: Mode = None,
    *,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[s] = data[segment_ids == s].min(0)`. The other arguments are as in `segment_sum`.

    A NaN propagates. Entries that tie for the minimum share its gradient equally.

    Returns:
      An array of shape `(num_segments,) + data.shape[segment_ids.ndim:]`. An empty segment is
      `inf`, or the highest value of a dtype that has none.

    Examples:
      >>> segment_min([1.0, 5.0, 3.0], [0, 0, 2], 3).tolist()
      [1.0, inf, 3.0]
    """
    choice = choose("segment_min", implementation)
    checked = _checked(
        choice,
        "data",
        data,
        segment_ids,
        num_segments,
        indices_are_sorted,
        unique_indices,
        mode,
        bucket_size,
    )
    mesh_axes = sharding.as_mesh_axes(choice.function, axis_name)
    return reduce_segments(*checked, mesh_axes, "min", choice)


def segment_softmax(
    logits: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    *,
    mode: Mode = None,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """The softmax of each segment's logits, for each column apart, as in jraph.

    The other arguments are as in `segment_sum`. Half-precision logits are worked on in f32.

    Returns:
      An array like `logits`. A dropped entry gives 0, and so does a segment whose logits are all
      `-inf`. Their gradients are 0 too.

    Examples:
      >>> segment_softmax([1.0, 1.0, 7.0, 9.0], [0, 0, 1, -1], 2).tolist()
      [0.5, 0.5, 1.0, 0.0]
    """
    choice = choose("segment_softmax", implementation)
    checked = _checked(
        choice,
        "logits",
        logits,
        segment_ids,
        num_segments,
        indices_are_sorted,
        unique_indices,
        mode,
    )
    mesh_axes = sharding.as_mesh_axes(choice.function, axis_name)
    return softmax_segments(*checked, mesh_axes, choice)


def _checked(
    choice: Choice,
    name: str,
    data: ArrayLike,
    segment_ids: ArrayLike | GroupedIds,
    num_segments: int | None,
    is_sorted: bool,
    is_unique: bool,
    mode: Mode,
    bucket_size: None = None,
) -> tuple[Any, Any, Size, bool, bool]:
    """The data, the ids, the number of segments, and if the ids are sorted and to be clipped."""
    function = choice.function
    if arguments.is_list_of_arrays(segment_ids):
        arguments.check_one_array(function, name, data)
    data = arguments.as_array(function, name, data)
    ids, size = as_ids(function, "segment_ids", segment_ids, num_segments)
    is_sorted = arguments.as_flag(function, "indices_are_sorted", is_sorted)
    arguments.as_flag(function, "unique_indices", is_unique)
    if bucket_size is not None:
        raise ValueError(f"{function}: bucket_size must be None; got {bucket_size!r}")
    meaning = modes.as_mode(function, mode, size)
    if meaning == "wrap":
        raise ValueError(
            f"{function}: mode='wrap' would count negative ids from the end; pass "
            "mod(segment_ids, num_segments) as the ids"
        )
    if meaning == "clip" and isinstance(ids, GroupedIds) and ids.order is not None:
        raise ValueError(
            f"{function}: mode='clip' cannot bring back ids that group_ids has dropped; clip them "
            "before grouping"
        )
    if meaning in modes.CHECKED_MODES:
        message = f"{function}: id {{index}} is out of range for {size} segments"
        bounds = range_check.Bounds(0, size - 1, message)
        check = partial(range_check.check, bounds=bounds, through_checkify=meaning == "check")
        ids = replace(ids, ids=check(ids.ids)) if isinstance(ids, GroupedIds) else check(ids)
    return data, modes.narrow(ids), size, is_sorted, meaning == "clip"
