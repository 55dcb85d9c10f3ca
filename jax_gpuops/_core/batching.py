"""How vmap's axis joins a primitive's operands."""

import sys
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

# As `keep_last`, puts the mapped axis at the front.
ALL_AXES = sys.maxsize


def shift_axis(axis: int, place: int) -> int:
    """Where `axis` is once a mapped axis has been put at `place`."""
    return axis + (place <= axis)


def shift_axes(axes: int | tuple[int, ...], place: int) -> int | tuple[int, ...]:
    if isinstance(axes, tuple):
        return tuple(shift_axis(axis, place) for axis in axes)
    return shift_axis(axes, place)


def align_mapped_axes(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, keep_last: int = 0
) -> tuple[list[jax.Array], int]:
    """Gives all operands the mapped axis in one place, with size 1 where they lack it.

    The place is where the largest operand has it, so that this one is not transposed, unless that
    is among the last `keep_last` axes.
    """
    mapped = [(x, axis) for x, axis in zip(operands, axes, strict=True) if axis is not None]
    largest, place = mapped[0]
    if not any(jax.export.is_symbolic_dim(x.size) for x, _ in mapped):
        largest, place = max(mapped, key=lambda pair: pair[0].size)
    if place >= largest.ndim - keep_last:
        place = 0
    return [
        lax.expand_dims(x, [place]) if axis is None else jnp.moveaxis(x, axis, place)
        for x, axis in zip(operands, axes, strict=True)
    ], place
