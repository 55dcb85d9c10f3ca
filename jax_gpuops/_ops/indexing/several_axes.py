"""Turns indices on several axes, as in `x[i, j]`, into indices on one.

The axes from the first indexed one to the last are merged. Any between them that are not indexed
get a range as their index, so that the array is never transposed.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, sharding
from jax_gpuops._core.arguments import HostOrDevice
from jax_gpuops._core.modes import Mode
from jax_gpuops._core.shapes import dense_strides
from jax_gpuops._core.signature import Shape


class Axes(NamedTuple):
    """The indexed axes, and the primitives' mode for each."""

    axes: tuple[int, ...]
    modes: tuple[str, ...]

    @property
    def merged(self) -> range:
        return range(min(self.axes), max(self.axes) + 1)

    @property
    def between(self) -> list[int]:
        return [axis for axis in self.merged if axis not in self.axes]

    def merge(self, x: jax.Array) -> jax.Array:
        before, after = self.merged.start, x.ndim - self.merged.stop
        return sharding.merge_axes(x, *[1] * before, len(self.merged), *[1] * after)

    def split(self, x: jax.Array, shape: Shape) -> jax.Array:
        start, stop = self.merged.start, self.merged.stop
        return sharding.split_axes(x, *zip(shape[:start]), shape[start:stop], *zip(shape[stop:]))

    def flat_indices(self, function: str, indices: Sequence[jax.Array], shape: Shape) -> jax.Array:
        """Into the merged axis, or past its end if dropped. Each of `between` adds an axis."""
        arguments.broadcast_shape(
            function, **{f"indices[{i}]": x.shape for i, x in enumerate(indices)}
        )
        sizes = shape[self.merged.start : self.merged.stop]
        strides, total = dict(zip(self.merged, dense_strides(sizes), strict=True)), math.prod(sizes)
        dtype = (
            np.int32
            if not arguments.is_symbolic(total) and total < 2**31
            else arguments.index_dtype()
        )
        rank = max(x.ndim for x in indices)
        flat, is_dropped = jnp.zeros((), dtype), jnp.zeros((), bool)
        for x, axis, mode in zip(indices, self.axes, self.modes, strict=True):
            positions = modes.resolve(arguments.with_rank(x, rank), shape[axis], mode).astype(dtype)
            flat, is_dropped = (
                flat + positions * strides[axis],
                is_dropped | (positions == shape[axis]),
            )
        for axis in self.between:
            steps = arguments.with_rank(lax.iota(dtype, shape[axis]) * strides[axis], flat.ndim + 1)
            flat, is_dropped = flat[..., None] + steps, is_dropped[..., None]
        return jnp.where(is_dropped, total, flat)

    def index_axes(self, flat: jax.Array) -> tuple[range, range]:
        """Where a gather along the merged axis puts the indices' axes, and where NumPy does.

        NumPy puts them first if the indexed axes are not neighbours.
        """
        rank = flat.ndim - len(self.between)
        here = range(self.merged.start, self.merged.start + rank)
        return here, range(rank) if self.between else here


def as_indices_on_axes(
    function: str, indices: Any, axis: Sequence[int], shape: Shape, mode: Mode, **options: Any
) -> tuple[tuple[HostOrDevice, ...], Axes]:
    """Checks each index against its own axis. `options` are those of `modes.settle`."""
    axes = arguments.as_axes(function, "axis", axis, len(shape))
    if not axes or not isinstance(indices, tuple) or len(indices) != len(axes):
        given = (
            f"a tuple of {len(indices)}" if isinstance(indices, tuple) else type(indices).__name__
        )
        raise TypeError(
            f"{function}: with axis={axis!r}, indices must be a tuple of one array for each axis, "
            f"and at least one; got {given}"
        )
    arguments.check_indexable(
        function,
        "the size of the indexed axes together",
        math.prod(shape[min(axes) : max(axes) + 1]),
    )
    checked = []
    for value, each in zip(indices, axes, strict=True):
        x = arguments.as_indices(function, "indices", value)
        checked.append(
            modes.enforce(
                function, x, shape[each], modes.settle(function, x, shape[each], mode, **options)
            )
        )
    arrays, kernel_modes = zip(*checked, strict=True)
    return arrays, Axes(axes, kernel_modes)
