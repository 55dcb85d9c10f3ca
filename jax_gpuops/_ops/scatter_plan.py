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
_FEW_ELEMENTS = 1 << 22
_FEW_TABLES = 4096
_MIN_TABLE_TERMS = 64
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


def plan_rows(method: Method, entries: Any, elements: Any, largest: Any) -> Plan:
    """For `entries` rows of `elements` in all, among arrays of at most `largest` elements."""
    scratch = _partial_bytes(elements, _MAX_PARTIAL_ROW_BYTES)
    if method == Method.SORT:
        scratch += _sort_bytes(entries, 8 if _at_most(largest, 2**30 - 2**20) else 16)
    return Plan(method, scratch)


def plan_scatter(
    out: Shape, terms: Shape, indices: Shape, axis: int, dtype: np.dtype, is_sorted: bool
) -> Plan:
    """`terms` is the shape to which the updates broadcast."""
    parts = 2 if dtype.kind == "c" else 1
    elements, out_size = math.prod(terms) * parts, math.prod(out) * parts
    windows = [a for a in range(len(out)) if a != axis and indices[a] == 1 and out[a] != 1]
    width = math.prod(out[a] for a in windows if a > axis) * parts
    entries = math.prod(size for a, size in enumerate(terms) if a not in windows)
    table_bytes = math.prod(out[axis:]) * max(dtype.itemsize, 4)

    is_small = _at_most(elements, _FEW_ELEMENTS)
    prefers_table = is_small or (_at_most(width, _MAX_TABLE_ROW_WIDTH) and not is_sorted)
    # A block takes a table, and would idle on one of a few terms.
    tables = math.prod(out[:axis])
    fills_blocks = _at_most(tables, _FEW_TABLES) or not _at_most(
        elements - _MIN_TABLE_TERMS * tables, 0
    )
    if prefers_table and fills_blocks and _at_most(table_bytes, _MAX_TABLE_BYTES):
        return Plan(Method.TABLE, _partial_bytes(8 * elements, _MAX_PARTIAL_TABLE_BYTES))
    is_dense = _at_most(elements, 2**30) and _at_most(
        out_size, min(_MAX_PARTITION_SPARSITY * elements, 2**30)
    )
    if not is_sorted and not windows and parts == 1 and is_dense:
        scratch = _sort_bytes(elements, 4 + max(dtype.itemsize, 2)) + out_size // 32
        return Plan(
            Method.PARTITION,
            scratch + 4 * _FIXED_BYTES + _partial_bytes(8 * elements, _MAX_PARTIAL_TABLE_BYTES),
        )
    method = Method.PRESORTED if is_sorted else Method.SORT
    return plan_rows(method, entries, elements, (elements + out_size) // parts)
