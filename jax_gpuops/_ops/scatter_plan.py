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
_FEW_READS = 5 << 20
_VERY_FEW_READS = 1 << 18
# The kernels sort this many in passing. Order helps little until there are enough to fill a block.
_FEW_ENTRIES, _FEW_SORTED_ENTRIES = 256, 2048
# An axis that no table holds is cut into ranges, each of which reads all the terms.
_MAX_TABLE_RANGES = 2
# Tables are cleared and written out, which few terms repay only if the output is small.
_MAX_TABLE_SPARSITY = 16
_FEW_BINS = 1 << 23
# Each bucket of a partition is cleared and written out, which sparse ids would not repay.
_MAX_PARTITION_SPARSITY = 4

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
    out: Shape, axis: int, elements: Any, width: Any, itemsize: int, needs_sort: bool
) -> Plan | None:
    """Where tables beat a sum of runs, for `elements` terms in rows of this width."""
    size, bins = out[axis], math.prod(out)
    is_sparse = not _at_most(bins, _FEW_BINS) and _at_most(_MAX_TABLE_SPARSITY * elements - bins, 0)
    if is_symbolic(size) or is_sparse:
        return None
    ranges = -(-size * max(itemsize, 4) // _MAX_TABLE_BYTES)
    reads = ranges * elements
    few_reads = _FEW_READS if needs_sort else _VERY_FEW_READS
    is_narrow = needs_sort and ranges <= _MAX_TABLE_RANGES and _at_most(width, _MAX_TABLE_ROW_WIDTH)
    if not (is_narrow or _at_most(reads + bins, few_reads)):
        return None
    # A chunk of 2,048 terms or more may leave two whole tables.
    per_read = 8 * (1 + _partial_bytes(4 * bins, _MAX_TABLE_BYTES) // (4 * 2048))
    return Plan(Method.TABLE, _partial_bytes(per_read * reads, _MAX_PARTIAL_TABLE_BYTES))


def _plan_rows(method: Method, entries: Any, elements: Any, most_rows: Any) -> Plan:
    """For `entries` rows of `elements` in all, among arrays of at most `most_rows` rows."""
    scratch = _partial_bytes(elements, _MAX_PARTIAL_ROW_BYTES)
    if method == Method.SORT:
        scratch += _sort_bytes(entries, 8 if _at_most(most_rows, 2**30 - 2**20) else 16)
    return Plan(method, scratch)


def plan_row_sums(method: Method, out: Shape, matrix: Shape, entries: Any, dtype: np.dtype) -> Plan:
    """For `entries` weighted rows of `matrix`, which are in the order that `method` needs."""
    width = matrix[-1]
    elements, others = entries * width, math.prod(matrix) + math.prod(out)
    # Weighted tables count in 32 bits.
    may_use_table = method == Method.SORT and _at_most(elements + others, 2**30)
    if may_use_table and (plan := _plan_table(out, -2, elements, width, dtype.itemsize, True)):
        return plan
    return _plan_rows(method, entries, elements, entries + others // width)


def plan_scatter(
    out: Shape, terms: Shape, indices: Shape, axis: int, dtype: np.dtype, is_sorted: bool
) -> Plan:
    """`terms` is the shape to which the updates broadcast."""
    parts = 2 if dtype.kind == "c" else 1
    elements, out_size = math.prod(terms) * parts, math.prod(out) * parts
    windows = [a for a in range(len(out)) if a != axis and indices[a] == 1 and out[a] != 1]
    width = math.prod(out[a] for a in windows if a > axis) * parts
    method = Method.PRESORTED if is_sorted else Method.SORT
    entries = math.prod(size for a, size in enumerate(terms) if a not in windows)
    needs_sort = not is_sorted or _at_most(entries, _FEW_SORTED_ENTRIES)
    has_wide_rows = not _at_most(width, _MAX_TABLE_ROW_WIDTH) and not _at_most(
        elements, _VERY_FEW_READS
    )
    if not (has_wide_rows and _at_most(entries, _FEW_ENTRIES)):
        itemsize = dtype.itemsize // parts
        if plan := _plan_table((*out, parts), axis, elements, width, itemsize, needs_sort):
            return plan
    is_dense = _at_most(elements, 2**30) and _at_most(
        out_size, min(_MAX_PARTITION_SPARSITY * elements, 2**30)
    )
    if not is_sorted and not windows and parts == 1 and is_dense:
        scratch = _sort_bytes(elements, 4 + max(dtype.itemsize, 2)) + out_size // 32
        return Plan(
            Method.PARTITION,
            scratch + 4 * _FIXED_BYTES + _partial_bytes(8 * elements, _MAX_PARTIAL_TABLE_BYTES),
        )
    # The kernels' rows are at least this wide.
    has_rows = len(out) - 1 in windows and parts == 1
    most_rows = (elements + out_size) // (out[-1] if has_rows else parts)
    return _plan_rows(method, entries, elements, most_rows)
