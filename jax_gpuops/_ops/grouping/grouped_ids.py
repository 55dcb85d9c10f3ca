"""What group_ids returns, and the checks of the arguments that may be one."""

from dataclasses import dataclass, field
from typing import Any

import jax

from jax_gpuops._core import arguments, modes, range_check
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.signature import Size


def static(**options: Any) -> Any:
    """A field of a pytree that is part of its structure."""
    return field(metadata={"static": True}, **options)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GroupedIds:
    """Ids with their sorted order, from `group_ids`. A pytree, whose fields are private.

    Examples:
      >>> isinstance(group_ids([1, 0], 2), GroupedIds)
      True
    """

    ids: Any
    num_segments: Size = static()
    is_sorted: bool = static(default=False)
    # The results of sort_ids_p on the flattened ids, unless those are sorted or were never grouped.
    sorted_ids: jax.Array | None = None
    order: jax.Array | None = None
    group_size: Size | None = static(default=None)


def as_ids(
    function: str,
    name: str,
    value: ArrayLike | GroupedIds,
    num_segments: Size | None,
    size_name: str = "num_segments",
) -> tuple[Any, Size]:
    """Checks ids of either kind. Returns them, and the number of segments."""
    if not isinstance(value, GroupedIds):
        ids = arguments.as_indices(function, name, value)
        return ids, _count_segments(function, name, ids, num_segments)
    size = value.num_segments
    if num_segments is not None and arguments.as_size(function, size_name, num_segments) != size:
        raise ValueError(
            f"{function}: {size_name} must be the {size} that {name} was grouped for; "
            f"got {num_segments}"
        )
    return value, size


def as_grouped(
    function: str,
    name: str,
    value: ArrayLike | GroupedIds,
    num_segments: Size | None,
    is_sorted: object = False,
    size_name: str = "num_segments",
) -> GroupedIds:
    """As `as_ids`, in a form that `jit` takes. Plain ids are wrapped, and are not sorted."""
    is_sorted = arguments.as_flag(function, "indices_are_sorted", is_sorted)
    ids, size = as_ids(function, name, value, num_segments, size_name)
    return ids if isinstance(ids, GroupedIds) else GroupedIds(modes.narrow(ids), size, is_sorted)


def _count_segments(function: str, name: str, ids: HostOrDevice, num_segments: Size | None) -> Size:
    if num_segments is not None:
        size = arguments.as_size(function, "num_segments", num_segments)
    elif arguments.is_traced(ids):
        raise TypeError(
            f"{function}: num_segments must be a static integer when {name} is traced; got None"
        )
    else:
        size = max(int(range_check.extremes_on_host(ids).max()) + 1, 0) if ids.size else 0
    arguments.check_indexable(function, "num_segments", size)
    return size
