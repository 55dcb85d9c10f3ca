"""Random shapes of about a given size, and arrays to fill them."""

import functools
import math
from typing import Any

import numpy as np

from benchmarks.workload import DTYPES

Shape = tuple[int, ...]

FLOATS = ("bf16", "f16", "f32")
NUMBERS = (*FLOATS, "i8", "u8", "i16", "i32")
# A prime, so that arrays which repeat the pool do not repeat in step with their rows.
_POOL_SIZE = 4_194_301


@functools.cache
def _pool(dtype: str) -> np.ndarray:
    rng, kind = np.random.default_rng(0), DTYPES[dtype]
    if dtype in FLOATS:
        return rng.standard_normal(_POOL_SIZE, np.float32).astype(kind)
    return rng.integers(0, 2 if dtype == "bool" else np.iinfo(kind).max, _POOL_SIZE).astype(kind)


def _next_prime(n: int) -> int:
    while any(n % d == 0 for d in range(2, math.isqrt(n) + 1)):
        n += 1
    return n


class Draw:
    """For one workload, whose mapped `examples` should read and write about `total_bytes`."""

    def __init__(
        self, rng: np.random.Generator, total_bytes: float, examples: int, only_floats: bool
    ) -> None:
        self.rng, self.examples, self.only_floats = rng, examples, only_floats
        self.example_bytes = total_bytes / examples

    def choice(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def dtype(self, options: tuple[str, ...] = (*NUMBERS, "bool")) -> str:
        return self.choice(*(FLOATS if self.only_floats else options))

    def elements(self, dtype: str, arrays: float, other_bytes: float = 0) -> float:
        """How many there may be in each of this many arrays, with other bytes for each."""
        return max(self.example_bytes / (arrays * DTYPES[dtype].itemsize + other_bytes), 2)

    def size(self, about: float) -> int:
        """A power of two, a multiple of 8, a prime or any number."""
        n = max(round(about), 1)
        return self.choice(1 << n.bit_length() - 1, n // 8 * 8 or n, _next_prime(n), n)

    def between(self, low: float, high: float) -> int:
        return self.size(low * (max(high, low) / low) ** self.rng.random())

    def shape(self, elements: float, *ranks: int) -> Shape:
        shares = self.rng.dirichlet(np.full(self.choice(*ranks), 1.5))
        sizes = [self.size(elements**share) for share in sorted(shares)[:-1]]
        return tuple(
            self.rng.permutation([*sizes, self.size(elements / math.prod(sizes))]).tolist()
        )

    def broadcast_from(self, shape: Shape) -> Shape:
        return self.choice(shape, shape, (), tuple(self.choice(1, size) for size in shape))

    def values(self, dtype: str, shape: Shape) -> np.ndarray:
        return np.resize(_pool(dtype)[self.rng.integers(1000) :], shape)

    def mask(self, shape: Shape) -> np.ndarray:
        return self.values("u8", shape) < self.choice(3, 128, 250)

    def indices(self, size: int, shape: Shape) -> np.ndarray:
        """Uniform, or Zipf."""
        uniform = self.rng.random(shape, np.float32)
        skewed = self.choice(False, False, True)
        return np.minimum(
            (size**uniform - 1 if skewed else size * uniform).astype(np.int32), size - 1
        )
