"""The shapes of joined arrays and of strided views."""

from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Shape, Shaped


def joined_shape(parts: Sequence[Shaped], axis: int) -> Shape:
    others = lax.broadcast_shapes(*{with_size(x.shape, axis, 1) for x in parts})
    return with_size(others, axis, sum(x.shape[axis] for x in parts))


# strided_p reads x of shape (batch..., 1, ..., 1, n). Its `view` is a (size, stride) for each axis
# after the batch.
View = tuple[tuple[int, int], ...]


def view_positions(x: Shaped, view: View, offset: int) -> jax.Array:
    """Where each element of the result is read, with the rank of `x`."""
    arguments.check_indexable("strided_copy", "the size of x", x.shape[-1])
    dtype = (
        np.dtype(np.int32)
        if not arguments.is_symbolic(x.shape[-1]) and x.shape[-1] < 2**31
        else arguments.index_dtype()
    )
    coordinates = jnp.indices([size for size, _ in view], dtype, sparse=True)
    positions = sum(
        (i * stride for i, (_, stride) in zip(coordinates, view, strict=True)),
        jnp.asarray(offset, dtype),
    )
    return arguments.with_rank(positions, len(x.shape))


def view_span(view: Iterable[tuple[int, int]]) -> int:
    return 1 + sum((size - 1) * abs(stride) for size, stride in view)


def nested_axes(x: Shaped, view: View) -> list[int] | None:
    """The axes that move, outermost first, if each steps over all that the later ones span."""
    moving = [a for a, (size, stride) in enumerate(view) if stride != 0]
    axes = sorted(moving, key=lambda a: -abs(view[a][1]))
    is_nested = all(
        abs(view[a][1]) >= view_span(view[b] for b in axes[i + 1 :]) for i, a in enumerate(axes)
    )
    is_usual = not arguments.is_symbolic(x.shape[-1]) and all(size for size, _ in view)
    return axes if is_nested and is_usual else None


def flat_shape(y: Shaped, view: View, size: int) -> Shape:
    """The shape of the array of `size` elements of which `y` is this view."""
    return *y.shape[: -len(view)], *[1] * (len(view) - 1), size
