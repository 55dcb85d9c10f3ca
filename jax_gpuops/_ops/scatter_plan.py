"""Chooses how the kernels scatter, and sizes their scratch, which XLA must know beforehand.

The sizes are upper bounds that need no GPU and hold for any shard.
"""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.signature import Shape


class Method(enum.IntEnum):
    """As ScatterMethod in the kernels."""

    TABLE = 0
    PARTITION = 1
    SORT = 2
    PRESORTED = 3
    PRESORTED_COMPLETE = 4


class Plan(NamedTuple):
    method: Method
    scratch_bytes: Any


_MAX_TABLE_BYTES = 96 << 10
# A table costs a little for each element, and a sort much for each row and to start at all.
_MAX_TABLE_ROW_WIDTH = 8
# Up to this many terms and bins, tables win at any width: against a sort, and against none.
_FEW_READS = 2 << 20
_VERY_FEW_READS = 1 << 18
# The kernels sort this many in passing. Order helps little until there are enough to fill a block.
_FEW_ENTRIES, _FEW_SORTED_ENTRIES = 256, 2048
# One block or team of lanes sums this many on its own, and so needs no scratch.
_ONE_TABLE_ENTRIES, _SHORT_BAG = 1024, 64
# An axis that no table holds is cut into ranges, each of which reads all the terms.
_MAX_TABLE_RANGES = 2
# A partition, or a sort that serves several examples, is faster than several ranges, and than a
# table of more bytes of whole rows.
_MAX_ROWS_TABLE_BYTES, _SEVERAL_EXAMPLES = 40 << 10, 4
# Of wide rows, a table must hold this many columns to use the sectors that it reads.
_WIDE_COLUMNS = 16
# A table that holds just one of several columns uses a small part of each sector that it reads.
_LONE_COLUMN_COST = 4
# Tables are cleared and written out, which few terms repay only if the output is small.
_MAX_TABLE_SPARSITY = 16
_FEW_BINS = 1 << 23
# A partition's tables, the columns that one holds of wider rows, and the most that a digit numbers.
_MAX_BUCKET_BYTES, _CHANNELS, _MAX_TILED_BUCKETS = 64 << 10, 4, 511

_MAX_PARTIAL_TABLE_BYTES = 32 << 20
_MAX_PARTIAL_ROW_BYTES = 8 << 20
# CUB's histograms and the padding between pieces.
_FIXED_BYTES = 64 << 10


def _at_most(count: Any, limit: int) -> bool:
    return not is_symbolic(count) and count <= limit


def _partial_bytes(elements: Any, limit: int) -> int:
    """Small problems are cut into few chunks, and tiny ones into one."""
    return elements if _at_most(elements, limit) else limit


def _sort_bytes(count: Any, pair_bytes: int) -> Any:
    """Pairs twice over, and under two bytes each for CUB's state."""
    return count * (2 * pair_bytes + 2) + _FIXED_BYTES


