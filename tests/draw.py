"""Random shapes, dtypes and hostile indices, for the random calls in calls.py."""

import jax
import numpy as np

import support

_EDGES = [n + step for n in (8, 16, 32, 64, 128, 256, 1024, 4096) for step in (-1, 0, 1)]


class Draw:
    """With `long_axis`, the size of that number is past 65,535, and the others are tiny."""

    def __init__(self, seed, long_axis=None, only_64_bits=False):
        self.rng, self.long_axis = np.random.default_rng(seed), long_axis
        self.only_64_bits = only_64_bits  # Wherever a 64-bit dtype is among the choices.
        self.sizes_drawn = 0
        # What the product of the sizes may still grow by.
        self.room = 2 ** self.integer(4, 20)

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def size(self, least=0, most=np.inf):
        self.sizes_drawn += 1
        if self.long_axis is not None:
            return (
                self.integer(2**16, 2**16 + 99)
                if self.sizes_drawn == self.long_axis + 1
                else self.integer(1, 2)
            )
        if least == 0 and self.chance(0.02):
            return 0
        most = max(min(most, self.room), 1)
        edge = self.choice(*(n for n in [1, 2, 3, 5, *_EDGES] if n <= most))
        size = edge if self.chance() else int((most + 1) ** self.rng.random())
        self.room //= size
        return size

    def shape(self, least_rank=0, most_rank=4, **limits):
        rank = (
            self.integer(least_rank, most_rank)
            if self.long_axis is None
            else min(max(least_rank, 2), most_rank)
        )
        return tuple(self.rng.permutation([self.size(**limits) for _ in range(rank)]).tolist())

    def axis(self, shape):
        return self.integer(-len(shape), len(shape) - 1)

    def broadcast_from(self, shape, keeps_rank=False):
        """A shape that broadcasts to this one."""
        dropped = 0 if keeps_rank or self.chance() else self.integer(0, len(shape))
        return tuple(1 if self.chance(0.25) else size for size in shape[dropped:])

    def dtype(self, dtypes=support.MOVABLE):
        wide = [t for t in dtypes if t.itemsize >= 8 and self.only_64_bits]
        return self.choice(*(t for t in wide or dtypes if jax.dtypes.canonicalize_dtype(t) == t))

    def array(self, shape, dtypes=support.MOVABLE, make=support.random_array):
        return np.asarray(make(shape, self.dtype(dtypes), self.integer(0, 2**30)))

    def sparse(self, shape, dtypes=support.MOVABLE):
        """Zeros, but for none, one, half or nearly all of its elements."""
        x = self.array(shape, dtypes)
        share = self.choice(0, 1 / max(x.size, 1), 0.5, 0.5, 1 - 1 / max(x.size, 1))
        return np.where(self.rng.random(shape) < share, x, np.zeros((), x.dtype))

    def terms(self, shape, dtypes=support.SUMMABLE):
        return self.array(shape, dtypes, support.summable_array)

    def indices(self, shape, size):
        """Uniform or skewed; some may be just out of range, or as far out as their dtype goes."""
        dtype = self.dtype(support.INTEGERS)
        limits, seed = np.iinfo(dtype), self.integer(0, 2**30)
        indices = support.random_indices(shape, -size, max(size, 1), dtype, seed)
        if self.chance(0.3):
            indices = np.where(
                self.rng.random(shape) < 0.9, indices.ravel()[:1].sum(dtype=dtype), indices
            )
        hostile = [size, -size - 1, limits.min, limits.max, 2**31, 2**32 + 1, -(2**32)]
        outside = self.rng.choice(
            np.array([i for i in hostile if limits.min <= i <= limits.max], dtype), shape
        )
        return np.where(self.rng.random(shape) < self.choice(0, 0.1), outside, indices)

    def mode(self, size):
        return self.choice("fill", "clip", "wrap") if size else "fill"
