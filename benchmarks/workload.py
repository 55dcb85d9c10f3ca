"""What a benchmark row is, and the random inputs that rows are made of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

K, M = 1 << 10, 1 << 20
TOLERANCE = 1.03

DTYPES = {
    "bool": np.dtype(bool),
    "bf16": np.dtype(jnp.bfloat16),
    **{
        f"{k}{8 * n}": np.dtype(f"{k}{n}")
        for k in "iuf"
        for n in (1, 2, 4, 8)
        if (k, n) != ("f", 1)
    },
}


@dataclass(frozen=True)
class Target:
    against: Literal["floor", "peer"]
    ratio: float  # At most this times the floor, or at least this times the best peer's speed.

    def __str__(self) -> str:
        return f"{self.ratio:g}x {self.against}"

    def is_met(self, ours: float, floor: float, best_peer: float) -> bool:
        allowed = floor * self.ratio if self.against == "floor" else best_peer / self.ratio
        return ours <= allowed * TOLERANCE


def floor(ratio: float) -> Target:
    return Target("floor", ratio)


def peer(ratio: float) -> Target:
    return Target("peer", ratio)


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: np.dtype
    draw: Callable[[jax.Array], jax.Array]  # From a key.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def rounding(self) -> float:
        """A tolerance for sums of these: one rounding, or the drift of many f32 atomics."""
        return max(float(jnp.finfo(self.dtype).eps), 1e-3)


@dataclass(frozen=True)
class Workload:
    name: str
    inputs: Sequence[Input]
    ours: Callable[..., Any]
    # Spellings, of which the fastest counts. The first in `xla` gives the expected result.
    xla: Sequence[Callable[..., Any]]
    torch: Sequence[Callable[..., Any]]  # Each takes the torch module first.
    floor_bytes: int
    target: Target | None = None  # None for a shape that nothing was tuned to.
    # Error allowed, relative to the largest expected value.
    tolerance: float = 0.0
    returns_int64: bool = False
    peer_omits_padding: bool = False

    @property
    def needs_x64(self) -> bool:
        return self.returns_int64 or any(x.dtype.itemsize == 8 for x in self.inputs)


def values(dtype: str, *shape: int) -> Input:
    """Normal floats, fair bools, or integers over their whole range."""
    kind = DTYPES[dtype]

    def draw(key: jax.Array) -> jax.Array:
        if kind == np.bool_:
            return jax.random.bits(key, shape, np.uint8) > 127
        if kind.kind in "iu":
            return jax.random.bits(key, shape, f"u{kind.itemsize}").view(kind)
        return jax.random.normal(key, shape, np.float32).astype(kind)

    return Input(shape, kind, draw)


def integers(low: int, high: int, *shape: int, dtype: str = "i32") -> Input:
    def draw(key: jax.Array) -> jax.Array:
        return jax.random.randint(key, shape, low, high, np.int32).astype(DTYPES[dtype])

    return Input(shape, DTYPES[dtype], draw)


def show(*shape: int | str) -> str:
    sizes = [f"{n // M}M" if isinstance(n, int) and n % M == 0 else str(n) for n in shape]
    return f"({', '.join(sizes)}{',' * (len(shape) == 1)})"