def _plan_table(
    out: Shape, axis: int, elements: Any, ids: Any, width: Any, itemsize: int, otherwise: Method
) -> Plan | None:
    """Where tables beat the other method, for `elements` terms in rows of this width."""
    size, bins = out[axis], math.prod(out)
    is_sparse = not _at_most(bins, _FEW_BINS) and _at_most(_MAX_TABLE_SPARSITY * elements - bins, 0)
    if is_symbolic(size) or is_sparse:
        return None
    column_bytes = size * max(itemsize, 4)
    ranges = -(-column_bytes // _MAX_TABLE_BYTES)
    has_lone_columns = 2 * column_bytes > _MAX_TABLE_BYTES and math.prod(out[axis + 1 :]) != width
    cost = ranges * (_LONE_COLUMN_COST if has_lone_columns else 1)
    if not is_symbolic(width) and width > _MAX_TABLE_ROW_WIDTH:
        cost = max(cost, -(-column_bytes * min(width, _WIDE_COLUMNS) // _MAX_TABLE_BYTES))
    needs_sort = otherwise != Method.PRESORTED
    few_reads = _FEW_READS if needs_sort else _VERY_FEW_READS
    is_narrow = needs_sort and cost <= _MAX_TABLE_RANGES and _at_most(width, _MAX_TABLE_ROW_WIDTH)
    shares_ids = _at_most(_SEVERAL_EXAMPLES * ids * width - elements, 0)
    if otherwise == Method.PARTITION or (is_narrow and shares_ids):
        is_narrow = cost == 1 if width == 1 else column_bytes * width <= _MAX_ROWS_TABLE_BYTES
    if not (is_narrow or _at_most(cost * elements + bins, few_reads)):
        return None
    if _at_most(elements * size - _ONE_TABLE_ENTRIES * bins, 0):
        return Plan(Method.TABLE, 0)
    # A chunk of 2,048 terms or more may leave two whole tables.
    per_read = 8 * (1 + _partial_bytes(4 * bins, _MAX_TABLE_BYTES) // (4 * 2048))
    return Plan(
        Method.TABLE, _partial_bytes(per_read * ranges * elements, _MAX_PARTIAL_TABLE_BYTES)
    )


def _is_dense(elements: Any, out_size: Any) -> bool:
    return _at_most(elements, 2**30) and _at_most(
        out_size, min(_MAX_TABLE_SPARSITY * elements, 2**30)
    )


def _plan_partition(
    out_size: int, example_size: int, entries: int, width: int, itemsize: int
) -> Plan | None:
    """None for rows of several elements in an output that needs more than one digit of buckets."""
    bins = _MAX_BUCKET_BYTES // max(itemsize, 4) // (1 if width == 1 else _CHANNELS)
    pair_bytes = 4 + max(width * itemsize, 2)
    if example_size > _MAX_TILED_BUCKETS * bins * width:
        if width > 1:
            return None
        scratch = _sort_bytes(entries, pair_bytes)
    else:
        # Where the updates are broadcast along a part of each row, the kernels sort after all.
        scratch = max(entries * (pair_bytes + 3), _sort_bytes(entries, 8) if width > 1 else 0)
    partial_sums = _partial_bytes(8 * entries * width, _MAX_PARTIAL_TABLE_BYTES)
    return Plan(Method.PARTITION, scratch + out_size // 32 + 8 * _FIXED_BYTES + partial_sums)


def _plan_rows(method: Method, entries: Any, elements: Any, most_rows: Any) -> Plan:
    """For `entries` rows of `elements` in all, among arrays of at most `most_rows` rows."""
    scratch = _partial_bytes(elements, _MAX_PARTIAL_ROW_BYTES)
    if method == Method.SORT:
        scratch += _sort_bytes(entries, 8 if _at_most(most_rows, 2**30 - 2**20) else 16)
    return Plan(method, scratch)


def plan_row_sums(
    method: Method, out: Shape, matrix: Shape, entries: Any, ids: Any, dtype: np.dtype
) -> Plan:
    """For `entries` weighted rows of `matrix` with so many `ids`, ordered as `method` needs."""
    width = matrix[-1]
    elements, others = entries * width, math.prod(matrix) + math.prod(out)
    fits_32_bits = _at_most(elements + others, 2**30)
    has_short_bags = _at_most(elements - _SHORT_BAG * math.prod(out), 0) and out[-2] == 1
    if method == Method.PRESORTED_COMPLETE and has_short_bags and fits_32_bits:
        return Plan(method, 0)
    may_use_table = method == Method.SORT and fits_32_bits
    if may_use_table and (
        plan := _plan_table(out, -2, elements, ids, width, dtype.itemsize, method)
    ):
        return plan
    return _plan_rows(method, ids, elements, entries + others // width)


def plan_scatter(
    out: Shape, terms: Shape, indices: Shape, axis: int, dtype: np.dtype, is_sorted: bool
) -> Plan:
    """`terms` is the shape to which the updates broadcast."""
    parts = 2 if dtype.kind == "c" else 1
    elements, out_size = math.prod(terms) * parts, math.prod(out) * parts
    windows = [a for a in range(len(out)) if a != axis and indices[a] == 1 and out[a] != 1]
    width = math.prod(out[a] for a in windows if a > axis) * parts
    entries = math.prod(size for a, size in enumerate(terms) if a not in windows)
    itemsize = dtype.itemsize // parts
    has_few_entries = _at_most(entries, _FEW_ENTRIES)
    has_narrow_rows = _at_most(width, _MAX_TABLE_ROW_WIDTH)

    method = Method.PRESORTED if is_sorted else Method.SORT
    # The kernels' rows are at least this wide.
    has_rows = len(out) - 1 in windows and parts == 1
    most_rows = (elements + out_size) // (out[-1] if has_rows else parts)
    plan = _plan_rows(method, entries, elements, most_rows)
    if has_few_entries and _at_most(elements + out_size, 2**30):
        plan = Plan(method, 0)
    elif (
        not is_sorted
        and has_narrow_rows
        and entries * width == elements
        and _is_dense(elements, out_size)
    ):
        # A mapped example ends at the first axis that is summed.
        first = min(a for a in range(axis + 1) if a == axis or out[a] != terms[a])
        example_size = math.prod(out[first:]) * parts
        plan = _plan_partition(out_size, example_size, entries, width, itemsize) or plan

    if has_few_entries and not has_narrow_rows and not _at_most(elements, _VERY_FEW_READS):
        return plan
    otherwise = Method.SORT if is_sorted and _at_most(entries, _FEW_SORTED_ENTRIES) else plan.method
    return _plan_table((*out, parts), axis, elements, entries, width, itemsize, otherwise) or plan
