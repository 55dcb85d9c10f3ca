"""group_ids and unique, the two functions that sort."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, promotion, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import at_once, jitted, small_operand
from jax_gpuops._ops.compact.functions import find_nonzero
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds, as_grouped
from jax_gpuops._ops.grouping.primitives import sort_ids_p
from jax_gpuops._ops.indexing.primitives import gather_p, scatter_into

_MAX_INT32 = 2**31 - 1


def group_ids(
    ids: ArrayLike,
    num_segments: int,
    *,
    indices_are_sorted: bool = False,
    implementation: Implementation = None,
) -> GroupedIds:
    """Sorts ids once, so that no call that is given the result sorts, forward or backward.

    Pass the result wherever segment ids, senders or receivers go. It is a pytree, so it can be made
    once for a graph and passed into `jit` at every step. Under `shard_map`, group each shard's ids.

    Args:
      ids: integers of any dtype. Those outside `[0, num_segments)` are dropped.
      num_segments: the number of segments, or of the nodes that the ids name. It becomes the
        default of the calls that take the result.
      indices_are_sorted: as in `segment_sum`. Nothing is sorted then.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A `GroupedIds`, which holds the ids and two int32 arrays of their size.

    Examples:
      >>> groups = group_ids([2, 0, 2], 3)
      >>> segment_sum([1.0, 2.0, 3.0], groups).tolist()
      [2.0, 0.0, 4.0]
    """
    choice = choose("group_ids", implementation)
    grouped = as_grouped("group_ids", "ids", ids, num_segments, indices_are_sorted)
    return grouped if grouped is ids else _group_ids(grouped, choice)


@jitted(1)
def _group_ids(grouped: GroupedIds, choice: Choice) -> GroupedIds:
    if grouped.ids.ndim == 0:
        raise ValueError("group_ids: ids must have at least one axis; got a scalar")
    if grouped.is_sorted and grouped.ids.ndim == 1:
        return grouped
    _check_int32("group_ids", "num_segments", grouped.num_segments)
    flat = sharding.merge_axes(grouped.ids, grouped.ids.ndim)
    (group_size,) = (
        jax.typeof(flat).sharding.shard_shape(flat.shape)
        if sharding.is_sharded(flat, [0])
        else flat.shape
    )
    _check_int32("group_ids", "the number of ids", group_size)
    sorted_ids, order = sort_ids_p(
        flat, size=grouped.num_segments, group_size=group_size, choice=choice
    )
    return replace(
        grouped, is_sorted=False, sorted_ids=sorted_ids, order=order, group_size=group_size
    )


def _check_int32(function: str, name: str, size: Size) -> None:
    if not arguments.is_symbolic(size) and size > _MAX_INT32:
        raise ValueError(f"{function}: {name} may be at most {_MAX_INT32}; got {size}")


def unique(
    a: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Any:
    """The distinct values of an array of integers, in ascending order: `jnp.unique`.

    Args:
      a: integers or bools of any shape, with fewer than 2^31 elements.
      return_index: also returns where in the flattened `a` each value first occurs.
      return_inverse: also returns, in the shape of `a`, each element's place among the values.
      return_counts: also returns how often each value occurs.
      axis: must be `None`, which flattens `a`.
      size: the static number of values to return, which a traced `a` needs. Further ones are cut.
      fill_value: pads the values to `size`. The default is the smallest value. Padding has a count
        of 0, and the index of the smallest value.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      The values, or a tuple of them and the other arrays asked for, in the order above.

    Examples:
      >>> [x.tolist() for x in unique([7, 3, 7], return_inverse=True, size=3, fill_value=-1)]
      [[3, 7, -1], [1, 0, 1]]
    """
    choice = choose("unique", implementation)
    flags = {
        "return_index": return_index,
        "return_inverse": return_inverse,
        "return_counts": return_counts,
    }
    wanted = tuple(arguments.as_flag("unique", *flag) for flag in flags.items())
    if axis is not None:
        raise ValueError(f"unique: axis must be None; got {axis!r}")
    if arguments.as_host_or_device("unique", "a", a).dtype != np.bool_:
        a = arguments.as_integers("unique", "a", a)
    a = arguments.as_host_or_device("unique", "a", arguments.as_array("unique", "a", a))
    _check_int32("unique", "the size of a", a.size)
    if fill_value is not None:
        fill_value = promotion.as_operand_for("unique", "fill_value", fill_value, a.dtype)
        if (
            not isinstance(fill_value, jax.Array)
            and np.ndim(fill_value) == 0
            and np.asarray(fill_value).dtype.kind in "biu"
        ):
            fill_value = small_operand(
                a, np.asarray, int(fill_value), jax.dtypes.canonicalize_dtype(a.dtype)
            )
    if size is not None:
        return _unique(a, fill_value, arguments.as_size("unique", "size", size), wanted, choice)
    if arguments.is_traced(a):
        raise TypeError("unique: size must be a static integer when a is traced; got None")
    with at_once():
        values, order, ranks = _sort(a, choice)
        size = int(arguments.to_host(_count(ranks)))
    return _collect(values, order, ranks, None, size, wanted, a.shape, choice)


def _take(x: jax.Array, places: jax.Array, choice: Choice) -> jax.Array:
    return gather_p(x, places, axis=0, mode="fill", fill=Scalar.zero(x.dtype), choice=choice)


@jitted(1)
def _sort(a: jax.Array, choice: Choice) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The sorted elements, where each came from, and how many distinct values lie below each."""
    flat = sharding.flatten(a)

    def sort(words: jax.Array) -> list[jax.Array]:
        return sort_ids_p(words, size=None, group_size=flat.size, choice=choice)

    # Flipping the sign bit gives signed numbers the order of unsigned ones.
    sign = np.uint32((flat.dtype.kind == "i") << 31)
    if flat.dtype.itemsize <= 4:
        words, order = sort(flat.astype(np.uint32) ^ sign)
        values = (words ^ sign).astype(flat.dtype)
    else:
        # The sort is stable, so it can take the low words first and then the high ones.
        _, order = sort(flat.astype(np.uint32))
        _, again = sort(_take((flat >> 32).astype(np.uint32) ^ sign, order, choice))
        order = _take(order, again, choice)
        values = _take(flat, order, choice)
    return values, order, jnp.cumsum(values != _shifted(values), dtype=np.int32)


