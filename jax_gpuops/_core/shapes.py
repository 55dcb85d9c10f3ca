"""Shapes, strides, and the axes that a kernel sees once it has merged them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax_gpuops._core.signature import Shape


def with_size(shape: Shape, axis: int, size: Any) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def dense_strides(shape: Shape) -> list[Any]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def axes_after_merging(view: Sequence[tuple[Any, Any]]) -> int:
    kept = [(size, stride) for size, stride in view if size != 1]
    return len(kept) - sum(
        outer == size * stride for (_, outer), (size, stride) in itertools.pairwise(kept)
    )
