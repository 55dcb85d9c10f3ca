"""The canonical form of an attention call."""

import enum
from typing import Any, NamedTuple

# As in the kernels: sequences are at most this long, so a reach of UNLIMITED hides nothing.
MAX_SEQUENCE = 1 << 28
UNLIMITED = 1 << 29
MAX_HEADS = 1 << 21


class Problem(NamedTuple):
    """Arrays of shape `(..., rows, heads, size)`, whose leading axes broadcast."""

    query: Any
    key: Any
    value: Any  # With as many heads as `key`.
    positions: Any
    content_bias: Any  # One row.
    position_bias: Any
    offset: Any  # (..., 1, 1, 1) int32.
    # (..., 1, 1, 5) int32: the count of queries, the first key, the count of keys, and a seed.
    sequences: Any
    scale: Any  # (..., 1, 1, 1), positive, in the dtype of the logits.


OPERANDS = len(Problem._fields)
# The first operands are those that have gradients.
DIFFERENTIABLE = Problem._fields.index("offset")


class Reach(NamedTuple):
    """The keys that a query sees: around its own position, and around the start of its chunk."""

    left: int = UNLIMITED
    right: int = UNLIMITED
    chunk: int = 1
    before: int = UNLIMITED
    after: int = UNLIMITED  # The start included.


class Path(enum.IntEnum):
    """The kernels for this GPU, those for any, or those for GPUs with the least shared memory."""

    BEST = 0
    PORTABLE = 1
    SMALLEST = 2


class Options(NamedTuple):
    reach: Reach
    dropout_rate: float
    path: Path
    precision: str | None  # Of the XLA lowering's products, as set when the call was traced.