def _shifted(x: jax.Array) -> jax.Array:
    """For each element the one before it. The first has itself."""
    return jnp.concatenate([x[:1], x[:-1]])


@jax.jit
def _count(ranks: jax.Array) -> jax.Array:
    return ranks[-1] + 1 if ranks.size else jnp.zeros((), ranks.dtype)


@jitted(2, 3, 4)
def _unique(
    a: jax.Array, fill: jax.Array | None, size: Size, wanted: tuple[bool, ...], choice: Choice
) -> Any:
    return _collect(*_sort(a, choice), fill, size, wanted, a.shape, choice)


@jitted(4, 5, 6, 7)
def _collect(
    values: jax.Array,
    order: jax.Array,
    ranks: jax.Array,
    fill: jax.Array | None,
    size: Size,
    wanted: tuple[bool, ...],
    shape: tuple[Size, ...],
    choice: Choice,
) -> Any:
    if fill is None and values.size == 0 and size != 0:
        raise ValueError("unique: an empty a has no smallest value to pad with; pass fill_value")
    if fill is not None and fill.ndim != 0:
        raise ValueError(f"unique: fill_value must be a scalar; got shape {fill.shape}")
    dtype = arguments.index_dtype()
    is_first = (values != _shifted(values)) | (lax.iota(np.int32, values.size) == 0)
    (starts,) = find_nonzero(is_first, size + 1, (Scalar.of(np.asarray(-1, dtype)),), choice)
    firsts = jnp.maximum(starts[:-1], 0)
    results = [_take(values, firsts, choice)]
    if fill is not None:
        fill = arguments.cast_within_kind("unique", "fill_value", fill, values.dtype)
        results[0] = jnp.where(starts[:-1] < 0, fill, results[0])
    if wanted[0]:
        results.append(_take(order, firsts, choice).astype(dtype))
    if wanted[1]:
        inverse = scatter_into(
            order.shape,
            ranks,
            order,
            axis=0,
            reduction="last",
            unique_indices=True,
            mode="drop",
            choice=choice,
        )
        results.append(inverse.astype(dtype).reshape(shape))
    if wanted[2]:
        results.append(jnp.diff(jnp.where(starts < 0, values.size, starts)))
    return tuple(results) if any(wanted) else results[0]
