"""How a primitive's operands relate to its result.

Operands have the result's rank. On each axis an operand either runs along the result, or has size
1 and is broadcast, or is needed whole. Sharding follows from this alone.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

Aval = jax.core.ShapedArray
Shape = tuple[Any, ...]  # Sizes may be symbolic.

MAX_KERNEL_RANK = 8


@dataclass(frozen=True)
class Signature:
    shape: Shape
    dtype: np.dtype
    weak_type: bool = False
    # For the first operands, the axes that no shard of the result can do with a part of.
    whole_axes: Sequence[Collection[int]] = ()

    def runs_along(self, operands: Sequence[Any]) -> list[list[bool]]:
        """For each operand and axis, whether a shard of the result needs only the same shard."""
        rank = len(self.shape)
        return [
            [
                size == self.shape[axis] != 1 and axis not in {a % rank for a in whole}
                for axis, size in enumerate(operand.shape)
            ]
            for operand, whole in itertools.zip_longest(operands, self.whole_axes, fillvalue=())
        ]


def merged_rank(shape: Shape, runs_along: Sequence[Sequence[bool]]) -> int:
    """How many axes are left once neighbours with the same broadcast pattern are merged."""
    patterns = (p for size, p in zip(shape, zip(*runs_along, strict=True), strict=True) if size != 1)
    return sum(1 for _ in itertools.groupby(patterns))
