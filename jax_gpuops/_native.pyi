from collections.abc import Sequence

architectures: str
"""The GPU architectures built, as CMake spells them; empty without CUDA."""

handlers: dict[str, dict[str, object]]
"""XLA FFI handlers, as capsules, by target name and stage."""

# The rest is absent without CUDA.

checkers: dict[str, object]
"""For tests: handlers that check and plan a call but launch nothing, so that a CPU can run them."""

codes: dict[str, dict[str, int]]
"""The members of each enum that a handler takes as an attribute."""

max_rank: int
"""The most axes that a kernel takes, after merging."""

max_concatenated: int
"""The most arrays that one launch joins."""

max_32_bit_count: int
"""The most items that a kernel with 32-bit offsets takes."""

graph_operands: list[str]
"""The operands that a graph's handlers may have, in order."""

vector_bytes: int
scratch_alignment: int

def driver_version() -> int:
    """The newest CUDA that the driver supports, as 12080 for 12.8; 0 without a driver."""

def driver_problem(version: int, /) -> str:
    """Why this build cannot run on such a driver, and the cure; empty if it can."""

def explain(status: int, /) -> str:
    """The message that a handler gives for a CUDA error code."""

def count_captured_calls() -> int:
    """For tests: how many calls XLA has recorded into CUDA graphs."""

def emulate_device(
    compute_capability: int = ..., multiprocessors: int = ..., shared_bytes: int = ...
) -> None:
    """For tests: from now on no device has more than these limits. Without any, it has its own."""

# Each of these submodules is a family's plan.h, which explains its names.

class scatter:
    strategies: list[str]
    """Their names. The functions below take and return positions in this list."""

    @staticmethod
    def plan(
        out: Sequence[int],
        updates: Sequence[int],
        indices: Sequence[int],
        sources_and_weights: Sequence[Sequence[int]] | None,
        axis: int,
        itemsize: int,
        is_complex: bool,
        order: int,
        reduction: int,
        allowed: int,
    ) -> tuple[int, int] | None:
        """The strategy and its scratch bytes. `axis` counts from the last."""

    @staticmethod
    def scratch_bound(strategy: int, /) -> tuple[int, int]:
        """Bytes that suffice for any sizes: a fixed number, and a number for each entry."""

    @staticmethod
    def grouping_bytes(rows: int, length: int, size: int) -> int:
        """The scratch for sorting this many rows of ids below `size`."""

    @staticmethod
    def count_calls(strategy: int, /) -> int:
        """For tests: how many calls have used this strategy."""

class compact:
    max_rows: int
    tile_size: int
    tile_state_bytes: int

    @staticmethod
    def scratch_bytes(rows: int, row_size: int, filled: int, /) -> int: ...

class attention:
    tensors: list[str]
    """The names of the handlers' operands, in order."""

    max_head_size: int
    max_heads: int
    max_query_tiles: int
    max_sequence: int
    head_size_step: int
    block_rows: int
    unlimited: int

    @staticmethod
    def plan_backward(
        batch: int,
        queries: int,
        keys: int,
        heads: int,
        key_heads: int,
        position_heads: int,
        head_size: int,
        reach: Sequence[int],
        most_slab_tiles: int | None,
    ) -> dict[str, int]:
        """The fields of BackwardPlan, with its range as `first_distance` and `distances`."""
