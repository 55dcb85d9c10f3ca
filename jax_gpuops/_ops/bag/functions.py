"""embedding_bag: checks its arguments and turns them into a list of weighted entries."""

import math
from types import ModuleType
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, sharding
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice, is_traced
from jax_gpuops._core.fill import Scalar, as_fill
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.range_check import Indices
from jax_gpuops._core.staging import at_once, jitted
from jax_gpuops._ops.bag import offsets as bag_offsets
from jax_gpuops._ops.bag.entries import weight_dtype
from jax_gpuops._ops.bag.maxima import bag_maxima
from jax_gpuops._ops.bag.primitives import row_sums_p
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds
from jax_gpuops._ops.segments.routes import scatter_segments

_NAME = "embedding_bag"


def embedding_bag(
    table: ArrayLike,
    indices: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    combiner: Literal["sum", "mean", "max"] = "sum",
    padding_index: int | None = None,
    mode: Mode = None,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[b] = sum(weights[j] * table[indices[j]] for j in bag b)`, in the table's dtype.

    The kernels never write the gathered rows, forward or backward, and their sums have the
    guarantees of `scatter_add`. An empty bag gives 0.

    Args:
      table: one array `(rows, ...)`, of any numeric dtype.
      indices: `(..., bag)`; or flat, with `offsets`.
      offsets: where each bag starts in the flat `indices`, and where the last ends. Entries outside
        `[offsets[0], offsets[-1])` are ignored and unchecked. Offsets must lie in the list and
        never decrease. If they are traced, only `"raise"` and `"check"` report one that breaks
        this; otherwise it is cut to the list, and one that goes back ends an empty bag.
      weights: real factors, shaped like `indices`. They are differentiable.
      combiner: `"mean"` divides by the number of a bag's entries that are not padding. `"max"`
        takes the maximum of each column instead of the sum; ties share its gradient equally.
      padding_index: entries with this index, as it is written, are left out.
      mode: as in `gather`.
      fill_value: as in `gather`.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A row for each bag: `indices.shape[:-1] + table.shape[1:]`, or `(bags,) + table.shape[1:]`
      with `offsets`.

    Examples:
      >>> table = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
      >>> embedding_bag(table, [[0, 2], [1, -1]], combiner="mean", padding_index=-1).tolist()
      [[3.0, 4.0], [3.0, 4.0]]
      >>> embedding_bag(table, [0, 1, 2], offsets=[0, 2, 2, 3]).tolist()
      [[4.0, 6.0], [0.0, 0.0], [5.0, 6.0]]
    """
    choice = choose(_NAME, implementation)
    if not isinstance(combiner, str) or combiner not in ("sum", "mean", "max"):
        raise ValueError(f"{_NAME}: combiner must be 'sum', 'mean' or 'max'; got {combiner!r}")
    arguments.check_one_array(_NAME, "table", table)
    table = arguments.as_array(_NAME, "table", table)
    indices = arguments.as_indices(_NAME, "indices", indices)
    for name, x in (("table", table), ("indices", indices)):
        if arguments.rank_of(x) == 0:
            raise ValueError(f"{_NAME}: {name} must have at least one axis; got a scalar")
    if offsets is not None:
        asked_for = modes.as_mode(_NAME, mode, table.shape[0])
        offsets = bag_offsets.as_offsets(offsets, indices.shape, asked_for)
    if weights is not None:
        weights = arguments.as_array(_NAME, "weights", weights)
    if padding_index is not None:
        padding_index = arguments.as_int(_NAME, "padding_index", padding_index)

    settled = modes.settle(_NAME, indices, table.shape[0], mode, fill_value=fill_value)
    is_live, masks = None, []
    if (offsets is not None or padding_index is not None) and (
        settled in modes.CHECKED_MODES or isinstance(indices, np.ndarray)
    ):
        # Entries that do not count must be known before the others are checked or narrowed.
        masks = _live_masks(indices, offsets, padding_index)
        is_live, padding_index = masks[0], None
    indices, kernel_mode = modes.enforce(_NAME, indices, table.shape[0], settled, masks)
    fill = as_fill(_NAME, fill_value, table.dtype)
    return _embedding_bag(
        table,
        indices,
        offsets,
        weights,
        is_live,
        combiner,
        padding_index,
        kernel_mode,
        fill,
        choice,
    )


def _is_live(
    xp: ModuleType, indices: Indices, offsets: HostOrDevice | None, padding_index: int | None
) -> Indices:
    is_live = xp.ones(indices.shape, bool)
    if offsets is not None:
        is_live &= bag_offsets.is_in_a_bag(offsets, indices.size)
    if padding_index is not None and xp is np:
        is_live &= indices != padding_index
    elif padding_index is not None:
        limits = np.iinfo(indices.dtype)
        if limits.min <= padding_index <= limits.max:
            is_live &= indices != np.asarray(padding_index, indices.dtype)
    return is_live


@jitted(2)
def _is_live_on_device(
    indices: jax.Array, offsets: HostOrDevice | None, padding_index: int | None
) -> jax.Array:
    return _is_live(jnp, indices, offsets, padding_index)


def _live_masks(
    indices: HostOrDevice, offsets: HostOrDevice | None, padding_index: int | None
) -> list[HostOrDevice]:
    """The entries that count. Traced offsets get their own mask, so that the first stays known."""
    if offsets is not None and is_traced(offsets):
        in_a_bag = bag_offsets.is_in_a_bag(offsets, indices.size)
        return [*_live_masks(indices, None, padding_index), in_a_bag]
    if isinstance(indices, np.ndarray):
        span = None if offsets is None else arguments.to_host(offsets)
        return [_is_live(np, indices, span, padding_index)]
    with at_once():
        return [_is_live_on_device(indices, offsets, padding_index)]


@jitted(5, 6, 7, 8, 9)
def _embedding_bag(
    table: jax.Array,
    indices: jax.Array,
    offsets: jax.Array | None,
    weights: jax.Array | None,
    is_live: jax.Array | None,
    combiner: str,
    padding_index: int | None,
    mode: str,
    fill: Scalar,
    choice: Choice,
) -> jax.Array:
    arguments.check_summable(_NAME, "table", table.dtype)
    if combiner == "max":
        arguments.check_real(_NAME, "table", table.dtype)
    if jnp.issubdtype(table.dtype, jnp.complexfloating):
        entries = (indices, offsets, weights, is_live, combiner, padding_index, mode)
        parts = [(table.real, Scalar.of(fill.value.real)), (table.imag, Scalar.of(fill.value.imag))]
        return lax.complex(*(_embedding_bag(x, *entries, part, choice) for x, part in parts))
    if combiner == "mean" and arguments.is_integer(table.dtype):
        raise TypeError(f"{_NAME}: combiner='mean' needs a floating-point table; got {table.dtype}")
    if weights is not None and weights.shape != indices.shape:
        raise ValueError(
            f"{_NAME}: weights must be shaped like indices {indices.shape}; got {weights.shape}"
        )

    wide = weight_dtype(table.dtype)
    if weights is not None:
        weights = arguments.cast_within_kind(_NAME, "weights", weights, wide)
    is_plain = (
        mode == "fill"
        and combiner != "max"
        and all(x is None for x in (offsets, is_live, padding_index))
        and indices.dtype.kind == "i"
    )
    is_live = _is_live(jnp, indices, offsets, padding_index) & (
        True if is_live is None else is_live
    )
    sources = (
        indices
        if is_plain
        else jnp.where(is_live, modes.resolve(indices, table.shape[0], mode), -1)
    )
    if offsets is None:
        # Each bag is a batch element with one row of output.
        targets, size, order = jnp.zeros((), np.int32), 1, "all_zero"
        counts = is_live.sum(-1, keepdims=True)
    else:
        targets = bag_offsets.bag_numbers(offsets, indices.size)
        size, order = offsets.size - 1, "sorted"
        counts = scatter_segments(
            is_live.astype(sources.dtype), GroupedIds(targets, size, True), "sum", choice
        )
    table = sharding.unsharded(table)
    matrix = table.reshape(table.shape[0], math.prod(table.shape[1:]))

    def as_rows_of_table(result: jax.Array) -> jax.Array:
        result = result.squeeze(-2) if offsets is None else result
        return sharding.split_axes(result, *zip(result.shape[:-1]), table.shape[1:])

    if combiner == "max":
        maxima = bag_maxima(matrix, weights, sources, targets, size, fill, choice)
        return as_rows_of_table(jnp.where(counts[..., None] == 0, 0, maxima))

    weights = jnp.ones((), wide) if weights is None else weights
    divisors = jnp.maximum(counts, 1).astype(wide)
    # A narrow result must not be rounded twice, and is too coarse to show a reciprocal's error.
    divides_first = combiner == "mean" and wide != table.dtype
    if divides_first and size != 0:
        weights /= divisors if offsets is None else divisors[jnp.clip(targets, 0, size - 1)]

    operands = (matrix, weights[..., None], sources[..., None], targets[..., None])
    result = row_sums_p(
        *(arguments.with_rank(x, indices.ndim + 1) for x in operands),
        size=size,
        summed_axes=(),
        count_back=(is_plain, False),
        orders=("any", order),
        fill=Scalar.of(fill.value.astype(wide)),
        choice=choice,
    )
    if combiner == "mean" and not divides_first:
        result /= divisors[..., None]
    return as_rows_of_table(result)
