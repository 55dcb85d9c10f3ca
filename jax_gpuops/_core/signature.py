"""How a primitive's operands relate to its result.

Operands have the result's rank. On each axis an operand either runs along the result, or has size
1 and is broadcast, or is needed whole. Sharding follows from this alone.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

Aval = jax.core.ShapedArray
Shape = tuple[Any, ...]  # Sizes may be symbolic.

MAX_KERNEL_RANK = 8


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype


@dataclass(frozen=True)
class Signature:
    shape: Shape
    dtype: np.dtype
    weak_type: bool = False
    # For the first operands, the axes that no shard of the result can do with a part of.
    whole_axes: Sequence[Collection[int]] = ()
    # The axes that a kernel sees, where broadcast patterns alone do not decide which ones merge.
    kernel_rank: int | None = None
    # The axes over which the result is a sum. Shards may sum their own terms, and add up after.
    summed_axes: Collection[int] = ()
    # The operand, if any, that the sums are added to.
    start: int | None = None
    # Further results. Along an axis that can be sharded, each runs like the first, or has size 1
    # and is a sum over it.
    others: Sequence[Result] = ()
    # What keeps the kernels from this call, beyond the limits that all of them have.
    gap: str | None = None
    # How many devices XLA's partitioner may split the call among. Known only to a CUDA lowering.
    devices: int = 1

    @property
    def results(self) -> list[Result]:
        return [Result(self.shape, self.dtype), *self.others]

    def runs_along(self, operands: Sequence[Any]) -> list[list[bool]]:
        """For each operand and axis, whether a shard of the result needs only the same shard."""
        rank = len(self.shape)
        wholes = [{axis % rank for axis in axes} for axes in self.whole_axes]
        wholes += [set()] * (len(operands) - len(wholes))
        return [
            [
                size == self.shape[axis] != 1 and axis not in whole
                for axis, size in enumerate(x.shape)
            ]
            for x, whole in zip(operands, wholes, strict=False)
        ]

    def splits_along(self, operands: Sequence[Any]) -> list[list[bool]]:
        """As `runs_along`, but with the terms of sums too."""
        return [
            [
                size != 1 and position != self.start if axis in self.summed_axes else runs
                for axis, (size, runs) in enumerate(zip(x.shape, along, strict=True))
            ]
            for position, (x, along) in enumerate(
                zip(operands, self.runs_along(operands), strict=True)
            )
        ]

    def merged_rank(self, operands: Sequence[Any]) -> int:
        """How many axes are left once neighbours with the same broadcast pattern are merged."""
        if self.kernel_rank is not None:
            return self.kernel_rank
        columns = zip(self.shape, *(x.shape for x in operands), strict=True)
        patterns = ([size == 1 for size in sizes] for sizes in columns)
        return sum(1 for _ in itertools.groupby(p for p in patterns if not all(p)))
