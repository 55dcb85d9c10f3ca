"""The canonical form of an attention call: its operands, its saved results and its options."""

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

# The function's limits. They keep every sum of positions within int32.
MAX_SEQUENCE = 1 << 28
MAX_HEADS = 1 << 21
# Further than any two positions are apart.
UNLIMITED = 2 * MAX_SEQUENCE

T = TypeVar("T")  # An array, or its abstract value.


class Problem(NamedTuple, Generic[T]):
    """The operands. Each has shape `(..., rows, heads, size)`, and the leading axes broadcast."""

    query: T
    key: T
    value: T  # With as many heads as `key`.
    positions: T
    content_bias: T  # One row.
    position_bias: T
    offset: T  # (..., 1, 1, 1) int32.
    # (..., 1, 1, 5) int32: the count of queries, the first key, the count of keys, and a seed.
    sequences: T
    scale: T  # (..., 1, 1, 1), positive, in the dtype of the logits.

    @property
    def differentiable(self) -> dict[str, T]:
        return {name: getattr(self, name) for name in DIFFERENTIABLE}


# The operands that have gradients come first.
DIFFERENTIABLE = Problem._fields[: Problem._fields.index("offset")]


class Saved(NamedTuple, Generic[T]):
    """What the forward pass saves for the backward pass."""

    out: T
    rounding: T  # What `out` lost when it was rounded, in bf16.
    softmax: T  # (..., queries, heads, 2) f32: a logit near each row's maximum, and its log-sum.


def split(operands: Sequence[T]) -> tuple[Problem[T], Saved[T], Sequence[T]]:
    """Names the operands of a derivative. The rest are its tangents, or its cotangent."""
    saved = len(Problem._fields)
    rest = saved + len(Saved._fields)
    return Problem(*operands[:saved]), Saved(*operands[saved:rest]), operands[rest:]


class Reach(NamedTuple):
    """A Mask as plain bounds: around a query's own position, and around the start of its chunk."""

    left: int
    right: int
    chunk: int
    before: int
    after: int  # The start included.


class Mask(NamedTuple):
    """The keys that a query sees. None is no limit."""

    left: int | None = None
    right: int | None = None
    chunk_size: int | None = None
    left_chunks: int | None = None

    @property
    def reach(self) -> Reach:
        chunk = self.chunk_size or 1
        before = None if self.left_chunks is None else self.left_chunks * chunk
        bounds = (self.left, self.right, chunk, before, self.chunk_size)
        return Reach(*(UNLIMITED if keys is None else min(keys, UNLIMITED) for keys in bounds))


# The kernels for this GPU, those for any GPU, or those for GPUs with the least shared memory.
Path = Literal["best", "portable", "smallest"]


class Options(NamedTuple):
    mask: Mask
    dropout_rate: float
    path: Path  # As the user's `implementation` asked.
    precision: str | None  # Of the XLA lowering's products, as set when the call was traced.
