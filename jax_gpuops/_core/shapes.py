"""Shapes, strides, and the axes that a kernel sees once it has merged them."""

import itertools
import math
from collections.abc import Iterable, Sequence

from jax_gpuops._core.signature import Shape, Size


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def dense_strides(shape: Shape) -> list[Size]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _steps(shape: Shape, indexed_axis: int | None = None) -> list[Size]:
    """A kernel takes no step along an axis that is broadcast, or whose position it looks up."""
    strides = enumerate(dense_strides(shape))
    return [0 if shape[a] == 1 or a == indexed_axis else stride for a, stride in strides]


def axes_after_merging(axes: Iterable[Sequence[Size]]) -> int:
    """As Layout in the kernels. Each axis, outermost first, is its size and operands' strides."""
    kept = [axis for axis in axes if axis[0] != 1]
    return len(kept) - sum(
        outer == [size * stride for stride in inner]
        for (_, *outer), (size, *inner) in itertools.pairwise(kept)
    )


def indexed_rank(shape: Shape, axis: int, tables: Sequence[Shape], others: Sequence[Shape]) -> int:
    """The axes that a kernel sees on a walk over `shape` that indexes `tables` along `axis`."""
    strides = [_steps(x, axis) for x in tables] + [_steps(x) for x in others]
    return axes_after_merging(zip(shape, *strides, strict=True))
