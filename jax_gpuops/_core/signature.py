"""How a primitive's operands relate to its result.

Operands have the result's rank. On each axis an operand either runs along the result, or has size
1 and is broadcast, or is needed whole. Sharding follows from this alone.
"""

import itertools
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_gpuops._core.reductions import Reduction

Aval = jax.core.ShapedArray
Shaped = jax.Array | Aval
Size = Any  # An int or a symbolic size, for which JAX has no public type.
Shape = tuple[Size, ...]


class Result(NamedTuple):
    shape: Shape
    dtype: np.dtype


@dataclass(frozen=True)
class Signature:
    shape: Shape
    dtype: np.dtype
    weak_type: bool = False
    # For each of the first operands, the axes that cannot be sharded, because each output element
    # may read all of them.
    whole_axes: Sequence[Collection[int]] = ()
    # How many axes the kernel has left after merging, if the broadcast patterns do not tell.
    kernel_rank: int | None = None
    # The axes along which terms are combined, and how. Each shard reduces its own terms, and the
    # matching collective then combines the shards.
    reduced_axes: Collection[int] = ()
    reduction: Reduction = "sum"
    # The position of the operand, if any, that holds the initial values of the reduction.
    initial: int | None = None
    # The positions of the operands whose rows are looked up, and are not terms. Their `whole_axes`
    # stay whole where the terms are split.
    tables: Collection[int] = ()
    # An axis whose shards no single collective can combine. The lowering does that itself, and its
    # parameter `mesh_axes` then also names the mesh axes that split this one.
    combined_axis: int | None = None
    # The mesh axes of a shard_map along which the lowering makes the results equal.
    invariant_along: Collection[Hashable] = ()
    # Further results. Along an axis that can be sharded, each either runs like the first, or has
    # size 1 and is reduced over it.
    others: Sequence[Result] = ()
    # What no kernel covers in this call, in words for an error message.
    unsupported: str | None = None
    # How many devices XLA's partitioner may split the call among. Known only to a CUDA lowering.
    devices: int = 1

    @property
    def results(self) -> list[Result]:
        return [Result(self.shape, self.dtype), *self.others]

    def _whole(self, position: int) -> set[int]:
        axes = self.whole_axes[position] if position < len(self.whole_axes) else ()
        return {axis % len(self.shape) for axis in axes}

    def runs_along(self, operands: Sequence[Shaped]) -> list[list[bool]]:
        """For each operand and axis, whether a shard of the result needs only the same shard."""
        return [
            [
                size == self.shape[axis] != 1 and axis not in self._whole(position)
                for axis, size in enumerate(x.shape)
            ]
            for position, x in enumerate(operands)
        ]

    def splits_along(self, operands: Sequence[Shaped]) -> list[list[bool]]:
        """As `runs_along`, but the terms of a reduction may be split too."""
        # A shard's result does not show which elements it wrote. So no collective could finish a
        # last write, and its terms are gathered instead.
        split = () if self.reduction == "last" else self.reduced_axes

        def is_term(position: int, axis: int) -> bool:
            is_table = position in self.tables and axis in self._whole(position)
            return position != self.initial and not is_table

        return [
            [
                size != 1 and is_term(position, axis) if axis in split else runs
                for axis, (size, runs) in enumerate(zip(x.shape, along, strict=True))
            ]
            for position, (x, along) in enumerate(
                zip(operands, self.runs_along(operands), strict=True)
            )
        ]

    def merged_rank(self, operands: Sequence[Shaped]) -> int:
        """How many axes are left once neighbours with the same broadcast pattern are merged."""
        if self.kernel_rank is not None:
            return self.kernel_rank
        columns = zip(self.shape, *(x.shape for x in operands), strict=True)
        patterns = ([size == 1 for size in sizes] for sizes in columns)
        return sum(1 for _ in itertools.groupby(p for p in patterns if not all(p)))
